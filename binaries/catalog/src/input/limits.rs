//! How much work one file may cause.

use std::path::Path;

use anyhow::{Result, ensure};

/// Bytes that one command may decompress, or write, for one file.
const MAX_TOTAL_BYTES: u64 = 16 << 30;

pub fn check_work(path: &Path, sizes: impl Iterator<Item = u64>) -> Result<()> {
    let (path, total) = (path.display(), sizes.fold(0, u64::saturating_add));
    ensure!(
        total <= MAX_TOTAL_BYTES,
        "{path}: the images come to {total} bytes; the limit is {MAX_TOTAL_BYTES}"
    );
    Ok(())
}
