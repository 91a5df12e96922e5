//! Makes the new code of each distinct image: trimmed, compressed, or as it was.

pub mod containers;
pub mod intel_gpu;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use fatlink_image_format::layout::{ImageFormat, target_strings};
use fatlink_image_format::{Content, Image, MAX_DECOMPRESSED_BYTES, ReadError, SpirvModule};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use zstd::zstd_safe::{CCtx, CParameter, ParamSwitch, ResetDirective};

use crate::error::Result;
use crate::output::{Extent, Extents, Spool};
use crate::source::Source;
use crate::{Progress, Step};

/// As in the stock wrapper, smaller images stay as they are.
const COMPRESSED_BYTES: RangeInclusive<usize> = 512..=MAX_DECOMPRESSED_BYTES as usize;
/// Up to this size, several compressed images fit in the 32 KiB that deflate looks back.
const SMALL_IMAGE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Compression {
    /// zstd's.
    pub level: i32,
    /// Whether the file is deflated afterwards, as a wheel's member is.
    pub is_for_zip: bool,
}

/// What is to become of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Keep(Keep),
    /// Its kernels and properties stay, with no code.
    Placeholder,
    Drop,
}

/// What stays of an image's code. The default is all of it, as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keep {
    /// The native binaries of an Intel GPU archive, or the members of a fatbin or bundle, by their order; `None` for all.
    pub binaries: Option<BTreeSet<usize>>,
    pub drops_spirv: bool,
    pub drops_debug_info: bool,
    pub compresses: bool,
}

impl Keep {
    /// What serves both of two images that have the same code.
    fn widen(&mut self, other: &Self) {
        self.binaries = self.binaries.as_ref().zip(other.binaries.as_ref()).map(|(a, b)| a | b);
        self.drops_spirv &= other.drops_spirv;
        self.drops_debug_info &= other.drops_debug_info;
        self.compresses &= other.compresses;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlobId(pub usize);

/// The bytes that stand in the output for one or more images.
#[derive(Clone)]
pub struct Blob<'a> {
    pub extents: Extents<'a>,
    pub is_unchanged: bool,
    pub is_trimmed: bool,
    pub is_compressed: bool,
}

/// What an image has become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Code { blob: BlobId, format: ImageFormat },
    Empty,
    Dropped,
}

impl Stored {
    pub fn format(self) -> ImageFormat {
        match self {
            Self::Code { format, .. } => format,
            Self::Empty | Self::Dropped => ImageFormat::None,
        }
    }
}

pub struct Encoder<'e, 'a> {
    pub source: &'a Source,
    pub spool: &'e Spool,
    pub compression: Compression,
    pub progress: Progress<'e>,
}

/// Images with equal identities have equal code.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Place { offset: u64, len: usize },
    Content { hash: blake3::Hash, is_compressed: bool },
}

impl<'a> Encoder<'_, 'a> {
    pub fn encode(
        &self,
        images: &[Image<'a>],
        actions: &[Action],
    ) -> Result<(Vec<Blob<'a>>, Vec<Stored>)> {
        let kept = |(image, action): (&Image, &Action)| match action {
            Action::Keep(keep) if !image.stored.is_empty() => Some(keep.clone()),
            _ => None,
        };
        let kept: Vec<_> = images.iter().zip(actions).map(kept).collect();
        let mut distinct: IndexMap<Identity, (&Image, Keep)> = IndexMap::new();
        let mut blob_of = Vec::new();
        for ((image, keep), identity) in
            images.iter().zip(&kept).zip(self.identities(images, &kept))
        {
            blob_of.push(keep.as_ref().map(|keep| {
                let entry = distinct.entry(identity);
                let blob = BlobId(entry.index());
                entry.or_insert_with(|| (image, keep.clone())).1.widen(keep);
                blob
            }));
        }

        (self.progress)(Step::Found(
            distinct.values().map(|work| work.0.stored.len() as u64).sum(),
        ));
        // Threads take the largest first, so that none ends alone with a large one.
        let mut order: Vec<_> = distinct.values().enumerate().collect();
        order.sort_by_key(|(_, (image, _))| std::cmp::Reverse(image.stored.len()));
        let encode = |context: &mut CCtx<'static>,
                      (number, (image, keep)): (usize, &(&Image<'a>, Keep))| {
            let blob = self.blob(context, image, keep);
            self.source.release(image.stored);
            (self.progress)(Step::Done(image.stored.len() as u64));
            (number, blob)
        };
        let mut blobs: Vec<_> =
            order.into_iter().par_bridge().map_init(CCtx::create, encode).collect();
        blobs.sort_by_key(|(number, _)| *number);
        let blobs: Vec<_> = blobs.into_iter().map(|(_, blob)| blob).collect::<Result<_>>()?;

        let stored =
            |((image, action), blob): ((&Image, &Action), Option<BlobId>)| match (blob, action) {
                (Some(blob), _) if blobs[blob.0].is_compressed => {
                    Stored::Code { blob, format: ImageFormat::Compressed }
                }
                (Some(blob), _) => Stored::Code { blob, format: image.sycl().format },
                (None, Action::Drop) => Stored::Dropped,
                (None, _) => Stored::Empty,
            };
        let stored = images.iter().zip(actions).zip(blob_of).map(stored).collect();
        Ok((blobs, stored))
    }

    /// Only code whose length occurs twice is hashed.
    fn identities(&self, images: &[Image], kept: &[Option<Keep>]) -> Vec<Identity> {
        let mut offsets: FxHashMap<usize, BTreeSet<u64>> = FxHashMap::default();
        for (image, _) in images.iter().zip(kept).filter(|(_, keep)| keep.is_some()) {
            offsets.entry(image.stored.len()).or_default().insert(image.offset);
        }
        let identify = |(image, keep): (&Image, &Option<Keep>)| {
            let (offset, len) = (image.offset, image.stored.len());
            if keep.is_none() || offsets[&len].len() == 1 || holds_pointers(image) {
                return Identity::Place { offset, len };
            }
            let mut hasher = blake3::Hasher::new();
            let _ = self.source.stream(image.stored, |chunk| hasher.write_all(chunk));
            Identity::Content { hash: hasher.finalize(), is_compressed: image.is_compressed() }
        };
        images.par_iter().zip(kept).map(identify).collect()
    }

    fn blob(
        &self,
        context: &mut CCtx<'static>,
        image: &Image<'a>,
        keep: &Keep,
    ) -> Result<Blob<'a>> {
        let (content, trimmed) = image.read_code(|code| {
            let content = Content::identify(code)?;
            trim(code, &content, keep).map(|trimmed| (content, trimmed))
        })?;
        let is_trimmed = trimmed.is_some();
        let code = trimmed.map_or(Cow::Borrowed(image.stored), Cow::Owned);
        // The runtime tells a compressed image's format from its content.
        let keeps_format = image.sycl().format == ImageFormat::None || content != Content::Unknown;
        let gains = COMPRESSED_BYTES.contains(&code.len());
        let compresses = match image.is_compressed() {
            true => is_trimmed,
            false => keep.compresses && keeps_format && gains && !holds_pointers(image),
        };
        let frame = compresses.then(|| self.compress(context, &code)).transpose()?;
        let frame = frame.filter(|frame| image.is_compressed() || frame.len() < code.len() as u64);
        let is_compressed = image.is_compressed() || frame.is_some();
        let is_unchanged = !is_trimmed && frame.is_none();
        let extents = match frame {
            Some(frame) => frame,
            None if is_unchanged => Extent::Input(image.stored).into(),
            None => self.spool.extents(&code)?,
        };
        Ok(Blob { extents, is_unchanged, is_trimmed, is_compressed })
    }

    /// For code that the input does not have.
    pub fn store(&self, code: &[u8], may_compress: bool) -> Result<Blob<'a>> {
        let is_compressed = may_compress && COMPRESSED_BYTES.contains(&code.len());
        let extents = if is_compressed {
            self.compress(&mut CCtx::create(), code)?
        } else {
            self.spool.extents(code)?
        };
        Ok(Blob { extents, is_unchanged: false, is_trimmed: false, is_compressed })
    }

    /// One frame that states the size of its content, which is all that the runtime reads.
    fn compress(&self, context: &mut CCtx<'static>, code: &[u8]) -> io::Result<Extents<'a>> {
        let _ = context.reset(ResetDirective::SessionAndParameters);
        let mut frame = zstd::Encoder::with_context(self.spool.writer(), context);
        frame.set_parameter(CParameter::CompressionLevel(self.compression.level))?;
        if self.compression.is_for_zip && code.len() <= SMALL_IMAGE_BYTES {
            // Small images repeat much of their neighbours, which deflate finds only in plain bytes.
            frame.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Disable))?;
        }
        frame.set_pledged_src_size(Some(code.len() as u64))?;
        self.source.stream(code, |chunk| frame.write_all(chunk))?;
        Ok(frame.finish()?.written)
    }
}

/// Such an image is a table of host functions, which the linker or the loader fills in.
fn holds_pointers(image: &Image) -> bool {
    image.sycl().target_string == target_strings::NATIVE_CPU
}

/// `None` if nothing is taken out.
fn trim(
    code: &[u8],
    content: &Content,
    keep: &Keep,
) -> std::result::Result<Option<Vec<u8>>, ReadError> {
    match content {
        Content::SpirV => {
            SpirvModule::parse(code)?;
            Ok(keep
                .drops_debug_info
                .then(|| fatlink_image_format::spirv_without_debug_info(code))
                .flatten())
        }
        Content::IntelGpu(_) => intel_gpu::trim(code, keep),
        _ => keep.binaries.as_ref().map_or(Ok(None), |kept| containers::trim(code, kept)),
    }
}
