//! Everything but its inputs that decides what a command line writes.
//!
//! The tool is given only the variables that are listed here, so none can steer it unseen.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use fatlink_store::{Key, KeyBuilder};
use fatlink_tool_identity::{Installation, has_side_effects};
use serde::{Deserialize, Serialize};

use crate::{Argument, Blob, CommandLine, Kind, Slot};

/// What a key is made of. A variable's value is only here as a digest, as it may be a secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    /// Names and digests: the tool's files, and what else it takes from this machine.
    pub tool: Vec<(String, String)>,
    pub variables: Vec<(String, String)>,
    pub arguments: Vec<String>,
}

pub struct Description {
    pub parts: Parts,
    pub variables: Vec<(OsString, OsString)>,
    /// The files that arguments and variables name.
    pub paths: Vec<PathBuf>,
    /// The variables are more than the tool is known to need, so they stay on this machine.
    pub is_opaque: bool,
    /// A variable that the tool is not known to read, and which may therefore not be sent anywhere.
    pub guessed_variable: Option<String>,
    key: Key,
}

impl Description {
    /// The error says why the result must not be cached.
    pub fn of(command: &CommandLine) -> Result<Self, String> {
        let (kind, folder) = (command.tool.kind(), command.folder);
        let is_uncacheable = |text: &OsStr| {
            let mut flags = kind.back_end().uncacheable_flags().iter();
            has_side_effects(text) || flags.any(|flag| text.as_bytes().starts_with(flag.as_bytes()))
        };
        let mut installation = command.tool.installation().clone();
        let (mut parts, mut paths) = (Parts::default(), Vec::new());
        for argument in &command.arguments {
            parts.arguments.push(match argument {
                Argument::Text(text) if is_uncacheable(text) => {
                    return Err(format!("the option {} involves other files", text.display()));
                }
                Argument::Text(text) => {
                    let text = installation.text(text, folder);
                    kind.back_end().add_named_files(&mut installation, &text.paths);
                    paths.extend(text.paths);
                    text.portable
                }
                // No text holds a tab, which is escaped there.
                Argument::File(prefix, Slot::Output) => format!("{prefix}\toutput"),
                Argument::File(prefix, Slot::Input(index)) => format!("{prefix}\tinput {index}"),
            });
        }

        for (started, program) in started_by(command, &installation) {
            let back_end = started.back_end();
            if started != kind {
                back_end.add_steering(&mut installation, &program);
            }
            parts.tool.extend(back_end.machine_facts(&command.arguments));
            for name in back_end.settings_in_working_folder() {
                let text = installation.text(name.as_ref(), folder);
                parts.tool.extend(text.paths.first().map(|_| (format!("./{name}"), text.portable)));
                paths.extend(text.paths);
            }
        }
        let (mut variables, mut guessed_variable) = (Vec::new(), None);
        for variable in installation.variables(folder) {
            let name = variable.name.to_string_lossy().into_owned();
            if has_side_effects(&variable.name) {
                return Err(format!("the variable {name} involves other files"));
            }
            if variable.is_guessed {
                guessed_variable = Some(name.clone());
            }
            let digest = KeyBuilder::new("value 1").add(variable.text.portable).finish();
            parts.variables.push((name, digest.to_string()));
            paths.extend(variable.text.paths);
            variables.push((variable.name, variable.value));
        }
        let files = installation.files().into_iter();
        parts.tool.extend(files.map(|(name, digest)| (name.to_owned(), digest.to_owned())));

        let mut key = KeyBuilder::new("command line 1");
        key.add(command.tool.name()).add(&command.input_name);
        key.add(serde_json::to_vec(&parts).expect("strings can be written"));
        let is_opaque = installation.is_opaque();
        Ok(Self { parts, variables, paths, is_opaque, guessed_variable, key: key.finish() })
    }

    pub fn key(&self, inputs: &[Blob]) -> Key {
        let mut key = KeyBuilder::new("back end 2");
        key.add(self.key.to_string());
        for input in inputs {
            key.add(input.digest().to_string());
        }
        key.finish()
    }

    pub fn needs_working_folder(&self) -> bool {
        self.paths.iter().any(|path| path.is_relative())
    }
}

/// The tool itself, and the other back ends that it starts if it is a script.
fn started_by(command: &CommandLine, installation: &Installation) -> Vec<(Kind, PathBuf)> {
    let mut started = vec![(command.tool.kind(), command.tool.path().to_owned())];
    for path in installation.paths() {
        let kind = Kind::of(path);
        if kind != Kind::UsersOwn && started.iter().all(|(known, _)| *known != kind) {
            started.push((kind, path.to_owned()));
        }
    }
    started
}
