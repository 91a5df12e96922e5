//! What a script may start and read, told from its words. It is not run, and naming too much only
//! costs cache hits.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::loader::paths_in;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Script {
    pub text: String,
    /// Any of these may be a variable.
    pub identifiers: BTreeSet<String>,
    /// The programs that it names, and the scripts that it reads with `.` or `source`.
    pub programs: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Script {
    /// `None` unless the file is text.
    pub fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|facts| facts.len() <= MAX_BYTES)?;
        let bytes = std::fs::read(path).ok().filter(|bytes| !bytes.contains(&0))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let mut script = Self::default();
        let is_comment =
            |line: &&str| line.trim_start().starts_with('#') && !line.starts_with("#!");
        let mut seen = BTreeSet::new();
        for line in text.lines().filter(|line| !is_comment(line)) {
            script
                .identifiers
                .extend(line.split(|character| !in_identifier(character)).map(str::to_owned));
            let sources = matches!(line.split_whitespace().next(), Some(".") | Some("source"));
            // A quoted path may hold spaces.
            let words = line.split(|character: char| {
                character.is_whitespace() || "!\"'`()[]=:;,|&<>".contains(character)
            });
            for word in words.chain(line.split(['"', '\''])).filter(|word| seen.insert(*word)) {
                for named in meanings(word, path) {
                    if named.is_dir() {
                        script.folders.push(named);
                    } else if is_executable(&named) || sources && named.is_file() {
                        script.programs.push(named);
                    }
                }
            }
        }
        script.text = text;
        Some(script)
    }
}

/// The paths that `word` may stand for in the script at `script`.
fn meanings(word: &str, script: &Path) -> Vec<PathBuf> {
    let Some((start, rest)) = word.split_once('/') else {
        let is_name = word.starts_with(|first: char| first.is_ascii_alphabetic());
        let mut on_path = paths_in("PATH").into_iter().map(|folder| folder.join(word));
        return Vec::from_iter(on_path.find(|path| is_name && is_executable(path)));
    };
    if rest.is_empty() {
        return Vec::new();
    }
    let name = start.trim_matches(['$', '{', '}']);
    let value = start.starts_with('$').then(|| env::var_os(name)).flatten();
    let whole = Path::new(word);
    match value {
        Some(value) => vec![Path::new(&value).join(rest)],
        None if whole.is_absolute() && whole.is_file() => vec![whole.to_owned()],
        // As in `$here/real` and `$(dirname "$0")/../lib`.
        None => {
            let near = script.ancestors().skip(1).take(2).map(|folder| folder.join(rest));
            whole.is_absolute().then(|| whole.to_owned()).into_iter().chain(near).collect()
        }
    }
}

fn in_identifier(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
}
