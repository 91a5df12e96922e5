//! The names of `sycl::aspect` values, and what a device is known to have of them.

use std::collections::BTreeSet;

use fatlink_image_format::AspectId;

/// As numbered by DPC++ 2025.3.
const NAMES: &[(u32, &str)] = &[
    (0, "host"),
    (1, "cpu"),
    (2, "gpu"),
    (3, "accelerator"),
    (4, "custom"),
    (5, "fp16"),
    (6, "fp64"),
    (7, "int64_base_atomics"),
    (8, "int64_extended_atomics"),
    (9, "image"),
    (10, "online_compiler"),
    (11, "online_linker"),
    (12, "queue_profiling"),
    (13, "usm_device_allocations"),
    (14, "usm_host_allocations"),
    (15, "usm_shared_allocations"),
    (16, "usm_restricted_shared_allocations"),
    (17, "usm_system_allocations"),
    (18, "ext_intel_pci_address"),
    (19, "ext_intel_gpu_eu_count"),
    (20, "ext_intel_gpu_eu_simd_width"),
    (21, "ext_intel_gpu_slices"),
    (22, "ext_intel_gpu_subslices_per_slice"),
    (23, "ext_intel_gpu_eu_count_per_subslice"),
    (24, "ext_intel_max_mem_bandwidth"),
    (25, "ext_intel_mem_channel"),
    (26, "usm_atomic_host_allocations"),
    (27, "usm_atomic_shared_allocations"),
    (28, "atomic64"),
    (29, "ext_intel_device_info_uuid"),
    (30, "ext_oneapi_srgb"),
    (31, "ext_oneapi_native_assert"),
    (32, "host_debuggable"),
    (33, "ext_intel_gpu_hw_threads_per_eu"),
    (34, "ext_oneapi_cuda_async_barrier"),
    (36, "ext_intel_free_memory"),
    (37, "ext_intel_device_id"),
    (38, "ext_intel_memory_clock_rate"),
    (39, "ext_intel_memory_bus_width"),
    (40, "emulated"),
    (41, "ext_intel_legacy_image"),
    (42, "ext_oneapi_bindless_images"),
    (43, "ext_oneapi_bindless_images_shared_usm"),
    (44, "ext_oneapi_bindless_images_1d_usm"),
    (45, "ext_oneapi_bindless_images_2d_usm"),
    (46, "ext_oneapi_external_memory_import"),
    (48, "ext_oneapi_external_semaphore_import"),
    (50, "ext_oneapi_mipmap"),
    (51, "ext_oneapi_mipmap_anisotropy"),
    (52, "ext_oneapi_mipmap_level_reference"),
    (53, "ext_intel_esimd"),
    (54, "ext_oneapi_ballot_group"),
    (55, "ext_oneapi_fixed_size_group"),
    (56, "ext_oneapi_opportunistic_group"),
    (57, "ext_oneapi_tangle_group"),
    (58, "ext_intel_matrix"),
    (59, "ext_oneapi_is_composite"),
    (60, "ext_oneapi_is_component"),
    (61, "ext_oneapi_graph"),
    (62, "ext_intel_fpga_task_sequence"),
    (63, "ext_oneapi_limited_graph"),
    (64, "ext_oneapi_private_alloca"),
    (65, "ext_oneapi_cubemap"),
    (66, "ext_oneapi_cubemap_seamless_filtering"),
    (67, "ext_oneapi_bindless_sampled_image_fetch_1d_usm"),
    (68, "ext_oneapi_bindless_sampled_image_fetch_1d"),
    (69, "ext_oneapi_bindless_sampled_image_fetch_2d_usm"),
    (70, "ext_oneapi_bindless_sampled_image_fetch_2d"),
    (72, "ext_oneapi_bindless_sampled_image_fetch_3d"),
    (73, "ext_oneapi_queue_profiling_tag"),
    (74, "ext_oneapi_virtual_mem"),
    (75, "ext_oneapi_cuda_cluster_group"),
    (76, "ext_oneapi_image_array"),
    (77, "ext_oneapi_unique_addressing_per_dim"),
    (78, "ext_oneapi_bindless_images_sample_1d_usm"),
    (79, "ext_oneapi_bindless_images_sample_2d_usm"),
    (80, "ext_oneapi_atomic16"),
    (81, "ext_oneapi_virtual_functions"),
    (82, "ext_intel_spill_memory_size"),
    (83, "ext_oneapi_bindless_images_gather"),
    (84, "ext_intel_current_clock_throttle_reasons"),
    (85, "ext_intel_fan_speed"),
    (86, "ext_intel_power_limits"),
    (87, "ext_oneapi_async_memory_alloc"),
    (88, "ext_intel_device_info_luid"),
    (89, "ext_intel_device_info_node_mask"),
    (90, "ext_oneapi_exportable_device_mem"),
];

/// Names that earlier releases gave to these numbers. They are read, and never printed.
const FORMER_NAMES: &[(u32, &str)] = &[
    (35, "ext_oneapi_bfloat16_math_functions"),
    (46, "ext_oneapi_interop_memory_import"),
    (47, "ext_oneapi_interop_memory_export"),
    (48, "ext_oneapi_interop_semaphore_import"),
    (49, "ext_oneapi_interop_semaphore_export"),
];

/// Every aspect that has a name, in ascending order.
pub fn all_aspects() -> impl Iterator<Item = (AspectId, &'static str)> {
    NAMES.iter().map(|&(number, name)| (AspectId(number), name))
}

pub fn aspect_name(aspect: AspectId) -> Option<&'static str> {
    NAMES.binary_search_by_key(&aspect.0, |row| row.0).ok().map(|index| NAMES[index].1)
}

/// The name, or the number of an aspect that has none.
pub fn aspect_label(aspect: AspectId) -> String {
    aspect_name(aspect).map_or_else(|| aspect.0.to_string(), str::to_owned)
}

pub fn aspect_by_name(name: &str) -> Option<AspectId> {
    let mut rows = NAMES.iter().chain(FORMER_NAMES);
    rows.find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| AspectId(row.0))
}

/// The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aspects {
    pub present: BTreeSet<AspectId>,
    pub absent: BTreeSet<AspectId>,
    /// Whatever is not present is absent: the opposite of `may_support_other_aspects`.
    pub complete: bool,
}

impl Aspects {
    /// `None` is unknown.
    pub fn has(&self, aspect: AspectId) -> Option<bool> {
        if self.present.contains(&aspect) {
            return Some(true);
        }
        (self.complete || self.absent.contains(&aspect)).then_some(false)
    }

    pub fn set(&mut self, aspect: AspectId, present: bool) {
        let (into, out_of) = match present {
            true => (&mut self.present, &mut self.absent),
            false => (&mut self.absent, &mut self.present),
        };
        into.insert(aspect);
        out_of.remove(&aspect);
    }
}
