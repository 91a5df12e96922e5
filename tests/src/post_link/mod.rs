//! Runs the stock `sycl-post-link` and ours on one input, and says where they differ.

mod call;
mod compare;
mod image;
mod listing;
mod program;
mod spelling;

pub use call::{PostLink, Split};
pub use compare::{Difference, Topic};
pub use image::Image;
pub use listing::{Function, Listing, spirv_error};
pub use program::{Build, Program};
