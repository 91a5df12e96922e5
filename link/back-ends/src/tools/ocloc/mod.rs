//! `ocloc`, which compiles SPIR-V for Intel GPUs.

pub(crate) mod batch;
mod devices;

use std::ffi::OsString;
use std::path::Path;

use fatlink_device_config::IpVersion;
use fatlink_tool_identity::{Installation, Libraries, intel};

pub use devices::{DeviceBuild, DeviceList};

use super::request::{InputFormat, RequestBuilder};
use super::{BackEnd, Cost, Request, whole};
use crate::{Action, Argument, CommandLine, Folder, Runner, Slot, Tool};

/// Each with the number of values that follow it.
const FLAGS: [(&str, usize); 21] = [
    ("compile", 0),
    ("-output", 1),
    ("-file", 1),
    ("-output_no_suffix", 0),
    ("-spirv_input", 0),
    ("-device", 1),
    ("-device_options", 2),
    ("-options", 1),
    ("-internal_options", 1),
    ("-exclude_ir", 0),
    ("-force_stos_opt", 0),
    ("-32", 0),
    ("-64", 0),
    ("-q", 0),
    ("-qq", 0),
    ("-v", 0),
    ("-revision_id", 1),
    ("-config", 1),
    ("--format", 1),
    ("-stateful_address_mode", 1),
    ("-heapless_mode", 1),
];
const SIDE_FILES: &[&str] = &["_options.txt", "_internal_options.txt", "_ocloc_options.txt"];
/// The last member of an archive, which holds the SPIR-V.
const SHARED_IR: &str = "generic_ir";

pub(super) struct Ocloc;

impl BackEnd for Ocloc {
    fn name(&self) -> &'static str {
        "ocloc"
    }

    fn source(&self) -> &'static str {
        "it is in Intel's GPU driver packages (intel-ocloc, or Debian's intel-opencl-icd)"
    }

    fn input_name(&self) -> &'static str {
        "image.spv"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 30, base_memory: 200 << 20, memory_per_byte: 200 }
    }

    fn libraries(&self) -> Libraries {
        Libraries::AlsoLoaded
    }

    fn add_steering(&self, installation: &mut Installation, _: &Path) {
        intel::add_gpu_settings(installation);
    }

    fn uncacheable_flags(&self) -> &'static [&'static str] {
        &["-gen_file", "-cpp_file", "-out_dir"]
    }

    fn add_build_options(&self, words: &mut Vec<String>, options: &str) {
        // In older releases only the last `-options` counts.
        match words.iter().rposition(|word| word == "-options") {
            Some(at) if at + 1 < words.len() => words[at + 1].insert_str(0, &format!("{options} ")),
            _ => words.extend(["-options".into(), options.into()]),
        }
    }

    fn recognise(&self, words: &[OsString]) -> Option<Request> {
        let (mut line, mut words) = (RequestBuilder::default(), words.iter());
        while let Some(word) = words.next() {
            line.text(word);
            match word.to_str()? {
                "-file" => line.file("", Slot::Input(0), words.next()?)?,
                "-output" => line.file("", Slot::Output, words.next()?)?,
                flag => {
                    let (_, values) = FLAGS.iter().find(|(known, _)| *known == flag)?;
                    (0..*values).try_for_each(|_| words.next().map(|value| line.text(value)))?;
                }
            }
        }
        if !line.has("-spirv_input") || !line.has("-output_no_suffix") {
            return None;
        }
        line.finish(InputFormat { magic: whole::SPIRV_MAGIC, side_files: SIDE_FILES })
    }

    fn advice(&self, messages: &str) -> Option<&'static str> {
        let is_refused =
            |line: &str| line.contains("Invalid option") && line.ends_with("-device_options");
        messages.lines().any(is_refused).then_some(
            "This ocloc is too old for the compiler's default options for PVC. \
             Install a newer one, or link with -ftarget-register-alloc-mode=pvc:default.",
        )
    }

    fn check_output(&self, action: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::ELF_MAGIC, whole::ARCHIVE_MAGIC])?;
        if !output.starts_with(whole::ARCHIVE_MAGIC) {
            return Ok(());
        }
        let has = |flag| action.command.arguments.iter().any(|argument| argument.is(flag));
        let keeps_ir = has("-spirv_input") && !has("-exclude_ir");
        let members = archive_members(output).unwrap_or_default();
        let is_whole = members.last().is_some_and(|(name, _)| !keeps_ir || name == SHARED_IR);
        if is_whole { Ok(()) } else { Err("the archive lacks its last member".into()) }
    }
}

pub(crate) fn arguments() -> Vec<Argument> {
    Argument::line("-output {output} -file {input} -output_no_suffix -spirv_input")
}

/// The IP versions that `ocloc ids` gives for the name of a device or a family.
pub fn ip_versions(runner: &Runner, tool: &Tool, name: &str) -> Vec<IpVersion> {
    let words = ["ids", name];
    let question = CommandLine::new(tool.clone(), words.map(Argument::text).into(), Folder::Empty);
    let versions = |answer: &str| Vec::from_iter(answer.lines().filter_map(IpVersion::parse));
    let ask = || runner.ask(tool, &words).filter(|answer| !versions(answer).is_empty());
    versions(&runner.learn(&question, ask).unwrap_or_default())
}

/// Without the members that only align the next one. `None` if the archive is damaged.
fn archive_members(archive: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let mut members = Vec::new();
    for member in fatlink_image_format::archive::members(archive).ok()? {
        members.push((String::from_utf8(member.name.into()).ok()?, member.bytes?));
    }
    members.retain(|(name, _)| !name.starts_with("pad_"));
    Some(members)
}
