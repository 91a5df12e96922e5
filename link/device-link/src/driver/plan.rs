//! What a link has to do, as read from the driver's jobs: host commands, and between them the
//! device links. Nothing here runs or reads a module.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use bytes::Bytes;

use super::job::Job;
use crate::flags::wrap;

/// Why the stock tools have to do a link. It reads on from "the link".
#[derive(Clone, Debug)]
pub struct NotUnderstood(pub String);

/// Why a link did not run to its end.
pub enum Stop {
    HandOver(NotUnderstood),
    Failed(anyhow::Error),
}

impl From<NotUnderstood> for Stop {
    fn from(reason: NotUnderstood) -> Self {
        Self::HandOver(reason)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub enum Stage {
    /// A file that a later command expects.
    Write(PathBuf, Bytes),
    Run(Job),
    /// These are linked together, so that their back ends run side by side.
    DeviceLink(Vec<ObjectPlan>),
}

/// A host object that holds images.
pub struct ObjectPlan {
    pub output: PathBuf,
    pub wrapper: wrap::Flags,
    pub targets: Vec<TargetPlan>,
}

#[derive(Clone)]
pub struct TargetPlan {
    pub modules: Modules,
    /// The driver's call of `sycl-post-link`.
    pub post_link: Job,
    pub steps: Vec<StepPlan>,
    pub description: wrap::Description,
}

/// The inputs of one target.
#[derive(Clone, Default)]
pub struct Modules {
    pub sources: Vec<DeviceInput>,
    /// They supply only what the sources need.
    pub libraries: Vec<DeviceInput>,
    /// A program that the host linker made of the same inputs, to show which members it takes.
    /// Its map lies beside it.
    pub host_link: Option<PathBuf>,
    /// The path of `llvm-link`.
    pub linker: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DeviceInput {
    pub path: PathBuf,
    /// The parts of an object or archive to take; none for a bare module.
    pub targets: Vec<String>,
    /// For messages, if the module is a temporary file that is compiled from this.
    pub source_file: Option<String>,
}

/// A command that is run for each image.
#[derive(Clone)]
pub struct StepPlan {
    pub job: Job,
    /// Each input's name in the command, and what it is: 0 for the image's bitcode, and N for the
    /// output of the Nth step.
    pub inputs: Vec<(OsString, usize)>,
    pub output: OsString,
}

impl DeviceInput {
    pub fn new(path: impl Into<PathBuf>, targets: impl IntoIterator<Item = String>) -> Self {
        Self { path: path.into(), targets: targets.into_iter().collect(), source_file: None }
    }
}

impl Job {
    pub fn not_understood(&self) -> NotUnderstood {
        NotUnderstood(format!("has a step that fatlink does not know ({})", self.name()))
    }

    pub fn unknown_flag(&self, flag: impl AsRef<OsStr>) -> NotUnderstood {
        let (name, flag) = (self.name(), flag.as_ref().display());
        NotUnderstood(format!("gives {name} a flag that fatlink does not act on ({flag})"))
    }
}
