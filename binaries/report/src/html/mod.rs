//! One self-contained page, with no script and nothing to fetch. The templates escape all text.

mod matrix;
mod page;
mod tiles;
mod treemap;

pub use matrix::{Matrix, matrix};
pub use page::{page, section, side_by_side};
pub use treemap::{Area, treemap};
