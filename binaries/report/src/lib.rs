//! The words for every verdict, and reports as text, Markdown and HTML. Each form escapes every
//! text, since most of it comes from the input.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod coverage;
pub mod devices;
pub mod html;
mod markdown;
mod page;
pub mod ptx;
pub mod reason;
mod section;

pub use markdown::markdown;
pub use page::{Align, Cell, Page, Style, Tone, table};
pub use section::{Section, text};
