//! The input modules, and which of them serve each target.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fatlink_bitcode::{AttributeSlot, Module, SymbolKind};
use fatlink_device_config::{Architecture, Capability, Device, Family};
use indexmap::IndexMap;
use memchr::memmem;
use object::{Object, ObjectSection};

/// Where `icpx -fsycl -c` puts each target's device code.
const DEVICE_SECTIONS: &str = "__CLANG_OFFLOAD_BUNDLE__sycl-";
const CONSTANT_READERS: [&str; 2] = ["2020SpecConstantValue", "llvm.sycl.alloca"];

pub struct Input {
    /// For messages.
    pub name: String,
    pub bitcode: Vec<u8>,
    /// The triple's first part.
    architecture: String,
    /// LLVM's `target-cpu`.
    processor: Option<String>,
    /// Equal for inputs that were compiled from one source file for different targets.
    origin: String,
    pub ptx_version: Option<String>,
    pub reads_constants: bool,
    pub calls_libraries: bool,
    pub is_sycl: bool,
}

/// How well an input suits a target; more is better.
type Rank = (bool, Option<Capability>);

/// The modules in a bitcode file or in an object of `icpx -fsycl -c`.
pub fn modules_in(path: &Path, bytes: &[u8]) -> Result<Vec<Input>> {
    let name = path.display().to_string();
    if !bytes.starts_with(b"\x7fELF") {
        return Ok(vec![Input::new(name.clone(), bytes).context(name)?]);
    }
    let sections = device_sections(bytes).context(name.clone())?;
    ensure!(!sections.is_empty(), "{name}: holds no device IR; compile it with icpx -fsycl -c");
    let read = |(triple, bitcode)| {
        let name = format!("{name} ({triple})");
        Input::new(name.clone(), bitcode).context(name)
    };
    sections.into_iter().map(read).collect()
}

/// Each target's triple and code.
pub fn device_sections(object: &[u8]) -> Result<Vec<(&str, &[u8])>> {
    let mut found = Vec::new();
    for section in object::File::parse(object)?.sections() {
        if let Some(triple) = section.name()?.strip_prefix(DEVICE_SECTIONS) {
            found.push((triple, section.data()?));
        }
    }
    Ok(found)
}

impl Input {
    fn new(name: String, bitcode: &[u8]) -> Result<Self> {
        // What only the stock tool can read still tells its triple.
        let (module, is_whole) = match Module::parse(bitcode) {
            Err(fatlink_bitcode::Error::Unsupported(_)) => (Module::parse_emptied(bitcode)?, false),
            module => (module?, true),
        };
        let architecture = module.triple().split('-').next().unwrap_or_default().to_owned();
        ensure!(
            code_family(&architecture).is_some(),
            "its triple is \"{}\"; device code is for spir64, nvptx64 or amdgcn \
             (icpx -fsycl -fsycl-device-only, or clang -target spir64 -emit-llvm)",
            module.triple()
        );
        let functions = module.symbols().filter(|&it| module.kind(it) == SymbolKind::Function);
        let (defined, declared): (Vec<_>, Vec<_>) =
            functions.partition(|&it| module.is_defined(it));
        let attribute = |key| {
            let of = |&function| module.text_attribute(function, AttributeSlot::Own, key);
            defined.iter().find_map(of).map(|text| String::from_utf8_lossy(text).into_owned())
        };
        let function_names = || {
            let mut names: Vec<_> = defined.iter().map(|&function| module.name(function)).collect();
            names.sort_unstable();
            if names.is_empty() { name.clone() } else { names.join(" ") }
        };
        let source_file = attribute("sycl-module-id");
        let features = attribute("target-features").unwrap_or_default();
        // On SPIR the back ends supply every mangled function; the libraries' have C names.
        let built_in: &[_] = if architecture.starts_with("spir") {
            &["llvm.", "_Z", "__spirv_"]
        } else {
            &["llvm."]
        };
        let is_built_in =
            |&function| built_in.iter().any(|it| module.name(function).starts_with(it));
        Ok(Self {
            processor: attribute("target-cpu"),
            is_sycl: source_file.is_some(),
            origin: source_file.unwrap_or_else(function_names),
            ptx_version: features.split(',').find(|it| it.starts_with("+ptx")).map(str::to_owned),
            reads_constants: CONSTANT_READERS.iter().any(|name| mentions(bitcode, name)),
            calls_libraries: !is_whole || !declared.iter().all(is_built_in),
            bitcode: bitcode.to_vec(),
            architecture,
            name,
        })
    }

    /// [`Family::Spirv`] for all SPIR code.
    pub fn family(&self) -> Family {
        code_family(&self.architecture).unwrap_or(Family::Spirv)
    }

    /// The error says why the front end's output rules the target out.
    fn rank(&self, device: &Device) -> Result<Rank, String> {
        let built_for = self.processor.as_deref();
        let other_processor = || format!("was compiled for {}", built_for.unwrap_or_default());
        match &device.architecture {
            Architecture::Nvidia(wanted) => match built_for.and_then(Capability::parse) {
                Some(own) if own > *wanted || !own.ptx_runs_on(*wanted) => Err(other_processor()),
                own => Ok((true, own)),
            },
            Architecture::Amd(wanted) if built_for.is_some_and(|own| own != wanted) => {
                Err(other_processor())
            }
            _ if self.architecture == "spir64" && self.reads_constants && is_native(device) => Err(
                "was compiled for JIT, so its kernels take no buffer of specialization constants"
                    .into(),
            ),
            _ => Ok((self.architecture == device.runtime_target(), None)),
        }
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

fn code_family(architecture: &str) -> Option<Family> {
    match architecture {
        "spir64" | "spir64_gen" | "spir64_x86_64" | "spirv64" => Some(Family::Spirv),
        "nvptx64" => Some(Family::Nvidia),
        "amdgcn" => Some(Family::Amd),
        _ => None,
    }
}

/// The positions of the inputs to link for `device`: of each source file, the best suited.
pub fn serving(device: &Device, inputs: &[Input]) -> Result<Vec<usize>> {
    let (family, kind, flag) = match device.family() {
        Family::Nvidia => (Family::Nvidia, "NVPTX", device.name.as_str()),
        Family::Amd => (Family::Amd, "AMDGCN", device.name.as_str()),
        _ => (Family::Spirv, "SPIR", device.runtime_target()),
    };
    let cure = format!("compile with icpx -fsycl -fsycl-targets={flag}");
    let mut sources = IndexMap::<_, Vec<_>>::new();
    for (position, input) in inputs.iter().enumerate().filter(|(_, it)| it.family() == family) {
        sources.entry(&input.origin).or_default().push((position, input, input.rank(device)));
    }
    ensure!(
        !sources.is_empty(),
        "no input is {kind} code; {cure} -fsycl-device-only, and add that file"
    );

    let mut chosen = Vec::new();
    for forms in sources.values() {
        let ranked = forms.iter().filter_map(|(_, input, rank)| Some((rank.as_ref().ok()?, input)));
        let Some((_, best)) = ranked.max_by_key(|&(rank, _)| rank) else {
            let (_, input, reason) = &forms[0];
            bail!("{} {}; {cure} instead", input.name, reason.clone().err().unwrap_or_default());
        };
        // One source file may be compiled several times with different macros.
        let is_alike =
            |it: &Input| (&it.architecture, &it.processor) == (&best.architecture, &best.processor);
        let alike = forms.iter().filter(|(_, input, rank)| rank.is_ok() && is_alike(input));
        chosen.extend(alike.map(|(position, ..)| *position));
    }
    chosen.sort_unstable();
    Ok(chosen)
}
