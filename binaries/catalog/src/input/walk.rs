//! Finds the binaries in wheels, folders and lists of files, and reads them within a memory budget.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex};
use std::thread;

use anyhow::{Context, Result, bail};
use fatlink_image_format::Binary;
use fatlink_image_format::module::Platform;
use fatlink_image_format::words::join;
use memchr::memmem;
use rustc_hash::FxHashSet;

use super::device_code::{DeviceCode, Purpose};
use super::environment::Package;
use super::file::{Input, SharedBytes};
use fatlink_image_format::wheel::{self, Member, Wheel};

/// Enough for an ELF header.
const HEAD_BYTES: u64 = 64;
/// Files are read side by side while they come to no more than this. A larger one is read alone.
const BYTES_IN_FLIGHT: u64 = 512 << 20;

/// The binaries that some paths lead to.
pub struct Inputs {
    pub paths: Vec<PathBuf>,
    found: Vec<Found>,
}

struct Found {
    /// For a member, the wheel's path and then its own.
    path: PathBuf,
    size: u64,
    origin: Origin,
    package: Option<Package>,
}

enum Origin {
    /// On the command line, with its bytes if it is a pipe.
    Named(Option<SharedBytes>),
    Folder,
    Wheel(Wheel<std::io::Cursor<SharedBytes>>, Member),
}

#[derive(Default)]
struct Finder {
    found: Vec<Found>,
    /// Device and inode, so that `libx.so` and `libx.so.1` count once and no link makes a loop.
    seen: FxHashSet<(u64, u64)>,
}

impl Inputs {
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut finder = Finder::default();
        paths.iter().try_for_each(|path| finder.named(path))?;
        Ok(Self { paths: paths.to_vec(), found: finder.found })
    }

    /// A file that is in memory already.
    pub fn of_bytes(name: &Path, bytes: Vec<u8>) -> Result<Self> {
        let mut finder = Finder::default();
        finder.opened(name, fatlink_files::Contents::Read(bytes).into(), false)?;
        Ok(Self { paths: vec![name.to_owned()], found: finder.found })
    }

    /// Whether the user named one file, and it is no wheel.
    pub fn is_single_file(&self) -> bool {
        self.paths.len() == 1 && matches!(self.found[..], [Found { origin: Origin::Named(_), .. }])
    }

    /// How many binaries there are, with or without device code.
    pub fn count(&self) -> usize {
        self.found.len()
    }

    /// Runs `work` on each file that has or needs device code, and on a single file in any case.
    pub fn map<T: Send>(
        &self,
        purpose: Purpose,
        work: impl Fn(&DeviceCode) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut waiting = Vec::from_iter(self.found.iter().enumerate());
        waiting.sort_by_key(|(_, binary)| binary.size);
        let (queue, room) = (Mutex::new(Queue { waiting, in_flight: 0 }), Condvar::new());
        let worker = || {
            let mut done = Vec::new();
            while let Some(turn) = Turn::take(&queue, &room) {
                done.push((turn.index, turn.binary.read(self.is_single_file(), purpose, &work)));
            }
            done
        };
        // Plain threads: one of rayon's could steal a second file, and wait for its own room.
        let mut done = thread::scope(|scope| {
            let helpers =
                1..thread::available_parallelism().map_or(1, usize::from).min(self.found.len());
            let helpers = Vec::from_iter(helpers.map(|_| scope.spawn(worker)));
            let mut done = worker();
            for helper in helpers {
                done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            done
        });
        done.sort_by_key(|(index, _)| *index);
        let results = done.into_iter().filter_map(|(_, result)| result.transpose());
        let results = results.collect::<Result<Vec<_>>>()?;
        if results.is_empty() {
            bail!("{}: no device images", join(self.paths.iter().map(|path| path.display()), ", "));
        }
        Ok(results)
    }
}

struct Queue<'s> {
    /// The largest last.
    waiting: Vec<(usize, &'s Found)>,
    in_flight: u64,
}

/// The right to hold one file in memory.
struct Turn<'q, 's> {
    index: usize,
    binary: &'s Found,
    queue: &'q Mutex<Queue<'s>>,
    room: &'q Condvar,
}

impl<'q, 's> Turn<'q, 's> {
    fn take(queue: &'q Mutex<Queue<'s>>, room: &'q Condvar) -> Option<Self> {
        let mut state = queue.lock().ok()?;
        while !state.waiting.is_empty() {
            let fits = |(_, binary): &(_, &Found)| {
                state.in_flight == 0 || state.in_flight + binary.size <= BYTES_IN_FLIGHT
            };
            if let Some(position) = state.waiting.iter().rposition(fits) {
                let (index, binary) = state.waiting.remove(position);
                state.in_flight += binary.size;
                return Some(Self { index, binary, queue, room });
            }
            state = room.wait(state).ok()?;
        }
        None
    }
}

impl Drop for Turn<'_, '_> {
    fn drop(&mut self) {
        if let Ok(mut state) = self.queue.lock() {
            state.in_flight -= self.binary.size;
        }
        self.room.notify_all();
    }
}

impl Found {
    fn read<T>(
        &self,
        is_single: bool,
        purpose: Purpose,
        work: impl Fn(&DeviceCode) -> Result<T>,
    ) -> Result<Option<T>> {
        let bytes = match &self.origin {
            Origin::Named(Some(bytes)) => bytes.clone(),
            Origin::Named(None) | Origin::Folder => fatlink_files::read(&self.path)?.into(),
            Origin::Wheel(wheel, member) => {
                let bytes =
                    wheel.clone().read(member).with_context(|| self.path.display().to_string());
                fatlink_files::Contents::Read(bytes?).into()
            }
        };
        let is_named = matches!(self.origin, Origin::Named(_));
        if !is_named && let Some(platform) = Platform::of_file(bytes.as_ref()) {
            return work(&DeviceCode::of_loose_file(&self.path, platform, self.size)).map(Some);
        }
        if !is_named && !is_binary(bytes.as_ref()) {
            return Ok(None);
        }
        let input = Input::new(&self.path, bytes.clone(), self.package.clone())?;
        match input.read(purpose) {
            Ok(code) if is_single || !code.is_host_only() => work(&code).map(Some),
            Err(error) if is_named || may_hold_images(bytes.as_ref()) => Err(error),
            // Packages also carry binaries for other machines, and damaged ones as test data.
            Ok(_) | Err(_) => Ok(None),
        }
    }
}

/// A thin archive only names files, which are found by themselves.
fn is_binary(head: &[u8]) -> bool {
    Binary::is_host_file(head) && !head.starts_with(&object::archive::THIN_MAGIC)
        || Binary::is_syclbin(head)
        || Platform::of_file(head).is_some()
}

fn may_hold_images(bytes: &[u8]) -> bool {
    let marks = [
        "__sycl_register_lib",
        "__CLANG_OFFLOAD_BUNDLE__sycl",
        "__cudaRegisterFatBinary",
        "__hipRegisterFatBinary",
        ".nv_fatbin",
        "__nv_relfatbin",
        ".hip_fatbin",
    ];
    Binary::is_syclbin(bytes)
        || marks.iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
}

fn head(path: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    read.map(|_| head).with_context(|| cannot_read(path))
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl Finder {
    fn add(&mut self, path: PathBuf, size: u64, origin: Origin, package: Option<Package>) {
        self.found.push(Found { path, size, origin, package });
    }

    fn named(&mut self, path: &Path) -> Result<()> {
        let metadata = if path == "-" { None } else { fs::metadata(path).ok() };
        if let Some(folder) = metadata.as_ref().filter(|facts| facts.is_dir()) {
            self.seen.insert((folder.dev(), folder.ino()));
            return self.folder(path);
        }
        self.opened(
            path,
            fatlink_files::read(path)?.into(),
            metadata.is_some_and(|facts| facts.is_file()),
        )
    }

    /// A file that can be opened again is closed until its turn.
    fn opened(&mut self, path: &Path, bytes: SharedBytes, can_reopen: bool) -> Result<()> {
        if wheel::is_wheel(bytes.as_ref()) {
            return self.wheel(path, bytes);
        }
        let size = bytes.as_ref().len() as u64;
        let stream = (!can_reopen).then_some(bytes);
        self.add(path.to_owned(), size, Origin::Named(stream), None);
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        let list = || {
            fs::read_dir(folder)?
                .map(|entry| Ok(entry?.path()))
                .collect::<std::io::Result<Vec<_>>>()
        };
        let mut paths = list().with_context(|| cannot_read(folder))?;
        paths.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
        for path in paths {
            let metadata = match fs::metadata(&path) {
                Err(_) if path.is_symlink() => continue,
                result => result.with_context(|| cannot_read(&path))?,
            };
            if !self.seen.insert((metadata.dev(), metadata.ino())) {
                continue;
            }
            if metadata.is_dir() {
                self.folder(&path)?;
            } else if metadata.is_file()
                && path.extension().is_some_and(|extension| extension == "whl")
            {
                self.wheel(&path, fatlink_files::read(&path)?.into())?;
            } else if metadata.is_file() && is_binary(&head(&path)?) {
                self.add(path, metadata.len(), Origin::Folder, Some(Package::Unpacked));
            }
        }
        Ok(())
    }

    fn wheel(&mut self, path: &Path, bytes: SharedBytes) -> Result<()> {
        let name = || path.display().to_string();
        let (mut wheel, members) = Wheel::open(std::io::Cursor::new(bytes)).with_context(name)?;
        for member in members {
            // Not `join`, which would let a member's name replace the wheel's.
            let inside = PathBuf::from(format!("{}/{}", path.display(), member.name));
            if is_binary(
                &wheel.head(&member, HEAD_BYTES).with_context(|| inside.display().to_string())?,
            ) {
                self.add(
                    inside,
                    member.size,
                    Origin::Wheel(wheel.clone(), member),
                    Some(Package::Wheel(path.to_owned())),
                );
            }
        }
        Ok(())
    }
}
