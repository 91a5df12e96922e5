//! Opening a source of images, and its settings.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use fatlink_image_selector::{Error, Fallback, Selector};

use crate::boundary::{
    Result, Shared, attempt, c_string, fatlink_error, fatlink_status, fatlink_string, free, items,
    required,
};

/// A source of images, with the settings for choosing among them.
pub struct fatlink_selector(pub(crate) Shared<Selector>);

/// Fall back to JIT in silence.
pub const FATLINK_FALLBACK_ALLOW: c_int = 0;
/// Report every choice, with the images that were passed over.
pub const FATLINK_FALLBACK_TRACE: c_int = 1;
/// Report each fallback to JIT.
pub const FATLINK_FALLBACK_WARN: c_int = 2;
/// Fail with FATLINK_FALLBACK_FORBIDDEN.
pub const FATLINK_FALLBACK_FORBID: c_int = 3;

fn hand_out(
    selector: std::result::Result<Selector, Error>,
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
) -> Result<()> {
    required(out, "out")?.write(Box::new(fatlink_selector(Shared::new(selector?))));
    Ok(())
}

/// Takes the images of a program, library, object or archive. The file is never loaded or run. It is
/// mapped, so it must not be written in place while they are in use.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_open(
    path: fatlink_string,
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || hand_out(Selector::open(path.path("path")?), out))
}

/// Takes the images of such a file in memory. The bytes are copied; `name` is for messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_selector_from_memory(
    name: fatlink_string,
    bytes: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        // SAFETY: the caller passes `size` bytes.
        let bytes = unsafe { items(bytes.cast::<u8>(), size, "bytes") }?;
        hand_out(Selector::from_bytes(name.path("name")?, bytes.to_vec()), out)
    })
}

/// Takes the images of this program and its libraries, following dlopen and dlclose.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_from_process(
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || hand_out(Selector::process(), out))
}

/// Narrows a selector to the kernels of one library, given by path or by file name.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_library(
    selector: Option<&fatlink_selector>,
    name: fatlink_string,
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        hand_out(required(selector, "selector")?.0.get().library(name.path("name")?), out)
    })
}

/// Narrows a selector to the loaded library that holds `address`, that of any function or variable.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_library_at(
    selector: Option<&fatlink_selector>,
    address: *const c_void,
    out: Option<&mut MaybeUninit<Box<fatlink_selector>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || hand_out(required(selector, "selector")?.0.get().library_at(address), out))
}

/// Overrides the variable FATLINK_FALLBACK with FATLINK_FALLBACK_ALLOW, _TRACE, _WARN or _FORBID.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_set_fallback(
    selector: Option<&fatlink_selector>,
    fallback: c_int,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let fallback = match fallback {
            FATLINK_FALLBACK_ALLOW => Fallback::Allow,
            FATLINK_FALLBACK_TRACE => Fallback::Trace,
            FATLINK_FALLBACK_WARN => Fallback::Warn,
            FATLINK_FALLBACK_FORBID => Fallback::Forbid,
            other => {
                return Err(fatlink_error::invalid(&format!("{other} is no fallback setting")));
            }
        };
        required(selector, "selector")?.0.change(|selector| selector.set_fallback(fallback));
        Ok(())
    })
}

/// Sends traces and warnings to `report` in place of standard error. It is called on the thread
/// of the query, and must not unwind. Kernels and selectors that are made from this one keep using
/// `report` and `data` until they too are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_selector_set_reporter(
    selector: Option<&fatlink_selector>,
    report: Option<unsafe extern "C" fn(line: *const c_char, data: *mut c_void)>,
    data: *mut c_void,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let (report, data) = (required(report, "report")?, data.expose_provenance());
        let reporter = move |line: &str| {
            let data = std::ptr::with_exposed_provenance_mut(data);
            // SAFETY: the caller keeps the function and its data valid, for any thread.
            unsafe { report(c_string(line).as_ptr(), data) };
        };
        required(selector, "selector")?.0.change(|selector| selector.set_reporter(reporter));
        Ok(())
    })
}

/// Overrides the variable FATLINK_CACHE_DIR. NULL turns the JIT cache off.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_set_cache_folder(
    selector: Option<&fatlink_selector>,
    folder: fatlink_string,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let folder = folder.path("folder").ok();
        required(selector, "selector")?.0.change(|selector| selector.set_cache_folder(folder));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_selector_free(selector: Option<Box<fatlink_selector>>) {
    free(selector);
}
