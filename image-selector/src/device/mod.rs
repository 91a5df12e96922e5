//! A device to choose for: an entry of the table, or one that a driver found.

mod description;
mod driver;

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::AmdFeature;

use crate::error::{Error, ErrorKind, Result};
use crate::fork::Lazy;
pub use description::{CPU_LEVELS, Description, at_stepping, cpu_level};
pub use driver::{Backend, Driver, DriverError, Handle, Pointer, Unit};

/// A device of this machine, or an entry of the device table. Cloning is cheap.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    description: Description,
    /// Equal for devices that get the same answers and the same code from the driver.
    fingerprint: Fingerprint,
    driver: Option<Arc<dyn Driver>>,
    context: Lazy<Arc<Handle>>,
    /// The same GPU, through another interface.
    twin: Lazy<Device>,
}

pub type Fingerprint = [u8; 32];

/// The built-in table with the files of `FATLINK_DEVICE_CONFIG`, read once.
pub fn shared_table() -> Result<&'static Arc<DeviceConfig>> {
    static TABLE: Lazy<Result<Arc<DeviceConfig>>> = Lazy::new();
    let read = || {
        let table = DeviceConfig::load(&[], drop);
        table.map(Arc::new).map_err(|error| Error::new(ErrorKind::BadInput, error))
    };
    TABLE.get_or_init(read).as_ref().map_err(Clone::clone)
}

impl Device {
    /// An entry of the device table, such as `intel_gpu_pvc` or `nvidia_gpu_sm_90`. An AMD name
    /// may end in settings, as in `amd_gpu_gfx90a:xnack+`. It answers queries, but loads nothing.
    pub fn named(name: &str) -> Result<Self> {
        Self::from_table(name, shared_table()?)
    }

    pub(crate) fn from_table(name: &str, table: &DeviceConfig) -> Result<Self> {
        let mut parts = name.split(':');
        let (target, mut table) = (parts.next().unwrap_or_default(), Cow::Borrowed(table));
        if table.find(target).is_none() {
            // It may be a GPU that is newer than the table, of which its family's facts are known.
            table.to_mut().admit(target);
        }
        let entry = table.get(target).map_err(Error::invalid)?;
        let mut description = Description::new(entry.clone());
        for setting in parts {
            let (feature, value) = match (setting, entry.family()) {
                ("xnack+", Family::Amd) => (&mut description.xnack, AmdFeature::On),
                ("xnack-", Family::Amd) => (&mut description.xnack, AmdFeature::Off),
                ("sramecc+", Family::Amd) => (&mut description.sramecc, AmdFeature::On),
                ("sramecc-", Family::Amd) => (&mut description.sramecc, AmdFeature::Off),
                _ => {
                    let known = "AMD devices take :xnack+, :xnack-, :sramecc+ and :sramecc-";
                    return Err(Error::invalid(format!("unknown setting in `{name}`; {known}")));
                }
            };
            *feature = value;
            description.name.extend([":", setting]);
        }
        Ok(Self::new(description, None))
    }

    pub(crate) fn new(description: Description, driver: Option<Arc<dyn Driver>>) -> Self {
        let alike = Description { uuid: None, ..description.clone() };
        let fingerprint = blake3::hash(format!("{alike:?}").as_bytes()).into();
        Self(Arc::new(Inner {
            description,
            fingerprint,
            driver,
            context: Lazy::new(),
            twin: Lazy::new(),
        }))
    }

    /// The driver's name for the device, or the table's.
    pub fn name(&self) -> &str {
        &self.0.description.name
    }

    /// The `-fsycl-targets` name of the device's own native code.
    pub fn target(&self) -> &str {
        &self.0.description.entry.name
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
        let device = Self::new(self.0.description.clone(), self.0.driver.clone());
        device.0.context.get_or_init(|| Arc::new(context));
        Ok(device)
    }

    pub(crate) fn description(&self) -> &Description {
        &self.0.description
    }

    #[inline]
    pub(crate) fn fingerprint(&self) -> &Fingerprint {
        &self.0.fingerprint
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
