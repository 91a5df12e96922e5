//! How `llvm-spirv` is run: with the extensions that DPC++'s driver allows, as far as the release
//! at hand knows them.

use std::collections::BTreeSet;

use super::workshop::Step;
use crate::cache::{Argument, Slot, Tool};

const EXTENSIONS_FLAG: &str = "-spirv-ext=-all";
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

/// Only the CPU's back end reads the [`ACCURACY_INTRINSICS`] in SPIR-V.
pub fn step(tool: Tool, keeps_accuracy: bool) -> Step {
    let mut extensions = EXTENSIONS_FLAG.to_owned();
    for (vendor, names) in EXTENSIONS {
        extensions.extend(names.split(' ').map(|name| format!(",+SPV_{vendor}_{name}")));
    }
    let mut intrinsics = "-spirv-allow-unknown-intrinsics=llvm.genx.".to_owned();
    if keeps_accuracy {
        extensions.push_str(",+SPV_INTEL_fp_max_error");
        intrinsics.extend([",", ACCURACY_INTRINSICS]);
    }
    let debug_info = "-spirv-debug-info-version=nonsemantic-shader-200";
    let flags = ["-spirv-max-version=1.5", debug_info, &intrinsics, &extensions, "-o"];
    let mut arguments = flags.map(Argument::text).to_vec();
    arguments.extend([Slot::Output, Slot::Input(0)].map(Argument::file));
    Step::new(tool, arguments, &["image.bc"], "image.spv")
}

/// The extension that a failed run complained of.
pub fn unknown_extension(messages: &str) -> Option<String> {
    Some(messages.split_once("Unknown extension '")?.1.split_once('\'')?.0.to_owned())
}

pub fn without_extensions(arguments: &[Argument], unknown: &BTreeSet<String>) -> Vec<Argument> {
    let is_known = |item: &&str| !unknown.contains(item.trim_start_matches('+'));
    let trim = |argument: &Argument| match argument.as_text() {
        Some(list) if list.starts_with(EXTENSIONS_FLAG) => {
            Argument::text(list.split(',').filter(is_known).collect::<Vec<_>>().join(","))
        }
        _ => argument.clone(),
    };
    arguments.iter().map(trim).collect()
}
