#[derive(clap::Args)]
pub struct CacheArgs {}

pub fn cache(_: CacheArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
