//! Takes the device code of other targets out of an object or archive.

use std::path::{Path, PathBuf};

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::layout::sections;
use fatlink_image_format::words::{bytes, count, escape, join, readable};
use fatlink_image_format::{Binary, BinaryKind};
use serde::Serialize;

use crate::code::Compression;
use crate::error::{Error, FileError, Result};
use crate::host::objects;
use crate::plan::targets::{self, Choice, Seen};
use crate::publish::Destination;
use crate::rewrite::{self, Rewrite};
use crate::source::Source;
use crate::verify::HostFile;
use crate::{DEFAULT_LEVEL, Tally};

const MAX_KERNELS_NAMED: usize = 3;

pub struct Pruned {
    output: PathBuf,
    tally: Tally,
    targets: Seen,
    lost_kernels: Vec<String>,
    pub warnings: Vec<String>,
}

/// `targets` are the targets, aliases and families whose code stays.
pub fn prune(
    input: &Path,
    output: &Path,
    targets: &[String],
    config: &DeviceConfig,
) -> std::result::Result<Pruned, Error> {
    let source = &Source(fatlink_files::read(input)?);
    let destination = Destination::new(input, Some(output))?;
    destination.publish(input, |copy| {
        let binary = &rewrite::read(source, "prune")?;
        if !matches!(binary.kind, BinaryKind::Object | BinaryKind::Archive) {
            let advice = "it is linked already; prune its objects and link again, or use `fatlink shrink --device`";
            return Err(FileError::Refused(advice.into()));
        }
        let mut choice = Choice::new(targets, config);
        let mut actions: Vec<_> = binary.images.iter().map(|image| choice.image(image)).collect::<Result<_>>()?;
        targets::keep_needs_known(&binary.images, &mut actions);
        let rewrite = Rewrite {
            input: HostFile { source, binary },
            actions: &actions,
            keeps_unlinked: &mut |triple| choice.keeps_unlinked(triple),
            is_only_for_size: false,
            compression: Compression { level: DEFAULT_LEVEL, is_for_zip: false },
            folder: &destination.folder,
            progress: &|_| {},
        };
        let tally = rewrite.write(copy, |_| Ok(()))?;

        let packed = "unlinked code from --offload-new-driver stays for all targets";
        let mut warnings = Vec::from_iter(has_new_driver_code(source, binary).then(|| packed.to_owned()));
        if choice.seen.is_empty() {
            let nothing = "it holds no SYCL device code that can be pruned".to_owned();
            return Err(FileError::Refused(join([nothing].into_iter().chain(warnings), "; ")));
        } else if let Some(absent) = choice.unmatched() {
            let present = join(choice.seen.keys().map(|(target, _)| target), ", ");
            return Err(FileError::Refused(format!("it has no code for {absent}; it has {present}")));
        }
        let lost_kernels = choice.lost_kernels();
        if !lost_kernels.is_empty() {
            let named = join(lost_kernels.iter().take(MAX_KERNELS_NAMED).map(|kernel| readable(kernel)), ", ");
            let more = if lost_kernels.len() > MAX_KERNELS_NAMED { ", ..." } else { "" };
            warnings.push(format!("no code is left for {}: {named}{more}", count(lost_kernels.len(), "kernel")));
        }
        Ok(Pruned { output: output.to_owned(), tally, targets: choice.seen, lost_kernels, warnings })
    })
}

/// `--offload-new-driver` packs unlinked code in a format of its own.
fn has_new_driver_code(bytes: &[u8], binary: &Binary) -> bool {
    let has = |file: &ElfLayout| file.named(sections::UNLINKED_OFFLOADING).next().is_some();
    objects(bytes, binary.kind).iter().any(has)
}

#[derive(Serialize)]
struct PrunedJson<'a> {
    size_before: u64,
    size_after: u64,
    targets: Vec<TargetJson<'a>>,
    lost_kernels: &'a [String],
}

#[derive(Serialize)]
struct TargetJson<'a> {
    target: &'a str,
    kept: bool,
    images: usize,
    unlinked: usize,
}

impl Pruned {
    pub fn to_json(&self) -> impl Serialize {
        let targets = self.targets.iter().map(|((target, kept), counts)| TargetJson {
            target,
            kept: *kept,
            images: counts.images,
            unlinked: counts.unlinked,
        });
        PrunedJson {
            size_before: self.tally.size_before,
            size_after: self.tally.size_after,
            targets: targets.collect(),
            lost_kernels: &self.lost_kernels,
        }
    }

    /// Without the warnings.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for ((target, kept), counts) in &self.targets {
            let counts = [(counts.images, "image"), (counts.unlinked, "unlinked module")];
            let counts =
                counts.iter().filter(|pair| pair.0 > 0).map(|&(number, noun)| count(number, noun));
            let verb = if *kept { "kept" } else { "dropped" };
            text += &format!("{verb:8}{}: {}\n", escape(target), join(counts, ", "));
        }
        let Tally { size_before, size_after, .. } = self.tally;
        let output = escape(&self.output.to_string_lossy());
        text + &format!("{output}: {}, from {}\n", bytes(size_after), bytes(size_before))
    }
}
