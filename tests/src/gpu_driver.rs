//! Intel's real GPU driver, with no GPU. Its debug keys give it a device that takes no commands:
//! it chooses, decodes, compiles and links code and creates kernels, and executes none.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Dpcpp, Run, Scratch, repository, toolchain_part};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    LevelZero,
    OpenCl,
}

/// A GPU that the driver stands in for, by `ocloc`'s name, such as `bmg-g21`.
#[derive(Clone, Copy, Debug)]
pub struct Gpu<'a> {
    name: &'a str,
    api: Api,
    compiles: bool,
}

impl<'a> Gpu<'a> {
    pub fn new(name: &'a str) -> Self {
        Self { name, api: Api::LevelZero, compiles: true }
    }

    /// The interface that the SYCL runtime takes. Other programs see both.
    pub fn through(self, api: Api) -> Self {
        Self { api, ..self }
    }

    /// Hides the driver's compiler, so that whatever loads is native.
    pub fn without_compiler(self) -> Self {
        Self { compiles: false, ..self }
    }

    /// Runs the ELF file `program`, whose path is absolute or within `scratch`.
    pub fn command(self, scratch: &Scratch, program: impl AsRef<Path>) -> Command {
        let folder = toolchain_part("gpu-driver");
        let libraries = folder.join(if self.compiles { "lib" } else { "lib-without-compiler" });
        let mut command = with_libraries(scratch, libraries, program.as_ref());
        // Slices, sub-slices and execution units, of which the GPU must be able to have so many.
        let is_small = ["rkl", "adl-s", "adl-n"].contains(&self.name);
        let selector = match self.api {
            Api::LevelZero => "level_zero:gpu",
            Api::OpenCl => "opencl:gpu",
        };
        command.env("OCL_ICD_VENDORS", folder.join("vendors")).envs([
            ("NEOReadDebugKeys", "1"),
            ("SetCommandStreamReceiver", "5"),
            ("UseAubStream", "0"),
            ("UseExternalAllocatorForSshAndDsh", "0"),
            ("ProductFamilyOverride", self.name),
            ("HardwareInfoOverride", if is_small { "1x2x16" } else { "1x6x16" }),
            ("NEO_CACHE_PERSISTENT", "0"),
            ("SYCL_UR_USE_LEVEL_ZERO_V2", "0"),
            ("ONEAPI_DEVICE_SELECTOR", selector),
            ("CUDA_VISIBLE_DEVICES", ""),
        ]);
        command
    }

    /// Has the stock SYCL runtime create each kernel of the shared `libraries`. It prints a line
    /// for each, sorted: `NAME: created`, or `NAME: ` and what the runtime threw.
    pub fn create_kernels(self, scratch: &Scratch, libraries: &[&str]) -> Command {
        let mut command = self.command(scratch, kernel_creator());
        command.args(libraries.iter().map(|library| scratch.path(library)));
        command
    }
}

/// Runs `program` on another vendor's OpenCL GPU: Mesa's driver, which executes on the CPU.
pub fn on_mesa(scratch: &Scratch, program: &str) -> Command {
    let files = toolchain_part("mesa").join("files");
    let mut command =
        with_libraries(scratch, files.join("usr/lib/x86_64-linux-gnu"), program.as_ref());
    // The compiler's own sycl.conf admits only Intel's OpenCL devices. The runtime's wheels have none.
    command.current_dir(&files).env("OCL_ICD_VENDORS", files.join("etc/OpenCL/vendors")).envs([
        ("SYCL_CONFIG_FILE_NAME", "/dev/null"),
        ("ONEAPI_DEVICE_SELECTOR", "opencl:gpu"),
        ("RUSTICL_ENABLE", "llvmpipe"),
        ("RUSTICL_DEVICE_TYPE", "gpu"),
        ("MESA_SHADER_CACHE_DISABLE", "true"),
    ]);
    command
}

/// A driver needs a newer C library than the system may have, so it brings its own.
fn with_libraries(scratch: &Scratch, libraries: PathBuf, program: &Path) -> Command {
    let mut command = scratch.command(libraries.join("ld-linux-x86-64.so.2"));
    let path = env::join_paths([libraries, scratch.dpcpp().root().join("lib")]).unwrap();
    command.arg("--library-path").arg(path).arg(scratch.path(program));
    command
}

/// The program behind [`Gpu::create_kernels`]. It also runs on the CPU device.
pub fn kernel_creator() -> PathBuf {
    let (dpcpp, source) =
        (Dpcpp::default(), repository().join("tests/fixtures/create_kernels.cpp"));
    let key = [dpcpp.0.as_bytes(), &std::fs::read(&source).unwrap()];
    crate::stored("compiled", &source.with_extension("out"), &key, |output| {
        let mut icpx = dpcpp.command("icpx");
        icpx.words("-O0 -w -I").arg(dpcpp.root().join("include")).arg(&source);
        icpx.words("-lsycl -ldl -o").arg(output).succeeds();
    })
}
