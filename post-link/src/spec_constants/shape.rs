//! A constant's type as a tree of scalars at offsets, and its default as bytes.
//!
//! The front end gives a default the type that suits its initializer, which need not be the
//! constant's. Going through bytes makes the two agree.

use fatlink_bitcode::{Constant, Layout, Module, Type, TypeId, Value};

use super::site::Site;
use crate::Error;

const MAX_BYTES: u64 = 1 << 20;
const MAX_NESTING: usize = 64;
/// Members of no size do not count towards the bytes.
const MAX_PARTS: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Integer,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpecMember {
    pub kind: Scalar,
    pub offset: usize,
    pub size: usize,
}

pub struct Part {
    pub ty: TypeId,
    pub offset: usize,
    pub size: usize,
    pub content: Content,
}

pub enum Content {
    Scalar { kind: Scalar, has_default: bool },
    Parts(Vec<Part>),
}

pub struct Shape {
    pub root: Part,
    pub default: Vec<u8>,
    /// Of the C++ type. Less than the root's where a calling convention widened the result.
    pub size: usize,
}

struct Builder<'a> {
    module: &'a Module,
    layout: &'a Layout,
    default: Vec<u8>,
    is_defined: Vec<bool>,
    parts_left: usize,
}

impl Shape {
    pub fn of(module: &Module, layout: &Layout, site: &Site) -> Result<Self, Error> {
        let build = || {
            let size =
                layout.size(site.ty).filter(|&size| (1..=MAX_BYTES).contains(&size))? as usize;
            let mut builder = Builder {
                module,
                layout,
                default: vec![0; size],
                is_defined: vec![false; size],
                parts_left: MAX_PARTS,
            };
            builder.flatten(site.initializer, 0, 0)?;
            let root = builder.part(site.ty, 0, 0)?;
            let Value::Constant(initializer) = site.initializer else { return None };
            let size = size.min(layout.size(module.constant_type(initializer))? as usize);
            Some(Self { root, default: builder.default, size })
        };
        build().ok_or_else(|| {
            Error::HandOver(format!(
                "gives specialization constant {} a type that fatlink cannot lay out",
                site.name
            ))
        })
    }

    /// Those that the default sets; the rest is mostly padding.
    pub fn members(&self) -> Vec<SpecMember> {
        let (mut members, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(part) = pending.pop() {
            match part.content {
                Content::Scalar { kind, has_default: true } => {
                    members.push(SpecMember {
                        kind,
                        offset: part.offset,
                        size: part.size.min(self.size - part.offset.min(self.size)),
                    });
                }
                Content::Scalar { .. } => {}
                Content::Parts(ref parts) => pending.extend(parts.iter().rev()),
            }
        }
        members
    }
}

impl Builder<'_> {
    /// The types and offsets of an aggregate's members.
    fn members(&mut self, ty: TypeId, depth: usize) -> Option<Vec<(TypeId, usize)>> {
        let members: Vec<_> = match self.module.ty(ty) {
            _ if depth > MAX_NESTING => return None,
            Type::Array { length, element } | Type::Vector { length, element }
                if length <= MAX_BYTES =>
            {
                let stride = self.layout.size(element).filter(|&stride| stride <= MAX_BYTES)?;
                (0..length).map(|index| (element, (index * stride) as usize)).collect()
            }
            Type::Struct { packed, fields } => {
                let offsets = self.layout.field_offsets(packed, &fields)?;
                fields.into_iter().zip(offsets.into_iter().map(|offset| offset as usize)).collect()
            }
            _ => return None,
        };
        self.parts_left = self.parts_left.checked_sub(members.len())?;
        Some(members)
    }

    /// Bytes past the constant belong to the `specialization_id`'s own padding.
    fn put(&mut self, offset: usize, ty: TypeId, bits: u64) -> Option<()> {
        let end =
            offset.saturating_add(self.layout.stored_size(ty)? as usize).min(self.default.len());
        for (at, byte) in
            (offset..end).zip(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)))
        {
            (self.default[at], self.is_defined[at]) = (byte, true);
        }
        Some(())
    }

    fn flatten(&mut self, value: Value, offset: usize, depth: usize) -> Option<()> {
        let Value::Constant(id) = value else { return None };
        let ty = self.module.constant_type(id);
        match self.module.constant(id) {
            Constant::Undefined => Some(()),
            Constant::Null => self.put(offset, ty, 0),
            Constant::Integer(_) => self.put(offset, ty, self.module.unsigned(value)?),
            Constant::Float { bits } => self.put(offset, ty, bits),
            Constant::Data(numbers) => {
                let mut members = self.members(ty, depth)?.into_iter().zip(numbers);
                members.try_for_each(|((element, at), bits)| {
                    self.put(offset.checked_add(at)?, element, bits)
                })
            }
            Constant::Aggregate(values) => {
                let mut members = self.members(ty, depth)?.into_iter().zip(values);
                members.try_for_each(|((_, at), value)| {
                    self.flatten(value, offset.checked_add(at)?, depth + 1)
                })
            }
            _ => None,
        }
    }

    /// Every scalar counts, also where the default is undefined: that may be padding, but it may
    /// be a member of a union, and after linking the types no longer tell which.
    fn part(&mut self, ty: TypeId, offset: usize, depth: usize) -> Option<Part> {
        let size = self.layout.size(ty)? as usize;
        let has_default = self.is_defined.get(offset..offset.checked_add(size)?)?.contains(&true);
        let scalar = |kind| Content::Scalar { kind, has_default };
        let content = match self.module.ty(ty) {
            Type::Integer { bits: 8 | 16 | 32 | 64 } => scalar(Scalar::Integer),
            Type::Integer { bits: 1 } if depth == 0 => scalar(Scalar::Integer),
            Type::Half | Type::Float | Type::Double => scalar(Scalar::Float),
            _ => {
                let members = self.members(ty, depth)?.into_iter();
                let parts = members.map(|(ty, at)| self.part(ty, offset + at, depth + 1));
                Content::Parts(parts.collect::<Option<_>>()?)
            }
        };
        Some(Part { ty, offset, size, content })
    }
}
