//! What a binary, folder or wheel holds: verdicts, sizes and differences. Files are only read.
//!
//! [`listing`] and [`extract`] look at one file through an [`ImageTable`]. [`check`], [`audit`] and
//! [`diff`] work on a [`Build`], which keeps the facts of all files and none of their code.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod audit;
mod build;
pub mod check;
mod compare;
mod devices;
pub mod diff;
pub mod extract;
mod filter;
mod image_table;
pub mod listing;
mod machine_code;
mod sizes;
mod template;

pub use build::{Build, Detail};
pub use devices::usual_devices;
pub use filter::{KernelFilter, TargetFilter};
pub use image_table::ImageTable;
