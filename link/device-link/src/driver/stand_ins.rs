//! Files that the driver is asked about in the place of others.
//!
//! It starts two or three programs for each object. What it does with an object follows from the
//! targets that the object has code for, so one object of each kind stands in for a whole run of
//! them. And it finds no device code in a thin archive outside the working folder, so a plain
//! archive stands in for that.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fatlink_image_format::write_archive;
use rayon::prelude::*;

use super::host_inputs::input_files;
use super::job::{Job, linker_list};
use crate::input::{self, Object};

/// The driver then plans a separate device link for each object.
const SEPARATE_LINKS: [&str; 2] = ["-fno-sycl-rdc", "-fno-gpu-rdc"];

pub enum StandIn {
    /// The first of a run stands for all of them, in their order, and the others for none.
    Objects(Vec<PathBuf>),
    ThinArchive(PathBuf),
}

pub type StandIns = HashMap<PathBuf, StandIn>;

/// The arguments to ask the driver with. Archives that stand in are written to `scratch`.
pub fn substitute(command: &Job, scratch: &Path) -> Result<(Vec<OsString>, StandIns)> {
    let (shortened, mut stand_ins) = shorten(&command.arguments);
    let mut files = input_files(&as_linker_words(command));
    files.retain(|path| path.parent() != Some("".as_ref()));
    let mut arguments = Vec::<OsString>::new();
    for archive in files.into_iter().filter(|path| input::is_thin_archive(path)) {
        let Some(bytes) = plain_archive(&archive) else { continue };
        let stand_in = scratch.join(format!("thin-{}.a", arguments.len()));
        fatlink_files::write(&stand_in, &bytes)?;
        arguments.push(stand_in.clone().into());
        stand_ins.insert(stand_in, StandIn::ThinArchive(archive));
    }
    // After an `-x LANGUAGE` the driver would take them for sources.
    if !arguments.is_empty() && command.values("-x").next().is_some() {
        arguments.splice(..0, ["-x".into(), "none".into()]);
    }
    Ok(([shortened, arguments].concat(), stand_ins))
}

fn as_linker_words(command: &Job) -> Job {
    let split = |word: &OsString| match linker_list(word.as_bytes()) {
        Some(list) => Vec::from_iter(list.map(|own| OsStr::from_bytes(own).into())),
        None => vec![word.clone()],
    };
    Job { arguments: command.arguments.iter().flat_map(split).collect(), ..command.clone() }
}

/// The files of a thin archive's members, one of each kind. None if it has no device code, or is
/// damaged, which is for the linker to say.
pub fn members_of_each_kind(thin: &Path) -> Vec<PathBuf> {
    let mut kinds = HashSet::new();
    let is_new_kind = |object: &Object| {
        let targets = object.parts.iter().map(|part| part.target.clone());
        !object.parts.is_empty() && kinds.insert(BTreeSet::from_iter(targets))
    };
    let objects = input::read(thin).unwrap_or_default().into_iter();
    objects.filter(is_new_kind).filter_map(|object| object.member?.file).collect()
}

fn plain_archive(thin: &Path) -> Option<Vec<u8>> {
    let files = members_of_each_kind(thin);
    let members = Vec::from_iter(files.iter().filter_map(|file| fatlink_files::read(file).ok()));
    let members = Vec::from_iter(members.iter().map(|bytes| (&b"member.o"[..], &**bytes)));
    (!members.is_empty()).then(|| write_archive(&members))
}

fn shorten(arguments: &[OsString]) -> (Vec<OsString>, StandIns) {
    let mut seen = HashSet::new();
    let repeated: HashSet<_> =
        arguments.iter().filter(|argument| !seen.insert(*argument)).collect();
    let is_allowed = !SEPARATE_LINKS.iter().any(|flag| seen.contains(&OsString::from(flag)));
    let kind_of = |word: &OsString| {
        (is_allowed && !repeated.contains(word)).then(|| targets_of(word.as_ref()))?
    };
    let kinds: Vec<_> = arguments.par_iter().map(|word| (word, kind_of(word))).collect();

    let (mut shortened, mut stand_ins) = (Vec::new(), StandIns::new());
    for run in kinds.chunk_by(|(_, a), (_, b)| a.is_some() && b.is_some()) {
        // The first may be the value of an option, such as `-o`.
        let [(first, _), inputs @ ..] = run else { continue };
        shortened.push((*first).clone());
        let mut all: Vec<_> = inputs.iter().map(|(word, _)| PathBuf::from(word)).collect();
        let mut shown = HashSet::new();
        for (word, _) in inputs.iter().filter(|(_, kind)| shown.insert(kind)) {
            shortened.push((*word).clone());
            stand_ins.insert(word.into(), StandIn::Objects(std::mem::take(&mut all)));
        }
    }
    (shortened, stand_ins)
}

/// `None` unless `path` is a plain object that can stand in for others.
fn targets_of(path: &Path) -> Option<BTreeSet<String>> {
    let is_object = path.extension().is_some_and(|extension| extension == "o")
        && !path.as_os_str().as_encoded_bytes().starts_with(b"-")
        && path.is_file();
    let [object] = &is_object.then(|| input::read(path).ok())??[..] else { return None };
    let is_plain = object.member.is_none()
        && !object.has_other_offloading
        && object.host.is_none()
        && object.parts.iter().all(|part| part.is_bitcode() && !part.target.is_empty());
    is_plain.then(|| object.parts.iter().map(|part| part.target.clone()).collect())
}
