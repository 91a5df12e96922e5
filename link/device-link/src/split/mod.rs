//! From a unit of modules to images of LLVM IR: joining and splitting, or the cache.

mod image;
mod kept;
pub mod stock;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use fatlink_back_ends::llvm_link::{self, Taking};
use fatlink_back_ends::{Blob, Graph, Input, Tool, children};
use fatlink_bitcode::Module;
use fatlink_image_format::words::join;
use fatlink_post_link::{Error, Options, Program};
use fatlink_store::Key;
use rayon::prelude::*;

pub use image::{IrImage, UnitImages, bfloat16_libraries, largest_arguments};
pub use kept::summary;

use crate::input::DeviceModule;
use crate::link::Linker;
use crate::resolve::Unit;

#[derive(Clone, Default)]
pub struct SplitSettings {
    pub options: Options,
    /// The same as the stock `sycl-post-link` takes them, for a hand-over.
    pub stock_flags: Vec<OsString>,
    /// Where the bfloat16 libraries are, if the runtime is to link them.
    pub library_folder: Option<PathBuf>,
}

#[derive(Clone)]
struct Joined<'a> {
    module: &'a DeviceModule,
    /// Its definitions that give way to earlier ones.
    yielding: Vec<String>,
}

impl Joined<'_> {
    fn input(&self) -> Result<Input> {
        let DeviceModule { name, bitcode, .. } = self.module;
        if self.yielding.is_empty() {
            return Ok(bitcode.clone().into());
        }
        let mut module = Module::parse(bitcode).with_context(|| name.clone())?;
        let names = HashSet::<_>::from_iter(self.yielding.iter().map(String::as_str));
        let symbols = module.symbols().filter(|&symbol| names.contains(module.name(symbol)));
        Vec::from_iter(symbols).into_iter().for_each(|symbol| module.make_yielding(symbol));
        Ok(Blob::new(module.to_bytes()).into())
    }
}

/// Modules that are joined and split together. Those with one key are done once.
#[derive(Clone)]
pub struct UnitRequest<'a> {
    whole: Vec<Joined<'a>>,
    on_demand: Vec<Joined<'a>>,
    is_in_order: bool,
    libraries: &'a [DeviceModule],
    settings: SplitSettings,
    /// `llvm-link`, unless there is nothing to join.
    linker: Option<Tool>,
    pub key: Key,
}

impl<'a> UnitRequest<'a> {
    /// `modules` are all of the target's.
    pub fn new(
        unit: Unit,
        modules: &'a [DeviceModule],
        libraries: &'a [DeviceModule],
        mut settings: SplitSettings,
        linker: Option<(Tool, Option<Key>)>,
    ) -> Self {
        let Unit { whole, mut yielding, on_demand, is_in_order, skipped } = unit;
        settings.options.skipped = skipped;
        let mut joined = |at: usize| Joined {
            module: &modules[at],
            yielding: yielding.remove(&at).unwrap_or_default(),
        };
        let [whole, on_demand] = [whole, on_demand]
            .map(|positions| Vec::from_iter(positions.into_iter().map(&mut joined)));
        let mut key = kept::key_builder("unit");
        for modules in [&whole, &on_demand] {
            let describe =
                |own: &Joined| format!("{} {:?}", own.module.bitcode.digest(), own.yielding);
            key.add(join(modules.iter().map(describe), " "));
        }
        key.add(join(libraries.iter().map(|module| module.bitcode.digest()), " "));
        let (linker, identity) = linker.unzip();
        key.add(format!("{:?} {:?} {identity:?}", settings.options, settings.stock_flags));
        let key = key.finish();
        Self { whole, on_demand, is_in_order, libraries, settings, linker, key }
    }

    /// The same unit with its shards cut between `classes`; `None` if it has no shards.
    pub fn cut_between(&self, classes: BTreeMap<String, usize>) -> Option<Self> {
        if !self.settings.options.shards {
            return None;
        }
        let mut unit = self.clone();
        unit.key = kept::key_builder("cut").add(format!("{} {classes:?}", self.key)).finish();
        unit.settings.options.classes = classes;
        Some(unit)
    }

    fn name(&self) -> String {
        const SHOWN: usize = 3;
        let names = join(self.whole.iter().take(SHOWN).map(|own| &own.module.name), ", ");
        match self.whole.len().saturating_sub(SHOWN) {
            0 => names,
            more => format!("{names} and {more} more"),
        }
    }

    /// Adds the runs of `llvm-link`, and returns the joined module.
    fn join(&self, graph: &mut Graph) -> Result<Input> {
        let mut link = |mut inputs: Vec<Input>, taking| match &self.linker {
            Some(tool) if inputs.len() > 1 => {
                let command = llvm_link::command(tool.clone(), inputs.len(), taking);
                graph.add(&command, inputs, format!("joining {}", self.name())).into()
            }
            _ => inputs.swap_remove(0),
        };
        let all =
            |modules: &[Joined]| modules.iter().map(Joined::input).collect::<Result<Vec<_>>>();
        let mut inputs = vec![link(all(&self.whole)?, Taking::Everything)];
        let bytes = |module: &DeviceModule| Input::from(module.bitcode.clone());
        if self.is_in_order || self.on_demand.is_empty() {
            inputs.extend(self.on_demand.iter().map(|own| bytes(own.module)));
        } else {
            // As one module, the members may call each other in any order.
            inputs.push(link(all(&self.on_demand)?, Taking::Everything));
        }
        inputs.extend(self.libraries.iter().map(bytes));
        Ok(link(inputs, Taking::OnlyNeeded))
    }

    fn split(&self, module: &Blob, linker: &Linker) -> Result<UnitImages> {
        children::check()?;
        let _phase = linker.runner.timeline().phase_on("splitting, on all threads", self.name());
        let options = self.settings.options.clone();
        match Program::parse(module).and_then(|program| UnitImages::split(program, options)) {
            Ok(images) => {
                kept::save(linker.runner, &self.key, &images);
                Ok(images)
            }
            Err(Error::HandOver(reason)) => {
                let reason = format!("{} {reason}", self.name());
                UnitImages::from_stock_tool(module, &self.settings, &reason, linker.observer)
            }
            Err(error) => Err(error).with_context(|| self.name()),
        }
    }
}

/// The images of each unit, in the same order.
pub fn split_all(units: &[&UnitRequest], linker: &Linker) -> Result<Vec<UnitImages>> {
    let kept: Vec<_> = units.par_iter().map(|unit| kept::load(linker.runner, &unit.key)).collect();
    let mut graph = Graph::default();
    let mut states = Vec::new();
    for (unit, kept) in units.iter().zip(kept) {
        states.push(match kept {
            Some(images) => Ok(images),
            None => Err(unit.join(&mut graph)?),
        });
    }
    graph.execute(linker.runner, linker.slots, |_| ())?;
    if let Some((action, failure)) = graph.failures().next() {
        return Err(failure.clone()).with_context(|| format!("failed in {}", graph.label(action)));
    }
    let finish = |(unit, state): (&&UnitRequest, Result<_, Input>)| {
        state.or_else(|joined| unit.split(graph.bytes(&joined).expect("no action failed"), linker))
    };
    // Collected twice, so that the failure which is reported is always the first.
    units.par_iter().zip(states).map(finish).collect::<Vec<_>>().into_iter().collect()
}
