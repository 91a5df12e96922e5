//! What an image asks of a device, read from its property sets.

use crate::{PropertySets, PropertyValue, names};

/// A `sycl::aspect`, by the number that binaries store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AspectId(pub u32);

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
    pub fn from_properties(sets: &PropertySets) -> Self {
        let value = |key| sets.get(names::DEVICE_REQUIREMENTS, key);
        let array = |key| value(key).and_then(PropertyValue::as_array);
        let numbers = |key| array(key).into_iter().flat_map(|array| array.u32s());
        let list = |key| {
            let text = value(key).and_then(PropertyValue::as_str).unwrap_or_default();
            text.split(';').filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        let arguments = sets.set(names::ARGUMENT_BYTES).into_iter().flat_map(|set| set.values());
        Self {
            aspects: numbers("aspects").map(AspectId).collect(),
            fixed_targets: numbers("fixed_target").collect(),
            sub_group_size: value("reqd_sub_group_size").and_then(PropertyValue::as_u32),
            work_group_size: match array("reqd_work_group_size_uint64_t") {
                Some(sizes) => sizes.u64s().collect(),
                None => numbers("reqd_work_group_size").map(u64::from).collect(),
            },
            work_group_dimensions: value("work_group_num_dim").and_then(PropertyValue::as_u32),
            joint_matrix: list("joint_matrix"),
            joint_matrix_mad: list("joint_matrix_mad"),
            argument_bytes: arguments.filter_map(PropertyValue::as_u32).max(),
            esimd: sets.flag(names::MISC_PROPERTIES, names::IS_ESIMD_IMAGE),
        }
    }

    /// Fills `SYCL/device requirements`. Argument sizes and ESIMD belong to other sets.
    pub fn write(&self, sets: &mut PropertySets) {
        let mut put = |key, value| sets.insert(names::DEVICE_REQUIREMENTS, key, value);
        put("aspects", PropertyValue::u32s(self.aspects.iter().map(|aspect| aspect.0)));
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
    }
}
