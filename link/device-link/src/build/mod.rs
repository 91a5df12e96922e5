//! The back-end actions of a link, how they ended, and the host objects made of their outputs.

mod compilation;
mod fallback;
pub(crate) mod fat;
mod parking;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use fatlink_back_ends::ocloc::DeviceList;
use fatlink_back_ends::{ActionId, Graph, Input, Spool, children};
use fatlink_files::Staged;
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::words::{count, join};
use fatlink_image_format::{PropertySets, Releases};
use fatlink_offload_wrapper::{Image, Options, Wrapped, release_for};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

pub use compilation::Compilation;
pub(crate) use fallback::release_from_device;

use crate::flags::wrap::Description;
use crate::link::Linker;
use crate::messages::{Level, name_kernels};
use fat::Container;
use parking::Parking;

#[derive(Default)]
pub struct Build<'a> {
    pub(crate) graph: Graph,
    pub targets: Vec<TargetImages<'a>>,
    failures: usize,
    pub(crate) spool: Option<&'a Spool>,
}

pub struct TargetImages<'a> {
    name: &'a str,
    description: &'a Description,
    /// What each image's code is, if that can hold the code of several targets.
    container: Option<Container>,
    images: Vec<PlannedImage>,
}

struct PlannedImage {
    symbols: Vec<String>,
    properties: PropertySets,
    is_baked: bool,
    /// Each with the device that it is for. A placeholder has none.
    actions: Vec<(ActionId, String)>,
    code: PlannedCode,
    listing: Listing,
}

/// How the runtime is told of an image.
enum Listing {
    /// With the code of these other images beside its own.
    With(Vec<ImageId>),
    /// Not at all, as another image has its code.
    Member,
    /// Under a target that it never picks.
    Yielding,
    /// As SPIR-V, which it ranks behind native code.
    Last,
}

/// Positions in [`Build::targets`], and among that target's images.
#[derive(Clone, Copy)]
struct ImageId {
    target: usize,
    image: usize,
}

impl ImageId {
    fn among<'t>(self, targets: &'t [TargetImages]) -> &'t PlannedImage {
        &targets[self.target].images[self.image]
    }
}

impl PlannedImage {
    fn is_placeholder(&self) -> bool {
        matches!(self.code, PlannedCode::Placeholder(_))
    }
}

enum PlannedCode {
    Placeholder(Vec<u8>),
    Whole(Input),
    /// For several Intel GPUs: the SPIR-V, and the build of each device that has one.
    Archive(Arc<DeviceList>, Input, Vec<Option<ActionId>>),
}

/// What became of a target's images.
#[derive(Default, Serialize)]
pub struct TargetSummary<'a> {
    pub target: &'a str,
    pub built: usize,
    pub cached: usize,
    pub left_out: usize,
    pub failed: usize,
    pub bytes: usize,
}

/// The stock runtime knows no such target, so it never picks an image with baked constants.
const VARIANT_TARGET: &str = "fatlink_variant";
/// A warning that more images than this draw is shown once, for all of them.
const MAX_REPEATS: usize = 3;

impl Build<'_> {
    /// Once all targets are planned, sees to it that the runtime gives each device its best image.
    pub(crate) fn arrange(&mut self) {
        fallback::give_way(&mut self.targets);
        fat::gather(&mut self.targets);
    }

    /// Does all that no failure prevents, and passes on what the back ends say.
    pub(crate) fn run(&mut self, linker: &Linker) -> Result<()> {
        let (observer, total) = (linker.observer, self.graph.pending());
        let mut done = 0;
        observer.progress(done, total);
        let ended = self.graph.execute(linker.runner, linker.slots, |_| {
            done += 1;
            observer.progress(done, total);
        });
        observer.progress(total, total);
        ended?;

        let mut users = IndexMap::<_, (&PlannedImage, IndexSet<_>)>::new();
        for image in self.targets.iter().flat_map(|target| &target.images) {
            for (action, device) in &image.actions {
                users.entry(*action).or_insert((image, IndexSet::new())).1.insert(device);
            }
        }
        let mut warnings = IndexMap::<_, IndexMap<_, IndexSet<_>>>::new();
        let mut cached_with_warnings = 0;
        for (action, (image, devices)) in users {
            match self.graph.result(action) {
                Some(Ok(outcome))
                    if outcome.origin.is_hit() && !observer.wants_cached_warnings() =>
                {
                    cached_with_warnings += usize::from(!outcome.warnings().is_empty());
                }
                Some(Ok(outcome)) => {
                    let images = warnings.entry(outcome.warnings()).or_default();
                    images.entry(&image.symbols).or_default().extend(devices);
                }
                Some(Err(failure)) => {
                    self.failures += 1;
                    let (kernels, devices) = (name_kernels(&image.symbols), join(devices, ", "));
                    observer.say(
                        Level::Error,
                        &format!("cannot build {kernels} for {devices}: {failure}"),
                    );
                }
                None => {}
            }
        }
        for (text, images) in warnings.iter().filter(|(text, _)| !text.is_empty()) {
            let together = if images.len() > MAX_REPEATS { images.len() } else { 1 };
            for images in Vec::from_iter(images).chunks(together) {
                let kernels = IndexSet::<_>::from_iter(images.iter().flat_map(|image| *image.0));
                let devices = IndexSet::<_>::from_iter(images.iter().flat_map(|image| image.1));
                let (kernels, devices) =
                    (name_kernels(&Vec::from_iter(kernels)), join(devices, ", "));
                observer.say(Level::Warning, &format!("{kernels} for {devices}:{text}"));
            }
        }
        if cached_with_warnings > 0 {
            let runs = count(cached_with_warnings, "cached back-end run");
            observer
                .say(Level::Note, &format!("{runs} had warnings; --cached-warnings shows them"));
        }
        Ok(())
    }

    /// `output` is what the user asked for.
    pub fn check(&self, output: &Path) -> Result<()> {
        if self.failures > 0 {
            bail!(
                "{} failed; {} was not written",
                count(self.failures, "back-end run"),
                output.display()
            );
        }
        Ok(())
    }

    /// `None` if an action failed.
    fn code<'b>(&'b self, image: &'b PlannedImage) -> Option<Cow<'b, [u8]>> {
        match &image.code {
            PlannedCode::Placeholder(code) => Some(code.into()),
            PlannedCode::Whole(input) => Some(Cow::Borrowed(self.graph.bytes(input)?)),
            PlannedCode::Archive(list, spirv, builds) => {
                let output = |build: &Option<ActionId>| match build {
                    Some(action) => Some(Some(&**self.graph.output(*action)?)),
                    None => Some(None),
                };
                let outputs: Vec<_> = builds.iter().map(output).collect::<Option<_>>()?;
                list.join(self.graph.bytes(spirv)?, &outputs).map(Cow::Owned)
            }
        }
    }

    /// Writes the images of `targets` as an ELF object, for the release among `built_for` that
    /// suits them.
    pub fn write_object(
        &self,
        targets: &[TargetImages],
        options: Options,
        built_for: Releases,
        output: &Path,
    ) -> Result<()> {
        let (mut images, mut parking) = (Vec::new(), Parking::new(self.spool)?);
        for TargetImages { name, description, container, images: planned } in targets {
            for image in planned {
                let (target, others) = match &image.listing {
                    Listing::Member => continue,
                    Listing::Yielding => (target_strings::PLACEHOLDER, &[][..]),
                    Listing::Last => (target_strings::SPIRV, &[][..]),
                    Listing::With(others) if image.is_baked => (VARIANT_TARGET, &others[..]),
                    Listing::With(others) => (&*description.target, &others[..]),
                };
                let parts = others.iter().map(|other| other.among(&self.targets)).chain([image]);
                let parts: Option<Vec<_>> = parts.map(|part| self.code(part)).collect();
                let Some(mut parts) = parts else { return self.check(output) };
                let code = match container {
                    // zstd gains more on plain members.
                    Some(container) if !image.is_placeholder() => container
                        .join(&parts, options.compression.is_none())
                        .with_context(|| format!("{} for {name}", name_kernels(&image.symbols)))?
                        .into(),
                    _ => parts.swap_remove(0),
                };
                images.push(Image {
                    format: description.format,
                    compile_options: &description.compile_options,
                    link_options: &description.link_options,
                    symbols: image.symbols.clone(),
                    properties: image.properties.clone(),
                    ..Image::new(target, parking.park(code))
                });
            }
        }
        let release = release_for(&images, built_for).context(crate::release::UNKNOWN)?;
        let wrapped = Wrapped::new(&images, &Options { release, ..options })?;
        let staged = Staged::new(output, |file| Ok(wrapped.write_object(file)?))?;
        children::check()?;
        Ok(staged.commit()?)
    }

    pub fn summaries(&self) -> Vec<TargetSummary<'_>> {
        let mut summaries = Vec::new();
        for target in &self.targets {
            let mut summary = TargetSummary { target: target.name, ..TargetSummary::default() };
            for image in &target.images {
                let is_hit = |(action, _): &(_, _)| matches!(self.graph.result(*action), Some(Ok(it)) if it.origin.is_hit());
                let code = self.code(image);
                *match (&image.code, &code) {
                    (PlannedCode::Placeholder(_), _) => &mut summary.left_out,
                    (_, None) => &mut summary.failed,
                    _ if image.actions.iter().all(is_hit) => &mut summary.cached,
                    _ => &mut summary.built,
                } += 1;
                summary.bytes += code.map_or(0, |code| code.len());
                self.spool.inspect(|spool| spool.release());
            }
            summaries.push(summary);
        }
        summaries
    }
}
