//! `opencl-aot`, which has Intel's OpenCL runtime for CPUs compile SPIR-V.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fatlink_tool_identity::{Installation, intel, paths_in};

use super::request::{InputFormat, RequestBuilder};
use super::{BackEnd, Cost, Request, whole};
use crate::{Action, Argument};

const CPU_RUNTIME: &str = "libintelocl";
const CPU_FACTS: [&str; 4] = ["vendor_id", "cpu family", "model\t", "flags"];

pub(super) struct OpenclAot;

impl BackEnd for OpenclAot {
    fn name(&self) -> &'static str {
        "opencl-aot"
    }

    fn input_name(&self) -> &'static str {
        "image.spv"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 20, base_memory: 200 << 20, memory_per_byte: 200 }
    }

    fn add_steering(&self, installation: &mut Installation, program: &Path) {
        installation.add_prefixes(intel::CPU_PREFIXES);
        let is_for_cpus = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(CPU_RUNTIME.as_bytes()))
        };
        for runtime in installed_runtimes(program).into_iter().filter(is_for_cpus) {
            intel::add_driver(installation, &runtime);
        }
    }

    fn settings_in_working_folder(&self) -> &'static [&'static str] {
        &[intel::CPU_SETTINGS]
    }

    /// Without `-march` it compiles for this processor.
    fn machine_facts(&self, arguments: &[Argument]) -> Option<(String, String)> {
        let mut flags = arguments.iter().filter_map(Argument::as_text);
        let names_one = flags.any(|flag| flag.trim_start_matches('-').starts_with("march="));
        (!names_one).then(|| {
            ("this machine's processor, which counts without -march".into(), host_processor())
        })
    }

    fn add_build_options(&self, words: &mut Vec<String>, options: &str) {
        words.insert(0, format!("--bo={options}"));
    }

    fn recognise(&self, words: &[OsString]) -> Option<Request> {
        let line = RequestBuilder::llvm_style(words, |flag| {
            ["device=cpu", "cmd=build", "verbose"].contains(&flag)
                || ["march=", "bo="].iter().any(|name| flag.starts_with(name))
        })?;
        if !line.has("--device=cpu") && !line.has("-device=cpu") {
            return None;
        }
        line.finish(InputFormat { magic: whole::SPIRV_MAGIC, side_files: &[] })
    }

    /// A release that is older than the processor says this for each image, even with `-march`.
    fn is_chatter(&self, line: &str) -> bool {
        line.contains("Unknown host CPU")
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::ELF_MAGIC])
    }
}

/// `own_words` are the user's options, which may name another instruction set.
pub fn arguments(instruction_set: Option<&str>, own_words: &[String]) -> Vec<Argument> {
    let mut arguments = Argument::line("-o={output} --device=cpu {input}");
    if !own_words.iter().any(|word| word.contains("-march")) {
        arguments.extend(instruction_set.map(|set| Argument::text(format!("-march={set}"))));
    }
    arguments
}

/// The libraries that the OpenCL loader may be led to.
fn installed_runtimes(program: &Path) -> Vec<PathBuf> {
    let mut places = [paths_in("OCL_ICD_VENDORS"), paths_in("OPENCL_VENDOR_PATH")].concat();
    if places.is_empty() {
        places.extend([
            program.with_file_name("../etc/OpenCL/vendors"),
            "/etc/OpenCL/vendors".into(),
        ]);
    }
    let mut runtimes = paths_in("OCL_ICD_FILENAMES");
    for place in places {
        let files = match fs::read_dir(&place) {
            Ok(listing) => listing.flatten().map(|item| item.path()).collect(),
            Err(_) => vec![place],
        };
        runtimes.extend(files.into_iter().map(|file| match file.extension() {
            Some(extension) if extension == "icd" => {
                OsStr::from_bytes(fs::read(file).unwrap_or_default().trim_ascii()).into()
            }
            _ => file,
        }));
    }
    runtimes.push(program.with_file_name(format!("../lib/{CPU_RUNTIME}.so")));
    runtimes
}

fn host_processor() -> String {
    let file = File::open("/proc/cpuinfo").into_iter();
    let lines = file.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let first = lines.take_while(|line| !line.is_empty());
    first.filter(|line| CPU_FACTS.iter().any(|fact| line.starts_with(fact))).collect()
}
