//! The steps from a plan for a file's images to a verified copy.

use std::fs::File;
use std::path::Path;

use fatlink_image_format::{Binary, BinaryKind, Image};
use rustc_hash::FxHashSet;

use crate::Progress;
use crate::code::{Action, Compression, Encoder, Stored};
use crate::error::{FileError, Result};
use crate::host::Edit;
use crate::output::{Extent, Spool};
use crate::report::Tally;
use crate::source::Source;
use crate::verify::{self, HostFile};

pub struct Rewrite<'r> {
    pub input: HostFile<'r>,
    /// One for each image.
    pub actions: &'r [Action],
    pub keeps_unlinked: &'r mut dyn FnMut(&str) -> bool,
    /// Whether a copy that is no smaller has no other point, and so is to equal the input.
    pub is_only_for_size: bool,
    pub compression: Compression,
    pub folder: &'r Path,
    pub progress: Progress<'r>,
}

/// Refuses what is not one whole host file.
pub fn read<'a>(source: &'a Source, verb: &str) -> Result<Binary<'a>> {
    if source.starts_with(&object::archive::THIN_MAGIC) {
        return Err(FileError::Refused(format!(
            "a thin archive holds no code; {verb} its members"
        )));
    }
    let binary = Binary::read(source)?;
    source.release(source);
    match binary.kind {
        BinaryKind::Program
        | BinaryKind::SharedLibrary
        | BinaryKind::Object
        | BinaryKind::Archive => Ok(binary),
        BinaryKind::Syclbin => {
            Err(FileError::Refused(format!("fatlink does not {verb} SYCLBIN files")))
        }
    }
}

impl Rewrite<'_> {
    /// `examine` sees the copy's images, once they have been verified.
    pub fn write(
        self,
        output: &mut File,
        examine: impl FnOnce(HostFile) -> Result<()>,
    ) -> Result<Tally> {
        let Self { input, actions, keeps_unlinked, compression, progress, .. } = self;
        let HostFile { source, binary } = input;
        let spool = &Spool::new(self.folder)?;
        let encoder = Encoder { source, spool, compression, progress };
        let (blobs, mut stored) = encoder.encode(&binary.images, actions)?;
        let mut extents =
            Edit { blobs: &blobs, keeps_unlinked }.apply(source, binary, &mut stored)?;
        if self.is_only_for_size && extents.len() >= source.len() as u64 {
            extents = Extent::Input(source).into();
        }
        extents.write(source, spool, &mut *output)?;

        let unreadable = |error| FileError::Mismatch(format!("it cannot be read: {error}"));
        let copy = Source::of(output)?;
        let copy = HostFile { source: &copy, binary: &Binary::read(&copy).map_err(unreadable)? };
        verify::images(input, copy, actions, &stored, &blobs)?;
        verify::host(input, copy)?;
        examine(copy)?;

        let (old, new) = (&binary.images, &copy.binary.images);
        let count = |images: &[Image], test: fn(&Image) -> bool| {
            images.iter().filter(|image| test(image)).count()
        };
        let kept = old.iter().zip(&stored).filter(|(_, stored)| **stored != Stored::Dropped);
        let pairs: Vec<_> = kept.zip(new).map(|((old, _), new)| (old, new)).collect();
        let is_trimmed = |stored: &&Stored| matches!(stored, Stored::Code { blob, .. } if blobs[blob.0].is_trimmed);
        Ok(Tally {
            size_before: source.len() as u64,
            size_after: extents.len(),
            code_before: distinct(old).map(|(_, len)| len).sum(),
            code_after: distinct(new).map(|(_, len)| len).sum(),
            images: old.len(),
            compressed: pairs
                .iter()
                .filter(|(old, new)| !old.is_compressed() && new.is_compressed())
                .count(),
            shared: count(new, |image| !image.stored.is_empty()) - distinct(new).count(),
            trimmed: stored.iter().filter(is_trimmed).count(),
            placeholders: pairs
                .iter()
                .filter(|(old, new)| !old.stored.is_empty() && new.stored.is_empty())
                .count(),
            dropped: old.len() - new.len(),
        })
    }
}

/// The offset and length of each piece of code.
fn distinct(images: &[Image]) -> impl Iterator<Item = (u64, u64)> {
    let with_code = images.iter().filter(|image| !image.stored.is_empty());
    with_code
        .map(|image| (image.offset, image.stored.len() as u64))
        .collect::<FxHashSet<_>>()
        .into_iter()
}
