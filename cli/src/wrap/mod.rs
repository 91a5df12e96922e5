pub fn wrap(_: Vec<std::ffi::OsString>, _: &crate::config::ConfigFiles) -> crate::Outcome {
    anyhow::bail!("not built yet")
}
