//! Telling the toolchain's own tools from fatlink.

pub use fatlink_back_ends::stock::REPLACED_TOOLS;

/// An ELF note by which every copy and release of fatlink knows the others. Stripping keeps it.
#[used]
#[unsafe(link_section = ".note.fatlink")]
static MARK: [u32; 5] = [8, 0, 1, u32::from_ne_bytes(*b"fatl"), u32::from_ne_bytes(*b"ink\0")];
