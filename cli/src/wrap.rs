//! `fatlink wrap`, which is also `clang-offload-wrapper` in the shims folder.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use fatlink_device_link::flags::syntax::{self, Request};
pub use fatlink_device_link::flags::wrap::SYNTAX;
use fatlink_device_link::wrap::{Wrap, needs_table};

use crate::CommandResult;
use crate::config::ConfigFiles;
use crate::console::Terminal;

pub fn wrap(arguments: Vec<OsString>, config: &ConfigFiles) -> CommandResult {
    let (flags, unknown) = match SYNTAX.parse(&syntax::expand_response_files(&arguments)?)? {
        Request::Run(flags) => (flags, None),
        Request::Unknown(flags, unknown) => (flags, Some(unknown)),
        Request::Print(text) => return crate::printed(text),
    };
    let config = ConfigFiles { paths: [config.paths.as_slice(), &flags.device_configs].concat() };
    let table = needs_table(&flags).then(|| config.load()).transpose()?;
    let wrap = Wrap {
        flags: &flags,
        unknown: unknown.as_ref(),
        arguments: &arguments,
        config: table.as_ref(),
        observer: &Terminal::quiet(),
    };
    wrap.run(io::stdout().lock()).map(|()| ExitCode::SUCCESS)
}
