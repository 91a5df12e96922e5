//! Stands between a SYCL program's registration calls and the stock runtime. Linking or preloading
//! this library is the whole interface.

use std::ffi::c_void;
use std::panic::catch_unwind;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fatlink_image_selector::ffi::{Filtered, filter_descriptor, next_definition};

/// What was registered in place of the descriptor at each address.
static REPLACED: Mutex<Vec<(usize, Filtered)>> = Mutex::new(Vec::new());

fn replaced() -> MutexGuard<'static, Vec<(usize, Filtered)>> {
    REPLACED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// Only a wrapper's constructor calls this, with its descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sycl_register_lib(descriptor: *const c_void) {
    let Some(register) = next_definition(c"__sycl_register_lib", descriptor) else { return };
    // SAFETY: the module is running its constructors, so it stays loaded.
    let filtered = catch_unwind(|| unsafe { filter_descriptor(descriptor) }).ok().flatten();
    if let Some(passed) = filtered.as_ref().map_or(Some(descriptor), Filtered::descriptor) {
        // SAFETY: a copy lives until it is unregistered.
        unsafe { register(passed) };
    }
    replaced().extend(filtered.map(|filtered| (descriptor.addr(), filtered)));
}

/// # Safety
/// Only a wrapper's destructor calls this, with its descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sycl_unregister_lib(descriptor: *const c_void) {
    let filtered = replaced().extract_if(.., |entry| entry.0 == descriptor.addr()).next();
    let passed = filtered.as_ref().map_or(Some(descriptor), |entry| entry.1.descriptor());
    if let Some((unregister, passed)) =
        next_definition(c"__sycl_unregister_lib", descriptor).zip(passed)
    {
        // SAFETY: this is what was registered.
        unsafe { unregister(passed) };
    }
}
