//! The queries, and the choices that they return.

use std::ffi::c_char;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use fatlink_image_selector::{Choice, Route, ffi};

use crate::boundary::{
    Result, answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, items, required,
    store, store_text,
};
use crate::constants::{fatlink_constants, values};
use crate::device::fatlink_device;
use crate::image::fatlink_image;
use crate::selector::fatlink_selector;

/// An image that a device can run, and how.
pub struct fatlink_choice;

/// How an image's code reaches the device.
#[repr(C)]
#[derive(Default)]
pub enum fatlink_route {
    /// Only for a NULL choice.
    #[default]
    FATLINK_ROUTE_NONE = 0,
    /// Native code for exactly this device.
    FATLINK_ROUTE_EXACT = 1,
    /// Native code for a related device.
    FATLINK_ROUTE_COMPATIBLE = 2,
    /// SPIR-V or PTX, which the driver compiles.
    FATLINK_ROUTE_JIT = 3,
}

/// A choice is counted and not boxed, so that a warm query allocates nothing.
pub fn hand_out(choice: Choice) -> NonNull<fatlink_choice> {
    ffi::choice_into_raw(choice).cast()
}

/// # Safety
/// `choice` is NULL, or came from [`hand_out`] and is not freed yet.
unsafe fn borrow(choice: *const fatlink_choice) -> Option<ManuallyDrop<Choice>> {
    let raw = NonNull::new(choice.cast_mut())?.cast();
    // SAFETY: the count is left as it is.
    Some(ManuallyDrop::new(unsafe { ffi::choice_from_raw(raw) }))
}

pub fn deliver(
    choice: Choice,
    out: Option<&mut MaybeUninit<NonNull<fatlink_choice>>>,
) -> Result<()> {
    if let Some(out) = out {
        out.write(hand_out(choice));
    }
    Ok(())
}

/// Whether fatlink_select would succeed, be it with a doubt. Once warm, it allocates nothing for
/// either answer.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_is_compatible(
    selector: Option<&fatlink_selector>,
    kernel: fatlink_string,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
) -> bool {
    answer(|| {
        let (selector, kernel) = (selector?.0.get(), kernel.text("kernel").ok()?);
        Some(selector.is_compatible(kernel, &device?.0, values(constants).as_ref()))
    })
}

/// Chooses the best image of a kernel, given by its mangled name. `out` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_select(
    selector: Option<&fatlink_selector>,
    kernel: fatlink_string,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
    out: Option<&mut MaybeUninit<NonNull<fatlink_choice>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (selector, device) = (required(selector, "selector")?, required(device, "device")?);
        let (kernel, constants) = (kernel.text("kernel")?, values(constants));
        deliver(selector.0.get().select(kernel, &device.0, constants.as_ref())?, out)
    })
}

/// Whether fatlink_best would succeed with this image alone.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_is_image_compatible(
    selector: Option<&fatlink_selector>,
    image: Option<&fatlink_image>,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
) -> bool {
    answer(|| {
        let (selector, constants) = (selector?.0.get(), values(constants));
        Some(selector.is_image_compatible(&image?.0, &device?.0, constants.as_ref()))
    })
}

/// Chooses the best of the given images, or says why none will do. `out` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_best(
    selector: Option<&fatlink_selector>,
    images: *const Option<&fatlink_image>,
    image_count: usize,
    device: Option<&fatlink_device>,
    constants: Option<&fatlink_constants>,
    out: Option<&mut MaybeUninit<NonNull<fatlink_choice>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (selector, device) = (required(selector, "selector")?, required(device, "device")?);
        // SAFETY: the caller passes `image_count` images.
        let images = unsafe { items(images, image_count, "images") }?;
        images.iter().try_for_each(|image| required(*image, "images[i]").map(drop))?;
        let images = images.iter().flatten().map(|image| &image.0);
        deliver(selector.0.get().best(images, &device.0, values(constants).as_ref())?, out)
    })
}

/// Resolves every kernel for every device, and returns the status of the first failure.
///
/// `choices` and `errors` may each be NULL, or have kernel_count * device_count slots. Slot
/// k * device_count + d gets a choice in one and NULL in the other, or an error and NULL. After a
/// NULL or non-UTF-8 argument, every slot gets that error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_select_all(
    selector: Option<&fatlink_selector>,
    kernels: *const fatlink_string,
    kernel_count: usize,
    devices: *const Option<&fatlink_device>,
    device_count: usize,
    constants: Option<&fatlink_constants>,
    choices: *mut Option<NonNull<fatlink_choice>>,
    errors: *mut Option<Box<fatlink_error>>,
) -> fatlink_status {
    let resolve = || -> Result<Vec<Result<Choice>>> {
        // SAFETY: the caller passes as many of each as it says.
        let (kernels, devices) = unsafe {
            (items(kernels, kernel_count, "kernels")?, items(devices, device_count, "devices")?)
        };
        let kernels = kernels.iter().map(|kernel| kernel.text("kernels[k]"));
        let devices = devices.iter().map(|device| Ok(required(*device, "devices[d]")?.0.clone()));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let devices = devices.collect::<Result<Vec<_>>>()?;
        let (selector, constants) = (required(selector, "selector")?.0.get(), values(constants));
        let answers = ffi::select_each(&selector, &kernels, &devices, constants.as_ref());
        Ok(answers.into_iter().map(|answer| Ok(answer?)).collect())
    };
    attempt(None, || {
        let slots = kernel_count.checked_mul(device_count);
        let slots = slots.ok_or_else(|| fatlink_error::invalid("too many slots"))?;
        let answers = resolve().unwrap_or_else(|error| vec![Err(error); slots]);
        let choice = |answer: &Result<Choice>| answer.as_ref().ok().cloned().map(hand_out);
        let error = |answer: &Result<Choice>| answer.as_ref().err().cloned().map(Box::new);
        // SAFETY: each array is NULL, or has all the slots.
        unsafe {
            store(answers.iter().map(choice), choices, slots);
            store(answers.iter().map(error), errors, slots);
        }
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_choice_route(choice: *const fatlink_choice) -> fatlink_route {
    // SAFETY: the caller passes a live choice.
    answer(|| match unsafe { borrow(choice) }?.route() {
        Route::Exact => Some(fatlink_route::FATLINK_ROUTE_EXACT),
        Route::Compatible => Some(fatlink_route::FATLINK_ROUTE_COMPATIBLE),
        Route::Jit => Some(fatlink_route::FATLINK_ROUTE_JIT),
        _ => None,
    })
}

/// The chosen image, for the caller to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_choice_image(
    choice: *const fatlink_choice,
) -> Option<Box<fatlink_image>> {
    // SAFETY: the caller passes a live choice.
    answer(|| Some(Some(Box::new(fatlink_image(unsafe { borrow(choice) }?.image().clone())))))
}

/// The target of the chosen code: that of the image, or one of its several.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_choice_target(
    choice: *const fatlink_choice,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller passes a live choice, and has room for `size` bytes.
    answer(|| unsafe {
        Some(store_text(borrow(choice).as_ref().map(|choice| choice.target()), buffer, size))
    })
}

/// What is not known about the device and could still stop the kernel; empty if nothing is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_choice_doubt(
    choice: *const fatlink_choice,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller passes a live choice, and has room for `size` bytes.
    answer(|| unsafe {
        Some(store_text(borrow(choice).as_ref().and_then(|choice| choice.doubt()), buffer, size))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_choice_free(choice: *mut fatlink_choice) {
    // SAFETY: the caller gives up a live choice.
    free(unsafe { borrow(choice) }.map(ManuallyDrop::into_inner));
}
