//! Chooses the right SYCL device image at run time, and loads it through OpenCL, Level Zero or CUDA.
//!
//! A [`Selector`] holds images from a file, from memory or from this process. Ask it about a
//! [`Device`], and it answers with a [`Choice`] or with an [`Error`] that gives the reason. For a
//! device of this machine it also loads the choice as a [`Program`]. [`Coverage`] sums up a whole
//! file or process in one call.
//!
//! ```no_run
//! use fatlink_image_selector::{Device, Selector};
//!
//! let selector = Selector::open("libkernels.so")?;
//! for device in Device::probe()? {
//!     let program = selector.load("_ZTS5Saxpy", &device, None)?;
//!     println!("{}: {:?}", device.name(), program.choice().route());
//! }
//! # Ok::<(), fatlink_image_selector::Error>(())
//! ```

// Each module imports only from those listed before it, which a test checks:
//
// error, fork   the error type; cells and locks that survive `fork`
// device        what is known of a device, and the trait that drivers implement
// catalog       the images of a file, and what is known of each
// choose        which image a device gets, and why
// process       the libraries that this process has loaded
// drivers       OpenCL, CUDA and Level Zero
// load          from a choice to a driver's program
// selector      the entry point
// interpose     which images the stock SYCL runtime gets to see
// internal      what fatlink's other crates use

#![deny(missing_docs)]

mod catalog;
mod choose;
mod device;
mod drivers;
mod error;
mod fork;
#[doc(hidden)]
pub mod internal;
mod interpose;
mod load;
mod process;
mod selector;

pub use catalog::{Constants, Image};
pub use choose::{Choice, Fallback, Route};
pub use device::{Backend, Device};
pub use error::{Error, ErrorKind, Result};
pub use load::Program;
pub use selector::{Coverage, Kernel, Selector};
