//! Kernels that have been looked up.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use fatlink_image_selector::Kernel;

use crate::boundary::{
    answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, required,
};
use crate::constants::{fatlink_constants, values};
use crate::device::fatlink_device;
use crate::query::{deliver, fatlink_choice};
use crate::selector::fatlink_selector;

/// One library's kernel, with the settings that its selector had.
pub struct fatlink_kernel(Kernel);

/// Looks a kernel up once, for those who ask about it often.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_kernel(
    selector: Option<&fatlink_selector>,
    name: fatlink_string,
    out: Option<&mut MaybeUninit<Box<fatlink_kernel>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let kernel = required(selector, "selector")?.0.get().kernel(name.text("name")?)?;
        required(out, "out")?.write(Box::new(fatlink_kernel(kernel)));
        Ok(())
    })
}

/// As fatlink_is_compatible. Once the kernel's library is closed, the answer is no.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_kernel_is_compatible(
    kernel: Option<&fatlink_kernel>,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
) -> bool {
    answer(|| Some(kernel?.0.is_compatible(&device?.0, values(constants).as_ref())))
}

/// As fatlink_select.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_kernel_select(
    kernel: Option<&fatlink_kernel>,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
    out: Option<&mut MaybeUninit<NonNull<fatlink_choice>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (kernel, device) = (required(kernel, "kernel")?, required(device, "device")?);
        deliver(kernel.0.select(&device.0, values(constants).as_ref())?, out)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_kernel_free(kernel: Option<Box<fatlink_kernel>>) {
    free(kernel);
}
