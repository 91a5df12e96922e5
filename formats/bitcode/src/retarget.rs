//! Makes, from a compiler's output for one target, the bytes that it would write for another one
//! that differs only in its triple and in the command line that the debug info records.
//!
//! The stream is copied bit by bit. The two texts change its length, so what counts words or bytes
//! is mended: the lengths of blocks, the offsets of functions, and the linker's symbol table.

use crate::codes::{MAGIC, block, metadata, module, symtab};
use crate::stream::{BitReader, Block, Entry, StreamReader, StreamWriter};
use crate::{Error, Result};

/// The versions of the linker's symbol table that have the layout below.
const TABLE_VERSIONS: [u32; 2] = [3, 4];
/// The words of its header that hold a string, as an offset and a length.
const TRIPLE_WORD: usize = 11;
const HEADER_STRINGS: [usize; 3] = [1, 13, 15];
/// The header's words with the offset and the count of each list, in the order of the lists:
/// comdats, symbols, uncommon symbols and libraries.
const LISTS: [usize; 4] = [5, 7, 9, 17];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    pub triple: &'a str,
    /// Empty without debug info.
    pub command_line: &'a [u8],
}

/// `file` was written by LLVM for `from`. Anything about it that is not as expected is an error.
pub fn retarget(file: &[u8], from: Target, to: Target) -> Result<Vec<u8>> {
    if !file.starts_with(&MAGIC) {
        return Err(Error::NotBitcode);
    }
    if from == to {
        return Ok(file.to_vec());
    }
    // The module names the place of its functions before the texts that move them.
    let (_, shift) = Splice::new(file, from, to, 0).run()?;
    Ok(Splice::new(file, from, to, shift).run()?.0)
}

struct Splice<'a> {
    file: &'a [u8],
    from: Target<'a>,
    to: Target<'a>,
    reader: StreamReader<'a>,
    writer: StreamWriter,
    /// The bits of `file` before this one have been copied or replaced.
    done: usize,
    /// By how many words functions and their table are expected to move, and how far they did.
    shift: i64,
    seen_shift: Option<i64>,
    has_triple: bool,
    /// Where the linker's symbol table has the triple in the string table.
    triple_at: Option<usize>,
}

impl<'a> Splice<'a> {
    fn new(file: &'a [u8], from: Target<'a>, to: Target<'a>, shift: i64) -> Self {
        let (reader, writer) = (StreamReader::new(file), StreamWriter::default());
        let (seen_shift, triple_at) = (None, None);
        Self {
            file,
            from,
            to,
            reader,
            writer,
            done: 0,
            shift,
            seen_shift,
            has_triple: false,
            triple_at,
        }
    }

    fn run(mut self) -> Result<(Vec<u8>, i64)> {
        while let Some(top) = self.reader.next_top_level()? {
            match top.id {
                block::MODULE | block::SYMTAB | block::STRTAB => self.edit_block(top)?,
                _ => self.copy_block(top)?,
            }
        }
        expect(self.has_triple, "no triple")?;
        Ok((self.writer.finish().to_vec(), self.seen_shift.unwrap_or(0)))
    }

    fn copy_to(&mut self, position: usize) {
        self.writer.copy(self.file, self.done..position);
        self.done = position;
    }

    /// Returns the word that holds the block's length.
    fn enter(&mut self, block: &Block) -> Result<usize> {
        self.copy_to(block.header_end);
        self.writer.align();
        self.done = block.start - 32;
        self.copy_to(block.start);
        if matches!(block.id, block::FUNCTION | block::VALUE_SYMTAB) {
            let shift = self.writer.words() as i64 - (block.start / 32) as i64;
            expect(*self.seen_shift.get_or_insert(shift) == shift, "text among its functions")?;
        }
        Ok(self.writer.words() - 1)
    }

    fn copy_block(&mut self, block: Block) -> Result<()> {
        self.enter(&block)?;
        self.copy_to(block.end);
        if block.id == block::INFO {
            return self.reader.read_block_info(block);
        }
        self.reader.skip(block);
        Ok(())
    }

    fn edit_block(&mut self, mut block: Block) -> Result<()> {
        let length_at = self.enter(&block)?;
        loop {
            let start = self.reader.position();
            self.copy_to(start);
            match self.reader.next(&mut block)? {
                Some(Entry::Block(inner)) => match (block.id, inner.id) {
                    (block::MODULE, block::METADATA | block::VALUE_SYMTAB) => {
                        self.edit_block(inner)?;
                    }
                    _ => self.copy_block(inner)?,
                },
                Some(Entry::Record(code)) => self.edit_record(block.id, code)?,
                None => {
                    expect(self.bits_at(start).fixed(block.width) == 0, "a late abbreviation")?;
                    break;
                }
            }
        }
        self.writer.fixed(0, block.width);
        self.writer.align();
        self.done = block.end;
        self.writer.set_word(length_at, (self.writer.words() - length_at - 1) as u32);
        Ok(())
    }

    fn edit_record(&mut self, block: u8, code: u8) -> Result<()> {
        let last = self.reader.operands.last().copied().unwrap_or(0);
        let moved = last.wrapping_add_signed(self.shift);
        let end = self.reader.position();
        match (block, code) {
            (block::MODULE, module::TRIPLE) => {
                let counted = |text: &str| {
                    Vec::from_iter(
                        [text.len() as u64].into_iter().chain(text.bytes().map(u64::from)),
                    )
                };
                self.has_triple = true;
                self.replace_numbers(end, 6, &counted(self.from.triple), &counted(self.to.triple))
            }
            (block::MODULE, module::VSTOFFSET) => {
                let start = end.saturating_sub(32).max(self.done);
                expect(self.bits_at(start).fixed(32) == last, "an offset of another width")?;
                self.copy_to(start);
                self.writer.fixed(moved & u64::from(u32::MAX), 32);
                self.done = end;
                Ok(())
            }
            (block::MODULE, module::HASH) => Err(Error::unsupported("the module has a hash")),
            (block::VALUE_SYMTAB, symtab::FNENTRY) => {
                self.replace_numbers(end, 8, &[last], &[moved])
            }
            (block::METADATA, metadata::STRINGS)
                if self.from.command_line != self.to.command_line =>
            {
                let (blob, offset) = self.metadata_strings()?;
                self.replace_blob(&[last], &[offset], &blob)
            }
            (block::SYMTAB, _) if self.from.triple != self.to.triple => {
                let table = self.symbol_table().ok_or_else(|| unknown("another symbol table"))?;
                self.replace_blob(&[], &[], &table)
            }
            (block::STRTAB, _) => {
                let Some(at) = self.triple_at else { return Ok(()) };
                let (before, rest) = self.reader.blob.split_at_checked(at).unwrap_or_default();
                let after = rest.strip_prefix(self.from.triple.as_bytes());
                let after = after.ok_or_else(|| unknown("another triple among its strings"))?;
                self.replace_blob(&[], &[], &[before, self.to.triple.as_bytes(), after].concat())
            }
            _ => Ok(()),
        }
    }

    /// The `old` numbers end at bit `end`, in chunks of `width` bits.
    fn replace_numbers(&mut self, end: usize, width: u32, old: &[u64], new: &[u64]) -> Result<()> {
        let start = end.saturating_sub(encoded_bits(old, width)).max(self.done);
        let mut bits = self.bits_at(start);
        expect(old.iter().all(|&number| bits.vbr(width) == number), "a record in another form")?;
        self.copy_to(start);
        new.iter().for_each(|&number| self.writer.vbr(number, width));
        self.done = end;
        Ok(())
    }

    /// Replaces the record's blob, and the `old` operands before it.
    fn replace_blob(&mut self, old: &[u64], new: &[u64], blob: &[u8]) -> Result<()> {
        let [old, new] = [(old, self.reader.blob), (new, blob)]
            .map(|(numbers, blob)| [numbers, &[blob.len() as u64]].concat());
        self.replace_numbers(self.reader.blob_length_end, 6, &old, &new)?;
        self.writer.align();
        self.writer.copy(blob, 0..8 * blob.len());
        self.writer.align();
        self.done = self.reader.position();
        Ok(())
    }

    /// The blob holds the lengths of the strings and, from the offset that is returned, their text.
    fn metadata_strings(&self) -> Result<(Vec<u8>, u64)> {
        let (mut writer, mut text, mut found) = (StreamWriter::default(), Vec::new(), 0);
        self.reader.metadata_strings(|mut string| {
            if string == self.from.command_line {
                (string, found) = (self.to.command_line, found + 1);
            }
            writer.vbr(string.len() as u64, 6);
            text.extend_from_slice(string);
        })?;
        expect(found == 1, "another command line in its debug info")?;
        let lengths = writer.finish();
        Ok(([lengths, &text].concat(), lengths.len() as u64))
    }

    /// The linker's symbol table, with the strings after the triple moved.
    fn symbol_table(&mut self) -> Option<Vec<u8>> {
        let (words, []) = self.reader.blob.as_chunks() else { return None };
        let mut words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();
        let (at, length) = (*words.get(TRIPLE_WORD)?, *words.get(TRIPLE_WORD + 1)?);
        if !TABLE_VERSIONS.contains(&words[0]) || length as usize != self.from.triple.len() {
            return None;
        }
        let mut strings = HEADER_STRINGS.to_vec();
        let mut end = words.len();
        for list in LISTS.into_iter().rev() {
            let (first, count) = (*words.get(list)? as usize / 4, *words.get(list + 1)? as usize);
            let length = std::mem::replace(&mut end, first).checked_sub(first)?;
            if length == 0 && count == 0 {
                continue;
            }
            let size = length.checked_div(count).filter(|size| size * count == length)?;
            let fields = string_fields(list, size)?;
            let items = (0..count).map(|index| first + index * size);
            strings.extend(items.flat_map(|item| fields.iter().map(move |field| item + field)));
        }
        let new_length = self.to.triple.len() as u32;
        for string in strings {
            let offset = words.get_mut(string)?;
            if *offset > at {
                *offset = offset.checked_sub(length)?.checked_add(new_length)?;
            }
        }
        words[TRIPLE_WORD + 1] = new_length;
        self.triple_at = Some(at as usize);
        Some(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    fn bits_at(&self, position: usize) -> BitReader<'a> {
        BitReader::at(self.file, position)
    }
}

/// The words that start a string, in an item of one of the [`LISTS`] that has `size` words.
fn string_fields(list: usize, size: usize) -> Option<&'static [usize]> {
    Some(match (list, size) {
        (5, 3) | (17, 2) => &[0],
        (7, 6) => &[0, 2],
        (9, 6) => &[2, 4],
        // Intel's compiler has one more number before them.
        (9, 7) => &[3, 5],
        _ => return None,
    })
}

fn encoded_bits(numbers: &[u64], width: u32) -> usize {
    let chunks = |number: &u64| (u64::BITS - number.leading_zeros()).div_ceil(width - 1).max(1);
    numbers.iter().map(|number| (chunks(number) * width) as usize).sum()
}

fn unknown(what: &str) -> Error {
    Error::unsupported(format!("the bitcode has {what}"))
}

fn expect(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(unknown(otherwise)) }
}
