//! The flags whose meaning a link keeps, of the driver and of the tools that fatlink does not run.
//! Any other flag of such a tool might change what it writes, so the stock tools get the link.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::job::Job;
use super::plan::NotUnderstood;
use crate::flags::syntax::{Request, Syntax};
use crate::flags::{post_link, wrap};

/// With these the driver runs no job.
const ONLY_PRINTS: &str = "-### -# -dryrun -fdriver-only --help --version";
const VERBOSE: &str = "-v --verbose -#x --wrapper-verbose";
/// The driver acts on these itself, or its jobs do not show all that they mean. Values may follow.
const DRIVERS_OWN: [(&str, &str); 2] = [
    (
        "-save-temps --save-temps -fsycl-dump-device-code -save-offload-code",
        "asks for the stock tools' files",
    ),
    (
        "-time -MJ -fproc-stat-report -gen-cdb-fragment-path -gen-reproducer",
        "asks the driver about its own jobs",
    ),
];
/// By tool. A flag that ends in `=` takes any value.
const OF_TOOLS: [(&str, &str); 5] = [
    (
        "clang-offload-bundler",
        "-type=o -type=aoo -targets= -input= -output= -unbundle -allow-missing-bundles \
         -base-temp-dir= -verbose",
    ),
    ("clang-offload-deps", "-targets= -outputs="),
    ("llvm-link", "-o -only-needed --only-needed --suppress-warnings"),
    (
        "llvm-foreach",
        "--in-file-list= --in-replace= --out-file-list= --out-replace= --out-ext= --out-dir= --jobs=",
    ),
    ("file-table-tform", "-o -extract=Code -drop_titles -replace=Code,Code"),
];
/// For the compile of the wrapper's module, which fatlink writes as an object at once.
const FAR_CODE: &str = "-mcmodel=large --code-model=large -code-model=large";

fn first_of<'a>(job: &Job, list: &'a str) -> Option<&'a str> {
    list.split(' ').find(|flag| job.has(flag))
}

pub fn only_prints(command: &Job) -> bool {
    first_of(command, ONLY_PRINTS).is_some()
}

pub fn is_verbose(command: &Job) -> bool {
    first_of(command, VERBOSE).is_some()
}

pub fn check_command(command: &Job) -> Result<(), NotUnderstood> {
    for (flags, meaning) in DRIVERS_OWN {
        if let Some(flag) = flags.split(' ').find(|flag| command.values(flag).next().is_some()) {
            return Err(NotUnderstood(format!("has {flag}, which {meaning}")));
        }
    }
    Ok(())
}

/// For a job that fatlink does in the tool's place.
pub fn check_tool(job: &Job) -> Result<(), NotUnderstood> {
    let Some((_, known)) = OF_TOOLS.iter().find(|(tool, _)| *tool == job.name()) else {
        return Ok(());
    };
    let is_known = |word: &OsStr| {
        known.split(' ').any(|flag| match flag.ends_with('=') {
            true => word.as_bytes().starts_with(flag.as_bytes()),
            false => word == flag,
        })
    };
    // What follows `--` is the command that `llvm-foreach` runs.
    let mut own = job.arguments.iter().take_while(|word| *word != "--");
    match own.find(|word| word.as_bytes().starts_with(b"-") && !is_known(word)) {
        Some(flag) => Err(job.unknown_flag(flag)),
        None => Ok(()),
    }
}

/// A relocatable link would keep the objects' device code, which a later link would take again.
pub fn check_host_link(job: &Job) -> Result<(), NotUnderstood> {
    let flag = first_of(job, "-r --relocatable");
    flag.map_or(Ok(()), |flag| Err(NotUnderstood(format!("is relocatable ({flag})"))))
}

pub fn check_wrapper_compile(job: &Job) -> Result<(), NotUnderstood> {
    first_of(job, FAR_CODE).map_or(Ok(()), |flag| Err(job.unknown_flag(flag)))
}

pub fn post_link_flags(job: &Job) -> Result<post_link::Flags, NotUnderstood> {
    let flags = parse(job, &post_link::SYNTAX)?.settle().map_err(|_| job.not_understood())?;
    let left_to_the_shim = [
        (flags.ir_only, "-ir-output-only"),
        (flags.as_text, "-S"),
        (flags.openmp, "-ompoffload-*"),
        (flags.out_dir.is_some(), "-out-dir"),
        (!flags.explain.is_empty(), "-explain"),
        (!flags.device_configs.is_empty(), "-device-config-file"),
    ];
    match left_to_the_shim.iter().find(|(is_given, _)| *is_given) {
        Some((_, flag)) => Err(job.unknown_flag(flag)),
        None => Ok(flags),
    }
}

pub fn wrap_flags(job: &Job) -> Result<wrap::Flags, NotUnderstood> {
    let flags = parse(job, &wrap::SYNTAX)?;
    match flags.host() {
        Ok(_) => Ok(flags),
        Err(cause) => Err(NotUnderstood(format!("needs the stock {}: {cause}", job.name()))),
    }
}

fn parse<S: Default>(job: &Job, syntax: &Syntax<S>) -> Result<S, NotUnderstood> {
    match syntax.parse(&job.arguments) {
        Ok(Request::Run(flags)) => Ok(flags),
        Ok(Request::Unknown(_, unknown)) => {
            let complaint = OsString::from(unknown.complaint.0);
            Err(job.unknown_flag(unknown.arguments.first().unwrap_or(&complaint)))
        }
        Ok(Request::Print(_)) | Err(_) => Err(job.not_understood()),
    }
}
