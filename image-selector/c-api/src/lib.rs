//! The C interface: `include/fatlink.h` is generated from this crate and states its rules.

#![allow(non_camel_case_types, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once, for all")]

#[cfg(panic = "abort")]
compile_error!("libfatlink turns a panic into an error, which needs panic = \"unwind\"");

mod boundary;
mod constants;
mod coverage;
mod device;
mod image;
mod kernel;
mod program;
mod query;
mod registration;
mod selector;

use std::ffi::c_char;

/// The release of the library, such as "0.3.0".
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
