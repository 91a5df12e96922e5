//! From a target's images of LLVM IR to the actions that compile them, device by device.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use fatlink_back_ends::ocloc::{DeviceBuild, DeviceList};
use fatlink_back_ends::{ActionId, Argument, Graph, Input, Kind, Recipe, lld};
use fatlink_device_config::{Architecture, Family, Triple};
use fatlink_image_format::{AspectId, Requirements, empty_spirv_module};
use fatlink_post_link::ArgumentLimits;

use super::fallback::jit_options;
use super::fat::Container;
use super::{Listing, PlannedCode, PlannedImage, TargetImages};
use crate::flags::wrap::Description;
use crate::left_out::{self, Allowances, ImageEntries, Judge, LinkFindings, Ruling};
use crate::link::Linker;
use crate::messages::name_kernels;
use crate::split::IrImage;

const NO_OPTIMIZATION: &str = "-cl-opt-disable";

/// The commands for images of one optimization level, or for any image.
pub type RecipeFor<'a> = Box<dyn Fn(Option<u32>) -> Result<Recipe> + 'a>;

/// How one target's images are compiled and described.
pub struct Compilation<'a> {
    pub name: String,
    /// `None` if nothing is known of the target, which then keeps every image.
    judge: Option<Judge<'a>>,
    recipe_for: RecipeFor<'a>,
    usual: Commands,
    description: Description,
    /// The devices that the last command builds for, if the target itself names none.
    listed: Vec<Option<Judge<'a>>>,
}

#[derive(Clone)]
struct Commands {
    recipe: Recipe,
    /// The last command, taken apart.
    list: Option<Arc<DeviceList>>,
}

impl<'a> Compilation<'a> {
    pub fn new(
        name: String,
        judge: Option<Judge<'a>>,
        recipe_for: RecipeFor<'a>,
        mut description: Description,
        linker: &Linker<'a>,
    ) -> Result<Self> {
        if description.target == Family::Spirv.runtime_target() {
            description.compile_options = jit_options(&description.compile_options);
        }
        let recipe = recipe_for(None)?;
        let last = recipe.commands.last();
        let arguments = last.into_iter().flat_map(|command| &command.arguments);
        let allowances = Allowances::new(arguments.filter_map(Argument::as_text));
        let judge = judge.map(|judge| judge.allowing(allowances));
        let list = if names_one_device(judge) {
            None
        } else {
            last.and_then(|command| DeviceList::of(linker.runner, command))
        };
        let listed_judge = |build: &DeviceBuild| {
            let device = linker.config.by_ip_version(build.ip_version)?;
            Some(Judge::implied(linker.config, device).allowing(allowances))
        };
        let listed = list.iter().flat_map(|list| &list.builds).map(listed_judge).collect();
        let usual = Commands { recipe, list: list.map(Arc::new) };
        Ok(Self { name, judge, recipe_for, usual, description, listed })
    }

    pub fn judges(&self) -> Vec<Option<Judge<'a>>> {
        if self.listed.is_empty() { vec![self.judge] } else { self.listed.clone() }
    }

    pub fn argument_limits(&self) -> ArgumentLimits {
        left_out::argument_limits(self.judges())
    }

    pub fn takes_spirv(&self) -> bool {
        let family = Triple::parse(&self.description.target).family();
        family.is_none_or(|family| family.bitcode_family() == Family::Spirv)
    }

    pub fn is_jit(&self) -> bool {
        self.description.target == Family::Spirv.runtime_target()
    }

    pub(crate) fn container(&self) -> Option<Container> {
        match self.usual.recipe.commands.last()?.tool.kind() {
            Kind::Fatbinary => Some(Container::Fatbin),
            Kind::OffloadBundler => Some(Container::Bundle),
            _ => None,
        }
    }

    /// An image that only converts fp64 needs that emulated wherever the device has none.
    fn needs_emulation(&self, image: &IrImage) -> bool {
        let fp64 = Requirements { aspects: vec![AspectId::FP64], ..Requirements::default() };
        let lacks_fp64 = |judge: &Judge| {
            judge.device.family() == Family::IntelGpu && !judge.rule(&fp64).keeps_code()
        };
        image.converts_fp64 && self.judges().iter().flatten().any(lacks_fp64)
    }

    fn commands(&self, level: Option<u32>, emulates: bool, linker: &Linker) -> Result<Commands> {
        if !self.takes_spirv() {
            let mut recipe = (self.recipe_for)(level)?;
            recipe.commands.iter_mut().for_each(lld::discard_local_symbols);
            return Ok(Commands { recipe, list: None });
        }
        // The driver knows only the level of the link; a compiler at run time gets the image's.
        let options =
            [(level == Some(0), NO_OPTIMIZATION), (emulates, Allowances::CONVERSION_EMULATION)];
        let Commands { mut recipe, mut list } = self.usual.clone();
        if let Some(last) = recipe.commands.last_mut() {
            let usual = last.clone();
            options
                .iter()
                .filter(|option| option.0)
                .for_each(|(_, option)| last.add_build_option(option));
            if list.is_some() && *last != usual {
                let own = DeviceList::of(linker.runner, last);
                list = own.filter(|list| list.builds.len() == self.listed.len()).map(Arc::new);
            }
        }
        recipe.commands.truncate(recipe.commands.len() - usize::from(list.is_some()));
        Ok(Commands { recipe, list })
    }

    /// Adds the actions of `images` to `graph`, and what is left out to `report`.
    pub(crate) fn plan(
        &self,
        images: &[&IrImage],
        linker: &Linker,
        graph: &mut Graph,
        report: &mut LinkFindings,
    ) -> Result<TargetImages<'_>> {
        let (mut planned, mut kinds) = (Vec::new(), HashMap::new());
        for image in images {
            let (level, emulates) = (image.level, self.needs_emulation(image));
            let commands = match kinds.entry((level, emulates)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.commands(level, emulates, linker)?),
            };
            // The general image of the same kernels is reported.
            let mut unreported = LinkFindings::default();
            let report = if image.is_baked { &mut unreported } else { &mut *report };
            let (actions, code) = self.plan_code(image, commands, linker, graph, report);
            let is_placeholder = matches!(code, PlannedCode::Placeholder(_));
            let mut properties = image.properties.clone();
            if let Some(judge) = self.judge {
                // The property of a stated target would make the stock runtime take a variant.
                let judge = if image.is_baked { judge.unstated() } else { judge };
                judge.label(&mut properties, is_placeholder);
            }
            if !(is_placeholder && image.is_baked) {
                let (symbols, is_baked) = (image.symbols.clone(), image.is_baked);
                let listing = Listing::With(Vec::new());
                planned.push(PlannedImage {
                    symbols,
                    properties,
                    is_baked,
                    actions,
                    code,
                    listing,
                });
            }
        }
        let (name, description) = (&self.name, &self.description);
        Ok(TargetImages { name, description, container: self.container(), images: planned })
    }

    fn plan_code(
        &self,
        image: &IrImage,
        Commands { recipe, list }: &Commands,
        linker: &Linker,
        graph: &mut Graph,
        report: &mut LinkFindings,
    ) -> (Vec<(ActionId, String)>, PlannedCode) {
        let entries = ImageEntries::new(&image.symbols, &image.properties);
        let mut keeps = |name: &str, judge: Option<Judge>| {
            let ruling = judge.map_or_else(Ruling::default, |judge| judge.rule(&image.needs));
            report.add(name, &entries, &ruling);
            ruling.keeps_code()
        };
        // A program that builds all of its kernels at once can build the empty module.
        let empty = if self.takes_spirv() { empty_spirv_module() } else { Vec::new() };
        let placeholder = (Vec::new(), PlannedCode::Placeholder(empty));
        let kernels = name_kernels(&image.symbols);
        let apply = |recipe: &Recipe, graph: &mut Graph| {
            let actions =
                recipe.apply(image.bitcode.clone(), &format!("{kernels} for {}", self.name), graph);
            let last = actions
                .last()
                .map_or_else(|| image.bitcode.clone().into(), |&last| Input::from(last));
            (Vec::from_iter(actions.into_iter().map(|action| (action, self.name.clone()))), last)
        };

        let Some(list) = list else {
            if !keeps(&self.name, self.judge) {
                return placeholder;
            }
            // A list that could not be taken apart can still be narrowed.
            let mut recipe = recipe.clone();
            if let Some(last) = recipe.commands.last_mut().filter(|command| {
                command.tool.kind() == Kind::Ocloc && !names_one_device(self.judge)
            }) && let Some(narrowed) =
                left_out::narrow(last, &[&image.needs], linker.config, linker.runner)
            {
                narrowed.add_to(report, &image.symbols);
                let Some(command) = narrowed.command else { return placeholder };
                *last = command;
            }
            let (actions, code) = apply(&recipe, graph);
            return (actions, PlannedCode::Whole(code));
        };

        let device = |(build, judge): (&DeviceBuild, &Option<Judge>)| {
            let name = linker.config.name_of_ip_version(build.ip_version);
            keeps(&name, *judge).then_some(name)
        };
        let devices: Vec<_> = list.builds.iter().zip(&self.listed).map(device).collect();
        if devices.iter().all(Option::is_none) {
            return placeholder;
        }
        let (mut actions, spirv) = apply(recipe, graph);
        let mut builds = Vec::new();
        for (build, device) in list.builds.iter().zip(devices) {
            builds.push(device.map(|device| {
                let action = graph.add(
                    &build.command,
                    vec![spirv.clone()],
                    format!("{kernels} for {device}"),
                );
                actions.push((action, device));
                action
            }));
        }
        (actions, PlannedCode::Archive(list.clone(), spirv, builds))
    }
}

fn names_one_device(judge: Option<Judge>) -> bool {
    judge.is_some_and(|judge| !matches!(judge.device.architecture, Architecture::Generic(_)))
}
