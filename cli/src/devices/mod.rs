#[derive(clap::Args)]
pub struct DevicesArgs {}

pub fn devices(_: DevicesArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
