//! The calls of the CUDA driver that probing and loading need.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut, without_provenance_mut};
use std::slice;

use fatlink_image_format::is_fatbin;

use super::super::api::{driver_functions, text};
use crate::device::{Backend, Driver, DriverError, Handle, Pointer, Unit};
use crate::process::library_at;

const NO_DEVICE: i32 = 100;
/// An invalid image, no binary for this GPU, invalid PTX, and PTX newer than the driver.
const FAULTS_OF_THE_IMAGE: [i32; 4] = [200, 209, 218, 222];
const JIT_ERROR_LOG_BUFFER: i32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE: i32 = 6;
const JIT_INPUT_CUBIN: i32 = 0;
const JIT_INPUT_PTX: i32 = 1;
const JIT_INPUT_FATBINARY: i32 = 2;
const LOG_BYTES: usize = 8192;

type Raw = *mut c_void;

driver_functions! { "libcuda.so.1":
    cuInit(u32) -> i32;
    cuGetErrorName(i32, *mut *const c_char) -> i32;
    cuDriverGetVersion(*mut i32) -> i32;
    cuDeviceGetCount(*mut i32) -> i32;
    cuDeviceGet(*mut i32, i32) -> i32;
    cuDeviceGetName(*mut u8, i32, i32) -> i32;
    cuDeviceGetAttribute(*mut i32, i32, i32) -> i32;
    cuDevicePrimaryCtxRetain(*mut Raw, i32) -> i32;
    cuDevicePrimaryCtxRelease_v2(i32) -> i32;
    cuCtxPushCurrent_v2(Raw) -> i32;
    cuCtxPopCurrent_v2(*mut Raw) -> i32;
    cuModuleLoadData(*mut Raw, *const u8) -> i32;
    cuModuleUnload(Raw) -> i32;
    cuLinkCreate_v2(u32, *mut i32, *mut Raw, *mut Raw) -> i32;
    cuLinkAddData_v2(Raw, i32, *const u8, usize, *const c_char, u32, *mut i32, *mut Raw) -> i32;
    cuLinkComplete(Raw, *mut *const u8, *mut usize) -> i32;
    cuLinkDestroy(Raw) -> i32;
}

pub struct Cuda {
    api: &'static Api,
    id: i32,
}

impl Api {
    fn check(&self, call: &str, status: i32) -> Result<(), DriverError> {
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: on success the driver points `name` at a static string.
        let name = unsafe {
            let known = (self.cuGetErrorName)(status, &mut name) == 0 && !name.is_null();
            if known { CStr::from_ptr(name) } else { c"unknown" }
        };
        let message = format!("{call} failed with {status} ({})", name.to_string_lossy());
        Err(DriverError { message, blames_image: FAULTS_OF_THE_IMAGE.contains(&status) })
    }

    /// Runs `work` with `context` current, and leaves the thread's own context as it was.
    fn within<T>(
        &self,
        context: Pointer,
        work: impl FnOnce() -> Result<T, DriverError>,
    ) -> Result<T, DriverError> {
        // SAFETY: the context is alive while any of our handles refers to it.
        self.check("cuCtxPushCurrent", unsafe { (self.cuCtxPushCurrent_v2)(context.0) })?;
        let result = work();
        // SAFETY: undoes the push above.
        unsafe { (self.cuCtxPopCurrent_v2)(&mut null_mut()) };
        result
    }
}

pub fn devices() -> Result<Vec<Cuda>, DriverError> {
    let api = Api::get()?;
    let mut count = 0;
    // SAFETY: the flags must be zero.
    match unsafe { (api.cuInit)(0) } {
        NO_DEVICE => return Ok(Vec::new()),
        status => api.check("cuInit", status)?,
    }
    // SAFETY: writes one integer.
    api.check("cuDeviceGetCount", unsafe { (api.cuDeviceGetCount)(&mut count) })?;
    let device = |ordinal| {
        let mut id = 0;
        // SAFETY: writes one integer.
        api.check("cuDeviceGet", unsafe { (api.cuDeviceGet)(&mut id, ordinal) })?;
        Ok(Cuda { api, id })
    };
    (0..count).map(device).collect()
}

impl Cuda {
    pub fn name(&self) -> String {
        let mut name = [0; 256];
        // SAFETY: writes at most 255 bytes, so a NUL remains.
        unsafe { (self.api.cuDeviceGetName)(name.as_mut_ptr(), 255, self.id) };
        text(&name)
    }

    /// `None` if the driver does not know the attribute.
    pub fn attribute(&self, attribute: i32) -> Option<u32> {
        let mut value = 0;
        // SAFETY: writes one integer.
        let status = unsafe { (self.api.cuDeviceGetAttribute)(&mut value, attribute, self.id) };
        if status == 0 { u32::try_from(value).ok() } else { None }
    }

    /// The newest CUDA release that the driver supports: 12090 is 12.9.
    pub fn cuda_version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: writes one integer.
        unsafe { (self.api.cuDriverGetVersion)(&mut version) };
        version.unsigned_abs()
    }

    /// Loads a cubin, or a fatbin that holds one.
    fn load(&self, context: Pointer, code: &[u8]) -> Result<Handle, DriverError> {
        let api = self.api;
        let mut handle = null_mut();
        let code = Padded::new(code);
        api.within(context, || {
            // SAFETY: the driver takes the length from the code's headers, and gets only
            // code that was identified as NVIDIA's, or that it wrote itself.
            api.check("cuModuleLoadData", unsafe {
                (api.cuModuleLoadData)(&mut handle, code.start())
            })
        })?;
        Ok(Handle::new(handle, move |module| {
            // SAFETY: the module is ours, and `within` makes its context current.
            let unload = || api.check("cuModuleUnload", unsafe { (api.cuModuleUnload)(module) });
            // At exit the driver may be gone already, and then so is the module.
            let _ = api.within(context, unload);
        }))
    }

    /// Compiles what is PTX, and links everything into one cubin.
    fn link(&self, context: Pointer, units: &[Unit]) -> Result<Vec<u8>, DriverError> {
        let api = self.api;
        let mut log = vec![0_u8; LOG_BYTES];
        let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE];
        let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(LOG_BYTES - 1)];
        let linked = api.within(context, || {
            let mut state = null_mut();
            // SAFETY: the options and the log outlive the state, which is destroyed below.
            unsafe {
                let create = api.cuLinkCreate_v2;
                let status = create(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state);
                api.check("cuLinkCreate", status)?;
                let cubin = link_into(api, state, units);
                (api.cuLinkDestroy)(state);
                cubin
            }
        });
        linked.map_err(|error| error.with_log(&text(&log)))
    }
}

impl Driver for Cuda {
    fn backend(&self) -> Backend {
        Backend::Cuda
    }

    fn handle(&self) -> Raw {
        without_provenance_mut(self.id as usize)
    }

    fn libraries(&self) -> Vec<PathBuf> {
        Vec::from_iter(library_at(self.api.cuInit as usize))
    }

    fn create_context(&self) -> Result<Handle, DriverError> {
        let (&Self { api, id }, mut context) = (self, null_mut());
        // SAFETY: writes one handle.
        let status = unsafe { (api.cuDevicePrimaryCtxRetain)(&mut context, id) };
        api.check("cuDevicePrimaryCtxRetain", status)?;
        // SAFETY: we hold one reference.
        Ok(Handle::new(context, move |_| _ = unsafe { (api.cuDevicePrimaryCtxRelease_v2)(id) }))
    }

    unsafe fn share_context(&self, context: Raw) -> Result<Handle, DriverError> {
        Ok(Handle::new(context, |_| {}))
    }

    fn build(&self, context: &Handle, units: &[Unit]) -> Result<Handle, DriverError> {
        match units {
            [unit] if !unit.is_portable => self.load(Pointer(context.raw()), &unit.code),
            _ => self.build_and_export(context, units).map(|(module, _)| module),
        }
    }

    fn build_and_export(
        &self,
        context: &Handle,
        units: &[Unit],
    ) -> Result<(Handle, Option<Vec<u8>>), DriverError> {
        let context = Pointer(context.raw());
        let cubin = self.link(context, units)?;
        Ok((self.load(context, &cubin)?, Some(cubin)))
    }
}

/// # Safety
/// `state` is a live `CUlinkState`.
unsafe fn link_into(api: &Api, state: Raw, units: &[Unit]) -> Result<Vec<u8>, DriverError> {
    for unit in units {
        let (kind, size) = match (is_fatbin(&unit.code), unit.is_portable) {
            (true, _) => (JIT_INPUT_FATBINARY, unit.code.len()),
            (false, true) => (JIT_INPUT_PTX, unit.code.len() + 1),
            (false, false) => (JIT_INPUT_CUBIN, unit.code.len()),
        };
        let code = Padded::new(&unit.code);
        // SAFETY: the driver keeps no reference to the code.
        let status = unsafe {
            let add = api.cuLinkAddData_v2;
            add(state, kind, code.start(), size, c"image".as_ptr(), 0, null_mut(), null_mut())
        };
        api.check("cuLinkAddData", status)?;
    }
    let (mut cubin, mut size) = (null(), 0);
    // SAFETY: on success the driver lends `size` bytes until the state is destroyed.
    unsafe {
        api.check("cuLinkComplete", (api.cuLinkComplete)(state, &mut cubin, &mut size))?;
        Ok(slice::from_raw_parts(cubin, size).to_vec())
    }
}

/// Code as the driver wants it: aligned to 8 bytes, and followed by the NUL that ends PTX.
struct Padded(Vec<u64>);

impl Padded {
    fn new(code: &[u8]) -> Self {
        let (whole, rest) = code.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        Self(whole.iter().chain([&last]).map(|word| u64::from_ne_bytes(*word)).collect())
    }

    fn start(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }
}
