//! `fatlink post-link`, which also runs under the name `sycl-post-link`.

mod explain;
mod hand_over;
mod publish;
pub mod report;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use fatlink_device_config::DeviceConfig;
use fatlink_device_link::flags::post_link as flags;
use fatlink_device_link::flags::syntax::{self, Request};
use fatlink_image_format::Requirements;
use fatlink_post_link::{
    Bfloat16Library, Error, Options, Program, SplitImage, Target, argument_limits,
};

use crate::config::ConfigFiles;
use crate::{Outcome, console, files};
use flags::Flags;
pub use flags::SYNTAX;
use publish::{Piece, Publisher, Written};

pub fn post_link(arguments: Vec<OsString>, config: &ConfigFiles) -> Outcome {
    let flags = match SYNTAX.parse(&syntax::expand_response_files(&arguments)?)? {
        Request::Run(flags) => flags.settle()?,
        Request::Print(text) => return console::print(text).map(|()| ExitCode::SUCCESS),
    };
    let config = ConfigFiles { paths: [config.paths.as_slice(), &flags.device_configs].concat() };
    let input = files::read(flags.input())?;
    let (config, program) = std::thread::scope(|scope| {
        let config = scope.spawn(|| {
            let config = config.load();
            // Asking starts the pool, which is then ready for the first image.
            rayon::current_num_threads();
            config
        });
        let program = parse(&flags, &input);
        (config.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), program)
    });
    let config = config?;
    let linked = program.map_err(Into::into).and_then(|program| link(&flags, &config, program));
    let Err(error) = linked else { return Ok(ExitCode::SUCCESS) };
    match error.downcast::<Error>()? {
        Error::HandOver(reason) => hand_over::run(&flags, &config, &input, &reason),
        error => Err(error).with_context(|| flags.input().display().to_string()),
    }
}

/// One for each `-o`. A table without a target of its own gets the one that the module implies.
fn targets<'c>(
    flags: &Flags,
    config: &'c DeviceConfig,
    implied: Option<String>,
) -> Result<Vec<Option<Target<'c>>>> {
    let implied =
        implied.and_then(|name| config.find(&name)).map(|device| Target::implied(config, device));
    let target = |output: &flags::Output| match &output.target {
        Some(name) => Ok(Some(Target::stated(config, config.get(name)?))),
        None => Ok(implied),
    };
    flags.outputs().iter().map(target).collect()
}

fn parse(flags: &Flags, input: &[u8]) -> Result<Program, Error> {
    if flags.openmp {
        return Err(Error::HandOver("is OpenMP offload code".into()));
    }
    if hand_over::is_textual_ir(input) {
        return Err(Error::HandOver("is textual IR".into()));
    }
    Program::parse(input)
}

fn link(flags: &Flags, config: &DeviceConfig, program: Program) -> Result<()> {
    explain::print(&program, &flags.explain)?;
    if flags.ir_only {
        let codes = program
            .split(flags.options.clone())?
            .build(|image| publish::spelled(flags, image.code).map(Vec::from))?;
        return files::write(&flags.outputs()[0].path, &codes[0]);
    }

    let targets = targets(flags, config, program.target())?;
    let mut argument_limits = argument_limits(targets.iter().flatten().copied());
    argument_limits.all.take_if(|_| targets.iter().any(Option::is_none));
    let publisher =
        Publisher::new(flags, targets, flags.properties || program.implies_properties());
    let split = program.split(Options { argument_limits, ..flags.options.clone() })?;
    for function in split.undefined_functions() {
        console::warning(format_args!(
            "Undefined function {} found in {}. This may result in runtime errors.",
            console::readable(function),
            flags.input().display()
        ));
    }
    let mut written =
        split.build(|SplitImage { number, code, symbols, properties, needs, .. }| {
            publisher.write(Piece { label: number.to_string(), code, symbols, properties, needs })
        })?;
    if let Some(folder) = flags.device_lib_dir.as_deref().filter(|_| split.imports_bfloat16()) {
        add_bfloat16_libraries(folder, &publisher, &mut written)?;
    }
    publisher.report(&written).print(flags.options.split, Some(split.program()), flags.strict)?;
    publisher.commit(written, || Ok(split.program().empty_module()))?;
    // The process is about to end, and freeing a large module piece by piece takes time.
    std::mem::forget(split);
    Ok(())
}

fn add_bfloat16_libraries(
    folder: &Path,
    publisher: &Publisher,
    written: &mut Vec<Written>,
) -> Result<()> {
    for library in Bfloat16Library::ALL {
        let path = folder.join(library.file_name());
        if !path.exists() {
            console::warning(format_args!(
                "{} is missing, so kernels that use bfloat16 may not build",
                path.display()
            ));
            continue;
        }
        let code = files::read(&path)?;
        let properties = library
            .properties(&code)
            .map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?;
        let label = written.len().to_string();
        written.push(publisher.write(Piece {
            label,
            code: &code,
            symbols: Vec::new(),
            properties,
            needs: Requirements::default(),
        })?);
    }
    Ok(())
}
