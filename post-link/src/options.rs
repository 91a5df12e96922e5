use std::collections::{BTreeMap, BTreeSet};

use fatlink_bitcode::DebugInfo;
use fatlink_image_format::AspectId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SplitMode {
    #[default]
    Off,
    /// By source file and optional features: `auto` and `source`.
    Source,
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpecConstantMode {
    /// As SPIR-V specialization constants.
    Native,
    /// As loads from a buffer that the runtime fills.
    Emulation,
}

/// The type that the front end took every id and range to fit in. The runtime refuses a larger launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IdRange {
    #[default]
    Int = 0,
    Uint = 1,
    SizeT = 2,
}

/// The property sets that are written only on request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Emit {
    pub param_info: bool,
    pub program_metadata: bool,
    pub exported_symbols: bool,
    pub imported_symbols: bool,
    pub kernel_names: bool,
    pub device_globals: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub split: SplitMode,
    /// Under [`SplitMode::Source`], cut each big group into several images.
    pub shards: bool,
    /// If there are any, shards are cut between the entry points of different classes, not by weight.
    pub classes: BTreeMap<String, usize>,
    /// The images go to a back end for one device, so the runtime cannot link virtual functions.
    /// Every triple but plain SPIR implies this.
    pub ahead_of_time: bool,
    /// Kernels that get no image here, because another module of the link supplies them.
    pub skipped: BTreeSet<String>,
    /// `SYCL_EXTERNAL` functions are not entry points.
    pub only_kernels: bool,
    /// Calls to `SYCL_EXTERNAL` functions may cross images.
    pub image_dependencies: bool,
    /// The link makes a shared library with image dependencies, so other links may import from it.
    pub is_library: bool,
    pub emit: Emit,
    pub id_range: IdRange,
    pub debug_info: DebugInfo,
    /// Images name their source files without folders, so that every checkout gets the same bytes.
    pub omits_folders: bool,
    /// `None` leaves the front end's calls as they are.
    pub spec_constants: Option<SpecConstantMode>,
    /// After each image that uses specialization constants, add one with their defaults built in.
    pub default_value_images: bool,
    /// By symbolic id. After each image that uses any of these, add one with them built in, and
    /// with its other constants at their defaults.
    pub baked: BTreeMap<String, Vec<u8>>,
    pub argument_limits: ArgumentLimits,
    /// No target has these. Code that needs one takes no virtual function into its placeholder.
    pub absent_aspects: Vec<AspectId>,
}

/// The targets' limits on the bytes of a kernel's arguments.
#[derive(Clone, Debug, Default)]
pub struct ArgumentLimits {
    /// A kernel over one of these gets no image in common with a kernel that is not.
    pub each: Vec<u32>,
    /// A kernel over this is a placeholder for every target.
    pub all: Option<u32>,
}
