//! One device link, whoever asks for it: resolve, join, split, judge, and run the back ends.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use fatlink_back_ends::{Runner, Slots, Tool};
use fatlink_device_config::DeviceConfig;
use fatlink_post_link::{KernelComparison, Likeness, ModuleSummary, SANITIZERS, SplitMode};
use fatlink_store::Key;
use indexmap::IndexMap;
use rayon::prelude::*;

use crate::build::{Build, Compilation, fat};
use crate::imports;
use crate::input::{DeviceModule, Role};
use crate::left_out::{LinkFindings, absent_aspects};
use crate::messages::Observer;
use crate::resolve::{Clash, Resolution, Unit, is_kernel};
use crate::split::{self, SplitSettings, UnitImages, UnitRequest, bfloat16_libraries};

/// What every part of a link works with.
#[derive(Clone, Copy)]
pub struct Linker<'a> {
    pub config: &'a DeviceConfig,
    pub runner: &'a Runner,
    pub slots: &'a Slots,
    pub observer: &'a dyn Observer,
}

pub struct LinkRequest<'a> {
    pub targets: Vec<TargetRequest<'a>>,
    pub strict: bool,
    /// A target with no kernel is then a fault. An ordinary link may well have none.
    pub needs_kernels: bool,
    /// The files of the host link. Kernels may import from the shared libraries among them.
    pub host_inputs: Vec<PathBuf>,
}

pub struct TargetRequest<'a> {
    pub modules: Vec<DeviceModule>,
    /// Of inputs that were compiled for other targets only. Their kernels are reported as missing.
    pub absent: Vec<DeviceModule>,
    pub libraries: Vec<DeviceModule>,
    /// `llvm-link`, which is looked for only if something has to be joined.
    pub find_linker: Box<dyn Fn() -> Result<Tool> + 'a>,
    pub split: SplitSettings,
    pub compilation: Compilation<'a>,
}

/// `None` for a module that only the stock tools read.
type Summaries = HashMap<Key, Option<ModuleSummary>>;

impl<'a> Linker<'a> {
    /// An error leaves nothing built. Failures of back ends are in the result.
    pub fn link(&self, request: &'a LinkRequest<'a>) -> Result<Build<'a>> {
        let timeline = self.runner.timeline();
        let mut report = LinkFindings::default();
        let phase = timeline.phase("resolving symbols");
        let summaries = self.summaries(&request.targets)?;
        let mut units = IndexMap::new();
        let mut units_of_targets = Vec::new();
        let has_fallback = request.targets.iter().any(|target| target.compilation.is_jit());
        for target in &request.targets {
            let own = self.units(target, has_fallback, &summaries, &mut report)?;
            units_of_targets.push(Vec::from_iter(
                own.into_iter().map(|unit| units.insert_full(unit.key, unit).0),
            ));
        }
        drop(phase);

        let phase = timeline.phase("joining and splitting");
        let units = Vec::from_iter(units.values());
        let mut split = split::split_all(&units, self)?;
        self.align_shards(&request.targets, &units_of_targets, &units, &mut split)?;
        split.iter().for_each(|unit| unit.add_findings_to(&mut report));
        drop(phase);

        let phase = timeline.phase("planning the back ends");
        let mut build = Build::default();
        build.spool = Some(self.runner.spool());
        for (target, units) in request.targets.iter().zip(units_of_targets) {
            let units = || units.iter().map(|&unit| &split[unit]);
            let folder = target.split.library_folder.as_deref();
            let libraries = if units().any(|unit| unit.imports_bfloat16) { folder } else { None };
            let libraries =
                libraries.map(|folder| bfloat16_libraries(folder, &mut report)).transpose()?;
            let images = units().flat_map(|unit| &unit.images).filter(|image| image.is_used());
            let images: Vec<_> = images.chain(libraries.iter().flatten()).collect();
            if request.needs_kernels && images.iter().all(|image| image.symbols.is_empty()) {
                report.add_no_kernels(&target.compilation.name);
            }
            if target.split.options.image_dependencies {
                imports::check(&images, &request.host_inputs, &mut report)?;
            }
            images.iter().for_each(|image| build.graph.weigh(&image.bitcode, image.unrolled_bytes));
            report.split = target.split.options.split;
            let planned = target.compilation.plan(&images, self, &mut build.graph, &mut report)?;
            build.targets.push(planned);
        }
        build.arrange();
        report.refuse_unexplained_losses();
        report.conclude(request.strict, self.observer)?;
        drop(phase);

        let _phase = timeline.phase("back ends");
        build.run(self)?;
        Ok(build)
    }

    /// Splits again where targets that can share a container have cut their shards in other places.
    fn align_shards(
        &self,
        targets: &[TargetRequest],
        units_of_targets: &[Vec<usize>],
        units: &[&UnitRequest],
        split: &mut [UnitImages],
    ) -> Result<()> {
        let mut by_container = IndexMap::<_, Vec<_>>::new();
        for (target, own) in targets.iter().zip(units_of_targets) {
            if let Some(container) = target.compilation.container() {
                by_container.entry(container).or_default().extend(own);
            }
        }
        let mut again = IndexMap::new();
        for positions in by_container.values() {
            let classes = fat::classes(positions.iter().flat_map(|&at: &usize| &split[at].images));
            for &at in positions {
                let parted = fat::classes_to_part(&split[at].images, &classes);
                again.extend(
                    parted.and_then(|own| units[at].cut_between(own)).map(|unit| (at, unit)),
                );
            }
        }
        for (&at, images) in
            again.keys().zip(split::split_all(&Vec::from_iter(again.values()), self)?)
        {
            split[at] = images;
        }
        Ok(())
    }

    fn summaries(&self, targets: &[TargetRequest]) -> Result<Summaries> {
        let modules = targets.iter().flat_map(|target| target.modules.iter().chain(&target.absent));
        let modules: Vec<_> = modules.collect();
        modules.par_iter().for_each(|module| _ = module.bitcode.digest());
        let distinct: IndexMap<_, _> =
            modules.iter().map(|module| (module.bitcode.digest(), *module)).collect();
        let summarize = |(digest, DeviceModule { bitcode, name, .. }): (Key, &DeviceModule)| {
            Ok((digest, split::summary(self.runner, bitcode).context(name.clone())?))
        };
        let all: Vec<_> = Vec::from_iter(distinct).into_par_iter().map(summarize).collect();
        let mut summaries: Summaries = all.into_iter().collect::<Result<_>>()?;

        // A lone module meets no other in a library. What is wrong with one is for `llvm-link` to say.
        let with_several = targets.iter().filter(|target| target.modules.len() > 1);
        let libraries = Vec::from_iter(with_several.flat_map(|target| &target.libraries));
        summaries.par_extend(libraries.into_par_iter().map(|DeviceModule { bitcode, .. }| {
            (bitcode.digest(), split::summary(self.runner, bitcode).unwrap_or_default())
        }));
        Ok(summaries)
    }

    fn units<'r>(
        &self,
        target: &'r TargetRequest,
        has_fallback: bool,
        summaries: &Summaries,
        report: &mut LinkFindings,
    ) -> Result<Vec<UnitRequest<'r>>> {
        let summary = |module: &DeviceModule| summaries[&module.bitcode.digest()].as_ref();
        let known = target.modules.iter().map(|module| Some((module.role, summary(module)?)));
        let known: Option<Vec<_>> = known.collect();
        let units = match &known {
            Some(modules) => resolve(target, modules, summaries, report),
            None => {
                let is_whole = |&at: &usize| target.modules[at].role != Role::OptionalMember;
                let (whole, on_demand) = (0..target.modules.len()).partition(is_whole);
                vec![Unit { whole, on_demand, ..Unit::default() }]
            }
        };

        let mut linker = None;
        let mut requests = Vec::new();
        for unit in units.into_iter().filter(|unit| !unit.whole.is_empty()) {
            let positions = [&unit.whole, &unit.on_demand].into_iter().flatten();
            let calls_libraries = |&at: &usize| {
                summary(&target.modules[at]).is_none_or(|own| target.may_call_libraries(own))
            };
            let libraries =
                if positions.clone().any(calls_libraries) { &target.libraries[..] } else { &[] };
            let has_vtable = |&at: &usize| {
                let mut defined =
                    summary(&target.modules[at]).into_iter().flat_map(|own| &own.defines);
                defined.any(|definition| definition.name.starts_with("_ZTV"))
            };
            let mut settings = target.split.clone();
            // Any other unit keeps the options, and so the images, that it has for other targets.
            if positions.clone().any(has_vtable) {
                settings.options.absent_aspects =
                    absent_aspects(&target.compilation.judges(), has_fallback);
            }
            let is_joined = positions.count() + libraries.len() > 1;
            if is_joined && linker.is_none() {
                let tool = (target.find_linker)()?;
                linker = Some((tool.clone(), self.runner.tool_key(&tool)));
            }
            let linker = if is_joined { linker.clone() } else { None };
            requests.push(UnitRequest::new(unit, &target.modules, libraries, settings, linker));
        }
        Ok(requests)
    }
}

fn resolve(
    target: &TargetRequest,
    modules: &[(Role, &ModuleSummary)],
    summaries: &Summaries,
    report: &mut LinkFindings,
) -> Vec<Unit> {
    let options = &target.split.options;
    // A sanitizer keeps one table for the whole program, and an exported name needs one owner.
    let is_table = |name: &str| SANITIZERS.iter().any(|(table, _)| *table == name);
    let is_sanitized = modules
        .iter()
        .flat_map(|(_, summary)| &summary.defines)
        .any(|defined| is_table(&defined.name));
    let as_one = options.split == SplitMode::Off || options.image_dependencies || is_sanitized;
    let libraries = target.libraries.iter();
    let libraries =
        libraries.filter_map(|library| summaries.get(&library.bitcode.digest())?.as_ref());
    let resolution = Resolution::new(modules, &Vec::from_iter(libraries), as_one);
    let mut comparisons = HashMap::new();
    for &Clash { kernel, modules: positions } in &resolution.clashes {
        let modules = positions.map(|at| &target.modules[at]);
        let compare = || KernelComparison::new(modules.map(|module| &*module.bitcode));
        let comparison = comparisons.entry(positions).or_insert_with(compare).as_ref();
        let likeness = comparison.map_or(Likeness::Unknown, |both| both.likeness(kernel));
        report.add_clash(kernel, modules.map(|module| module.name.as_str()), likeness);
    }
    for module in &target.absent {
        let defined =
            summaries[&module.bitcode.digest()].iter().flat_map(|summary| &summary.defines);
        let kernels =
            defined.filter(|symbol| is_kernel(symbol) && !resolution.defines(&symbol.name));
        report.add_absent(
            &target.compilation.name,
            &module.name,
            kernels.map(|kernel| kernel.name.as_str()),
        );
    }
    resolution.units
}

impl TargetRequest<'_> {
    /// SPIR's back ends supply SPIR-V's built-ins; for other targets a library does.
    fn may_call_libraries(&self, summary: &ModuleSummary) -> bool {
        let is_spir = self.compilation.takes_spirv();
        summary.needs.iter().any(|name| !(is_spir && name.contains("__spirv_")))
    }
}
