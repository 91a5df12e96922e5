//! From inputs and target names to split images: what each target gets, before any back end runs.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, bail};
use fatlink_back_ends::{CodeTraits, Recipe, llvm_spirv};
use fatlink_device_config::{Device, DeviceConfig, Family};
use fatlink_post_link::{
    Error, Options, Program, SpecConstantMode, SplitMode, Target, argument_limits,
};
use indexmap::{IndexMap, IndexSet};

use super::constants::{self, Baked, Setting};
use super::inputs::{self, Input, is_native, mentions};
use super::link::Linker;
use super::split::{self, Pieces};
use crate::UsageError;

const FALLBACK: &str = "spir64";

pub struct Request<'a> {
    pub config: &'a DeviceConfig,
    pub inputs: &'a [Input],
    pub targets: &'a [String],
    pub fallback: bool,
    pub precise_div_sqrt: bool,
    pub split: SplitMode,
    pub settings: &'a [Setting],
}

pub struct TargetPlan<'a> {
    pub device: &'a Device,
    pub recipe: Recipe,
    /// For the compiler that SPIR-V meets at run time.
    pub jit_options: String,
    /// A position in [`Plan::splits`].
    pub split: usize,
}

pub struct Plan<'a> {
    pub config: &'a DeviceConfig,
    pub targets: Vec<TargetPlan<'a>>,
    pub splits: Vec<Pieces>,
    pub unused_inputs: Vec<&'a Input>,
    pub unused_constants: Vec<String>,
}

/// Targets with equal units share their images.
#[derive(PartialEq, Eq, Hash)]
struct Unit {
    /// Positions among the inputs.
    inputs: Vec<usize>,
    /// SPIR-V has specialization constants of its own; native code reads them from a buffer.
    has_spirv_constants: bool,
}

impl<'a> Request<'a> {
    pub fn plan(&self, linker: &Linker) -> Result<Plan<'a>> {
        let devices = self.devices()?;
        let mut units = IndexSet::new();
        let (mut targets, mut problems) = (Vec::new(), Vec::new());
        for &device in &devices {
            match self.plan_target(device, linker) {
                Ok((unit, recipe, jit_options)) => {
                    let split = units.insert_full(unit).0;
                    targets.push(TargetPlan { device, recipe, jit_options, split });
                }
                Err(error) => problems.push(format!("cannot build for {}: {error:#}", device.name)),
            }
        }
        if !problems.is_empty() {
            bail!("{}", problems.join("\n"));
        }

        let mut modules = IndexMap::<_, Cow<[u8]>>::new();
        for Unit { inputs, .. } in &units {
            if !modules.contains_key(inputs) {
                let linked = linker.link(&self.at(inputs));
                modules.insert(
                    inputs,
                    linked.with_context(|| format!("cannot link {}", self.name(inputs)))?,
                );
            }
        }
        let programs: Vec<_> =
            units.iter().map(|unit| Program::parse(&modules[&unit.inputs])).collect();
        let baked = self.baked(&units, &programs, &devices)?;
        let limits =
            argument_limits(devices.iter().map(|device| Target::stated(self.config, device)));

        let mut splits = Vec::new();
        for (unit, program) in units.iter().zip(programs) {
            let (mode, baked) = match unit.has_spirv_constants {
                true => (SpecConstantMode::Native, Default::default()),
                false => (SpecConstantMode::Emulation, baked.values.clone()),
            };
            let usual = split::options(self.inputs[unit.inputs[0]].family(), self.split, mode);
            let options = Options { baked, argument_limits: limits.clone(), ..usual };
            let name = self.name(&unit.inputs);
            splits.push(match program.and_then(|program| split::split(program, options.clone())) {
                Err(Error::HandOver(reason)) => {
                    let reason = format!("{name} {reason}");
                    split::hand_over(&modules[&unit.inputs], &options, &reason)?
                }
                pieces => pieces.context(name)?,
            });
        }
        let is_used = |position| units.iter().any(|unit| unit.inputs.contains(&position));
        // The other forms of a source file are of its family.
        let families: Vec<_> = (0..self.inputs.len())
            .filter(|&it| is_used(it))
            .map(|it| self.inputs[it].family())
            .collect();
        let unused_inputs =
            self.inputs.iter().filter(|it| !families.contains(&it.family())).collect();
        Ok(Plan {
            config: self.config,
            targets,
            splits,
            unused_inputs,
            unused_constants: baked.unused,
        })
    }

    fn devices(&self) -> Result<Vec<&'a Device>, UsageError> {
        let has_spir = self.inputs.iter().any(|input| input.family() == Family::Spirv);
        let fallback = (self.fallback && has_spir).then_some(FALLBACK);
        let mut devices = IndexMap::new();
        for name in self.targets.iter().map(String::as_str).chain(fallback) {
            let device =
                self.config.get(name).map_err(|unknown| UsageError(unknown.to_string()))?;
            devices.insert(&device.name, device);
        }
        Ok(devices.into_values().collect())
    }

    fn plan_target(&self, device: &Device, linker: &Linker) -> Result<(Unit, Recipe, String)> {
        if device.runtime_target() == "spir" {
            bail!("it is a 32-bit target; use spir64");
        }
        let positions = inputs::serving(device, self.inputs)?;
        let inputs = self.at(&positions);
        let traits = traits(&inputs, self.precise_div_sqrt);
        let has_spirv_constants =
            !is_native(device) && inputs.iter().any(|input| input.reads_constants);
        let recipe = Recipe::new(device, &traits, linker.toolchain, linker.runner)?;
        let jit_options = if is_native(device) { String::new() } else { traits.jit_options() };
        Ok((Unit { inputs: positions, has_spirv_constants }, recipe, jit_options))
    }

    fn baked(
        &self,
        units: &IndexSet<Unit>,
        programs: &[Result<Program, Error>],
        devices: &[&Device],
    ) -> Result<Baked> {
        if self.settings.is_empty() {
            return Ok(Baked::default());
        }
        if !devices.iter().any(|device| is_native(device)) {
            bail!(UsageError(
                "--spec needs a native target; SPIR-V takes its constants at run time".into()
            ));
        }
        let constants = |(unit, program): (&Unit, &Result<Program, Error>)| {
            let refuse =
                |error: &Error| anyhow!("--spec cannot apply: {} {error}", self.name(&unit.inputs));
            program.as_ref().map_err(refuse)?.spec_constants().map_err(|error| refuse(&error))
        };
        let constants = units.iter().zip(programs).map(constants).collect::<Result<Vec<_>>>()?;
        Ok(constants::resolve(self.settings, &constants)?)
    }

    fn at(&self, positions: &[usize]) -> Vec<&'a Input> {
        positions.iter().map(|&position| &self.inputs[position]).collect()
    }

    fn name(&self, positions: &[usize]) -> String {
        self.at(positions).iter().map(|input| input.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn traits<'a>(inputs: &[&'a Input], precise_div_sqrt: bool) -> CodeTraits<'a> {
    let inputs = || inputs.iter();
    CodeTraits {
        ptx_version: inputs().filter_map(|it| it.ptx_version.as_deref()).max(),
        // Among optimized code, that of `-O0` is marked function by function.
        level: inputs().filter_map(|it| it.level).max().unwrap_or(2).min(3),
        has_debug_info: inputs().any(|it| it.has_debug_info),
        is_sycl: inputs().any(|it| it.is_sycl()),
        states_accuracy: inputs().any(|it| mentions(&it.bitcode, llvm_spirv::ACCURACY_INTRINSICS)),
        precise_div_sqrt,
    }
}
