//! From a kernel's name to its images, touching as little memory as can be.

use std::hash::BuildHasher;

use fatlink_image_format::Image;
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The kernels that lie in the same images. They get the same answers, so they share them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupId(pub u32);

#[derive(Default)]
pub struct KernelIndex {
    /// Where each kernel's record starts.
    table: HashTable<usize>,
    /// For each kernel its group, the length of its name, and the name, side by side.
    records: Vec<u8>,
    /// The indices of each group's images.
    groups: Vec<Box<[u32]>>,
}

#[inline]
fn hash(name: &[u8]) -> u64 {
    FxBuildHasher.hash_one(name)
}

#[inline]
fn record(records: &[u8], start: usize) -> Option<(&[u8], GroupId)> {
    let (group, rest) = records.get(start..)?.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    Some((rest.get(..usize::from_ne_bytes(*length))?, GroupId(u32::from_ne_bytes(*group))))
}

impl KernelIndex {
    pub fn new(images: &[Image]) -> Self {
        // Names are long, so growing the map, which hashes them again, would cost more than filling it.
        let entries = images.iter().map(|image| image.entries.len()).sum();
        let mut positions = FxHashMap::with_capacity_and_hasher(entries, FxBuildHasher);
        let mut holders = Vec::<(&str, Vec<u32>)>::new();
        for (index, image) in (0..).zip(images) {
            for kernel in image.kernels() {
                let position = *positions.entry(&**kernel).or_insert(holders.len());
                if position == holders.len() {
                    holders.push((kernel, Vec::new()));
                }
                if holders[position].1.last() != Some(&index) {
                    holders[position].1.push(index);
                }
            }
        }
        let mut index = Self { table: HashTable::with_capacity(holders.len()), ..Self::default() };
        let mut ids = FxHashMap::default();
        for (kernel, images) in &holders {
            let group = *ids.entry(images).or_insert_with(|| {
                index.groups.push(images.as_slice().into());
                GroupId(index.groups.len() as u32 - 1)
            });
            index.insert(kernel.as_bytes(), group);
        }
        index
    }

    fn insert(&mut self, name: &[u8], group: GroupId) {
        let start = self.records.len();
        for part in [&group.0.to_ne_bytes()[..], &name.len().to_ne_bytes(), name] {
            self.records.extend_from_slice(part);
        }
        let rehash = |&start: &usize| record(&self.records, start).map_or(0, |entry| hash(entry.0));
        self.table.insert_unique(hash(name), start, rehash);
    }

    #[inline]
    pub fn group_of(&self, kernel: &str) -> Option<GroupId> {
        let name = kernel.as_bytes();
        let is_named =
            |&start: &usize| record(&self.records, start).is_some_and(|entry| entry.0 == name);
        Some(record(&self.records, *self.table.find(hash(name), is_named)?)?.1)
    }

    /// In the order of the images that first list them.
    pub fn iter(&self) -> impl Iterator<Item = (&str, GroupId)> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let (name, group) = record(&self.records, start)?;
            start += size_of::<u32>() + size_of::<usize>() + name.len();
            Some((str::from_utf8(name).ok()?, group))
        })
    }

    /// Each group with its kernels.
    pub fn by_group(&self) -> impl Iterator<Item = (GroupId, Vec<&str>)> {
        let mut kernels = vec![Vec::new(); self.groups.len()];
        self.iter().for_each(|(name, group)| kernels[group.0 as usize].push(name));
        (0..).map(GroupId).zip(kernels)
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn images_in(&self, group: GroupId) -> &[u32] {
        &self.groups[group.0 as usize]
    }
}
