//! Decides which pages leave the file, and writes the headers for what remains.
//!
//! A split segment needs one more program header, and the table of them has no room to grow. So
//! the table moves into the first freed space, as a segment of its own that starts just where the
//! code's section ends: that is the one other place in which GNU `strip` keeps it intact. Nothing
//! before it is cut, because Linux before 5.18 finds a program's table by its offset in the file.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::regions::Region;
use crate::error::{Result, unsafe_layout};
use crate::host::elf::{Elf, Section, Segment, overlap};
use crate::output::{Extent, Extents};

const PAGE_BYTES: u64 = 4096;
/// Room for a note that serves as padding.
const MIN_PADDING: u64 = 36;
const HEADER_BYTES: u64 = size_of::<ProgramHeader64<LE>>() as u64;
/// `patchelf` adds headers to the table where it stands.
const SPARE_HEADERS: u64 = 8;

pub struct Layout<'f, 'a> {
    file: &'f Elf<'a>,
    /// With the offsets of the input.
    segments: Vec<Segment>,
    /// The new place of the table of segments, if it moves.
    table: Option<Table>,
}

#[derive(Clone, Copy)]
struct Table {
    region: usize,
    offset: u64,
    room: u64,
}

impl<'f, 'a> Layout<'f, 'a> {
    /// Sets the `cut` of each region, and may pad one.
    pub fn new(file: &'f Elf<'a>, regions: &mut [Region], is_program: bool) -> Result<Self> {
        // An offset must stay congruent to its address.
        let page = file.loads().map(|load| load.alignment).fold(PAGE_BYTES, u64::max);
        let free = |region: &Region, used: u64| {
            let bytes = (region.section.data.len() as u64).saturating_sub(used);
            bytes - bytes % page
        };
        let layout = |regions: &mut [Region], table| {
            // Notes must follow one another without a gap, and so must the table and what is before it.
            let allows_no_gap = |it: &Section| {
                it.kind == elf::SHT_NOTE || it.range().end == file.header.e_phoff(LE)
            };
            for region in regions.iter_mut().filter(|it| it.cut == 0 && allows_no_gap(it.section)) {
                region.pad_to(region.section.data.len() as u64);
            }
            Self { file, segments: segments(file, regions, table), table }
        };
        let old_table = file.header.e_phoff(LE);
        let has_moved = file.loads().any(|load| load.offset == old_table);
        let is_before_table = |region: &Region| has_moved && region.section.offset < old_table;

        regions.iter_mut().for_each(|region| region.cut = free(region, region.content.len()));
        let fits = segments(file, regions, None).len() <= file.segments.len();
        if fits && !regions.iter().any(is_before_table) {
            return Ok(layout(regions, None));
        }

        let most = file.segments.len() as u64 + 1 + 2 * regions.len() as u64 + SPARE_HEADERS;
        for number in 0..regions.len() {
            let region = &mut regions[number];
            let (section, load) = (region.section, &file.segments[region.segment]);
            // Some kernels refuse a program that has two segments in one page.
            let alignment = if is_program { PAGE_BYTES } else { 8 };
            let offset = (region.new_range().end + MIN_PADDING).next_multiple_of(alignment);
            region.cut = free(region, offset - section.offset + most * HEADER_BYTES);
            if region.cut == 0 {
                continue;
            }
            let bias = |load: &Segment| load.address.wrapping_sub(load.offset);
            if most >= u64::from(elf::PN_XNUM)
                || is_program && file.loads().next().map(bias) != Some(bias(load))
            {
                return unsafe_layout("there is no place for a longer table of segments");
            }
            region.pad_to(offset - section.offset);
            return Ok(layout(
                regions,
                Some(Table { region: number, offset, room: most * HEADER_BYTES }),
            ));
        }

        // Too little is freed to pay for a new table, so only the ends of segments go.
        for region in regions.iter_mut() {
            let is_last = region.section.range().end == file.segments[region.segment].range().end;
            region.cut = if is_last && !is_before_table(region) {
                free(region, region.content.len())
            } else {
                0
            };
        }
        Ok(layout(regions, None))
    }

    pub fn into_edits(self, regions: Vec<Region<'_, 'a>>) -> Vec<(Range<u64>, Extents<'a>)> {
        let Self { file, table, .. } = self;
        let moved = |offset: u64| {
            let before =
                |it: &Region| (offset + it.cut).saturating_sub(it.section.range().end).min(it.cut);
            offset - regions.iter().map(before).sum::<u64>()
        };
        let bytes_at = |offset: u64, bytes: Vec<u8>| {
            (offset..offset + bytes.len() as u64, Extents::from(Extent::Owned(bytes)))
        };

        let old_table = file.header.e_phoff(LE);
        let mut sections: Vec<_> = file.sections.iter().map(|section| *section.raw).collect();
        for region in &regions {
            sections[region.index].sh_size.set(LE, region.content.len());
        }
        if let Some(table) = table {
            // `eu-strip` zeroes what no section covers. Other tools pass over an inactive section.
            let old = |it: &SectionHeader64<LE>| {
                it.sh_type(LE) == elf::SHT_NULL && it.sh_offset(LE) == old_table
            };
            let index = sections.iter().position(old).unwrap_or(sections.len());
            sections.resize(sections.len().max(index + 1), sections[0]);
            let cover = &mut sections[index];
            cover.sh_flags.set(LE, elf::SHF_ALLOC);
            cover.sh_addr.set(LE, file.address_of(table.offset).unwrap_or_default());
            cover.sh_offset.set(LE, table.offset);
            cover.sh_size.set(LE, table.room);
        }
        sections.iter_mut().for_each(|it| it.sh_offset.set(LE, moved(it.sh_offset.get(LE))));

        let shifted = |it: &Segment| Segment::to_raw(it.at_offset(moved(it.offset)));
        let segments: Vec<_> = self.segments.iter().map(shifted).collect();
        let segment_bytes = object::bytes_of_slice(&segments).to_vec();
        let mut header: FileHeader64<LE> = *file.header;
        header.e_phoff.set(LE, moved(table.map_or(old_table, |table| table.offset)));
        header.e_phnum.set(LE, segments.len() as u16);
        header.e_shnum.set(LE, sections.len() as u16);
        // The table of sections may have grown, so it goes last.
        let (old_sections, end) = (file.section_table(), file.bytes.len() as u64);
        let end = if old_sections.end == end { old_sections.start } else { end };
        header.e_shoff.set(LE, moved(end).next_multiple_of(8));
        let mut section_table = Extents::from(Extent::Zeros(header.e_shoff(LE) - moved(end)));
        section_table.push(Extent::Owned(object::bytes_of_slice(&sections).to_vec()));

        let mut in_old_table = if table.is_none() { segment_bytes.clone() } else { Vec::new() };
        in_old_table.resize(file.segments.len() * HEADER_BYTES as usize, 0);
        let mut edits = vec![
            bytes_at(0, object::bytes_of(&header).to_vec()),
            bytes_at(old_table, in_old_table),
            (end..file.bytes.len() as u64, section_table),
        ];
        for (number, Region { section, content, cut, .. }) in regions.into_iter().enumerate() {
            let mut extents = content;
            if table.is_some_and(|table| table.region == number) {
                extents.push(Extent::Owned(segment_bytes.clone()));
            }
            extents.pad_to(section.data.len() as u64 - cut);
            edits.push((section.range(), extents));
        }
        edits
    }
}

fn segments(file: &Elf, regions: &[Region], table: Option<Table>) -> Vec<Segment> {
    let has_content = |part: &Range<u64>| {
        part.contains(&0) || file.sections.iter().any(|it| overlap(&it.range(), part))
    };
    let mut all = Vec::new();
    for segment in &file.segments {
        let (is_load, mut rest) = (segment.kind == elf::PT_LOAD, segment.range());
        let inside = regions.iter().enumerate();
        let inside: Vec<_> = inside.filter(|(_, it)| overlap(&it.section.range(), &rest)).collect();
        let is_old_table = is_load && rest.start == file.header.e_phoff(LE) && !has_content(&rest);
        if inside.is_empty() {
            all.extend((!is_old_table || table.is_none()).then_some(*segment));
            continue;
        }
        for (number, region) in inside.into_iter().filter(|(_, region)| region.cut > 0) {
            all.push(segment.over(rest.start..region.new_range().end));
            let own = table.filter(|table| is_load && table.region == number);
            all.extend(own.map(|table| segment.over(table.offset..table.offset + table.room)));
            rest.start =
                next_section(file, region.section.range().end).unwrap_or(rest.end).min(rest.end);
        }
        all.extend(has_content(&rest).then(|| segment.over(rest)));
    }
    if let Some(Table { region, offset, .. }) = table {
        let size = all.len() as u64 * HEADER_BYTES;
        let address = file.segments[regions[region].segment].over(offset..offset).address;
        for segment in all.iter_mut().filter(|segment| segment.kind == elf::PT_PHDR) {
            *segment = segment.over(offset..offset + size);
            segment.address = address;
        }
    }
    all
}

/// The offset of the first section from `offset` on that has contents.
fn next_section(file: &Elf, offset: u64) -> Option<u64> {
    let with_contents = file.sections.iter().filter(|section| !section.data.is_empty());
    with_contents.map(|section| section.offset).filter(|&start| start >= offset).min()
}
