//! The OpenCL calls that probing and loading need.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use super::{DriverError, Pointer, Unit, driver_functions};

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const DEVICE_NOT_FOUND: i32 = -1;
const PLATFORM_NOT_FOUND: i32 = -1001;
const INVALID_BINARY: i32 = -42;
const INVALID_SPEC_ID: i32 = -71;
const PROGRAM_DEVICES: u32 = 0x1163;
const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_BUILD_LOG: u32 = 0x1183;

type Handle = *mut c_void;
type Callback = *const c_void;

driver_functions! { "libOpenCL.so.1":
    clGetPlatformIDs(u32, *mut Pointer, *mut u32) -> i32;
    clGetDeviceIDs(Handle, u64, u32, *mut Pointer, *mut u32) -> i32;
    clGetDeviceInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
    clCreateContext(*const isize, u32, *const Handle, Callback, Handle, *mut i32) -> Handle;
    clRetainContext(Handle) -> i32;
    clReleaseContext(Handle) -> i32;
    clCreateProgramWithIL(Handle, *const u8, usize, *mut i32) -> Handle;
    clCreateProgramWithBinary(
        Handle, u32, *const Handle, *const usize, *const *const u8, *mut i32, *mut i32
    ) -> Handle;
    clSetProgramSpecializationConstant(Handle, u32, usize, *const u8) -> i32;
    clBuildProgram(Handle, u32, *const Handle, *const c_char, Callback, Handle) -> i32;
    clCompileProgram(
        Handle, u32, *const Handle, *const c_char, u32, *const Handle, *const *const c_char,
        Callback, Handle
    ) -> i32;
    clLinkProgram(
        Handle, u32, *const Handle, *const c_char, u32, *const Handle, Callback, Handle, *mut i32
    ) -> Handle;
    clGetProgramInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
    clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut u8, *mut usize) -> i32;
    clReleaseProgram(Handle) -> i32;
}

#[derive(Clone, Copy)]
pub struct Device {
    api: &'static Api,
    id: Pointer,
}

pub struct Context {
    device: Device,
    handle: Pointer,
}

pub struct Program {
    device: Device,
    handle: Pointer,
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
    (ask(0, null_mut(), &mut size) == 0).then_some(())?;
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

fn text(bytes: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
    String::from_utf8_lossy(text).trim().to_owned()
}

fn words(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()
}

fn c_options(options: &str) -> CString {
    CString::new(options.replace('\0', " ")).unwrap_or_default()
}

/// A platform that fails does not hide the others.
pub fn devices() -> Result<Vec<Device>, DriverError> {
    let api = Api::get()?;
    // SAFETY: `list` passes room for as many handles as it asks for.
    let platforms = list("clGetPlatformIDs", |room, handles, count| unsafe {
        (api.clGetPlatformIDs)(room, handles, count)
    })?;
    let of_platform = |platform: Pointer| {
        // SAFETY: as above, and the platform came from the driver.
        list("clGetDeviceIDs", |room, handles, count| unsafe {
            (api.clGetDeviceIDs)(platform.0, DEVICE_TYPE_ALL, room, handles, count)
        })
    };
    let ids = platforms.into_iter().flat_map(of_platform).flatten();
    Ok(ids.map(|id| Device { api, id }).collect())
}

impl Device {
    pub fn handle(&self) -> Handle {
        self.id.0
    }

    fn info(&self, key: u32) -> Option<Vec<u8>> {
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

    pub fn create_context(&self) -> Result<Context, DriverError> {
        let mut status = 0;
        // SAFETY: one device, with no properties and no callback.
        let handle = unsafe {
            (self.api.clCreateContext)(null(), 1, &self.id.0, null(), null_mut(), &mut status)
        };
        check("clCreateContext", status)?;
        Ok(Context { device: *self, handle: Pointer(handle) })
    }

    /// # Safety
    /// `handle` is a `cl_context`.
    pub unsafe fn share_context(&self, handle: Handle) -> Result<Context, DriverError> {
        // SAFETY: the caller vouches for the handle.
        check("clRetainContext", unsafe { (self.api.clRetainContext)(handle) })?;
        Ok(Context { device: *self, handle: Pointer(handle) })
    }
}

impl Context {
    pub fn handle(&self) -> Handle {
        self.handle.0
    }

    fn create(&self, unit: &Unit) -> Result<Program, DriverError> {
        let Device { api, id } = self.device;
        let (code, size, mut status) = (unit.code.as_ptr(), unit.code.len(), 0);
        // SAFETY: the context is alive, and the driver copies the `size` bytes of code.
        let (call, handle) = unsafe {
            let context = self.handle.0;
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
        let program = Program { device: self.device, handle: Pointer(handle) };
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

    /// Builds one unit, or compiles several and links them.
    pub fn build(&self, units: &[Unit]) -> Result<Program, DriverError> {
        let Device { api, id } = self.device;
        if let [unit] = units {
            let program = self.create(unit)?;
            let options = c_options(&format!("{} {}", unit.compile_options, unit.link_options));
            // SAFETY: the program is alive; with no callback the call returns when it is done.
            let status = unsafe {
                (api.clBuildProgram)(
                    program.handle.0,
                    1,
                    &id.0,
                    options.as_ptr(),
                    null(),
                    null_mut(),
                )
            };
            return program.checked("clBuildProgram", status);
        }
        let objects = units.iter().map(|unit| self.compile(unit)).collect::<Result<Vec<_>, _>>()?;
        let handles: Vec<_> = objects.iter().map(Program::handle).collect();
        let options = c_options(units.first().map_or("", |unit| &unit.link_options));
        let (count, mut status) = (handles.len() as u32, 0);
        // SAFETY: as above, for every object.
        let handle = unsafe {
            let (link, options, objects) = (api.clLinkProgram, options.as_ptr(), handles.as_ptr());
            link(self.handle.0, 1, &id.0, options, count, objects, null(), null_mut(), &mut status)
        };
        if handle.is_null() {
            check("clLinkProgram", status)?;
        }
        Program { device: self.device, handle: Pointer(handle) }.checked("clLinkProgram", status)
    }

    fn compile(&self, unit: &Unit) -> Result<Program, DriverError> {
        let program = self.create(unit)?;
        if !unit.is_portable {
            return Ok(program);
        }
        let Device { api, id } = self.device;
        let options = c_options(&unit.compile_options);
        // SAFETY: the program is alive; there are no headers and no callback.
        let status = unsafe {
            let (compile, options) = (api.clCompileProgram, options.as_ptr());
            compile(program.handle.0, 1, &id.0, options, 0, null(), null(), null(), null_mut())
        };
        program.checked("clCompileProgram", status)
    }
}

impl Program {
    pub fn handle(&self) -> Handle {
        self.handle.0
    }

    fn checked(self, call: &str, status: i32) -> Result<Self, DriverError> {
        let Device { api, id } = self.device;
        check(call, status).map_err(|error| {
            // SAFETY: `query` passes room for as many bytes as it asks for.
            let log = query(|room, bytes, size| unsafe {
                (api.clGetProgramBuildInfo)(
                    self.handle.0,
                    id.0,
                    PROGRAM_BUILD_LOG,
                    room,
                    bytes,
                    size,
                )
            });
            error.with_log(&text(&log.unwrap_or_default()))
        })?;
        Ok(self)
    }

    /// The machine code that the driver made for our device.
    pub fn binary(&self) -> Option<Vec<u8>> {
        let ask = self.device.api.clGetProgramInfo;
        let info = |key| {
            // SAFETY: `query` passes room for as many bytes as it asks for.
            let bytes =
                query(|room, bytes, size| unsafe { ask(self.handle.0, key, room, bytes, size) });
            bytes.map(|bytes| words(&bytes))
        };
        // A program belongs to every device of its context, and a null slot skips a device.
        let devices = info(PROGRAM_DEVICES)?;
        let index = devices.iter().position(|&device| device == self.device.id.0.addr())?;
        let mut binary = vec![0; *info(PROGRAM_BINARY_SIZES)?.get(index)?];
        let mut slots: Vec<*mut u8> = vec![null_mut(); devices.len()];
        slots[index] = binary.as_mut_ptr();
        let room = size_of_val(slots.as_slice());
        // SAFETY: the one slot that is not null has the size that the driver asked for.
        let status = unsafe {
            ask(self.handle.0, PROGRAM_BINARIES, room, slots.as_mut_ptr().cast(), null_mut())
        };
        (status == 0 && !binary.is_empty()).then_some(binary)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: we hold one reference.
        unsafe { (self.device.api.clReleaseContext)(self.handle.0) };
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: we hold one reference.
        unsafe { (self.device.api.clReleaseProgram)(self.handle.0) };
    }
}
