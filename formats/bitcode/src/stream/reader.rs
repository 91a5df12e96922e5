//! Turns a bitstream into blocks and records, expanding abbreviations.

use super::*;
use crate::codes::block;
use crate::{Error, Result};

/// LLVM's own abbreviations have at most a dozen fields.
const MAX_ABBREVIATION_FIELDS: u64 = 64;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
const SET_BLOCK_ID: u8 = 1;
const CUT: &str = "the file ends early";

#[derive(Clone, Copy)]
enum Scalar {
    Literal(u64),
    Fixed(u32),
    Vbr(u32),
    Char6,
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Scalar),
    Blob,
}

struct Abbreviation {
    code: Scalar,
    fields: Vec<Scalar>,
    tail: Tail,
}

/// A block that has been entered. The caller keeps it, so the reader needs no stack.
pub struct Block {
    pub id: u8,
    pub width: u32,
    /// In bits: where its id and width end, where its contents start, and where they end.
    pub header_end: usize,
    pub start: usize,
    pub end: usize,
    /// How many of the stream's abbreviations for this kind of block existed on entry.
    inherited: usize,
    own: Vec<Abbreviation>,
}

pub enum Entry {
    /// The operands are in [`StreamReader::operands`] and [`StreamReader::blob`].
    Record(u8),
    Block(Block),
}

pub struct StreamReader<'a> {
    bits: BitReader<'a>,
    /// By block id.
    shared: Vec<Vec<Abbreviation>>,
    /// Abbreviations can make many operands from few bits; this bounds the total.
    operands_left: usize,
    pub operands: Vec<u64>,
    pub blob: &'a [u8],
    /// The bit at which the length of the last blob ends.
    pub blob_length_end: usize,
}

impl<'a> StreamReader<'a> {
    /// Starts after the four magic bytes.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bits: BitReader { bytes, position: 32 },
            shared: (0..=u8::MAX).map(|_| Vec::new()).collect(),
            operands_left: bytes.len() * 4 + 65536,
            operands: Vec::new(),
            blob: &[],
            blob_length_end: 0,
        }
    }

    pub fn byte_offset(&self) -> usize {
        (self.bits.position / 8).min(self.bits.bytes.len())
    }

    pub fn position(&self) -> usize {
        self.bits.position
    }

    /// The strings of the last record, whose blob holds their lengths as a bitstream, then their text.
    pub fn metadata_strings(&self, mut each: impl FnMut(&'a [u8])) -> Result<()> {
        let bad = || Error::damaged("metadata strings do not fit their record");
        let [count, text_at] = self.operands[..] else { return Err(bad()) };
        let (lengths, mut text) = self.blob.split_at_checked(text_at as usize).ok_or_else(bad)?;
        let mut lengths = BitReader::new(lengths);
        for _ in 0..count {
            let string = text.split_off(..lengths.vbr(6) as usize).ok_or_else(bad)?;
            if lengths.overran() {
                return Err(bad());
            }
            each(string);
        }
        Ok(())
    }

    pub fn next_top_level(&mut self) -> Result<Option<Block>> {
        // Archives and sections pad their members.
        if self.bits.bytes[self.byte_offset()..].iter().all(|&byte| matches!(byte, 0 | b'\n')) {
            return Ok(None);
        }
        match self.bits.fixed(TOP_LEVEL_WIDTH) {
            ENTER_BLOCK => self.enter().map(Some),
            _ => Err(Error::damaged("expected a block")),
        }
    }

    /// `None` at the end of the block.
    #[inline(always)]
    pub fn next(&mut self, block: &mut Block) -> Result<Option<Entry>> {
        loop {
            match self.bits.fixed(block.width) {
                END_BLOCK => return self.leave(block).map(|()| None),
                ENTER_BLOCK => return self.enter().map(|inner| Some(Entry::Block(inner))),
                DEFINE_ABBREVIATION => block.own.push(self.abbreviation()?),
                id => return self.record(block, id).map(|code| Some(Entry::Record(code))),
            }
        }
    }

    /// For blocks that hold no blocks.
    #[inline(always)]
    pub fn next_record(&mut self, block: &mut Block) -> Result<Option<u8>> {
        match self.next(block)? {
            Some(Entry::Block(_)) => Err(Error::damaged("a block where a record belongs")),
            Some(Entry::Record(code)) => Ok(Some(code)),
            None => Ok(None),
        }
    }

    /// Counts work that the file asks for against its size.
    #[inline]
    pub fn charge(&mut self, operands: usize) -> Result<()> {
        let left = self.operands_left.checked_sub(operands);
        self.operands_left =
            left.ok_or_else(|| Error::damaged("more operands than the file can hold"))?;
        Ok(())
    }

    pub fn skip(&mut self, block: Block) {
        self.bits.position = block.end;
    }

    /// Reads the block that defines abbreviations for other blocks.
    pub fn read_block_info(&mut self, info: Block) -> Result<()> {
        debug_assert_eq!(info.id, block::INFO);
        let mut subject = None;
        loop {
            match self.bits.fixed(info.width) {
                END_BLOCK => return self.leave(&info),
                ENTER_BLOCK => return Err(Error::damaged("a block where a record belongs")),
                DEFINE_ABBREVIATION => {
                    let abbreviation = self.abbreviation()?;
                    let list = subject.and_then(|id| self.shared.get_mut(id as usize));
                    list.ok_or_else(|| Error::damaged("an abbreviation for no block"))?
                        .push(abbreviation);
                }
                id => {
                    if self.record(&info, id)? == SET_BLOCK_ID {
                        subject = self.operands.first().copied();
                    }
                }
            }
        }
    }

    fn enter(&mut self) -> Result<Block> {
        let (id, width) = (self.bits.vbr(8), self.bits.vbr(4));
        let header_end = self.bits.position;
        self.bits.align();
        let length = self.bits.fixed(32) as usize * 32;
        if self.bits.overran() || length > self.bits.bits_left() {
            return Err(Error::damaged("the file ends before the block that starts here does"));
        }
        if !(2..=32).contains(&width) {
            return Err(Error::damaged("a block's abbreviation width is out of range"));
        }
        let id = u8::try_from(id).map_err(|_| Error::unsupported(format!("unknown block {id}")))?;
        let inherited = self.shared[usize::from(id)].len();
        Ok(Block {
            id,
            width: width as u32,
            header_end,
            start: self.bits.position,
            end: self.bits.position + length,
            inherited,
            own: Vec::new(),
        })
    }

    fn leave(&mut self, block: &Block) -> Result<()> {
        self.bits.align();
        if self.bits.position != block.end {
            return Err(Error::damaged("a block does not end where its header says"));
        }
        Ok(())
    }

    fn abbreviation(&mut self) -> Result<Abbreviation> {
        let bad = || Error::damaged("an impossible abbreviation");
        let count = self.bits.vbr(5);
        if count > MAX_ABBREVIATION_FIELDS {
            return Err(bad());
        }
        let (mut fields, mut tail) = (Vec::new(), Tail::None);
        let mut array_follows = false;
        for left in (0..count).rev() {
            let field = if self.bits.fixed(1) == 1 {
                Scalar::Literal(self.bits.vbr(8))
            } else {
                match self.bits.fixed(3) {
                    kind @ (encoding::FIXED | encoding::VBR) => match (kind, self.bits.vbr(5)) {
                        (_, 0) => Scalar::Literal(0),
                        (encoding::FIXED, width @ 1..=32) => Scalar::Fixed(width as u32),
                        (encoding::VBR, width @ 2..=32) => Scalar::Vbr(width as u32),
                        _ => return Err(bad()),
                    },
                    encoding::CHAR6 => Scalar::Char6,
                    encoding::ARRAY if left == 1 => {
                        array_follows = true;
                        continue;
                    }
                    encoding::BLOB if left == 0 && !array_follows => {
                        tail = Tail::Blob;
                        continue;
                    }
                    _ => return Err(bad()),
                }
            };
            if array_follows {
                tail = Tail::Array(field);
            } else {
                fields.push(field);
            }
        }
        if fields.is_empty() {
            return Err(bad());
        }
        Ok(Abbreviation { code: fields.remove(0), fields, tail })
    }

    #[inline(always)]
    fn record(&mut self, block: &Block, id: u64) -> Result<u8> {
        // A copy stays in registers; the field would be stored after every operand.
        let mut bits = self.bits;
        let code = self.fields(&mut bits, block, id);
        self.bits.position = bits.position;
        let code = code?;
        if bits.position > block.end {
            return Err(Error::damaged("a record runs past the end of its block"));
        }
        self.charge(self.operands.len() + 1)?;
        u8::try_from(code).map_err(|_| Error::unsupported(format!("unknown record {code}")))
    }

    /// Returns the record's code.
    #[inline(always)]
    fn fields(&mut self, bits: &mut BitReader<'a>, block: &Block, id: u64) -> Result<u64> {
        let operands = &mut self.operands;
        operands.clear();
        self.blob = &[];
        let code;
        if id == UNABBREVIATED {
            code = bits.vbr(6);
            let count = length(bits, self.operands_left)?;
            bits.vbr6_list(count, operands);
        } else {
            let index = (id - FIRST_ABBREVIATION) as usize;
            let abbreviation = match index.checked_sub(block.inherited) {
                None => &self.shared[usize::from(block.id)][index],
                Some(own) => {
                    block.own.get(own).ok_or_else(|| Error::damaged("an undefined abbreviation"))?
                }
            };
            code = scalar(bits, abbreviation.code);
            for &field in &abbreviation.fields {
                operands.push(scalar(bits, field));
            }
            match abbreviation.tail {
                Tail::None => {}
                Tail::Array(element) => {
                    let count = length(bits, self.operands_left)?;
                    bits.position = array(*bits, element, count, operands);
                }
                Tail::Blob => {
                    let size = length(bits, usize::MAX)?;
                    self.blob_length_end = bits.position;
                    bits.align();
                    let start = bits.position / 8;
                    self.blob =
                        bits.bytes.get(start..start + size).ok_or_else(|| Error::damaged(CUT))?;
                    bits.position += size * 8;
                    bits.align();
                }
            }
        }
        Ok(code)
    }
}

#[inline(always)]
fn length(bits: &mut BitReader, most: usize) -> Result<usize> {
    let length = bits.vbr(6) as usize;
    if length > bits.bits_left().min(most) {
        return Err(Error::damaged("a record is longer than the file"));
    }
    Ok(length)
}

/// Returns the position after it. Text gets loops of its own, with no choice in them.
#[inline(never)]
fn array(mut bits: BitReader, element: Scalar, count: usize, operands: &mut Vec<u64>) -> usize {
    let start = operands.len();
    operands.resize(start + count, 0);
    let slots = operands[start..].iter_mut();
    match element {
        Scalar::Char6 => slots.for_each(|slot| *slot = scalar(&mut bits, Scalar::Char6)),
        Scalar::Fixed(width) => slots.for_each(|slot| *slot = bits.fixed(width)),
        _ => slots.for_each(|slot| *slot = scalar(&mut bits, element)),
    }
    bits.position
}

#[inline(always)]
fn scalar(bits: &mut BitReader, field: Scalar) -> u64 {
    match field {
        Scalar::Literal(value) => value,
        Scalar::Fixed(width) => bits.fixed(width),
        Scalar::Vbr(width) => bits.vbr(width),
        Scalar::Char6 => CHAR6[bits.fixed(6) as usize].into(),
    }
}
