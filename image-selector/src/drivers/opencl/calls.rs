//! The OpenCL calls that probing and loading need.

use std::ffi::{c_char, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use super::super::api::{c_options, driver_functions, text};
use crate::device::{Backend, Driver, DriverError, Handle, Pointer, Unit};
use crate::process::library_at;

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const DEVICE_NOT_FOUND: i32 = -1;
const PLATFORM_NOT_FOUND: i32 = -1001;
const INVALID_BINARY: i32 = -42;
const INVALID_SPEC_ID: i32 = -71;
const PROGRAM_DEVICES: u32 = 0x1163;
const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_BUILD_LOG: u32 = 0x1183;

type Raw = *mut c_void;
type Callback = *const c_void;

driver_functions! { "libOpenCL.so.1":
    clGetPlatformIDs(u32, *mut Pointer, *mut u32) -> i32;
    clGetDeviceIDs(Raw, u64, u32, *mut Pointer, *mut u32) -> i32;
    clGetDeviceInfo(Raw, u32, usize, *mut u8, *mut usize) -> i32;
    clGetExtensionFunctionAddressForPlatform(Raw, *const c_char) -> Raw;
    clCreateContext(*const isize, u32, *const Raw, Callback, Raw, *mut i32) -> Raw;
    clRetainContext(Raw) -> i32;
    clReleaseContext(Raw) -> i32;
    clCreateProgramWithIL(Raw, *const u8, usize, *mut i32) -> Raw;
    clCreateProgramWithBinary(
        Raw, u32, *const Raw, *const usize, *const *const u8, *mut i32, *mut i32
    ) -> Raw;
    clSetProgramSpecializationConstant(Raw, u32, usize, *const u8) -> i32;
    clBuildProgram(Raw, u32, *const Raw, *const c_char, Callback, Raw) -> i32;
    clCompileProgram(
        Raw, u32, *const Raw, *const c_char, u32, *const Raw, *const *const c_char,
        Callback, Raw
    ) -> i32;
    clLinkProgram(
        Raw, u32, *const Raw, *const c_char, u32, *const Raw, Callback, Raw, *mut i32
    ) -> Raw;
    clGetProgramInfo(Raw, u32, usize, *mut u8, *mut usize) -> i32;
    clGetProgramBuildInfo(Raw, Raw, u32, usize, *mut u8, *mut usize) -> i32;
    clReleaseProgram(Raw) -> i32;
}

pub struct OpenCl {
    api: &'static Api,
    platform: Pointer,
    id: Pointer,
}

fn check(call: &str, status: i32) -> Result<(), DriverError> {
    let name = match status {
        0 => return Ok(()),
        -3 => " (CL_COMPILER_NOT_AVAILABLE)",
        -5 => " (CL_OUT_OF_RESOURCES)",
        -6 => " (CL_OUT_OF_HOST_MEMORY)",
        -11 => " (CL_BUILD_PROGRAM_FAILURE)",
        -15 => " (CL_COMPILE_PROGRAM_FAILURE)",
        -17 => " (CL_LINK_PROGRAM_FAILURE)",
        -30 => " (CL_INVALID_VALUE)",
        -33 => " (CL_INVALID_DEVICE)",
        -34 => " (CL_INVALID_CONTEXT)",
        INVALID_BINARY => " (CL_INVALID_BINARY)",
        -43 => " (CL_INVALID_BUILD_OPTIONS)",
        _ => "",
    };
    let message = format!("{call} failed with {status}{name}");
    Err(DriverError { message, blames_image: status == INVALID_BINARY })
}

/// OpenCL's queries are called twice: for the size, then for the bytes.
fn query(ask: impl Fn(usize, *mut u8, *mut usize) -> i32) -> Option<Vec<u8>> {
    let mut size = 0;
    if ask(0, null_mut(), &mut size) != 0 {
        return None;
    }
    let mut bytes = vec![0; size];
    (size == 0 || ask(size, bytes.as_mut_ptr(), null_mut()) == 0).then_some(bytes)
}

fn list(
    call: &str,
    ask: impl Fn(u32, *mut Pointer, *mut u32) -> i32,
) -> Result<Vec<Pointer>, DriverError> {
    let mut count = 0;
    match ask(0, null_mut(), &mut count) {
        DEVICE_NOT_FOUND | PLATFORM_NOT_FOUND => return Ok(Vec::new()),
        status => check(call, status)?,
    }
    let mut handles = vec![Pointer(null_mut()); count as usize];
    if count > 0 {
        check(call, ask(count, handles.as_mut_ptr(), null_mut()))?;
    }
    Ok(handles)
}

fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()
}

/// A platform that fails does not hide the others.
pub fn devices() -> Result<Vec<OpenCl>, DriverError> {
    let api = Api::get()?;
    // SAFETY: `list` passes room for as many handles as it asks for.
    let platforms = list("clGetPlatformIDs", |room, handles, count| unsafe {
        (api.clGetPlatformIDs)(room, handles, count)
    })?;
    let of_platform = |platform: Pointer| {
        // SAFETY: as above, and the platform came from the driver.
        let ids = list("clGetDeviceIDs", |room, handles, count| unsafe {
            (api.clGetDeviceIDs)(platform.0, DEVICE_TYPE_ALL, room, handles, count)
        });
        ids.into_iter().flatten().map(move |id| OpenCl { api, platform, id })
    };
    Ok(platforms.into_iter().flat_map(of_platform).collect())
}

impl OpenCl {
    pub fn info(&self, key: u32) -> Option<Vec<u8>> {
        // SAFETY: `query` passes room for as many bytes as it asks for.
        query(|room, bytes, size| unsafe {
            (self.api.clGetDeviceInfo)(self.id.0, key, room, bytes, size)
        })
    }

    pub fn text(&self, key: u32) -> String {
        text(&self.info(key).unwrap_or_default())
    }

    /// A `cl_uint`, `cl_bool`, `size_t` or bit field; `None` if the driver does not know the key.
    pub fn number(&self, key: u32) -> Option<u64> {
        let bytes = self.info(key)?;
        let narrow = || bytes.first_chunk().map(|word| u32::from_ne_bytes(*word).into());
        bytes.first_chunk().map(|word| u64::from_ne_bytes(*word)).or_else(narrow)
    }

    pub fn sizes(&self, key: u32) -> Option<Vec<usize>> {
        self.info(key).map(|bytes| words(&bytes))
    }

    fn own_context(&self, context: Raw) -> Handle {
        let release = self.api.clReleaseContext;
        // SAFETY: we hold one reference.
        Handle::new(context, move |context| _ = unsafe { release(context) })
    }

    fn own_program(&self, program: Raw) -> Handle {
        let release = self.api.clReleaseProgram;
        // SAFETY: we hold one reference.
        Handle::new(program, move |program| _ = unsafe { release(program) })
    }

    fn create(&self, context: &Handle, unit: &Unit) -> Result<Handle, DriverError> {
        let Self { api, id, .. } = self;
        let (code, size, mut status) = (unit.code.as_ptr(), unit.code.len(), 0);
        // SAFETY: the context is alive, and the driver copies the `size` bytes of code.
        let (call, handle) = unsafe {
            let context = context.raw();
            if unit.is_portable {
                let create = api.clCreateProgramWithIL;
                ("clCreateProgramWithIL", create(context, code, size, &mut status))
            } else {
                let create = api.clCreateProgramWithBinary;
                let handle = create(context, 1, &id.0, &size, &code, null_mut(), &mut status);
                ("clCreateProgramWithBinary", handle)
            }
        };
        check(call, status)?;
        let program = self.own_program(handle);
        for (id, value) in &unit.constants {
            let set = api.clSetProgramSpecializationConstant;
            // SAFETY: the program is alive, and the driver copies the value.
            let status = unsafe { set(handle, *id, value.len(), value.as_ptr()) };
            // The translator drops a constant, or a member of one, that the code never reads.
            if status != INVALID_SPEC_ID {
                check("clSetProgramSpecializationConstant", status)?;
            }
        }
        Ok(program)
    }

    fn compile(&self, context: &Handle, unit: &Unit) -> Result<Handle, DriverError> {
        let program = self.create(context, unit)?;
        if !unit.is_portable {
            return Ok(program);
        }
        let Self { api, id, .. } = self;
        let options = c_options(&unit.compile_options);
        // SAFETY: the program is alive; there are no headers and no callback.
        let status = unsafe {
            let (compile, options) = (api.clCompileProgram, options.as_ptr());
            compile(program.raw(), 1, &id.0, options, 0, null(), null(), null(), null_mut())
        };
        self.checked(program, "clCompileProgram", status)
    }

    fn checked(&self, program: Handle, call: &str, status: i32) -> Result<Handle, DriverError> {
        let Self { api, id, .. } = self;
        check(call, status).map_err(|error| {
            // SAFETY: `query` passes room for as many bytes as it asks for.
            let log = query(|room, bytes, size| unsafe {
                (api.clGetProgramBuildInfo)(
                    program.raw(),
                    id.0,
                    PROGRAM_BUILD_LOG,
                    room,
                    bytes,
                    size,
                )
            });
            error.with_log(&text(&log.unwrap_or_default()))
        })?;
        Ok(program)
    }

    /// The machine code that the driver made for our device.
    fn binary(&self, program: &Handle) -> Option<Vec<u8>> {
        let ask = self.api.clGetProgramInfo;
        let info = |key| {
            // SAFETY: `query` passes room for as many bytes as it asks for.
            let bytes =
                query(|room, bytes, size| unsafe { ask(program.raw(), key, room, bytes, size) });
            bytes.map(|bytes| words(&bytes))
        };
        // A program belongs to every device of its context, and a null slot skips a device.
        let devices = info(PROGRAM_DEVICES)?;
        let index = devices.iter().position(|&device| device == self.id.0.addr())?;
        let mut binary = vec![0; *info(PROGRAM_BINARY_SIZES)?.get(index)?];
        let mut slots: Vec<*mut u8> = vec![null_mut(); devices.len()];
        slots[index] = binary.as_mut_ptr();
        let room = size_of_val(slots.as_slice());
        // SAFETY: the one slot that is not null has the size that the driver asked for.
        let status = unsafe {
            ask(program.raw(), PROGRAM_BINARIES, room, slots.as_mut_ptr().cast(), null_mut())
        };
        (status == 0 && !binary.is_empty()).then_some(binary)
    }
}

impl Driver for OpenCl {
    fn backend(&self) -> Backend {
        Backend::OpenCl
    }

    fn handle(&self) -> Raw {
        self.id.0
    }

    /// Every driver behind the loader has this function, and the loader has none of its own.
    fn libraries(&self) -> Vec<PathBuf> {
        let find = self.api.clGetExtensionFunctionAddressForPlatform;
        // SAFETY: the platform came from the loader, and the name ends in NUL.
        let function = unsafe { find(self.platform.0, c"clIcdGetPlatformIDsKHR".as_ptr()) };
        Vec::from_iter(library_at(function.addr()))
    }

    fn create_context(&self) -> Result<Handle, DriverError> {
        let mut status = 0;
        // SAFETY: one device, with no properties and no callback.
        let context = unsafe {
            (self.api.clCreateContext)(null(), 1, &self.id.0, null(), null_mut(), &mut status)
        };
        check("clCreateContext", status)?;
        Ok(self.own_context(context))
    }

    unsafe fn share_context(&self, context: Raw) -> Result<Handle, DriverError> {
        // SAFETY: the caller vouches for the context.
        check("clRetainContext", unsafe { (self.api.clRetainContext)(context) })?;
        Ok(self.own_context(context))
    }

    /// Builds one unit, or compiles several and links them.
    fn build(&self, context: &Handle, units: &[Unit]) -> Result<Handle, DriverError> {
        let Self { api, id, .. } = self;
        if let [unit] = units {
            let program = self.create(context, unit)?;
            let options = c_options(&format!("{} {}", unit.compile_options, unit.link_options));
            // SAFETY: the program is alive; with no callback the call returns when it is done.
            let status = unsafe {
                (api.clBuildProgram)(program.raw(), 1, &id.0, options.as_ptr(), null(), null_mut())
            };
            return self.checked(program, "clBuildProgram", status);
        }
        let objects =
            units.iter().map(|unit| self.compile(context, unit)).collect::<Result<Vec<_>, _>>()?;
        let handles: Vec<_> = objects.iter().map(Handle::raw).collect();
        let options = c_options(units.first().map_or("", |unit| &unit.link_options));
        let (count, mut status) = (handles.len() as u32, 0);
        // SAFETY: as above, for every object.
        let handle = unsafe {
            let (link, options, objects) = (api.clLinkProgram, options.as_ptr(), handles.as_ptr());
            link(context.raw(), 1, &id.0, options, count, objects, null(), null_mut(), &mut status)
        };
        if handle.is_null() {
            check("clLinkProgram", status)?;
        }
        self.checked(self.own_program(handle), "clLinkProgram", status)
    }

    fn build_and_export(
        &self,
        context: &Handle,
        units: &[Unit],
    ) -> Result<(Handle, Option<Vec<u8>>), DriverError> {
        let program = self.build(context, units)?;
        let binary = self.binary(&program);
        Ok((program, binary))
    }
}
