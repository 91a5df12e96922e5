//! LLVM's option syntax, for the commands that stand in for stock tools.
//!
//! A command lists its flags in a [`Syntax`]; each flag's setter runs in command-line order.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::UsageError;

const MAX_RESPONSE_DEPTH: usize = 32;
/// Counts each time a file is named, so that files which name each other twice cannot explode.
const MAX_RESPONSE_FILES: usize = 4096;
/// For all response files together.
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// The command line of one tool, which fills in an `S`.
pub struct Syntax<S: 'static> {
    /// As the user types it, such as `fatlink wrap`.
    pub command: &'static str,
    /// What follows the command in the usage line.
    pub usage: &'static str,
    pub about: &'static str,
    pub flags: &'static [Flag<S>],
    /// Takes each argument that is not a flag; `-` is one.
    pub input: fn(&mut S, PathBuf),
}

pub struct Flag<S> {
    name: &'static str,
    help: &'static str,
    setter: Setter<S>,
    /// A later release of the stock tool may take more values.
    is_open: bool,
}

/// Its error is the cause alone; the parser adds the flag and the value.
type ValueSetter<S> = fn(&mut S, Value) -> Result<(), String>;

enum Setter<S> {
    Switch(fn(&mut S, bool)),
    Optional(fn(&mut S, Value)),
    Value { placeholder: &'static str, set: ValueSetter<S> },
}

/// What followed a flag's `=`, or the next argument.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a OsStr);

pub enum Request<S> {
    Run(S),
    /// Some of the arguments may be for a later release of the stock tool.
    Unknown(S, Unknown),
    /// The answer to `-help` or `-version`.
    Print(String),
}

pub struct Unknown {
    /// Names the first of them.
    pub complaint: UsageError,
    /// The flags that no setter saw, with their values.
    pub arguments: Vec<OsString>,
}

impl Unknown {
    /// Once the stock tool has not taken them either, they are a mistake.
    pub fn refused(&self, cause: &anyhow::Error) -> UsageError {
        let (complaint, cause) = (&self.complaint.0, format!("{cause:#}"));
        UsageError(if cause.contains(complaint) { cause } else { format!("{complaint}; {cause}") })
    }
}

impl<S> Flag<S> {
    /// `-name`, `-name=true` or `-name=false`. An empty `help` keeps a flag out of `-help`.
    pub const fn switch(name: &'static str, help: &'static str, set: fn(&mut S, bool)) -> Self {
        Self { name, help, setter: Setter::Switch(set), is_open: false }
    }

    /// `-name=PLACEHOLDER` or `-name PLACEHOLDER`.
    pub const fn value(
        name: &'static str,
        placeholder: &'static str,
        help: &'static str,
        set: ValueSetter<S>,
    ) -> Self {
        Self { name, help, setter: Setter::Value { placeholder, set }, is_open: false }
    }

    /// `-name` or `-name=VALUE`; never the next argument. Left out of `-help`.
    pub const fn optional(name: &'static str, set: fn(&mut S, Value)) -> Self {
        Self { name, help: "", setter: Setter::Optional(set), is_open: false }
    }

    /// As [`Self::value`], but a value that `set` refuses is unknown, not wrong.
    pub const fn choice(
        name: &'static str,
        placeholder: &'static str,
        help: &'static str,
        set: ValueSetter<S>,
    ) -> Self {
        Self { name, help, setter: Setter::Value { placeholder, set }, is_open: true }
    }

    fn spelling(&self) -> String {
        match self.setter {
            Setter::Switch(_) | Setter::Optional(_) => format!("-{}", self.name),
            Setter::Value { placeholder, .. } => format!("-{}={placeholder}", self.name),
        }
    }
}

impl<'a> Value<'a> {
    pub fn path(self) -> Result<PathBuf, String> {
        if self.0.is_empty() { Err("expected a path".into()) } else { Ok(self.0.into()) }
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.0.to_str().ok_or_else(|| "expected UTF-8 text".into())
    }

    pub fn number<N: std::str::FromStr>(self) -> Result<N, String> {
        self.text()?.parse().map_err(|_| "expected a whole number within range".into())
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, String> {
        let chosen = choices.iter().find(|(name, _)| self.0 == *name);
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            format!("expected one of {}", names.join(", "))
        })
    }

    fn boolean(self) -> Result<bool, String> {
        match self.0.as_bytes() {
            b"" | b"1" | b"true" | b"True" | b"TRUE" => Ok(true),
            b"0" | b"false" | b"False" | b"FALSE" => Ok(false),
            _ => Err("expected true or false".into()),
        }
    }
}

impl<S: Default> Syntax<S> {
    /// `arguments` come from [`expand_response_files`].
    pub fn parse(&self, arguments: &[OsString]) -> Result<Request<S>, UsageError> {
        let mut state = S::default();
        let (mut complaint, mut unseen) = (None, Vec::new());
        let mut arguments = arguments.iter().peekable();
        while let Some(argument) = arguments.next() {
            if argument == "--" {
                break;
            }
            let Some((name, attached)) = split_flag(argument) else {
                (self.input)(&mut state, argument.into());
                continue;
            };
            let Some(flag) = self.flags.iter().find(|flag| name == flag.name) else {
                match self.built_in(&name.to_string_lossy()) {
                    Ok(text) => return Ok(Request::Print(text)),
                    Err(error) => complaint = complaint.or(Some(error)),
                }
                let is_value = |next: &&OsString| {
                    let is_input = *next == "-" || Path::new(next).is_file();
                    attached.is_none() && split_flag(next).is_none() && !is_input
                };
                unseen.extend([argument].into_iter().chain(arguments.next_if(is_value)).cloned());
                continue;
            };
            let (value, outcome) = match flag.setter {
                Setter::Switch(set) => {
                    let value = attached.unwrap_or_default();
                    (value, Value(value).boolean().map(|on| set(&mut state, on)))
                }
                Setter::Optional(set) => {
                    set(&mut state, Value(attached.unwrap_or_default()));
                    continue;
                }
                Setter::Value { set, .. } => {
                    let value = attached.or_else(|| arguments.next().map(OsString::as_os_str));
                    let value = value.ok_or_else(|| {
                        UsageError(format!("-{} needs a value: {}", flag.name, flag.spelling()))
                    })?;
                    (value, set(&mut state, Value(value)))
                }
            };
            if let Err(cause) = outcome {
                let error = UsageError(format!("bad value {value:?} for -{}: {cause}", flag.name));
                if !flag.is_open {
                    return Err(error);
                }
                complaint = complaint.or(Some(error));
            }
        }
        arguments.for_each(|input| (self.input)(&mut state, input.into()));
        Ok(match complaint {
            Some(complaint) => Request::Unknown(state, Unknown { complaint, arguments: unseen }),
            None => Request::Run(state),
        })
    }

    fn built_in(&self, name: &str) -> Result<String, UsageError> {
        match name {
            "h" | "help" | "help-hidden" | "help-list" => Ok(self.help()),
            "version" => Ok(format!("{} {}\n", self.command, env!("CARGO_PKG_VERSION"))),
            _ => {
                let advice = match self.nearest(name) {
                    Some(nearest) => format!("did you mean -{nearest}?"),
                    None => format!("see {} -help", self.command),
                };
                Err(UsageError(format!("unknown flag -{}; {advice}", name.escape_debug())))
            }
        }
    }

    fn nearest(&self, name: &str) -> Option<&'static str> {
        let names = self.flags.iter().map(|flag| flag.name).chain(["help", "version"]);
        fatlink_image_format::words::likely(name, names)
    }

    pub fn help(&self) -> String {
        const COLUMN: usize = 32;
        let mut text =
            format!("{}\n\nUsage: {} {}\n\nFlags:\n", self.about, self.command, self.usage);
        let listed = self.flags.iter().filter(|flag| !flag.help.is_empty());
        let rows = listed.map(|flag| (flag.spelling(), flag.help));
        for (spelling, help) in rows.chain([("@FILE".into(), "Read more arguments from FILE")]) {
            text += &if spelling.len() < COLUMN {
                format!("  {spelling:COLUMN$}{help}\n")
            } else {
                format!("  {spelling}\n  {:COLUMN$}{help}\n", "")
            };
        }
        text
    }
}

/// The name and the attached value, if the argument is a flag.
fn split_flag(argument: &OsStr) -> Option<(&OsStr, Option<&OsStr>)> {
    let flag = argument.as_bytes().strip_prefix(b"-").filter(|rest| !rest.is_empty())?;
    let flag = flag.strip_prefix(b"-").unwrap_or(flag);
    let mut parts = flag.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    Some((parts.next()?, parts.next()))
}

/// Replaces each `@FILE` with the arguments in that file.
pub fn expand_response_files(arguments: &[OsString]) -> Result<Vec<OsString>, UsageError> {
    expand_with(arguments, read_response_file)
}

pub(crate) fn read_response_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(MAX_RESPONSE_BYTES as u64 + 1).read_to_end(&mut text)?;
    Ok(text)
}

/// [`expand_response_files`], with the files' contents coming from `read`.
pub fn expand_with(
    arguments: &[OsString],
    mut read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> Result<Vec<OsString>, UsageError> {
    let mut expanded = Vec::new();
    let mut open = vec![(PathBuf::new(), Vec::from(arguments).into_iter())];
    let (mut files, mut bytes) = (0, 0);
    while let Some((_, remaining)) = open.last_mut() {
        let Some(argument) = remaining.next() else {
            open.pop();
            continue;
        };
        let Some(name) = argument.as_bytes().strip_prefix(b"@") else {
            expanded.push(argument);
            continue;
        };
        let path = Path::new(OsStr::from_bytes(name));
        let fail = |cause: String| Err(UsageError(format!("response file {path:?} {cause}")));
        let text = match read(path) {
            Ok(text) => text,
            // As in LLVM: it may be an ordinary name that starts with @.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                expanded.push(argument);
                continue;
            }
            Err(error) => return fail(format!("cannot be read: {error}")),
        };
        files += 1;
        bytes += text.len();
        if open.iter().any(|(outer, _)| outer == path) {
            return fail("includes itself".into());
        } else if open.len() > MAX_RESPONSE_DEPTH {
            return fail(format!("is nested more than {MAX_RESPONSE_DEPTH} deep"));
        } else if files > MAX_RESPONSE_FILES || bytes > MAX_RESPONSE_BYTES {
            let mebibytes = MAX_RESPONSE_BYTES >> 20;
            return fail(format!(
                "is over the limit of {MAX_RESPONSE_FILES} files or {mebibytes} MiB"
            ));
        }
        match split_words(&text) {
            Some(words) => open.push((path.to_owned(), words.into_iter())),
            None => return fail("ends inside a quotation".into()),
        }
    }
    Ok(expanded)
}

/// GNU quoting: either kind of quote groups, and a backslash escapes everywhere.
fn split_words(text: &[u8]) -> Option<Vec<OsString>> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            b' ' | b'\t' | b'\r' | b'\n' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNTAX: Syntax<Vec<String>> = Syntax {
        command: "tool",
        usage: "FILE",
        about: "Does things",
        flags: &[
            Flag::switch("symbols", "List symbols", |seen, on| seen.push(format!("symbols {on}"))),
            Flag::switch("secret", "", |_, _| {}),
            Flag::value("o", "FILE", "Output", |seen, value| {
                value.path().map(|path| seen.push(format!("o {path:?}")))
            }),
            Flag::value("split", "MODE", "How", |_, value| value.choice(&[("auto", ())])),
        ],
        input: |seen, path| seen.push(path.display().to_string()),
    };

    fn parse(line: &[u8]) -> String {
        match SYNTAX.parse(&split_words(line).unwrap()) {
            Ok(Request::Run(seen)) => seen.join("; "),
            Ok(Request::Unknown(_, unknown)) => unknown.complaint.0,
            Ok(Request::Print(text)) | Err(UsageError(text)) => text,
        }
    }

    #[test]
    fn flags_and_inputs_arrive_in_order() {
        assert_eq!(
            parse(b"a --o=x=y -symbols - -o -\xff --symbols=0 b -- -o"),
            r#"a; o "x=y"; symbols true; -; o "-\xFF"; symbols false; b; -o"#
        );
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(parse(b"-symbol"), "unknown flag -symbol; did you mean -symbols?");
        assert_eq!(parse(b"--zzz=1"), "unknown flag -zzz; see tool -help");
        assert_eq!(parse(b"-o"), "-o needs a value: -o=FILE");
        assert_eq!(parse(b"-split no"), r#"bad value "no" for -split: expected one of auto"#);
        assert_eq!(parse(b"-symbols=2"), r#"bad value "2" for -symbols: expected true or false"#);
    }

    #[test]
    fn unknown_flags_keep_their_values_and_the_rest_is_read() {
        let words = split_words(b"-new 3 -newer=4 a -newest -symbols").unwrap();
        let Ok(Request::Unknown(seen, unknown)) = SYNTAX.parse(&words) else { panic!("known") };
        assert_eq!(unknown.arguments, ["-new", "3", "-newer=4", "-newest"]);
        assert_eq!(seen, ["a", "symbols true"]);
    }

    #[test]
    fn help_lists_the_flags_that_have_a_text() {
        let help = parse(b"--help");
        assert!(help.contains("-split=MODE") && !help.contains("secret"), "{help}");
    }

    #[test]
    fn response_files_quote_nest_and_end() {
        let expand = |name: &str| {
            let outcome = expand_with(&[name.into(), "last".into()], |path| {
                Ok(match path.to_str().unwrap() {
                    "outer" => b"'a \"b' @inner\r\n@inner @absent".into(),
                    "inner" => br#"c\ d"\"e" """#.into(),
                    "cycle" => b"@cycle".into(),
                    "open" => b"'a".into(),
                    "absent" => return Err(io::ErrorKind::NotFound.into()),
                    wide if wide.starts_with('w') && wide.len() < 20 => {
                        format!("@{wide}w @{wide}w").into()
                    }
                    deep if deep.starts_with('d') => format!("@{deep}d").into(),
                    _ => Vec::new(),
                })
            });
            outcome
                .map_or_else(|error| error.0, |all| all.join("|".as_ref()).into_string().unwrap())
        };
        assert_eq!(expand("@outer"), r#"a "b|c d"e||c d"e||@absent|last"#);
        assert_eq!(expand("@cycle"), r#"response file "cycle" includes itself"#);
        assert!(expand("@open").ends_with("ends inside a quotation"));
        assert!(expand("@d").ends_with("more than 32 deep"));
        assert!(expand("@w").contains("over the limit"));
    }
}
