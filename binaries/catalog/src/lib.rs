//! What binaries hold, which of them share a process, whose rules apply, and what becomes of each
//! kernel on a device. Every command and library that gives such an answer asks here.
//!
//! [`Inputs`] finds binaries, and gives the [`DeviceCode`] of each. A [`Library`] is what is known
//! of one of them, and a [`Catalog`] holds those that ship together. Asked about a [`Device`], it
//! gives a [`Verdict`] for each kernel, with a [`Reason`] that `fatlink-report` puts into words.
//!
//! Internal to fatlink: this interface may change in any release.

mod answer;
mod catalog;
pub mod device;
mod error;
pub mod fork;
mod input;
pub mod library;
mod module_verdicts;
mod outcome;
mod reason;
pub mod rules;
mod symbols;
mod verdict;

pub use answer::{UsedCode, Verdict};
pub use catalog::Catalog;
pub use device::{Device, shared_table};
pub use error::{Error, ErrorKind, Result, printable};
pub use input::{
    Decompression, DeviceCode, Input, Inputs, Launch, Purpose, check_work, is_linked_at_run_time,
    module_images, never_linked,
};
pub use library::Library;
pub use outcome::{Counts, Outcome};
pub use reason::{
    Cause, Damage, Doubt, Hindrance, Misfit, Objection, Reason, Rebuild, Refusal, Unresolved,
};
pub use rules::{Runtime, Usability};
pub use verdict::{Group, Verdicts};
