//! Specialization constants.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use fatlink_image_selector::Constants;

use crate::boundary::{
    Shared, answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, items, not_null,
    required, store, store_text,
};
use crate::selector::fatlink_selector;

/// The specialization constants of a selector's images, with a value for each.
pub struct fatlink_constants(Shared<Constants>);

pub fn values(constants: Option<&fatlink_constants>) -> Option<Constants> {
    constants.map(|constants| constants.0.get())
}

/// Every constant that the selector's images use, at its default.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_constants_new(
    selector: Option<&fatlink_selector>,
    out: Option<&mut MaybeUninit<Box<fatlink_constants>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let constants = required(selector, "selector")?.0.get().constants();
        required(out, "out")?.write(Box::new(fatlink_constants(Shared::new(constants))));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_constants_count(constants: Option<&fatlink_constants>) -> usize {
    answer(|| Some(values(constants)?.len()))
}

/// The index of a constant, by its symbolic id or by its name in the source.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_constants_find(
    constants: Option<&fatlink_constants>,
    name: fatlink_string,
    index: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let found = required(values(constants), "constants")?.find(name.text("name")?)?;
        required(index, "index")?.write(found);
        Ok(())
    })
}

/// The symbolic id of a constant; empty when `index` is past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_constants_name(
    constants: Option<&fatlink_constants>,
    index: usize,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    answer(|| {
        let constants = values(constants);
        let name = constants.as_ref().and_then(|constants| constants.name(index).ok());
        // SAFETY: the caller has room for `size` bytes.
        Some(unsafe { store_text(name, buffer, size) })
    })
}

/// The size of a constant in bytes; 0 when `index` is past the last, or libraries disagree about it.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_constants_size(
    constants: Option<&fatlink_constants>,
    index: usize,
) -> usize {
    answer(|| values(constants)?.size(index).ok())
}

/// Reads a constant. `size` must be its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_constants_get(
    constants: Option<&fatlink_constants>,
    index: usize,
    value: *mut c_void,
    size: usize,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let constants = required(values(constants), "constants")?;
        let (name, bytes) = (constants.name(index)?, constants.get(index)?);
        if bytes.len() != size {
            let message = format!("The constant {name} has {} bytes, not {size}", bytes.len());
            return Err(fatlink_error::invalid(&message));
        }
        not_null(value, "value")?;
        // SAFETY: the caller has room for `size` bytes.
        unsafe { store(bytes.iter().copied(), value.cast(), size) };
        Ok(())
    })
}

/// Sets a constant. `size` must be its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_constants_set(
    constants: Option<&fatlink_constants>,
    index: usize,
    value: *const c_void,
    size: usize,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        // SAFETY: the caller passes `size` bytes.
        let value = unsafe { items(value.cast::<u8>(), size, "value") }?;
        Ok(required(constants, "constants")?.0.change(|constants| constants.set(index, value))?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_constants_free(constants: Option<Box<fatlink_constants>>) {
    free(constants);
}
