//! Attributes of functions, parameters and variables.

use rustc_hash::FxHashMap;

use super::{AttributeListId, Module, SymbolId, TypeId};
use crate::operand::Class;

/// The attributes of one slot. A list is a set of groups.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Group {
    pub slot: u64,
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttributeSlot {
    /// The function or variable itself.
    Own,
    Parameter(usize),
}

impl AttributeSlot {
    fn number(self) -> u64 {
        match self {
            Self::Own => u32::MAX.into(),
            Self::Parameter(index) => index as u64 + 1,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Integer {
        key: u64,
        value: u64,
    },
    Type {
        key: u64,
        ty: TypeId,
    },
    Text {
        key: Box<[u8]>,
        value: Box<[u8]>,
    },
    /// Flags and ranges, as the file spells them.
    Other(Box<[u64]>),
}

impl Attribute {
    pub const BY_VALUE: u64 = 3;
    pub const STRUCT_RETURN: u64 = 29;
    pub const BY_REFERENCE: u64 = 69;
}

/// The first operand of an attribute says which form it has.
pub(crate) mod form {
    pub const FLAG: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const KEY: u64 = 3;
    pub const KEY_AND_VALUE: u64 = 4;
    pub const NO_TYPE: u64 = 5;
    pub const TYPE: u64 = 6;
    pub const RANGE: u64 = 7;
    pub const RANGE_LIST: u64 = 8;
}

impl Module {
    fn groups(&self, symbol: SymbolId) -> &[u32] {
        let list =
            self.symbol_field(symbol, |fields| fields.attributes).of_class(Class::Attributes);
        list.map_or(&[], |list| &self.attribute_lists[list as usize])
    }

    pub fn attributes(&self, symbol: SymbolId, slot: AttributeSlot) -> &[Attribute] {
        let mut groups =
            self.groups(symbol).iter().map(|&group| &self.attribute_groups[group as usize]);
        groups.find(|group| group.slot == slot.number()).map_or(&[], |group| &group.attributes)
    }

    /// The value of `"key"="value"`; empty for a bare `"key"`.
    pub fn text_attribute(
        &self,
        symbol: SymbolId,
        slot: AttributeSlot,
        wanted: &str,
    ) -> Option<&[u8]> {
        self.attributes(symbol, slot).iter().find_map(|attribute| match attribute {
            Attribute::Text { key, value } if **key == *wanted.as_bytes() => Some(&**value),
            _ => None,
        })
    }

    pub fn type_attribute(
        &self,
        symbol: SymbolId,
        slot: AttributeSlot,
        wanted: u64,
    ) -> Option<TypeId> {
        self.attributes(symbol, slot).iter().find_map(|attribute| match *attribute {
            Attribute::Type { key, ty } if key == wanted => Some(ty),
            _ => None,
        })
    }

    /// For each function, the list of its attributes with the bare `"key"` added. The functions
    /// stay as they are; see [`crate::Subset::attributes`].
    pub fn marked_attributes(&mut self, functions: &[SymbolId], key: &str) -> Vec<AttributeListId> {
        let mark = Attribute::Text { key: key.as_bytes().into(), value: Box::default() };
        let own = AttributeSlot::Own.number();
        // Functions that shared a group or a list go on sharing it.
        let (mut groups, mut lists) = (FxHashMap::default(), FxHashMap::default());
        let marked = |&function: &SymbolId| {
            *lists.entry(self.symbol_field(function, |fields| fields.attributes)).or_insert_with(
                || {
                    let mut list = self.groups(function).to_vec();
                    let position = list
                        .iter()
                        .position(|&group| self.attribute_groups[group as usize].slot == own);
                    let group =
                        *groups.entry(position.map(|at| list.remove(at))).or_insert_with(|| {
                            let mut attributes =
                                self.attributes(function, AttributeSlot::Own).to_vec();
                            attributes.retain(|attribute| *attribute != mark);
                            attributes.push(mark.clone());
                            self.attribute_groups.push(Group { slot: own, attributes });
                            self.attribute_groups.len() as u32 - 1
                        });
                    list.insert(0, group);
                    self.attribute_lists.push(list);
                    AttributeListId(self.attribute_lists.len() as u32 - 1)
                },
            )
        };
        functions.iter().map(marked).collect()
    }
}
