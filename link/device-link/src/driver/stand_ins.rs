//! Shortens the question to the driver, which starts two or three programs for each object that
//! it is asked about. What it does with an object follows from the targets that the object has
//! code for, so one object of each kind stands in for a whole run of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::input;

/// The driver then plans a separate device link for each object.
const SEPARATE_LINKS: [&str; 2] = ["-fno-sycl-rdc", "-fno-gpu-rdc"];

/// The objects that each stand-in is to be replaced with. The first of a run gets all of them, in
/// their order, and the others get none.
pub type StandIns = HashMap<PathBuf, Vec<PathBuf>>;

pub fn shorten(arguments: &[OsString]) -> (Vec<OsString>, StandIns) {
    let mut seen = HashSet::new();
    let repeated: HashSet<_> = arguments.iter().filter(|it| !seen.insert(*it)).collect();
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
            stand_ins.insert(word.into(), std::mem::take(&mut all));
        }
    }
    (shortened, stand_ins)
}

/// `None` unless `path` is a plain object that can stand in for others.
fn targets_of(path: &Path) -> Option<BTreeSet<String>> {
    let is_object = path.extension().is_some_and(|it| it == "o")
        && !path.as_os_str().as_encoded_bytes().starts_with(b"-")
        && path.is_file();
    let [object] = &is_object.then(|| input::read(path).ok())??[..] else { return None };
    let is_plain = !object.is_member
        && !object.has_other_offloading
        && object.host.is_none()
        && object.parts.iter().all(|part| part.is_bitcode() && !part.target.is_empty());
    is_plain.then(|| object.parts.iter().map(|part| part.target.clone()).collect())
}
