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
// choice        the answer to a query
// fallback      what happens when only JIT is left
// messages      errors and reports about a query
// device        a device with its driver, and the trait that drivers implement
// process       the libraries that this process has loaded
// drivers       OpenCL, CUDA and Level Zero
// load          from a choice to a driver's program
// selector      the entry point
// interpose     which images the stock SYCL runtime gets to see
// ffi           what the C libraries use

#![deny(missing_docs)]

mod choice;
mod device;
mod drivers;
mod fallback;
#[doc(hidden)]
pub mod ffi;
mod interpose;
mod load;
mod messages;
mod process;
mod selector;

pub use choice::Choice;
pub use device::{Backend, Device};
pub use fallback::Fallback;
pub use fatlink_catalog::library::{Constants, Image};
pub use fatlink_catalog::rules::Route;
pub use fatlink_catalog::{Error, ErrorKind, Result};
pub use load::Program;
pub use selector::{Coverage, Kernel, Selector};
