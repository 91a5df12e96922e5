//! Runs an action's tool on this machine.
//!
//! Each run has a folder of its own and gives its files the same names, so no temporary name can
//! reach an output. Only a tool that needs the user's working folder runs there, with full paths.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use fatlink_files::ScratchFolder;
use fatlink_tool_identity::locating_variables;
use memchr::memmem;

use super::{Failure, FailureKind, Usage, children, starter};
use crate::cache::Description;
use crate::{Action, ActionOutput, Blob, Folder, Messages, stock};

/// A script may lead back to fatlink, which then needs these.
const OWN_VARIABLES: [&str; 4] =
    [stock::STOCK_DIR, "FATLINK_CACHE", "FATLINK_CACHE_DIR", "FATLINK_CACHE_SIZE"];

pub struct Run {
    pub output: ActionOutput,
    pub usage: Usage,
    /// False if the output holds a path that is not in the key.
    pub is_reusable: bool,
}

/// Without a `description`, the tool gets all variables.
pub fn run(
    action: &Action,
    description: Option<&Description>,
    keeps_failure: bool,
) -> Result<Run, Failure> {
    let not_started = |reason: String| Failure::new(action, FailureKind::NotStarted(reason));
    let folder = ScratchFolder::new().map_err(|error| {
        not_started(format!("cannot make a folder in {}: {error}", env::temp_dir().display()))
    })?;
    let files = action.names().within(folder.path());
    let stays = action.command.folder == Folder::Current
        && description.is_none_or(Description::needs_working_folder);
    let names = if stays { files.clone() } else { action.names() };

    let tool = &action.command.tool;
    let arguments = tool.kind().back_end().suited_to_inputs(action);
    let words: Vec<_> = arguments.iter().map(|argument| argument.spell(&names)).collect();
    let mut command = stock::command(tool.path());
    if let Some(description) = description {
        let set: Vec<_> = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        let own = OWN_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        // One by one, since the starter cannot tell that a command's variables were cleared.
        for (name, _) in env::vars_os() {
            command.env_remove(name);
        }
        command.envs(set).envs(own).envs(description.variables.iter().cloned());
    }
    command.args(&words).envs(locating_variables()).env("TMPDIR", folder.path());
    if !stays {
        command.current_dir(folder.path());
    }
    let mut start = || {
        files
            .inputs
            .iter()
            .zip(&action.inputs)
            .try_for_each(|(path, bytes)| fs::write(path, bytes))?;
        starter::run(&mut command)
    };
    let (ended, usage) =
        start().map_err(|error| not_started(format!("{error}, in {}", folder.path().display())))?;

    let messages = Messages::new(ended.stdout, ended.stderr, &names);
    let file = match ended.status.success() {
        true => read_output(action, &files.output),
        false => Err(FailureKind::Exit(ended.status)),
    };
    let file = match file {
        Ok(file) => file,
        Err(cause) => {
            let repeat = (keeps_failure && children::check().is_ok()).then(|| {
                folder.keep();
                let place = if stays {
                    env::current_dir().unwrap_or_default()
                } else {
                    folder.path().into()
                };
                shell_command(&place, tool.path(), &words)
            });
            return Err(Failure::new(action, cause).after_run(messages, repeat));
        }
    };
    let named = description
        .iter()
        .flat_map(|description| &description.paths)
        .filter(|path| path.is_absolute());
    let mut places = named.map(|path| path.as_path()).chain(stays.then(|| folder.path()));
    let is_reusable =
        !places.any(|path| memmem::find(&file, path.as_os_str().as_bytes()).is_some());
    Ok(Run { output: ActionOutput { file, messages }, usage, is_reusable })
}

/// The back ends report success even if the disk had no room for all of their output.
fn read_output(action: &Action, path: &Path) -> Result<Blob, FailureKind> {
    let file = Blob::from(fs::read(path).map_err(|_| FailureKind::NoOutput)?);
    action.check_output(&file).map_err(FailureKind::PartialOutput)?;
    // Not every format shows where it ends. If the file cannot grow now, it may have been cut.
    match fs::File::options().append(true).open(path).and_then(|mut file| file.write_all(&[0])) {
        Err(error) if is_out_of_room(&error) => Err(FailureKind::PartialOutput(error.to_string())),
        _ => Ok(file),
    }
}

fn is_out_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

fn shell_command(folder: &Path, tool: &Path, words: &[OsString]) -> String {
    let quote = |word: &OsStr| {
        let word = word.to_string_lossy();
        shlex::try_quote(&word).map_or_else(|_| word.to_string(), String::from)
    };
    let arguments: Vec<_> = words.iter().map(|word| quote(word)).collect();
    let (folder, tool) = (quote(folder.as_os_str()), quote(tool.as_os_str()));
    format!("cd {folder} && {tool} {}", arguments.join(" "))
}
