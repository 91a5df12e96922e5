//! The interface between a device and its driver.

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt::Display;
use std::path::PathBuf;

/// The driver that a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Handles are `cl_device_id`, `cl_context` and `cl_program`.
    OpenCl,
    /// Handles are `CUdevice`, `CUcontext` and `CUmodule`.
    Cuda,
    /// Handles are `ze_device_handle_t`, `ze_context_handle_t` and `ze_module_handle_t`.
    LevelZero,
}

impl Backend {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "OpenCL",
            Self::Cuda => "CUDA",
            Self::LevelZero => "Level Zero",
        }
    }
}

/// One device, as its driver offers it.
pub trait Driver: Send + Sync {
    fn backend(&self) -> Backend;

    /// The driver's handle of the device.
    fn handle(&self) -> *mut c_void;

    /// The loaded libraries of the driver, whose compiler they hold or load; none if unknown.
    fn libraries(&self) -> Vec<PathBuf>;

    fn create_context(&self) -> Result<Handle, DriverError>;

    /// # Safety
    /// `context` is a context of this device. Unless the driver counts references to it, it
    /// outlives the result and the programs that are built in it.
    unsafe fn share_context(&self, context: *mut c_void) -> Result<Handle, DriverError>;

    /// Makes one program of all the units. `context` came from this driver, and must outlive the
    /// program.
    fn build(&self, context: &Handle, units: &[Unit]) -> Result<Handle, DriverError>;

    /// As [`Self::build`], with the program as native code if the driver gives that out.
    fn build_and_export(
        &self,
        context: &Handle,
        units: &[Unit],
    ) -> Result<(Handle, Option<Vec<u8>>), DriverError>;
}

/// Code for a driver, with the options and constants that it is built with.
#[derive(Default)]
pub struct Unit<'a> {
    pub code: Cow<'a, [u8]>,
    /// SPIR-V or PTX.
    pub is_portable: bool,
    pub compile_options: String,
    pub link_options: String,
    /// SPIR-V specialization ids with their values.
    pub constants: Vec<(u32, Vec<u8>)>,
}

/// A driver's pointer, which may cross threads.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Pointer(pub *mut c_void);

// SAFETY: the drivers allow every call that we make from any thread.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}

/// A driver's context or program, which is released on drop.
pub struct Handle {
    raw: Pointer,
    release: Box<dyn Fn(*mut c_void) + Send + Sync>,
}

impl Handle {
    pub fn new(raw: *mut c_void, release: impl Fn(*mut c_void) + Send + Sync + 'static) -> Self {
        Self { raw: Pointer(raw), release: Box::new(release) }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        (self.release)(self.raw.0);
    }
}

/// How much of a build log goes into an error.
const MAX_LOG_CHARACTERS: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct DriverError {
    pub message: String,
    /// The driver would refuse this code again, whatever the memory, context or constants.
    pub blames_image: bool,
}

impl DriverError {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), blames_image: false }
    }

    pub fn with_log(mut self, log: &str) -> Self {
        let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            self.message.push_str(": ");
            self.message.extend(lines.join(" / ").chars().take(MAX_LOG_CHARACTERS));
        }
        self
    }
}
