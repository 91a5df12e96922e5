//! Takes device code out of an object or archive, whoever wrapped it, and leaves the rest alone.

mod archive;
mod device_code;
mod editor;

use std::io::Write;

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

/// Says whether a part stays.
pub type Keep<'k> = dyn FnMut(Part) -> Result<bool, ReadError> + 'k;

/// The smaller copy, ready to be written.
pub struct Pruned<'a>(Vec<Stretch<'a>>);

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
    pub fn new(bytes: &'a [u8], keep: &mut Keep) -> Result<Self, ReadError> {
        if bytes.starts_with(&object::archive::MAGIC) {
            return archive::prune(bytes, keep).map(Self);
        } else if bytes.starts_with(&object::archive::THIN_MAGIC) {
            return Err(problem(0, "a thin archive holds no code; prune its members"));
        }
        Ok(Self(vec![prune_object(bytes, keep)?]))
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(Stretch::len).sum()
    }

    pub fn write(&self, output: impl Write) -> Result<(), Error> {
        buffered(output, |output| {
            self.0.iter().try_for_each(|stretch| match stretch {
                Stretch::Bytes(bytes) => bytes.copy_to(output),
                Stretch::Object(object) => object.write(output),
            })
        })
    }
}

fn prune_object<'a>(bytes: &'a [u8], keep: &mut Keep) -> Result<Stretch<'a>, ReadError> {
    let binary = Binary::read(bytes)?;
    if binary.kind != BinaryKind::Object {
        let cause = "a linked file has its addresses fixed; prune its objects, then link again";
        return Err(problem(16, cause));
    }
    let mut editor = editor::Editor::new(bytes)?;
    let kept = binary.images.iter().map(|image| Ok((image, keep(Part::Image(image))?)));
    device_code::drop_images(&mut editor, &kept.collect::<Result<Vec<_>, _>>()?)?;
    device_code::drop_unlinked(&mut editor, keep)?;
    Ok(match editor.finish()? {
        Some(object) => Stretch::Object(object),
        None => Stretch::Bytes(Blob::Memory(bytes.into())),
    })
}

fn problem(offset: u64, cause: impl Into<String>) -> ReadError {
    ReadError { offset, cause: cause.into() }
}
