//! Sizes, alignments and field offsets, by the module's data layout.

use super::types::Type;
use super::{Module, TypeId};

#[derive(Clone, Copy)]
struct Extent {
    /// What a store writes.
    stored: u64,
    /// With the padding up to the next element of an array.
    allocated: u64,
    alignment: u64,
}

/// Covers the types that the module had when this was made.
pub struct Layout {
    extents: Vec<Option<Extent>>,
}

/// The entries of a data layout string, such as `i64:64` or `p3:32:32`.
struct Rules(Vec<(char, u64, Vec<u64>)>);

impl Rules {
    fn parse(text: &str) -> Self {
        let rule = |entry: &str| {
            let mut characters = entry.chars();
            let letter = characters.next()?;
            // Flags, as in `pe200:128:128`, do not change a pointer's size.
            let numbers = characters.as_str().trim_start_matches(char::is_alphabetic);
            let mut numbers = numbers.split(':').map(|number| number.parse().unwrap_or(0));
            Some((letter, numbers.next()?, numbers.collect()))
        };
        // Later entries win, so LLVM's defaults go first.
        let defaults = "i8:8-i16:16-i32:32-i64:32-p:64:64".split('-');
        Self(defaults.chain(text.split('-')).filter_map(rule).collect())
    }

    fn bytes(&self, letter: char, key: u64, field: usize) -> Option<u64> {
        let rule = self.0.iter().rfind(|rule| (rule.0, rule.1) == (letter, key))?;
        rule.2.get(field).map(|bits| (bits / 8).max(1))
    }

    /// An integer without a rule follows the next wider one that has, or else the widest.
    fn integer_alignment(&self, bits: u64) -> Option<u64> {
        let widths = self.0.iter().filter(|rule| rule.0 == 'i').map(|rule| rule.1);
        self.bytes('i', widths.clone().filter(|&width| width >= bits).min().or(widths.max())?, 0)
    }
}

impl Layout {
    pub fn new(module: &Module) -> Self {
        let rules = Rules::parse(&module.data_layout);
        let mut layout = Self { extents: Vec::new() };
        for id in module.types() {
            let extent = layout.measure(module, &rules, id);
            layout.extents.push(extent);
        }
        layout
    }

    fn measure(&self, module: &Module, rules: &Rules, id: TypeId) -> Option<Extent> {
        let float = |bytes: u64| (bytes, rules.bytes('f', bytes * 8, 0).unwrap_or(bytes));
        let pointer = |space| {
            let field = |index| rules.bytes('p', space, index).or(rules.bytes('p', 0, index));
            Some((field(0)?, field(1)?))
        };
        let (stored, alignment) = match module.ty(id) {
            Type::Integer { bits } | Type::Byte { bits } => {
                (bits.div_ceil(8).into(), rules.integer_alignment(bits.into())?)
            }
            Type::Half | Type::BFloat => float(2),
            Type::Float => float(4),
            Type::Double => float(8),
            Type::Pointer { address_space } => pointer(address_space.into())?,
            Type::Target => pointer(0)?,
            Type::Array { length, element } => {
                (self.size(element)?.checked_mul(length)?, self.alignment(element)?)
            }
            Type::Vector { length, element } => {
                let element_bits = match module.ty(element) {
                    Type::Integer { bits } | Type::Byte { bits } => bits.into(),
                    _ => self.stored_size(element)?.checked_mul(8)?,
                };
                let bits = element_bits.checked_mul(length)?;
                let natural = bits.div_ceil(8).checked_next_power_of_two()?;
                (bits.div_ceil(8), rules.bytes('v', bits, 0).unwrap_or(natural))
            }
            Type::Struct { packed, fields } => {
                let widest = fields.iter().filter_map(|&field| self.alignment(field)).max();
                let alignment = if packed { 1 } else { widest.unwrap_or(1) };
                let end = *self.field_offsets(packed, &fields)?.last()?;
                (end.checked_next_multiple_of(alignment)?, alignment)
            }
            _ => return None,
        };
        Some(Extent { stored, allocated: stored.checked_next_multiple_of(alignment)?, alignment })
    }

    fn extent(&self, ty: TypeId) -> Option<Extent> {
        *self.extents.get(ty.index())?
    }

    /// The distance between two of these in an array. `None` for types that have no size.
    pub fn size(&self, ty: TypeId) -> Option<u64> {
        Some(self.extent(ty)?.allocated)
    }

    /// Without padding: 12 for three floats in a vector.
    pub fn stored_size(&self, ty: TypeId) -> Option<u64> {
        Some(self.extent(ty)?.stored)
    }

    pub fn alignment(&self, ty: TypeId) -> Option<u64> {
        Some(self.extent(ty)?.alignment)
    }

    /// Where each field starts, and last where the final one ends.
    pub fn field_offsets(&self, packed: bool, fields: &[TypeId]) -> Option<Vec<u64>> {
        let mut offsets = Vec::with_capacity(fields.len() + 1);
        let mut end = 0u64;
        for &field in fields {
            let start =
                if packed { end } else { end.checked_next_multiple_of(self.alignment(field)?)? };
            offsets.push(start);
            end = start.checked_add(self.size(field)?)?;
        }
        offsets.push(end);
        Some(offsets)
    }
}
