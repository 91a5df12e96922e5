//! `fatlink bundle`: a device link with no compiler driver, whose choices follow from the inputs.

mod constants;
mod inputs;
mod libraries;

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use fatlink_back_ends::{CodeTraits, Kind, Recipe, Toolchain, llvm_spirv};
use fatlink_device_config::{Device, Family};
use fatlink_post_link::{Emit, Options, Program, SpecConstant, SpecConstantMode, SplitMode};
use indexmap::IndexMap;

pub use constants::Setting;

use crate::build::Compilation;
use crate::flags::wrap::Description;
use crate::left_out::{Judge, argument_limits};
use crate::link::{LinkRequest, Linker, TargetRequest};
use crate::messages::{Level, Observer};
use crate::split::SplitSettings;
use crate::{Error, UsageError};
use constants::Baked;
use inputs::{Input, is_native, mentions};

const FALLBACK: &str = "spir64";

pub struct Bundle<'a> {
    pub inputs: &'a [PathBuf],
    pub targets: &'a [String],
    pub fallback: bool,
    pub precise_div_sqrt: bool,
    pub split: SplitMode,
    pub shards: bool,
    pub settings: &'a [Setting],
    pub strict: bool,
    /// Whether the user has said which DPC++ will load the object.
    pub names_release: bool,
    pub toolchain: &'a Toolchain,
}

impl<'a> Bundle<'a> {
    pub fn request(&self, linker: &Linker<'a>) -> Result<LinkRequest<'a>, Error> {
        let inputs = inputs::read(self.inputs, self.toolchain, linker.runner)?;
        let devices = self.devices(&inputs, linker)?;
        let (mut targets, mut problems) = (Vec::new(), Vec::new());
        for &device in &devices {
            match self.target(device, &inputs, linker) {
                Ok(target) => targets.push(target),
                Err(error) => problems.push(format!("cannot build for {}: {error:#}", device.name)),
            }
        }
        if !problems.is_empty() {
            return Err(anyhow!("{}", problems.join("\n")).into());
        }

        let warn = |message: String| linker.observer.say(Level::Warning, &message);
        let is_used = |input: &&Input| {
            devices.iter().any(|device| device.family().bitcode_family() == input.family)
        };
        for input in inputs.iter().filter(|input| !is_used(input)) {
            warn(format!("{} serves none of the targets", input.module.name));
        }
        let baked = self.baked(&targets, &devices)?;
        match &baked.unused[..] {
            [] => {}
            [only] => warn(format!("--spec: no kernel reads {only}")),
            [first, rest @ ..] => {
                warn(format!("--spec: no kernel reads {first} or {} more", rest.len()))
            }
        }
        // With the same limits, the Intel targets share their images and their translation.
        let limits = argument_limits(targets.iter().flat_map(|target| target.compilation.judges()));
        for options in targets.iter_mut().map(|target| &mut target.split.options) {
            options.argument_limits = limits.clone();
            if options.spec_constants == Some(SpecConstantMode::Emulation) {
                options.baked = baked.values.clone();
            }
        }
        if !self.names_release && !inputs.iter().any(Input::is_sycl) {
            crate::release::say_guess(linker.observer);
        }
        Ok(LinkRequest {
            targets,
            strict: self.strict,
            needs_kernels: true,
            host_inputs: Vec::new(),
        })
    }

    fn devices(
        &self,
        inputs: &[Input],
        linker: &Linker<'a>,
    ) -> Result<Vec<&'a Device>, UsageError> {
        let find =
            |name| linker.config.get(name).map_err(|unknown| UsageError(unknown.to_string()));
        let mut devices = IndexMap::new();
        for name in self.targets {
            let device = find(name)?;
            devices.insert(&device.name, device);
        }
        let fallback = find(FALLBACK)?;
        if self.fallback
            && !devices.contains_key(&fallback.name)
            && allows_fallback(fallback, inputs, linker.observer)
        {
            devices.insert(&fallback.name, fallback);
        }
        Ok(devices.into_values().collect())
    }

    fn target(
        &self,
        device: &'a Device,
        all: &[Input],
        linker: &Linker<'a>,
    ) -> anyhow::Result<TargetRequest<'a>> {
        if device.runtime_target() == "spir" {
            bail!("it is a 32-bit target; use spir64");
        }
        let inputs = inputs::serving(device, all)?;
        if let Some((input, other)) = for_another(device, &inputs) {
            let name = &device.name;
            let warning = format!(
                "{name}: {input} was compiled for {other}, and runs that target's branches of \
                 if_architecture_is and of the target macros; if it has any, compile it for {name} too"
            );
            linker.observer.say(Level::Warning, &warning);
        }
        let traits = self.traits(&inputs);
        let description = Description {
            target: match device.family() {
                // Code from a back end of the user's own must not pass for SPIR-V.
                Family::Spirv if is_native(device) => device.name.clone(),
                _ => device.runtime_target().to_owned(),
            },
            compile_options: if is_native(device) { String::new() } else { traits.jit_options() },
            ..Description::default()
        };
        let (toolchain, runner) = (self.toolchain, linker.runner);
        let recipe = move |level: Option<u32>| {
            let level = level.map_or(traits.level, |level| level.min(3) as u8);
            Recipe::new(device, &CodeTraits { level, ..traits.clone() }, toolchain, runner)
        };
        let judge = Some(Judge::stated(linker.config, device));
        let compilation =
            Compilation::new(device.name.clone(), judge, Box::new(recipe), description, linker)?;

        let family = device.family().bitcode_family();
        let others = all.iter().filter(|input| input.family != family);
        Ok(TargetRequest {
            modules: inputs.iter().map(|input| input.module.clone()).collect(),
            absent: others.map(|input| input.module.clone()).collect(),
            libraries: libraries::for_inputs(&inputs, toolchain)?,
            find_linker: Box::new(|| toolchain.tool(Kind::LlvmLink)),
            split: self.split_settings(device, &inputs),
            compilation,
        })
    }

    fn traits(&self, inputs: &[&Input]) -> CodeTraits {
        let inputs = || inputs.iter();
        CodeTraits {
            ptx_version: inputs().filter_map(|input| input.ptx_version.clone()).max(),
            level: inputs().filter_map(|input| input.level).max().unwrap_or(2).min(3),
            has_debug_info: inputs().any(|input| input.has_debug_info),
            is_sycl: inputs().any(|input| input.is_sycl()),
            states_accuracy: inputs()
                .any(|input| mentions(&input.module.bitcode, llvm_spirv::ACCURACY_INTRINSICS)),
            precise_div_sqrt: self.precise_div_sqrt,
        }
    }

    /// What the compiler driver asks of post-link for such a target.
    fn split_settings(&self, device: &Device, inputs: &[&Input]) -> SplitSettings {
        let family = device.family().bitcode_family();
        // SPIR-V has specialization constants of its own; native code reads them from a buffer.
        let has_own_constants =
            !is_native(device) && inputs.iter().any(|input| input.reads_constants);
        let emit = Emit {
            param_info: family != Family::Amd,
            program_metadata: family != Family::Spirv,
            exported_symbols: true,
            imported_symbols: true,
            device_globals: true,
            ..Emit::default()
        };
        let always = "-O2 -device-globals -emit-only-kernels-as-entry-points -emit-exported-symbols \
                      -emit-imported-symbols -split-esimd -lower-esimd";
        let optional = [
            ("-split=auto", self.split == SplitMode::Source),
            ("-split=kernel", self.split == SplitMode::Kernel),
            ("-spec-const=native", has_own_constants),
            ("-spec-const=emulation", !has_own_constants),
            ("-emit-param-info", emit.param_info),
            ("-emit-program-metadata", emit.program_metadata),
        ];
        let flags =
            always.split(' ').chain(optional.into_iter().filter(|flag| flag.1).map(|flag| flag.0));
        let options = Options {
            split: self.split,
            shards: self.shards,
            ahead_of_time: is_native(device),
            only_kernels: true,
            emit,
            spec_constants: Some(if has_own_constants {
                SpecConstantMode::Native
            } else {
                SpecConstantMode::Emulation
            }),
            ..Options::default()
        };
        SplitSettings {
            options,
            stock_flags: flags.map(Into::into).collect(),
            library_folder: None,
        }
    }

    fn baked(&self, targets: &[TargetRequest], devices: &[&Device]) -> Result<Baked, Error> {
        if self.settings.is_empty() {
            return Ok(Baked::default());
        }
        if !devices.iter().any(|device| is_native(device)) {
            let cause = "--spec needs a native target; SPIR-V takes its constants at run time";
            return Err(UsageError(cause.into()).into());
        }
        let constants_of = |target: &TargetRequest| {
            let mut constants = IndexMap::<String, SpecConstant>::new();
            for module in &target.modules {
                let own =
                    Program::parse(&module.bitcode).and_then(|program| program.spec_constants());
                let own = own.with_context(|| format!("--spec cannot apply to {}", module.name))?;
                constants.extend(own.into_iter().map(|constant| (constant.name.clone(), constant)));
            }
            Ok(constants.into_values().collect())
        };
        let constants = targets.iter().map(constants_of).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(constants::resolve(self.settings, &constants)?)
    }
}

/// The first of `inputs` that has another target's branches built in, and that target.
fn for_another<'i>(device: &Device, inputs: &[&'i Input]) -> Option<(&'i str, &'i str)> {
    inputs.iter().find_map(|input| Some((input.module.name.as_str(), input.other_target(device)?)))
}

/// Every device may run a fallback, so none is made, unasked, of code for one of them.
fn allows_fallback(fallback: &Device, all: &[Input], observer: &dyn Observer) -> bool {
    let Ok(inputs) = inputs::serving(fallback, all) else { return false };
    let other = for_another(fallback, &inputs);
    let unknown = inputs.iter().find(|input| input.may_hide_its_gpu());
    let cause = match (other, unknown) {
        (Some((input, other)), _) => format!("{input} was compiled for {other}"),
        (None, Some(input)) => format!("{} may have been compiled for one GPU", input.module.name),
        (None, None) => return true,
    };
    let note = format!(
        "there is no {FALLBACK} fallback: {cause}, whose branches every device would then run; add \
         {FALLBACK} to -fsycl-targets, or to --targets if the code never asks for its target"
    );
    observer.say(Level::Note, &note);
    false
}
