//! What a SYCL binary holds, and whether its kernels would run. Files are only ever read.
//!
//! Internal to fatlink: this interface may change in any release.

mod catalog;
pub mod check;
pub mod extract;
mod filter;
mod input;
pub mod listing;
mod page;

use fatlink_image_format::words;

pub use catalog::Catalog;
pub use filter::{KernelFilter, TargetFilter};
pub use input::{DeviceCode, Input};
pub use page::Style;
