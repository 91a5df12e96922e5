//! Keeps what drivers compile at run time, for later processes.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fatlink_image_format::Content;
use fatlink_store::{Key, KeyBuilder, Store};

use crate::device::{Description, Driver, DriverError, Handle, Unit};

/// Intel's CPU and GPU drivers take options from these variables.
fn steers_compiler(variable: &OsStr) -> bool {
    ["CL_CONFIG_", "IGC_"].iter().any(|prefix| variable.as_bytes().starts_with(prefix.as_bytes()))
}

fn cache_key(units: &[Unit], device: &Description) -> Key {
    let cpu = device.cpu.and_then(|isa| isa.march()).unwrap_or_default();
    let version = device.entry.ip_versions.first().map_or(0, |version| version.0);
    let mut key = KeyBuilder::new("jit 1");
    key.add(&device.name).add(&device.entry.name).add(&device.driver_version);
    key.add(cpu).add(version.to_le_bytes());
    let mut settings: Vec<_> = env::vars_os().filter(|(name, _)| steers_compiler(name)).collect();
    settings.sort_unstable();
    key.add((settings.len() as u64).to_le_bytes());
    for (name, value) in settings {
        key.add(name.as_bytes()).add(value.as_bytes());
    }
    for unit in units {
        key.add(&unit.code).add(&unit.compile_options).add(&unit.link_options);
        key.add((unit.constants.len() as u64).to_le_bytes());
        for (id, value) in &unit.constants {
            key.add(id.to_le_bytes()).add(value);
        }
    }
    key.finish()
}

/// Once the CPU driver has loaded a binary for an older CPU, it compiles for that one. Such a
/// result would hold later processes back in the same way.
fn is_worth_keeping(binary: &[u8], device: &Description) -> bool {
    !matches!(Content::identify(binary), Ok(Content::Cpu(isa)) if Some(isa) < device.cpu)
}

/// Builds a program through the cache, and tells whether the cache had it.
pub fn build(
    units: &[Unit],
    device: &Description,
    driver: &dyn Driver,
    context: &Handle,
    cache: &Store,
) -> Result<(Handle, bool), DriverError> {
    let key = cache_key(units, device);
    if let Some(binary) = cache.get(&key) {
        match driver.build(context, &[Unit { code: binary.into(), ..Unit::default() }]) {
            Ok(program) => return Ok((program, true)),
            Err(_) => cache.remove(&key),
        }
    }
    let (program, binary) = driver.build_and_export(context, units)?;
    if let Some(binary) = binary.filter(|binary| is_worth_keeping(binary, device)) {
        cache.put(&key, &binary);
    }
    Ok((program, false))
}
