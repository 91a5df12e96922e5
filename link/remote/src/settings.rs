//! What the `FATLINK_REMOTE_*` variables ask for.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs};

use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, Uri};

const DEFAULT_JOBS: usize = 256;
const MAX_JOBS: usize = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_ACTION_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_SECONDS: f64 = 1e6;

/// A mistake in a variable. It never quotes a value that may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("FATLINK_REMOTE_{name} {problem}")]
pub struct BadSetting {
    name: &'static str,
    problem: String,
}

type Result<T> = std::result::Result<T, BadSetting>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub uses_tls: bool,
    pub uri: Uri,
}

/// Not `Debug`, because headers and keys are secrets.
pub struct Settings {
    pub(crate) cache: Address,
    pub(crate) executor: Option<Address>,
    pub(crate) instance: String,
    pub(crate) is_read_only: bool,
    pub(crate) may_fall_back: bool,
    pub(crate) jobs: usize,
    /// For one call, with its retries.
    pub(crate) timeout: Duration,
    /// For one action, with its time in the queue.
    pub(crate) action_timeout: Duration,
    pub(crate) headers: Vec<(AsciiMetadataKey, AsciiMetadataValue)>,
    pub(crate) tls: ClientTlsConfig,
    /// Sorted, as the protocol demands.
    pub(crate) platform: Vec<(String, String)>,
    /// Folders here, each with its place on a worker.
    pub(crate) path_map: Vec<(String, String)>,
    pub(crate) worker_fatlink: Option<String>,
}

impl Settings {
    /// `None` unless a cache or an executor is named.
    pub fn from_environment() -> Result<Option<Self>> {
        Self::read(&|name| {
            env::var_os(format!("FATLINK_REMOTE_{name}"))
                .map(|value| value.to_string_lossy().into())
        })
    }

    fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let variables = Variables(variable);
        let executor = variables.parse("EXECUTOR", address)?;
        let Some(cache) = variables.parse("CACHE", address)?.or(executor.clone()) else {
            return Ok(None);
        };
        let mut platform = variables.parse("PLATFORM", pairs)?.unwrap_or_default();
        platform.sort();
        let uses_tls = cache.uses_tls || executor.iter().any(|address| address.uses_tls);
        let headers = variables.parse("HEADERS", headers)?.unwrap_or_default();
        let exposed = [&cache].into_iter().chain(&executor).find(|address| address.is_exposed());
        let is_allowed = variables.parse("HEADERS_IN_CLEAR", switch)?.unwrap_or(false);
        if let Some(address) = exposed
            && !headers.is_empty()
            && !is_allowed
        {
            let problem = format!(
                "would go in clear to {address}; use grpcs://, or set \
                 FATLINK_REMOTE_HEADERS_IN_CLEAR=on if you trust the network"
            );
            return Err(BadSetting { name: "HEADERS", problem });
        }
        Ok(Some(Self {
            instance: variables.text("INSTANCE").unwrap_or_default().trim_matches('/').to_owned(),
            is_read_only: variables.parse("READ_ONLY", switch)?.unwrap_or(false),
            may_fall_back: variables.parse("FALLBACK", switch)?.unwrap_or(true),
            jobs: variables.parse("JOBS", jobs)?.unwrap_or(DEFAULT_JOBS),
            timeout: variables.parse("TIMEOUT", seconds)?.unwrap_or(DEFAULT_TIMEOUT),
            action_timeout: variables
                .parse("ACTION_TIMEOUT", seconds)?
                .unwrap_or(DEFAULT_ACTION_TIMEOUT),
            headers,
            tls: variables.tls(uses_tls)?,
            path_map: variables.parse("PATH_MAP", path_map)?.unwrap_or_default(),
            worker_fatlink: variables.text("WORKER_FATLINK"),
            cache,
            executor,
            platform,
        }))
    }

    /// A server's text, made fit for a log: one short line, with no header's value in it.
    pub(crate) fn printable(&self, text: &str) -> String {
        const MAX_CHARACTERS: usize = 400;
        let text =
            self.secrets().fold(text.to_owned(), |text, secret| text.replace(secret, "(secret)"));
        text.trim().replace(char::is_control, " ").chars().take(MAX_CHARACTERS).collect()
    }

    pub(crate) fn holds_secret(&self, text: &str) -> bool {
        // A header may also hold a short word, such as a team's name, that is part of many paths.
        self.secrets().any(|secret| secret.len() >= 16 && text.contains(secret))
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let values = self.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        // As in `Bearer TOKEN`, where the token may also stand alone.
        let parts = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
        parts.filter(|secret| secret.len() > 3)
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn parse<T>(&self, name: &'static str, parse: fn(&str) -> Parsed<T>) -> Result<Option<T>> {
        let parsed = self.text(name).map(|text| parse(&text)).transpose();
        parsed.map_err(|problem| BadSetting { name, problem })
    }

    fn tls(&self, uses_tls: bool) -> Result<ClientTlsConfig> {
        let bad = |name, problem: &str| Err(BadSetting { name, problem: problem.to_owned() });
        let names = ["TLS_CA", "TLS_CERT", "TLS_KEY", "TLS_NAME"];
        if let Some(name) = names.into_iter().find(|name| !uses_tls && self.text(name).is_some()) {
            return bad(name, "is set, but no address starts with grpcs://");
        }
        let mut tls = match self.parse("TLS_CA", pem_file)? {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match (self.parse("TLS_CERT", pem_file)?, self.parse("TLS_KEY", pem_file)?) {
            (Some(chain), Some(key)) => tls = tls.identity(Identity::from_pem(chain, key)),
            (Some(_), None) => return bad("TLS_CERT", "needs FATLINK_REMOTE_TLS_KEY too"),
            (None, Some(_)) => return bad("TLS_KEY", "needs FATLINK_REMOTE_TLS_CERT too"),
            (None, None) => {}
        }
        Ok(self.text("TLS_NAME").into_iter().fold(tls, ClientTlsConfig::domain_name))
    }
}

/// The error continues a sentence that starts with the variable's name.
type Parsed<T> = std::result::Result<T, String>;

fn address(text: &str) -> Parsed<Address> {
    // As in Bazel, an address without a scheme uses TLS.
    let (scheme, host) = text.split_once("://").unwrap_or(("grpcs", text));
    let host = host.trim_end_matches('/');
    let form = "must be grpc://HOST:PORT or grpcs://HOST:PORT";
    let (uses_tls, transport) = match scheme.to_ascii_lowercase().as_str() {
        "grpc" => (false, "http"),
        "grpcs" => (true, "https"),
        _ => return Err(form.to_owned()),
    };
    if host.contains('@') {
        return Err("holds a user name or a password; use FATLINK_REMOTE_HEADERS".to_owned());
    }
    if host.contains(['/', '?', '#']) {
        return Err(format!("{form}; an instance name goes in FATLINK_REMOTE_INSTANCE"));
    }
    let is_whole = |uri: &Uri| {
        uri.host().is_some_and(|own| !own.is_empty() && (own == host || uri.port().is_some()))
    };
    let uri = format!("{transport}://{host}").parse().ok().filter(is_whole).ok_or(form)?;
    Ok(Address { uses_tls, uri })
}

impl Address {
    /// Whether what is sent there crosses a network unencrypted.
    fn is_exposed(&self) -> bool {
        let host = self.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_here = host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        !self.uses_tls && !is_here
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let host = self.uri.authority().map_or("", |authority| authority.as_str());
        write!(out, "grpc{}://{host}", if self.uses_tls { "s" } else { "" })
    }
}

fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err(format!("must be on or off, not {text:?}")),
    }
}

fn jobs(text: &str) -> Parsed<usize> {
    let jobs = text.parse().ok().filter(|jobs| (1..=MAX_JOBS).contains(jobs));
    jobs.ok_or_else(|| format!("must be a number from 1 to {MAX_JOBS}, not {text:?}"))
}

fn seconds(text: &str) -> Parsed<Duration> {
    let number = text.strip_suffix('s').unwrap_or(text).trim_end().parse().ok();
    let seconds = number.filter(|&seconds: &f64| seconds > 0.0 && seconds <= MAX_SECONDS);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("must be seconds, above 0 and up to {MAX_SECONDS}, not {text:?}"))
}

fn split_pairs(text: &str, separators: &[char]) -> Parsed<Vec<(String, String)>> {
    let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    let pair = |(number, item): (usize, &str)| {
        let pair = item.split_once(separators).filter(|(name, _)| !name.is_empty());
        let (name, value) = pair.ok_or_else(|| format!("has no NAME=VALUE in item {number}"))?;
        Ok((name.trim().to_owned(), value.trim().to_owned()))
    };
    (1..).zip(items).map(pair).collect()
}

fn pairs(text: &str) -> Parsed<Vec<(String, String)>> {
    split_pairs(text, &['='])
}

fn headers(text: &str) -> Parsed<Vec<(AsciiMetadataKey, AsciiMetadataValue)>> {
    let header = |(number, (name, value)): (usize, (String, String))| {
        let value = if value.is_ascii() { value.parse::<AsciiMetadataValue>().ok() } else { None };
        let (name, mut value) = (name.parse().ok().zip(value))
            .ok_or_else(|| format!("has a character that no header may hold in item {number}"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    (1..).zip(split_pairs(text, &['=', ':'])?).map(header).collect()
}

fn path_map(text: &str) -> Parsed<Vec<(String, String)>> {
    let folder =
        |path: String| match path.starts_with('/') && path.contains(|character| character != '/') {
            true => Ok(path.trim_end_matches('/').to_owned()),
            false => Err(format!("needs absolute folders below the root, not {path:?}")),
        };
    pairs(text)?
        .into_iter()
        .map(|(here, there)| Parsed::Ok((folder(here)?, folder(there)?)))
        .collect()
}

fn pem_file(text: &str) -> Parsed<String> {
    if text.contains("-----") || text.contains('\n') || text.len() > 255 {
        return Err("must name a file, not hold its contents".to_owned());
    }
    let bytes = fs::read(PathBuf::from(text))
        .map_err(|error| format!("names {text}, which cannot be read: {error}"))?;
    let pem = String::from_utf8_lossy(&bytes);
    let start = pem.find("-----BEGIN ").ok_or_else(|| format!("names {text}, which is not PEM"))?;
    Ok(pem[start..].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>> {
        Settings::read(&|name| {
            variables
                .iter()
                .rfind(|variable| variable.0 == name)
                .map(|variable| variable.1.to_owned())
        })
    }

    #[test]
    fn an_executor_is_also_the_cache() {
        assert!(read(&[("CACHE", " "), ("JOBS", "many")]).unwrap().is_none());
        let settings = read(&[("EXECUTOR", "GRPC://127.0.0.1:1/\r\n")]).unwrap().unwrap();
        assert_eq!(settings.cache.to_string(), "grpc://127.0.0.1:1");
        let settings = read(&[("EXECUTOR", "[::1]:1"), ("CACHE", "localhost")]).unwrap().unwrap();
        assert_eq!(settings.cache.to_string(), "grpcs://localhost");
    }

    #[test]
    fn a_mistake_is_named_without_its_secret() {
        for (name, value, expected) in [
            ("CACHE", "https://localhost", "must be grpc://HOST:PORT"),
            ("CACHE", "grpc://localhost:secret", "must be grpc://HOST:PORT"),
            ("CACHE", "grpc://me:secret@localhost", "holds a user name or a password"),
            ("CACHE", "grpc://localhost/?key=secret", "FATLINK_REMOTE_INSTANCE"),
            ("HEADERS", "a=b, Bearer secret", "has no NAME=VALUE in item 2"),
            ("HEADERS", "Bearer secret==", "no header may hold in item 1"),
            ("TLS_KEY", "-----BEGIN PRIVATE KEY----- secret", "must name a file"),
            ("TLS_CA", "Cargo.toml", "which is not PEM"),
            ("READ_ONLY", "maybe", "must be on or off"),
            ("TIMEOUT", "1e99", "must be seconds"),
            ("JOBS", "0", "from 1 to 4096"),
        ] {
            let error = read(&[("CACHE", "localhost"), (name, value)]).err().unwrap().to_string();
            assert!(error.starts_with(&format!("FATLINK_REMOTE_{name} ")), "{error}");
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn headers_go_in_clear_only_to_this_machine_or_on_the_users_word() {
        let with = |more: &[(&str, &str)]| read(&[&[("HEADERS", "x-key=secret")], more].concat());
        for address in ["grpc://127.0.0.2:1", "grpc://[::1]:1", "grpc://localhost:1", "farm.test"] {
            assert!(with(&[("CACHE", address)]).is_ok(), "{address}");
        }
        let exposed = [("CACHE", "localhost"), ("EXECUTOR", "grpc://farm.test:1")];
        let error = with(&exposed).err().unwrap().to_string();
        assert!(error.contains("in clear to grpc://farm.test:1") && !error.contains("secret"));
        assert!(with(&[exposed[1], ("HEADERS_IN_CLEAR", "on")]).is_ok() && read(&exposed).is_ok());
    }

    #[test]
    fn a_servers_text_loses_secrets_and_control_characters() {
        let headers = ("HEADERS", "Authorization: Bearer abc=\r\nx-key=hunter2");
        let settings = read(&[("CACHE", "localhost"), headers]).unwrap().unwrap();
        assert_eq!(settings.printable("abc= or\x1bhunter2\n"), "(secret) or (secret)");
    }
}
