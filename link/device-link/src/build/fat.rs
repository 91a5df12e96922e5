//! Puts the code of several NVIDIA targets into one fatbin, and of AMD's into one bundle.
//!
//! The SYCL runtime cannot tell the images of one vendor's GPUs apart, and takes the last. The
//! vendor's driver can tell the members of one image apart. The members share that image's
//! properties, so only images that the runtime would treat alike are joined. The result stands where
//! the last of them stood, and every GPU so keeps at least the code that it would have been given.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use fatlink_image_format::fatbin::{self, Fatbin};
use fatlink_image_format::offload_bundle::{self, Bundle};
use fatlink_image_format::{PropertySets, PropertyValue, ReadError, names};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::{ImageId, Listing, PlannedImage, TargetImages};
use crate::split::IrImage;

/// zstd's, as in the wrapper.
const LEVEL: i32 = 10;
/// The driver leaves a target's own name among the options of its images.
const PROCESSOR_OPTIONS: [&str; 2] = ["--offload-arch=", "--cuda-gpu-arch="];
/// The requirements that only ever refuse a launch. Each member's own GPU meets that member's.
const REFUSING: [&str; 3] = [names::ASPECTS, "joint_matrix", "joint_matrix_mad"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Container {
    Fatbin,
    Bundle,
}

/// Numbers that are equal for the entry points which share an image on every target. Each target is
/// split apart, and small differences in their code can put the cuts in other places.
pub fn classes<'i>(images: impl Iterator<Item = &'i IrImage>) -> FxHashMap<&'i str, usize> {
    let mut places = IndexMap::<_, Vec<_>>::new();
    for (position, image) in images.enumerate() {
        for symbol in &image.symbols {
            let omitted = image.properties.get(names::KERNEL_PARAM_OPT, symbol);
            places.entry(symbol.as_str()).or_default().push((position, omitted));
        }
    }
    let mut classes = IndexSet::new();
    let mut class = |places: Vec<(usize, Option<&PropertyValue>)>| {
        // A kernel that takes other arguments on one target must not hold back its neighbours.
        let first_alike = |own| places.iter().position(|&(_, other)| other == own);
        let key = places.iter().map(|&(position, omitted)| (position, first_alike(omitted)));
        classes.insert_full(Vec::from_iter(key)).0
    };
    places.into_iter().map(|(symbol, places)| (symbol, class(places))).collect()
}

/// The `classes` of the entry points of `images`, numbered anew, if some image holds several.
pub fn classes_to_part(
    images: &[IrImage],
    classes: &FxHashMap<&str, usize>,
) -> Option<BTreeMap<String, usize>> {
    let class = |symbol: &String| classes[symbol.as_str()];
    let is_mixed =
        |image: &IrImage| image.symbols.windows(2).any(|two| class(&two[0]) != class(&two[1]));
    let mut own = IndexSet::new();
    let numbered = |symbol: &String| (symbol.clone(), own.insert_full(class(symbol)).0);
    let symbols = images.iter().flat_map(|image| &image.symbols);
    images.iter().any(is_mixed).then(|| symbols.map(numbered).collect())
}

/// Decides which images are joined.
pub fn gather(targets: &mut [TargetImages]) {
    let mut by_symbols = IndexMap::<_, Vec<Vec<ImageId>>>::new();
    for (target, own) in targets.iter().enumerate() {
        let Some(container) = own.container else { continue };
        for (image, planned) in own.images.iter().enumerate() {
            if planned.is_placeholder() {
                continue;
            }
            let key = (container, own.options(), BTreeSet::from_iter(&planned.symbols));
            let groups = by_symbols.entry(key).or_default();
            let fits = |group: &&mut Vec<ImageId>| {
                group.iter().all(|other| targets[other.target].name != own.name)
                    && are_alike(group[0].among(targets), planned)
            };
            match groups.iter_mut().find(fits) {
                Some(group) => group.push(ImageId { target, image }),
                None => groups.push(vec![ImageId { target, image }]),
            }
        }
    }
    for group in Vec::from_iter(by_symbols.into_values().flatten()) {
        let [ref others @ .., last] = group[..] else { continue };
        if others.is_empty() {
            continue;
        }
        let mut properties = last.among(targets).properties.clone();
        for other in others {
            relax(&mut properties, &other.among(targets).properties);
            targets[other.target].images[other.image].listing = Listing::Member;
        }
        let family = PropertyValue::bytes(targets[last.target].description.target.as_str());
        properties.insert(names::IMAGE_FACTS, names::TARGET, family);
        let joined = &mut targets[last.target].images[last.image];
        (joined.properties, joined.listing) = (properties, Listing::With(others.to_vec()));
    }
}

impl<'a> TargetImages<'a> {
    fn options(&self) -> [Vec<&'a str>; 2] {
        let is_shared = |word: &&str| !PROCESSOR_OPTIONS.iter().any(|own| word.starts_with(own));
        [&self.description.compile_options, &self.description.link_options]
            .map(|options| options.split_whitespace().filter(is_shared).collect())
    }
}

fn are_alike(one: &PlannedImage, other: &PlannedImage) -> bool {
    let shared = |image: &PlannedImage| {
        let mut sets = image.properties.clone();
        sets.set_mut(names::IMAGE_FACTS).shift_remove(names::TARGET);
        sets.set_mut(names::DEVICE_REQUIREMENTS).retain(|key, _| !REFUSING.contains(&&**key));
        // The runtime lays the constants out in the order in which they are listed.
        let constants = Vec::from_iter(sets.set_mut(names::SPEC_CONSTANTS).keys().cloned());
        (image.is_baked, sets, constants)
    };
    shared(one) == shared(other)
}

/// Leaves of the [`REFUSING`] requirements what `other` has too.
fn relax(properties: &mut PropertySets, other: &PropertySets) {
    let theirs = |key: &str| other.get(names::DEVICE_REQUIREMENTS, key);
    let numbers = |value: &PropertyValue| {
        Vec::from_iter(value.as_array().into_iter().flat_map(|array| array.u32s()))
    };
    properties.set_mut(names::DEVICE_REQUIREMENTS).retain(|key, own| {
        if key == names::ASPECTS {
            let theirs = theirs(key).map(numbers).unwrap_or_default();
            let common = numbers(own).into_iter().filter(|aspect| theirs.contains(aspect));
            *own = PropertyValue::u32s(common);
            return true;
        }
        theirs(key) == Some(own)
    });
}

impl Container {
    /// One container with the members of all `parts`. It is the same in any order of theirs.
    pub fn join(self, parts: &[Cow<[u8]>], compresses: bool) -> Result<Vec<u8>, ReadError> {
        match self {
            Self::Fatbin => join_fatbins(parts, compresses),
            Self::Bundle => join_bundles(parts),
        }
    }
}

/// `fatbinary` compresses PTX, and only big cubins, which those of a shard never are. So they get
/// the packing of the PTX, which the user's driver has to read anyway.
fn join_fatbins(parts: &[Cow<[u8]>], compresses: bool) -> Result<Vec<u8>, ReadError> {
    let mut members = Vec::new();
    for part in parts {
        let own = Fatbin::parse(part)?.members;
        let packing = if compresses { own.iter().find_map(|member| member.packing) } else { None };
        members.extend(own.iter().map(|member| {
            let compressed = packing.and_then(|packing| member.compress(packing, LEVEL));
            (member.arch, compressed.map_or(Cow::Borrowed(member.bytes), Cow::Owned))
        }));
    }
    members.sort_by_key(|(arch, _)| *arch);
    Ok(fatbin::write(members.iter().map(|(_, bytes)| &**bytes)))
}

fn join_bundles(parts: &[Cow<[u8]>]) -> Result<Vec<u8>, ReadError> {
    let bundles = parts.iter().map(|part| Bundle::parse(part)).collect::<Result<Vec<_>, _>>()?;
    let plain = bundles.iter().map(Bundle::plain).collect::<Result<Vec<_>, _>>()?;
    let mut entries = Vec::new();
    for (bundle, plain) in bundles.iter().zip(&plain) {
        entries
            .extend(bundle.entries.iter().map(|entry| (&*entry.id, &plain[entry.range.clone()])));
    }
    // Each part has an entry for the host, which has no code and comes first.
    entries.sort_by_key(|&(id, code)| (!code.is_empty(), id));
    entries.dedup_by_key(|&mut (id, _)| id);
    let joined = offload_bundle::write_packed(&entries);
    let compressed = bundles.iter().find_map(|bundle| bundle.compressed);
    let compressed =
        compressed.and_then(|old| offload_bundle::compress(&joined, old.version, LEVEL));
    Ok(compressed.unwrap_or(joined))
}
