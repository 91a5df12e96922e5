//! The values of `sycl::aspect`, by name, and the numbers that releases give them.

use std::fmt;

/// The numbers are part of the runtime's binary interface, so they change only with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    Since2024,
    Since2026,
}

/// Each name, with its number in every [`Numbering`].
const ASPECTS: &[(&str, [Option<u8>; 2])] = &[
    ("host", [Some(0), Some(0)]),
    ("cpu", [Some(1), Some(1)]),
    ("gpu", [Some(2), Some(2)]),
    ("accelerator", [Some(3), Some(3)]),
    ("custom", [Some(4), Some(4)]),
    ("fp16", [Some(5), Some(5)]),
    ("fp64", [Some(6), Some(6)]),
    ("int64_base_atomics", [Some(7), Some(7)]),
    ("int64_extended_atomics", [Some(8), Some(8)]),
    ("image", [Some(9), Some(9)]),
    ("online_compiler", [Some(10), Some(10)]),
    ("online_linker", [Some(11), Some(11)]),
    ("queue_profiling", [Some(12), Some(12)]),
    ("usm_device_allocations", [Some(13), Some(13)]),
    ("usm_host_allocations", [Some(14), Some(14)]),
    ("usm_shared_allocations", [Some(15), Some(15)]),
    ("usm_restricted_shared_allocations", [Some(16), Some(16)]),
    ("usm_system_allocations", [Some(17), Some(17)]),
    ("ext_intel_pci_address", [Some(18), Some(18)]),
    ("ext_intel_gpu_eu_count", [Some(19), Some(19)]),
    ("ext_intel_gpu_eu_simd_width", [Some(20), Some(20)]),
    ("ext_intel_gpu_slices", [Some(21), Some(21)]),
    ("ext_intel_gpu_subslices_per_slice", [Some(22), Some(22)]),
    ("ext_intel_gpu_eu_count_per_subslice", [Some(23), Some(23)]),
    ("ext_intel_max_mem_bandwidth", [Some(24), Some(24)]),
    ("ext_intel_mem_channel", [Some(25), None]),
    ("usm_atomic_host_allocations", [Some(26), Some(25)]),
    ("usm_atomic_shared_allocations", [Some(27), Some(26)]),
    ("atomic64", [Some(28), Some(27)]),
    ("ext_intel_device_info_uuid", [Some(29), Some(28)]),
    ("ext_oneapi_srgb", [Some(30), Some(29)]),
    ("ext_oneapi_native_assert", [Some(31), Some(30)]),
    ("host_debuggable", [Some(32), Some(31)]),
    ("ext_intel_gpu_hw_threads_per_eu", [Some(33), Some(32)]),
    ("ext_oneapi_cuda_async_barrier", [Some(34), Some(33)]),
    ("ext_oneapi_bfloat16_math_functions", [Some(35), None]),
    ("ext_intel_free_memory", [Some(36), Some(34)]),
    ("ext_intel_device_id", [Some(37), Some(35)]),
    ("ext_intel_memory_clock_rate", [Some(38), Some(36)]),
    ("ext_intel_memory_bus_width", [Some(39), Some(37)]),
    ("emulated", [Some(40), Some(38)]),
    ("ext_intel_legacy_image", [Some(41), Some(39)]),
    ("ext_oneapi_bindless_images", [Some(42), Some(40)]),
    ("ext_oneapi_bindless_images_shared_usm", [Some(43), Some(41)]),
    ("ext_oneapi_bindless_images_1d_usm", [Some(44), Some(42)]),
    ("ext_oneapi_bindless_images_2d_usm", [Some(45), Some(43)]),
    ("ext_oneapi_external_memory_import", [Some(46), Some(44)]),
    ("ext_oneapi_interop_memory_export", [Some(47), None]),
    ("ext_oneapi_external_semaphore_import", [Some(48), Some(45)]),
    ("ext_oneapi_interop_semaphore_export", [Some(49), None]),
    ("ext_oneapi_mipmap", [Some(50), Some(46)]),
    ("ext_oneapi_mipmap_anisotropy", [Some(51), Some(47)]),
    ("ext_oneapi_mipmap_level_reference", [Some(52), Some(48)]),
    ("ext_intel_esimd", [Some(53), Some(49)]),
    ("ext_oneapi_ballot_group", [Some(54), None]),
    ("ext_oneapi_fixed_size_group", [Some(55), None]),
    ("ext_oneapi_opportunistic_group", [Some(56), None]),
    ("ext_oneapi_tangle_group", [Some(57), None]),
    ("ext_intel_matrix", [Some(58), Some(53)]),
    ("ext_oneapi_is_composite", [Some(59), Some(54)]),
    ("ext_oneapi_is_component", [Some(60), Some(55)]),
    ("ext_oneapi_graph", [Some(61), Some(56)]),
    ("ext_intel_fpga_task_sequence", [Some(62), None]),
    ("ext_oneapi_limited_graph", [Some(63), Some(57)]),
    ("ext_oneapi_private_alloca", [Some(64), Some(58)]),
    ("ext_oneapi_cubemap", [Some(65), Some(59)]),
    ("ext_oneapi_cubemap_seamless_filtering", [Some(66), Some(60)]),
    ("ext_oneapi_bindless_sampled_image_fetch_1d_usm", [Some(67), Some(61)]),
    ("ext_oneapi_bindless_sampled_image_fetch_1d", [Some(68), Some(62)]),
    ("ext_oneapi_bindless_sampled_image_fetch_2d_usm", [Some(69), Some(63)]),
    ("ext_oneapi_bindless_sampled_image_fetch_2d", [Some(70), Some(64)]),
    ("ext_oneapi_bindless_sampled_image_fetch_3d", [Some(72), Some(65)]),
    ("ext_oneapi_queue_profiling_tag", [Some(73), Some(66)]),
    ("ext_oneapi_virtual_mem", [Some(74), Some(67)]),
    ("ext_oneapi_cuda_cluster_group", [Some(75), Some(68)]),
    ("ext_oneapi_image_array", [Some(76), Some(69)]),
    ("ext_oneapi_unique_addressing_per_dim", [Some(77), Some(70)]),
    ("ext_oneapi_bindless_images_sample_1d_usm", [Some(78), Some(71)]),
    ("ext_oneapi_bindless_images_sample_2d_usm", [Some(79), Some(72)]),
    ("ext_oneapi_atomic16", [Some(80), Some(73)]),
    ("ext_oneapi_virtual_functions", [Some(81), Some(74)]),
    ("ext_intel_spill_memory_size", [Some(82), Some(75)]),
    ("ext_oneapi_bindless_images_gather", [Some(83), Some(76)]),
    ("ext_intel_current_clock_throttle_reasons", [Some(84), Some(77)]),
    ("ext_intel_fan_speed", [Some(85), Some(78)]),
    ("ext_intel_power_limits", [Some(86), Some(79)]),
    ("ext_oneapi_async_memory_alloc", [Some(87), Some(80)]),
    ("ext_intel_device_info_luid", [Some(88), Some(81)]),
    ("ext_intel_device_info_node_mask", [Some(89), Some(82)]),
    ("ext_oneapi_exportable_device_mem", [Some(90), Some(83)]),
    ("ext_oneapi_fragment", [None, Some(50)]),
    ("ext_oneapi_chunk", [None, Some(51)]),
    ("ext_oneapi_tangle", [None, Some(52)]),
    ("ext_oneapi_clock_sub_group", [None, Some(84)]),
    ("ext_oneapi_clock_work_group", [None, Some(85)]),
    ("ext_oneapi_clock_device", [None, Some(86)]),
    ("ext_oneapi_is_integrated_gpu", [None, Some(87)]),
    ("ext_oneapi_ipc_memory", [None, Some(88)]),
    ("ext_oneapi_device_wait", [None, Some(89)]),
    ("ext_intel_xe_stack_count", [None, Some(90)]),
    ("ext_intel_xe_regions_per_stack", [None, Some(91)]),
    ("ext_intel_xe_clusters_per_region", [None, Some(92)]),
    ("ext_intel_xe_cores_per_cluster", [None, Some(93)]),
    ("ext_intel_eus_per_xe_core", [None, Some(94)]),
    ("ext_intel_max_lanes_per_hw_thread", [None, Some(95)]),
    ("ext_oneapi_ipc_physical_memory", [None, Some(96)]),
    ("ext_oneapi_register_host_memory", [None, Some(97)]),
    ("ext_oneapi_per_event_profiling", [None, Some(98)]),
    ("ext_oneapi_ipc_event", [None, Some(99)]),
];

/// Earlier names and their successors. They are read, and never printed.
const RENAMED: [(&str, &str); 2] = [
    ("ext_oneapi_interop_memory_import", "ext_oneapi_external_memory_import"),
    ("ext_oneapi_interop_semaphore_import", "ext_oneapi_external_semaphore_import"),
];

/// A `sycl::aspect`. [`Release`](super::Release) turns it into a file's number and back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AspectId(Identity);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Identity {
    /// A row of [`ASPECTS`].
    Named(u8),
    Unnamed(u32),
}

impl AspectId {
    pub const FP16: Self = Self::named("fp16").unwrap();
    pub const FP64: Self = Self::named("fp64").unwrap();
    pub const ATOMIC64: Self = Self::named("atomic64").unwrap();

    /// Ignores case.
    pub const fn named(name: &str) -> Option<Self> {
        let mut row = 0;
        while row < RENAMED.len() {
            if RENAMED[row].0.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
                return Self::named(RENAMED[row].1);
            }
            row += 1;
        }
        row = 0;
        while row < ASPECTS.len() {
            if ASPECTS[row].0.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
                return Some(Self(Identity::Named(row as u8)));
            }
            row += 1;
        }
        None
    }

    /// A number whose meaning is unknown. It equals no named aspect, and is written as it is.
    pub const fn unnamed(number: u32) -> Self {
        Self(Identity::Unnamed(number))
    }

    /// Those that have a name, in ascending order.
    pub fn all() -> impl Iterator<Item = (Self, &'static str)> {
        (0..).zip(ASPECTS).map(|(row, &(name, _))| (Self(Identity::Named(row)), name))
    }

    pub fn name(self) -> Option<&'static str> {
        match self.0 {
            Identity::Named(row) => Some(ASPECTS[usize::from(row)].0),
            Identity::Unnamed(_) => None,
        }
    }
}

/// The name, or else the number.
impl fmt::Display for AspectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Identity::Named(row) => out.pad(ASPECTS[usize::from(row)].0),
            Identity::Unnamed(number) => number.fmt(out),
        }
    }
}

impl fmt::Debug for AspectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Numbering {
    pub(super) fn aspect(self, number: u32) -> AspectId {
        let row =
            ASPECTS.iter().position(|row| row.1[self as usize].map(u32::from) == Some(number));
        AspectId(row.map_or(Identity::Unnamed(number), |row| Identity::Named(row as u8)))
    }

    pub(super) fn number(self, aspect: AspectId) -> Option<u32> {
        match aspect.0 {
            Identity::Named(row) => ASPECTS[usize::from(row)].1[self as usize].map(u32::from),
            Identity::Unnamed(number) => Some(number),
        }
    }
}
