//! Decides which sections hold the code.
//!
//! Host code reaches its data with 32-bit offsets, and linkers put an ordinary read-only section
//! between the two. So large amounts of code go in sections that linkers put at one end.

use fatlink_image_format::layout::{sections, target_strings};
use object::elf;
use rustc_hash::FxHashMap;

use crate::host::Machine;
use crate::store::{BlobId, Store};
use crate::{Host, Image};

/// Eight objects below this size still fit in 2 GiB.
const LARGE_FROM_BYTES: u64 = 256 << 20;
const NOTE_FROM_BYTES: u64 = 1 << 30;
/// LLVM's assembler holds a section in one growing buffer, with 32-bit offsets.
const SECTION_BYTES: u64 = 256 << 20;
const LARGE_PREFIX: &str = ".lrodata.";
const SHF_X86_64_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);
/// Header and image each fill whole multiples, so a note reads the same at either alignment.
const NOTE_PADDING: u64 = 8;
const NOTE_OWNER: &[u8; 12] = b"fatlink.img\0";
const NOTE_TYPE: &[u8; 4] = b"SYCL";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// As the stock tool has it, and the only one that the stock extractor reads.
    Ordinary,
    /// x86-64's large read-only data, which GNU ld, gold and recent lld keep out of the way.
    Large,
    /// Each image is an ELF note. GNU ld puts these last by their name, the others first.
    Note,
}

pub(crate) struct CodeSection {
    pub name: String,
    pub alignment: u64,
    pub blobs: Vec<BlobId>,
}

impl Placement {
    pub(crate) fn for_size(bytes: u64, host: &Host) -> Self {
        match bytes {
            NOTE_FROM_BYTES.. => Self::Note,
            LARGE_FROM_BYTES.. if host.machine == Machine::X86_64 => Self::Large,
            _ => Self::Ordinary,
        }
    }

    /// Code that several targets share goes with the first. Empty images get no place.
    pub(crate) fn sections(self, images: &[Image], store: &Store) -> Vec<CodeSection> {
        let prefix = if self == Self::Ordinary { "" } else { LARGE_PREFIX };
        let mut all: Vec<CodeSection> = Vec::new();
        let mut open: FxHashMap<&str, (usize, u64)> = FxHashMap::default();
        let mut placed = vec![false; store.blobs.len()];
        for (image, stored) in images.iter().zip(&store.images) {
            let bytes = store.blob(stored.blob).len();
            if bytes == 0 || std::mem::replace(&mut placed[stored.blob.0], true) {
                continue;
            }
            let (section, filled) = open.entry(image.target).or_insert((0, SECTION_BYTES));
            if *filled + bytes > SECTION_BYTES {
                (*section, *filled) = (all.len(), 0);
                let name = format!("{prefix}{}{}", sections::CODE_PREFIX, image.target);
                all.push(CodeSection {
                    name,
                    alignment: self.alignment(image.target),
                    blobs: Vec::new(),
                });
            }
            *filled += bytes;
            all[*section].blobs.push(stored.blob);
        }
        all
    }

    pub(crate) fn section_type(self) -> elf::SectionType {
        if self == Self::Note { elf::SHT_NOTE } else { elf::SHT_PROGBITS }
    }

    pub(crate) fn section_flags(self, machine: Machine) -> elf::SectionFlags {
        // gold would put a large note last, and stretch a note segment over the whole file.
        if self == Self::Large && machine == Machine::X86_64 {
            elf::SHF_ALLOC | SHF_X86_64_LARGE
        } else {
            elf::SHF_ALLOC
        }
    }

    fn alignment(self, target: &str) -> u64 {
        match self {
            Self::Ordinary | Self::Large => 16,
            // mold sorts notes by alignment, and version 1 crashes if the build id, with 4, comes
            // after a large one. Intel's images need no more; those of others may.
            Self::Note if target.starts_with(target_strings::SPIRV) => 4,
            Self::Note => NOTE_PADDING,
        }
    }

    /// What stands before and after an image of this size.
    pub fn frame(self, bytes: u64) -> (Vec<u8>, Vec<u8>) {
        if self != Self::Note {
            return Default::default();
        }
        let padded = bytes.next_multiple_of(NOTE_PADDING);
        let sizes = [NOTE_OWNER.len() as u32, padded as u32].map(u32::to_le_bytes);
        ([sizes.as_flattened(), NOTE_TYPE, NOTE_OWNER].concat(), vec![0; (padded - bytes) as usize])
    }
}
