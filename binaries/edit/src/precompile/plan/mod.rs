//! Finds what each device would compile at run time in one file, and lists the builds for that.

mod spirv;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use fatlink_catalog::device::OpenCl;
use fatlink_catalog::{self as catalog, Device, Outcome, Reason, Unresolved};
use fatlink_device_config::{self as config, Architecture, Family};
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::fatbin::{Fatbin, is_fatbin};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::module::{Container, Module, Role};
use fatlink_image_format::words::short_name;
use fatlink_image_format::{Binary, BinaryKind, Image, Modules, spirv_version};
use rustc_hash::FxHashMap;

use super::builds::{BuildId, Builds, Kept};
use super::imports::Exporters;
use super::nvidia::{self, Choice};
use super::{Obstacle, Precompile, Precompiled, StillJit, family, intel_gpu};
use crate::error::{FileError, Result};
use crate::host::linked::editor::Editor;
use crate::host::linked::fatbins;
use crate::plan::devices::JudgedFile;
use crate::rewrite;
use crate::source::Source;
use crate::verify::HostFile;

const BINDFUL: &str = " -stateful_address_mode bindful";

pub struct Plan {
    pub has_code: bool,
    pub changes: BTreeMap<Site, Change>,
    /// For each CUDA module, whether it may get another address.
    pub movable: Vec<bool>,
    /// All kernels but those of the `changes`.
    pub others: Precompiled,
}

/// Where native code goes. Images and modules are known by their order in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// A new image with this target string.
    Twin(usize, &'static str),
    IntelGpuImage(usize),
    NvidiaImage(usize),
    Module(usize),
}

#[derive(Default)]
pub struct Change {
    pub wanted: Vec<Wanted>,
    /// For a twin, the SPIR-V and the options for other GPUs.
    pub portable: Option<(Kept, String)>,
    /// For a twin, an image that was built from the same SPIR-V, and whose code it starts from.
    pub earlier: Option<usize>,
    /// If a twin is restricted, the runtime's name for each named device, by the device's number.
    pub only_for: BTreeMap<usize, &'static str>,
}

pub struct Wanted {
    pub build: BuildId,
    pub architecture: Architecture,
    /// `None` if no launch on a named device takes the code, and only a kernel bundle or another GPU.
    pub serves: Option<Kernels>,
}

/// Some kernels on one of the named devices.
#[derive(Clone)]
pub struct Kernels {
    pub device: usize,
    count: usize,
    example: String,
    has_constants: bool,
}

impl Kernels {
    fn new(device: usize, names: &[impl AsRef<str>]) -> Self {
        let example = names.iter().map(AsRef::as_ref).min().unwrap_or_default().to_owned();
        Self { device, count: names.len(), example, has_constants: false }
    }

    fn label(&self) -> String {
        match self.count {
            0 => "code without kernels".to_owned(),
            1 => format!("kernel {}", short_name(&self.example)),
            count => format!("{count} kernels with {}", short_name(&self.example)),
        }
    }

    fn count_as_jit(&self, report: &mut Precompiled, reason: Obstacle, message: Option<String>) {
        let (kernels, example) = (self.count, self.example.clone());
        if kernels > 0 {
            report.devices[self.device].leave(StillJit { reason, kernels, example, message });
        }
    }
}

impl Wanted {
    /// `failure` is why there is no native code, if so.
    pub fn count(&self, report: &mut Precompiled, failure: Option<String>) {
        let Some(kernels) = &self.serves else { return };
        if failure.is_some() {
            return kernels.count_as_jit(report, Obstacle::BackEndFailed, failure);
        }
        let tally = &mut report.devices[kernels.device];
        tally.precompiled += kernels.count;
        tally.with_constants += if kernels.has_constants { kernels.count } else { 0 };
    }
}

impl Plan {
    /// The report, if no more back ends fail.
    pub fn foreseen(&self, builds: &Builds) -> Precompiled {
        let mut report = self.others.clone();
        for wanted in self.changes.values().flat_map(|change| &change.wanted) {
            wanted.count(&mut report, builds.failure(wanted.build));
        }
        report
    }

    pub fn new(request: &Precompile, builds: &Builds, source: &Source) -> Result<Self> {
        let binary = &rewrite::read(source, "precompile")?;
        let modules = source.releasing(|| Modules::find(source, binary))?;
        let has_code = !binary.images.is_empty() || !modules.all.is_empty();
        let others = Precompiled::of_devices(request.devices);
        let plan = Self { has_code, changes: BTreeMap::new(), movable: Vec::new(), others };
        if !matches!(binary.kind, BinaryKind::Program | BinaryKind::SharedLibrary) {
            if has_code || !binary.unlinked.is_empty() {
                return Err(FileError::Refused(
                    "only a linked program or library can be precompiled".into(),
                ));
            }
            return Ok(plan);
        }
        let mut planner = Planner { request, builds, source, binary, plan };
        if !binary.images.is_empty() {
            planner.sycl()?;
        }
        if request.devices.iter().any(|own| family(own) == Family::Nvidia) {
            planner.plan.others.warn(modules.unread.iter().map(ToString::to_string).collect());
            if !modules.all.is_empty() {
                planner.cuda(&modules.all)?;
            }
        }
        // Hours of compiling should not end in a refusal that can be given now.
        if !planner.plan.changes.is_empty() {
            Editor::new(&ElfLayout::parse(source)?)?;
        }
        source.release(source);
        Ok(planner.plan)
    }
}

struct Planner<'p> {
    request: &'p Precompile<'p>,
    builds: &'p Builds,
    source: &'p Source,
    binary: &'p Binary<'p>,
    plan: Plan,
}

/// What is looked up for the SYCL images of a file.
struct Sycl<'s> {
    images: &'s [Image<'s>],
    coverage: JudgedFile,
    exporters: Exporters<'s, 's>,
    by_kernel: OnceCell<FxHashMap<&'s str, Vec<usize>>>,
}

impl Sycl<'_> {
    /// The images with this target string that share a kernel with `image`.
    fn siblings(&self, image: &Image, target: &str) -> Vec<usize> {
        let by_kernel = self.by_kernel.get_or_init(|| {
            let mut all = FxHashMap::<_, Vec<_>>::default();
            let numbered = self.images.iter().enumerate();
            for (number, own) in
                numbered.filter(|(_, own)| own.sycl().target_string != target_strings::SPIRV)
            {
                own.kernels().for_each(|kernel| all.entry(&**kernel).or_default().push(number));
            }
            all
        });
        let mut found: Vec<_> = image
            .kernels()
            .filter_map(|kernel| by_kernel.get(&**kernel))
            .flatten()
            .copied()
            .collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|&number| self.images[number].sycl().target_string == target);
        found
    }
}

fn lacks_import(reason: &Reason) -> bool {
    matches!(reason.cause, catalog::Cause::Unresolved(Unresolved::Import(_)))
        || reason.missing_import().is_some()
}

/// The outcome of planning for some kernels.
type Planned = Result<std::result::Result<(), Obstacle>>;

impl Planner<'_> {
    fn sycl(&mut self) -> Result<()> {
        let Self { request, source, binary, .. } = *self;
        let (images, coverage) =
            (&binary.images[..], JudgedFile::of(HostFile { source, binary }, request.config)?);
        let sycl = Sycl {
            images,
            coverage,
            exporters: Exporters::new(images),
            by_kernel: OnceCell::new(),
        };
        for (number, device) in request.devices.iter().enumerate() {
            let mut compiled = BTreeMap::<usize, Vec<&str>>::new();
            for group in source.releasing(|| sycl.coverage.verdicts(device)).groups {
                let mut wanted = group.kernels.clone();
                wanted.retain(|kernel| request.wants(kernel));
                let report = &mut self.plan.others;
                match (group.outcome, group.verdict.image) {
                    (Outcome::Jit, Some(image)) => {
                        compiled.entry(image).or_default().extend(group.kernels)
                    }
                    (Outcome::Native, _) => report.devices[number].native_before += wanted.len(),
                    // Another file may export it.
                    _ if lacks_import(&group.verdict.reason) => {
                        Kernels::new(number, &wanted).count_as_jit(report, Obstacle::Imports, None);
                    }
                    _ => report.devices[number].cannot_run += wanted.len(),
                }
            }
            compiled.retain(|_, names| names.iter().any(|kernel| request.wants(kernel)));
            for (image, names) in compiled {
                let kernels = Kernels::new(number, &names);
                if let Err(reason) = self.image(&sycl, image, kernels.clone())? {
                    kernels.count_as_jit(&mut self.plan.others, reason, None);
                }
                source.release(images[image].stored);
            }
        }
        Ok(())
    }

    fn image(&mut self, sycl: &Sycl, number: usize, kernels: Kernels) -> Planned {
        let (image, device) = (&sycl.images[number], &self.request.devices[kernels.device]);
        let code = image.code()?;
        match family(device) {
            Family::Nvidia if is_fatbin(&code) => {
                self.fatbin(Site::NvidiaImage(number), &Fatbin::parse(&code)?, kernels)
            }
            _ if image.sycl().target_string == target_strings::SPIRV
                && spirv_version(&code).is_some() =>
            {
                self.spirv(sycl, number, kernels)
            }
            Family::IntelGpu => self.intel_gpu_image(image, number, &kernels, true),
            _ => Ok(Err(Obstacle::UnknownContainer)),
        }
    }

    fn intel_gpu_image(
        &mut self,
        image: &Image,
        number: usize,
        kernels: &Kernels,
        serves: bool,
    ) -> Planned {
        let entry = &self.request.devices[kernels.device].description().entry;
        let Some(portable) = intel_gpu::portable(image, entry)? else {
            return Ok(Err(Obstacle::UnknownContainer));
        };
        self.want(
            Site::IntelGpuImage(number),
            entry,
            portable.options,
            &portable.spirv,
            kernels,
            serves,
        )?;
        Ok(Ok(()))
    }

    fn cuda(&mut self, modules: &[Module]) -> Result<()> {
        let Self { request, source, .. } = *self;
        let file = ElfLayout::parse(source)?;
        self.plan.movable = fatbins::movable(source, &file, modules)?;
        let movable = self.plan.movable.clone();
        for (number, module) in modules.iter().enumerate() {
            let Container::Fatbin(fatbin) = &module.container else { continue };
            if module.role == Role::LinkInput {
                continue;
            }
            let names = module.kernels()?;
            for (position, device) in request.devices.iter().enumerate() {
                let Architecture::Nvidia(gpu) = device.description().entry.architecture else {
                    continue;
                };
                let choice = nvidia::choice(fatbin, gpu);
                let chosen =
                    choice.map(|(Choice::Cubin(member) | Choice::Ptx(member))| &names[member]);
                let own =
                    chosen.into_iter().chain(&names).flatten().next().cloned().unwrap_or_default();
                let wanted = own.iter().filter(|kernel| request.wants(kernel)).count();
                let (kernels, tally) =
                    (Kernels::new(position, &own), &mut self.plan.others.devices[position]);
                let mut planned = Ok(());
                match choice {
                    Some(Choice::Cubin(_)) => tally.native_before += wanted,
                    // Without a filter, a fatbin with only variables counts: it is loaded too.
                    _ if wanted == 0 && request.kernels.is_some() => {}
                    _ if module.role != Role::Whole => planned = Err(Obstacle::RelocatableCode),
                    None => tally.cannot_run += wanted,
                    Some(Choice::Ptx(_)) if !movable[number] => planned = Err(Obstacle::NoRecord),
                    Some(Choice::Ptx(_)) => {
                        planned = self.fatbin(Site::Module(number), fatbin, kernels.clone())?
                    }
                }
                if let Err(reason) = planned {
                    kernels.count_as_jit(&mut self.plan.others, reason, None);
                }
            }
            source.release(module.bytes());
        }
        Ok(())
    }

    fn fatbin(&mut self, site: Site, fatbin: &Fatbin, kernels: Kernels) -> Planned {
        let entry = &self.request.devices[kernels.device].description().entry;
        let Some(cubins) = nvidia::cubins(fatbin, entry) else {
            return Ok(Err(Obstacle::UnknownContainer));
        };
        for (position, (gpu, member)) in cubins.into_iter().enumerate() {
            let ptx = member.code()?;
            let text = ptx.split(|&byte| byte == 0).next().unwrap_or_default();
            self.want(
                site,
                &gpu,
                member.options().trim().to_owned(),
                text,
                &kernels,
                position == 0,
            )?;
        }
        Ok(Ok(()))
    }

    fn want(
        &mut self,
        site: Site,
        device: &config::Device,
        options: String,
        input: &[u8],
        kernels: &Kernels,
        serves: bool,
    ) -> Result<()> {
        let mut device = Cow::Borrowed(device);
        // Intel's OpenCL driver addresses memory otherwise than `ocloc` does by default.
        let is_for_opencl = |named: &Device| {
            named.description().entry.name == device.name
                && named.description().opencl == OpenCl::ForAll
        };
        if device.family() == Family::IntelGpu && self.request.devices.iter().any(is_for_opencl) {
            device.to_mut().aot_toolchain_options.get_or_insert_default().push_str(BINDFUL);
        }
        let build = self.builds.add(&device, options, self.builds.keep(input)?, &kernels.label());
        let serves = serves.then(|| kernels.clone());
        let wanted = Wanted { build, architecture: device.architecture.clone(), serves };
        self.plan.changes.entry(site).or_default().wanted.push(wanted);
        Ok(())
    }
}
