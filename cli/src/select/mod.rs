#[derive(clap::Args)]
pub struct SelectArgs {}

pub fn select(_: SelectArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
