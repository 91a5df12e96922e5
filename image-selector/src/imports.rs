//! Finds the images that an image must be linked with.

use std::sync::Arc;

use fatlink_image_format::{self as format, PropertySets, demangle, names};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Image;
use crate::constants::Condition;
use crate::plan::{Piece, Refusal, Setting, assess, because};

/// Which images of a library offer what, by index.
#[derive(Default)]
pub struct Providers {
    of_symbol: FxHashMap<String, Vec<u32>>,
    of_virtual_set: FxHashMap<String, Vec<u32>>,
}

fn keys<'a>(properties: &'a PropertySets, set: &str) -> impl Iterator<Item = &'a String> {
    properties.set(set).into_iter().flat_map(|set| set.keys())
}

/// The sets that an image defines or calls.
fn virtual_sets(properties: &PropertySets) -> impl Iterator<Item = &str> {
    let values = properties.set(names::VIRTUAL_FUNCTIONS).into_iter().flat_map(|set| set.values());
    values.filter_map(|value| value.as_str()).flat_map(|list| list.split(','))
}

/// Whether other images may need this one.
pub fn is_provider(image: &format::Image) -> bool {
    let properties = image.properties();
    keys(&properties, names::EXPORTED_SYMBOLS).next().is_some()
        || virtual_sets(&properties).next().is_some()
}

impl Providers {
    pub fn new(images: &[format::Image]) -> Self {
        let mut providers = Self::default();
        for (index, image) in (0..).zip(images) {
            let properties = image.properties();
            for symbol in keys(&properties, names::EXPORTED_SYMBOLS) {
                providers.of_symbol.entry(symbol.clone()).or_default().push(index);
            }
            for set in virtual_sets(&properties) {
                providers.of_virtual_set.entry(set.to_owned()).or_default().push(index);
            }
        }
        providers
    }
}

/// A kernel needs whatever the functions that it calls need.
fn not_exported(symbol: &str, refusals: impl Iterator<Item = Refusal>) -> Refusal {
    let unmet = refusals.filter_map(|refusal| match refusal {
        Refusal::Unmet(unmet) => Some(unmet),
        _ => None,
    });
    let missing =
        || because(format!("imports {}, which no usable image exports", demangle(symbol)));
    unmet.min().map_or_else(missing, Refusal::Unmet)
}

/// Everything that `main` reaches.
pub fn resolve(main: &Piece, setting: Setting) -> Result<Vec<Piece>, Refusal> {
    let Some(libraries) = setting.libraries else { return Ok(Vec::new()) };
    let (is_portable, device) = (main.code.is_portable(), setting.device.description());
    let assessed = |list: &dyn Fn(&Providers) -> Option<&Vec<u32>>| {
        let images = libraries.iter().flat_map(|library| {
            list(library.providers()).into_iter().flatten().map(|&index| Image::new(library, index))
        });
        let is_wanted = |image: &Image| {
            let is_native_bfloat16 =
                image.stored().property(names::DEVICE_LIBRARY, names::NATIVE_BFLOAT16);
            let is_native_bfloat16 = is_native_bfloat16.and_then(|it| it.as_u32()) == Some(1);
            Condition::of(image).is_always() && (device.has_bfloat16 || !is_native_bfloat16)
        };
        images.filter(is_wanted).map(|it| assess(&it, is_portable, device)).collect::<Vec<_>>()
    };

    let mut found: Vec<Piece> = Vec::new();
    let (mut defined, mut linked_sets) = (FxHashSet::default(), FxHashSet::default());
    let mut pending = Vec::new();
    let admit = |image: &Image, pending: &mut Vec<_>, defined: &mut FxHashSet<_>| {
        let properties = image.stored().properties();
        defined.extend(keys(&properties, names::EXPORTED_SYMBOLS).cloned());
        pending.push((image.clone(), properties));
    };
    admit(&main.image, &mut pending, &mut defined);
    while let Some((importer, properties)) = pending.pop() {
        for symbol in keys(&properties, names::IMPORTED_SYMBOLS) {
            if defined.contains(symbol) {
                continue;
            }
            let key = |piece: &Piece| {
                let is_foreign = !Arc::ptr_eq(&piece.image.library, &importer.library);
                (is_foreign, piece.fit.route, piece.fit.distance)
            };
            let (usable, refused): (Vec<_>, Vec<_>) =
                assessed(&|providers| providers.of_symbol.get(symbol))
                    .into_iter()
                    .partition(Result::is_ok);
            let exporter = (usable.into_iter().flatten())
                .min_by(|a, b| key(a).cmp(&key(b)).then_with(|| a.image.canonical_order(&b.image)))
                .ok_or_else(|| not_exported(symbol, refused.into_iter().filter_map(Result::err)))?;
            admit(&exporter.image, &mut pending, &mut defined);
            found.push(exporter);
        }
        // A function's address holds only within one program, so all who use a set share one.
        for set in virtual_sets(&properties).filter(|_| is_portable) {
            if !linked_sets.insert(set.to_owned()) {
                continue;
            }
            for piece in assessed(&|it| it.of_virtual_set.get(set)).into_iter().flatten() {
                if piece.image != main.image && found.iter().all(|it| it.image != piece.image) {
                    admit(&piece.image, &mut pending, &mut defined);
                    found.push(piece);
                }
            }
        }
    }
    Ok(found)
}
