//! `fatlink wrap`, which is also `clang-offload-wrapper` in the shims folder.

mod inputs;
mod target;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use fatlink_device_link::flags::syntax::{self, Request};
use fatlink_device_link::flags::wrap as flags;
use fatlink_offload_wrapper::{Code, Error, Image, Wrapped};

use self::flags::Flags;
pub use self::flags::SYNTAX;
use self::target::Target;
use crate::config::ConfigFiles;
use crate::{Outcome, UsageError, console, files, stock};

const STOCK_TOOL: &str = "clang-offload-wrapper";

pub fn wrap(arguments: Vec<OsString>, config: &ConfigFiles) -> Outcome {
    let flags = match SYNTAX.parse(&syntax::expand_response_files(&arguments)?)? {
        Request::Run(flags) => flags,
        Request::Print(text) => return console::print(text).map(|()| ExitCode::SUCCESS),
    };
    let output = check_usage(&flags)?;
    let names = || flags.groups.iter().map(|group| group.description.target.as_str());
    let config = ConfigFiles { paths: [config.paths.as_slice(), &flags.device_configs].concat() };
    let needs_table = names().any(target::may_name_device) || !flags.device_configs.is_empty();
    let table = needs_table.then(|| config.load()).transpose()?;
    let targets = names().map(|name| Target::resolve(name, table.as_ref()));
    let targets = targets.collect::<Result<Vec<_>, _>>()?;

    let host = match flags.host() {
        Ok(host) => host,
        Err(reason) => {
            let names_device = targets.iter().any(|target| matches!(target, Target::Device(..)));
            if is_object(output) || names_device || !flags.device_configs.is_empty() {
                bail!(
                    "{reason}; that needs the stock {STOCK_TOOL}, which writes no .o file and \
                     knows no device names"
                );
            }
            return hand_over(&reason, &arguments);
        }
    };
    let mut images = Vec::new();
    for (group, target) in flags.groups.iter().zip(&targets) {
        images.extend(inputs::images(group, target, flags.batch)?);
    }
    if flags.verbose {
        images.iter().for_each(|image| console::note(describe(image)));
    }
    write(&Wrapped::new(&images, &flags.options(host, flags::placement()?, output))?, output)?;
    Ok(ExitCode::SUCCESS)
}

fn check_usage(flags: &Flags) -> Result<&Path, UsageError> {
    let fail = |message: &str| Err(UsageError(format!("{message}; see fatlink wrap -help")));
    let kindless = flags.groups.iter().find(|group| group.description.kind.is_none());
    match (&flags.output, kindless) {
        (None, _) => fail("no output is named with -o"),
        _ if flags.groups.is_empty() => fail("no input is named"),
        (_, Some(group)) => fail(&format!("-kind=sycl must precede {}", group.files[0].display())),
        (Some(output), None) => Ok(output),
    }
}

fn hand_over(reason: &str, arguments: &[OsString]) -> Outcome {
    let status = stock::hand_over(STOCK_TOOL, reason)?.args(arguments).status();
    match status.with_context(|| format!("cannot start the stock {STOCK_TOOL}"))? {
        status if status.success() => Ok(ExitCode::SUCCESS),
        status => bail!("the stock {STOCK_TOOL} failed ({status})"),
    }
}

fn is_object(output: &Path) -> bool {
    output.extension().is_some_and(|extension| extension == "o")
}

fn write(wrapped: &Wrapped, output: &Path) -> Result<()> {
    let write = |file: &mut dyn Write| {
        if is_object(output) { wrapped.write_object(file) } else { wrapped.write_module(file) }
    };
    if output != "-" {
        return Ok(files::Staged::new(output, |file| Ok(write(file)?))?.commit()?);
    }
    match write(&mut io::stdout().lock()) {
        Err(Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

fn describe(image: &Image) -> String {
    let source = match &image.code {
        Code::File(path) => path.display().to_string(),
        Code::Bytes(_) => "standard input".into(),
    };
    format!(
        "{source}: target {:?}, {}",
        image.target,
        console::count(image.symbols.len(), "symbol")
    )
}
