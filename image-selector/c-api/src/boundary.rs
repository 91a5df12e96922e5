//! What crosses the boundary: statuses, errors, text and lists.
//!
//! A C pointer to one object is an `Option` of a reference or a `Box` here, which has the same
//! layout and makes NULL impossible to overlook.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use arc_swap::ArcSwap;
use fatlink_image_selector::{Error, ErrorKind};

/// How a call ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum fatlink_status {
    FATLINK_OK = 0,
    /// There is code for the device, but the device lacks something that the kernel needs.
    FATLINK_UNSUPPORTED = 1,
    /// No image holds code for the kernel that the device could load.
    FATLINK_NO_IMAGE = 2,
    /// Only JIT is left, and it is forbidden.
    FATLINK_FALLBACK_FORBIDDEN = 3,
    /// Several libraries use the name; pick one with fatlink_selector_library.
    FATLINK_AMBIGUOUS = 4,
    /// A pointer, name, index, size or setting is wrong.
    FATLINK_INVALID_ARGUMENT = 5,
    /// A file cannot be read, or is damaged.
    FATLINK_BAD_INPUT = 6,
    /// A driver failed, or refused every image.
    FATLINK_DRIVER = 7,
    /// A fault in libfatlink.
    FATLINK_INTERNAL = 8,
}

/// A failure, or the reason for a no.
#[derive(Clone)]
pub struct fatlink_error {
    status: fatlink_status,
    message: CString,
}

pub type Result<T> = std::result::Result<T, fatlink_error>;

impl fatlink_error {
    fn new(status: fatlink_status, message: &str) -> Self {
        Self { status, message: c_string(message) }
    }

    pub fn invalid(message: &str) -> Self {
        Self::new(fatlink_status::FATLINK_INVALID_ARGUMENT, message)
    }

    pub fn status(&self) -> fatlink_status {
        self.status
    }
}

impl From<Error> for fatlink_error {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Unsupported => fatlink_status::FATLINK_UNSUPPORTED,
            ErrorKind::NoImage => fatlink_status::FATLINK_NO_IMAGE,
            ErrorKind::FallbackForbidden => fatlink_status::FATLINK_FALLBACK_FORBIDDEN,
            ErrorKind::Ambiguous => fatlink_status::FATLINK_AMBIGUOUS,
            ErrorKind::InvalidArgument => fatlink_status::FATLINK_INVALID_ARGUMENT,
            ErrorKind::BadInput => fatlink_status::FATLINK_BAD_INPUT,
            ErrorKind::Driver => fatlink_status::FATLINK_DRIVER,
            _ => fatlink_status::FATLINK_INTERNAL,
        };
        Self::new(status, &error.to_string())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_error_status(error: Option<&fatlink_error>) -> fatlink_status {
    error.map_or(fatlink_status::FATLINK_OK, fatlink_error::status)
}

/// One line of text, which lives as long as the error.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_error_message(error: Option<&fatlink_error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_error_free(error: Option<Box<fatlink_error>>) {
    free(error);
}

/// Runs the body of a function that returns a status.
pub fn attempt(
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
    body: impl FnOnce() -> Result<()>,
) -> fatlink_status {
    let panicked =
        |_| Err(fatlink_error::new(fatlink_status::FATLINK_INTERNAL, "libfatlink panicked"));
    let Err(failure) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) else {
        return fatlink_status::FATLINK_OK;
    };
    let status = failure.status;
    if let Some(error) = error {
        error.write(Box::new(failure));
    }
    status
}

/// Runs the body of a function that has no way to fail. NULL or a panic gives zero.
pub fn answer<T: Default>(body: impl FnOnce() -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).ok().flatten().unwrap_or_default()
}

pub fn free<T>(object: Option<T>) {
    answer(|| object.map(drop));
}

pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| fatlink_error::invalid(&format!("`{name}` is NULL")))
}

pub fn not_null<T>(pointer: *const T, name: &str) -> Result<()> {
    required(NonNull::new(pointer.cast_mut()), name).map(drop)
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A `const char *` from the caller: NULL, or a string that lives until the call returns.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct fatlink_string(*const c_char);

impl fatlink_string {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn bytes(&self, name: &str) -> Result<&[u8]> {
        not_null(self.0, name)?;
        // SAFETY: only C makes values of this type, under the rule above.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        let not_text = |_| fatlink_error::invalid(&format!("`{name}` is not UTF-8"));
        str::from_utf8(self.bytes(name)?).map_err(not_text)
    }

    pub fn path(&self, name: &str) -> Result<&Path> {
        Ok(Path::new(OsStr::from_bytes(self.bytes(name)?)))
    }
}

/// # Safety
/// Unless it is NULL, `start` points to `count` items.
pub unsafe fn items<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    not_null(start, name)?;
    // SAFETY: the caller vouches for the items.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// Stores as many items as fit, and returns the whole count.
///
/// # Safety
/// Unless it is NULL, `start` has room for `capacity` items.
pub unsafe fn store<T>(
    items: impl ExactSizeIterator<Item = T>,
    start: *mut T,
    capacity: usize,
) -> usize {
    let count = items.len();
    for (index, item) in items.take(if start.is_null() { 0 } else { capacity }).enumerate() {
        // SAFETY: `index` is below the capacity.
        unsafe { start.add(index).write(item) };
    }
    count
}

/// # Safety
/// Unless it is NULL, `buffer` has room for `size` bytes.
pub unsafe fn store_text(
    text: Option<impl AsRef<OsStr>>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    let text = text.as_ref().map_or(&[][..], |text| text.as_ref().as_bytes());
    if !buffer.is_null()
        && let Some(room) = size.checked_sub(1)
    {
        // SAFETY: at most `room` bytes and a NUL are written.
        unsafe {
            store(text.iter().copied(), buffer.cast(), room);
            buffer.add(text.len().min(room)).write(0);
        }
    }
    text.len()
}

/// A value that one thread may change while others use it. No lock is taken, so none is held during
/// a build, a callback or a `fork`.
pub struct Shared<T>(ArcSwap<T>);

impl<T: Clone> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(ArcSwap::from_pointee(value))
    }

    pub fn get(&self) -> T {
        T::clone(&self.0.load())
    }

    /// `change` runs again if another thread changed the value meanwhile.
    pub fn change<R>(&self, change: impl Fn(&mut T) -> R) -> R {
        loop {
            let before = self.0.load_full();
            let mut after = T::clone(&before);
            let result = change(&mut after);
            if Arc::ptr_eq(&self.0.compare_and_swap(&before, Arc::new(after)), &before) {
                return result;
            }
        }
    }
}
