//! The steps that take an image from LLVM IR to a target's code.

use std::path::Path;

use anyhow::{Context, Result, bail};
use fatlink_device_config::{Architecture, Device, Family};

use super::graph::{Graph, RunId, Source};
use super::toolchain::Toolchain;
use super::translator;
use super::workshop::Step;
use crate::cache::{Argument, Slot};

/// Each step reads the output of the one before, or with two inputs those of the last two.
pub struct Recipe(Vec<Step>);

/// What the back ends have to know of the code itself.
#[derive(Default)]
pub struct Traits<'a> {
    /// LLVM's feature for the PTX version that the front end assumed, such as `+ptx87`.
    pub ptx_version: Option<&'a str>,
    pub states_accuracy: bool,
}

impl Recipe {
    pub fn new(device: &Device, traits: &Traits, toolchain: &Toolchain) -> Result<Self> {
        let step = |tool: &str, line: &str, inputs: &[&str], output: &str| {
            let arguments = line.split(' ').map(argument).collect();
            anyhow::Ok(Step::new(toolchain.tool(tool)?, arguments, inputs, output))
        };
        let configured = |default_tool, line, input| {
            configured_step(device, toolchain, default_tool, line, input)
        };
        let translate = || {
            let keeps_accuracy = traits.states_accuracy && device.family() == Family::Cpu;
            anyhow::Ok(translator::step(toolchain.tool("llvm-spirv")?, keeps_accuracy))
        };
        let compile = "-O2 -fsycl-is-device -fgpu-rdc -faltmathlib=LibDeviceIMFAltMathLibrary \
                       -o {output} -x ir {input}";

        Ok(Self(match &device.architecture {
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
                     -mllvm -enable-memcpyopt-without-libcalls {compile}",
                    version.unwrap_or_default()
                );
                let assemble =
                    format!("-m64 -O2 --gpu-name {sm} --output-file {{output}} {{input}}");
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
                     -plugin-opt=O2 -o {{output}} {{input}}"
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
        }))
    }

    /// Adds the runs for one image, and returns them in order.
    pub fn apply<'a>(&'a self, bitcode: &'a [u8], graph: &mut Graph<'a>) -> Vec<RunId> {
        let mut made = vec![Source::Bytes(bitcode)];
        let add = |step: &'a Step| {
            let run = graph.add(step, made[made.len() - step.names.inputs.len()..].to_vec());
            made.push(Source::OutputOf(run));
            run
        };
        self.0.iter().map(add).collect()
    }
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
) -> Result<Step> {
    let options = device.aot_toolchain_options.as_deref().unwrap_or_default();
    let words = shlex::split(options).context("its aot-toolchain-options have an open quote")?;
    if options.contains("{second}")
        || options.matches("{input}").count() != options.matches("{output}").count()
    {
        bail!("its aot-toolchain-options must name both {{input}} and {{output}}, or neither");
    }
    let standard = line.split(' ').filter(|_| !options.contains("{input}"));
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
