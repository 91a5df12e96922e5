//! Doing many actions at once, within this machine's processors and memory.

mod graph;
mod link_marks;
mod look_ahead;
mod memory;
mod scheduler;
mod seats;
mod slots;
mod timeline;
mod trace;

pub use graph::{ActionId, Graph, Input};
pub use link_marks::LinkMarks;
pub use look_ahead::{later_inputs, spare_processors};
pub use slots::{Share, Slots};
pub use timeline::{Phase, Span, Timeline, Work};
