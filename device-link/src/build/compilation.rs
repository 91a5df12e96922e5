//! From a target's images of LLVM IR to the actions that compile them, device by device.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use fatlink_back_ends::ocloc::DeviceList;
use fatlink_back_ends::{Argument, CommandLine, Graph, Input, Kind, Recipe};
use fatlink_device_config::{Architecture, Family, Triple};
use fatlink_image_format::{AspectId, Requirements, empty_spirv_module};
use fatlink_post_link::ArgumentLimits;

use super::{PlannedCode, PlannedImage, TargetImages};
use crate::flags::wrap::Description;
use crate::left_out::{self, Allowances, ImageEntries, Judge, Report, Ruling};
use crate::link::Linker;
use crate::messages::name_kernels;
use crate::split::IrImage;

/// How one target's images are compiled and described.
pub struct Compilation<'a> {
    pub name: String,
    /// `None` if nothing is known of the target, which then keeps every image.
    judge: Option<Judge<'a>>,
    /// For an image with this optimization level, if it has one.
    recipe: Box<dyn Fn(Option<u32>) -> Result<Recipe> + 'a>,
    description: Description,
    /// The devices that the last command builds for, if the target itself names none.
    listed: Vec<Option<Judge<'a>>>,
}

/// The commands for images of one kind.
struct Commands {
    recipe: Recipe,
    /// The last command, taken apart, with each device's name and judge. The recipe then lacks it.
    list: Option<Arc<DeviceList>>,
}

fn allowances(recipe: &Recipe) -> Allowances {
    let arguments = recipe.commands.last().into_iter().flat_map(|command| &command.arguments);
    Allowances::new(arguments.filter_map(Argument::as_text))
}

impl<'a> Compilation<'a> {
    pub fn new(
        name: String,
        judge: Option<Judge<'a>>,
        recipe: Box<dyn Fn(Option<u32>) -> Result<Recipe> + 'a>,
        description: Description,
        linker: &Linker<'a>,
    ) -> Result<Self> {
        let usual = recipe(None)?;
        let allowances = allowances(&usual);
        let judge = judge.map(|judge| judge.allowing(allowances));
        let mut compilation = Self { name, judge, recipe, description, listed: Vec::new() };
        if let Some(list) = compilation.device_list(&usual, linker) {
            let devices = list.builds.iter().map(|it| linker.config.by_ip_version(it.ip_version));
            let judge = |device| Judge::implied(linker.config, device).allowing(allowances);
            compilation.listed = devices.map(|device| device.map(judge)).collect();
        }
        Ok(compilation)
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

    /// `None` for a target that is one device.
    fn device_list(&self, recipe: &Recipe, linker: &Linker) -> Option<DeviceList> {
        let is_named =
            self.judge.is_some_and(|it| it.device.architecture == Architecture::IntelGpu);
        DeviceList::of(linker.runner, recipe.commands.last().filter(|_| !is_named)?)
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
        let mut recipe = (self.recipe)(level)?;
        if let Some(last) = recipe.commands.last_mut() {
            if emulates {
                last.add_build_option(Allowances::CONVERSION_EMULATION);
            }
            *last = last.clone().settled(linker.runner);
        }
        let list =
            self.device_list(&recipe, linker).filter(|it| it.builds.len() == self.listed.len());
        if list.is_some() {
            recipe.commands.pop();
        }
        Ok(Commands { recipe, list: list.map(Arc::new) })
    }

    /// Adds the actions of `images` to `graph`, and what is left out to `report`.
    pub(crate) fn plan(
        &self,
        images: &[&IrImage],
        linker: &Linker,
        graph: &mut Graph,
        report: &mut Report,
    ) -> Result<TargetImages<'_>> {
        let (mut planned, mut kinds) = (Vec::new(), HashMap::new());
        for image in images {
            let (level, emulates) = (image.level, self.needs_emulation(image));
            let commands = match kinds.entry((level, emulates)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.commands(level, emulates, linker)?),
            };
            // The general image of the same kernels is reported.
            let mut unreported = Report::default();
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
                planned.push(PlannedImage { symbols, properties, is_baked, actions, code });
            }
        }
        let (name, description) = (&self.name, &self.description);
        Ok(TargetImages { name, description, release: None, images: planned })
    }

    fn plan_code(
        &self,
        image: &IrImage,
        Commands { recipe, list }: &Commands,
        linker: &Linker,
        graph: &mut Graph,
        report: &mut Report,
    ) -> (Vec<(fatlink_back_ends::ActionId, String)>, PlannedCode) {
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
            let last =
                actions.last().map_or_else(|| image.bitcode.clone().into(), |&it| Input::from(it));
            (Vec::from_iter(actions.into_iter().map(|action| (action, self.name.clone()))), last)
        };

        let Some(list) = list else {
            if !keeps(&self.name, self.judge) {
                return placeholder;
            }
            let mut recipe = Recipe { commands: recipe.commands.clone() };
            if let Some(last) = recipe.commands.last_mut().filter(|it| self.has_unread_list(it))
                && let Some(narrowed) =
                    left_out::narrow(last, &[&image.needs], linker.config, linker.runner)
            {
                narrowed.add_to(report, &image.symbols);
                let Some(command) = narrowed.command else { return placeholder };
                *last = command;
            }
            let (actions, code) = apply(&recipe, graph);
            return (actions, PlannedCode::Whole(code));
        };

        let device = |(build, judge): (&fatlink_back_ends::ocloc::DeviceBuild, &Option<Judge>)| {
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

    /// Whether `command` names devices in a command line that could not be taken apart.
    fn has_unread_list(&self, command: &CommandLine) -> bool {
        let is_generic = |it: Judge| matches!(it.device.architecture, Architecture::Generic(_));
        command.tool.kind() == Kind::Ocloc && self.judge.is_none_or(is_generic)
    }
}
