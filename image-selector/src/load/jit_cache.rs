//! Keeps what drivers compile at run time, for later processes.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use fatlink_image_format::Content;
use fatlink_store::{Key, KeyBuilder, Store};
use fatlink_tool_identity::driver_key;

use crate::device::{Description, Driver, DriverError, Handle, Unit};
use fatlink_catalog::fork::Locked;

/// The driver's files and the variables that they read. `None` if no result may be kept.
fn compiler_key(libraries: &[PathBuf], cache: &Store) -> Option<Key> {
    /// By all that the key is made from, as making it takes milliseconds.
    static KNOWN: Locked<Vec<(Key, Option<Key>)>> = Locked::new(Vec::new());
    if libraries.is_empty() {
        return None;
    }
    let mut inputs = KeyBuilder::new("jit compiler");
    for library in libraries {
        inputs.add(library.as_os_str().as_bytes());
    }
    for (name, value) in env::vars_os() {
        inputs.add(name.as_bytes()).add(value.as_bytes());
    }
    let inputs = inputs.finish();
    KNOWN
        .with(|known| known.iter().find(|entry| entry.0 == inputs).map(|entry| entry.1))
        .unwrap_or_else(|| {
            let key = driver_key(libraries, cache.folder().parent());
            KNOWN.with(|known| known.push((inputs, key)));
            key
        })
}

fn cache_key(units: &[Unit], device: &Description, compiler: Key) -> Key {
    let cpu = device.cpu.and_then(|isa| isa.march()).unwrap_or_default();
    let version = device.entry.ip_versions.first().map_or(0, |version| version.0);
    let mut key = KeyBuilder::new("jit 2");
    key.add(&device.name).add(&device.entry.name).add(&device.driver_version);
    key.add(cpu).add(version.to_le_bytes());
    key.add(compiler.to_string());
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
    let Some(compiler) = compiler_key(&driver.libraries(), cache) else {
        return Ok((driver.build(context, units)?, false));
    };
    let key = cache_key(units, device, compiler);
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
