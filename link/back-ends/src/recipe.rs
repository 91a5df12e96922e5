//! The command lines that take an image from LLVM IR to a device's code, where no compiler driver
//! gives them.

use anyhow::{Result, bail};
use fatlink_device_config::{Architecture, Device, Family};
use fatlink_image_format::names::{AUTOMATIC_REGISTERS, REGISTER_MODE};

use crate::tools::{self, llvm_spirv, ocloc};
use crate::{ActionId, Argument, CommandLine, Folder, Graph, Input, Kind, Runner, Slot, Toolchain};

/// What the back ends have to know of the code itself. The driver has it from its command line.
#[derive(Clone)]
pub struct CodeTraits {
    /// LLVM's feature for the PTX version that the front end assumed, such as `+ptx87`.
    pub ptx_version: Option<String>,
    /// The N of `-ON`.
    pub level: u8,
    pub has_debug_info: bool,
    pub is_sycl: bool,
    /// It calls the [`llvm_spirv::ACCURACY_INTRINSICS`].
    pub states_accuracy: bool,
    pub precise_div_sqrt: bool,
}

#[derive(Clone)]
pub struct Recipe {
    /// Each reads the output of the one before, or with two inputs those of the last two.
    pub commands: Vec<CommandLine>,
}

impl CodeTraits {
    /// For the compiler that SPIR-V meets at run time. The runtime takes the level from each
    /// image's properties.
    pub fn jit_options(&self) -> String {
        chosen([
            (self.has_debug_info, "-g"),
            (self.is_sycl, &format!("{REGISTER_MODE}pvc:{AUTOMATIC_REGISTERS}")),
            (self.precise_div_sqrt, "-foffload-fp32-prec-div -foffload-fp32-prec-sqrt"),
        ])
    }

    /// For the OpenCL compiler behind `ocloc` or `opencl-aot`.
    fn build_options(&self, device: &Device, own_words: &[String]) -> String {
        let sets_registers =
            own_words.iter().any(|word| word.contains("GRF") || word.contains("register-file"));
        let is_pvc = device.ocloc_device() == Some("pvc");
        let is_gpu = device.family() == Family::IntelGpu;
        chosen([
            (self.has_debug_info, "-g"),
            (self.level == 0, "-cl-opt-disable"),
            (self.precise_div_sqrt && is_gpu, "-ze-fp32-correctly-rounded-divide-sqrt"),
            (self.is_sycl && is_pvc && !sets_registers, AUTOMATIC_REGISTERS),
        ])
    }
}

fn chosen<const N: usize>(options: [(bool, &str); N]) -> String {
    Vec::from_iter(options.into_iter().filter(|option| option.0).map(|option| option.1)).join(" ")
}

impl Recipe {
    pub fn new(
        device: &Device,
        traits: &CodeTraits,
        toolchain: &Toolchain,
        runner: &Runner,
    ) -> Result<Self> {
        let (level, own_words) = (traits.level, device.toolchain_words()?);
        let standard = |kind, arguments| {
            anyhow::Ok(CommandLine::new(toolchain.tool(kind)?, arguments, Folder::Empty))
        };
        let configured = |usual: Kind, arguments| {
            let options = traits.build_options(device, &own_words);
            let arguments = with_own_words(usual, arguments, own_words.clone(), &options)?;
            configured(device, usual, arguments, toolchain)
        };
        let translate = || {
            let keeps_accuracy = traits.states_accuracy && device.family() == Family::Cpu;
            anyhow::Ok(llvm_spirv::command(
                runner,
                toolchain.tool(Kind::LlvmSpirv)?,
                keeps_accuracy,
            ))
        };

        let commands = match &device.architecture {
            Architecture::Generic(Family::Spirv) if device.aot_toolchain.is_none() => {
                vec![translate()?]
            }
            Architecture::Generic(Family::Spirv) => {
                vec![translate()?, configured(Kind::UsersOwn, tools::users_own_arguments())?]
            }
            Architecture::Generic(Family::IntelGpu) | Architecture::IntelGpu => {
                let named = device.aot_toolchain.as_deref().map(|tool| Kind::of(tool.as_ref()));
                if own_words.is_empty() && named == Some(Kind::Ocloc) {
                    bail!("it names no GPU; use a target such as intel_gpu_pvc");
                }
                let translate = translate()?;
                vec![translate, configured(Kind::Ocloc, ocloc::arguments())?.settled(runner)]
            }
            Architecture::Generic(Family::Cpu) | Architecture::Cpu(_) => {
                let set = match &device.architecture {
                    Architecture::Cpu(Some(set)) => Some(set.to_string()),
                    _ => None,
                };
                let arguments = tools::opencl_aot_arguments(set.as_deref(), &own_words);
                vec![translate()?, configured(Kind::OpenclAot, arguments)?]
            }
            Architecture::Nvidia(gpu) => vec![
                standard(Kind::Clang, tools::to_ptx(gpu, traits.ptx_version.as_deref(), level))?,
                configured(Kind::Ptxas, tools::ptxas_arguments(gpu, level, traits.has_debug_info))?,
                standard(Kind::Fatbinary, tools::fatbinary_arguments(gpu))?,
            ],
            Architecture::Amd(processor) => vec![
                standard(Kind::Clang, tools::to_amd_bitcode(processor, level))?,
                configured(Kind::Lld, tools::lld_arguments(processor, level))?,
                standard(Kind::OffloadBundler, tools::bundler_arguments(processor))?,
            ],
            Architecture::Generic(Family::Nvidia | Family::Amd) => {
                bail!("it names no GPU; use a target such as nvidia_gpu_sm_86 or amd_gpu_gfx90a")
            }
            Architecture::Generic(Family::NativeCpu) => {
                bail!("its kernels are part of the host program; link them with icpx")
            }
        };
        Ok(Self { commands })
    }

    /// The one command that compiles SPIR-V or PTX for `device` as its driver would, with that
    /// driver's `options`. Intel GPU code gets no copy of the SPIR-V.
    pub fn native(device: &Device, options: &str, toolchain: &Toolchain) -> Result<CommandLine> {
        let mut own_words = device.toolchain_words()?;
        let (usual, arguments, build_options) = match &device.architecture {
            Architecture::IntelGpu => {
                // A live GPU may be of another stepping than its name stands for.
                if let ([own], Some(usual)) = (&device.ip_versions[..], device.built_for())
                    && !device.accepts_binary(usual)
                    && let Some(name) =
                        own_words.iter_mut().skip_while(|word| *word != "-device").nth(1)
                {
                    *name = own.to_string();
                }
                let arguments = [ocloc::arguments(), Argument::line("-exclude_ir")].concat();
                (Kind::Ocloc, arguments, options)
            }
            Architecture::Cpu(set) => {
                let set = set.map(|set| set.to_string());
                (Kind::OpenclAot, tools::opencl_aot_arguments(set.as_deref(), &own_words), options)
            }
            Architecture::Nvidia(gpu) => {
                let mut arguments = Vec::from_iter(options.split_whitespace().map(Argument::text));
                arguments.extend(Argument::line(&format!(
                    "--gpu-name {gpu} --output-file {{output}} {{input}}"
                )));
                (Kind::Ptxas, arguments, "")
            }
            _ => bail!("no back end compiles SPIR-V or PTX for it"),
        };
        configured(
            device,
            usual,
            with_own_words(usual, arguments, own_words, build_options)?,
            toolchain,
        )
    }

    /// Adds the actions for one image, and returns them in order.
    pub fn apply(
        &self,
        bitcode: impl Into<Input>,
        label: &str,
        graph: &mut Graph,
    ) -> Vec<ActionId> {
        let mut files = vec![bitcode.into()];
        let add = |command: &CommandLine| {
            let is_second =
                |argument: &Argument| matches!(argument, Argument::File(_, Slot::Input(1)));
            let count = if command.arguments.iter().any(is_second) { 2 } else { 1 };
            let action = graph.add(command, files[files.len() - count..].to_vec(), label);
            files.push(action.into());
            action
        };
        self.commands.iter().map(add).collect()
    }
}

/// With the device's own tool in place of the `usual` one, if it names one.
fn configured(
    device: &Device,
    usual: Kind,
    arguments: Vec<Argument>,
    toolchain: &Toolchain,
) -> Result<CommandLine> {
    let tool = toolchain.named(device.aot_toolchain.as_deref().unwrap_or(usual.name()))?;
    let input_name = usual.back_end().input_name().to_owned();
    Ok(CommandLine { input_name, ..CommandLine::new(tool, arguments, Folder::Empty) })
}

/// Applies `aot-toolchain-options`. Words that name the input are the whole command line; any
/// others follow the `standard` ones.
fn with_own_words(
    usual: Kind,
    mut standard: Vec<Argument>,
    mut words: Vec<String>,
    build_options: &str,
) -> Result<Vec<Argument>> {
    let count = |name| words.iter().map(|word| word.matches(name).count()).sum::<usize>();
    if count("{second}") > 0 || count("{input}") != count("{output}") {
        bail!("its aot-toolchain-options must name both {{input}} and {{output}}, or neither");
    }
    if count("{input}") > 0 {
        standard.clear();
    } else if !build_options.is_empty() {
        usual.back_end().add_build_options(&mut words, build_options);
    }
    standard.extend(words.iter().map(|word| Argument::from_pattern(word)));
    Ok(standard)
}
