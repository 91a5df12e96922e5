//! `llvm-spirv`, which translates bitcode to SPIR-V.

use std::ffi::OsString;

use super::request::{InputFormat, RequestBuilder};
use super::{BackEnd, Request, whole};
use crate::{Action, Argument, CommandLine, Folder, Runner, Slot, Tool};

const EXTENSIONS_FLAG: &str = "-spirv-ext=-all";
/// Those that DPC++'s driver allows.
const EXTENSIONS: [(&str, &str); 3] = [
    ("EXT", "shader_atomic_float_add shader_atomic_float_min_max shader_atomic_float16_add"),
    (
        "KHR",
        "bit_instructions cooperative_matrix expect_assume float_controls linkonce_odr \
         no_integer_wrap_decoration non_semantic_info shader_clock uniform_group_instructions",
    ),
    (
        "INTEL",
        "arbitrary_precision_fixed_point arbitrary_precision_floating_point \
         arbitrary_precision_integers arithmetic_fence bfloat16_conversion bindless_images \
         blocking_pipes cache_controls device_side_avc_motion_estimation fast_composite \
         float_controls2 fp_fast_math_mode fpga_argument_interfaces fpga_buffer_location \
         fpga_invocation_pipelining_attributes fpga_latency_control fpga_loop_controls fpga_reg \
         function_pointers global_variable_decorations hw_thread_queries inline_assembly int4 \
         io_pipes joint_matrix kernel_attributes long_composites masked_gather_scatter \
         media_block_io memory_access_aliasing optnone subgroups task_sequence \
         tensor_float32_conversion unstructured_loop_controls variable_length_array vector_compute",
    ),
];
/// Calls that state how exact a floating-point function must be.
pub const ACCURACY_INTRINSICS: &str = "llvm.fpbuiltin";

pub(super) struct LlvmSpirv;

impl BackEnd for LlvmSpirv {
    fn name(&self) -> &'static str {
        "llvm-spirv"
    }

    fn input_name(&self) -> &'static str {
        "image.bc"
    }

    /// The driver repeats a flag, and lists the extensions in no order.
    fn normalize(&self, arguments: Vec<Argument>) -> Vec<Argument> {
        let is_option = |argument: &Argument| {
            argument.as_text().is_some_and(|text| text.starts_with("-spirv-"))
        };
        let (mut options, rest): (Vec<_>, Vec<_>) = arguments.iter().cloned().partition(is_option);
        if rest != Argument::line("-o {output} {input}") {
            return arguments;
        }
        // The sort is stable, so the later of two values still wins.
        options.sort_by_key(|option| option.as_text()?.split('=').next().map(str::to_owned));
        options.dedup();
        let sorted = |option: Argument| {
            let list = option.as_text().and_then(|text| text.strip_prefix(EXTENSIONS_FLAG));
            let mut items: Vec<_> = list.unwrap_or_default().split(',').collect();
            if items.len() < 2
                || !items[0].is_empty()
                || items.iter().any(|item| item.starts_with('-'))
            {
                return option;
            }
            items.sort();
            items.dedup();
            Argument::text(format!("{EXTENSIONS_FLAG}{}", items.join(",")))
        };
        let start = Argument::line("-o {output}").into_iter();
        start
            .chain(options.into_iter().map(sorted))
            .chain([Argument::file(Slot::Input(0))])
            .collect()
    }

    fn recognise(&self, words: &[OsString]) -> Option<Request> {
        let line = RequestBuilder::llvm_style(words, |flag| flag.starts_with("spirv-"))?;
        line.finish(InputFormat { magic: whole::BITCODE_MAGIC, side_files: &[] })
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::SPIRV_MAGIC])
    }
}

/// The driver's command line, with the extensions that this release of the tool knows. Only the
/// CPU's back end reads the [`ACCURACY_INTRINSICS`] in SPIR-V.
pub fn command(runner: &Runner, tool: Tool, keeps_accuracy: bool) -> CommandLine {
    let named = |(vendor, names): (&'static str, &'static str)| {
        names.split(' ').map(move |name| format!("SPV_{vendor}_{name}"))
    };
    let mut extensions: Vec<_> = EXTENSIONS.into_iter().flat_map(named).collect();
    let mut intrinsics = "llvm.genx.".to_owned();
    if keeps_accuracy {
        extensions.push("SPV_INTEL_fp_max_error".into());
        intrinsics.extend([",", ACCURACY_INTRINSICS]);
    }
    let line = format!(
        "-o {{output}} -spirv-max-version=1.5 -spirv-debug-info-version=nonsemantic-shader-200 \
         -spirv-allow-unknown-intrinsics={intrinsics} {} {{input}}",
        known_extensions_flag(runner, &tool, extensions)
    );
    CommandLine::new(tool, Argument::line(&line), Folder::Empty)
}

/// The tool names one unknown extension at a time, before it looks at its input.
fn known_extensions_flag(runner: &Runner, tool: &Tool, mut extensions: Vec<String>) -> String {
    let flag = |extensions: &[String]| format!("{EXTENSIONS_FLAG},+{}", extensions.join(",+"));
    let all = flag(&extensions);
    let question = CommandLine::new(tool.clone(), vec![Argument::text(&all)], Folder::Empty);
    let known = runner.learn(&question, || {
        loop {
            let answer = runner.ask(tool, &[&flag(&extensions)])?;
            let unknown = answer.split_once("Unknown extension '").map_or("", |halves| halves.1);
            match extensions
                .iter()
                .position(|extension| unknown.split('\'').next() == Some(extension))
            {
                Some(at) => extensions.remove(at),
                // Any other complaint is a failure, which says nothing of the extensions.
                None => return answer.contains("bitcode").then(|| flag(&extensions)),
            };
        }
    });
    known.unwrap_or_else(|| flag(&extensions))
}
