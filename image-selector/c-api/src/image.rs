//! Listing images and reading their facts.

use std::ffi::c_char;

use fatlink_image_selector::Image;

use crate::boundary::{answer, fatlink_string, free, store, store_text};
use crate::selector::fatlink_selector;

/// The code of some kernels for one target.
pub struct fatlink_image(pub(crate) Image);

/// Lists the images that hold `kernel`, or all images if it is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_selector_images(
    selector: Option<&fatlink_selector>,
    kernel: fatlink_string,
    images: *mut Box<fatlink_image>,
    capacity: usize,
) -> usize {
    answer(|| {
        let selector = selector?.0.get();
        let found = match kernel.is_null() {
            true => selector.images(),
            false => selector.images_of(kernel.text("kernel").ok()?),
        };
        let found = found.into_iter().map(|image| Box::new(fatlink_image(image)));
        // SAFETY: the caller has room for `capacity` images.
        Some(unsafe { store(found, images, capacity) })
    })
}

/// The -fsycl-targets name, as exact as the binary allows. SPIR-V is "spir64".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_image_target(
    image: Option<&fatlink_image>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller has room for `size` bytes.
    answer(|| Some(unsafe { store_text(image.map(|image| image.0.target()), buffer, size) }))
}

/// The path of the file that holds the image.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_image_library(
    image: Option<&fatlink_image>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller has room for `size` bytes.
    answer(|| Some(unsafe { store_text(image.map(|image| image.0.library()), buffer, size) }))
}

/// The name of one of the image's kernels; empty when `index` is past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_image_kernel(
    image: Option<&fatlink_image>,
    index: usize,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    answer(|| {
        let name = image.and_then(|image| image.0.kernels().nth(index));
        // SAFETY: the caller has room for `size` bytes.
        Some(unsafe { store_text(name, buffer, size) })
    })
}

/// Whether the image only records what its kernels need, because its target cannot run them.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_image_is_placeholder(image: Option<&fatlink_image>) -> bool {
    answer(|| Some(image?.0.is_placeholder()))
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_image_free(image: Option<Box<fatlink_image>>) {
    free(image);
}
