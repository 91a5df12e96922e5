//! The one place that decides what a target goes without, says so, and applies strict mode.
//!
//! A [`Judge`] holds an image's needs against one device. Whatever it refuses, and whatever else a
//! link finds amiss, goes into a [`LinkFindings`], which ends the link or lets it go on.

mod allowances;
mod judge;
mod narrow;
mod report;

pub use allowances::Allowances;
pub use judge::{Judge, Ruling, absent_aspects, argument_limits};
pub use narrow::{Narrowed, narrow};
pub use report::{ImageEntries, LinkFindings, is_strict_by_variable};
