//! Handing work over to the toolchain's own tools, with a note.

use std::fmt::Display;
use std::process::Command;

pub use fatlink_back_ends::stock::REPLACED_TOOLS;

use crate::console;

/// An ELF note by which every copy and release of fatlink knows the others. Stripping keeps it.
#[used]
#[unsafe(link_section = ".note.fatlink")]
static MARK: [u32; 5] = [8, 0, 1, u32::from_ne_bytes(*b"fatl"), u32::from_ne_bytes(*b"ink\0")];

/// Prints the note of [`fatlink_back_ends::stock::hand_over`], and returns its command.
pub fn hand_over(tool: &str, reason: impl Display) -> anyhow::Result<Command> {
    let hand_over = fatlink_back_ends::stock::hand_over(tool, reason)?;
    console::note(hand_over.note);
    Ok(hand_over.command)
}
