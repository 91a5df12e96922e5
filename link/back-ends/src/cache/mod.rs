//! What a key holds, what is stored under it, and why it was not found.

mod key;
mod miss;
mod output;

pub(crate) use key::Description;
pub(crate) use miss::History;
pub use miss::Miss;
pub use output::{ActionOutput, Messages};
