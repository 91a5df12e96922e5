//! The OpenCL and CUDA drivers behind one interface. Each is opened on first use and stays open,
//! because drivers leave threads and exit handlers behind.

pub mod cuda;
pub mod opencl;

use std::borrow::Cow;
use std::ffi::c_void;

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
    fn with_log(mut self, log: &str) -> Self {
        let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            self.message.push_str(": ");
            self.message.extend(lines.join(" / ").chars().take(MAX_LOG_CHARACTERS));
        }
        self
    }
}

/// A driver's handle.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Pointer(*mut c_void);

// SAFETY: both drivers allow every call that we make from any thread.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}

/// Defines `Api`, with a field for each function, and `Api::get`, which opens the library.
macro_rules! driver_functions {
    ($file:literal: $($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, reason = "the driver's own names")]
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: libloading::Library,
        }

        impl Api {
            fn get() -> Result<&'static Self, DriverError> {
                static API: std::sync::OnceLock<Result<Api, DriverError>> = std::sync::OnceLock::new();
                if let Some(opened) = API.get() {
                    return opened.as_ref().map_err(Clone::clone);
                }
                // SAFETY: the library is the vendor's driver, and the types follow its header.
                let open = || unsafe {
                    let library = libloading::Library::new(crate::runtime_link::driver_path($file))?;
                    Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
                };
                // Opened outside the cell: a thread that runs a library's constructor holds the
                // loader's lock, and must not wait here for one that needs it.
                let opened = open().map_err(|error: libloading::Error| {
                    let cause = std::error::Error::source(&error).unwrap_or(&error);
                    DriverError { message: cause.to_string(), blames_image: false }
                });
                API.get_or_init(|| opened).as_ref().map_err(Clone::clone)
            }
        }
    };
}
use driver_functions;

/// One piece of code for a driver, with all that decides what becomes of it.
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

#[derive(Clone, Copy)]
pub enum Device {
    OpenCl(opencl::Device),
    Cuda(cuda::Device),
}

pub enum Context {
    OpenCl(opencl::Context),
    Cuda(cuda::Context),
}

pub enum Program {
    OpenCl(opencl::Program),
    Cuda(cuda::Module),
}

impl Device {
    pub fn handle(&self) -> *mut c_void {
        match self {
            Self::OpenCl(device) => device.handle(),
            Self::Cuda(device) => device.handle(),
        }
    }

    pub fn own_context(&self) -> Result<Context, DriverError> {
        match self {
            Self::OpenCl(device) => device.create_context().map(Context::OpenCl),
            Self::Cuda(device) => device.primary_context().map(Context::Cuda),
        }
    }

    /// # Safety
    /// See [`crate::Device::with_context`].
    pub unsafe fn share_context(&self, handle: *mut c_void) -> Result<Context, DriverError> {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::OpenCl(device) => device.share_context(handle).map(Context::OpenCl),
                Self::Cuda(device) => Ok(Context::Cuda(device.share_context(handle))),
            }
        }
    }
}

impl Context {
    pub fn handle(&self) -> *mut c_void {
        match self {
            Self::OpenCl(context) => context.handle(),
            Self::Cuda(context) => context.handle(),
        }
    }

    /// Makes one program of all the units.
    pub fn build(&self, units: &[Unit]) -> Result<Program, DriverError> {
        match (self, units) {
            (Self::OpenCl(context), _) => context.build(units).map(Program::OpenCl),
            (Self::Cuda(context), [unit]) if !unit.is_portable => {
                context.load(&unit.code).map(Program::Cuda)
            }
            (Self::Cuda(_), _) => self.build_and_export(units).map(|(program, _)| program),
        }
    }

    /// Also returns the program as native code, if the driver gives it out.
    pub fn build_and_export(
        &self,
        units: &[Unit],
    ) -> Result<(Program, Option<Vec<u8>>), DriverError> {
        match self {
            Self::OpenCl(context) => {
                let program = context.build(units)?;
                let binary = program.binary();
                Ok((Program::OpenCl(program), binary))
            }
            Self::Cuda(context) => {
                let cubin = context.link(units)?;
                Ok((Program::Cuda(context.load(&cubin)?), Some(cubin)))
            }
        }
    }
}

impl Program {
    pub fn handle(&self) -> *mut c_void {
        match self {
            Self::OpenCl(program) => program.handle(),
            Self::Cuda(module) => module.handle(),
        }
    }
}
