//! Kernel names that two files define differently. The SYCL runtime knows kernels by name alone,
//! so in a process that loads both, one file's kernel silently runs in place of the other's.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fatlink_image_format::{Content, embedded_spirv, kernel_code, spirv_fingerprints};

use crate::catalog::{Catalog, Entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// The code cannot be compared kernel by kernel.
    Unknown,
    Different,
}

pub struct SharedKernel<'a> {
    pub name: &'a str,
    /// Indices of the two files.
    pub files: [usize; 2],
    pub likeness: Likeness,
}

/// What one image tells of each kernel in it.
struct Signs {
    bytes: blake3::Hash,
    /// Decisive: it covers all that the kernel reaches.
    spirv: HashMap<String, u64>,
    /// Of the kernel's own machine code, for each architecture; not of its callees or constants.
    native: HashMap<String, Vec<u64>>,
}

struct Comparer<'c, 'a> {
    catalogs: &'c [Catalog<'a>],
    /// By file and image. Made on demand: few images hold a shared name.
    signs: HashMap<(usize, usize), Signs>,
}

/// Every kernel that has code in two of the files.
pub fn shared_kernels<'a>(catalogs: &[Catalog<'a>]) -> Result<Vec<SharedKernel<'a>>> {
    let holders: Vec<_> = catalogs.iter().map(Catalog::images_with_code).collect();
    let mut comparer = Comparer { catalogs, signs: HashMap::new() };
    let mut shared = Vec::new();
    for (left, catalog) in catalogs.iter().enumerate() {
        for (right, other) in catalogs.iter().enumerate().skip(left + 1) {
            for (name, ours) in catalog.kernels.iter().zip(&holders[left]) {
                let theirs = other.kernels.get_index_of(name).map(|kernel| &holders[right][kernel]);
                if let Some(theirs) = theirs.filter(|theirs| !theirs.is_empty() && !ours.is_empty())
                {
                    let likeness = comparer.compare(name, [(left, ours), (right, theirs)])?;
                    shared.push(SharedKernel { name, files: [left, right], likeness });
                }
            }
        }
    }
    Ok(shared)
}

impl Comparer<'_, '_> {
    fn compare(&mut self, kernel: &str, sides: [(usize, &Vec<&Entry>); 2]) -> Result<Likeness> {
        for (file, entries) in sides {
            for entry in entries {
                self.read(file, entry)?;
            }
        }
        let [ours, theirs] = sides.map(|(file, entries)| {
            Vec::from_iter(entries.iter().map(|&entry| (entry, &self.signs[&(file, entry.index)])))
        });
        let mut best = Likeness::Unknown;
        for (entry, signs) in &ours {
            // A target may have two images of a kernel, one with default specialization constants.
            let twins = theirs.iter().filter(|(other, _)| {
                other.targets == entry.targets && describes_alike(&other.content, &entry.content)
            });
            let verdicts: Vec<_> =
                twins.map(|twin| compare(kernel, (entry, signs), *twin)).collect();
            if verdicts.contains(&Likeness::Same) {
                best = Likeness::Same;
            } else if !verdicts.is_empty() && !verdicts.contains(&Likeness::Unknown) {
                return Ok(Likeness::Different);
            }
        }
        // Code for different targets may differ in any case, so only a match tells anything.
        let print = |(_, signs): &(_, &Signs)| signs.spirv.get(kernel).copied();
        let mut ours = ours.iter().filter_map(print);
        let matches = ours.any(|own| theirs.iter().any(|other| print(other) == Some(own)));
        Ok(if matches { Likeness::Same } else { best })
    }

    fn read(&mut self, file: usize, entry: &Entry) -> Result<()> {
        if self.signs.contains_key(&(file, entry.index)) {
            return Ok(());
        }
        let read = |code: &[u8]| {
            let is_spirv = entry.content == Content::SpirV;
            let spirv = if is_spirv { Some(code) } else { embedded_spirv(code)? };
            let mut native: HashMap<_, Vec<_>> = HashMap::new();
            for kernel in if is_spirv { Vec::new() } else { kernel_code(code)? } {
                native.entry(kernel.name).or_default().extend(kernel.digest);
            }
            let spirv = spirv.map(spirv_fingerprints).transpose()?.unwrap_or_default();
            Ok(Signs { bytes: blake3::hash(code), spirv, native })
        };
        let place = || self.catalogs[file].place(entry.index, entry.image);
        let signs = entry.image.read_code(read).with_context(place)?;
        self.signs.insert((file, entry.index), signs);
        Ok(())
    }
}

/// CPU code for two instruction sets differs even if its source does not.
fn describes_alike(left: &Content, right: &Content) -> bool {
    !matches!((left, right), (Content::Cpu(left), Content::Cpu(right)) if left != right)
}

fn compare(kernel: &str, left: (&Entry, &Signs), right: (&Entry, &Signs)) -> Likeness {
    let ((ours, our_signs), (theirs, their_signs)) = (left, right);
    if our_signs.bytes == their_signs.bytes {
        return Likeness::Same;
    }
    if let (Some(ours), Some(theirs)) = (our_signs.spirv.get(kernel), their_signs.spirv.get(kernel))
    {
        return if ours == theirs { Likeness::Same } else { Likeness::Different };
    }
    let own_code = our_signs.native.get(kernel).zip(their_signs.native.get(kernel));
    // With the same kernels in both images, a difference lies in a name that they share.
    if own_code.is_some_and(|(ours, theirs)| ours != theirs)
        || ours.image.entries == theirs.image.entries
    {
        return Likeness::Different;
    }
    Likeness::Unknown
}
