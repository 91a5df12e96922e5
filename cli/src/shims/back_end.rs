//! This binary under the name `llvm-spirv`, `ocloc` or `opencl-aot`.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::Context;
use fatlink_back_ends::{Kind, Request, Tool, stock};
use fatlink_device_link::Observer;
use fatlink_device_link::shims::{Served, serve};

use crate::config::ConfigFiles;
use crate::console::{self, Terminal};
use crate::{CommandResult, cache};

pub fn stand_in(kind: Kind, words: &[OsString], config: &ConfigFiles) -> CommandResult {
    let tool = Tool::new(stock::find(kind.name())?);
    let pass_on = || {
        let error = stock::command(tool.path()).args(words).exec();
        Err(error).with_context(|| format!("cannot start {}", tool.path().display()))?
    };
    let is_special = |path: &Path| fs::symlink_metadata(path).is_ok_and(|facts| !facts.is_file());
    let request = kind.recognise(words).filter(|request| !is_special(&request.names.output));
    let readable =
        |request: Request| Some((request.read_input(&request.names.inputs[0])?, request));
    let Some((input, request)) = request.and_then(readable) else { return pass_on() };

    let devices = (kind == Kind::Ocloc).then(|| config.load()).transpose()?;
    let terminal = Terminal::quiet();
    match serve(tool.clone(), &request, input, &cache::runner()?, devices.as_ref(), &terminal)? {
        Served::NeedsStockTool => pass_on(),
        Served::Ended { status, stdout, stderr } => {
            console::print(stdout)?;
            terminal.relay(&stderr);
            Ok(console::exit_as(kind.name(), status))
        }
    }
}
