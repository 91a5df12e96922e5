#[derive(clap::Args)]
pub struct ShimsArgs {}

pub fn shims(_: ShimsArgs, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}

/// Runs as the stock tool called `name`; `None` if that is not a shim's name.
pub fn run_as(_name: &str, _: &[std::ffi::OsString]) -> Option<crate::Outcome> {
    None
}
