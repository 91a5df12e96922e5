//! A temporary folder, and commands that run in it with the toolchain on their paths.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Dpcpp, Run, fatlink_binary, repository};

pub struct Scratch {
    folder: tempfile::TempDir,
    dpcpp: Dpcpp,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::with(Dpcpp::default())
    }
}

impl Scratch {
    pub fn with(dpcpp: Dpcpp) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), dpcpp }
    }

    pub fn dpcpp(&self) -> Dpcpp {
        self.dpcpp
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// An executable file. Another process writes it: a child that a parallel test forks would
    /// inherit our open descriptor, and starting the script would fail with "Text file busy".
    pub fn script(&self, name: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.path(name);
        let source = self.write(path.with_extension("text"), text);
        Command::new("install").arg(source).arg(&path).succeeds();
        path
    }

    /// In `tree`, all that the wheel `demo-1.0` needs but its libraries and its `RECORD`.
    pub fn write_demo_package(&self) {
        self.write("tree/demo/__init__.py", "");
        self.write(
            "tree/demo-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
        );
        self.write(
            "tree/demo-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        );
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Any program. It has a cache of its own, and a hand-over is an error.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.dpcpp.command(program);
        command.current_dir(self.root()).env_remove("FATLINK_DEVICE_CONFIG");
        command.env_remove("FATLINK_REMOTE_CACHE").env_remove("FATLINK_REMOTE_EXECUTOR");
        command.env("FATLINK_CACHE_DIR", self.path("cache")).env("FATLINK_HANDOVER", "never");
        command.env("FATLINK_SLOTS_FILE", self.path(".slots"));
        command
    }

    /// Gives the cache what other tests have learned of the tools, which are slow to read.
    pub fn knowing_the_tools(&self) -> &Self {
        let shared = repository().join("target/tmp/surveys");
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir_all(self.path("cache")).unwrap();
        // It may be there already.
        let _ = symlink(shared, self.path("cache/tools"));
        self
    }

    /// A program that was built in this folder.
    pub fn program(&self, name: &str) -> Command {
        self.command(self.path(name))
    }

    /// Whether `command`, which runs a SYCL program, gives the driver SPIR-V to compile.
    pub fn compiles_spirv(&self, mut command: Command) -> bool {
        let variable = if self.dpcpp.0 < "2025" { "SYCL_PI_TRACE" } else { "SYCL_UR_TRACE" };
        let trace = command.env(variable, "2").succeeds().stdout;
        trace.contains("urProgramCreateWithIL") || trace.contains("piProgramCreate(")
    }

    pub fn fatlink(&self) -> Command {
        self.command(fatlink_binary())
    }

    /// One of the compiler's own tools, such as `sycl-post-link` or `llvm-spirv`.
    pub fn stock(&self, tool: &str) -> Command {
        self.command(self.dpcpp.tools().join(tool))
    }

    /// `icpx -fsycl`, with the stock tools.
    pub fn icpx(&self) -> Command {
        let mut command = self.command("icpx");
        command.arg("-fsycl");
        command
    }

    /// `fatlink link OPTIONS icpx -fsycl`.
    pub fn link(&self, options: &str) -> Command {
        let mut command = self.knowing_the_tools().fatlink();
        command.arg("link").words(options).words("icpx -fsycl");
        command.env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS");
        command
    }

    /// `icpx -fsycl -B "$(fatlink shims)"`.
    pub fn icpx_with_fatlink(&self) -> Command {
        let shims = self.knowing_the_tools().fatlink().arg("shims").succeeds().stdout;
        let mut command = self.icpx();
        command.arg("-B").arg(shims.trim_end());
        command
    }
}
