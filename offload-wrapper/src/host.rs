//! The machines that we write objects for, and the few instructions that each needs.

use object::elf;

/// A 64-bit little-endian ELF host.
#[derive(Clone, Debug)]
pub struct Host {
    triple: String,
    pub(crate) machine: Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    AArch64,
}

impl Host {
    /// `None` for any other kind of host.
    pub fn from_triple(triple: &str) -> Option<Self> {
        const ELF_SYSTEMS: [&str; 4] = ["linux", "freebsd", "netbsd", "openbsd"];
        let mut parts = triple.split('-');
        let machine = match parts.next()? {
            "x86_64" | "amd64" => Machine::X86_64,
            "aarch64" | "arm64" => Machine::AArch64,
            _ => return None,
        };
        let is_elf = parts.any(|part| ELF_SYSTEMS.iter().any(|system| part.starts_with(system)));
        let has_short_pointers = triple.ends_with("x32") || triple.ends_with("ilp32");
        (is_elf && !has_short_pointers).then(|| Self { triple: triple.to_owned(), machine })
    }

    pub fn triple(&self) -> &str {
        &self.triple
    }
}

impl Default for Host {
    fn default() -> Self {
        let (name, machine) = if cfg!(target_arch = "aarch64") {
            ("aarch64", Machine::AArch64)
        } else {
            ("x86_64", Machine::X86_64)
        };
        Self { triple: format!("{name}-unknown-linux-gnu"), machine }
    }
}

/// A place in a thunk that the linker fills in.
pub(crate) struct Fixup {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub addend: i64,
}

pub(crate) struct Abi {
    pub machine: elf::Machine,
    pub pointer: elf::RelocationType,
    /// Jumps to a function with an address as its argument. It is position-independent, and has
    /// no frame that would need unwind tables.
    pub thunk: [u8; 16],
    pub thunk_argument: &'static [Fixup],
    pub thunk_callee: Fixup,
    /// The GNU property, and its bits, by which an object says that it suits control-flow
    /// protection. One object without it turns that off for the whole program.
    pub protection: (u32, u32),
}

const X86_64: Abi = Abi {
    machine: elf::EM_X86_64,
    pointer: elf::R_X86_64_64,
    // endbr64; lea argument(%rip), %rdi; jmp callee
    thunk: *b"\xf3\x0f\x1e\xfa\x48\x8d\x3d\0\0\0\0\xe9\0\0\0\0",
    thunk_argument: &[Fixup { offset: 7, kind: elf::R_X86_64_PC32, addend: -4 }],
    thunk_callee: Fixup { offset: 12, kind: elf::R_X86_64_PLT32, addend: -4 },
    // GNU_PROPERTY_X86_FEATURE_1_AND: IBT and SHSTK
    protection: (0xc000_0002, 0b11),
};

const AARCH64: Abi = Abi {
    machine: elf::EM_AARCH64,
    pointer: elf::R_AARCH64_ABS64,
    // bti c; adrp x0, argument; add x0, x0, :lo12:argument; b callee
    thunk: *b"\x5f\x24\x03\xd5\0\0\0\x90\0\0\0\x91\0\0\0\x14",
    thunk_argument: &[
        Fixup { offset: 4, kind: elf::R_AARCH64_ADR_PREL_PG_HI21, addend: 0 },
        Fixup { offset: 8, kind: elf::R_AARCH64_ADD_ABS_LO12_NC, addend: 0 },
    ],
    thunk_callee: Fixup { offset: 12, kind: elf::R_AARCH64_JUMP26, addend: 0 },
    // GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI, PAC and GCS
    protection: (0xc000_0000, 0b111),
};

impl Machine {
    pub fn abi(self) -> &'static Abi {
        match self {
            Self::X86_64 => &X86_64,
            Self::AArch64 => &AARCH64,
        }
    }
}
