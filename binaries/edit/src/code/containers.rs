//! Takes members out of a fatbin or an offload bundle.

use std::collections::BTreeSet;

use fatlink_image_format::fatbin::{self, Fatbin};
use fatlink_image_format::offload_bundle::{self, Bundle};
use fatlink_image_format::{Content, ReadError};

/// zstd's, as in `clang-offload-bundler`.
const BUNDLE_LEVEL: i32 = 3;

/// The cubins, PTX and code objects, each as an image of its own; none for other code.
pub fn members(code: &[u8]) -> Result<Vec<Vec<u8>>, ReadError> {
    if fatbin::is_fatbin(code) {
        let all = Fatbin::parse(code)?;
        return Ok(all.loadable().map(|(_, member)| fatbin::write([member.bytes])).collect());
    }
    if !is_readable_bundle(code) {
        return Ok(Vec::new());
    }
    let entries = Bundle::parse(code)?
        .read_entries(|_, entry| Ok(is_code_object(entry).then(|| entry.to_vec())))?;
    Ok(entries.into_iter().flatten().collect())
}

/// Keeps the [`members`] at the positions `kept`, and all that is no such member. `None` if nothing is
/// taken out.
pub fn trim(code: &[u8], kept: &BTreeSet<usize>) -> Result<Option<Vec<u8>>, ReadError> {
    let mut positions = 0..;
    let mut stays =
        |is_member: bool| !is_member || positions.next().is_some_and(|at| kept.contains(&at));
    if fatbin::is_fatbin(code) {
        let all = Fatbin::parse(code)?.members;
        let left: Vec<_> = all.iter().filter(|member| stays(member.loadable().is_some())).collect();
        return Ok(
            (left.len() < all.len()).then(|| fatbin::write(left.iter().map(|member| member.bytes)))
        );
    }
    if !is_readable_bundle(code) {
        return Ok(None);
    }
    let bundle = Bundle::parse(code)?;
    let plain = bundle.plain()?;
    let all = bundle.entries.iter().map(|entry| (&*entry.id, &plain[entry.range.clone()]));
    let left: Vec<_> = all.filter(|(_, entry)| stays(is_code_object(entry))).collect();
    if left.len() == bundle.entries.len() {
        return Ok(None);
    }
    let trimmed = offload_bundle::write_packed(&left);
    let compressed = bundle
        .compressed
        .and_then(|old| offload_bundle::compress(&trimmed, old.version, BUNDLE_LEVEL));
    Ok(Some(compressed.unwrap_or(trimmed)).filter(|trimmed| trimmed.len() < code.len()))
}

fn is_readable_bundle(code: &[u8]) -> bool {
    offload_bundle::is_bundle(code) && !offload_bundle::is_opaque(code)
}

fn is_code_object(entry: &[u8]) -> bool {
    !offload_bundle::is_bundle(entry) && matches!(Content::identify(entry), Ok(Content::Amd { .. }))
}
