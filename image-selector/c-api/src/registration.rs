//! The two functions that a wrapped object calls, so that it links without libsycl.
//!
//! They pass every descriptor on, untouched, to the SYCL runtime if there is one. Filtering is
//! the job of `libfatlink_interposer`.

use std::ffi::{CStr, c_void};

use fatlink_image_selector::ffi::next_definition;

use crate::boundary::answer;

/// # Safety
/// `descriptor` is the wrapper's.
unsafe fn pass_on(symbol: &CStr, descriptor: *const c_void) {
    if let Some(next) = answer(|| Some(next_definition(symbol, descriptor))) {
        // SAFETY: this is the call that the wrapper meant to make.
        unsafe { next(descriptor) };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sycl_register_lib(descriptor: *const c_void) {
    // SAFETY: only wrappers call this.
    unsafe { pass_on(c"__sycl_register_lib", descriptor) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sycl_unregister_lib(descriptor: *const c_void) {
    // SAFETY: only wrappers call this.
    unsafe { pass_on(c"__sycl_unregister_lib", descriptor) };
}
