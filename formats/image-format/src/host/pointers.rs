//! The pointers that relocations write, found by place. A large library has hundreds of
//! thousands, and reading its images asks for nearly all of them.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::Rela64;

#[derive(Default)]
pub(super) struct Pointers<'a> {
    /// Ascending by place; the addend is the pointer's value.
    all: Cow<'a, [Rela64<LE>]>,
    /// The places are cut into buckets of `1 << shift` bytes from `lowest` on.
    lowest: u64,
    shift: u32,
    /// Where each bucket starts in `all`, and where the last ends.
    starts: Vec<usize>,
}

pub(super) fn place(relocation: &Rela64<LE>) -> u64 {
    relocation.r_offset.get(LE)
}

impl<'a> Pointers<'a> {
    pub fn new(mut all: Cow<'a, [Rela64<LE>]>) -> Self {
        /// On average, and at the least.
        const PER_BUCKET: u64 = 2;
        if !all.is_sorted_by_key(place) {
            all.to_mut().sort_by_key(place);
        }
        let (Some(lowest), Some(highest)) = (all.first().map(place), all.last().map(place)) else {
            return Self::default();
        };
        let width = ((highest - lowest) / all.len() as u64).saturating_mul(PER_BUCKET);
        let shift = (width.max(1).ilog2() + 1).min(u64::BITS - 1);
        let bucket = |item| ((place(item) - lowest) >> shift) as usize;
        let mut starts = vec![0; ((highest - lowest) >> shift) as usize + 2];
        all.iter().for_each(|item| starts[bucket(item) + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        Self { all, lowest, shift, starts }
    }

    pub fn at(&self, address: u64) -> Option<u64> {
        let bucket = usize::try_from(address.checked_sub(self.lowest)? >> self.shift).ok()?;
        let &[start, end] = self.starts.get(bucket..)?.first_chunk()?;
        let near = &self.all[start..end];
        let found = near.get(near.partition_point(|item| place(item) < address))?;
        (place(found) == address).then(|| found.r_addend.get(LE) as u64)
    }

    pub fn any_within(&self, start: u64, length: u64) -> bool {
        let next = self.all.get(self.all.partition_point(|item| place(item) < start));
        next.is_some_and(|item| place(item) - start < length)
    }
}
