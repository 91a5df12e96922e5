//! Chooses the right SYCL device image at run time, and loads it through OpenCL or CUDA.
//!
//! A [`Selector`] holds images from a file, from memory or from this process. Ask it about a
//! [`Device`], and it answers with a [`Choice`] or with an [`Error`] that gives the reason. For a
//! device of this machine it also loads the choice as a [`Program`].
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

#![deny(missing_docs)]

mod code;
mod constants;
mod device;
mod driver;
mod error;
mod explain;
mod fallback;
mod fit;
mod image;
mod imports;
#[doc(hidden)]
pub mod internal;
mod interpose;
mod kernel_index;
mod library;
mod load;
mod memo;
mod options;
mod plan;
mod probe;
mod process;
mod runtime_link;
mod selector;
mod source;

pub use constants::Constants;
pub use device::{Backend, Device};
pub use error::{Error, ErrorKind, Result};
pub use fallback::Fallback;
pub use fit::Route;
pub use image::Image;
pub use load::Program;
pub use plan::Choice;
pub use selector::{Kernel, Selector};
