//! The compile of one SYCL source to an object, with the result of the stock compile in less time.
//!
//! The compiler driver runs a device pass for each target and then the host pass, one after another.
//! A [`Compile`] takes those jobs from the driver's answer to `-###`, and runs fewer of them, at once.
//!
//! | Module | Decides |
//! |---|---|
//! | `plan` | What each job is, and where its files go |
//! | `flags` | Which flags leave passes free to be shared or moved |
//! | `text` | Whether two targets see the same source |
//! | `sharing` | Whether one target's pass gives the output of another's |
//! | `integration` | Whether a host pass that started with the last compile's header can be kept |
//! | `run` | What starts next, and what the user gets |
//!
//! Internal to fatlink: this interface may change in any release.

mod flags;
mod integration;
mod plan;
mod run;
mod sharing;
mod text;

pub use plan::{Compile, NotPlanned};
pub use run::Compiled;
