//! The client's side: describes an action for a worker, and reads how it ended.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use fatlink_back_ends::{Action, Argument, CommandLine, Folder, Origin, Runner, Slot, Tool};
use fatlink_store::Key;

use super::{COMMAND, NOT_REUSABLE, REQUEST_FILE, Request, TOOL_FAILED, Word, Work};
use crate::Settings;
use crate::protocol::{ActionBlobs, Blob, CachePolicy, Fault, InputFile, Result, Server, api};
use crate::services::{Service, Services};

/// These say where this machine has room, which means nothing on another.
const OF_THIS_MACHINE: [&str; 2] = ["HOME", "TMPDIR"];
/// How a word of a secret's name ends, as in `API_TOKEN` and `PGPASSWORD`.
const SECRET_WORDS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "KEY"];
const PROGRAM_FILE: &str = "fatlink";

pub(crate) struct Dispatcher {
    settings: Arc<Settings>,
    /// This program, for workers that have no fatlink.
    program: OnceLock<Result<Blob>>,
}

pub(crate) enum WorkerReply {
    Done(Blob, Origin),
    /// The tool itself refused its input, as it will presumably do here.
    ToolFailed,
    /// The output holds a path, so it is right only for the machine that made it.
    NotReusable,
}

impl Dispatcher {
    pub fn new(settings: &Arc<Settings>) -> Self {
        Self { settings: Arc::clone(settings), program: OnceLock::new() }
    }

    pub fn action(&self, runner: &Runner, action: &Action, key: &Key) -> Result<ActionBlobs> {
        let word = |argument: &Argument| {
            Ok(match argument {
                Argument::Text(text) => Word::Text(self.on_worker(text)?),
                Argument::File(prefix, Slot::Input(index)) => Word::Input(prefix.clone(), *index),
                Argument::File(prefix, Slot::Output) => Word::Output(prefix.clone()),
            })
        };
        let work = Work {
            key: key.to_string(),
            arguments: action.command.arguments.iter().map(word).collect::<Result<_>>()?,
            input_name: action.command.input_name.clone(),
            inputs: action.inputs.len(),
            follows_relative_paths: action.command.folder == Folder::Current,
        };
        let inputs = action.inputs.iter().map(|input| Blob::new(Bytes::from_owner(input.clone())));
        self.request(runner, &action.command, Some(work), inputs.collect())
    }

    /// Only asks whether a worker has the same tool.
    pub fn comparison(&self, runner: &Runner, tool: &Tool) -> Result<ActionBlobs> {
        let command = CommandLine::new(tool.clone(), Vec::new(), Folder::Empty);
        self.request(runner, &command, None, Vec::new())
    }

    pub fn run(
        &self,
        services: &Services,
        action: &ActionBlobs,
        policy: CachePolicy,
    ) -> Result<WorkerReply> {
        let run = async |server: Arc<Server>| {
            let response = server.execute(action, policy).await?;
            let was_cached = response.cached_result;
            match self.report(&server, response).await {
                done @ Ok(WorkerReply::Done(..)) => done,
                // A server may keep a bad worker's failure, or a result whose output it has lost.
                Ok(_) | Err(Fault::Refused(_) | Fault::Missing | Fault::Damaged) if was_cached => {
                    self.report(&server, server.execute(action, CachePolicy::Skip).await?).await
                }
                report => report,
            }
        };
        services.runtime().block_on(services.call(Service::Execution, run))
    }

    async fn report(
        &self,
        server: &Arc<Server>,
        response: api::ExecuteResponse,
    ) -> Result<WorkerReply> {
        let result = response.result.ok_or_else(|| Fault::Refused("sent no result".to_owned()))?;
        let origin = if response.cached_result { Origin::RemoteHit } else { Origin::RemoteRun };
        match u8::try_from(result.exit_code) {
            Ok(0) => Ok(WorkerReply::Done(server.download_output(result).await?, origin)),
            Ok(TOOL_FAILED) => Ok(WorkerReply::ToolFailed),
            Ok(NOT_REUSABLE) => Ok(WorkerReply::NotReusable),
            _ => {
                let said = match result.stderr_digest {
                    Some(digest) => server.download(digest, result.stderr_raw).await?.bytes,
                    None => result.stderr_raw.into(),
                };
                let said = self.settings.printable(&String::from_utf8_lossy(&said));
                Err(Fault::Refused(match said.strip_prefix("fatlink: error: ") {
                    Some(reason) => format!("has a worker that cannot do the work: {reason}"),
                    None => format!(
                        "has a worker on which fatlink ended with status {} ({said})",
                        result.exit_code
                    ),
                }))
            }
        }
    }

    fn request(
        &self,
        runner: &Runner,
        command: &CommandLine,
        work: Option<Work>,
        inputs: Vec<Blob>,
    ) -> Result<ActionBlobs> {
        let variables = self.variables(runner, command)?;
        let request = Request {
            tool: self.on_worker(command.tool.path().as_os_str())?,
            tool_key: runner.tool_key(&command.tool).map(|key| key.to_string()).unwrap_or_default(),
            variables: variables.keys().cloned().collect(),
            work,
        };
        let request = Blob::new(serde_json::to_vec(&request).expect("strings can be written"));
        let data = (0..).map(super::input_file).zip(inputs).chain([(REQUEST_FILE.into(), request)]);
        let mut files: BTreeMap<_, _> = data
            .map(|(name, contents)| (name, InputFile { contents, is_executable: false }))
            .collect();
        let program = match &self.settings.worker_fatlink {
            Some(path) => path.clone(),
            None => {
                let contents = self.program.get_or_init(own_program).clone()?;
                files.insert(PROGRAM_FILE.to_owned(), InputFile { contents, is_executable: true });
                format!("./{PROGRAM_FILE}")
            }
        };
        Ok(ActionBlobs::new(
            vec![program, COMMAND.to_owned()],
            variables,
            files,
            &self.settings.platform,
        ))
    }

    /// Those that the tool can read, and those by which it finds its files.
    fn variables(
        &self,
        runner: &Runner,
        command: &CommandLine,
    ) -> Result<BTreeMap<String, String>> {
        if let Some(name) = runner.guessed_variable(command) {
            let tool = command.tool.name();
            return Err(Fault::Refused(format!(
                "is not sent {name}, which {tool} may read and is not known to; unset it, or name \
                 it in a script that starts {tool}"
            )));
        }
        let mut variables = runner.variables(command);
        variables.retain(|(name, _)| OF_THIS_MACHINE.iter().all(|local| name != local));
        let variable = |(name, value): &(std::ffi::OsString, std::ffi::OsString)| {
            let (name, value) = (self.on_worker(name)?, self.on_worker(value)?);
            if names_a_secret(&name) || self.settings.holds_secret(&value) {
                let tool = command.tool.name();
                return Err(Fault::Refused(format!(
                    "is not sent {name}, which {tool} may read and which looks like a secret"
                )));
            }
            Ok((name, value))
        };
        variables.iter().map(variable).collect()
    }

    fn on_worker(&self, text: &OsStr) -> Result<String> {
        let not_text =
            || Fault::Refused("cannot be sent a path or a variable that is not UTF-8".into());
        Ok(map_paths(text.to_str().ok_or_else(not_text)?, &self.settings.path_map))
    }
}

fn names_a_secret(name: &str) -> bool {
    let is_secret =
        |word: &str| SECRET_WORDS.iter().any(|secret| word.trim_end_matches('S').ends_with(secret));
    name.to_ascii_uppercase().split('_').any(is_secret)
}

fn own_program() -> Result<Blob> {
    let unreadable = |error| Fault::Refused(format!("cannot be sent this program: {error}"));
    let contents = fatlink_files::read("/proc/self/exe".as_ref()).map_err(unreadable)?;
    Ok(Blob::new(Bytes::from_owner(contents)))
}

/// Replaces each folder of `map` that starts a path in `text`, taking the longest that fits.
fn map_paths(text: &str, map: &[(String, String)]) -> String {
    const SEPARATORS: [char; 7] = [':', ',', '=', ' ', '@', '\'', '"'];
    let (mut mapped, mut rest) = (String::new(), text);
    while let Some(slash) = rest.find('/') {
        mapped += &rest[..slash];
        rest = &rest[slash..];
        let word = mapped.rsplit(SEPARATORS).next().unwrap_or_default();
        // As in `-L/path`.
        let starts_path = word.is_empty() || word.starts_with('-') && !word.contains('/');
        let fits = |(here, _): &&(String, String)| {
            let after = rest.strip_prefix(here).map(|after| after.chars().next());
            starts_path
                && after.is_some_and(|next| {
                    next.is_none_or(|character| character == '/' || SEPARATORS.contains(&character))
                })
        };
        let found = map.iter().filter(fits).max_by_key(|(here, _)| here.len());
        let (here, there) = found.map_or(("/", "/"), |(here, there)| (here, there));
        mapped += there;
        rest = &rest[here.len()..];
    }
    mapped + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_is_known_by_the_end_of_a_word() {
        let secrets = ["PGPASSWORD", "apiKey", "AWS_CREDENTIALS_FILE", "TOKEN"];
        assert!(secrets.into_iter().all(super::names_a_secret));
        assert!(!["IGC_SWSBTokenNum", "KEYMAP"].into_iter().any(super::names_a_secret));
    }

    #[test]
    fn only_whole_folders_at_the_start_of_a_path_are_mapped() {
        let map = [("/my sdk", "/opt"), ("/my sdk/gpu", "/usr")].map(|(a, b)| (a.into(), b.into()));
        assert_eq!(
            super::map_paths("/my sdk/lib:/my sdk2:/x/my sdk:/my sdk/gpu/bin -L/my sdk", &map),
            "/opt/lib:/my sdk2:/x/my sdk:/usr/bin -L/opt"
        );
    }
}
