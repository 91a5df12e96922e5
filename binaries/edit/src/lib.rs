//! Shrinks and precompiles the device code in a built file, with no relink.
//!
//! `plan` decides what becomes of each image, `code` makes the new code, and `host` edits the file
//! around it. `verify` reads the copy back before `publish` lets anyone see it. `rewrite` runs
//! those steps, for [`shrink`] and for [`prune`]. `modules` does the same for CUDA and HIP.
//! [`Precompile`] adds code with the same editors.
//!
//! Internal to fatlink: this interface may change in any release.

mod code;
mod error;
mod folder;
mod host;
mod modules;
mod output;
mod plan;
mod precompile;
mod prune;
mod publish;
mod report;
mod rewrite;
mod shrink;
mod source;
mod verify;
mod wheel;

pub use error::{Error, FileError};
use fatlink_image_format::Release;
pub use precompile::{DeviceTally, Obstacle, Precompile, Precompiled, StillJit};
pub use prune::{Pruned, prune};
pub use report::{Change, Losses, Report, Tally};
pub use shrink::shrink;

/// The stock wrapper's.
pub const DEFAULT_LEVEL: i32 = 10;

/// The default loses nothing.
#[derive(Clone, Debug)]
pub struct Options {
    /// Unless this is empty, only what these devices can use stays.
    pub devices: Vec<String>,
    /// Whether code that the `devices` would compile at run time goes too.
    pub native_only: bool,
    pub drop_spirv: bool,
    pub drop_debug_info: bool,
    pub compress: bool,
    /// zstd's.
    pub level: i32,
    /// The oldest runtime that will load the file, where the file does not tell.
    pub release: Option<Release>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            native_only: false,
            drop_spirv: false,
            drop_debug_info: false,
            compress: true,
            level: DEFAULT_LEVEL,
            release: None,
        }
    }
}

/// Counts of bytes.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Found(u64),
    Done(u64),
}

/// Called from any thread.
pub type Progress<'a> = &'a (dyn Fn(Step) + Sync);
