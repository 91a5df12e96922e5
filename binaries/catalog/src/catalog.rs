//! The files that ship together, and which of them can share a process.

use std::sync::Arc;

use fatlink_image_format::Unlinked;
use rustc_hash::FxHashMap;

use crate::fork::Lazy;
use crate::input::{Environment, Launch};
use crate::library::{Image, Library};
use crate::reason::Unresolved;
use crate::symbols;

/// A file is known by its index among the libraries.
pub struct Catalog {
    libraries: Vec<Arc<Library>>,
    /// One for each environment that some file asks for.
    processes: Vec<Process>,
    process_of_file: Vec<usize>,
}

struct Process {
    /// Every file that may be loaded beside one that asks for this environment.
    libraries: Vec<Arc<Library>>,
    /// Of the images that others are tied to, by [`Image::id`].
    unresolved: Lazy<FxHashMap<(usize, u32), Unresolved>>,
}

impl Catalog {
    pub fn new(libraries: Vec<Arc<Library>>) -> Self {
        let (mut environments, mut process_of_file) = (Vec::<&Environment>::new(), Vec::new());
        for own in libraries.iter().map(|library| &library.host.environment) {
            let known = environments.iter().position(|&other| other == own);
            process_of_file.push(known.unwrap_or(environments.len()));
            if known.is_none() {
                environments.push(own);
            }
        }
        let process = |environment: &Environment| {
            let admitted =
                libraries.iter().filter(|library| environment.admits(&library.host.environment));
            Process { libraries: admitted.cloned().collect(), unresolved: Lazy::new() }
        };
        let processes = environments.into_iter().map(process).collect();
        Self { libraries, processes, process_of_file }
    }

    pub fn libraries(&self) -> &[Arc<Library>] {
        &self.libraries
    }

    /// The files that may be in one process with `file`, itself included.
    pub fn companions(&self, file: usize) -> &[Arc<Library>] {
        &self.processes[self.process_of_file[file]].libraries
    }

    pub fn can_share_process(&self, one: usize, other: usize) -> bool {
        let [one, other] = [one, other].map(|file| &self.libraries[file].host.environment);
        one.admits(other)
    }

    /// The launches of kernels that no companion has. The runtime knows a process's kernels by
    /// name, so one file may launch those of another.
    pub fn lost_kernels(&self, file: usize) -> impl Iterator<Item = &Launch> {
        self.libraries[file].host.unlisted.iter().filter(move |launch| {
            self.companions(file)
                .iter()
                .all(|library| library.kernels.group_of(&launch.kernel).is_none())
        })
    }

    /// The device code that was never linked, where that has cost a kernel.
    pub fn unlinked(&self, file: usize) -> Vec<Unlinked> {
        let is_missed =
            |code: &&Unlinked| self.lost_kernels(file).any(|launch| launch.member == code.member);
        self.libraries[file].host.unlinked.iter().filter(is_missed).cloned().collect()
    }

    /// The kernels that a file holds, and those that it has lost.
    pub fn kernels(&self, file: usize) -> impl Iterator<Item = &str> {
        let held = self.libraries[file].kernels.iter().map(|(name, _)| name);
        held.chain(self.lost_kernels(file).map(|launch| launch.kernel.as_str()))
    }

    /// A symbol that an image of `file` needs, and that nothing defines.
    pub fn unresolved(&self, file: usize, image: &Image) -> Option<Unresolved> {
        if image.facts().linkage.is_alone() {
            return symbols::own_fault(image, |_| false);
        }
        let process = &self.processes[self.process_of_file[file]];
        let resolve = || {
            let is_tied = |image: &Image| {
                !image.facts().linkage.is_alone() || image.facts().linkage.is_provider()
            };
            let images =
                Vec::from_iter(process.libraries.iter().flat_map(Library::images).filter(is_tied));
            let faults = images.iter().zip(symbols::resolve(&images));
            faults.filter_map(|(image, fault)| Some((image.id(), fault?))).collect()
        };
        process.unresolved.get_or_init(resolve).get(&image.id()).cloned()
    }
}
