//! Shell completions and man pages, made from the same definitions as `--help`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::{Cli, Outcome, console, post_link, wrap};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManPagesArgs {
    folder: PathBuf,
}

pub fn completions(args: CompletionsArgs) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "fatlink", &mut script);
    console::print(script).map(|()| ExitCode::SUCCESS)
}

pub fn man_pages(ManPagesArgs { folder }: ManPagesArgs) -> Outcome {
    // These two have a parser of their own.
    let command = Cli::command()
        .mut_subcommand("post-link", |command| command.after_help(post_link::SYNTAX.help()))
        .mut_subcommand("wrap", |command| command.after_help(wrap::SYNTAX.help()));
    clap_mangen::generate_to(command, &folder)
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
