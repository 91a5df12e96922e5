//! Takes a command line for several GPUs apart into one for each, and joins what they write.
//!
//! Which GPUs a list, a range or a family means, what their archive members are called and which of
//! them `-device_options` reaches, changes from one release of `ocloc` to the next. So `ocloc` is
//! asked, by having it compile a probe. The parts are used only if, joined, they give that answer.

use fatlink_device_config::IpVersion;
use fatlink_image_format::{Content, empty_spirv_module, write_archive};
use object::elf::{FileHeader64, SectionHeader64};
use object::{LittleEndian as LE, Object, ObjectSection, pod};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{FLAGS, SHARED_IR, archive_members, batch};
use crate::{Argument, CommandLine, Kind, Runner};

const SECTION_ALIGNMENT: usize = 8;
const OPTIONS_SECTION: &str = ".misc.buildOptions";

/// What `-device` means.
#[derive(Clone, Debug)]
pub struct DeviceList {
    /// One for each chip, whatever number of names the list has for it.
    pub builds: Vec<DeviceBuild>,
    answer: Answer,
}

#[derive(Clone, Debug)]
pub struct DeviceBuild {
    pub ip_version: IpVersion,
    /// Its input is the SPIR-V. It does not depend on the other devices in the list.
    pub command: CommandLine,
}

/// What is remembered of `ocloc`'s output for the probe.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Answer {
    /// Each chip's IP version, and what `-device_options` adds to its options.
    chips: Vec<(String, String)>,
    /// Each member's name and chip. There are none if the output is no archive.
    members: Vec<(String, usize)>,
    /// The member that holds the module itself.
    shared_ir: Option<Vec<u8>>,
}

impl DeviceList {
    /// `None` if `command` must be run as it is: it is not for `ocloc`, has a flag that is not known
    /// here, is one that `ocloc` refuses, or does not give the same result in parts.
    pub fn of(runner: &Runner, command: &CommandLine) -> Option<Self> {
        let flags = flags(command)?;
        let answer = runner.learn(command, || {
            let whole = runner.try_out(command, probe(&flags)).ok()?;
            Self::confirmed(runner, command, &flags, &whole)
        });
        Self::new(command, &flags, answer??)
    }

    /// Whether [`Self::join`] makes an archive. If not, there is one build.
    pub fn is_archive(&self) -> bool {
        !self.answer.members.is_empty()
    }

    /// What `ocloc` would write for `spirv`, from the output of each of the [`Self::builds`]. A
    /// device without one is left out. `None` if no device has one.
    pub fn join(&self, spirv: &[u8], outputs: &[Option<&[u8]>]) -> Option<Vec<u8>> {
        let first = outputs.iter().flatten().next()?;
        if !self.is_archive() {
            return Some(first.to_vec());
        }
        let shared_ir = match &self.answer.shared_ir {
            Some(empty) => Some(with_module(empty, spirv)?),
            None => None,
        };
        let members = self.answer.members.iter();
        let native = members.filter_map(|(name, chip)| Some((name.as_bytes(), outputs[*chip]?)));
        let shared = shared_ir.as_deref().map(|member| (SHARED_IR.as_bytes(), member));
        Some(write_archive(&native.chain(shared).collect::<Vec<_>>()))
    }

    fn new(command: &CommandLine, flags: &[&[Argument]], answer: Answer) -> Option<Self> {
        let build = |(version, options): &(String, String)| {
            let arguments = for_one_device(flags, version, options, answer.shared_ir.is_some());
            let command = CommandLine { arguments, ..command.clone() };
            Some(DeviceBuild { ip_version: IpVersion::parse(version)?, command })
        };
        Some(Self { builds: answer.chips.iter().map(build).collect::<Option<_>>()?, answer })
    }

    /// The outer `None` is a fault that may pass, such as a full disk, and is not remembered.
    fn confirmed(
        runner: &Runner,
        command: &CommandLine,
        flags: &[&[Argument]],
        whole: &[u8],
    ) -> Option<Option<Answer>> {
        let answer = Answer::read(flags, whole);
        let Some(list) = answer.and_then(|answer| Self::new(command, flags, answer)) else {
            return Some(None);
        };
        let commands = Vec::from_iter(list.builds.iter().map(|build| &build.command));
        let groups = commands.par_chunk_by(|one, other| batch::can_join(one, other));
        let groups: Vec<_> =
            groups.map(|group| try_group(runner, group, flags)).collect::<Option<_>>()?;
        let outputs: Vec<_> = groups.iter().flatten().map(|output| Some(&**output)).collect();
        let joined = list.join(&probe(flags), &outputs).unwrap_or_default();
        let is_same = match (distinct_members(whole), distinct_members(&joined)) {
            (Some(theirs), Some(ours)) => theirs == ours,
            _ => joined == whole,
        };
        Some(is_same.then_some(list.answer))
    }
}

impl Answer {
    fn read(flags: &[&[Argument]], whole: &[u8]) -> Option<Self> {
        let mut answer = Self::default();
        let chip = |named: Option<IpVersion>, code: &[u8]| {
            let version = named.or_else(|| ip_version_of(code))?;
            Some((version.to_string(), own_options(flags, code)?))
        };
        let Some(members) = distinct_members(whole) else {
            return Some(Self { chips: vec![chip(None, whole)?], ..answer });
        };
        for (name, code) in members {
            if name == SHARED_IR {
                answer.shared_ir = Some(code.to_vec());
                continue;
            }
            // As in `64.12.60.7`. A member such as `64.dg2` has its version in a note.
            let chip = chip(IpVersion::parse(name.split_once('.')?.1), code)?;
            let known = answer.chips.iter().position(|known| *known == chip);
            answer.members.push((name, known.unwrap_or(answer.chips.len())));
            answer.chips.extend(known.is_none().then_some(chip));
        }
        Some(answer)
    }
}

/// Each command's output for the probe. One run gives all but the last, if they can be told apart.
fn try_group(
    runner: &Runner,
    group: &[&CommandLine],
    flags: &[&[Argument]],
) -> Option<Vec<Vec<u8>>> {
    let alone = |command: &&CommandLine| Some(runner.try_out(command, probe(flags)).ok()?.to_vec());
    let together = || {
        let [others @ .., last] = group else { return None };
        if others.len() < 2 {
            return None;
        }
        let archive = alone(&&batch::joined(others)?)?;
        let outputs = batch::outputs(others, &archive)?.into_iter().map(<[u8]>::to_vec);
        Some(outputs.chain([alone(last)?]).collect())
    };
    together().or_else(|| group.par_iter().map(alone).collect())
}

fn has_device_options(flags: &[&[Argument]]) -> bool {
    flags.iter().any(|flag| flag[0].is("-device_options"))
}

/// An empty module takes some milliseconds for each GPU. One with a kernel takes ten times as long,
/// but only its output records the options.
fn probe(flags: &[&[Argument]]) -> Vec<u8> {
    const BOUND_AT: usize = 12;
    let mut module = empty_spirv_module();
    if has_device_options(flags) {
        let instructions: [&[u32]; 7] = [
            &[0x4_000f, 6, 1, b'k'.into()], // OpEntryPoint Kernel %1 "k"
            &[0x2_0013, 2],                 // %2 = OpTypeVoid
            &[0x3_0021, 3, 2],              // %3 = OpTypeFunction %2
            &[0x5_0036, 2, 1, 0, 3],        // %1 = OpFunction %2 None %3
            &[0x2_00f8, 4],                 // %4 = OpLabel
            &[0x1_00fd],                    // OpReturn
            &[0x1_0038],                    // OpFunctionEnd
        ];
        module.extend(instructions.concat().into_iter().flat_map(u32::to_le_bytes));
        module[BOUND_AT] = 5;
    }
    module
}

/// What the compiled probe records after the options that all devices get.
fn own_options(flags: &[&[Argument]], code: &[u8]) -> Option<String> {
    if !has_device_options(flags) {
        return Some(String::new());
    }
    // Only this format records them.
    let file =
        object::File::parse(code).ok().filter(|file| file.section_by_name(".ze_info").is_some())?;
    let recorded =
        file.section_by_name(OPTIONS_SECTION).map_or(Ok(&[][..]), |section| section.data()).ok()?;
    let mut rest = str::from_utf8(recorded).ok()?.trim_end_matches('\0');
    for flag in flags.iter().filter(|flag| flag[0].is("-options")) {
        rest = rest.trim_start().strip_prefix(flag[1].as_text()?.trim())?;
    }
    Some(rest.trim().to_owned())
}

/// Each flag with its values, in the order of [`FLAGS`].
fn flags(command: &CommandLine) -> Option<Vec<&[Argument]>> {
    let (mut flags, mut rest) = (Vec::new(), &command.arguments[..]);
    while let Some(first) = rest.first() {
        let rank = FLAGS.iter().position(|(flag, _)| first.is(flag))?;
        let (flag, after) = rest.split_at_checked(1 + FLAGS[rank].1)?;
        flags.push((rank, flag));
        rest = after;
    }
    flags.sort_by_key(|(rank, _)| *rank);
    let count = |name| flags.iter().filter(|(_, flag)| flag[0].is(name)).count();
    let is_usual = ["-device", "-spirv_input", "-output_no_suffix"].map(count) == [1; 3];
    (command.tool.kind() == Kind::Ocloc && is_usual)
        .then(|| flags.iter().map(|flag| flag.1).collect())
}

fn for_one_device(
    flags: &[&[Argument]],
    version: &str,
    own_options: &str,
    excludes_ir: bool,
) -> Vec<Argument> {
    let (mut arguments, mut options) = (Vec::new(), Vec::new());
    let mut excludes_ir = excludes_ir;
    for flag in flags {
        match (flag[0].as_text(), flag.get(1).and_then(Argument::as_text)) {
            // A PCI id says more about the chip than its IP version does.
            (Some("-device"), Some(named)) if !named.starts_with("0x") => {
                arguments.extend(["-device", version].map(Argument::text));
            }
            (Some("-options"), Some(common)) => options.push(common),
            (Some("-exclude_ir"), _) => excludes_ir = true,
            (Some("-device_options" | "compile"), _) => {}
            _ => arguments.extend_from_slice(flag),
        }
    }
    // Whether several `-options` add up depends on the release, so they stay apart.
    let last = options.pop().into_iter().chain([own_options]).filter(|option| !option.is_empty());
    let last = last.collect::<Vec<_>>().join(" ");
    for text in options.into_iter().chain((!last.is_empty()).then_some(&*last)) {
        arguments.extend(["-options", text].map(Argument::text));
    }
    arguments.extend(excludes_ir.then(|| Argument::text("-exclude_ir")));
    arguments
}

/// `ocloc` repeats a member if the list names its chip twice.
fn distinct_members(archive: &[u8]) -> Option<Vec<(String, &[u8])>> {
    Some(Vec::from_iter(indexmap::IndexSet::<_>::from_iter(archive_members(archive)?)))
}

fn ip_version_of(code: &[u8]) -> Option<IpVersion> {
    let Content::IntelGpu(image) = Content::identify(code).ok()? else { return None };
    match image.binaries.first()?.ip_versions()[..] {
        [only] => Some(IpVersion(only)),
        _ => None,
    }
}

/// `file` is an ELF file whose section headers come first, and whose first section is the module.
fn with_module(file: &[u8], module: &[u8]) -> Option<Vec<u8>> {
    let (header, _) = pod::from_bytes::<FileHeader64<LE>>(file).ok()?;
    let (table, count) = (header.e_shoff.get(LE) as usize, header.e_shnum.get(LE).into());
    let mut start = file.to_vec();
    let headers = pod::slice_from_bytes_mut::<SectionHeader64<LE>>(start.get_mut(table..)?, count);
    let [_, first, later @ ..] = headers.ok()?.0 else { return None };

    let padded = |bytes: usize| bytes.next_multiple_of(SECTION_ALIGNMENT);
    let offset = first.sh_offset.get(LE) as usize;
    let old_end = offset.checked_add(padded(first.sh_size.get(LE) as usize))?;
    let new_end = offset + padded(module.len());
    first.sh_size.set(LE, module.len() as u64);
    // An empty section has no offset.
    for section in later.iter_mut().filter(|section| section.sh_offset.get(LE) != 0) {
        let after_module = section.sh_offset.get(LE).checked_sub(old_end as u64)?;
        section.sh_offset.set(LE, new_end as u64 + after_module);
    }
    let mut changed = [start.get(..offset)?, module].concat();
    changed.resize(new_end, 0);
    changed.extend_from_slice(file.get(old_end..)?);
    Some(changed)
}
