//! From the driver's plan for some objects of images to a link request, and to those objects.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fatlink_back_ends::{CommandLine, Names, Recipe, Toolchain, stock};
use fatlink_device_config::{Family, Triple, target_for_cpu};
use fatlink_image_format::Releases;
use fatlink_offload_wrapper::Placement;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::host_inputs::input_files;
use super::job::Job;
use super::known_flags::post_link_flags;
use super::members::HostLink;
use super::plan::{DeviceInput, Modules, NotUnderstood, ObjectPlan, StepPlan, Stop, TargetPlan};
use crate::build::Compilation;
use crate::input::{self, DeviceModule, Object, Part, Role};
use crate::left_out::Judge;
use crate::link::{LinkRequest, Linker, TargetRequest};
use crate::split::SplitSettings;

pub struct Settings<'a> {
    pub strict: bool,
    pub placement: Option<Placement>,
    pub built_for: Releases,
    /// The driver adds `spir64` by itself if some object has code for it.
    pub is_jit_asked_for: bool,
    pub is_library: bool,
    /// What the user asked for, for messages.
    pub output: &'a Path,
    /// The last command, which names the libraries.
    pub host_link: Option<&'a Job>,
}

/// The files that the targets name, each read once.
struct Files<'p> {
    objects: HashMap<&'p Path, Vec<Object>>,
    host_links: HashMap<&'p Path, HostLink>,
}

pub fn link(objects: &[ObjectPlan], settings: &Settings, linker: &Linker) -> Result<(), Stop> {
    let &Settings { strict, placement, built_for, is_jit_asked_for, is_library, output, .. } =
        settings;
    let plans: Vec<_> = objects.iter().flat_map(|object| &object.targets).collect();
    let phase = linker.runner.timeline().phase("reading the inputs");
    let (files, toolchain) = (Files::read(&plans)?, Toolchain::default());
    let host_inputs = settings.host_link.into_iter().flat_map(input_files).collect();
    let mut request =
        LinkRequest { targets: Vec::new(), strict, needs_kernels: false, host_inputs };
    for plan in plans {
        let (mut target, strict) = plan.request(&files, &toolchain, linker)?;
        if !is_jit_asked_for && plan.description.target == Family::Spirv.runtime_target() {
            target.absent.clear();
        }
        let options = &mut target.split.options;
        options.is_library = is_library && options.image_dependencies;
        request.strict |= strict;
        request.targets.push(target);
    }
    drop(phase);

    let build = linker.link(&request)?;
    build.check(output)?;
    let _phase = linker.runner.timeline().phase("wrapping");
    let mut targets = &build.targets[..];
    for ObjectPlan { output, wrapper, targets: plans } in objects {
        let own = targets.split_off(..plans.len()).expect("each plan has a target");
        // The driver made a folder for its files, and removed it again.
        let _ = std::fs::create_dir(output.with_file_name(""));
        let host = wrapper.host().map_err(anyhow::Error::msg)?;
        build.write_object(own, wrapper.options(host, placement, output), built_for, output)?;
    }
    Ok(())
}

impl<'p> Files<'p> {
    fn read(plans: &[&'p TargetPlan]) -> Result<Self> {
        let paths_of = |Modules { sources, libraries, .. }: &'p Modules| {
            sources.iter().chain(libraries).map(|source| &*source.path)
        };
        let paths: IndexSet<_> = plans.iter().flat_map(|plan| paths_of(&plan.modules)).collect();
        let read = |path: &'p Path| Ok((path, input::read(path)?));
        let all: Vec<_> = Vec::from_iter(paths).into_par_iter().map(read).collect();
        let programs = plans.iter().filter_map(|plan| plan.modules.host_link.as_deref());
        let host_links = HashSet::<_>::from_iter(programs).into_iter();
        let host_links = host_links.map(|path| Ok((path, HostLink::read(path)?)));
        Ok(Self {
            objects: all.into_iter().collect::<Result<_>>()?,
            host_links: host_links.collect::<Result<_>>()?,
        })
    }

    /// The modules for the sources' targets, and one of each object that has none for them.
    fn modules(
        &self,
        sources: &[DeviceInput],
        host_link: Option<&Path>,
    ) -> Result<[Vec<DeviceModule>; 2], NotUnderstood> {
        let (mut modules, mut absent) = (Vec::new(), Vec::new());
        for DeviceInput { path, targets, source_file } in IndexSet::<_>::from_iter(sources) {
            let objects = &self.objects[&**path];
            let roles = match host_link {
                Some(program) => self.host_links[program].roles(path, objects)?,
                None => objects.iter().map(Object::default_role).collect(),
            };
            for (object, role) in objects.iter().zip(roles) {
                let is_own = |part: &&Part| match &targets[..] {
                    [] => part.target.is_empty(),
                    _ => targets.iter().any(|target| is_same_target(target, &part.target)),
                };
                let before = modules.len();
                for part in object.parts.iter().filter(is_own) {
                    if !part.is_bitcode() {
                        let name = &object.name;
                        return Err(NotUnderstood(format!(
                            "has {name}, whose device code is not LLVM bitcode"
                        )));
                    }
                    let module = object.module(part, role);
                    modules.push(DeviceModule {
                        name: source_file.clone().unwrap_or(module.name),
                        ..module
                    });
                }
                let others =
                    object.parts.iter().filter(|part| part.is_bitcode() && !part.target.is_empty());
                if modules.len() == before {
                    let first = others.clone().next().map(|part| &part.target);
                    let forms = others.filter(|part| Some(&part.target) == first);
                    absent.extend(forms.map(|part| object.module(part, role)));
                }
            }
        }
        absent.retain(|module| module.role != Role::OptionalMember);
        Ok([modules, absent])
    }
}

/// Releases differ in whether they write a triple's empty fourth part.
fn is_same_target(one: &str, other: &str) -> bool {
    let words = |target| str::split(target, '-').filter(|word| !word.is_empty());
    words(one).eq(words(other))
}

impl TargetPlan {
    /// With whether the driver asks for strict mode.
    fn request<'a>(
        &'a self,
        files: &Files,
        toolchain: &'a Toolchain,
        linker: &Linker<'a>,
    ) -> Result<(TargetRequest<'a>, bool), Stop> {
        let flags = post_link_flags(&self.post_link)?;
        let [modules, absent] =
            files.modules(&self.modules.sources, self.modules.host_link.as_deref())?;
        let [libraries, _] = files.modules(&self.modules.libraries, None)?;
        let tool = |program: &Path| toolchain.named(stock::in_place_of(program)?);
        let mut commands = Vec::new();
        for (position, step) in self.steps.iter().enumerate() {
            let command = step.command(position, tool(&step.job.program)?);
            commands.push(command.ok_or_else(|| step.job.not_understood())?);
        }

        let config = linker.config;
        let judge = match &flags.outputs()[0].target {
            Some(name) => {
                let unknown =
                    || NotUnderstood(format!("is for {name}, which the device table lacks"));
                Some(Judge::stated(config, config.find(name).ok_or_else(unknown)?))
            }
            None => {
                config.find(&self.implied_target()).map(|device| Judge::implied(config, device))
            }
        };
        // A list keeps its spelling, as it is taken apart anyway.
        if flags.outputs()[0].target.is_some() {
            commands = commands.into_iter().map(|command| command.settled(linker.runner)).collect();
        }
        let recipe = move |_| Ok(Recipe { commands: commands.clone() });
        let name = judge.map_or(&self.description.target, |judge| &judge.device.name).clone();
        let compilation =
            Compilation::new(name, judge, Box::new(recipe), self.description.clone(), linker)?;
        let mut options = flags.options.clone();
        options.shards = flags.leaves_grouping_to_the_compiler();
        options.omits_folders = true;
        options.ahead_of_time = self.steps.len() > 1;
        options.argument_limits = compilation.argument_limits();
        let split = SplitSettings {
            options,
            stock_flags: flags.for_stock,
            library_folder: flags.device_lib_dir,
        };
        let find_linker = Box::new(move || {
            tool(self.modules.linker.as_deref().context("the driver runs no llvm-link")?)
        });
        let request = TargetRequest { modules, absent, libraries, find_linker, split, compilation };
        Ok((request, flags.strict))
    }

    /// The driver tells `sycl-post-link` of no NVIDIA or AMD processor, only the back end.
    fn implied_target(&self) -> String {
        let words = self.steps.iter().flat_map(|step| &step.job.arguments);
        let processor = words.skip_while(|word| *word != "-target-cpu").nth(1);
        let named = processor.and_then(|processor| target_for_cpu(processor.to_str()?));
        named.unwrap_or_else(|| Triple::parse(&self.description.target).architecture.to_owned())
    }
}

impl StepPlan {
    /// `None` unless it reads the output of the step before it, or those of the last two.
    fn command(&self, position: usize, tool: fatlink_back_ends::Tool) -> Option<CommandLine> {
        let expected = (position + 1).checked_sub(self.inputs.len())?..=position;
        if self.inputs.len() > 2 || !self.inputs.iter().map(|input| input.1).eq(expected) {
            return None;
        }
        let inputs = self.inputs.iter().map(|(name, _)| PathBuf::from(name)).collect();
        CommandLine::from_driver(
            tool,
            &self.job.arguments,
            &Names { inputs, output: self.output.clone().into() },
        )
        .ok()
    }
}
