//! Names the kernels of a module's members, and decompresses as little as it can for that.
//!
//! A library's cubins expand to gigabytes, and those of one fatbin nearly always have the same
//! kernels. A cubin starts with the names of its sections, one of which stands for each function.
//! So only the first cubin is read whole, and any other whose start names other functions.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use object::LittleEndian as LE;
use rustc_hash::FxBuildHasher;

use super::{Container, Module};
use crate::content::kernel_names;
use crate::elf::{self, Elf};
use crate::error::Result;
use crate::fatbin::{Fatbin, Kind, Member, Packing};

const FUNCTION_PREFIX: &[u8] = b".text.";
/// The start of a smaller cubin is most of it.
const MIN_SKIMMED_BYTES: u64 = 256 << 10;

/// Members with the same kernels may share the list. `None` where the code does not tell.
pub type KernelNames = Option<Arc<[Cow<'static, str>]>>;

fn names_in(code: &[u8]) -> Result<KernelNames> {
    Ok(kernel_names(code)?.map(|names| names.into_iter().map(Cow::Owned).collect()))
}

/// A sorted hash of each function's name.
#[derive(PartialEq)]
struct Functions(Vec<u64>);

impl Module<'_> {
    /// In the order of [`Self::members`].
    pub fn kernels(&self) -> Result<Vec<KernelNames>> {
        let names = match &self.container {
            Container::Fatbin(fatbin) => in_fatbin(fatbin),
            Container::Bundle(bundle) => {
                bundle.read_entries(|_, code| names_in(code)).map(|read| {
                    let mut read = read.into_iter();
                    let has_code = bundle.entries.iter().map(|entry| !entry.range.is_empty());
                    has_code.map(|has| if has { read.next()? } else { None }).collect()
                })
            }
        };
        names.map_err(|error| error.within(self.offset))
    }
}

fn in_fatbin(fatbin: &Fatbin) -> Result<Vec<KernelNames>> {
    let mut last: Option<(Functions, KernelNames)> = None;
    let read = |member: &Member| {
        if member.loadable().is_none() || member.packing == Some(Packing::Opaque) {
            return Ok(None);
        }
        if let Some((functions, names)) = &last
            && Functions::skimmed(member).as_ref() == Some(functions)
        {
            return Ok(names.clone());
        }
        member.read_code(|code| {
            let names = names_in(code)?;
            if member.kind == Kind::Cubin && names.is_some() {
                last = Some((Functions::of(&Elf::parse(code)?), names.clone()));
            }
            Ok(names)
        })
    };
    fatbin.members.iter().map(read).collect()
}

impl Functions {
    fn new(mut hashes: Vec<u64>) -> Self {
        hashes.sort_unstable();
        Self(hashes)
    }

    fn of(cubin: &Elf) -> Self {
        let names = cubin.sections.iter().map(|section| cubin.name(section));
        let functions = names.filter(|name| name.starts_with(FUNCTION_PREFIX));
        Self::new(functions.map(|name| FxBuildHasher.hash_one(name)).collect())
    }

    /// From the strings that follow the ELF header. Any other layout gives a list that matches none.
    fn skimmed(member: &Member) -> Option<Self> {
        if member.kind != Kind::Cubin || member.size() < MIN_SKIMMED_BYTES {
            return None;
        }
        let mut cubin = BufReader::with_capacity(64 << 10, member.stream()?.take(member.size()));
        // The table of names starts with an empty one.
        let mut start = [0; size_of::<elf::Header>() + 1];
        cubin.read_exact(&mut start).ok()?;
        if elf::header(&start).ok()?.e_shstrndx.get(LE).0 != 1 {
            return None;
        }
        let (mut hashes, mut name) = (Vec::new(), Vec::new());
        while cubin.read_until(0, &mut name).ok()? > 1 {
            if name.starts_with(FUNCTION_PREFIX) {
                hashes.push(FxBuildHasher.hash_one(&name[..name.len() - 1]));
            }
            name.clear();
        }
        (!hashes.is_empty()).then(|| Self::new(hashes))
    }
}
