//! Devices, from the table or from the drivers.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use fatlink_image_selector::{Backend, Device};

use crate::boundary::{
    answer, attempt, fatlink_error, fatlink_status, fatlink_string, free, required, store,
    store_text,
};

/// A device of this machine, or an entry of the device table.
pub struct fatlink_device(pub(crate) Device);

/// The driver that a device belongs to.
#[repr(C)]
#[derive(Default)]
pub enum fatlink_backend {
    /// An entry of the device table: it answers queries, but loads nothing.
    #[default]
    FATLINK_BACKEND_NONE = 0,
    FATLINK_BACKEND_OPENCL = 1,
    FATLINK_BACKEND_CUDA = 2,
    FATLINK_BACKEND_LEVEL_ZERO = 3,
}

/// An entry of the device table, such as "intel_gpu_pvc" or "nvidia_gpu_sm_90".
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_named(
    name: fatlink_string,
    out: Option<&mut MaybeUninit<Box<fatlink_device>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        required(out, "out")?.write(Box::new(fatlink_device(Device::named(name.text("name")?)?)));
        Ok(())
    })
}

/// Lists this machine's devices, and stores their number in `count`. It fails, with each driver's
/// reason, if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_device_probe(
    devices: *mut Box<fatlink_device>,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let count = required(count, "count")?;
        let found = Device::probe()?.into_iter().map(|device| Box::new(fatlink_device(device)));
        // SAFETY: the caller has room for `capacity` devices.
        count.write(unsafe { store(found, devices, capacity) });
        Ok(())
    })
}

/// The same device, loading through `backend`, a fatlink_backend. A GPU that OpenCL and Level Zero
/// both show is listed once, as OpenCL's, and this reaches it through Level Zero.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_with_backend(
    device: Option<&fatlink_device>,
    backend: c_int,
    out: Option<&mut MaybeUninit<Box<fatlink_device>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        let mut all = [Backend::OpenCl, Backend::Cuda, Backend::LevelZero].into_iter();
        let found = all.find(|&known| numbered(known) as c_int == backend);
        let unknown = || fatlink_error::invalid(&format!("{backend} is no driver's backend"));
        let device = required(device, "device")?.0.with_backend(found.ok_or_else(unknown)?)?;
        required(out, "out")?.write(Box::new(fatlink_device(device)));
        Ok(())
    })
}

/// The same device, loading into the caller's cl_context, CUcontext or ze_context_handle_t. A
/// cl_context is retained; the others must outlive the new device and its programs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_device_with_context(
    device: Option<&fatlink_device>,
    context: *mut c_void,
    out: Option<&mut MaybeUninit<Box<fatlink_device>>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        // SAFETY: the caller vouches for the context.
        let device = unsafe { required(device, "device")?.0.with_context(context) }?;
        required(out, "out")?.write(Box::new(fatlink_device(device)));
        Ok(())
    })
}

/// The context that programs are loaded into, made on first use. It lives as long
/// as the device or any of its programs.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_context(
    device: Option<&fatlink_device>,
    out: Option<&mut MaybeUninit<*mut c_void>>,
    error: Option<&mut MaybeUninit<Box<fatlink_error>>>,
) -> fatlink_status {
    attempt(error, || {
        required(out, "out")?.write(required(device, "device")?.0.context()?);
        Ok(())
    })
}

/// The cl_device_id or ze_device_handle_t, or the CUdevice cast to a pointer.
#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_handle(device: Option<&fatlink_device>) -> *mut c_void {
    answer(|| device?.0.handle())
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_backend(device: Option<&fatlink_device>) -> fatlink_backend {
    answer(|| device?.0.backend().map(numbered))
}

fn numbered(backend: Backend) -> fatlink_backend {
    match backend {
        Backend::OpenCl => fatlink_backend::FATLINK_BACKEND_OPENCL,
        Backend::Cuda => fatlink_backend::FATLINK_BACKEND_CUDA,
        Backend::LevelZero => fatlink_backend::FATLINK_BACKEND_LEVEL_ZERO,
        _ => fatlink_backend::FATLINK_BACKEND_NONE,
    }
}

/// The driver's name for the device, or the table's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_device_name(
    device: Option<&fatlink_device>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller has room for `size` bytes.
    answer(|| Some(unsafe { store_text(device.map(|device| device.0.name()), buffer, size) }))
}

/// The -fsycl-targets name of the device's own native code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fatlink_device_target(
    device: Option<&fatlink_device>,
    buffer: *mut c_char,
    size: usize,
) -> usize {
    // SAFETY: the caller has room for `size` bytes.
    answer(|| Some(unsafe { store_text(device.map(|device| device.0.target()), buffer, size) }))
}

#[unsafe(no_mangle)]
pub extern "C" fn fatlink_device_free(device: Option<Box<fatlink_device>>) {
    free(device);
}
