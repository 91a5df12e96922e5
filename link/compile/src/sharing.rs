//! When one target's device pass gives what another's would.
//!
//! The jobs must differ in nothing but the target, and see the same text. The triple then changes
//! only its own record, except for a kernel that takes a `kernel_handler`, and for `private_alloca`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use fatlink_bitcode::{Module, Target, retarget};
use fatlink_device_link::driver::Job;
use memchr::memmem;

use crate::plan::{COMMAND_LINE, set_value, value};
use crate::text::{TARGET_MACRO, names_architecture};
use crate::{Compile, flags};

const INTEL_TRIPLES: [&str; 3] = ["spir64", "spir64_gen", "spir64_x86_64"];
/// In the integration header, the argument behind a `kernel_handler`. For `spir64` alone, the
/// kernel does not read it.
const HANDLER_ARGUMENT: &[u8] = b"kind_specialization_constants_buffer";

/// Why a target has a pass of its own. It reads on from "as".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("sharing has not been tried with this compiler")]
    OtherCompiler,
    #[error("no earlier target of Intel's has the same flags")]
    OtherFlags,
    #[error("{0} may depend on the triple")]
    UntriedFlag(String),
    #[error("its source could not be preprocessed")]
    NotPreprocessed,
    #[error("its preprocessed source differs, or declares private_alloca")]
    OtherText,
    #[error("the source asks for the device's architecture")]
    AsksForArchitecture,
    #[error("a pragma may depend on the target")]
    PragmaMayNameTarget,
    #[error("a kernel takes a kernel_handler, whose code depends on the triple")]
    KernelHandler,
    #[error("the code records a place in a header, whose number depends on the target's macros")]
    PlaceInHeader,
    #[error("a diagnostic names the triple")]
    MessageNamesTriple,
    #[error("{0}")]
    Bitcode(String),
}

/// What a device pass wrote.
pub struct Written<'a> {
    pub bitcode: &'a [u8],
    pub header: &'a [u8],
    pub messages: &'a [u8],
}

/// Such as `intel_gpu_pvc` or `spir64`.
pub fn target_name(pass: &Job) -> String {
    let define = format!("-D{TARGET_MACRO}");
    let named = pass.values(&define).next().map(|name| name.to_string_lossy().to_lowercase());
    match named.filter(|name| name.contains("_gpu_")) {
        Some(name) => name.trim_end_matches('_').to_owned(),
        None => architecture(pass).to_owned(),
    }
}

/// What the flags alone say about the passes `donor` and `taker`.
pub fn compare_jobs(compile: &Compile, donor: usize, taker: usize) -> Result<(), Obstacle> {
    let (donor, taker) = (&compile.devices[donor], &compile.devices[taker]);
    let are_intels = [donor, taker].iter().all(|pass| INTEL_TRIPLES.contains(&architecture(pass)));
    if !compile.is_release_tried {
        return Err(Obstacle::OtherCompiler);
    }
    if !are_intels || without_target(donor) != without_target(taker) {
        return Err(Obstacle::OtherFlags);
    }
    match flags::untried_across_triples(donor) {
        Some(flag) if triple(donor) != triple(taker) => Err(Obstacle::UntriedFlag(flag.into())),
        _ => Ok(()),
    }
}

/// The bitcode of `taker`, which has the flags and the text of `donor`.
pub fn derive(donor: &Job, taker: &Job, written: &Written) -> Result<Vec<u8>, Obstacle> {
    // A flag such as -fkeep-static-consts keeps what no code names.
    if names_architecture(written.bitcode) {
        return Err(Obstacle::AsksForArchitecture);
    }
    if triple(donor) != triple(taker) {
        if memmem::find(written.header, HANDLER_ARGUMENT).is_some() {
            return Err(Obstacle::KernelHandler);
        }
        if memmem::find(written.messages, b"spir64").is_some() {
            return Err(Obstacle::MessageNamesTriple);
        }
    }
    let unreadable = |error: fatlink_bitcode::Error| Obstacle::Bitcode(error.to_string());
    if (triple(donor), macro_bytes(donor)) != (triple(taker), macro_bytes(taker))
        && may_record_place_in_header(&Module::parse(written.bitcode).map_err(unreadable)?, donor)
    {
        return Err(Obstacle::PlaceInHeader);
    }
    retarget(written.bitcode, target(donor), target(taker)).map_err(unreadable)
}

fn macro_bytes(pass: &Job) -> usize {
    pass.values(&format!("-D{TARGET_MACRO}")).map(|name| name.len()).sum()
}

/// `!srcloc` is an offset into all the text that the compiler has read: the source file, then the
/// macros that it predefines, then the headers. Inline assembly has one, and before DPC++ 2025.3
/// so has each function.
fn may_record_place_in_header(module: &Module, pass: &Job) -> bool {
    let Some(kind) = module.metadata_kind("srcloc") else { return false };
    let source = pass.arguments.last().and_then(|name| std::fs::metadata(name).ok());
    let in_source = 0..=source.map_or(0, |source| source.len() as i64);
    let nodes = module.symbols().filter_map(|symbol| module.attachment(symbol, kind));
    let mut places = nodes.filter_map(|node| module.metadata_integer(*module.tuple(node).first()?));
    module.has_inline_assembly() || places.any(|place| !in_source.contains(&place))
}

pub fn triple(pass: &Job) -> &str {
    value(pass, "-triple").and_then(|triple| triple.to_str()).unwrap_or_default()
}

fn architecture(pass: &Job) -> &str {
    triple(pass).trim_end_matches("-unknown-unknown")
}

fn target(pass: &Job) -> Target<'_> {
    let has_debug_info = pass.values("-debug-info-kind=").next().is_some();
    let command_line = if has_debug_info { value(pass, COMMAND_LINE) } else { None };
    Target { triple: triple(pass), command_line: command_line.unwrap_or_default().as_bytes() }
}

fn without_target(pass: &Job) -> Job {
    let (mut job, define) = (pass.clone(), format!("-D{TARGET_MACRO}"));
    ["-triple", "-o", COMMAND_LINE].into_iter().for_each(|flag| set_value(&mut job, flag, ""));
    job.arguments.retain(|word: &OsString| !word.as_bytes().starts_with(define.as_bytes()));
    job
}
