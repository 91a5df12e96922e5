//! What will become of all kernels on a device.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use fatlink_image_selector::Coverage;

use crate::boundary::{
    answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, required, store_text,
};
use crate::device::fatlink_device;

/// How many kernels run natively on a device, are compiled at run time, or cannot run.
pub struct fatlink_coverage(Coverage);

/// Judges every kernel of the file at `path`, or of this process if that is NULL, by the rules of
/// `fatlink check`. A NULL `device` is this machine's first GPU, or else its first device.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_of(
    path: fatlink_string,
    device: Option<&fatlink_device>,
    out: Option<&mut MaybeUninit<Box<fatlink_coverage>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (out, device) = (required(out, "out")?, device.map(|device| &device.0));
        let coverage = match path.is_null() {
            true => Coverage::of_process(device),
            false => Coverage::of_file(path.path("path")?, device),
        };
        out.write(Box::new(fatlink_coverage(coverage?)));
        Ok(())
    })
}

/// The kernels that have machine code for the device.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_native(coverage: Option<&fatlink_coverage>) -> usize {
    answer(|| Some(coverage?.0.native()))
}

/// The kernels that the driver compiles when they are first used.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_jit(coverage: Option<&fatlink_coverage>) -> usize {
    answer(|| Some(coverage?.0.jit()))
}

/// The kernels that need something that the device lacks.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_unsupported(coverage: Option<&fatlink_coverage>) -> usize {
    answer(|| Some(coverage?.0.unsupported()))
}

/// The kernels that have no code that the device could load.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_no_image(coverage: Option<&fatlink_coverage>) -> usize {
    answer(|| Some(coverage?.0.no_image()))
}

/// The SPIR-V or PTX that the driver compiles if every kernel is used.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_jit_bytes(coverage: Option<&fatlink_coverage>) -> u64 {
    answer(|| Some(coverage?.0.jit_bytes()))
}

/// One sentence for an end user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_coverage_sentence(
    coverage: Option<&fatlink_coverage>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller has room for `size` bytes.
    answer(|| Some(unsafe { store_text(coverage.map(|own| own.0.to_string()), buffer, size) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_coverage_free(coverage: Option<Box<fatlink_coverage>>) {
    free(coverage);
}
