//! The functions, structures and numbers of `ze_api.h` that are used here.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use super::super::api::driver_functions;
use crate::device::{DriverError, Pointer};

pub type Raw = *mut c_void;

pub const ERROR_UNINITIALIZED: u32 = 0x7800_0001;
const ERROR_INVALID_NATIVE_BINARY: u32 = 0x7800_000f;
pub const FORMAT_SPIRV: u32 = 0;
pub const FORMAT_NATIVE: u32 = 1;

driver_functions! { "libze_loader.so.1":
    zeInit(u32) -> u32;
    zeDriverGet(*mut u32, *mut Pointer) -> u32;
    zeDriverGetProperties(Raw, *mut Tagged<DriverProperties>) -> u32;
    zeDriverGetExtensionProperties(Raw, *mut u32, *mut Extension) -> u32;
    zeDeviceGet(Raw, *mut u32, *mut Pointer) -> u32;
    zeDeviceGetProperties(Raw, *mut Tagged<DeviceProperties>) -> u32;
    zeDeviceGetComputeProperties(Raw, *mut Tagged<ComputeProperties>) -> u32;
    zeDeviceGetModuleProperties(Raw, *mut Tagged<ModuleProperties>) -> u32;
    zeDeviceGetMemoryAccessProperties(Raw, *mut Tagged<MemoryAccessProperties>) -> u32;
    zeContextCreate(Raw, *const Tagged<ContextDescriptor>, *mut Raw) -> u32;
    zeContextDestroy(Raw) -> u32;
    zeModuleCreate(Raw, Raw, *const Tagged<ModuleDescriptor>, *mut Raw, *mut Raw) -> u32;
    zeModuleDynamicLink(u32, *mut Raw, *mut Raw) -> u32;
    zeModuleGetNativeBinary(Raw, *mut usize, *mut u8) -> u32;
    zeModuleDestroy(Raw) -> u32;
    zeModuleBuildLogGetString(Raw, *mut usize, *mut u8) -> u32;
    zeModuleBuildLogDestroy(Raw) -> u32;
}

pub fn check(call: &str, status: u32) -> Result<(), DriverError> {
    let name = match status {
        0 => return Ok(()),
        0x7000_0001 => " (ZE_RESULT_ERROR_DEVICE_LOST)",
        0x7000_0002 => " (ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)",
        0x7000_0003 => " (ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)",
        0x7000_0004 => " (ZE_RESULT_ERROR_MODULE_BUILD_FAILURE)",
        0x7000_0005 => " (ZE_RESULT_ERROR_MODULE_LINK_FAILURE)",
        0x7800_0003 => " (ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)",
        0x7800_0004 => " (ZE_RESULT_ERROR_INVALID_ARGUMENT)",
        ERROR_INVALID_NATIVE_BINARY => " (ZE_RESULT_ERROR_INVALID_NATIVE_BINARY)",
        _ => "",
    };
    let message = format!("{call} failed with {status:#x}{name}");
    Err(DriverError { message, blames_image: status == ERROR_INVALID_NATIVE_BINARY })
}

/// A structure with the two fields that start nearly all of them.
#[repr(C)]
pub struct Tagged<T> {
    kind: u32,
    next: Raw,
    pub fields: T,
}

pub trait Structure: Sized {
    /// Its `ze_structure_type_t`.
    const KIND: u32;

    fn tagged(self) -> Tagged<Self> {
        Tagged { kind: Self::KIND, next: null_mut(), fields: self }
    }
}

impl<T> Tagged<T> {
    /// `extension` must stay in place while a driver has the result.
    pub fn extended_by<E>(self, extension: Option<&mut Tagged<E>>) -> Self {
        Self {
            next: extension.map_or(null_mut(), |extension| (&raw mut *extension).cast()),
            ..self
        }
    }
}

macro_rules! structures {
    ($($(#[$attribute:meta])* $name:ident = $kind:literal { $($field:ident: $type:ty,)* })*) => {$(
        #[repr(C)]
        $(#[$attribute])*
        pub struct $name { $(pub $field: $type,)* }

        impl Structure for $name {
            const KIND: u32 = $kind;
        }
    )*};
}

structures! {
    #[derive(Default)]
    DriverProperties = 0x1 { uuid: [u8; 16], version: u32, }
    #[derive(Default)]
    DeviceProperties = 0x3 {
        kind: u32,
        vendor: u32,
        ids_and_clock: [u32; 4],
        max_allocation: u64,
        queues_and_units: [u32; 7],
        timer_resolution: u64,
        timestamp_bits: [u32; 2],
        uuid: [u8; 16],
        name: Name,
    }
    #[derive(Default)]
    ComputeProperties = 0x4 {
        max_group_size: u32,
        max_group_sizes: [u32; 3],
        max_group_counts: [u32; 3],
        max_local_memory: u32,
        sub_group_size_count: u32,
        sub_group_sizes: [u32; 8],
    }
    #[derive(Default)]
    ModuleProperties = 0x5 {
        spirv_version: u32,
        flags: u32,
        float_flags: [u32; 3],
        max_argument_bytes: u32,
        printf_buffer_bytes: u32,
        native_format: [u8; 16],
    }
    #[derive(Default)]
    MemoryAccessProperties = 0x8 {
        host: u32,
        device: u32,
        shared: u32,
        shared_across_devices: u32,
        system: u32,
    }
    #[derive(Default)]
    IpVersionExtension = 0x1_000f { version: u32, }
    #[derive(Default)]
    ContextDescriptor = 0xd { flags: u32, }
    ModuleDescriptor = 0x1b {
        format: u32,
        size: usize,
        code: *const u8,
        options: *const c_char,
        constants: *const Constants,
    }
    ProgramExtension = 0x2_0002 {
        count: u32,
        sizes: *const usize,
        codes: *const *const u8,
        options: *const *const c_char,
        constants: *const *const Constants,
    }
}

#[repr(C)]
pub struct Constants {
    pub count: u32,
    pub ids: *const u32,
    pub values: *const *const c_void,
}

#[repr(C)]
#[derive(Clone, Default)]
pub struct Extension {
    pub name: Name,
    version: u32,
}

#[repr(C)]
#[derive(Clone)]
pub struct Name(pub [u8; 256]);

impl Default for Name {
    fn default() -> Self {
        Self([0; 256])
    }
}
