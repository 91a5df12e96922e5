//! What libfatlink's C interface and the interposer need beyond the public interface. Anything here
//! may change in any release.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use fatlink_catalog::Result;
use fatlink_catalog::library::Constants;
use fatlink_catalog::rules;

use crate::choice::Choice;
use crate::device::Device;
pub use crate::interpose::{Filtered, filter_descriptor};
pub use crate::process::{Registration, next_definition};
use crate::selector::Selector;

/// As [`Selector::select_all`], with each answer in its place.
pub fn select_each(
    selector: &Selector,
    kernels: &[&str],
    devices: &[Device],
    constants: Option<&Constants>,
) -> Vec<Result<Choice>> {
    selector.select_each(kernels, devices, constants)
}

pub fn choice_into_raw(choice: Choice) -> NonNull<c_void> {
    NonNull::new(Arc::into_raw(choice.0.0).cast_mut().cast()).expect("an allocation is never at 0")
}

/// # Safety
/// `raw` came from [`choice_into_raw`], and the caller owns that count.
pub unsafe fn choice_from_raw(raw: NonNull<c_void>) -> Choice {
    // SAFETY: passed on to the caller.
    Choice(rules::Choice(unsafe { Arc::from_raw(raw.as_ptr().cast_const().cast()) }))
}
