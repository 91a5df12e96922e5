//! Runs the tools that turn device images into code.
//!
//! An [`Action`] is a [`CommandLine`] with the bytes of its inputs. The [`Runner`] finds its output
//! in the cache, on a [`Remote`], or by running the tool. A [`Graph`] holds actions that read each
//! other's outputs, and schedules them. Command lines come from the compiler driver
//! ([`CommandLine::from_driver`], [`Request`]) or, where there is none, from a [`Recipe`].
//!
//! | Folder | Holds |
//! |---|---|
//! | `tools` | One file for each tool: its flags, what steers it, what a whole output looks like |
//! | `cache` | Keys, entries, and why an action missed |
//! | `run` | The runner, and the processes that it starts |
//! | `schedule` | The graph, its share of processors and memory, and where the time went |
//!
//! Internal to fatlink: this interface may change in any release.

mod action;
mod cache;
mod process;
mod recipe;
mod run;
mod schedule;
mod spool;
pub mod stock;
mod toolchain;
mod tools;

pub use action::{Action, Argument, Blob, CommandLine, Names, NotUnderstood, Slot};
pub use cache::{ActionOutput, Messages, Miss};
pub use fatlink_tool_identity::Folder;
pub use recipe::{CodeTraits, Recipe};
pub use run::{
    Failure, FailureKind, Finished, Origin, Remote, RemoteError, Runner, children, starter,
};
pub use schedule::{
    ActionId, Graph, Input, LinkMarks, Phase, Share, Slots, Span, Timeline, Work, later_inputs,
    spare_processors,
};
pub use spool::Spool;
pub use toolchain::Toolchain;
pub use tools::{Kind, Request, Tool, lld, llvm_link, llvm_spirv, ocloc};
