//! What an image asks of a device, read from its property sets.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::{AspectId, PropertySets, PropertyValue, Release, Releases, names};

const OTHER_SUB_GROUP_SIZES: &str = "other sub-group sizes";
const OTHER_WORK_GROUP_SIZES: &str = "other work-group sizes";

type Pairs<'a> = Vec<(Cow<'a, str>, PropertyValue)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements {
    /// Ascending.
    pub aspects: Vec<AspectId>,
    /// From `sycl_fixed_targets`, which names devices by aspect numbers; empty allows all.
    pub fixed_targets: Vec<u32>,
    pub sub_group_size: Option<u32>,
    /// In the IR's order, which is the reverse of SYCL's; empty if none is required.
    pub work_group_size: Vec<u64>,
    pub work_group_dimensions: Option<u32>,
    /// The runtime's properties hold one size of each kind. These are the sizes that other kernels
    /// of the image require, where it is unsplit or they share state.
    pub other_sub_group_sizes: Vec<u32>,
    /// If there are any, every kernel's is among them, with 1x1x1 for one that requires none.
    pub other_work_group_sizes: Vec<[u64; 3]>,
    /// Each `type,use,rows,cols`.
    pub joint_matrix: Vec<String>,
    /// Each `A,B,C,D,M,K,N`.
    pub joint_matrix_mad: Vec<String>,
    /// Of the kernel whose arguments take the most.
    pub argument_bytes: Option<u32>,
    /// ESIMD images ignore the sub-group size.
    pub esimd: bool,
}

impl Requirements {
    /// For properties on their own. [`Image::requirements`](crate::Image::requirements) has more
    /// evidence of what their numbers mean.
    pub fn from_properties(sets: &PropertySets) -> Self {
        Self::read(sets, sets.releases())
    }

    /// For properties that one of `releases` wrote.
    pub fn read(sets: &PropertySets, releases: Releases) -> Self {
        let copy = |name: &str| {
            let pairs = sets.set(name).into_iter().flatten();
            pairs.map(|(key, value)| (key.into(), value.clone())).collect()
        };
        Self::from_sets(copy, releases)
    }

    /// `set` gives the keys and values of a set by its name.
    pub(crate) fn from_sets<'a>(set: impl Fn(&str) -> Pairs<'a>, releases: Releases) -> Self {
        fn find<'p>(pairs: &'p Pairs, key: &str) -> Option<&'p PropertyValue> {
            pairs.iter().rfind(|pair| pair.0 == key).map(|pair| &pair.1)
        }
        let [requirements, arguments, facts, misc] = [
            names::DEVICE_REQUIREMENTS,
            names::ARGUMENT_BYTES,
            names::IMAGE_FACTS,
            names::MISC_PROPERTIES,
        ]
        .map(set);
        let value = |key| find(&requirements, key);
        let array = |key| value(key).and_then(PropertyValue::as_array);
        let numbers = |key| array(key).into_iter().flat_map(|array| array.u32s());
        let list = |key| {
            let text = value(key).and_then(PropertyValue::as_str).unwrap_or_default();
            text.split(';').filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        let fact = |key| find(&facts, key).and_then(PropertyValue::as_array);
        let sub_groups = fact(OTHER_SUB_GROUP_SIZES).into_iter().flat_map(|array| array.u32s());
        let axes =
            Vec::from_iter(fact(OTHER_WORK_GROUP_SIZES).into_iter().flat_map(|array| array.u64s()));
        let for_vendor = find(&facts, names::VENDOR_ASPECT).and_then(PropertyValue::as_u32);
        let needed = numbers(names::ASPECTS).filter(|&number| Some(number) != for_vendor);
        let mut aspects: Vec<_> = needed.map(|number| releases.aspect(number)).collect();
        aspects.sort_unstable();
        Self {
            aspects,
            fixed_targets: numbers("fixed_target").collect(),
            sub_group_size: value("reqd_sub_group_size").and_then(PropertyValue::as_u32),
            work_group_size: match array("reqd_work_group_size_uint64_t") {
                Some(sizes) => sizes.u64s().collect(),
                None => numbers("reqd_work_group_size").map(u64::from).collect(),
            },
            work_group_dimensions: value("work_group_num_dim").and_then(PropertyValue::as_u32),
            other_sub_group_sizes: sub_groups.collect(),
            other_work_group_sizes: axes.as_chunks().0.to_vec(),
            joint_matrix: list("joint_matrix"),
            joint_matrix_mad: list("joint_matrix_mad"),
            argument_bytes: arguments.iter().filter_map(|pair| pair.1.as_u32()).max(),
            esimd: find(&misc, names::IS_ESIMD_IMAGE).and_then(PropertyValue::as_u32) > Some(0),
        }
    }

    /// Fills `SYCL/device requirements`. Argument sizes and ESIMD belong to other sets. An aspect
    /// that `release` lacks is left out, as its runtime has no way to check it.
    pub fn write(&self, sets: &mut PropertySets, release: Release) {
        let mut put = |key, value| sets.insert(names::DEVICE_REQUIREMENTS, key, value);
        put(
            names::ASPECTS,
            ascending(self.aspects.iter().filter_map(|&aspect| release.aspect_number(aspect))),
        );
        if !self.fixed_targets.is_empty() {
            put("fixed_target", PropertyValue::u32s(self.fixed_targets.iter().copied()));
        }
        if !self.joint_matrix.is_empty() {
            put("joint_matrix", PropertyValue::bytes(self.joint_matrix.join(";")));
        }
        if !self.joint_matrix_mad.is_empty() {
            put("joint_matrix_mad", PropertyValue::bytes(self.joint_matrix_mad.join(";")));
        }
        if let Some(size) = self.sub_group_size {
            put("reqd_sub_group_size", PropertyValue::U32(size));
        }
        if !self.work_group_size.is_empty() {
            let sizes = self.work_group_size.iter().copied();
            put("reqd_work_group_size_uint64_t", PropertyValue::u64s(sizes));
        }
        if let Some(dimensions) = self.work_group_dimensions {
            put("work_group_num_dim", PropertyValue::U32(dimensions));
        }
        if !self.other_sub_group_sizes.is_empty() {
            let sizes = PropertyValue::u32s(self.other_sub_group_sizes.iter().copied());
            sets.insert(names::IMAGE_FACTS, OTHER_SUB_GROUP_SIZES, sizes);
        }
        if !self.other_work_group_sizes.is_empty() {
            let axes = PropertyValue::u64s(self.other_work_group_sizes.concat());
            sets.insert(names::IMAGE_FACTS, OTHER_WORK_GROUP_SIZES, axes);
        }
    }
}

fn ascending(numbers: impl IntoIterator<Item = u32>) -> PropertyValue {
    PropertyValue::u32s(BTreeSet::from_iter(numbers))
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RetargetError {
    #[error("its properties are for a release of DPC++ that this fatlink does not know")]
    UnknownRelease,
    #[error("it needs the aspect {0}, which DPC++ {1} does not have")]
    MissingAspect(AspectId, Release),
}

impl PropertySets {
    /// The releases that these properties may be written for.
    pub fn releases(&self) -> Releases {
        Releases::with_properties(|set, key| self.get(set, key).cloned())
    }

    /// States the release, unless the properties already tell as much as its runtime cares about.
    pub fn state_release(&mut self, release: Release) {
        if !release.has_device_library_mask || !self.releases().contains(release) {
            let name = PropertyValue::bytes(release.to_string());
            self.insert(names::IMAGE_FACTS, names::RELEASE, name);
        }
    }

    /// The same properties as the runtime of `release` reads them. Those that do not tell their
    /// release are taken to be for that one.
    pub fn for_release(&self, release: Release) -> Result<Cow<'_, Self>, RetargetError> {
        let own = self.releases();
        if own.contains(release) {
            return Ok(Cow::Borrowed(self));
        } else if own.is_outside_table() {
            return Err(RetargetError::UnknownRelease);
        }
        let mut sets = self.clone();
        if self.get(names::DEVICE_REQUIREMENTS, names::ASPECTS).is_some() {
            let number = |aspect: AspectId| {
                // Passed on as it is, a number without a name could come to mean another aspect.
                let number = release
                    .aspect_number(aspect)
                    .filter(|&number| release.aspect(number) == aspect);
                number.ok_or(RetargetError::MissingAspect(aspect, release))
            };
            let aspects = Requirements::read(self, own).aspects.into_iter();
            let numbers = aspects.map(number).collect::<Result<Vec<_>, _>>()?;
            sets.insert(names::DEVICE_REQUIREMENTS, names::ASPECTS, ascending(numbers));
        }
        sets.state_release(release);
        Ok(Cow::Owned(sets))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(aspect: &str, release: Release) -> PropertySets {
        let mut sets = PropertySets::default();
        let aspects = vec![AspectId::FP64, AspectId::named(aspect).unwrap()];
        Requirements { aspects, ..Requirements::default() }.write(&mut sets, release);
        if release.has_device_library_mask {
            sets.insert(names::DEVICE_LIBRARY_MASK, names::MASK, PropertyValue::U32(0));
        }
        sets.state_release(release);
        sets
    }

    #[test]
    fn aspects_keep_their_names_in_another_release() {
        let (old, new) = (Release::DEFAULT, Release::find(2026, 2).unwrap());
        for (from, to, number) in [(old, new, 27), (new, old, 28)] {
            let sets = written("atomic64", from).for_release(to).unwrap().into_owned();
            let stored = sets.get(names::DEVICE_REQUIREMENTS, names::ASPECTS);
            assert_eq!(stored, Some(&PropertyValue::u32s([6, number])));
            let aspects = Requirements::from_properties(&sets).aspects;
            assert_eq!(aspects, [AspectId::FP64, AspectId::ATOMIC64]);
        }
        let error = written("ext_oneapi_chunk", new).for_release(old).unwrap_err();
        assert!(error.to_string().contains("ext_oneapi_chunk, which DPC++ 2025.3"), "{error}");
    }
}
