//! Adds SYCL images to a linked file. A descriptor that gains some is led to a new, longer list of
//! records, and the new records share all that they can with those of the images that they stem from.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;

use fatlink_image_format::layout::{
    EntryLayout, ImageFormat, POINTER_BYTES, descriptor, image, property, property_set,
};
use fatlink_image_format::{CpuIsa, Image, PropertySet, PropertySets, PropertyValue};
use rustc_hash::FxHashMap;

use super::cpu_guard;
use super::editor::{Editor, Pointers, Word};
use super::records::pointer_fields;
use super::regions::{self, Places};
use crate::code::{Blob, BlobId};
use crate::error::{Result, unsafe_layout};
use crate::host::record_layout;

const TABLE_SECTION: &str = ".data.fatlink";
const GUARD_SECTION: &str = ".text.fatlink";
const WORD: u64 = POINTER_BYTES as u64;
const NULL: Word = Word::Number(0);

pub struct Addition {
    /// The image whose kernels and options it has, and whose descriptor lists it, after all others.
    pub model: usize,
    pub target: &'static str,
    pub blob: BlobId,
    pub format: ImageFormat,
    pub properties: PropertySets,
    /// The instruction set without which a processor is not to see it.
    pub guard: Option<CpuIsa>,
}

/// `additions` are in the order of their models. The blobs in `places` are in the file already.
pub fn add_images<'a>(
    editor: &mut Editor<'_, 'a>,
    images: &[Image],
    additions: &[Addition],
    blobs: &[Blob<'a>],
    mut places: Places,
) -> Result<()> {
    if additions.is_empty() {
        return Ok(());
    }

    let wanted = additions.iter().map(|addition| (addition.target.to_owned(), addition.blob));
    regions::append(editor, wanted, blobs, &mut places);

    let mut table = Table {
        start: editor.next_table(),
        words: Vec::new(),
        texts: FxHashMap::default(),
        guarded: BTreeMap::new(),
    };
    let descriptor_of = |image: &Image| image.sycl().descriptor_offset;
    let mut rest = additions;
    for old in images.chunk_by(|a, b| descriptor_of(a) == descriptor_of(b)) {
        let (offset, pointers) = (descriptor_of(&old[0]), &mut editor.pointers);
        let own = rest.iter().take_while(|own| descriptor_of(&images[own.model]) == offset).count();
        let own = rest.split_off(..own).unwrap_or_default();
        if own.is_empty() {
            continue;
        }
        let Ok(count) = u16::try_from(old.len() + own.len()) else {
            return unsafe_layout(format!(
                "a descriptor can list only {} images",
                descriptor::MAX_IMAGES
            ));
        };
        let mut list: Vec<_> = old.iter().flat_map(|image| record(pointers, image)).collect();
        for addition in own {
            let code = places[&addition.blob].clone();
            list.extend(table.derived(pointers, &images[addition.model], addition, code));
        }
        old.iter().for_each(|image| retire(pointers, image));
        pointers.set(offset + descriptor::IMAGES as u64, table.push(&list));
        super::records::set_image_count(pointers, offset, count);
    }
    let unread = table.push(&[NULL]);
    editor.append_table(TABLE_SECTION, &table.words);
    for (isa, target) in table.guarded {
        let Some(code) = cpu_guard::code(isa, editor.next_code(), target) else {
            return unsafe_layout("the new records are too large");
        };
        editor.append_resolver(GUARD_SECTION, code, cpu_guard::ENTRY, unread)?;
    }
    Ok(())
}

fn pointer(address: u64) -> Word {
    if address == 0 { NULL } else { Word::Address(address) }
}

fn record(pointers: &Pointers, image: &Image) -> Vec<Word> {
    let (start, layout) = (image.record_offset, record_layout(pointers.file, image));
    let fields = pointer_fields(layout).map(|field| pointer(pointers.current(start + field)));
    [Word::Number(pointers.current(start))].into_iter().chain(fields).collect()
}

/// An old record must not lead to code any more, or a later edit would take it for host data.
fn retire(pointers: &mut Pointers, image: &Image) {
    let (start, layout) = (image.record_offset, record_layout(pointers.file, image));
    let itself = pointers.file.address_of(start).unwrap_or_default();
    for slot in pointer_fields(layout).map(|field| start + field) {
        pointers.set(slot, if pointers.is_relocated(slot) { itself } else { 0 });
    }
}

struct Table {
    start: u64,
    words: Vec<Word>,
    texts: FxHashMap<Vec<u8>, u64>,
    /// For each guard, the target string that it alone may overwrite.
    guarded: BTreeMap<CpuIsa, u64>,
}

impl Table {
    /// Returns their address.
    fn push(&mut self, words: &[Word]) -> u64 {
        self.words.extend(words);
        self.start + (self.words.len() - words.len()) as u64 * WORD
    }

    fn range(&mut self, words: &[Word]) -> [Word; 2] {
        if words.is_empty() {
            return [NULL; 2];
        }
        let start = self.push(words);
        [start, start + words.len() as u64 * WORD].map(Word::Address)
    }

    /// A NUL follows them.
    fn push_bytes(&mut self, bytes: &[u8]) -> u64 {
        let mut padded = bytes.to_vec();
        padded.resize((bytes.len() + 1).next_multiple_of(POINTER_BYTES), 0);
        let words = padded.as_chunks().0.iter().map(|word| Word::Number(u64::from_le_bytes(*word)));
        self.push(&Vec::from_iter(words))
    }

    /// As [`Self::push_bytes`], but equal bytes are kept once.
    fn bytes(&mut self, bytes: &[u8]) -> Word {
        if !self.texts.contains_key(bytes) {
            let address = self.push_bytes(bytes);
            self.texts.insert(bytes.into(), address);
        }
        Word::Address(self.texts[bytes])
    }

    fn target(&mut self, addition: &Addition) -> Word {
        let target = addition.target.as_bytes();
        let Some(isa) = addition.guard else { return self.bytes(target) };
        if !self.guarded.contains_key(&isa) {
            let address = self.push_bytes(target);
            self.guarded.insert(isa, address);
        }
        Word::Address(self.guarded[&isa])
    }

    fn derived(
        &mut self,
        pointers: &Pointers,
        model: &Image,
        addition: &Addition,
        code: Range<u64>,
    ) -> Vec<Word> {
        let (mut words, layout) = (record(pointers, model), record_layout(pointers.file, model));
        let mut set = |field: usize, values: &[Word]| {
            words[field / POINTER_BYTES..][..values.len()].copy_from_slice(values);
        };
        let mut head = pointers.current(model.record_offset).to_le_bytes();
        head[image::FORMAT] = addition.format as u8;
        set(0, &[Word::Number(u64::from_le_bytes(head))]);
        set(image::TARGET, &[self.target(addition)]);
        set(layout.code, &[code.start, code.end].map(Word::Address));
        if model.kernels().count() < model.entries.len() {
            set(layout.entries, &self.entries(model));
        }
        let list = model.record_offset + layout.property_sets as u64;
        let (old, values) = (sets_at(pointers, list), model.properties());
        let mut sets = Vec::new();
        for (name, properties) in addition.properties.iter() {
            let is_same = values.set(name) == Some(properties);
            let mut same = old.iter().filter(|(own, _)| is_same && *own == name.as_bytes());
            match (same.next(), same.next()) {
                (Some((_, record)), None) => sets.extend(record),
                _ => sets.extend(self.property_set(name, properties)),
            }
        }
        set(layout.property_sets, &self.range(&sets));
        words
    }

    /// Only the kernels.
    fn entries(&mut self, model: &Image) -> [Word; 2] {
        let mut list = Vec::new();
        for kernel in model.kernels() {
            let mut entry = [NULL; EntryLayout::CLASSIC.bytes / POINTER_BYTES];
            entry[EntryLayout::CLASSIC.name / POINTER_BYTES] = self.bytes(kernel.as_bytes());
            list.extend(entry);
        }
        self.range(&list)
    }

    fn property_set(&mut self, name: &str, properties: &PropertySet) -> [Word; 3] {
        let mut list = Vec::new();
        for (key, value) in properties {
            let (value, kind, size) = match value {
                PropertyValue::U32(number) => (NULL, property::TYPE_U32, u64::from(*number)),
                PropertyValue::Bytes(array) => {
                    let stored = array.to_stored();
                    (self.bytes(&stored), property::TYPE_BYTE_ARRAY, stored.len() as u64)
                }
            };
            list.extend([
                self.bytes(key.as_bytes()),
                value,
                Word::Number(kind.into()),
                Word::Number(size),
            ]);
        }
        let [begin, end] = self.range(&list);
        [self.bytes(name.as_bytes()), begin, end]
    }
}

/// The name and the record of each property set in the range at offset `list`.
fn sets_at<'a>(pointers: &Pointers<'_, 'a>, list: u64) -> Vec<(&'a [u8], [Word; 3])> {
    let file = pointers.file;
    let read = |address: u64| {
        let record = file.offset_of(address)?;
        let name = file.offset_of(pointers.get(record + property_set::NAME as u64))?;
        let name = CStr::from_bytes_until_nul(&file.bytes[name as usize..]).ok()?;
        Some((name.to_bytes(), [0, 1, 2].map(|field| pointer(pointers.get(record + field * WORD)))))
    };
    (pointers.get(list)..pointers.get(list + WORD))
        .step_by(property_set::BYTES)
        .filter_map(read)
        .collect()
}
