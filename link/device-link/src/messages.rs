//! What a link tells its caller while it runs, and how it names kernels there.

use fatlink_image_format::words::short_name;

const MAX_NAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Note,
    Warning,
    Error,
}

/// Hears of a link as it goes, since its back ends may run for an hour after a warning is known.
pub trait Observer: Sync {
    fn say(&self, level: Level, message: &str);

    /// Another tool's diagnostics, to be shown as they are.
    fn relay(&self, text: &[u8]);

    /// If not, the warnings of back-end runs that come from the cache are only counted.
    fn wants_cached_warnings(&self) -> bool;

    /// So many of `total` back-end actions are done.
    fn progress(&self, done: usize, total: usize);
}

/// "A, B, C and 4 more".
pub fn list_names(symbols: &[impl AsRef<str>]) -> String {
    let names: Vec<_> =
        symbols.iter().take(MAX_NAMES).map(|symbol| short_name(symbol.as_ref())).collect();
    match symbols.len().saturating_sub(MAX_NAMES) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// "kernel A", or "7 kernels (A, B, C and 4 more)".
pub fn name_kernels(symbols: &[impl AsRef<str>]) -> String {
    match symbols.len() {
        0 => "an image without kernels".to_owned(),
        1 => format!("kernel {}", list_names(symbols)),
        count => format!("{count} kernels ({})", list_names(symbols)),
    }
}
