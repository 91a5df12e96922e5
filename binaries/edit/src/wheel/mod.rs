//! Shrinks each host file of a Python wheel. Other members keep their compressed bytes, and all
//! keep their names, order, modes and times.

mod record;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use fatlink_image_format::Binary;
use fatlink_image_format::words::bytes;
use fatlink_inspect::wheel::check_limits;
use rayon::prelude::*;
use zip::result::ZipError;
use zip::{ZipArchive, ZipWriter};

use self::record::{Digest, Record};
use crate::Step;
use crate::error::{Cause, Result};
use crate::report::{Report, Tally};
use crate::rewrite;
use crate::shrink::Shrinker;
use crate::source::{CHUNK_BYTES, Reader, Source};

type Zip<'a> = ZipArchive<Reader<'a>>;

/// What has become of a host file in the wheel.
struct Shrunk {
    report: Report,
    /// A zip file with just the new member, and that member's digest. `None` if it stays.
    replacement: Option<(File, Digest)>,
}

/// `path` is where `output` will go.
pub fn shrink(
    shrinker: &Shrinker,
    source: &Source,
    path: Option<&Path>,
    output: &mut File,
) -> Result<Report> {
    let mut zip = ZipArchive::new(source.reader())?;
    if zip.has_duplicate_names() || zip.has_overlapping_entries()? {
        return Err(Cause::Refused("members of the wheel overlap, or have the same name".into()));
    }
    let names: Vec<_> =
        zip.file_names().map(|name| Ok(name?.into_owned())).collect::<Result<_>>()?;
    let size = |index| zip.by_index_data(index).map_or(0, |member| member.size());
    check_limits(names.iter().zip((0..).map(size))).map_err(|it| Cause::Refused(it.to_string()))?;
    let mut record = Record::read(&mut zip, &names)?;

    let shrink = |(index, name): (usize, &String)| match member(shrinker, zip.clone(), index, name)
    {
        Err(cause @ Cause::Write(_)) => (index, Err(cause)),
        result => (index, result.map_err(|cause| cause.in_member(name))),
    };
    let mut members: Vec<_> = names.iter().enumerate().par_bridge().map(shrink).collect();
    members.sort_by_key(|(index, _)| *index);

    let (mut report, mut replacements) = (Report::default(), Vec::new());
    for (index, member) in members {
        let Shrunk { report: own, replacement } = member?;
        report.add_member(&names[index], own);
        replacements.push(replacement.map(|(file, digest)| {
            record.update(&names[index], digest);
            file
        }));
    }
    report.warnings.extend(path.and_then(|path| record.doubt_about_name(path)));

    let is_changed = replacements.iter().any(Option::is_some);
    let mut writer = ZipWriter::new(BufWriter::with_capacity(CHUNK_BYTES, &mut *output));
    writer.set_raw_comment(zip.comment().into())?;
    let mut copied = Vec::new();
    for (index, (name, replacement)) in names.iter().zip(replacements).enumerate() {
        let old = zip.by_index_raw(index)?;
        if is_changed && record.is_signature(name) {
            report.warnings.push(format!("{name} is left out, because it signs the old files"));
            continue;
        }
        copied.push(index);
        if is_changed && *name == record.name {
            writer.start_file(name, old.options()).map_err(unwritten)?;
            writer.write_all(&record.to_bytes()?)?;
        } else if let Some(file) = replacement {
            writer.raw_copy_file(ZipArchive::new(file)?.by_index_raw(0)?).map_err(unwritten)?;
        } else {
            writer.raw_copy_file(old).map_err(unwritten)?;
        }
    }
    writer.finish().map_err(unwritten)?.flush()?;

    let copy = Source::of(output)?;
    verify(&zip, &ZipArchive::new(copy.reader())?, &copied, &record)?;
    (report.total.size_before, report.total.size_after) = (source.len() as u64, copy.len() as u64);
    report.warnings.extend(growth_of_download(&report));
    Ok(report)
}

fn growth_of_download(report: &Report) -> Option<String> {
    let Tally { size_before, size_after, compressed, .. } = report.total;
    let saved = report.members.iter().map(|(_, it)| it.size_before.saturating_sub(it.size_after));
    let [saved, before, after] = [saved.sum(), size_before, size_after].map(bytes);
    let why = match compressed {
        0 => "",
        _ => {
            ", because zip packs plain images together better; --level 19 narrows that, and \
             --no-compress avoids it"
        }
    };
    (size_after > size_before).then(|| {
        format!("the wheel installs {saved} smaller, but its download grows from {before} to {after}{why}")
    })
}

fn unwritten(error: ZipError) -> Cause {
    Cause::Write(error.into())
}

/// Copies a member's content, and tells a damaged wheel from a full disk.
fn unpack(mut member: impl Read, mut output: impl Write, done: impl Fn(u64)) -> Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES / 4];
    loop {
        match member.read(&mut buffer).map_err(ZipError::Io)? {
            0 => return Ok(()),
            count => output.write_all(&buffer[..count]).map(|()| done(count as u64))?,
        }
    }
}

fn member(shrinker: &Shrinker, mut zip: Zip, index: usize, name: &str) -> Result<Shrunk> {
    let mut unchanged = Shrunk { report: Report::default(), replacement: None };
    let member = zip.by_index(index)?;
    let (options, size) = (member.options(), member.size());
    // One byte more reaches the end, where the checksum is compared.
    let mut member = member.take(size + 1);
    let mut start = Vec::new();
    (&mut member)
        .take(object::archive::MAGIC.len() as u64)
        .read_to_end(&mut start)
        .map_err(ZipError::Io)?;
    if !start.starts_with(&object::elf::ELFMAG) && start != object::archive::MAGIC {
        return unpack(member, io::sink(), |_| {}).map(|()| unchanged);
    }
    let mut unpacked = tempfile::tempfile_in(shrinker.folder)?;
    (shrinker.progress)(Step::Found(size));
    unpack(start.chain(member), &mut unpacked, |bytes| (shrinker.progress)(Step::Done(bytes)))?;
    let source = Source::of(&unpacked)?;
    if !Binary::is_host_file(&source) {
        return Ok(unchanged);
    }

    let mut copy = tempfile::tempfile_in(shrinker.folder)?;
    let shrunk =
        rewrite::read(&source, "shrink").and_then(|it| shrinker.host_file(&source, &it, &mut copy));
    let report = match shrunk {
        Err(cause @ (Cause::Write(_) | Cause::Mismatch(_))) => return Err(cause),
        Err(cause) => {
            unchanged.report.warnings.push(format!("it stays as it is: {}", cause.with_sources()));
            return Ok(unchanged);
        }
        Ok(report) => report,
    };
    let copy = Source::of(&copy)?;
    if report.total.images == 0 || source.matches(&source, &copy, &copy) {
        return Ok(Shrunk { report, replacement: None });
    }

    let mut packed = ZipWriter::new(BufWriter::with_capacity(
        CHUNK_BYTES,
        tempfile::tempfile_in(shrinker.folder)?,
    ));
    packed.start_file(name, options).map_err(unwritten)?;
    let mut digest = Digest::default();
    copy.stream(&copy, |chunk| digest.write_all(chunk).and_then(|()| packed.write_all(chunk)))?;
    let mut packed = packed.finish().map_err(unwritten)?.into_inner().map_err(io::Error::from)?;
    packed.rewind()?;
    Ok(Shrunk { report, replacement: Some((packed, digest)) })
}

/// `copied` has the input's index of each member of the copy.
fn verify(input: &Zip, copy: &Zip, copied: &[usize], record: &Record) -> Result<()> {
    if copy.len() != copied.len() {
        return Err(Cause::Mismatch("it has other members".into()));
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
            false => Err(Cause::Mismatch(format!("{name} differs"))),
        }
    })
}
