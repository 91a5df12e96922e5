//! What a rule set says of some kernels, and which code it hands to the device.

use crate::reason::Reason;

#[derive(Clone, Debug)]
pub struct Verdict {
    pub reason: Reason,
    /// The target of the code that runs.
    pub target: Option<String>,
    /// The index of the image that runs, among those of the file.
    pub image: Option<usize>,
}

/// Code that the device may be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsedCode {
    pub file: usize,
    pub image: usize,
    pub member: usize,
    /// What the driver compiles when it loads the code; 0 if it is native.
    pub jit_bytes: u64,
}
