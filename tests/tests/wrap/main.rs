//! `fatlink wrap` and `fatlink prune`, judged by the stock tools, real linkers and the runtime.

mod bad_input;
mod large;
mod prune;
mod runtime;
mod stock;
mod targets;

use std::path::PathBuf;
use std::process::Command;

use fatlink_tests::{Ran, Run, Scratch, repository};

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/wrap").join(name)
}

/// Bytes of every value, which do not compress.
fn noise(seed: &str, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// A folder with the images `a`, `b`, `text` and `empty`, and the tables `t` and `u` of them.
fn inputs() -> Scratch {
    let scratch = Scratch::default();
    add_inputs(&scratch);
    scratch
}

fn add_inputs(scratch: &Scratch) {
    scratch.write("a", noise("a", 70_001));
    scratch.write("b", noise("b", 511));
    scratch.write("text", "\"quoted\" \\22 \\\r\n".repeat(32));
    scratch.write("empty", "");
    scratch.write("a.sym", "first\n\nsecond\n");
    scratch.write("b.sym", "th\"i\\rd");
    scratch.write("a.prop", "[one]\nn=1|4294967295\nabc=2|YAAAAAAAAAQYiNG\n[empty]\n");
    scratch.write("b.prop", "[two]\nnone=2|AAAAAAAAAAA\nbits=2|DAAAAAAAAAQB\n");
    scratch.write("t", "[Code|Properties|Symbols]\na|a.prop|a.sym\nb|b.prop|b.sym\nempty||a.sym\n");
    scratch.write("u", "[Symbols|Manifest|Code]\nb.sym|b|text\n||a\n");
}

trait Wrapping {
    fn wrap(&self, line: &str) -> Command;

    /// What the driver does with the wrapper's output.
    fn compile(&self, module: &str, object: &str);

    /// The output of `listener.c`, linked with these objects and flags into `listener`.
    fn listen(&self, line: &str) -> String;

    /// What the stock extractor gets out of a linked file.
    fn extracted(&self, file: &str) -> Vec<Vec<u8>>;
}

impl Wrapping for Scratch {
    fn wrap(&self, line: &str) -> Command {
        let mut command = self.fatlink();
        command.env_remove("FATLINK_IMAGE_PLACEMENT").arg("wrap").words(line);
        command
    }

    fn compile(&self, module: &str, object: &str) {
        let ran = self.stock("clang").args(["-c", "-fPIC", module, "-o", object]).succeeds();
        assert_eq!(ran.stderr, "");
    }

    fn listen(&self, line: &str) -> String {
        let mut cc = self.command("cc");
        cc.arg(fixture("listener.c"))
            .words(line)
            .words("-o listener -Wl,--fatal-warnings")
            .succeeds();
        self.program("listener").succeeds().stdout
    }

    fn extracted(&self, file: &str) -> Vec<Vec<u8>> {
        let folder = tempfile::tempdir_in(self.root()).unwrap();
        let mut extract = self.stock("clang-offload-extract");
        extract.current_dir(&folder).arg("--stem=image").arg(self.path(file)).succeeds();
        let read = |number| std::fs::read(folder.path().join(format!("image.{number}"))).ok();
        (0..).map_while(read).collect()
    }
}

#[track_caller]
fn assert_one_line(ran: &Ran, expected: &str) {
    assert!(ran.stderr.contains(expected) && ran.stderr.lines().count() == 1, "{}", ran.stderr);
}
