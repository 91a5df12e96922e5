//! Device symbols that an image needs and no file of its process supplies.

use fatlink_device_config::Family;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::library::{Image, may_be_opencl_c};
use crate::reason::Unresolved;

/// What is wrong with an image if others supply only what `is_supplied` says.
pub fn own_fault(image: &Image, is_supplied: impl Fn(&str) -> bool) -> Option<Unresolved> {
    let facts = image.facts();
    if let Some(import) = facts.linkage.imports.iter().find(|name| !is_supplied(name)) {
        return Some(Unresolved::Import(import.clone()));
    }
    // A back end has already resolved the symbols of any other code.
    if !matches!(facts.label.family, None | Some(Family::Spirv)) {
        return None;
    }
    let members = image.members().as_ref().ok()?.as_ref()?;
    let imports = FxHashSet::from_iter(&facts.linkage.imports);
    let mut undefined = members.undefined.iter().filter(|name| !imports.contains(name));
    let has_virtual = !facts.linkage.virtual_sets.is_empty();
    let is_missing = |name: &&String| !(has_virtual && is_supplied(name));
    match undefined.clone().filter(is_missing).find(|name| !may_be_opencl_c(name)) {
        Some(name) => Some(Unresolved::Undefined(name.clone())),
        None => undefined.find(is_missing).cloned().map(Unresolved::MaybeBuiltIn),
    }
}

/// The fault of each image that cannot be built, and of each that imports from only such images.
/// Every image and import is visited once.
pub fn resolve(images: &[Image]) -> Vec<Option<Unresolved>> {
    let mut exporters = FxHashMap::<&str, usize>::default();
    let mut importers = FxHashMap::<&str, Vec<usize>>::default();
    let mut virtual_functions = FxHashSet::<&str>::default();
    for (index, image) in images.iter().enumerate() {
        let linkage = &image.facts().linkage;
        linkage.exports.iter().for_each(|name| *exporters.entry(name).or_default() += 1);
        linkage.imports.iter().for_each(|name| importers.entry(name).or_default().push(index));
        if !linkage.virtual_sets.is_empty() {
            virtual_functions.extend(image.stored().entries.iter().map(|name| &**name));
        }
    }
    let fault = |image: &Image| {
        let has_virtual = !image.facts().linkage.virtual_sets.is_empty();
        own_fault(image, |name| {
            exporters.contains_key(name) || has_virtual && virtual_functions.contains(name)
        })
    };
    let mut faults: Vec<_> = images.iter().map(fault).collect();
    let fails = |fault: &Option<Unresolved>| fault.as_ref().is_some_and(Unresolved::is_certain);
    let mut pending: Vec<_> = (0..images.len()).filter(|&index| fails(&faults[index])).collect();
    while let Some(failed) = pending.pop() {
        for name in &images[failed].facts().linkage.exports {
            let left = exporters.entry(name).or_default();
            *left -= 1;
            if *left > 0 {
                continue;
            }
            for &importer in importers.get(name.as_str()).into_iter().flatten() {
                if !fails(&faults[importer]) {
                    faults[importer] = faults[failed].clone();
                    pending.push(importer);
                }
            }
        }
    }
    faults
}
