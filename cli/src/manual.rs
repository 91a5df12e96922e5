//! Shell completions, man pages and the command reference, made from the same definitions as `--help`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::{Cli, CommandResult, post_link, wrap};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManPagesArgs {
    folder: PathBuf,
}

pub fn completions(args: CompletionsArgs) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "fatlink", &mut script);
    crate::printed(script)
}

/// The commands that have a parser of their own, with its help.
fn own_help() -> [(&'static str, String); 2] {
    [("post-link", post_link::SYNTAX.help()), ("wrap", wrap::SYNTAX.help())]
}

/// `docs/reference.md`.
pub fn reference() -> CommandResult {
    let (mut all, own_help) = (Cli::command(), own_help());
    all.build();
    let mut page =
        "# Command reference\n\nThis page is made from the commands' own `--help`.\n".to_owned();
    for command in all
        .get_subcommands_mut()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
    {
        let own = own_help.iter().find(|(name, _)| *name == command.get_name());
        let help = own.map_or_else(|| command.render_help().to_string(), |(_, help)| help.clone());
        page += &format!("\n## fatlink {}\n\n```text\n{help}```\n", command.get_name());
    }
    crate::printed(page)
}

pub fn man_pages(ManPagesArgs { folder }: ManPagesArgs) -> CommandResult {
    let add = |all: clap::Command, (name, help)| {
        all.mut_subcommand(name, |command| command.after_help(help))
    };
    clap_mangen::generate_to(own_help().into_iter().fold(Cli::command(), add), &folder)
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
