//! Loading, and what a launch needs.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use fatlink_image_selector::Program;

use crate::boundary::{
    answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, required,
};
use crate::constants::{fatlink_constants, values};
use crate::device::fatlink_device;
use crate::query::{fatlink_choice, hand_out};
use crate::selector::fatlink_selector;

/// An image that a driver has loaded, with its imports.
pub struct fatlink_program(Program);

/// Loads the best image of a kernel that the driver accepts.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_load(
    selector: Option<&fatlink_selector>,
    kernel: fatlink_string,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
    out: Option<&mut MaybeUninit<Box<fatlink_program>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (selector, device) = (required(selector, "selector")?, required(device, "device")?);
        let (kernel, out) = (kernel.text("kernel")?, required(out, "out")?);
        let program = selector.0.get().load(kernel, &device.0, values(constants).as_ref())?;
        out.write(Box::new(fatlink_program(program)));
        Ok(())
    })
}

/// The cl_program, CUmodule or ze_module_handle_t, which lives as long as the program.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_handle(program: Option<&fatlink_program>) -> *mut c_void {
    answer(|| Some(program?.0.handle()))
}

/// The choice that was loaded, for the caller to free.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_choice(
    program: Option<&fatlink_program>,
) -> Option<NonNull<fatlink_choice>> {
    answer(|| Some(Some(hand_out(program?.0.choice().clone()))))
}

/// Whether the code came from the JIT cache.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_was_cached(program: Option<&fatlink_program>) -> bool {
    answer(|| Some(program?.0.was_cached()))
}

/// Whether the compiler removed an argument of the kernel. A launch leaves such an argument out,
/// and the later ones move up.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_is_argument_removed(
    program: Option<&fatlink_program>,
    kernel: fatlink_string,
    index: usize,
) -> bool {
    answer(|| Some(program?.0.is_argument_removed(kernel.text("kernel").ok()?, index)))
}

/// The bytes that a launch copies to the device for the kernel_handler argument, or NULL if the
/// image has no constants. They live as long as the program; `size` gets their number.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_constants_buffer(
    program: Option<&fatlink_program>,
    size: Option<&mut MaybeUninit<usize>>,
) -> *const c_void {
    answer(|| {
        let buffer = program.and_then(|program| program.0.constants_buffer());
        if let Some(size) = size {
            size.write(buffer.map_or(0, <[u8]>::len));
        }
        Some(buffer?.as_ptr().cast())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_program_free(program: Option<Box<fatlink_program>>) {
    free(program);
}
