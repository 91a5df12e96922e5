#[derive(clap::Args)]
pub struct BundleArgs {}

pub fn bundle(_: BundleArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
