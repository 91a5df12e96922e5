//! The remote cache and remote execution, against `buildbox-casd` on loopback.

mod access;
mod faults;
mod protocol;
mod proxy;
mod results;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use fatlink_tests::{Run, Scratch, fatlink_binary, within};

const CACHE: &str = "FATLINK_REMOTE_CACHE";
const EXECUTOR: &str = "FATLINK_REMOTE_EXECUTOR";
const COPY: &str = r#"cat "$1" > "$3""#;

/// `k.bc`, and a target `mine` whose back end is a script that logs where it runs.
struct Project {
    scratch: Scratch,
    kernels: u64,
}

impl Project {
    /// `body` is run as `TOOL INPUT -o OUTPUT`, with `$place` set to `here` or `worker`.
    fn new(kernels: u64, body: &str) -> Self {
        let scratch = Scratch::default();
        let kernel = |number| {
            format!(
                "define spir_kernel void @k{number}(ptr addrspace(1) %p) {{
                 store i32 {number}, ptr addrspace(1) %p\nret void\n}}\n"
            )
        };
        let kernels_text: String = (0..kernels).map(kernel).collect();
        scratch
            .write("k.ll", format!("target triple = \"spir64-unknown-unknown\"\n{kernels_text}"));
        scratch.stock("llvm-link").words("k.ll -o k.bc").succeeds();
        let log = scratch.write("log", "");
        let tool = scratch.script(
            "sdk/tool",
            &format!(
                "#!/bin/sh\nread -r _ _ _ fatlink _ < /proc/$PPID/stat # The parent is its starter.\n\
                 place=here; grep -q remote-action /proc/$fatlink/cmdline && place=worker\n\
                 echo $place >> {}\n{body}\n",
                log.display()
            ),
        );
        scratch.write("mine.yaml", format!("mine: {{aot-toolchain: {}}}", tool.display()));
        // A large debug build would be copied for each action.
        let (cache, fatlink) = (scratch.path("worker-cache"), fatlink_binary().display());
        let start =
            format!("#!/bin/sh\nFATLINK_CACHE_DIR={} exec {fatlink} \"$@\"", cache.display());
        scratch.script("worker-fatlink", &start);
        Self { scratch, kernels }
    }

    /// Makes `command` run as on `machine`, which has a cache of its own.
    fn on(&self, machine: &str, mut command: Command) -> Command {
        let folder = self.scratch.path(machine);
        fs::create_dir_all(&folder).unwrap();
        // The machines have the same files, so each need not read the tools again.
        fs::create_dir_all(self.scratch.path("worker-cache/tools")).unwrap();
        let _ = symlink(self.scratch.path("worker-cache/tools"), folder.join("tools"));
        command
            .env("FATLINK_CACHE_DIR", folder)
            .env_remove("MAKEFLAGS")
            .env_remove("CARGO_MAKEFLAGS");
        // A busy machine is no fault.
        command.env("FATLINK_REMOTE_TIMEOUT", "120");
        command.env("FATLINK_REMOTE_WORKER_FATLINK", self.scratch.path("worker-fatlink"));
        command
    }

    /// Writes `MACHINE.o`.
    fn bundle(&self, machine: &str) -> Command {
        let mut command = self.on(machine, self.scratch.fatlink());
        command.words(
            "bundle -q k.bc --split kernel --no-fallback --targets mine --dpcpp-release 2025.3",
        );
        command.words(&format!("--device-config mine.yaml -o {machine}.o"));
        command
    }

    /// How often the script has run here and on workers since the last call.
    fn runs(&self) -> [u64; 2] {
        let log = self.scratch.text("log");
        self.scratch.write("log", "");
        ["here", "worker"].map(|place| log.lines().filter(|line| *line == place).count() as u64)
    }

    /// Local hits, remote hits, remote runs and local runs, as `fatlink cache` counts them.
    fn counts(&self, machine: &str) -> [u64; 4] {
        let report =
            self.on(machine, self.scratch.fatlink()).words("cache --json").succeeds().json();
        let [hits, misses, remote_hits, remote_runs] =
            ["hits", "misses", "remote_hits", "remote_runs"]
                .map(|key| report["back_ends"][key].as_u64().unwrap());
        [hits, remote_hits, remote_runs, misses - remote_hits - remote_runs]
    }

    /// Builds as `machine` with `variables`, checks the object against one from a plain local
    /// build, and returns what was printed and the script's [`Self::runs`].
    #[track_caller]
    fn build(&self, machine: &str, variables: &[(&str, &str)]) -> (String, [u64; 2]) {
        if !self.scratch.path("local.o").exists() {
            self.bundle("local").succeeds();
            assert_eq!(self.runs(), [self.kernels, 0]);
        }
        let said = self.bundle(machine).envs(variables.iter().copied()).succeeds().stderr;
        assert!(
            self.scratch.read(format!("{machine}.o")) == self.scratch.read("local.o"),
            "{said}"
        );
        (said, self.runs())
    }
}

fn quiet(runs: [u64; 2]) -> (String, [u64; 2]) {
    (String::new(), runs)
}

#[track_caller]
fn assert_one_warning(said: &str, part: &str) {
    let is_one = said.starts_with("fatlink: warning: the remote ") && said.lines().count() == 1;
    assert!(is_one && said.contains(part), "expected one warning with {part:?}:\n{said}");
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    within(600, condition);
}
