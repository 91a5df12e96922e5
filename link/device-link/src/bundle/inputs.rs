//! The input modules, and which of them serve each target.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use fatlink_back_ends::{Action, Blob, Kind, Runner, Toolchain, llvm_link};
use fatlink_bitcode::{AttributeSlot, Module, SymbolKind};
use fatlink_device_config::{Architecture, Capability, Device, Family, Triple};
use fatlink_post_link::{MODULE_ID, OPT_LEVEL};
use memchr::memmem;
use rayon::prelude::*;

use crate::input::{self, DeviceModule, Object};

const CONSTANT_READERS: [&str; 2] = ["2020SpecConstantValue", "llvm.sycl.alloca"];

pub struct Input {
    pub module: DeviceModule,
    /// The position of its object among all. An object holds one form for each target.
    file: usize,
    source_file: Option<String>,
    /// The functions that other modules and the host know it by.
    entry_points: BTreeSet<String>,
    /// The triple's first part.
    architecture: String,
    /// [`Family::Spirv`] for all SPIR code.
    pub family: Family,
    /// Such as `sm_86` or `pvc`.
    processor: Option<String>,
    /// No object names its target.
    is_bare: bool,
    pub ptx_version: Option<String>,
    /// The N of the front end's `-ON`, which only DPC++ records.
    pub level: Option<u8>,
    pub has_debug_info: bool,
    pub reads_constants: bool,
    pub calls_libraries: bool,
}

/// How well an input suits a target; more is better. The names only make the order total.
type Rank<'a> = (Closeness, Option<Capability>, &'a str, Option<&'a str>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    OtherDevice,
    OtherFamily,
    AnyDevice,
    SameFamily,
    SameDevice,
}

/// The modules in bitcode files, textual IR, objects of `icpx -fsycl -c`, and archives of those.
pub fn read(paths: &[PathBuf], toolchain: &Toolchain, runner: &Runner) -> Result<Vec<Input>> {
    let mut objects = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let own = if path.extension().is_some_and(|extension| extension == "ll") {
            let text = Blob::new(fatlink_files::read(path)?);
            let command = llvm_link::command(
                toolchain.tool(Kind::LlvmLink)?,
                1,
                llvm_link::Taking::Everything,
            );
            let assembled =
                runner.run(&Action { command, inputs: vec![text], label: name.clone() });
            vec![Object::parse(
                name.clone(),
                Bytes::from_owner(assembled.context(name.clone())?.output.file),
            )?]
        } else {
            input::read(path)?
        };
        if let Some(object) = own.iter().find(|object| object.has_embedded_code) {
            bail!(
                "{}: its device code is inside host bitcode; compile it without -flto",
                object.name
            );
        }
        let has_code = own.iter().flat_map(|object| &object.parts).any(|part| !part.is_finished());
        ensure!(has_code, "{name}: holds no device IR; compile it with icpx -fsycl -c");
        objects.extend(own);
    }
    let inputs_of = |(position, object): (usize, &Object)| {
        let input = |part: &input::Part| {
            let mut module = object.module(part, object.default_role());
            if object.parts.iter().any(|other| other.target != part.target) {
                module.name += &format!(" ({})", part.target);
            }
            Input::new(position, module.clone(), &part.target).context(module.name)
        };
        Vec::from_iter(object.parts.iter().filter(|part| !part.is_finished()).map(input))
    };
    objects.par_iter().enumerate().flat_map(inputs_of).collect::<Vec<_>>().into_iter().collect()
}

impl Input {
    fn new(file: usize, whole: DeviceModule, target: &str) -> Result<Self> {
        let bitcode = &*whole.bitcode;
        // What only the stock tool can read still tells its triple.
        let (module, is_whole) = match Module::parse(bitcode) {
            Err(fatlink_bitcode::Error::Unsupported(_)) => (Module::parse_emptied(bitcode)?, false),
            module => (module?, true),
        };
        let triple = Triple::parse(module.triple());
        let Some(family) = triple.family().filter(|&family| family != Family::NativeCpu) else {
            bail!(
                "its triple is \"{}\"; device code is for spir64, nvptx64 or amdgcn \
                 (icpx -fsycl -fsycl-device-only, or clang -target spir64 -emit-llvm)",
                module.triple()
            );
        };
        let functions =
            module.symbols().filter(|&symbol| module.kind(symbol) == SymbolKind::Function);
        let (defined, declared): (Vec<_>, Vec<_>) =
            functions.partition(|&function| module.is_defined(function));
        let text = |function, key| module.text_attribute(function, AttributeSlot::Own, key);
        let attribute = |key| {
            let found = defined.iter().find_map(|&function| text(function, key));
            found.map(|text| String::from_utf8_lossy(text).into_owned())
        };
        let source_file = attribute(MODULE_ID);
        let is_entry_point =
            |&&function: &&_| source_file.is_none() || text(function, MODULE_ID).is_some();
        let entry_points = defined.iter().filter(is_entry_point);
        let features = attribute("target-features").unwrap_or_default();
        // SPIR's back ends supply OpenCL C's mangled functions, but not those of C++'s library.
        let is_built_in = |name: &str| {
            name.starts_with("llvm.")
                || triple.is_spir()
                    && (name.contains("__spirv_")
                        || source_file.is_none() && name.starts_with("_Z"))
        };
        Ok(Self {
            // Only an object names an Intel GPU, though the front end compiled for that one.
            processor: attribute("target-cpu")
                .or(Triple::parse(target).processor.map(str::to_owned)),
            is_bare: target.is_empty(),
            entry_points: entry_points.map(|&function| module.name(function).to_owned()).collect(),
            ptx_version: features
                .split(',')
                .find(|feature| feature.starts_with("+ptx"))
                .map(str::to_owned),
            level: attribute(OPT_LEVEL).and_then(|level| level.parse().ok()),
            has_debug_info: module
                .named_metadata("llvm.dbg.cu")
                .is_some_and(|units| !units.is_empty()),
            reads_constants: CONSTANT_READERS.iter().any(|name| mentions(bitcode, name)),
            calls_libraries: !is_whole
                || !declared.iter().all(|&function| is_built_in(module.name(function))),
            source_file,
            architecture: triple.architecture.to_owned(),
            family: family.bitcode_family(),
            file,
            module: whole.clone(),
        })
    }

    pub fn is_sycl(&self) -> bool {
        self.source_file.is_some()
    }

    /// The error says why the front end's output rules the target out.
    fn rank(&self, device: &Device) -> Result<Rank<'_>, String> {
        let built_for = self.processor.as_deref();
        let capability = built_for.and_then(Capability::parse);
        let is_ruled_out = match &device.architecture {
            Architecture::Nvidia(wanted) => {
                capability.is_some_and(|own| own > *wanted || !own.ptx_runs_on(*wanted))
            }
            Architecture::Amd(wanted) => built_for.is_some_and(|own| own != wanted),
            _ => false,
        };
        if is_ruled_out {
            return Err(format!("was compiled for {}", built_for.unwrap_or_default()));
        }
        let is_for_jit = Triple::parse(&self.architecture).is_spir64();
        if is_for_jit && self.reads_constants && is_native(device) {
            let cause = "so its kernels take no buffer of specialization constants";
            return Err(format!("was compiled for JIT, {cause}"));
        }
        let gpu_names = [device.intel_product(), device.ocloc_device()];
        let closeness = match built_for {
            _ if self.family != Family::Spirv => Closeness::SameFamily,
            Some(_) if gpu_names.contains(&built_for) => Closeness::SameDevice,
            Some(_) => Closeness::OtherDevice,
            None if self.architecture == device.runtime_target() => Closeness::SameFamily,
            None if is_for_jit => Closeness::AnyDevice,
            None => Closeness::OtherFamily,
        };
        Ok((closeness, capability, &self.architecture, built_for))
    }

    /// The target whose branches the front end built in, if `device` has others. `if_architecture_is`
    /// and the target macros leave no trace in the IR.
    pub fn other_target(&self, device: &Device) -> Option<&str> {
        let is_for_cpu = self.architecture == Family::Cpu.runtime_target();
        match self.rank(device).ok()?.0 {
            _ if !self.is_sycl() => None,
            Closeness::OtherDevice => self.processor.as_deref(),
            Closeness::OtherFamily if is_for_cpu => Some(&self.architecture),
            _ => None,
        }
    }

    /// Whether it may be for one Intel GPU without saying so, as bitcode outside an object is.
    pub fn may_hide_its_gpu(&self) -> bool {
        self.is_sycl() && self.is_bare && self.architecture == Family::IntelGpu.runtime_target()
    }

    /// Whether `better`, the inputs that suit a target better, hold this one's code in other forms.
    /// A file name is not enough to tell: it may be relative, or be compiled with other macros.
    fn is_replaced_by<'a>(&self, better: impl Iterator<Item = &'a Self>) -> bool {
        let forms: Vec<_> = better
            .filter(|form| form.file == self.file || form.source_file == self.source_file)
            .collect();
        let is_defined = |name| forms.iter().any(|form| form.entry_points.contains(name));
        forms.iter().any(|form| form.file == self.file)
            || !self.entry_points.is_empty() && self.entry_points.iter().all(is_defined)
    }
}

/// Symbol names stand unpacked in bitcode.
pub fn mentions(bitcode: &[u8], name: &str) -> bool {
    memmem::find(bitcode, name.as_bytes()).is_some()
}

/// Whether a back end makes the target's code at link time.
pub fn is_native(device: &Device) -> bool {
    device.family() != Family::Spirv || device.aot_toolchain.is_some()
}

/// The inputs to link for `device`: of each source file, the best suited.
/// Those that suit best come first, as the first of two inline definitions wins.
pub fn serving<'a>(device: &Device, inputs: &'a [Input]) -> Result<Vec<&'a Input>> {
    let (family, kind, flag) = match device.family() {
        Family::Nvidia => (Family::Nvidia, "NVPTX", device.name.as_str()),
        Family::Amd => (Family::Amd, "AMDGCN", device.name.as_str()),
        _ => (Family::Spirv, "SPIR", device.runtime_target()),
    };
    let cure = format!("compile with icpx -fsycl -fsycl-targets={flag}");
    let own = inputs.iter().enumerate().filter(|(_, input)| input.family == family);
    let mut ranked: Vec<_> =
        own.map(|(position, input)| (position, input, input.rank(device))).collect();
    ensure!(
        !ranked.is_empty(),
        "no input is {kind} code; {cure} -fsycl-device-only, and add that file"
    );
    ranked.sort_by_key(|(.., rank)| Reverse(rank.clone().ok()));

    let mut chosen: Vec<(usize, Rank)> = Vec::new();
    for (position, input, rank) in ranked {
        let better = chosen.iter().filter(|(_, other)| Ok(other) != rank.as_ref());
        match rank {
            _ if input.is_replaced_by(better.map(|&(other, _)| &inputs[other])) => {}
            Ok(rank) => chosen.push((position, rank)),
            Err(reason) => bail!("{} {reason}; {cure} instead", input.module.name),
        }
    }
    Ok(chosen.into_iter().map(|(position, _)| &inputs[position]).collect())
}
