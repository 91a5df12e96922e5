//! A device to choose for: an entry of the table, or one that a driver found.

mod driver;

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

pub use fatlink_catalog::device::{CPU_LEVELS, Description, at_stepping, cpu_level, shared_table};
use fatlink_catalog::fork::Lazy;
use fatlink_catalog::{self as catalog, Error, ErrorKind, Result};

pub use driver::{Backend, Driver, DriverError, Handle, Pointer, Unit};

/// A device of this machine, or an entry of the device table. Cloning is cheap.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    facts: catalog::Device,
    driver: Option<Arc<dyn Driver>>,
    context: Lazy<Arc<Handle>>,
    /// The same GPU, through another interface.
    twin: Lazy<Device>,
}

impl Device {
    /// An entry of the device table, such as `intel_gpu_pvc` or `Arc B580`. An AMD name
    /// may end in settings, as in `amd_gpu_gfx90a:xnack+`. It answers queries, but loads nothing.
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self::with_driver(catalog::Device::named(name, shared_table()?)?, None))
    }

    pub(crate) fn new(description: Description, driver: Option<Arc<dyn Driver>>) -> Self {
        Self::with_driver(catalog::Device::new(description), driver)
    }

    fn with_driver(facts: catalog::Device, driver: Option<Arc<dyn Driver>>) -> Self {
        Self(Arc::new(Inner { facts, driver, context: Lazy::new(), twin: Lazy::new() }))
    }

    /// The driver's name for the device, or the table's.
    pub fn name(&self) -> &str {
        self.0.facts.name()
    }

    /// The `-fsycl-targets` name of the device's own native code.
    pub fn target(&self) -> &str {
        self.0.facts.target()
    }

    /// `None` for an entry of the table.
    pub fn backend(&self) -> Option<Backend> {
        Some(self.0.driver.as_ref()?.backend())
    }

    /// The same device, loading through `backend`. A GPU that [`Self::probe`] lists as OpenCL's
    /// may also be reached through Level Zero.
    pub fn with_backend(&self, backend: Backend) -> Result<Self> {
        let mut all = [self].into_iter().chain(self.0.twin.get());
        all.find(|device| device.backend() == Some(backend)).cloned().ok_or_else(|| {
            Error::invalid(format!("{} cannot be reached through {}", self.name(), backend.name()))
        })
    }

    /// Whether `other` is this GPU through another interface, in which case it is kept as such.
    pub(crate) fn adopt_twin(&self, other: &Self) -> bool {
        let uuid = self.description().uuid.filter(|uuid| *uuid != [0; 16]);
        let is_twin = uuid.is_some_and(|own| other.description().uuid == Some(own))
            && self.backend() != other.backend();
        is_twin && Arc::ptr_eq(&self.0.twin.get_or_init(|| other.clone()).0, &other.0)
    }

    /// The handle that [`Backend`] names, with a `CUdevice` cast to a pointer; `None` for an entry
    /// of the table.
    pub fn handle(&self) -> Option<*mut c_void> {
        Some(self.0.driver.as_ref()?.handle())
    }

    /// The context that programs are loaded into: a new one or CUDA's primary one, made on
    /// first use. It lives as long as the device or any of its programs.
    pub fn context(&self) -> Result<*mut c_void> {
        Ok(self.shared_context()?.raw())
    }

    /// The same device, loading into the caller's context.
    ///
    /// # Safety
    /// `context` is a context of this device and its [`Backend`]. A `cl_context` is retained; any
    /// other must outlive the result and its programs.
    pub unsafe fn with_context(&self, context: *mut c_void) -> Result<Self> {
        if context.is_null() {
            return Err(Error::invalid("The context is null"));
        }
        // SAFETY: passed on to the caller.
        let context = unsafe { self.driver()?.share_context(context) };
        let context = context.map_err(|error| self.driver_error(error))?;
        let device = Self::with_driver(self.0.facts.clone(), self.0.driver.clone());
        device.0.context.get_or_init(|| Arc::new(context));
        Ok(device)
    }

    /// What the catalog judges by.
    #[doc(hidden)]
    #[inline]
    pub fn facts(&self) -> &catalog::Device {
        &self.0.facts
    }

    pub(crate) fn description(&self) -> &Description {
        self.0.facts.description()
    }

    pub(crate) fn shared_context(&self) -> Result<&Arc<Handle>> {
        if let Some(context) = self.0.context.get() {
            return Ok(context);
        }
        let context = self.driver()?.create_context().map_err(|error| self.driver_error(error))?;
        Ok(self.0.context.get_or_init(|| Arc::new(context)))
    }

    pub(crate) fn driver(&self) -> Result<&dyn Driver> {
        self.0.driver.as_deref().ok_or_else(|| {
            let name = self.name();
            Error::invalid(format!(
                "{name} is an entry of the device table; only a probed device loads code"
            ))
        })
    }

    fn driver_error(&self, error: DriverError) -> Error {
        Error::new(ErrorKind::Driver, format!("{}: {error}", self.name()))
            .about(None, Some(self.name()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Device")
            .field("name", &self.name())
            .field("target", &self.target())
            .finish()
    }
}
