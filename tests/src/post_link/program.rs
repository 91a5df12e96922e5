//! A SYCL program under `tests/cases`: one source, or a folder of them with a `main.cpp`.
//!
//! Lines in the first comment say how to build it:
//!
//! | Line | Meaning |
//! |---|---|
//! | `// targets: A B` | Each is built by itself; `spir64` if none is named |
//! | `// flags: ...` | For compiling and linking |
//! | `// link-flags: ...` | For linking |
//! | `// link-only` | The CPU device cannot run it |
//! | `// stock-is-wrong: TEXT` | The stock tool miscompiles it; it must print TEXT |
//! | `// unmarked-fp64: A B` | These functions reach fp64 code, and the front end may not mark them |

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::PostLink;
use crate::{Dpcpp, Ran, Run, Scratch, case, cuda_flag, stored, stored_value};

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub name: String,
    pub targets: Vec<String>,
    pub link_only: bool,
    pub right_output: Option<String>,
    /// Mangled names.
    pub unmarked_fp64: Vec<String>,
    pub sources: Vec<PathBuf>,
    pub flags: String,
    link_flags: String,
}

impl Program {
    /// Every program in `folder` of `tests/cases`.
    pub fn all_in(folder: &str) -> Vec<Self> {
        sorted_entries(&case(folder)).iter().map(|path| Self::read(path)).collect()
    }

    pub fn named(name: &str) -> Self {
        Self::read(&case(name))
    }

    fn read(path: &Path) -> Self {
        let (main, sources) = match path.is_dir() {
            true => (path.join("main.cpp"), sorted_entries(path)),
            false => (path.to_owned(), vec![path.to_owned()]),
        };
        let name = path.file_stem().unwrap().display().to_string();
        let mut program = Self { name, sources, targets: vec!["spir64".into()], ..Self::default() };
        let text = fs::read_to_string(main).unwrap();
        for line in text.lines().map_while(|line| line.strip_prefix("// ")) {
            match line.split_once(": ").unwrap_or((line, "")) {
                ("targets", all) => program.targets = all.split(' ').map(str::to_owned).collect(),
                ("flags", flags) => program.flags = flags.to_owned(),
                ("link-flags", flags) => program.link_flags = flags.to_owned(),
                ("link-only", _) => program.link_only = true,
                ("stock-is-wrong", output) => program.right_output = Some(format!("{output}\n")),
                ("unmarked-fp64", all) => {
                    program.unmarked_fp64 = all.split(' ').map(str::to_owned).collect()
                }
                _ => {}
            }
        }
        program
    }

    /// Compiles it for `targets`, as `-fsycl-targets` takes them, with `flags` besides its own.
    pub fn build(&self, dpcpp: Dpcpp, targets: &str, flags: &str) -> Build {
        let cuda = if targets.contains("nvidia") { cuda_flag() } else { String::new() };
        let rocm = if targets.contains("amd") { "-nogpulib" } else { "" };
        let flags = format!("{flags} -fsycl-targets={targets} {cuda} {rocm} {}", self.flags);
        let flags = flags.split_whitespace().collect::<Vec<_>>().join(" ");
        let compile = |source: &PathBuf| dpcpp.compile(source, &format!("{flags} -c"));
        let objects = self.sources.iter().map(compile).collect();
        Build { dpcpp, objects, flags: format!("{flags} {}", self.link_flags) }
    }
}

fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// A program's object files, ready to link.
pub struct Build {
    pub dpcpp: Dpcpp,
    pub objects: Vec<PathBuf>,
    flags: String,
}

impl Build {
    /// The post-link call of a build for one target.
    pub fn post_link(&self) -> PostLink {
        PostLink::recorded(self.dpcpp, &self.objects, &self.flags)
    }

    /// The link through fatlink, which writes `a.out` in `scratch`.
    pub fn link(&self, scratch: &Scratch, flags: &str) -> Command {
        self.link_with(scratch.icpx_with_fatlink(), flags)
    }

    /// The link by `icpx`, which the caller has set up.
    pub fn link_with(&self, mut icpx: Command, flags: &str) -> Command {
        icpx.words(&self.flags).words(flags).args(&self.objects);
        icpx
    }

    /// What it prints when linked through fatlink.
    pub fn output(&self, flags: &str) -> String {
        let scratch = Scratch::with(self.dpcpp);
        self.link(&scratch, flags).succeeds();
        scratch.program("a.out").succeeds().stdout
    }

    /// The program as the stock tools link it.
    pub fn stock_program(&self) -> PathBuf {
        let mut key = vec![self.flags.as_bytes()];
        key.extend(self.objects.iter().map(|object| object.as_os_str().as_bytes()));
        stored("linked", Path::new("stock.out"), &key, |output| {
            let scratch = Scratch::with(self.dpcpp);
            self.link_with(scratch.icpx(), "").arg("-o").arg(output).succeeds();
        })
    }

    /// How it runs when linked with the stock tools.
    pub fn stock_run(&self, flags: &str) -> Ran {
        let mut key = vec![self.flags.as_bytes(), flags.as_bytes()];
        key.extend(self.objects.iter().map(|object| object.as_os_str().as_bytes()));
        stored_value("stock-run", &key, || {
            let scratch = Scratch::with(self.dpcpp);
            let link = self.link_with(scratch.icpx(), flags).ran();
            if link.status == Some(0) { scratch.program("a.out").ran() } else { link }
        })
    }

    /// What it prints when linked with the stock tools, which must be something.
    pub fn stock_output(&self, flags: &str) -> String {
        let ran = self.stock_run(flags);
        assert!(ran.status == Some(0) && !ran.stdout.is_empty(), "stock, {flags}: {ran:?}");
        ran.stdout
    }
}
