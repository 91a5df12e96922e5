//! Makes, for the stock runtime, a copy of a descriptor that lists only what should be used.
//!
//! A module registers one descriptor for each target, so no descriptor shows its rivals. They are
//! all read from the module's file instead.

mod winners;

use std::ffi::{CStr, c_void};
use std::slice;

use fatlink_image_format::layout::{EntryLayout, ImageLayout, POINTER_BYTES, descriptor, image};
use fatlink_image_format::{self as format, Memory, read_descriptor};

use crate::device::shared_table;
use crate::fallback::{Fallback, report};
use crate::process::{self, Mappings, Module};
use fatlink_catalog::library::Library;
use fatlink_catalog::{Error, ErrorKind, Purpose, Result};
use winners::{Pass, Winners};

/// No device takes an image with this target string.
const UNUSABLE: &CStr = c"fatlink_unusable";

/// A descriptor with all that it points to, but for the strings, code and properties, which stay
/// in the module.
pub struct Filtered {
    descriptor: Structures,
    images: Structures,
    _entries: Vec<Structures>,
}

/// Aligned for pointers, and in place when its owner moves.
struct Structures(Box<[u64]>);

impl Structures {
    fn new(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    fn range(&self) -> [u64; 2] {
        let range = self.0.as_ptr_range();
        let addresses = [range.start, range.end].map(|pointer| pointer.expose_provenance() as u64);
        if self.0.is_empty() { [0, 0] } else { addresses }
    }
}

fn put(structure: &mut [u8], offset: usize, words: &[u64]) {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    structure[offset..][..bytes.len()].copy_from_slice(&bytes);
}

impl Filtered {
    /// `None` if no image is left, and nothing should be registered.
    pub fn descriptor(&self) -> Option<*const c_void> {
        (!self.images.0.is_empty()).then(|| self.descriptor.0.as_ptr().cast())
    }
}

/// The memory of one loaded module.
struct Live<'a>(&'a Module);

impl<'a> Memory<'a> for Live<'a> {
    fn bytes(&self, address: u64, length: usize) -> Option<&'a [u8]> {
        let address = usize::try_from(address).ok()?;
        (length <= self.0.bytes_after(address)?).then(|| {
            // SAFETY: the range lies in a segment of a module that is running its constructors.
            unsafe { slice::from_raw_parts(std::ptr::with_exposed_provenance(address), length) }
        })
    }

    fn string(&self, address: u64) -> Option<&'a [u8]> {
        let rest = self.bytes(address, self.0.bytes_after(address as usize)?)?;
        CStr::from_bytes_until_nul(rest).ok().map(CStr::to_bytes)
    }

    fn offset(&self, address: u64) -> u64 {
        self.0.file_offset(address as usize).unwrap_or(address)
    }
}

/// `None` if the descriptor should go to the runtime as it is.
///
/// # Safety
/// The module that holds `address` stays loaded during the call.
pub unsafe fn filter_descriptor(address: *const c_void) -> Option<Filtered> {
    let fallback = Fallback::from_environment().unwrap_or_else(|error| {
        report(None, "warning", &format!("{error}; taking it as warn"));
        Fallback::Warn
    });
    filter(address.expose_provenance(), fallback).unwrap_or_else(|error| {
        report(None, "warning", &format!("images are passed on unfiltered: {error}"));
        None
    })
}

fn filter(address: usize, fallback: Fallback) -> Result<Option<Filtered>> {
    let modules = process::modules();
    // The runtime builds descriptors of its own on the heap.
    let Some(module) = modules.iter().find(|module| module.addresses.contains(&address)) else {
        return Ok(None);
    };
    let bad = |cause: &dyn std::fmt::Display| Error::new(ErrorKind::BadInput, cause);
    let mappings = Mappings::read().map_err(|error| bad(&error))?;
    let file = mappings.file_of(module).ok_or_else(|| bad(&"they belong to no file"))?;
    let library = Library::map(&file.path, file.open(module), Purpose::Loading, shared_table()?)?;

    let memory = Live(module);
    let live = read_descriptor(&memory, address as u64).map_err(|error| bad(&error))?;
    if live.is_empty() {
        return Ok(None);
    }
    let differs = || bad(&format!("{} does not hold what is loaded", file.path.display()));
    let first = position_in(library.stored(), &live).ok_or_else(differs)?;
    // A module is reported on once, with its first descriptor.
    let winners = Winners::of(&library, fallback, first == 0);
    let passes: Vec<_> =
        (first..first + live.len()).map(|index| winners.pass(index as u32)).collect();
    if passes.iter().all(|pass| *pass == Pass::Whole) {
        return Ok(None);
    }
    copy(&memory, address as u64, &passes).map(Some).ok_or_else(differs)
}

/// Where the images of a live descriptor start among those of the file.
fn position_in(stored: &[format::Image], live: &[format::Image]) -> Option<usize> {
    let is_same = |(one, other): (&format::Image, &format::Image)| {
        (one.stored.len(), &one.sycl().target_string, &one.entries)
            == (other.stored.len(), &other.sycl().target_string, &other.entries)
            && (one.stored.is_empty() || one.offset == other.offset)
            && one.properties() == other.properties()
    };
    let mut start = 0;
    for images in stored.chunk_by(|one, next| one.sycl().descriptor == next.sycl().descriptor) {
        if images.len() == live.len() && images.iter().zip(live).all(is_same) {
            return Some(start);
        }
        start += images.len();
    }
    None
}

fn copy(memory: &Live, address: u64, passes: &[Pass]) -> Option<Filtered> {
    let first = memory.pointer(address + descriptor::IMAGES as u64)?;
    let layout =
        ImageLayout::of_version(u16::from_le_bytes(*memory.bytes(first, 2)?.first_chunk()?))?;
    let (mut images, mut lists) = (Vec::new(), Vec::new());
    for (index, pass) in passes.iter().enumerate() {
        let at = first + (index * layout.bytes) as u64;
        let mut fields = memory.bytes(at, layout.bytes)?.to_vec();
        let Pass::Part { usable, named } = pass else {
            images.extend(fields);
            continue;
        };
        let mut add = |fields: &mut Vec<u8>, kept: &[bool]| {
            let list = entries(memory, at + layout.entries as u64, kept)?;
            put(fields, layout.entries, &list.range());
            lists.push(list);
            images.extend_from_slice(fields);
            Some(())
        };
        if let Some(kept) = usable {
            add(&mut fields, kept)?;
        }
        if let Some(kept) = named {
            put(&mut fields, image::TARGET, &[UNUSABLE.as_ptr().expose_provenance() as u64]);
            // `compile_target` would make the runtime take it whatever its target string.
            put(&mut fields, layout.property_sets, &[0, 0]);
            add(&mut fields, kept)?;
        }
    }
    let count = u16::try_from(images.len() / layout.bytes).ok()?;
    let images = Structures::new(&images);
    let mut fields = memory.bytes(address, descriptor::BYTES)?.to_vec();
    fields[descriptor::IMAGE_COUNT..][..2].copy_from_slice(&count.to_le_bytes());
    put(&mut fields, descriptor::IMAGES, &images.range()[..1]);
    Some(Filtered { descriptor: Structures::new(&fields), images, _entries: lists })
}

/// A copy of the entries at `field` that `kept` marks.
fn entries(memory: &Live, field: u64, kept: &[bool]) -> Option<Structures> {
    if kept.is_empty() {
        return Some(Structures::new(&[]));
    }
    let (start, end) = (memory.pointer(field)?, memory.pointer(field + POINTER_BYTES as u64)?);
    let list = memory.bytes(start, end.checked_sub(start)? as usize)?;
    let entries = list.chunks_exact((list.len() / kept.len()).max(EntryLayout::CLASSIC.bytes));
    let bytes: Vec<_> =
        entries.zip(kept).filter(|entry| *entry.1).flat_map(|entry| entry.0).copied().collect();
    Some(Structures::new(&bytes))
}
