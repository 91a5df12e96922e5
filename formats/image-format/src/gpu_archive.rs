//! Writes the archive in which `ocloc` puts the code for several Intel GPUs.

use std::io::Write;

use crate::archive::MAGIC;

const HEADER_BYTES: usize = 60;
/// The GPU driver reads each member in place.
const ALIGNMENT: usize = 8;

/// Takes each member's name, of at most 15 bytes, and contents. Like `ocloc`, it aligns a member by
/// putting one called `pad_N` before it.
pub fn write_intel_gpu_archive(members: &[(&[u8], &[u8])]) -> Vec<u8> {
    let (mut archive, mut pads) = (MAGIC.to_vec(), 0);
    for (name, contents) in members {
        if !(archive.len() + HEADER_BYTES).is_multiple_of(ALIGNMENT) {
            let spaces = ALIGNMENT - (archive.len() + 2 * HEADER_BYTES) % ALIGNMENT;
            append(&mut archive, &format!("pad_{pads}"), &[b' '; ALIGNMENT][..spaces]);
            pads += 1;
        }
        append(&mut archive, &String::from_utf8_lossy(name), contents);
    }
    archive
}

fn append(archive: &mut Vec<u8>, name: &str, contents: &[u8]) {
    let (name, size) = (format!("{name}/"), contents.len());
    // After the name: time, user, group, mode and size.
    let _ = writeln!(archive, "{name:<16.16}{:<12}{:<6}{:<6}{:<8}{size:<10}`", 0, 0, 0, 644);
    archive.extend_from_slice(contents);
    archive.resize(archive.len().next_multiple_of(2), 0);
}
