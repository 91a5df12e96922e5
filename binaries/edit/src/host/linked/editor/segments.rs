//! Decides which pages leave the file, and makes the table of segments for what remains.

use std::cmp::Reverse;
use std::ops::Range;

use fatlink_image_format::elf::{ElfLayout, Header, Segment, overlap};
use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};

use super::Editor;
use super::parts::{self, Access, Origin, Part, Parts};

pub const HEADER_BYTES: u64 = size_of::<ProgramHeader64<LE>>() as u64;
/// Each costs a mapping in every process that loads the file.
pub const MAX_SEGMENTS: usize = 1024;
/// Linux refuses a program whose table passes a page, and `patchelf` adds to the table.
const MAX_PROGRAM_SEGMENTS: usize = 56;

pub struct Plan {
    /// All of them, by ascending address.
    pub parts: Vec<Part>,
    /// By ascending address.
    loads: Vec<Segment>,
    pub segments: Vec<Segment>,
    /// The offset after the last segment.
    pub end: u64,
}

impl Plan {
    /// An address that no segment loads from the file gets the end of the segment before it.
    pub fn offset(&self, address: u64) -> u64 {
        let load = &self.loads[self.load_of(address)];
        load.offset + address.saturating_sub(load.address).min(load.memory_size)
    }

    pub fn load_of(&self, address: u64) -> usize {
        self.loads.partition_point(|load| load.address <= address).saturating_sub(1)
    }

    /// The new addresses of a section that is still one.
    fn span(&self, section: usize) -> Option<Range<u64>> {
        let mut own = self.parts.iter().filter(|part| part.section() == Some(section));
        let first = own.next()?;
        Some(first.address..own.next_back().unwrap_or(first).end())
    }

    fn over(&self, segment: &Segment, addresses: Range<u64>) -> Segment {
        Segment { offset: self.offset(addresses.start), ..over(segment, addresses) }
    }
}

fn over(segment: &Segment, addresses: Range<u64>) -> Segment {
    let size = addresses.end - addresses.start;
    Segment { address: addresses.start, file_size: size, memory_size: size, ..*segment }
}

/// `table_end` is the address after the table of segments.
pub fn plan(editor: &Editor, parts: Parts, table_end: u64, max_cuts: usize) -> Plan {
    let (file, page) = (editor.file, editor.page);
    let mut loads = old_loads(editor, &parts, table_end, max_cuts);
    let model = Segment { alignment: page, ..loads[0] };
    let mut all = parts.staying;
    let access = |part: &Part| match part.origin {
        Origin::Added(number) => editor.added[number].access,
        _ => Access::Read,
    };
    let added: Vec<_> = parts::added(editor).collect();
    for group in added.chunk_by(|a, b| access(a) == access(b)) {
        let flags = match access(&group[0]) {
            Access::Read => elf::PF_R,
            Access::Write => elf::PF_R | elf::PF_W,
            Access::Execute => elf::PF_R | elf::PF_X,
        };
        loads.push(over(&model, group[0].address..group[group.len() - 1].end()).with_flags(flags));
    }
    all.extend(added);

    let mut end = 0_u64;
    for load in &mut loads {
        let alignment = load.alignment.max(super::MIN_PAGE_BYTES);
        load.offset = end + load.address.wrapping_sub(end) % alignment;
        end = load.offset + load.file_size;
    }
    if !parts.leaving.is_empty() {
        let alignment = parts.leaving.iter().map(|part| part.alignment).fold(1, u64::max);
        let offset = end.next_multiple_of(alignment);
        let start = editor.last_address().next_multiple_of(page) + offset % page;
        let mut cursor = start;
        for part in parts.leaving {
            all.push(Part { address: cursor.next_multiple_of(part.alignment), ..part });
            cursor = all[all.len() - 1].end();
        }
        loads.push(Segment { offset, ..over(&model, start..cursor).with_flags(elf::PF_R) });
        end = offset + (cursor - start);
    }

    let mut plan = Plan { parts: all, loads, segments: Vec::new(), end };
    plan.segments = table(file, &plan);
    plan
}

/// The input's segments, without the ends and the largest gaps that have become free.
fn old_loads(editor: &Editor, parts: &Parts, table_end: u64, max_cuts: usize) -> Vec<Segment> {
    let (file, page) = (editor.file, editor.page);
    let is_vacated = |gap: Range<u64>| parts.vacated.iter().any(|range| overlap(range, &gap));
    let mut old: Vec<_> = file.loads().copied().collect();
    old.sort_by_key(|load| load.address);
    let headers = old[0].address..table_end;

    let (mut trimmed, mut cuts) = (Vec::new(), Vec::new());
    for load in old {
        let whole = load.addresses();
        let used = parts.staying.iter().map(|part| part.address..part.end());
        let mut used: Vec<_> = [headers.clone()].into_iter().chain(used).collect();
        used.retain(|range| overlap(range, &whole));
        if load.memory_size > load.file_size {
            // The zeros that follow are in use, and start where the file's bytes end.
            trimmed.push(load);
            continue;
        }
        let (Some(first), Some(last)) = (used.first(), used.last()) else {
            if !is_vacated(whole) {
                trimmed.push(load);
            }
            continue;
        };
        let start = if is_vacated(whole.start..first.start) { first.start } else { whole.start };
        let end = if is_vacated(last.end..whole.end) { last.end } else { whole.end };
        trimmed.push(over(&load, start..end));
        let gaps = used.windows(2).map(|pair| pair[0].end..pair[1].start);
        cuts.extend(gaps.filter(|gap| gap.end >= gap.start + page && is_vacated(gap.clone())));
    }

    let is_program = file.header.e_type.get(LE) == elf::ET_EXEC
        || file.segments.iter().any(|segment| segment.kind == elf::PT_INTERP);
    let limit = if is_program { MAX_PROGRAM_SEGMENTS } else { MAX_SEGMENTS };
    cuts.sort_by_key(|gap| Reverse(gap.end - gap.start));
    cuts.truncate(max_cuts.min(limit.saturating_sub(file.segments.len())));
    cuts.sort_by_key(|gap| gap.start);

    let mut loads = Vec::new();
    for mut load in trimmed {
        for gap in &cuts {
            let whole = load.addresses();
            if whole.start < gap.start && gap.end < whole.end {
                loads.push(over(&load, whole.start..gap.start));
                load = over(&load, gap.end..whole.end);
            }
        }
        loads.push(load);
    }
    loads
}

fn table(file: &ElfLayout, plan: &Plan) -> Vec<Segment> {
    let (mut table, mut loads) = (Vec::new(), plan.loads.clone());
    for segment in &file.segments {
        let sections = file.sections.iter().enumerate().filter(|(_, section)| {
            section.has(elf::SHF_ALLOC) && overlap(&section.addresses(), &segment.addresses())
        });
        let mut spans: Vec<_> = sections.filter_map(|(index, _)| plan.span(index)).collect();
        match segment.kind {
            elf::PT_LOAD => table.append(&mut loads),
            // Notes follow one another without a gap, so those that have parted need a segment each.
            elf::PT_NOTE if !spans.is_empty() => {
                let alignment = segment.alignment.max(1);
                spans.sort_by_key(|span| span.start);
                for run in spans.chunk_by(|a, b| a.end.next_multiple_of(alignment) == b.start) {
                    table.push(plan.over(segment, run[0].start..run[run.len() - 1].end));
                }
            }
            elf::PT_INTERP | elf::PT_DYNAMIC | elf::PT_GNU_PROPERTY if spans.len() == 1 => {
                table.push(plan.over(segment, spans[0].clone()));
            }
            _ if segment.memory_size == 0 && segment.address == 0 => table.push(*segment),
            _ => table.push(Segment { offset: plan.offset(segment.address), ..*segment }),
        }
    }
    let start = plan.loads[0].address + size_of::<Header>() as u64;
    let addresses = start..start + table.len() as u64 * HEADER_BYTES;
    for segment in table.iter_mut().filter(|segment| segment.kind == elf::PT_PHDR) {
        *segment = plan.over(segment, addresses.clone());
    }
    table
}
