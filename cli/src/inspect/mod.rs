//! The commands that only read binaries, and the arguments that they share.

mod audit;
mod check;
mod extract;
mod list;

use std::env;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use fatlink_catalog::{Device, Runtime};
use fatlink_device_config::DeviceConfig;
use fatlink_inspect::{KernelFilter, TargetFilter};
use fatlink_report::Style;

pub use audit::{AuditArgs, DiffArgs, audit, diff};
pub use check::{CheckArgs, check};
pub use extract::{ExtractArgs, extract};
pub use list::{InspectArgs, inspect};

use crate::config::ConfigFiles;
use crate::{UsageError, console};

#[derive(clap::Args)]
struct Devices {
    /// Judge on this target or product, such as intel_gpu_pvc or "Arc B580"; may be repeated
    #[arg(long = "device", value_name = "NAME", value_delimiter = ',')]
    devices: Vec<String>,
    /// Whose rules choose the images [default: sycl for a file that uses libsycl]
    #[arg(long, value_name = "NAME")]
    runtime: Option<RuntimeName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RuntimeName {
    /// The stock SYCL runtime, and the device's driver
    Sycl,
    /// libfatlink
    Fatlink,
}

impl Devices {
    /// The device table, and the devices that were named.
    fn load(&self, config: &ConfigFiles) -> Result<(Arc<DeviceConfig>, Vec<Device>), crate::Error> {
        let (mut config, names) = (config.load()?, self.devices.iter().map(|name| name.trim()));
        for new in names.clone().filter_map(|name| config.admit(name)) {
            console::note(format_args!(
                "{new} is not in the device table, so only its family's features are known"
            ));
        }
        let device =
            |name| Device::named(name, &config).map_err(|error| UsageError(error.to_string()));
        let devices = names.map(device).collect::<Result<_, _>>()?;
        Ok((Arc::new(config), devices))
    }

    fn runtime(&self) -> Option<Runtime> {
        self.runtime.map(|runtime| match runtime {
            RuntimeName::Sycl => Runtime::Sycl,
            RuntimeName::Fatlink => Runtime::Fatlink,
        })
    }
}

#[derive(clap::Args)]
struct Targets {
    /// Only images for this target, alias or family (such as spir64_gen); may be repeated
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

impl From<Targets> for TargetFilter {
    fn from(Targets { names }: Targets) -> Self {
        Self { names }
    }
}

#[derive(clap::Args)]
struct Kernels {
    /// Only kernels whose mangled or demangled name holds this text, or with this #tag; may be repeated
    #[arg(long = "kernel", value_name = "TEXT")]
    texts: Vec<String>,
}

impl From<Kernels> for KernelFilter {
    fn from(Kernels { texts }: Kernels) -> Self {
        Self { texts }
    }
}

fn style() -> Style {
    let coloured = io::stdout().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
    Style { coloured, ..Style::default() }
}
