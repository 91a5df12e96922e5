//! Edits each host file and wheel of a folder, in place or into a copy of the folder.
//!
//! Each file is replaced whole, by a rename, so that a hard link into a package cache keeps the
//! original. No symbolic link is followed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use fatlink_back_ends::children;
use fatlink_image_format::wheel::is_wheel;
use fatlink_image_format::{Binary, Modules};
use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, FileError, Result};
use crate::publish::{Destination, unwritable};
use crate::source::Source;
use crate::wheel::Visited;
use crate::wheel::record::{Digest, Record, SUFFIX};

type FolderResult<T> = std::result::Result<T, Error>;

/// Enough for an ELF header.
const HEAD_BYTES: u64 = 64;

pub struct Folder<'f> {
    input: &'f Path,
    /// `None` in a dry run.
    output: Option<&'f Path>,
    is_in_place: bool,
    /// Each folder before what it holds.
    entries: Vec<DirEntry>,
    /// The files that the output has new copies of, within the folder.
    replaced: IndexSet<PathBuf>,
    is_finished: bool,
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    fatlink_files::Error::Read(path.to_owned(), error).into()
}

impl<'f> Folder<'f> {
    /// `output` is the input, or a folder that is empty or does not exist.
    pub fn open(input: &'f Path, output: Option<&'f Path>) -> FolderResult<Self> {
        let root = input.canonicalize().map_err(|error| unreadable(input, error))?;
        let is_in_place =
            output.is_some_and(|output| output.canonicalize().is_ok_and(|path| path == root));
        if let Some(output) = output.filter(|output| !is_in_place && output.exists())
            && output.read_dir().map_or(true, |mut entries| entries.next().is_some())
        {
            let cause =
                "the copy of a folder goes in its place, or into a folder that is new or empty";
            return Err(unwritable(output, io::Error::other(cause)));
        }
        let entries = WalkDir::new(input).min_depth(1).sort_by_file_name().into_iter();
        let entries = entries.collect::<walkdir::Result<_>>();
        let entries = entries.map_err(|error| {
            let path = error.path().unwrap_or(input).to_owned();
            unreadable(&path, error.into())
        })?;
        Ok(Self {
            input,
            output,
            is_in_place,
            entries,
            replaced: IndexSet::new(),
            is_finished: false,
        })
    }

    fn name<'e>(&self, entry: &'e DirEntry) -> &'e Path {
        entry.path().strip_prefix(self.input).unwrap_or(entry.path())
    }

    /// Calls `edit` for each host file and wheel that is `wanted`, one at a time. It gets the file's
    /// bytes and the place of the copy, and writes that copy. A file that it refuses stays as it is.
    pub fn rewrite<R>(
        &mut self,
        wanted: impl Fn(&Source) -> bool,
        edit: impl Fn(&Source, &Destination, &mut File) -> Result<R>,
    ) -> FolderResult<Visited<R>> {
        let mut visited = Visited { members: Vec::new(), warnings: Vec::new() };
        let mut first_names: HashMap<_, PathBuf> = HashMap::new();
        for entry in self.entries.iter().filter(|entry| entry.file_type().is_file()) {
            let (path, name) = (entry.path(), self.name(entry));
            children::check().map_err(|signal| FileError::from(signal).in_file(self.input))?;
            let Some(identity) = editable(path).map_err(|error| unreadable(path, error))? else {
                continue;
            };
            if let Some(first) = first_names.get(&identity) {
                if let Some(output) = self.output
                    && self.replaced.contains(first)
                {
                    link(&output.join(first), &output.join(name))
                        .map_err(|error| unwritable(&output.join(name), error))?;
                    self.replaced.insert(name.to_owned());
                }
                continue;
            }
            first_names.insert(identity, name.to_owned());
            let source = Source(fatlink_files::read(path)?);
            if !wanted(&source) {
                continue;
            }
            let (destination, mut made) = (self.destination(entry)?, None);
            let published = destination.publish(path, |file| {
                let result = edit(&source, &destination, file)?;
                made = Some(result);
                let copy = Source::of(file)?;
                // An error is the way to publish nothing.
                let is_same = copy.is_empty() || source.matches(&source, &copy, &copy);
                if is_same { Err(FileError::Refused(String::new())) } else { Ok(()) }
            });
            match published {
                Ok(()) => drop(self.replaced.insert(name.to_owned())),
                Err(Error::Input(_, FileError::Refused(_))) if made.is_some() => {}
                Err(Error::Input(_, cause)) if !cause.is_fatal() => {
                    visited.warnings.push(format!(
                        "{}: it stays as it is: {}",
                        name.display(),
                        cause.with_sources()
                    ));
                }
                Err(error) => return Err(error),
            }
            visited.members.extend(made.map(|made| (name.display().to_string(), made)));
        }
        Ok(visited)
    }

    fn destination(&self, entry: &DirEntry) -> FolderResult<Destination> {
        let path = self.output.map(|output| output.join(self.name(entry)));
        if let Some(parent) = path.as_deref().and_then(Path::parent) {
            fs::create_dir_all(parent).map_err(|error| unwritable(parent, error))?;
        }
        Destination::new(entry.path(), path.as_deref())
    }

    /// Brings the `RECORD` of each installed package up to date, and completes a copy of the folder.
    pub fn finish(mut self) -> FolderResult<()> {
        let Some(output) = self.output else { return Ok(()) };
        self.update_records(output)?;
        if !self.is_in_place {
            self.copy_the_rest(output)?;
        }
        self.is_finished = true;
        Ok(())
    }

    fn update_records(&mut self, output: &Path) -> FolderResult<()> {
        for entry in self.entries.iter().filter(|entry| entry.file_type().is_file()) {
            if entry.path().to_string_lossy().ends_with(SUFFIX)
                && self.update_record(entry, output)?
            {
                self.replaced.insert(self.name(entry).to_owned());
            }
        }
        Ok(())
    }

    fn copy_the_rest(&self, output: &Path) -> FolderResult<()> {
        fs::create_dir_all(output).map_err(|error| unwritable(output, error))?;
        for entry in self.entries.iter().filter(|entry| !self.replaced.contains(self.name(entry))) {
            let (from, to, kind) = (entry.path(), output.join(self.name(entry)), entry.file_type());
            if kind.is_dir() {
                fs::create_dir_all(&to).map_err(|error| unwritable(&to, error))?;
            } else if kind.is_symlink() {
                fs::read_link(from)
                    .and_then(|target| symlink(target, &to))
                    .map_err(|error| unwritable(&to, error))?;
            } else if kind.is_file() {
                let mut original = File::open(from).map_err(|error| unreadable(from, error))?;
                self.destination(entry)?
                    .publish(from, |copy| Ok(io::copy(&mut original, copy)?))?;
            }
        }
        // Last, since a folder may be read-only.
        let folders = self.entries.iter().rev().filter(|entry| entry.file_type().is_dir());
        for name in folders.map(|entry| self.name(entry)).chain([Path::new("")]) {
            let (from, to) = (self.input.join(name), output.join(name));
            let copied = fs::metadata(from)
                .and_then(|original| fs::set_permissions(&to, original.permissions()));
            copied.map_err(|error| unwritable(&to, error))?;
        }
        Ok(())
    }

    /// Whether it lists a file that was replaced. Its paths start in the folder above its own.
    fn update_record(&self, entry: &DirEntry, output: &Path) -> FolderResult<bool> {
        let base = self.name(entry).ancestors().nth(2).unwrap_or(Path::new(""));
        let Ok(mut record) = Record::parse(String::new(), &fatlink_files::read(entry.path())?)
        else {
            return Ok(false);
        };
        let mut is_changed = false;
        for name in &self.replaced {
            let own = name.strip_prefix(base).ok().and_then(Path::to_str);
            if let Some(own) = own.filter(|own| record.lists(own)) {
                let (path, mut digest) = (output.join(name), Digest::default());
                let read = File::open(&path).and_then(|mut file| io::copy(&mut file, &mut digest));
                read.map_err(|error| unreadable(&path, error))?;
                record.update(own, digest);
                is_changed = true;
            }
        }
        if is_changed {
            self.destination(entry)?
                .publish(entry.path(), |file| Ok(file.write_all(&record.to_bytes()?)?))?;
        }
        Ok(is_changed)
    }
}

/// After a failure, a folder is left true to its `RECORD`s, and a copy is left empty for the next try.
impl Drop for Folder<'_> {
    fn drop(&mut self) {
        let (false, Some(output)) = (self.is_finished, self.output) else { return };
        // The failure that led here is the one to report.
        if self.is_in_place {
            let _ = self.update_records(output);
            return;
        }
        for entry in self.entries.iter().rev() {
            let path = output.join(self.name(entry));
            let _ = if entry.file_type().is_dir() {
                fs::remove_dir(path)
            } else {
                fs::remove_file(path)
            };
        }
    }
}

/// True of a damaged file too, so that it gets a warning.
pub fn may_hold_device_code(source: &Source) -> bool {
    let holds_none = |binary: Binary| {
        let is_sycl = !binary.images.is_empty() || !binary.unlinked.is_empty();
        !is_sycl
            && Modules::find(source, &binary)
                .is_ok_and(|modules| modules.all.is_empty() && modules.unread.is_empty())
    };
    is_wheel(source) || !source.releasing(|| Binary::read(source).is_ok_and(holds_none))
}

/// The device and inode of a host file or wheel.
fn editable(path: &Path) -> io::Result<Option<(u64, u64)>> {
    let (file, mut head) = (File::open(path)?, Vec::new());
    (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
    let is_editable = Binary::is_host_file(&head)
        && !head.starts_with(&object::archive::THIN_MAGIC)
        || path.extension().is_some_and(|extension| extension == "whl");
    let metadata = file.metadata()?;
    Ok(is_editable.then(|| (metadata.dev(), metadata.ino())))
}

/// Names that shared a file go on sharing one.
fn link(original: &Path, name: &Path) -> io::Result<()> {
    let folder = name.with_file_name(".");
    fs::create_dir_all(&folder)?;
    let staged = tempfile::Builder::new().make_in(folder, |path| fs::hard_link(original, path))?;
    staged.persist(name).map_err(|error| error.error)
}
