#[derive(clap::Args)]
pub struct PruneArgs {}

pub fn prune(_: PruneArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
