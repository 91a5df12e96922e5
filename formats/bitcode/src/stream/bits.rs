//! Reading single fields. Past the end come zeros, so callers check once for each record.

#[derive(Clone, Copy)]
pub struct BitReader<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) position: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::at(bytes, 0)
    }

    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn overran(&self) -> bool {
        self.position > self.bytes.len() * 8
    }

    pub fn bits_left(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    /// At least 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let byte = self.position / 8;
        let word = match self.bytes.get(byte..byte + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("eight bytes")),
            None => self.last_word(),
        };
        word >> (self.position % 8)
    }

    #[cold]
    fn last_word(self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    /// `width` is at most 32.
    #[inline(always)]
    pub fn fixed(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.position += width as usize;
        value
    }

    /// `width` is from 2 to 32.
    #[inline(always)]
    pub fn vbr(&mut self, width: u32) -> u64 {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width);
            value |= (chunk & (more - 1)).wrapping_shl(shift);
            if chunk & more == 0 {
                return value;
            }
            shift = shift.wrapping_add(width - 1);
        }
    }

    /// Appends `count` results of `vbr(6)`, loading a word for several at a time.
    #[inline(always)]
    pub fn vbr6_list(&mut self, count: usize, numbers: &mut Vec<u64>) {
        const CHUNKS_IN_WORD: u32 = 9;
        let (mut word, mut chunks_left) = (0, 0);
        let mut chunk = || {
            if chunks_left == 0 {
                (word, chunks_left) = (self.peek(), CHUNKS_IN_WORD);
            }
            let chunk = word & 0x3f;
            (word, chunks_left) = (word >> 6, chunks_left - 1);
            self.position += 6;
            chunk
        };
        for _ in 0..count {
            let mut last = chunk();
            let (mut value, mut shift) = (last & 0x1f, 0_u32);
            while last & 0x20 != 0 {
                (last, shift) = (chunk(), shift.wrapping_add(5));
                value |= (last & 0x1f).wrapping_shl(shift);
            }
            numbers.push(value);
        }
    }

    pub(super) fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }
}
