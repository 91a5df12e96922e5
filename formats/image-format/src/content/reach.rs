//! A hash of the functions and constants that a CPU kernel reaches. The CPU compiler refers to each
//! through an absolute relocation, so the hash does not depend on where neighbours put them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{SectionHeader, Sym};
use object::read::{SectionIndex, SymbolIndex};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::elf::Elf;
use crate::error::{Result, range};

/// Bytes hashed for one object. Kernels share functions, so the work can be quadratic.
const MAX_BYTES: usize = 1 << 30;

/// A section's index, and an offset in it.
type Place = (usize, u64);

pub(super) struct Reach<'f, 'a> {
    file: &'f Elf<'a>,
    starts: FxHashMap<&'a [u8], Place>,
    /// Of each function and variable.
    sizes: BTreeMap<Place, u64>,
    references: BTreeMap<Place, Place>,
    bytes_left: usize,
}

impl<'f, 'a> Reach<'f, 'a> {
    pub fn new(file: &'f Elf<'a>) -> Result<Self> {
        let symbols = file.symbols(elf::SHT_SYMTAB)?;
        let place = |index| {
            let symbol = symbols.symbol(index).ok()?;
            Some((symbols.symbol_section(LE, symbol, index).ok()??.0, symbol.st_value(LE)))
        };
        let (mut starts, mut sizes, mut references) =
            (FxHashMap::default(), BTreeMap::new(), BTreeMap::new());
        for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| symbol.st_size(LE) > 0) {
            sizes.extend(place(index).map(|start| (start, symbol.st_size(LE))));
            let is_function =
                symbol.st_type() == elf::STT_FUNC && symbol.st_bind() != elf::STB_LOCAL;
            starts.extend(
                is_function
                    .then(|| symbols.symbol_name(LE, symbol).ok().zip(place(index)))
                    .flatten(),
            );
        }
        let tables = file.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_RELA);
        let items = tables.flat_map(|table| {
            let items: &[Rela64<LE>] = table.data_as_array(LE, file.bytes).unwrap_or_default();
            items.iter().map(|item| (table.info_link(LE).0, item))
        });
        // Tables may overlap.
        for (section, item) in items.take(file.bytes.len() / size_of::<Rela64<LE>>()) {
            if item.r_type(LE, false) == elf::R_X86_64_64
                && let Some((home, value)) = place(SymbolIndex(item.r_sym(LE, false) as usize))
            {
                references.insert(
                    (section, item.r_offset.get(LE)),
                    (home, value.wrapping_add_signed(item.r_addend.get(LE))),
                );
            }
        }
        Ok(Self { file, starts, sizes, references, bytes_left: MAX_BYTES })
    }

    /// The start and bytes of the function, variable or pooled constant at `place`.
    fn item(&self, (section, offset): Place) -> Option<(Place, &'a [u8])> {
        let header = self.file.sections.section(SectionIndex(section)).ok()?;
        let named = self.sizes.range((section, 0)..=(section, offset)).next_back();
        let named = named
            .map(|(start, &size)| (start.1, size))
            .filter(|&(start, size)| offset - start < size);
        let (start, size) = named.unwrap_or((offset, header.sh_entsize(LE)));
        Some(((section, start), range(self.file.data(header).ok()?, start, size)?))
    }

    /// `None` past the limit on work.
    pub fn hash(&mut self, kernel: &str) -> Option<u64> {
        let mut met =
            indexmap::IndexSet::from([self.item(*self.starts.get(kernel.as_bytes())?)?.0]);
        let (mut hasher, mut next) = (FxBuildHasher.build_hasher(), 0);
        while let Some(&start) = met.get_index(next) {
            let bytes = self.item(start)?.1;
            self.bytes_left = self.bytes_left.checked_sub(bytes.len())?;
            hasher.write(bytes);
            for &target in self
                .references
                .range(start..(start.0, start.1 + bytes.len() as u64))
                .map(|reference| reference.1)
            {
                if let Some((home, _)) = self.item(target) {
                    hasher.write_usize(met.insert_full(home).0);
                    hasher.write_u64(target.1 - home.1);
                }
            }
            next += 1;
        }
        Some(hasher.finish())
    }
}
