//! Finds what belongs to a SYCL runtime in this process: its registration functions, to which
//! libfatlink and the interposer pass calls on, and the driver loaders that it ships.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libloading::os::unix::Library;

use super::modules::{Module, modules};

/// `__sycl_register_lib` or `__sycl_unregister_lib`.
pub type Registration = unsafe extern "C" fn(descriptor: *const c_void);

/// The definition of `symbol` that the owner of `descriptor` would have called without us.
pub fn next_definition(symbol: &CStr, descriptor: *const c_void) -> Option<Registration> {
    // SAFETY: a look-up by a NUL-terminated name.
    let next = unsafe { libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()) };
    let found = if next.is_null() { in_local_runtime(symbol, descriptor)? } else { next };
    // SAFETY: every definition of the two symbols has this type.
    Some(unsafe { std::mem::transmute::<*mut c_void, Registration>(found) })
}

fn is_runtime(module: &&Module) -> bool {
    module.name.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libsycl"))
}

/// Where to open a driver's library. The first one of a name serves the whole process, so opening
/// the system's OpenCL loader would rob a runtime of its own, and of the devices behind it.
pub fn driver_path(file: &str) -> PathBuf {
    let modules = modules();
    // SAFETY: `RTLD_NOLOAD` only finds what is loaded, so no constructor runs.
    let loaded = unsafe { Library::open(Some(file), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let mut shipped =
        modules.iter().filter(is_runtime).map(|module| module.name.with_file_name(file));
    shipped.find(|path| loaded.is_err() && path.is_file()).unwrap_or_else(|| file.into())
}

/// A plug-in opened with `RTLD_LOCAL` brings a runtime that `RTLD_NEXT` does not reach.
fn in_local_runtime(symbol: &CStr, descriptor: *const c_void) -> Option<*mut c_void> {
    let modules = modules();
    let runtimes = modules.iter().filter(is_runtime);
    let in_a_runtime = |found: &*mut c_void| {
        runtimes.clone().any(|runtime| runtime.addresses.contains(&found.addr()))
    };
    // The owner comes first: of two releases in one process, it knows its own.
    let owner = modules.iter().find(|module| module.addresses.contains(&descriptor.addr()));
    let scopes = owner.into_iter().chain(runtimes.clone());
    scopes.filter_map(|module| look_up(module, symbol)).find(in_a_runtime)
}

fn look_up(module: &Module, symbol: &CStr) -> Option<*mut c_void> {
    let name = CString::new(module.name.as_os_str().as_bytes()).ok()?;
    // SAFETY: `RTLD_NOLOAD` only finds what is loaded, and `dlclose` gives back that reference.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let found = libc::dlsym(handle, symbol.as_ptr());
        libc::dlclose(handle);
        Some(found)
    }
}
