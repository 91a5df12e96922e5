//! Takes device code out of an object or archive, whoever wrapped it, and leaves the rest alone.

mod archive;
mod device_code;
mod editor;

use std::io::Write;

use fatlink_image_format::layout::sections;
use fatlink_image_format::{Binary, BinaryKind, Image, ReadError};

use crate::blob::Blob;
use crate::elf_file::ElfFile;
use crate::{Error, buffered};

/// A piece of device code that may stay or go.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Image(&'a Image<'a>),
    /// What `icpx -c` left for the device link, by a triple such as `nvptx64-nvidia-cuda-sm_86`.
    Unlinked(&'a str),
}

type Keep<'k> = dyn FnMut(Part) -> bool + 'k;

/// The smaller copy, ready to be written.
pub struct Pruned<'a> {
    stretches: Vec<Stretch<'a>>,
    /// `--offload-new-driver` packs unlinked code in a format of its own, which is left as it is.
    pub has_new_driver_code: bool,
}

struct Pruner<'k> {
    keep: &'k mut Keep<'k>,
    met_new_driver_code: bool,
}

enum Stretch<'a> {
    Bytes(Blob<'a>),
    Object(ElfFile<'a>),
}

impl Stretch<'_> {
    fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Object(object) => object.len(),
        }
    }
}

impl<'a> Pruned<'a> {
    /// `keep` says of each part whether it stays.
    pub fn new(bytes: &'a [u8], mut keep: impl FnMut(Part) -> bool) -> Result<Self, ReadError> {
        let mut pruner = Pruner { keep: &mut keep, met_new_driver_code: false };
        let stretches = if bytes.starts_with(&object::archive::MAGIC) {
            archive::prune(bytes, &mut pruner)?
        } else if bytes.starts_with(&object::archive::THIN_MAGIC) {
            return Err(problem(0, "a thin archive holds no code; prune its members"));
        } else {
            vec![pruner.prune_object(bytes)?]
        };
        Ok(Self { stretches, has_new_driver_code: pruner.met_new_driver_code })
    }

    pub fn bytes(&self) -> u64 {
        self.stretches.iter().map(Stretch::len).sum()
    }

    pub fn write(&self, output: impl Write) -> Result<(), Error> {
        buffered(output, |output| {
            self.stretches.iter().try_for_each(|stretch| match stretch {
                Stretch::Bytes(bytes) => bytes.copy_to(output),
                Stretch::Object(object) => object.write(output),
            })
        })
    }
}

impl Pruner<'_> {
    fn prune_object<'a>(&mut self, bytes: &'a [u8]) -> Result<Stretch<'a>, ReadError> {
        let binary = Binary::read(bytes)?;
        if binary.kind != BinaryKind::Object {
            let cause = "a linked file has its addresses fixed; prune its objects, then link again";
            return Err(problem(16, cause));
        }
        let mut editor = editor::Editor::new(bytes)?;
        let is_packed =
            |section: &editor::Input| section.name == sections::UNLINKED_OFFLOADING.as_bytes();
        self.met_new_driver_code |= editor.sections.iter().any(is_packed);
        let kept = binary.images.iter().map(|image| (image, (self.keep)(Part::Image(image))));
        device_code::drop_images(&mut editor, &kept.collect::<Vec<_>>())?;
        device_code::drop_unlinked(&mut editor, self.keep);
        Ok(match editor.finish()? {
            Some(object) => Stretch::Object(object),
            None => Stretch::Bytes(Blob::Memory(bytes.into())),
        })
    }
}

fn problem(offset: u64, cause: impl Into<String>) -> ReadError {
    ReadError { offset, cause: cause.into() }
}
