//! CPU images: `opencl-aot` writes its `-march` into the ELF header's flags.

use object::LittleEndian as LE;

use crate::elf::Header;

/// The instruction set that a CPU image needs. Each known one includes those before it.
/// Without `-march`, it is that of the machine that ran the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CpuIsa {
    Sse42,
    Avx,
    Avx2,
    Avx512,
    CascadeLake,
    IceLakeClient,
    IceLakeServer,
    SapphireRapids,
    GraniteRapids,
    Unknown(u32),
}

impl CpuIsa {
    pub(super) fn of(header: &Header) -> Self {
        match header.e_flags.get(LE).0 {
            1 => Self::Sse42,
            2 => Self::Avx,
            3 => Self::Avx2,
            4 => Self::Avx512,
            5 => Self::CascadeLake,
            6 => Self::IceLakeClient,
            7 => Self::IceLakeServer,
            8 => Self::SapphireRapids,
            9 => Self::GraniteRapids,
            other => Self::Unknown(other),
        }
    }

    /// The `-march` value that asks for it.
    pub fn march(self) -> Option<&'static str> {
        Some(match self {
            Self::Sse42 => "sse4.2",
            Self::Avx => "avx",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::CascadeLake => "clk",
            Self::IceLakeClient => "icl",
            Self::IceLakeServer => "icx",
            Self::SapphireRapids => "spr",
            Self::GraniteRapids => "gnr",
            Self::Unknown(_) => return None,
        })
    }
}
