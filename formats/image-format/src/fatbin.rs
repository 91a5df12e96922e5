//! NVIDIA's fatbin: one translation unit's code for several GPUs, as members that the driver picks from.

use std::borrow::Cow;
use std::io::Read;

use crate::compression::{self, MAX_DECOMPRESSED_BYTES};
use crate::elf::Elf;
use crate::error::{Fields, ReadError, Result, part, range, text};
use crate::{NvidiaArch, NvidiaCode, NvidiaKind, NvidiaSuffix};

pub(crate) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
/// The magic, version 1 and the length of the header. The length of the members follows.
pub(crate) const HEAD: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const HEADER_BYTES: u64 = 16;
pub const ALIGNMENT: u64 = 8;
/// No byte of an LZ4 block stands for more than this many.
const LZ4_MAX_RATIO: u64 = 255;
/// A quarter smaller than the fast mode, which makes up for what many small members lose to one big one.
const LZ4_MODE: lz4::block::CompressionMode = lz4::block::CompressionMode::HIGHCOMPRESSION(4);

/// The fields of a member's header.
mod field {
    pub const KIND: usize = 0;
    pub const VERSION: usize = 2;
    pub const HEADER_BYTES: usize = 4;
    /// With padding.
    pub const PAYLOAD_BYTES: usize = 8;
    pub const COMPRESSED_BYTES: usize = 16;
    /// The offset of two more fields: the offset and the length of the options.
    pub const OPTIONS: usize = 20;
    pub const MINOR: usize = 24;
    pub const MAJOR: usize = 26;
    pub const ARCHITECTURE: usize = 28;
    pub const FLAGS: usize = 40;
    /// Old headers end here.
    pub const OBFUSCATION_KEY: usize = 48;
    pub const PLAIN_BYTES: usize = 56;
    pub const END: usize = 64;
}

mod kind {
    pub const PTX: u16 = 1;
    pub const CUBIN: u16 = 2;
    pub const LTO: u16 = 8;
}

mod flag {
    pub const LINUX_64_BIT: u64 = 0x11;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    /// Two compressions that no toolkit since CUDA 11 writes, and obfuscation.
    pub const OPAQUE: u64 = 0x1000 | 0x4000 | 0x10000;
    pub const ARCHITECTURE: u64 = 1 << 20;
    pub const FAMILY: u64 = 1 << 21;
    /// The cubin also holds code that the driver can finish for a related GPU.
    pub const FINALIZABLE: u64 = 1 << 24;
}

pub struct Fatbin<'a> {
    /// From its header to the end of its last member.
    pub bytes: &'a [u8],
    pub members: Vec<Member<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub kind: Kind,
    pub arch: NvidiaArch,
    /// Its header and its payload.
    pub bytes: &'a [u8],
    /// Where `bytes` starts in the fatbin.
    pub offset: u64,
    /// `None` if the payload is the code itself.
    pub packing: Option<Packing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cubin,
    /// With the major and minor version of the PTX language.
    Ptx {
        version: (u16, u16),
    },
    /// NVVM IR for link-time optimization, which no driver takes from a program.
    Lto,
    Other(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Lz4,
    /// Drivers read it from CUDA 12.4 on.
    Zstd,
    /// Only NVIDIA's tools can read it.
    Opaque,
}

pub fn is_fatbin(code: &[u8]) -> bool {
    code.starts_with(MAGIC)
}

impl<'a> Fatbin<'a> {
    /// Reads the headers of the fatbin that `bytes` starts with, and decompresses nothing.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = part(bytes, 0, HEADER_BYTES, "the fatbin header")?;
        let mut at = u64::from(header.u16_at(6));
        if !is_fatbin(bytes) || at < HEADER_BYTES {
            return Err(ReadError::at(0, "no fatbin starts here"));
        }
        let end = at + part(bytes, at, header.u64_at(8), "the fatbin")?.len() as u64;
        let (bytes, mut members) = (&bytes[..end as usize], Vec::new());
        while at < end {
            let member = Member::parse(bytes, at)?;
            at += member.bytes.len() as u64;
            members.push(member);
        }
        Ok(Self { bytes, members })
    }

    /// The cubins and PTX.
    pub fn loadable(&self) -> impl Iterator<Item = (NvidiaCode, &Member<'a>)> {
        self.members.iter().filter_map(|member| Some((member.loadable()?, member)))
    }
}

impl<'a> Member<'a> {
    fn parse(fatbin: &'a [u8], offset: u64) -> Result<Self> {
        let header =
            part(fatbin, offset, field::OBFUSCATION_KEY as u64, "a fatbin member's header")?;
        let flags = header.u64_at(field::FLAGS);
        let packing = match flags & (flag::LZ4 | flag::ZSTD | flag::OPAQUE) {
            0 => None,
            flag::LZ4 => Some(Packing::Lz4),
            flag::ZSTD => Some(Packing::Zstd),
            _ => Some(Packing::Opaque),
        };
        let header_bytes = u64::from(header.u32_at(field::HEADER_BYTES));
        let least = if packing.is_some() { field::END } else { field::OBFUSCATION_KEY };
        if header_bytes < least as u64 {
            return Err(ReadError::at(offset, "a fatbin member's header is too short"));
        }
        let length = header.u64_at(field::PAYLOAD_BYTES);
        let payload = part(fatbin, offset + header_bytes, length, "a fatbin member")?;
        let kind = match header.u16_at(field::KIND) {
            kind::CUBIN => Kind::Cubin,
            kind::PTX => {
                Kind::Ptx { version: (header.u16_at(field::MAJOR), header.u16_at(field::MINOR)) }
            }
            kind::LTO => Kind::Lto,
            other => Kind::Other(other),
        };
        let arch = NvidiaArch::new(
            header.u32_at(field::ARCHITECTURE),
            flags & flag::ARCHITECTURE != 0,
            flags & flag::FAMILY != 0,
        );
        let bytes = &fatbin[offset as usize..][..header_bytes as usize + payload.len()];
        Ok(Self { kind, arch, bytes, offset, packing })
    }

    /// `None` unless it is a cubin or PTX.
    pub fn loadable(&self) -> Option<NvidiaCode> {
        let kind = match self.kind {
            Kind::Cubin => NvidiaKind::Cubin,
            Kind::Ptx { version } => NvidiaKind::Ptx { version },
            Kind::Lto | Kind::Other(_) => return None,
        };
        Some(NvidiaCode { kind, arch: self.arch })
    }

    /// Of the PTX language, or of the cubin's ABI.
    pub fn version(&self) -> (u16, u16) {
        (self.bytes.u16_at(field::MAJOR), self.bytes.u16_at(field::MINOR))
    }

    fn header(&self) -> &'a [u8] {
        &self.bytes[..self.bytes.u32_at(field::HEADER_BYTES) as usize]
    }

    /// As stored, with padding.
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[self.header().len()..]
    }

    /// Where that starts in the fatbin.
    pub fn payload_offset(&self) -> u64 {
        self.offset + self.header().len() as u64
    }

    /// What the driver passes to `ptxas` when it compiles this PTX.
    pub fn options(&self) -> Cow<'a, str> {
        let header = self.header();
        let options = || {
            let place = range(header, header.u32_at(field::OPTIONS).into(), 8)?;
            range(header, place.u32_at(0).into(), place.u32_at(4).into())
        };
        let has_options = self.kind != Kind::Cubin && header.u32_at(field::OPTIONS) != 0;
        text(if has_options { options().unwrap_or_default() } else { &[] })
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.packing, Some(Packing::Lz4 | Packing::Zstd))
    }

    /// The length of [`Self::code`], without decompressing.
    pub fn size(&self) -> u64 {
        if self.is_compressed() {
            self.bytes.u64_at(field::PLAIN_BYTES)
        } else {
            self.payload().len() as u64
        }
    }

    /// Decompressed anew on each call. An opaque member's is its payload.
    pub fn code(&self) -> Result<Cow<'a, [u8]>> {
        if !self.is_compressed() {
            return Ok(self.payload().into());
        }
        let (packed, size) = (self.compressed()?, self.size());
        let code = match self.packing {
            Some(Packing::Zstd) => compression::decompress_to(packed, size),
            _ => expand_lz4(packed, size),
        };
        code.map(Cow::Owned).map_err(|error| error.within(self.payload_offset()))
    }

    /// Runs a reader on the code, and places its error in the fatbin.
    pub fn read_code<T>(&self, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        read(&self.code()?)
            .map_err(|error| error.inside(self.payload_offset(), self.is_compressed()))
    }

    /// The code from its start, for a reader that wants little of it. Only zstd can give that.
    pub fn stream(&self) -> Option<impl Read + use<'a>> {
        if self.packing != Some(Packing::Zstd) {
            return None;
        }
        zstd::Decoder::with_buffer(self.compressed().ok()?).ok()
    }

    fn compressed(&self) -> Result<&'a [u8]> {
        let length = self.bytes.u32_at(field::COMPRESSED_BYTES).into();
        part(self.payload(), 0, length, "a compressed member")
            .map_err(|error| error.within(self.payload_offset()))
    }

    /// The bytes of this member with its payload compressed, if it is plain and gains by that.
    /// `level` is zstd's.
    pub fn compress(&self, packing: Packing, level: i32) -> Option<Vec<u8>> {
        let (header, code) = (self.header(), self.payload());
        if self.packing.is_some()
            || header.len() < field::END
            || code.len() as u64 > MAX_DECOMPRESSED_BYTES
        {
            return None;
        }
        let (packed, flag) = match packing {
            Packing::Lz4 => (lz4::block::compress(code, Some(LZ4_MODE), false).ok()?, flag::LZ4),
            Packing::Zstd => (zstd::bulk::compress(code, level).ok()?, flag::ZSTD),
            Packing::Opaque => return None,
        };
        let mut member = with_payload(header.to_vec(), &packed);
        put(&mut member, field::COMPRESSED_BYTES, &(packed.len() as u32).to_le_bytes());
        put(&mut member, field::FLAGS, &(header.u64_at(field::FLAGS) | flag).to_le_bytes());
        put(&mut member, field::PLAIN_BYTES, &(code.len() as u64).to_le_bytes());
        (member.len() < self.bytes.len()).then_some(member)
    }
}

fn expand_lz4(block: &[u8], size: u64) -> Result<Vec<u8>> {
    compression::check_size(size)?;
    let refuse = |cause: &str| ReadError::at(0, format!("cannot decompress {size} bytes: {cause}"));
    if size > block.len() as u64 * LZ4_MAX_RATIO {
        return Err(refuse("the block is too short for that"));
    }
    let mut code = vec![0; size as usize];
    match lz4::block::decompress_to_buffer(block, i32::try_from(size).ok(), &mut code) {
        Ok(length) if length == code.len() => Ok(code),
        Ok(length) => Err(refuse(&format!("there are {length}"))),
        Err(error) => Err(refuse(&error.to_string())),
    }
}

fn put(header: &mut [u8], field: usize, value: &[u8]) {
    header[field..][..value.len()].copy_from_slice(value);
}

fn with_payload(mut member: Vec<u8>, payload: &[u8]) -> Vec<u8> {
    let padded = payload.len().next_multiple_of(ALIGNMENT as usize);
    put(&mut member, field::PAYLOAD_BYTES, &(padded as u64).to_le_bytes());
    let end = member.len() + padded;
    member.extend(payload);
    member.resize(end, 0);
    member
}

/// What precedes members of this many bytes.
pub fn header(member_bytes: u64) -> Vec<u8> {
    [HEAD, member_bytes.to_le_bytes()].concat()
}

/// A fatbin of these members, each given as its [`Member::bytes`].
pub fn write<'m>(members: impl IntoIterator<Item = &'m [u8]>) -> Vec<u8> {
    let members = Vec::from_iter(members).concat();
    [header(members.len() as u64), members].concat()
}

/// The bytes of the member that `fatbinary` makes of a cubin. A cubin does not record an `f` in `arch`.
pub fn cubin_member(cubin: &[u8], arch: NvidiaArch) -> Result<Vec<u8>> {
    const MEMBER_VERSION: u16 = 0x101;
    let file = Elf::parse(cubin)?;
    let mut header = vec![0; field::END];
    let mut flags = flag::LINUX_64_BIT
        | match arch.suffix {
            NvidiaSuffix::None => 0,
            NvidiaSuffix::Family => flag::FAMILY,
            NvidiaSuffix::Architecture => flag::ARCHITECTURE,
        };
    // The driver decides from the header alone whether it can finish the code for another GPU.
    if arch.major >= 10
        && let Some(section) = file.section(".nv.compat")
    {
        let attributes = file.data(section)?;
        flags |= flag::FINALIZABLE;
        put(&mut header, field::OPTIONS, &(field::END as u32).to_le_bytes());
        header.extend(
            [field::END as u32 + 8, attributes.len() as u32].map(u32::to_le_bytes).concat(),
        );
        header.push(0);
        header.extend(attributes);
        header.resize(header.len().next_multiple_of(ALIGNMENT as usize), 0);
    }
    let header_bytes = header.len() as u32;
    put(&mut header, field::KIND, &kind::CUBIN.to_le_bytes());
    put(&mut header, field::VERSION, &MEMBER_VERSION.to_le_bytes());
    put(&mut header, field::HEADER_BYTES, &header_bytes.to_le_bytes());
    put(&mut header, field::MINOR, &u16::from(file.header.e_ident.abi_version).to_le_bytes());
    put(&mut header, field::MAJOR, &1_u16.to_le_bytes());
    put(&mut header, field::ARCHITECTURE, &(arch.major * 10 + arch.minor).to_le_bytes());
    put(&mut header, field::FLAGS, &flags.to_le_bytes());
    Ok(with_payload(header, cubin))
}

/// A fatbin with only the cubin or PTX at `index`. `None` if the code is no intact fatbin.
pub fn fatbin_with_only(code: &[u8], index: usize) -> Option<Vec<u8>> {
    let fatbin = Fatbin::parse(code).ok()?;
    let (_, member) = fatbin.loadable().nth(index)?;
    Some(write([member.bytes]))
}
