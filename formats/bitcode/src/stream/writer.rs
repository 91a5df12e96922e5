//! Writes blocks and records.
//!
//! Most records are unabbreviated: that costs a few more bits and saves choosing an abbreviation
//! for each. Text and blobs have one abbreviation each, defined in a block on first use.

use super::*;
use crate::codes::MAGIC;

/// Enough for the four built-in ids and our two abbreviations.
const WIDTH: u32 = 3;

#[derive(Default)]
struct OpenBlock {
    length_at: usize,
    text_abbreviation: Option<u64>,
    abbreviations: u64,
}

#[derive(Default)]
pub struct StreamWriter {
    bytes: Vec<u8>,
    pending: u64,
    pending_bits: u32,
    open: Vec<OpenBlock>,
}

impl StreamWriter {
    pub fn start_file(&mut self) {
        self.bytes.clear();
        self.bytes.extend(MAGIC);
    }

    pub fn finish(&mut self) -> &[u8] {
        self.align();
        &self.bytes
    }

    /// `width` is at most 32.
    #[inline(always)]
    pub fn fixed(&mut self, value: u64, width: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += width;
        if self.pending_bits >= 32 {
            self.bytes.extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_bits -= 32;
        }
    }

    /// [`Self::vbr`] in chunks of six bits, with no loop for the usual sizes.
    #[inline(always)]
    pub fn vbr6(&mut self, value: u64) {
        if value < 1 << 5 {
            self.fixed(value, 6);
        } else if value < 1 << 15 {
            let chunks = value & 0x1f | 0x20 | (value & 0x3e0) << 1 | (value & 0x7c00) << 2;
            let has_third = value >= 1 << 10;
            self.fixed(chunks | u64::from(has_third) << 11, if has_third { 18 } else { 12 });
        } else {
            self.vbr(value, 6);
        }
    }

    #[inline(always)]
    pub fn vbr(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    /// Appends the bits of another stream.
    pub fn copy(&mut self, bytes: &[u8], bits: std::ops::Range<usize>) {
        let mut reader = BitReader::at(bytes, bits.start);
        while reader.position < bits.end {
            let width = (bits.end - reader.position).min(32) as u32;
            self.fixed(reader.fixed(width), width);
        }
    }

    /// The whole words written so far.
    pub fn words(&self) -> usize {
        self.bytes.len() / 4
    }

    pub fn set_word(&mut self, index: usize, value: u32) {
        self.bytes[4 * index..][..4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn align(&mut self) {
        if self.pending_bits > 0 {
            self.fixed(0, 32 - self.pending_bits);
        }
    }

    pub fn enter(&mut self, id: u8) {
        self.fixed(ENTER_BLOCK, if self.open.is_empty() { TOP_LEVEL_WIDTH } else { WIDTH });
        self.vbr(id.into(), 8);
        self.vbr(WIDTH.into(), 4);
        self.align();
        self.open.push(OpenBlock { length_at: self.bytes.len(), ..OpenBlock::default() });
        self.fixed(0, 32);
    }

    pub fn leave(&mut self) {
        self.fixed(END_BLOCK, WIDTH);
        self.align();
        let at = self.open.pop().expect("a block is open").length_at;
        self.set_word(at / 4, (self.words() - at / 4 - 1) as u32);
    }

    #[inline]
    pub fn record(
        &mut self,
        code: u8,
        operands: impl IntoIterator<Item = u64, IntoIter: ExactSizeIterator>,
    ) {
        let operands = operands.into_iter();
        self.start_record(code, operands.len());
        operands.for_each(|operand| self.vbr6(operand));
    }

    /// `count` calls of [`Self::vbr6`] follow.
    #[inline(always)]
    pub fn start_record(&mut self, code: u8, count: usize) {
        let (code, count) = (u64::from(code), count as u64);
        if code | count < 1 << 5 {
            return self.fixed(UNABBREVIATED | (code | count << 6) << WIDTH, WIDTH + 12);
        }
        self.fixed(UNABBREVIATED, WIDTH);
        self.vbr6(code);
        self.vbr6(count);
    }

    /// Any record, in a form that takes eight bits for an ASCII character instead of twelve.
    /// `count` calls of [`Self::vbr8`] follow, or as many bytes for [`Self::text`].
    pub fn start_wordy_record(&mut self, code: u8, count: usize) {
        let known = self.innermost().text_abbreviation;
        let id = known.unwrap_or_else(|| {
            self.define(&[
                (encoding::FIXED, Some(8)),
                (encoding::ARRAY, None),
                (encoding::VBR, Some(8)),
            ])
        });
        self.innermost().text_abbreviation = Some(id);
        self.fixed(id | u64::from(code) << WIDTH, WIDTH + 8);
        self.vbr(count as u64, 6);
    }

    #[inline(always)]
    pub fn vbr8(&mut self, value: u64) {
        self.vbr(value, 8);
    }

    /// [`Self::vbr8`] of each byte. An ASCII character is its own encoding.
    pub fn text(&mut self, text: &[u8]) {
        let (words, rest) = if text.is_ascii() { text.as_chunks() } else { (&[][..], text) };
        words.iter().for_each(|&word| self.fixed(u32::from_le_bytes(word).into(), 32));
        rest.iter().for_each(|&byte| self.vbr8(byte.into()));
    }

    pub fn text_record(&mut self, code: u8, numbers: &[u64], text: &[u8]) {
        self.start_wordy_record(code, numbers.len() + text.len());
        numbers.iter().for_each(|&number| self.vbr8(number));
        self.text(text);
    }

    /// At most one for each block.
    pub fn blob_record<'a>(
        &mut self,
        code: u8,
        numbers: &[u64],
        parts: impl Iterator<Item = &'a [u8]> + Clone,
    ) {
        let mut fields = vec![(encoding::VBR, Some(6)); numbers.len() + 1];
        fields.push((encoding::BLOB, None));
        let id = self.define(&fields);
        self.fixed(id, WIDTH);
        self.vbr(code.into(), 6);
        numbers.iter().for_each(|&number| self.vbr(number, 6));
        self.vbr(parts.clone().map(|part| part.len() as u64).sum(), 6);
        self.align();
        parts.for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn innermost(&mut self) -> &mut OpenBlock {
        self.open.last_mut().expect("a block is open")
    }

    fn define(&mut self, fields: &[(u64, Option<u64>)]) -> u64 {
        self.fixed(DEFINE_ABBREVIATION, WIDTH);
        self.vbr(fields.len() as u64, 5);
        for &(encoding, width) in fields {
            self.fixed(encoding << 1, 4);
            if let Some(width) = width {
                self.vbr(width, 5);
            }
        }
        let block = self.innermost();
        block.abbreviations += 1;
        FIRST_ABBREVIATION + block.abbreviations - 1
    }
}
