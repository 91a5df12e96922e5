//! Edits each host file of a Python wheel. Other members keep their compressed bytes, and all
//! keep their names, order, modes and times.

pub mod record;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use fatlink_image_format::Binary;
use fatlink_image_format::wheel::{self as format, Member, WheelError};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use zip::result::ZipError;
use zip::{ZipArchive, ZipWriter};

use self::record::{Digest, Record};
use crate::error::{FileError, Result};
use crate::source::{CHUNK_BYTES, Reader, Source};
use crate::{Progress, Step};

type Zip<'a> = ZipArchive<Reader<'a>>;

pub struct Wheel<'a> {
    source: &'a Source,
    input: format::Wheel<Reader<'a>>,
    members: Vec<Member>,
    record: Record,
    /// For temporary files.
    folder: &'a Path,
    progress: Progress<'a>,
}

/// What some work has made of each host file.
pub struct Visited<R> {
    pub members: Vec<(String, R)>,
    /// Among them, why the work refused a member.
    pub warnings: Vec<String>,
}

impl<'a> Wheel<'a> {
    pub fn open(source: &'a Source, folder: &'a Path, progress: Progress<'a>) -> Result<Self> {
        let (mut input, members) = format::Wheel::open(source.reader())?;
        if input.zip.has_duplicate_names() || input.zip.has_overlapping_entries()? {
            let cause = "members of the wheel overlap, or have the same name";
            return Err(FileError::Refused(cause.into()));
        }
        let record = Record::read(&mut input, &members)?;
        Ok(Self { source, input, members, record, folder, progress })
    }

    /// Unpacks the host files, several at a time, and calls `work` with the name and bytes of each.
    pub fn map<R: Send>(
        &self,
        work: impl Fn(&str, &Source) -> Result<R> + Sync,
    ) -> Result<Visited<R>> {
        let visit = |member: &Member| {
            let Some(source) = self.host_file(member)? else { return Ok(None) };
            match work(&member.name, &source) {
                Err(cause) if cause.is_fatal() => Err(cause),
                result => Ok(Some(result)),
            }
        };
        let members = self.members.iter().par_bridge();
        let mut results: Vec<_> = members.map(|member| (member.index, visit(member))).collect();
        results.sort_by_key(|(index, _)| *index);

        let mut visited = Visited { members: Vec::new(), warnings: Vec::new() };
        for (Member { name, .. }, (_, result)) in self.members.iter().zip(results) {
            match result {
                Ok(None) => {}
                Ok(Some(Ok(made))) => visited.members.push((name.clone(), made)),
                Ok(Some(Err(cause))) => {
                    let cause = cause.with_sources();
                    visited.warnings.push(format!("{name}: it stays as it is: {cause}"));
                }
                Err(cause @ FileError::Write(_)) => return Err(cause),
                Err(cause) => return Err(cause.in_member(name)),
            }
        }
        Ok(visited)
    }

    /// Writes the wheel to `output`, which will go to `path`. `edit` writes the copy of a host
    /// file, or nothing if that is to stay as it is.
    pub fn rewrite<R: Send>(
        mut self,
        path: Option<&Path>,
        output: &mut File,
        edit: impl Fn(&str, &Source, &mut File) -> Result<R> + Sync,
    ) -> Result<Visited<R>> {
        let Visited { members: edited, mut warnings } = self.map(|name, source| {
            let mut copy = tempfile::tempfile_in(self.folder)?;
            let made = edit(name, source, &mut copy)?;
            let copy = Source::of(&copy)?;
            if copy.is_empty() || source.matches(source, &copy, &copy) {
                return Ok((made, None));
            }
            Ok((made, Some(self.pack(name, &copy)?)))
        })?;
        let (mut members, mut replacements) = (Vec::new(), FxHashMap::default());
        for (name, (made, packed)) in edited {
            if let Some((file, digest)) = packed {
                self.record.update(&name, digest);
                replacements.insert(name.clone(), file);
            }
            members.push((name, made));
        }
        let (mut zip, record) = (self.input.zip, self.record);
        warnings.extend(path.and_then(|path| record.doubt_about_name(path)));

        // Another zip file with the same members would have another hash, for no gain.
        if replacements.is_empty() {
            self.source.stream(self.source, |chunk| output.write_all(chunk))?;
            return Ok(Visited { members, warnings });
        }
        let mut writer = ZipWriter::new(BufWriter::with_capacity(CHUNK_BYTES, &mut *output));
        writer.set_raw_comment(zip.comment().into())?;
        let mut copied = Vec::new();
        for &Member { index, ref name, .. } in &self.members {
            let old = zip.by_index_raw(index)?;
            if record.is_signature(name) {
                warnings.push(format!("{name} is left out, because it signs the old files"));
                continue;
            }
            copied.push(index);
            if *name == record.name {
                writer.start_file(name, old.options()).map_err(unwritten)?;
                writer.write_all(&record.to_bytes()?)?;
            } else if let Some(file) = replacements.remove(name) {
                writer.raw_copy_file(ZipArchive::new(file)?.by_index_raw(0)?).map_err(unwritten)?;
            } else {
                writer.raw_copy_file(old).map_err(unwritten)?;
            }
        }
        writer.finish().map_err(unwritten)?.flush()?;

        let copy = Source::of(output)?;
        verify(&zip, &format::Wheel::open(copy.reader())?.0.zip, &copied, &record)?;
        Ok(Visited { members, warnings })
    }

    /// Any other member is only held against its checksum.
    fn host_file(&self, member: &Member) -> Result<Option<Source>> {
        let (mut input, mut start) = (self.input.clone(), Vec::new());
        let mut content = input.content(member)?;
        let mut head = (&mut content).take(object::archive::MAGIC.len() as u64);
        head.read_to_end(&mut start).map_err(WheelError::from)?;
        if !start.starts_with(&object::elf::ELFMAG) && start != object::archive::MAGIC {
            return unpack(content, io::sink(), |_| {}).map(|()| None);
        }
        let mut unpacked = tempfile::tempfile_in(self.folder)?;
        (self.progress)(Step::Found(member.size));
        unpack(start.chain(content), &mut unpacked, |bytes| (self.progress)(Step::Done(bytes)))?;
        Ok(Some(Source::of(&unpacked)?).filter(|source| Binary::is_host_file(source)))
    }

    /// A zip file with just the new member, and that member's digest.
    fn pack(&self, name: &str, content: &Source) -> Result<(File, Digest)> {
        let options = self.input.zip.clone().by_name(name)?.options();
        let options = options.large_file(content.len() as u64 >= zip::ZIP64_BYTES_THR);
        let file = tempfile::tempfile_in(self.folder)?;
        let mut packed = ZipWriter::new(BufWriter::with_capacity(CHUNK_BYTES, file));
        packed.start_file(name, options).map_err(unwritten)?;
        let mut digest = Digest::default();
        content.stream(content, |chunk| {
            digest.write_all(chunk)?;
            packed.write_all(chunk)
        })?;
        let mut file = packed.finish().map_err(unwritten)?.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        Ok((file, digest))
    }
}

fn unwritten(error: ZipError) -> FileError {
    FileError::Write(error.into())
}

/// Copies a member's content, and tells a damaged wheel from a full disk.
fn unpack(mut member: impl Read, mut output: impl Write, done: impl Fn(u64)) -> Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES / 4];
    loop {
        match member.read(&mut buffer).map_err(WheelError::from)? {
            0 => return Ok(()),
            count => output.write_all(&buffer[..count]).map(|()| done(count as u64))?,
        }
    }
}

/// `copied` has the input's index of each member of the copy.
fn verify(input: &Zip, copy: &Zip, copied: &[usize], record: &Record) -> Result<()> {
    if copy.len() != copied.len() {
        return Err(FileError::Mismatch("it has other members".into()));
    }
    copied.par_iter().enumerate().try_for_each(|(new, &old)| {
        let (old, mut copy) = (input.by_index_data(old)?, copy.clone());
        let mut new = copy.by_index(new)?;
        let name = old.name()?;
        let mut digest = Digest::default();
        let is_whole = io::copy(&mut new, &mut digest).is_ok();
        let has_content = match record.updated(&name) {
            Some(expected) => *expected == digest,
            None => name == record.name || (old.crc32(), old.size()) == (new.crc32(), new.size()),
        };
        let is_alike = (old.name_raw(), old.unix_mode()) == (new.name_raw(), new.unix_mode());
        match is_whole && has_content && is_alike {
            true => Ok(()),
            false => Err(FileError::Mismatch(format!("{name} differs"))),
        }
    })
}
