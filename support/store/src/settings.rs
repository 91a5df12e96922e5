//! What the environment says about the caches: where, whether, and how large.

use std::env;
use std::path::PathBuf;

pub const DEFAULT_SIZE_LIMIT: u64 = 5 << 30;

/// One of the stores in the cache folder. Each has the size limit to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    BackEnds,
    Jit,
    /// The digests of tools and their libraries, remembered so that they are not read again.
    Tools,
}

impl Area {
    pub fn subfolder(self) -> &'static str {
        match self {
            Self::BackEnds => "back-ends",
            Self::Jit => "jit",
            Self::Tools => "tools",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("FATLINK_CACHE_SIZE={0:?} is not a size; write it as 500M or 10G")]
pub struct BadSize(String);

/// `FATLINK_CACHE_DIR`, else `$XDG_CACHE_HOME/fatlink`, else `~/.cache/fatlink`.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("FATLINK_CACHE_DIR").or_else(|| {
        let caches = variable("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("fatlink"))
    })
}

/// False under `FATLINK_CACHE=off` (or `0`, `no`, `false`).
pub fn is_enabled() -> bool {
    let value = env::var("FATLINK_CACHE").unwrap_or_default().to_ascii_lowercase();
    !["off", "0", "no", "false"].contains(&value.as_str())
}

/// `FATLINK_CACHE_SIZE`: bytes, or a number with K, M, G or T, which are powers of 1024.
pub fn size_limit() -> Result<u64, BadSize> {
    match env::var_os("FATLINK_CACHE_SIZE").filter(|value| !value.is_empty()) {
        None => Ok(DEFAULT_SIZE_LIMIT),
        Some(value) => {
            value.to_str().and_then(parse_size).ok_or_else(|| BadSize(value.display().to_string()))
        }
    }
}

/// `MB` is 2^20 here, unlike in `check --max-size`.
fn parse_size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text.trim()).ok()
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_units() {
        let sizes = ["100", "2KB", "1.5 MiB", "3g", "", "-1", "G", "5 apples"].map(parse_size);
        let expected =
            [Some(100), Some(2048), Some(3 << 19), Some(3 << 30), None, None, None, None];
        assert_eq!(sizes, expected);
    }
}
