//! The processes above this one: a compiler driver, its `llvm-foreach`, or make.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::{fs, iter};

pub struct Process {
    pub id: u32,
    /// The start of its program's name.
    pub name: String,
    pub is_runnable: bool,
    /// In clock ticks since the machine started. With the id, it is unique.
    pub started: u64,
    parent: u32,
}

/// The nearest comes first.
pub fn ancestors() -> impl Iterator<Item = Process> {
    iter::successors(Process::read(parent_id()), |process| Process::read(process.parent))
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{id}/stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let (name, rest) = status.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        Some(Self { id, name: name.to_owned(), is_runnable: fields[0] == "R", started, parent })
    }

    /// A path that opens what the process holds as `descriptor`.
    pub fn descriptor(&self, descriptor: u32) -> PathBuf {
        format!("/proc/{}/fd/{descriptor}", self.id).into()
    }

    pub fn program(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.id)).ok()
    }

    /// Its command line, less the program.
    pub fn arguments(&self) -> Option<Vec<OsString>> {
        let line = fs::read(format!("/proc/{}/cmdline", self.id)).ok()?;
        let words = line.strip_suffix(&[0])?.split(|&byte| byte == 0).skip(1);
        Some(words.map(|word| OsStr::from_bytes(word).to_owned()).collect())
    }
}
