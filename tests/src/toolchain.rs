//! Where the real tools are, and a store for what the compiler's front end makes.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::{Run, stored};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file in `tests/cases`.
pub fn case(name: &str) -> PathBuf {
    repository().join("tests/cases").join(name)
}

pub(crate) fn toolchain_root() -> PathBuf {
    env::var_os("FATLINK_TOOLCHAIN").map_or_else(|| repository().join(".toolchain"), PathBuf::from)
}

pub fn toolchain_part(name: &str) -> PathBuf {
    let folder = toolchain_root().join(name);
    assert!(folder.is_dir(), "{} is missing; run scripts/toolchain {name}", folder.display());
    folder
}

/// Debian 12's `ocloc` 22.43, which alone builds for Gen9 GPUs and writes the patch token format.
pub const OLD_OCLOC: &str = "/usr/bin/ocloc";

pub fn cuda_flag() -> String {
    format!("--cuda-path={}", toolchain_part("cuda").join("sdk").display())
}

/// Builds in the profile of the calling test or benchmark, and returns the binary's path.
fn build(targets: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).words("build --quiet --message-format=json");
    // Cargo describes the running test in these, and `ring` is rebuilt whenever they change.
    let is_own = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_own)) {
        cargo.env_remove(name);
    }
    match cfg!(debug_assertions) {
        // With a test among the targets, each crate has the features that `cargo test` gave it, and
        // is not compiled again.
        true => cargo.words("--workspace --lib --bins --test layers"),
        false => cargo.arg("--release").words(targets),
    };
    let binary = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from).filter(|it| it.ends_with("fatlink"))
    };
    cargo.succeeds().stdout.lines().find_map(binary).expect("cargo names the binary")
}

/// The binary, built on first use. `FATLINK_TEST_BINARY` names one that is built already.
pub fn fatlink_binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    let given = || env::var_os("FATLINK_TEST_BINARY").map(PathBuf::from);
    BINARY.get_or_init(|| given().unwrap_or_else(|| build("--bin fatlink")))
}

/// The folder with every library and program of the workspace, built on first use.
pub fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| build("--workspace").parent().unwrap().to_owned())
}

/// The text of a source, followed by that of each header that it includes in quotes.
fn with_local_headers(source: &Path) -> Vec<u8> {
    let text = fs::read_to_string(source).unwrap();
    let names = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    let headers = names.map(|name| source.with_file_name(name)).filter(|path| path.exists());
    text.bytes().chain(headers.flat_map(|path| with_local_headers(&path))).collect()
}

/// One release of DPC++.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Dpcpp(pub &'static str);

impl Default for Dpcpp {
    fn default() -> Self {
        Self("2025.3.2")
    }
}

impl Dpcpp {
    pub fn root(self) -> PathBuf {
        toolchain_part(&format!("dpcpp-{}", self.0))
    }

    pub fn tools(self) -> PathBuf {
        self.root().join("bin/compiler")
    }

    /// A command that finds this release, its CPU device, LLVM's tools and the current `ocloc`.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let root = self.root();
        let inherited = env::var_os("PATH").unwrap_or_default();
        let own = [root.clone(), toolchain_part("llvm"), toolchain_part("ocloc")];
        let own = own.map(|part| part.join("bin"));
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(program);
        command.env("PATH", path).env("LD_LIBRARY_PATH", root.join("lib"));

        command.env("OCL_ICD_VENDORS", root.join("etc/OpenCL/vendors"));
        command
    }

    /// The output of `icpx -fsycl FLAGS SOURCE`, with flags such as `-c` or `-fsycl-device-only`.
    ///
    /// The front end takes most of a test's time and owes nothing to fatlink, so its output is
    /// kept by release, flags and the text of the source and its local headers.
    pub fn compile(self, source: &Path, flags: &str) -> PathBuf {
        let extension = if flags.contains("-fsycl-device-only") { "bc" } else { "o" };
        // An object names its source, so checkouts that share a toolchain must not share objects.
        let checkout = repository().as_os_str().as_encoded_bytes();
        let key = [self.0.as_bytes(), checkout, flags.as_bytes(), &with_local_headers(source)];
        stored("compiled", &source.with_extension(extension), &key, |output| {
            let mut icpx = self.command("icpx");
            icpx.arg("-fsycl").words(flags).arg(source).arg("-o").arg(output).succeeds();
        })
    }
}
