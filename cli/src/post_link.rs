//! `fatlink post-link`, which also runs under the name `sycl-post-link`.

use std::ffi::OsString;
use std::process::ExitCode;

pub use fatlink_device_link::flags::post_link::SYNTAX;
use fatlink_device_link::flags::syntax::{self, Request};
use fatlink_device_link::post_link::{self, PostLink, Wanted};

use crate::config::ConfigFiles;
use crate::console::{self, Terminal};
use crate::{CommandResult, Error, files};

pub fn post_link(arguments: Vec<OsString>, config: &ConfigFiles) -> CommandResult {
    let flags = match SYNTAX.parse(&syntax::expand_response_files(&arguments)?)? {
        Request::Run(flags) => flags.settle()?,
        Request::Unknown(flags, unknown) => flags.with_unknown(unknown).settle()?,
        Request::Print(text) => return crate::printed(text),
    };
    let explain = Wanted::new(&flags.explain)?;
    let config = ConfigFiles { paths: [config.paths.as_slice(), &flags.device_configs].concat() };
    let input = files::read(flags.input())?;
    let (config, program) = std::thread::scope(|scope| {
        let config = scope.spawn(|| {
            let config = config.load();
            // Asking starts the pool, which is then ready for the first image.
            rayon::current_num_threads();
            config
        });
        let program = post_link::parse(&flags, &input);
        (config.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), program)
    });
    let (config, observer) = (&mut config?, &Terminal::quiet());
    post_link::admit_targets(&flags, config, observer);
    let printed = PostLink { flags: &flags, explain, input: &input, config, observer }.run(program);
    console::print(printed.map_err(|cause| match &flags.unknown {
        Some(unknown) => Error::Usage(unknown.refused(&cause)),
        None => Error::Failed(cause),
    })?)?;
    Ok(ExitCode::SUCCESS)
}
