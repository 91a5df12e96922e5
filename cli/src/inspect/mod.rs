#[derive(clap::Args)]
pub struct InspectArgs {}

pub fn inspect(_: InspectArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
#[derive(clap::Args)]
pub struct ExtractArgs {}

pub fn extract(_: ExtractArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
#[derive(clap::Args)]
pub struct CheckArgs {}

pub fn check(_: CheckArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
