//! A device to choose for: an entry of the table, or one that a driver found.

use std::ffi::c_void;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use fatlink_device_config::{self as config, DeviceConfig, Family, MAX_FILE_BYTES};
use fatlink_image_format::{AmdFeature, CpuIsa};

use crate::driver::{self, Context};
use crate::{Error, ErrorKind, Result, probe};

/// The driver that a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Handles are `cl_device_id`, `cl_context` and `cl_program`.
    OpenCl,
    /// Handles are `CUdevice`, `CUcontext` and `CUmodule`.
    Cuda,
}

/// A device of this machine, or an entry of the device table. Cloning is cheap.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    description: Description,
    /// Equal for devices that get the same answers and the same code from the driver.
    fingerprint: Fingerprint,
    live: Option<driver::Device>,
    context: OnceLock<Arc<Context>>,
}

pub type Fingerprint = [u8; 32];

/// All that choosing knows of a device. `None` is unknown.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub entry: config::Device,
    pub driver_version: String,
    pub takes_spirv: bool,
    pub newest_spirv: Option<(u8, u8)>,
    pub newest_ptx: Option<(u16, u16)>,
    pub has_bfloat16: bool,
    /// Finer than the table's instruction set.
    pub cpu: Option<CpuIsa>,
    /// `Any` is unknown.
    pub xnack: AmdFeature,
    pub sramecc: AmdFeature,
}

impl Description {
    pub fn new(entry: config::Device) -> Self {
        Self {
            name: entry.name.clone(),
            driver_version: String::new(),
            takes_spirv: matches!(entry.family(), Family::Spirv | Family::IntelGpu | Family::Cpu),
            newest_spirv: None,
            newest_ptx: None,
            has_bfloat16: false,
            cpu: match entry.name.as_str() {
                "intel_cpu_spr" => Some(CpuIsa::SapphireRapids),
                "intel_cpu_gnr" | "intel_cpu_dmr" => Some(CpuIsa::GraniteRapids),
                _ => None,
            },
            xnack: AmdFeature::Any,
            sramecc: AmdFeature::Any,
            entry,
        }
    }
}

/// The built-in table with the files of `FATLINK_DEVICE_CONFIG`, read once.
pub fn shared_table() -> Result<&'static Arc<DeviceConfig>> {
    static TABLE: OnceLock<Result<Arc<DeviceConfig>>> = OnceLock::new();
    let read = || {
        let mut table = DeviceConfig::builtin();
        for path in config::environment_paths() {
            let (name, mut bytes) = (path.display().to_string(), Vec::new());
            let limit = MAX_FILE_BYTES as u64 + 1;
            let read = File::open(&path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
            read.map_err(|error| Error::unreadable(&path, error))?;
            table.layer(&name, &bytes).map_err(|error| Error::new(ErrorKind::BadInput, error))?;
        }
        Ok(Arc::new(table))
    };
    TABLE.get_or_init(read).as_ref().map_err(Clone::clone)
}

impl Device {
    /// An entry of the device table, such as `intel_gpu_pvc` or `nvidia_gpu_sm_90`. An AMD name
    /// may end in settings, as in `amd_gpu_gfx90a:xnack+`. It answers queries, but loads nothing.
    pub fn named(name: &str) -> Result<Self> {
        Self::from_table(name, shared_table()?)
    }

    /// This machine's OpenCL and CUDA devices. If there is none, the error gives each driver's
    /// reason.
    pub fn probe() -> Result<Vec<Self>> {
        probe::all(shared_table()?)
    }

    pub(crate) fn from_table(name: &str, table: &DeviceConfig) -> Result<Self> {
        let mut parts = name.split(':');
        let entry = table.get(parts.next().unwrap_or_default()).map_err(Error::invalid)?;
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

    pub(crate) fn new(description: Description, live: Option<driver::Device>) -> Self {
        let fingerprint = blake3::hash(format!("{description:?}").as_bytes()).into();
        Self(Arc::new(Inner { description, fingerprint, live, context: OnceLock::new() }))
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
        self.0.live.map(|live| match live {
            driver::Device::OpenCl(_) => Backend::OpenCl,
            driver::Device::Cuda(_) => Backend::Cuda,
        })
    }

    /// The `cl_device_id`, or the `CUdevice` cast to a pointer; `None` for an entry of the table.
    pub fn handle(&self) -> Option<*mut c_void> {
        self.0.live.map(|live| live.handle())
    }

    /// The context that programs are loaded into: a new `cl_context` or the primary `CUcontext`,
    /// made on first use. It lives as long as the device or any of its programs.
    pub fn context(&self) -> Result<*mut c_void> {
        Ok(self.shared_context()?.handle())
    }

    /// The same device, loading into the caller's context.
    ///
    /// # Safety
    /// `context` is a `cl_context` or `CUcontext` of this device. A `cl_context` is retained; a
    /// `CUcontext` must outlive the result and its programs.
    pub unsafe fn with_context(&self, context: *mut c_void) -> Result<Self> {
        if context.is_null() {
            return Err(Error::invalid("The context is null"));
        }
        // SAFETY: passed on to the caller.
        let context = unsafe { self.live()?.share_context(context) };
        let context = context.map_err(|error| self.driver_error(error))?;
        let device = Self::new(self.0.description.clone(), self.0.live);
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

    pub(crate) fn shared_context(&self) -> Result<&Arc<Context>> {
        if let Some(context) = self.0.context.get() {
            return Ok(context);
        }
        let context = self.live()?.own_context().map_err(|error| self.driver_error(error))?;
        Ok(self.0.context.get_or_init(|| Arc::new(context)))
    }

    fn live(&self) -> Result<driver::Device> {
        self.0.live.ok_or_else(|| {
            let name = self.name();
            Error::invalid(format!(
                "{name} is an entry of the device table; only a probed device loads code"
            ))
        })
    }

    fn driver_error(&self, error: driver::DriverError) -> Error {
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
