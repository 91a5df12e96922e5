//! The device link: from objects with device IR to host objects with finished images.
//!
//! [`driver`] (`fatlink link` and `clang-linker-wrapper`) and [`bundle`] each make a [`LinkRequest`].
//! A [`Linker`] takes it through these modules:
//!
//! | Module | Does |
//! |---|---|
//! | `input` | Finds the device code in objects and archives |
//! | `resolve` | Chooses archive members, and groups the modules that refer to each other |
//! | `split` | Joins and splits each such unit, or finds its images in the cache |
//! | `imports` | Finds what kernels import from shared libraries and cannot use |
//! | `left_out` | Decides what each device goes without, reports it, and applies strict mode |
//! | `build` | Runs the back ends for each image and device, and wraps their output |
//!
//! [`post_link`], [`wrap`] and [`shims`] do single steps of the driver's own link with the same parts.
//!
//! Internal to fatlink: this interface may change in any release.

mod build;
pub mod bundle;
pub mod driver;
mod error;
pub mod flags;
mod imports;
pub mod input;
mod left_out;
mod link;
mod messages;
pub mod post_link;
mod release;
mod resolve;
pub mod shims;
mod split;
pub mod wrap;

pub use build::{Build, TargetSummary};
pub use error::{Error, UsageError};
pub use left_out::is_strict_by_variable;
pub use link::{LinkRequest, Linker};
pub use messages::{Level, Observer};
