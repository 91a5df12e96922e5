//! The steps that take an image from LLVM IR to a target's code.

use std::path::Path;

use anyhow::{Context, Result, bail};
use fatlink_device_config::{Architecture, Device, Family};
use fatlink_image_format::names::{AUTOMATIC_REGISTERS, REGISTER_MODE};

use super::graph::{Graph, RunId, Source};
use super::inputs::{Input, is_native, mentions};
use super::toolchain::Toolchain;
use super::translator::{self, ACCURACY_INTRINSICS};
use super::workshop::Step;
use crate::cache::{Argument, Slot};

const LINE_INFO: &str = "-lineinfo";

pub struct Recipe {
    /// Each reads the output of the one before, or with two inputs those of the last two.
    steps: Vec<Step>,
    /// For the compiler that SPIR-V meets at run time.
    pub jit_options: String,
}

/// What the back ends have to know of the code itself. The driver has it from its command line.
pub struct Traits<'a> {
    /// LLVM's feature for the PTX version that the front end assumed, such as `+ptx87`.
    ptx_version: Option<&'a str>,
    level: u8,
    has_debug_info: bool,
    is_sycl: bool,
    states_accuracy: bool,
    precise_div_sqrt: bool,
}

impl<'a> Traits<'a> {
    pub fn of(inputs: &[&'a Input], precise_div_sqrt: bool) -> Self {
        let inputs = || inputs.iter();
        Self {
            ptx_version: inputs().filter_map(|it| it.ptx_version.as_deref()).max(),
            // Among optimized code, that of `-O0` is marked function by function.
            level: inputs().filter_map(|it| it.level).max().unwrap_or(2).min(3),
            has_debug_info: inputs().any(|it| it.has_debug_info),
            is_sycl: inputs().any(|it| it.is_sycl()),
            states_accuracy: inputs().any(|it| mentions(&it.bitcode, ACCURACY_INTRINSICS)),
            precise_div_sqrt,
        }
    }

    /// For the OpenCL compiler behind `ocloc` or `opencl-aot`.
    fn build_options(&self, device: &Device) -> String {
        let own = device.aot_toolchain_options.as_deref().unwrap_or_default();
        let sets_registers = own.contains("GRF") || own.contains("register-file");
        let is_pvc = device.ocloc_device() == Some("pvc");
        let is_gpu = device.family() == Family::IntelGpu;
        chosen([
            (self.has_debug_info, "-g"),
            (self.level == 0, "-cl-opt-disable"),
            (self.precise_div_sqrt && is_gpu, "-ze-fp32-correctly-rounded-divide-sqrt"),
            (self.is_sycl && is_pvc && !sets_registers, AUTOMATIC_REGISTERS),
        ])
    }

    /// The runtime takes the level from each image's properties.
    fn jit_options(&self) -> String {
        chosen([
            (self.has_debug_info, "-g"),
            (self.is_sycl, &format!("{REGISTER_MODE}pvc:{AUTOMATIC_REGISTERS}")),
            (self.precise_div_sqrt, "-foffload-fp32-prec-div -foffload-fp32-prec-sqrt"),
        ])
    }
}

fn chosen<const N: usize>(options: [(bool, &str); N]) -> String {
    Vec::from_iter(options.into_iter().filter(|it| it.0).map(|it| it.1)).join(" ")
}

impl Recipe {
    pub fn new(device: &Device, traits: &Traits, toolchain: &Toolchain) -> Result<Self> {
        let step = |tool: &str, line: &str, inputs: &[&str], output: &str| {
            let arguments = line.split(' ').map(argument).collect();
            anyhow::Ok(Step::new(toolchain.tool(tool)?, arguments, inputs, output))
        };
        let configured = |default_tool, line, input| {
            configured_step(
                device,
                toolchain,
                default_tool,
                line,
                input,
                &traits.build_options(device),
            )
        };
        let translate = || {
            let keeps_accuracy = traits.states_accuracy && device.family() == Family::Cpu;
            anyhow::Ok(translator::step(toolchain.tool("llvm-spirv")?, keeps_accuracy))
        };
        let level = traits.level;
        let compile = format!(
            "-O{level}{} -fsycl-is-device -fgpu-rdc -faltmathlib=LibDeviceIMFAltMathLibrary \
             -o {{output}} -x ir {{input}}",
            if level >= 2 { " -vectorize-loops -vectorize-slp" } else { "" }
        );

        let steps = match &device.architecture {
            Architecture::Generic(Family::Spirv) if device.aot_toolchain.is_none() => {
                vec![translate()?]
            }
            Architecture::Generic(Family::Spirv) => {
                vec![translate()?, configured("", "{input} -o {output}", "image.spv")?]
            }
            Architecture::Generic(Family::IntelGpu) | Architecture::IntelGpu => {
                if device.aot_toolchain_options.is_none() && tool_name(device) == Some("ocloc") {
                    bail!("it names no GPU; use a target such as intel_gpu_pvc");
                }
                let line = "-output {output} -file {input} -output_no_suffix -spirv_input";
                vec![translate()?, configured("ocloc", line, "image.spv")?]
            }
            Architecture::Generic(Family::Cpu) | Architecture::Cpu(_) => {
                let mut line = "-o={output} --device=cpu {input}".to_owned();
                if let Architecture::Cpu(Some(set)) = device.architecture
                    && !device.aot_toolchain_options.iter().any(|it| it.contains("-march"))
                {
                    line += &format!(" -march={set}");
                }
                vec![translate()?, configured("opencl-aot", &line, "image.spv")?]
            }
            Architecture::Nvidia(sm) => {
                let version = traits.ptx_version.map(|it| format!(" -target-feature {it}"));
                let to_ptx = format!(
                    "-cc1 -triple nvptx64-nvidia-cuda -target-cpu {sm}{} -S \
                     -fno-dwarf-directory-asm -mllvm -enable-memcpyopt-without-libcalls {compile}",
                    version.unwrap_or_default()
                );
                let assemble = format!(
                    "-m64 -O{level}{} --gpu-name {sm} --output-file {{output}} {{input}}",
                    if traits.has_debug_info { format!(" {LINE_INFO}") } else { String::new() }
                );
                let number = sm.to_string().replace("sm_", "");
                let pack = format!(
                    "-64 --create {{output}} --image3=kind=ptx,sm={number},file={{input}} \
                     --image3=kind=elf,sm={number},file={{second}}"
                );
                vec![
                    step("clang", &to_ptx, &["image.bc"], "image.ptx")?,
                    configured("ptxas", &assemble, "image.ptx")?,
                    step("fatbinary", &pack, &["image.ptx", "image.cubin"], "image.fatbin")?,
                ]
            }
            Architecture::Amd(processor) => {
                let optimize = format!(
                    "-cc1 -triple amdgcn-amd-amdhsa -target-cpu {processor} -emit-llvm-bc {compile}"
                );
                let link = format!(
                    "-flavor gnu -m elf64_amdgpu --no-undefined -shared \
                     -plugin-opt=-amdgpu-internalize-symbols -plugin-opt=mcpu={processor} \
                     -plugin-opt=O{level} -o {{output}} {{input}}"
                );
                let pack = format!(
                    "-type=o -bundle-align=4096 \
                     -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{processor} \
                     -input=/dev/null -input={{input}} -output={{output}}"
                );
                vec![
                    step("clang", &optimize, &["image.bc"], "image.o")?,
                    configured("lld", &link, "image.o")?,
                    step("clang-offload-bundler", &pack, &["image.hsaco"], "image.hipfb")?,
                ]
            }
            Architecture::Generic(Family::Nvidia | Family::Amd) => {
                bail!("it names no GPU; use a target such as nvidia_gpu_sm_86 or amd_gpu_gfx90a")
            }
            Architecture::Generic(Family::NativeCpu) => {
                bail!("its kernels are part of the host program; link them with icpx")
            }
        };
        let jit_options = if is_native(device) { String::new() } else { traits.jit_options() };
        Ok(Self { steps, jit_options })
    }

    /// Adds the runs for one image, and returns them in order.
    pub fn apply<'a>(&'a self, bitcode: &'a [u8], graph: &mut Graph<'a>) -> Vec<RunId> {
        let mut made = vec![Source::Bytes(bitcode)];
        let add = |step: &'a Step| {
            let run = graph.add(step, made[made.len() - step.names.inputs.len()..].to_vec());
            made.push(Source::OutputOf(run));
            run
        };
        self.steps.iter().map(add).collect()
    }
}

/// `ptxas` refuses to optimize an image with full debug info, which only its PTX reveals.
pub fn suited_to(input: &[u8], mut arguments: Vec<Argument>) -> Vec<Argument> {
    let is_for_debugger = |line: &[u8]| line.starts_with(b".target") && line.ends_with(b"debug");
    if let Some(at) = arguments.iter().position(|it| it.as_text() == Some(LINE_INFO))
        && input.split(|&byte| byte == b'\n').any(is_for_debugger)
    {
        let flags = ["-g", "--dont-merge-basicblocks", "--return-at-end"];
        arguments.splice(at..=at, flags.map(Argument::text));
        arguments.retain(|it| !matches!(it.as_text(), Some("-O0" | "-O1" | "-O2" | "-O3")));
    }
    arguments
}

fn tool_name(device: &Device) -> Option<&str> {
    Path::new(device.aot_toolchain.as_deref()?).file_name()?.to_str()
}

/// The step that `aot-toolchain` and `aot-toolchain-options` describe. Options that name the
/// input are the whole command line; any others follow `line`.
fn configured_step(
    device: &Device,
    toolchain: &Toolchain,
    default_tool: &str,
    line: &str,
    input: &str,
    build_options: &str,
) -> Result<Step> {
    let options = device.aot_toolchain_options.as_deref().unwrap_or_default();
    let mut words =
        shlex::split(options).context("its aot-toolchain-options have an open quote")?;
    if options.contains("{second}")
        || options.matches("{input}").count() != options.matches("{output}").count()
    {
        bail!("its aot-toolchain-options must name both {{input}} and {{output}}, or neither");
    }
    let is_whole = options.contains("{input}");
    match (default_tool, words.iter().rposition(|word| word == "-options")) {
        _ if is_whole || build_options.is_empty() => {}
        // Only the last `-options` counts.
        ("ocloc", Some(at)) if at + 1 < words.len() => {
            words[at + 1].insert_str(0, &format!("{build_options} "));
        }
        ("ocloc", _) => words.extend(["-options".into(), build_options.into()]),
        ("opencl-aot", _) => words.insert(0, format!("--bo={build_options}")),
        _ => {}
    }
    let standard = line.split(' ').filter(|_| !is_whole);
    let arguments = standard.chain(words.iter().map(String::as_str)).map(argument).collect();
    let tool = toolchain.tool(device.aot_toolchain.as_deref().unwrap_or(default_tool))?;
    Ok(Step::new(tool, arguments, &[input], "image.out"))
}

/// A word may end in the name of one of the step's files.
fn argument(word: &str) -> Argument {
    let slots =
        [("{output}", Slot::Output), ("{input}", Slot::Input(0)), ("{second}", Slot::Input(1))];
    let file = |(name, slot)| Some(Argument::File(word.strip_suffix(name)?.to_owned(), slot));
    slots.into_iter().find_map(file).unwrap_or_else(|| Argument::text(word))
}
