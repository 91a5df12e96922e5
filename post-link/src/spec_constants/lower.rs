//! Replaces each read of a constant, and records where the runtime must put its value.

use fatlink_bitcode::{
    BodyEdit, CallingConvention, CastKind, Instruction, Layout, Module, SymbolId, Type, TypeId,
    Value,
};
use fatlink_image_format::{PropertySets, PropertyValue, names};
use rustc_hash::FxHashMap;

use super::LISTS;
use super::shape::{Content, Part, Shape};
use super::site::{Purpose, Site};
use crate::{Error, Options, SpecConstantMode, Variant};

/// The id of a descriptor that only moves the runtime's position in the blob.
const PADDING_ID: u32 = u32::MAX;
const DEFAULT_IMAGE_MARK: &str = "sycl.specialization-constants-default-values-module";

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Native,
    Emulated,
    Fixed,
}

/// One constant of this image.
struct Entry {
    name: String,
    first_id: u32,
    /// Where its value is in the blob.
    offset: usize,
    value: Vec<u8>,
    /// How much of `value` the host's type covers.
    size: usize,
    as_constant: Value,
    /// Triples of id, offset in the constant, and size.
    descriptors: Vec<[u32; 3]>,
}

pub struct Lowering<'a> {
    module: &'a mut Module,
    layout: &'a Layout,
    options: &'a Options,
    variant: Variant,
    method: Method,
    entries: Vec<Entry>,
    positions: FxHashMap<String, usize>,
    blob: Vec<u8>,
    next_id: u32,
    /// The SPIR-V built-in that makes a value of each type.
    makers: FxHashMap<TypeId, (SymbolId, TypeId)>,
}

impl<'a> Lowering<'a> {
    pub fn new(
        module: &'a mut Module,
        layout: &'a Layout,
        variant: Variant,
        options: &'a Options,
    ) -> Self {
        let method = match (variant, options.spec_constants) {
            (Variant::General, Some(SpecConstantMode::Native)) => Method::Native,
            (Variant::General, _) => Method::Emulated,
            _ => Method::Fixed,
        };
        let (positions, makers) = Default::default();
        Self {
            module,
            layout,
            options,
            variant,
            method,
            entries: Vec::new(),
            positions,
            blob: Vec::new(),
            next_id: 0,
            makers,
        }
    }

    pub fn run(mut self, functions: &[SymbolId]) -> Result<PropertySets, Error> {
        for &function in functions {
            let listing = self.module.listing(function);
            let mut edit = BodyEdit::new(&listing);
            for site in Site::all(self.module, &listing)? {
                self.replace(&site, &mut edit)?;
            }
            self.module.apply(edit)?;
        }
        Ok(self.describe())
    }

    fn replace(&mut self, site: &Site, edit: &mut BodyEdit) -> Result<(), Error> {
        // A size loaded from memory is no constant; the translator reports the call that remains.
        if self.method == Method::Emulated && matches!(site.purpose, Purpose::Allocate { .. }) {
            return Ok(());
        }
        let mut shape = Shape::of(self.module, self.layout, site)?;
        let alignment = self.layout.alignment(site.ty).unwrap_or(1);
        let is_bool = self.module.ty(site.ty) == Type::Integer { bits: 1 };
        if is_bool {
            shape.root.ty = self.module.integer_type(8);
        }
        let position = self.entry(site, &shape, alignment as usize)?;
        let Entry { mut first_id, offset, .. } = self.entries[position];
        let mut value = match self.method {
            Method::Native => self.native(&shape.root, &shape.default, &mut first_id, site, edit),
            Method::Fixed => self.constant(&shape.root, &self.entries[position].value.clone()),
            Method::Emulated => {
                let (source, indices) = (
                    self.module.integer_type(8),
                    vec![self.module.integer_constant(32, offset as u64)],
                );
                let pointer = edit.compute(
                    &site.call,
                    Instruction::Gep { flags: 0, source, base: site.buffer, indices },
                );
                edit.compute(
                    &site.call,
                    Instruction::Load { ty: shape.root.ty, pointer, alignment },
                )
            }
        };
        if is_bool {
            value = edit.compute(
                &site.call,
                Instruction::Cast { kind: CastKind::TRUNCATE, value, ty: site.ty },
            );
        }
        let result =
            match site.purpose {
                Purpose::Return => Some(value),
                Purpose::StoreThrough(pointer) => {
                    edit.perform(&site.call, Instruction::Store { pointer, value, alignment });
                    None
                }
                Purpose::Allocate { element, alignment } => Some(edit.compute(
                    &site.call,
                    Instruction::Alloca { ty: element, count: value, alignment },
                )),
            };
        edit.remove(&site.call, result);
        // Before 2025.3 the name is in an address space that the translator refuses.
        site.name_stores.iter().for_each(|store| edit.remove(store, None));
        Ok(())
    }

    /// The position of the site's constant in `entries`, adding it on first sight.
    fn entry(&mut self, site: &Site, shape: &Shape, alignment: usize) -> Result<usize, Error> {
        if let Some(&position) = self.positions.get(&site.name) {
            return if self.entries[position].value.len() == shape.default.len() {
                Ok(position)
            } else {
                Err(super::site::untraceable())
            };
        }
        let baked = self.options.baked.get(&site.name).filter(|_| self.variant == Variant::Baked);
        let mut value = shape.default.clone();
        if let Some(baked) = baked {
            let (given, expected) = (baked.len(), shape.size);
            if given != expected {
                return Err(Error::BakedSize { name: site.name.clone(), given, expected });
            }
            value[..given].copy_from_slice(baked);
        }
        let first_id = self.next_id;
        let mut descriptors = Vec::new();
        if self.method == Method::Native {
            leaf_descriptors(&shape.root, &mut self.next_id, &mut descriptors);
        } else {
            descriptors.push([first_id, 0, shape.size as u32]);
            self.next_id += 1;
            self.align_blob(alignment);
        }
        let offset = self.blob.len();
        self.blob.extend(&value);
        let as_constant = self.constant(&shape.root, &value);
        self.positions.insert(site.name.clone(), self.entries.len());
        self.entries.push(Entry {
            name: site.name.clone(),
            first_id,
            offset,
            value,
            size: shape.size,
            as_constant,
            descriptors,
        });
        Ok(self.entries.len() - 1)
    }

    /// The runtime sums descriptors to find offsets, so the gap belongs to the previous constant.
    fn align_blob(&mut self, alignment: usize) {
        self.blob.resize(self.blob.len().next_multiple_of(alignment), 0);
        let Some(previous) = self.entries.last_mut() else { return };
        let gap = self.blob.len() - (previous.offset + previous.size);
        previous.descriptors.extend((gap > 0).then_some([
            PADDING_ID,
            previous.size as u32,
            gap as u32,
        ]));
    }

    fn constant(&mut self, part: &Part, bytes: &[u8]) -> Value {
        match &part.content {
            Content::Scalar { .. } => {
                let bits = bytes[part.offset..][..part.size]
                    .iter()
                    .rev()
                    .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                self.module.scalar_constant(part.ty, bits)
            }
            Content::Parts(parts) => {
                let values: Vec<_> = parts.iter().map(|part| self.constant(part, bytes)).collect();
                self.module.aggregate_constant(part.ty, &values)
            }
        }
    }

    fn native(
        &mut self,
        part: &Part,
        default: &[u8],
        next_id: &mut u32,
        site: &Site,
        edit: &mut BodyEdit,
    ) -> Value {
        let arguments = match &part.content {
            Content::Scalar { .. } => {
                *next_id += 1;
                vec![
                    self.module.integer_constant(32, u64::from(*next_id - 1)),
                    self.constant(part, default),
                ]
            }
            Content::Parts(parts) => {
                parts.iter().map(|part| self.native(part, default, next_id, site, edit)).collect()
            }
        };
        let (maker, signature) = self.maker(part);
        edit.compute(
            &site.call,
            Instruction::Call { signature, callee: Value::Symbol(maker), arguments },
        )
    }

    fn maker(&mut self, part: &Part) -> (SymbolId, TypeId) {
        if let Some(&known) = self.makers.get(&part.ty) {
            return known;
        }
        let module = &mut *self.module;
        let (mut name, parameters) = match &part.content {
            Content::Parts(parts) => {
                let members: String = parts.iter().map(|part| mangled(module, part.ty)).collect();
                let name = format!(
                    "_Z29__spirv_SpecConstantComposite{members}_R{}",
                    mangled(module, part.ty)
                );
                (name, parts.iter().map(|part| part.ty).collect())
            }
            _ => (
                format!("_Z20__spirv_SpecConstanti{}", mangled(module, part.ty)),
                vec![module.integer_type(32), part.ty],
            ),
        };
        let signature = module.function_type(part.ty, &parameters);
        let maker = loop {
            match module.find_symbol(&name) {
                None => {
                    break module.declare_function(
                        &name,
                        signature,
                        CallingConvention::SPIR_FUNCTION,
                    );
                }
                Some(existing) if module.symbol_type(existing) == signature => break existing,
                // Two structs without names; the translator reads only the prefix.
                Some(_) => name.push('_'),
            }
        };
        self.makers.insert(part.ty, (maker, signature));
        (maker, signature)
    }

    fn describe(self) -> PropertySets {
        let Self { module, entries, .. } = self;
        let mut sets = PropertySets::default();
        match self.variant {
            Variant::DefaultValues => module.set_named_metadata(DEFAULT_IMAGE_MARK, Vec::new()),
            Variant::Baked => {
                entries.into_iter().for_each(|entry| {
                    sets.insert(
                        names::BAKED_CONSTANTS,
                        entry.name,
                        PropertyValue::bytes(&entry.value[..entry.size]),
                    )
                });
            }
            Variant::General if entries.is_empty() => {}
            Variant::General => {
                let (mut descriptors, mut defaults) = (Vec::new(), Vec::new());
                for entry in entries {
                    let numbers = entry.descriptors.as_flattened();
                    let mut items = vec![module.add_metadata_string(entry.name.as_bytes())];
                    for &number in numbers {
                        let number = module.integer_constant(32, number.into());
                        items.push(module.add_metadata_constant(number));
                    }
                    descriptors.push(module.add_metadata_tuple(&items));
                    let default = module.add_metadata_constant(entry.as_constant);
                    defaults.push(module.add_metadata_tuple(&[default]));
                    sets.insert(
                        names::SPEC_CONSTANTS,
                        entry.name,
                        PropertyValue::u32s(numbers.iter().copied()),
                    );
                }
                LISTS
                    .into_iter()
                    .zip([descriptors, defaults])
                    .for_each(|(name, list)| module.set_named_metadata(name, list));
                sets.insert(names::SPEC_CONSTANT_DEFAULTS, "all", PropertyValue::bytes(self.blob));
            }
        }
        sets
    }
}

/// One for each scalar, and one for whatever an aggregate has left after its last.
fn leaf_descriptors(part: &Part, next_id: &mut u32, descriptors: &mut Vec<[u32; 3]>) {
    let (offset, size) = (part.offset as u32, part.size as u32);
    match &part.content {
        Content::Scalar { .. } => {
            descriptors.push([*next_id, offset, size]);
            *next_id += 1;
        }
        Content::Parts(parts) => {
            parts.iter().for_each(|part| leaf_descriptors(part, next_id, descriptors));
            let covered =
                descriptors.last().map_or(0, |[_, offset, size]| offset + size).max(offset);
            if covered < offset + size {
                descriptors.push([PADDING_ID, covered, offset + size - covered]);
            }
        }
    }
}

fn mangled(module: &Module, mut ty: TypeId) -> String {
    let mut text = String::new();
    loop {
        let (wrapper, element) = match module.ty(ty) {
            Type::Array { length, element } => (format!("A{length}_"), element),
            Type::Vector { length, element } => (format!("Dv{length}_"), element),
            Type::Integer { bits: 8 } => return text + "a",
            Type::Integer { bits: 16 } => return text + "s",
            Type::Integer { bits: 32 } => return text + "i",
            Type::Integer { .. } => return text + "x",
            Type::Half => return text + "Dh",
            Type::Float => return text + "f",
            Type::Double => return text + "d",
            _ => return text + module.type_name(ty),
        };
        text += &wrapper;
        ty = element;
    }
}
