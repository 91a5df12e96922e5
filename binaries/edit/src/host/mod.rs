//! Editors of host files. Each is told what every image becomes, and moves no host code or data.

mod archive;
pub mod linked;
mod notes;
mod object;

use fatlink_image_format::archive::members;
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::layout::{ImageLayout, image};
use fatlink_image_format::{Binary, BinaryKind, Image};

pub use self::archive::{edit_each_object, is_object};
pub use self::object::modules::edit as edit_modules_of_object;
use crate::code::{Blob, Stored};
use crate::error::Result;
use crate::output::Extents;

pub struct Edit<'e, 'a> {
    pub blobs: &'e [Blob<'a>],
    /// Whether the unlinked device code for a triple stays.
    pub keeps_unlinked: &'e mut dyn FnMut(&str) -> bool,
}

impl<'a> Edit<'_, 'a> {
    /// `stored` has an item for each image of `binary`. Where an image cannot be dropped, it
    /// becomes [`Stored::Empty`] there.
    pub fn apply(
        &mut self,
        bytes: &'a [u8],
        binary: &Binary,
        stored: &mut [Stored],
    ) -> Result<Extents<'a>> {
        match binary.kind {
            BinaryKind::Archive => archive::edit(self, bytes, stored),
            BinaryKind::Object => {
                object::edit(self, &ElfLayout::parse(bytes)?, &binary.images, stored)
            }
            BinaryKind::Syclbin => unreachable!("it is refused when it is read"),
            BinaryKind::Program | BinaryKind::SharedLibrary => {
                linked::edit(self.blobs, &ElfLayout::parse(bytes)?, binary, stored)
            }
        }
    }
}

/// The file itself or, for an archive, the ELF files in it.
pub fn objects(bytes: &[u8], kind: BinaryKind) -> Vec<ElfLayout<'_>> {
    let files = match kind {
        BinaryKind::Archive => {
            members(bytes).unwrap_or_default().iter().filter_map(|member| member.bytes).collect()
        }
        _ => vec![bytes],
    };
    files.into_iter().filter_map(|bytes| ElfLayout::parse(bytes).ok()).collect()
}

fn record_layout(file: &ElfLayout, image: &Image) -> ImageLayout {
    let version = file.word(image.record_offset + image::VERSION as u64) as u16;
    ImageLayout::of_version(version).expect("the reader knew this record's version")
}
