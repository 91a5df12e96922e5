//! Specialization constants: their values, and which values an image was built for.

use std::collections::BTreeMap;
use std::sync::Arc;

use fatlink_image_format::{constant_name, names};

use super::declared_constants::{Constant, baked, declared};
use super::image::Image;
use super::library::Library;
use crate::error::{Error, ErrorKind, Result};

/// The specialization constants of a selector's images, each with a value, in the order of their
/// symbolic ids. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Constants(Arc<Vec<Slot>>);

#[derive(Clone, Debug)]
struct Slot {
    id: String,
    constant: Constant,
    /// Two libraries give this id different sizes or defaults.
    is_disputed: bool,
    value: Option<Vec<u8>>,
}

impl Constants {
    #[doc(hidden)]
    pub fn of<'a>(libraries: impl Iterator<Item = &'a Arc<Library>>) -> Self {
        let mut slots = BTreeMap::<&str, Slot>::new();
        for (id, constant) in libraries.flat_map(|library| library.constants()) {
            let fresh = || Slot {
                id: id.clone(),
                constant: constant.clone(),
                is_disputed: false,
                value: None,
            };
            let slot = slots.entry(id).or_insert_with(fresh);
            slot.is_disputed |=
                (slot.constant.size, &slot.constant.default) != (constant.size, &constant.default);
        }
        Self(Arc::new(slots.into_values().collect()))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The index of a constant, by its symbolic id or by its qualified name in the source.
    pub fn find(&self, name: &str) -> Result<usize> {
        if let Some(index) = self.position(name) {
            return Ok(index);
        }
        let named = |&index: &usize| constant_name(&self.0[index].id) == name;
        match (0..self.len()).filter(named).collect::<Vec<_>>()[..] {
            [index] => Ok(index),
            [] => Err(Error::invalid(format!("No specialization constant is named {name}"))),
            ref several => {
                let ids: Vec<_> = several.iter().map(|&index| &*self.0[index].id).collect();
                let message = format!("Several constants are named {name}: {}", ids.join(", "));
                Err(Error::new(ErrorKind::Ambiguous, message))
            }
        }
    }

    /// The symbolic id.
    pub fn name(&self, index: usize) -> Result<&str> {
        Ok(&self.slot(index)?.id)
    }

    /// The size in bytes.
    pub fn size(&self, index: usize) -> Result<usize> {
        Ok(self.undisputed(index)?.constant.size)
    }

    /// The value that was set, or else the default.
    pub fn get(&self, index: usize) -> Result<&[u8]> {
        let Slot { id, constant, value, .. } = self.undisputed(index)?;
        let unset = || Error::invalid(format!("The constant {id} has no default, and is not set"));
        value.as_deref().or(constant.default.as_deref()).ok_or_else(unset)
    }

    /// Sets a constant to the bytes of a value of its type.
    pub fn set(&mut self, index: usize, value: &[u8]) -> Result<()> {
        let Slot { id, constant, .. } = self.undisputed(index)?;
        if value.len() != constant.size {
            return Err(wrong_size(id, constant.size, value.len()));
        }
        let value = constant.without_padding(value);
        Arc::make_mut(&mut self.0)[index].value = Some(value);
        Ok(())
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.0.binary_search_by(|slot| slot.id.as_str().cmp(id)).ok()
    }

    fn slot(&self, index: usize) -> Result<&Slot> {
        self.0.get(index).ok_or_else(|| {
            Error::invalid(format!("There is no constant {index}; the count is {}", self.len()))
        })
    }

    fn undisputed(&self, index: usize) -> Result<&Slot> {
        let slot = self.slot(index)?;
        let message =
            || format!("Libraries disagree about the constant {}; select one library", slot.id);
        if slot.is_disputed { Err(Error::new(ErrorKind::Ambiguous, message())) } else { Ok(slot) }
    }

    /// `None` unless the constant was set.
    #[doc(hidden)]
    pub fn set_value(&self, id: &str) -> Option<&[u8]> {
        self.0[self.position(id)?].value.as_deref()
    }
}

pub fn wrong_size(id: &str, size: usize, given: usize) -> Error {
    Error::invalid(format!("The constant {id} has {size} bytes, not {given}"))
}

/// The values for which an image may be used.
#[derive(Debug)]
pub enum Condition {
    Always,
    Values(Vec<Expected>),
    /// A default-value image, when no other image tells which constants its code used.
    NothingSet,
}

#[derive(Debug)]
pub struct Expected {
    id: String,
    value: Vec<u8>,
    is_default: bool,
}

impl Condition {
    pub fn of(image: &Image) -> Self {
        let expected = |(id, value): (String, Vec<u8>)| {
            let constant = &image.library.constants()[&id];
            let value = constant.without_padding(&value);
            Expected { is_default: constant.clean_default().as_ref() == Some(&value), id, value }
        };
        if image.facts().is_variant
            && let Some(values) = baked(image.stored())
        {
            return Self::Values(values.into_iter().map(expected).collect());
        }
        let mark = image.stored().property(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED);
        if mark.and_then(|mark| mark.as_u32()).unwrap_or(0) == 0 {
            return Self::Always;
        }
        // Its own list is gone, so take that of the images with exactly its kernels.
        let group =
            image.kernels().next().and_then(|kernel| image.library.kernels.group_of(kernel));
        let twins = group.into_iter().flat_map(|group| image.library.images_in(group));
        let twins = twins.filter(|other| other.stored().entries == image.stored().entries);
        let defaults = twins.flat_map(|twin| declared(twin.stored()).constants);
        let defaults: BTreeMap<_, _> =
            defaults.map(|constant| (constant.name, constant.default)).collect();
        if defaults.is_empty() {
            Self::NothingSet
        } else {
            Self::Values(defaults.into_iter().map(expected).collect())
        }
    }

    pub fn is_always(&self) -> bool {
        matches!(self, Self::Always)
    }

    pub fn holds(&self, constants: Option<&Constants>) -> bool {
        match self {
            Self::Always => true,
            Self::Values(values) => values.iter().all(|expected| {
                let value = constants.and_then(|constants| constants.set_value(&expected.id));
                value.map_or(expected.is_default, |value| value == expected.value)
            }),
            Self::NothingSet => constants.is_none_or(|constants| {
                constants
                    .0
                    .iter()
                    .all(|slot| slot.value.is_none() || slot.value == slot.constant.default)
            }),
        }
    }
}
