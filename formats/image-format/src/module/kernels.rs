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
/// Of the names of sections, and again of the names of symbols, which follow them.
const TABLE_START: &[u8] = b"\0.shstrtab\0";
/// A longer run of zeros is no part of either.
const MAX_PADDING: usize = 4096;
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
        hashes.dedup();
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
        let mut start = [0; size_of::<elf::Header>() + TABLE_START.len()];
        cubin.read_exact(&mut start).ok()?;
        if elf::header(&start).ok()?.e_shstrndx.get(LE).0 != 1 || !start.ends_with(TABLE_START) {
            return None;
        }
        let (mut hashes, mut name, mut zeros) = (Vec::new(), Vec::new(), 0);
        while name != TABLE_START[1..] {
            name.clear();
            let length = cubin.read_until(0, &mut name).ok()?;
            zeros = if length == 1 { zeros + 1 } else { 0 };
            if length == 0 || zeros > MAX_PADDING {
                return None;
            }
            if name.starts_with(FUNCTION_PREFIX) {
                hashes.push(FxBuildHasher.hash_one(&name[..length - 1]));
            }
        }
        (!hashes.is_empty()).then(|| Self::new(hashes))
    }
}
