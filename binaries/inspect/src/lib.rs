//! What a SYCL binary, folder or wheel holds: verdicts, sizes and differences. Files are only read.
//!
//! [`Inputs`] finds the binaries, and gives the [`DeviceCode`] of each in turn. [`listing`] and
//! [`extract`] look at one of them through a [`Catalog`]. [`check`], [`audit`] and [`diff`] work on
//! a [`Build`], which keeps the facts of all of them and none of their code.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod audit;
mod build;
mod catalog;
pub mod check;
mod compare;
mod coverage;
pub mod diff;
pub mod extract;
mod filter;
mod input;
pub mod listing;
mod products;
mod render;
mod sizes;
mod symbols;
mod template;

use fatlink_image_format::words;

pub use build::{Build, Detail};
pub use catalog::Catalog;
pub use coverage::Counts;
pub use filter::{KernelFilter, TargetFilter};
pub use input::{DeviceCode, Input, Inputs, wheel};
pub use products::{device, mistyped_product, target_of_product, usual_devices};
pub use render::page::Style;
