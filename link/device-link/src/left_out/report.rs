//! Tells the user what each target goes without, in a few lines however much it is.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use fatlink_device_config::Unmet;
use fatlink_image_format::words::{count, join, short_name};
use fatlink_image_format::{PropertySets, names};
use fatlink_post_link::{ExportedState, Likeness, Shared, Sharing, SplitMode, Undefined};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;

use super::Ruling;
use crate::messages::{Level, Observer, list_names, name_kernels};

const STRICT_VARIABLE: &str = "FATLINK_STRICT";
const MAX_LINES: usize = 5;

pub fn is_strict_by_variable() -> bool {
    std::env::var_os(STRICT_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0")
}

/// The entry points of an image that a user would miss.
#[derive(Clone)]
pub struct ImageEntries {
    are_kernels: bool,
    /// With the bytes of their arguments, where those are known.
    names: Vec<(String, Option<u32>)>,
}

impl ImageEntries {
    pub fn new(symbols: &[impl AsRef<str>], sets: &PropertySets) -> Self {
        let sizes = sets.set(names::ARGUMENT_BYTES);
        let sized =
            |name: &str| (name.to_owned(), sizes.and_then(|sizes| sizes.get(name)?.as_u32()));
        let mut names: Vec<_> = symbols.iter().map(|symbol| sized(symbol.as_ref())).collect();
        let is_esimd = sets.flag(names::MISC_PROPERTIES, names::IS_ESIMD_IMAGE);
        let is_kernel =
            |(_, bytes): &(_, Option<_>)| sizes.is_none() || is_esimd || bytes.is_some();
        // Other entry points matter only if some image may link to them.
        let is_linked_to = [names::EXPORTED_SYMBOLS, names::VIRTUAL_FUNCTIONS]
            .iter()
            .any(|set| sets.set(set).is_some());
        let are_kernels = names.iter().any(is_kernel) || !is_linked_to;
        names.retain(|entry| !are_kernels || is_kernel(entry));
        Self { are_kernels, names }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

#[derive(Default)]
struct TargetReport {
    keeps_any: bool,
    /// Entry points by what they are and need. Variants of an image repeat them, hence the sets.
    by_reason: IndexMap<(&'static str, String), IndexSet<String>>,
    /// The bytes of each kernel's arguments, and the limit.
    oversized: IndexMap<String, (u32, u32)>,
    /// Kernels that were kept on the user's word, by what they need.
    doubtful: IndexMap<String, IndexSet<String>>,
    /// Kernels that were never compiled for it, by their file.
    absent: IndexMap<String, IndexSet<String>>,
}

#[derive(Default)]
pub struct LinkFindings {
    targets: IndexMap<String, TargetReport>,
    /// By kind and name, with the kernels that reach each.
    undefined: IndexMap<String, IndexSet<String>>,
    /// Several targets come upon the same things, hence the set.
    messages: IndexSet<(Level, String)>,
    /// What strict mode objects to, beside the targets' losses.
    faults: IndexSet<String>,
    /// What fails the link in any mode.
    errors: IndexSet<String>,
    /// The entry points that some target has code for.
    kept: FxHashSet<String>,
    /// For kernels with big arguments, a list of the largest.
    pub largest_arguments: BTreeMap<String, String>,
    pub split: SplitMode,
}

impl LinkFindings {
    /// Once for each image and device.
    pub fn add(&mut self, target: &str, entries: &ImageEntries, ruling: &Ruling) {
        if ruling.keeps_code() && !ruling.at_launch.is_empty() {
            let message = format!(
                "{target}: some of {} cannot be launched, as they need {}; their image is kept for the others",
                name_kernels(&Vec::from_iter(entries.names.iter().map(|(name, _)| name))),
                join(&ruling.at_launch, " or ")
            );
            self.add_fault(Level::Warning, message, format!("kernels that {target} cannot launch"));
        }
        let report = self.targets.entry(target.to_owned()).or_default();
        let names = entries.names.iter().cloned();
        if ruling.keeps_code() {
            self.kept.extend(names.clone().map(|(name, _)| name));
            report.keeps_any |= entries.are_kernels && !entries.is_empty();
            if !ruling.waived.is_empty() {
                let kernels = report.doubtful.entry(join(&ruling.waived, " and ")).or_default();
                kernels.extend(names.map(|(name, _)| name));
            }
            return;
        }
        let limit = match ruling.unmet[..] {
            [Unmet::ArgumentBytes { limit, .. }] => Some(limit),
            _ => None,
        };
        let reason =
            (if entries.are_kernels { "kernel" } else { "function" }, join(&ruling.unmet, " and "));
        for (name, bytes) in names {
            match bytes.zip(limit).filter(|(bytes, limit)| bytes > limit) {
                Some(excess) => _ = report.oversized.insert(name, excess),
                None => _ = report.by_reason.entry(reason.clone()).or_default().insert(name),
            }
        }
    }

    /// `fault` reads on from "strict mode does not allow".
    pub(super) fn add_fault(&mut self, level: Level, message: String, fault: String) {
        self.say(level, message);
        self.faults.insert(fault);
    }

    pub fn has_oversized(&self) -> bool {
        self.targets.values().any(|target| !target.oversized.is_empty())
    }

    /// Kernels that `file` has for other targets only.
    pub fn add_absent<'a>(
        &mut self,
        target: &str,
        file: &str,
        kernels: impl Iterator<Item = &'a str>,
    ) {
        let mut kernels = kernels.map(str::to_owned).peekable();
        if kernels.peek().is_some() {
            let report = self.targets.entry(target.to_owned()).or_default();
            report.absent.entry(file.to_owned()).or_default().extend(kernels);
        }
    }

    /// For a command whose whole purpose is to build kernels.
    pub fn add_no_kernels(&mut self, target: &str) {
        let message = format!("{target}: no input has a kernel, so there is no image");
        self.add_fault(Level::Warning, message, format!("building nothing for {target}"));
    }

    pub fn add_undefined(&mut self, Undefined { name, kind, kernels }: &Undefined) {
        let symbol = format!("{kind} {}", short_name(name));
        self.undefined.entry(symbol).or_default().extend(kernels.iter().cloned());
    }

    pub fn add_sharing(&mut self, Sharing { cause, entries }: &Sharing) {
        let cause = match cause {
            Shared::Variable(name) => format!("they share the variable {}", short_name(name)),
            Shared::VirtualFunctions => {
                "native code must hold the virtual functions that it calls".into()
            }
        };
        let entries = list_names(entries);
        self.say(
            Level::Note,
            format!("{entries} are in one image despite the split mode: {cause}"),
        );
    }

    pub fn add_exported_state(&mut self, ExportedState { variable, functions }: &ExportedState) {
        let (variable, functions) = (short_name(variable), list_names(functions));
        let message = format!(
            "the library exports {functions}, which use the variable {variable}; the runtime does \
             not share it with kernels outside the library, so those crash or get a copy if they \
             call them; pass the data as an argument, or link the code statically"
        );
        self.add_fault(Level::Warning, message, "exporting the users of a variable".into());
    }

    pub fn add_clash(&mut self, kernel: &str, [first, second]: [&str; 2], likeness: Likeness) {
        let kernel = short_name(kernel);
        let clash = format!(
            "kernel {kernel} has different code in {first} and in {second}, and both would run the first"
        );
        match likeness {
            Likeness::OneKernel => {}
            Likeness::TwoKernels => self.add_error(format!(
                "{clash}; give them different names or, if a header defines the kernel, compile \
                 both with the same macros and flags"
            )),
            Likeness::Unknown => {
                let cure = "give them different names, unless they are two builds of one kernel";
                let fault = "different code under one kernel name".to_owned();
                self.add_fault(Level::Warning, format!("{clash}; {cure}"), fault);
            }
        }
    }

    /// Something that is known to give a wrong result. It fails every link.
    pub fn add_error(&mut self, message: String) {
        self.errors.insert(message);
    }

    /// For a link that sees all of its targets. The runtime knows no limit on arguments, so of a
    /// kernel that is over it everywhere, a launch could only say that the name is unknown.
    pub fn refuse_unexplained_losses(&mut self) {
        let oversized = self.targets.values().flat_map(|target| target.oversized.keys());
        let lost: IndexSet<_> = oversized.filter(|kernel| !self.kept.contains(*kernel)).collect();
        if !lost.is_empty() {
            let kernels = name_kernels(&Vec::from_iter(lost));
            self.add_error(format!(
                "no target keeps {kernels}, whose arguments are too big; pass them through a \
                 pointer, as fatlink/launch.hpp does, or add a target that takes them"
            ));
        }
    }

    pub fn say(&mut self, level: Level, message: String) {
        self.messages.insert((level, message));
    }

    /// Under `strict`, or with `FATLINK_STRICT` set, anything missing is then an error.
    pub fn conclude(mut self, strict: bool, observer: &dyn Observer) -> Result<()> {
        self.messages.iter().for_each(|(level, message)| observer.say(*level, message));
        for (symbol, kernels) in &self.undefined {
            let users = match kernels.is_empty() {
                true => String::new(),
                false => format!(
                    ", so the images of {} cannot run",
                    name_kernels(&Vec::from_iter(kernels))
                ),
            };
            observer.say(Level::Warning, &format!("no device code defines the {symbol}{users}"));
        }
        if !self.undefined.is_empty() {
            self.faults.insert(count(self.undefined.len(), "undefined symbol"));
        }

        let mut losses = Vec::new();
        for (target, report) in &self.targets {
            let say = |level, message: String| observer.say(level, &format!("{target}: {message}"));
            report.describe(&self.largest_arguments, say);
            if report.left_out() > 0 && !report.keeps_any {
                let cure = match self.split {
                    SplitMode::Off => {
                        "the kernels share one image, so each needs what any needs; build with -fsycl-device-code-split=auto or per_kernel"
                    }
                    _ => "remove the target, or correct its entry with FATLINK_DEVICE_CONFIG",
                };
                observer.say(Level::Warning, &format!("no kernel is left for {target}: {cure}"));
            }
            let total =
                report.left_out() + report.absent.values().map(IndexSet::len).sum::<usize>();
            losses.extend((total > 0).then(|| format!("{} for {target}", count(total, "kernel"))));
        }
        if !losses.is_empty() {
            self.faults.insert(format!("leaving out {}", losses.join(", ")));
        }
        if !self.errors.is_empty() {
            let more = self.errors.len().saturating_sub(MAX_LINES);
            let rest = if more > 0 { format!("\nand {more} more") } else { String::new() };
            bail!("{}{rest}", join(self.errors.iter().take(MAX_LINES), "\n"));
        }
        if (strict || is_strict_by_variable()) && !self.faults.is_empty() {
            bail!("strict mode does not allow {}", Vec::from_iter(self.faults).join(", or "));
        }
        Ok(())
    }
}

impl TargetReport {
    fn left_out(&self) -> usize {
        self.by_reason.values().map(IndexSet::len).sum::<usize>() + self.oversized.len()
    }

    fn describe(&self, largest_arguments: &BTreeMap<String, String>, say: impl Fn(Level, String)) {
        let say_rest = |kernels: usize, why: &str| {
            if kernels > 0 {
                say(
                    Level::Note,
                    format!("left out {kernels} more {why}; `fatlink inspect` lists them all"),
                );
            }
        };
        let mut reasons: Vec<_> = self.by_reason.iter().collect();
        reasons.sort_by_key(|(_, kernels)| std::cmp::Reverse(kernels.len()));
        for ((noun, reason), kernels) in reasons.iter().take(MAX_LINES) {
            let (number, list) =
                (count(kernels.len(), noun), list_names(&Vec::from_iter(*kernels)));
            say(Level::Note, format!("left out {number}, which would need {reason}: {list}"));
        }
        say_rest(
            reasons.iter().skip(MAX_LINES).map(|(_, images)| images.len()).sum(),
            "for other reasons",
        );

        for (kernel, (bytes, limit)) in self.oversized.iter().take(MAX_LINES) {
            let largest = largest_arguments.get(kernel).map(|list| format!(" (largest: {list})"));
            say(
                Level::Note,
                format!(
                    "left out kernel {}: its arguments take {bytes} bytes and the limit is {limit}{}; \
                     launch it with fatlink/launch.hpp, or pass the big object through a buffer or a USM pointer",
                    short_name(kernel),
                    largest.unwrap_or_default()
                ),
            );
        }
        say_rest(self.oversized.len().saturating_sub(MAX_LINES), "whose arguments are too big");

        for (needs, kernels) in self.doubtful.iter().take(MAX_LINES) {
            let kernels = name_kernels(&Vec::from_iter(kernels));
            say(
                Level::Warning,
                format!(
                    "kept {kernels}, which would need {needs}, as ocloc is told to allow that; \
                     the launch fails unless the GPU's driver allows it too"
                ),
            );
        }
        for (file, kernels) in self.absent.iter().take(MAX_LINES) {
            let kernels = name_kernels(&Vec::from_iter(kernels));
            say(
                Level::Warning,
                format!("{file} was not compiled for this target, which therefore lacks {kernels}"),
            );
        }
        if let Some(more @ 1..) = self.absent.len().checked_sub(MAX_LINES) {
            say(Level::Warning, format!("nor were {more} more files"));
        }
    }
}
