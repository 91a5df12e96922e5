//! What happens when only JIT is left, and who is told.

use std::env;
use std::io::{self, Write};
use std::sync::Arc;

use fatlink_catalog::rules::Route;
use fatlink_catalog::{Error, Result, printable};

const VARIABLE: &str = "FATLINK_FALLBACK";

/// What to do about a fallback to JIT. The variable `FATLINK_FALLBACK` gives the first setting:
/// `allow`, `trace`, `warn` or `forbid`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fallback {
    /// Fall back in silence.
    #[default]
    Allow,
    /// Report every choice once, with the images that were passed over.
    Trace,
    /// Report each fallback once.
    Warn,
    /// Fail with [`ErrorKind::FallbackForbidden`](crate::ErrorKind::FallbackForbidden).
    Forbid,
}

pub type Reporter = Arc<dyn Fn(&str) + Send + Sync>;

impl Fallback {
    #[inline]
    pub(crate) fn accepts_in_silence(self, route: Route) -> bool {
        self == Self::Allow || self != Self::Trace && route != Route::Jit
    }

    /// A misspelt value is an error, so that it cannot allow what was meant to be forbidden.
    pub(crate) fn from_environment() -> Result<Self> {
        let value = env::var_os(VARIABLE).unwrap_or_default();
        match value.to_string_lossy().to_ascii_lowercase().as_str() {
            "" | "allow" => Ok(Self::Allow),
            "trace" => Ok(Self::Trace),
            "warn" => Ok(Self::Warn),
            "forbid" => Ok(Self::Forbid),
            _ => Err(Error::invalid(format!(
                "{VARIABLE}={value:?} is none of allow, trace, warn and forbid"
            ))),
        }
    }

    /// The level at which a choice is reported, if it is.
    pub(crate) fn level(self, route: Route) -> Option<&'static str> {
        match self {
            Self::Trace => Some("trace"),
            Self::Warn if route == Route::Jit => Some("warning"),
            _ => None,
        }
    }
}

pub fn report(reporter: Option<&Reporter>, level: &str, message: &str) {
    let line = format!("{level}: {}", printable(message));
    match reporter {
        Some(reporter) => reporter(&line),
        // A closed stderr has no one to tell.
        None => drop(io::stderr().write_all(format!("fatlink: {line}\n").as_bytes())),
    }
}
