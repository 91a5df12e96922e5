//! Names of property sets, their keys, table columns and compile options, for writers and readers to share.

pub const CODE_COLUMN: &str = "Code";
pub const PROPERTIES_COLUMN: &str = "Properties";
pub const SYMBOLS_COLUMN: &str = "Symbols";

pub const DEVICE_REQUIREMENTS: &str = "SYCL/device requirements";
pub const SPEC_CONSTANTS: &str = "SYCL/specialization constants";
pub const SPEC_CONSTANT_DEFAULTS: &str = "SYCL/specialization constants default values";
pub const KERNEL_PARAM_OPT: &str = "SYCL/kernel param opt";
pub const KERNEL_NAMES: &str = "SYCL/kernel names";
pub const EXPORTED_SYMBOLS: &str = "SYCL/exported symbols";
pub const IMPORTED_SYMBOLS: &str = "SYCL/imported symbols";
pub const DEVICE_GLOBALS: &str = "SYCL/device globals";
pub const HOST_PIPES: &str = "SYCL/host pipes";
pub const VIRTUAL_FUNCTIONS: &str = "SYCL/virtual functions";
pub const DEVICE_LIBRARY: &str = "SYCL/devicelib metadata";
pub const DEVICE_LIBRARY_MASK: &str = "SYCL/devicelib req mask";
pub const DYNAMIC_LOCAL_MEMORY: &str = "SYCL/work group dynamic local mem";
/// For NVIDIA and AMD: keys such as `KERNEL@reqd_work_group_size`.
pub const PROGRAM_METADATA: &str = "SYCL/program metadata";
pub const MISC_PROPERTIES: &str = "SYCL/misc properties";

/// In [`DEVICE_REQUIREMENTS`]: the stock runtime uses the image only on exactly this device.
pub const COMPILE_TARGET: &str = "compile_target";
/// In [`DEVICE_REQUIREMENTS`]: numbers, whose meaning depends on the release.
pub const ASPECTS: &str = "aspects";
/// In [`DEVICE_LIBRARY_MASK`].
pub const MASK: &str = "DeviceLibReqMask";
/// In [`DEVICE_LIBRARY`]: 1 if the conversions use the device's own instructions.
pub const NATIVE_BFLOAT16: &str = "bfloat16";
/// In [`MISC_PROPERTIES`].
pub const IS_ESIMD_IMAGE: &str = "isEsimdImage";
/// In [`MISC_PROPERTIES`].
pub const SPEC_CONSTANTS_REPLACED: &str = "specConstsReplacedWithDefault";

/// In an image's compile options: followed by `GPU:OPTION`, for that GPU's compiler alone.
pub const REGISTER_MODE: &str = "-ftarget-register-alloc-mode=";
/// Lets Intel's GPU compiler choose the number of registers, as DPC++'s driver does on PVC.
pub const AUTOMATIC_REGISTERS: &str = "-ze-intel-enable-auto-large-GRF-mode";
pub const LARGE_REGISTERS: &str = "-ze-opt-large-register-file";

/// Whether a function of this name is in the bfloat16 device library.
pub fn is_bfloat16_conversion(name: &str) -> bool {
    let name = name.strip_prefix("__devicelib_").unwrap_or_default();
    name.starts_with("ConvertFToBF16INTEL") || name.starts_with("ConvertBF16ToFINTEL")
}

/// Our own facts about an image. The stock runtime ignores every `fatlink/` set.
pub const IMAGE_FACTS: &str = "fatlink/image";
/// In [`IMAGE_FACTS`]: the canonical `-fsycl-targets` name, as a byte array.
pub const TARGET: &str = "target";
/// In [`IMAGE_FACTS`]: 1 if the code is the empty module, not the listed kernels.
pub const PLACEHOLDER: &str = "placeholder";
/// In [`IMAGE_FACTS`]: 1 if its file hides this CPU image from a processor that cannot run it.
pub const GUARDED: &str = "guarded";
/// In [`IMAGE_FACTS`]: the number of an aspect that the image states only to be kept from other
/// vendors' GPUs, and that its kernels do not need.
pub const VENDOR_ASPECT: &str = "vendor_aspect";
/// In [`IMAGE_FACTS`], until the image is wrapped: the GPUs that a family's name stands for, joined
/// by commas. The wrapper lists the image once for each, with that [`COMPILE_TARGET`].
pub const MEMBERS: &str = "members";
/// In [`IMAGE_FACTS`]: the release that the properties are written for, such as `2026.2`. It is
/// left out where the other properties tell enough.
pub const RELEASE: &str = "release";
/// Kernel name to the bytes that its arguments take, as a u32.
pub const ARGUMENT_BYTES: &str = "fatlink/argument bytes";
/// Symbolic id to value, for each specialization constant that is fixed in this image's code.
pub const BAKED_CONSTANTS: &str = "fatlink/baked constants";
