//! Finds the SYCL descriptors of a host file. No section or exported symbol leads to them, so they
//! are recognised by their shape, and `.tgtimg` then proves that none was missed.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader};
use rustc_hash::FxHashSet;

use super::address_space::AddressSpace;
use crate::descriptor::Walker;
use crate::elf::{Elf, Section, has_flag};
use crate::error::{Fields, ReadError, Result};
use crate::layout::{POINTER_BYTES, descriptor, image, image_record, sections};
use crate::offload_bundle::MAGIC as BUNDLE_PREFIX;
use crate::{Image, Memory, Releases};

/// A file's descriptors may lead to this many times its size in names and properties.
pub const MAX_EXPANSION: u64 = 64;

pub(super) fn images<'a>(file: &Elf<'a>, space: &AddressSpace<'a>) -> Result<Vec<Image<'a>>> {
    let mut walker = Walker::new(space, file.bytes.len() as u64 * MAX_EXPANSION);
    let (mut images, mut descriptors) = (Vec::new(), 0);
    for (start, bytes) in places_to_search(file, space)? {
        walker.spend(start, bytes.len())?;
        for (index, word) in bytes.as_chunks::<POINTER_BYTES>().0.iter().enumerate() {
            let address = start.wrapping_add((index * POINTER_BYTES) as u64);
            if starts_descriptor(word) && leads_to_image(space, address) == Some(true) {
                walker.descriptor(address, descriptors, &mut images)?;
                descriptors += 1;
            }
        }
    }
    check_records(file, space, &images)?;
    let runtimes = Releases::with_libraries(&space.needed);
    for record in images.iter_mut().filter_map(Image::sycl_mut) {
        record.container = record.container & runtimes;
    }
    Ok(images)
}

/// The address and bytes of each stretch of data that can hold a pointer.
fn places_to_search<'a>(file: &Elf<'a>, space: &AddressSpace<'a>) -> Result<Vec<(u64, &'a [u8])>> {
    if file.sections.is_empty() {
        let aligned = space.segments().iter().filter_map(|segment| {
            let skip = segment.address.wrapping_neg() % POINTER_BYTES as u64;
            Some((segment.address.wrapping_add(skip), segment.bytes.get(skip as usize..)?))
        });
        return Ok(aligned.collect());
    }
    let fixed_addresses = file.header.e_type(LE) == elf::ET_EXEC;
    let holds_pointers = |section: &&Section| {
        section.sh_type(LE) == elf::SHT_PROGBITS
            && has_flag(section, elf::SHF_ALLOC)
            && !has_flag(section, elf::SHF_EXECINSTR)
            && !file.name(section).starts_with(BUNDLE_PREFIX)
            && (fixed_addresses
                || has_flag(section, elf::SHF_WRITE)
                || space.pointers.any_within(space.section_address(section), section.sh_size(LE)))
    };
    let located = |section| Ok((space.section_address(section), file.data(section)?));
    file.sections.iter().filter(holds_pointers).map(located).collect()
}

/// The version, a count that is not zero, then padding.
fn starts_descriptor(word: &[u8; POINTER_BYTES]) -> bool {
    let word = u64::from_le_bytes(*word);
    let count = u64::from(u16::MAX) << (8 * descriptor::IMAGE_COUNT);
    word & !count == u64::from(descriptor::CURRENT_VERSION) && word & count != 0
}

/// Any small version passes here, so that the walker can refuse a new one by name.
fn leads_to_image(space: &AddressSpace, address: u64) -> Option<bool> {
    let first = space.pointer(address.checked_add(descriptor::IMAGES as u64)?)?;
    let head = space.bytes(first, image::TARGET)?;
    let plausible = (1..256).contains(&head.u16_at(image::VERSION))
        && head[image::KIND] == image::KIND_SYCL
        && head.u32_at(image::FORMAT + 1) == 0;
    let target = space.pointer(first.checked_add(image::TARGET as u64)?)?;
    Some(plausible && first != 0 && target != 0 && space.bytes(target, 1).is_some())
}

/// Where the images of OpenMP's descriptors start. Under `-flink-huge-device-code` they share a
/// section with SYCL's. Such a descriptor is a count, then the address of as many records, each of
/// which is four pointers and begins with the start and the end of its code.
fn openmp_images<'a>(file: &Elf<'a>, space: &AddressSpace<'a>) -> FxHashSet<u64> {
    const RECORD_BYTES: u64 = 32;
    const MAX_IMAGES: u64 = 256;
    let mut starts = FxHashSet::default();
    for (start, bytes) in places_to_search(file, space).unwrap_or_default() {
        for (index, word) in (1..).zip(bytes.as_chunks::<POINTER_BYTES>().0) {
            let count = u64::from_le_bytes(*word);
            if !(1..=MAX_IMAGES).contains(&count) {
                continue;
            }
            let code = |number: u64| {
                let first = space.pointer(start.wrapping_add(index * POINTER_BYTES as u64))?;
                let record = first.checked_add(number * RECORD_BYTES)?;
                let code = space.pointer(record)?;
                (space.pointer(record.checked_add(POINTER_BYTES as u64)?)? > code).then_some(code)
            };
            starts.extend((0..count).map_while(code));
        }
    }
    starts
}

/// Fails if `.tgtimg` lists SYCL code that no descriptor led to.
fn check_records<'a>(file: &Elf<'a>, space: &AddressSpace<'a>, images: &[Image]) -> Result<()> {
    let mut found: Vec<u64> = images.iter().map(|image| image.offset).collect();
    found.sort_unstable();
    let foreign = |section: &&Section| {
        let name = file.name(section);
        name.starts_with(BUNDLE_PREFIX) && !name.starts_with(sections::CODE_PREFIX.as_bytes())
    };
    let foreign: Vec<_> = file.sections.iter().filter(foreign).collect();
    let is_foreign = |code: u64| {
        let holds = |s: &&Section| code.wrapping_sub(space.section_address(s)) < s.sh_size(LE);
        foreign.iter().any(holds)
    };
    let openmp = std::cell::LazyCell::new(|| openmp_images(file, space));
    let Some(records) = file.section(sections::IMAGE_RECORDS) else { return Ok(()) };
    for at in (0..file.data(records)?.len() as u64).step_by(image_record::BYTES) {
        let record = space.section_address(records).wrapping_add(at);
        let code = space.pointer(record).unwrap_or_default();
        let offset = space.offset(code);
        let size = space.bytes(record.wrapping_add(image_record::SIZE as u64), POINTER_BYTES);
        let has_code = code != 0 && size.is_none_or(|size| size.u64_at(0) != 0);
        if has_code
            && found.binary_search(&offset).is_err()
            && !is_foreign(code)
            && !openmp.contains(&code)
        {
            let cause = format!("no intact descriptor leads to the image at offset {offset:#x}");
            return Err(ReadError::at(space.offset(record), cause));
        }
    }
    Ok(())
}
