//! Whether a file goes on to the end that its format promises. A short write leaves the start of
//! the file, so bytes that do not start as the format are the tool's own doing, and pass.

use memchr::memmem;
use object::{archive, elf};

type Checked = Result<(), String>;

pub const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
pub const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";
pub const FATBIN_MAGIC: &[u8] = b"\x50\xed\x55\xba";
pub const BUNDLE_MAGIC: &[u8] = fatlink_image_format::offload_bundle::MAGIC;
pub const ELF_MAGIC: &[u8] = &elf::ELFMAG;
pub const ARCHIVE_MAGIC: &[u8] = &archive::MAGIC;
const STRING_TABLE_BLOCK: u8 = 23;

/// Checks a file that starts with one of `magics`, or ends inside one.
pub fn check(file: &[u8], magics: &[&[u8]]) -> Checked {
    match magics.iter().find(|magic| file.starts_with(magic) || magic.starts_with(file)) {
        None => Ok(()),
        Some(magic) if file.len() <= magic.len() => Err("it ends in its first bytes".into()),
        Some(&BITCODE_MAGIC) => bitcode(file),
        Some(&ELF_MAGIC) if file.len() < size_of::<elf::FileHeader64<object::LittleEndian>>() => {
            Err("it ends in its header".into())
        }
        Some(_) => {
            fatlink_image_format::check_whole(file).map(drop).map_err(|error| error.to_string())
        }
    }
}

/// PTX has no end mark, so a cut between two definitions passes. LLVM does report a failed write.
pub fn ptx(text: &[u8]) -> Checked {
    let (mut depth, mut last) = (0, &[][..]);
    for line in text.split(|&byte| byte == b'\n') {
        let code = line[..memmem::find(line, b"//").unwrap_or(line.len())].trim_ascii();
        if !code.is_empty() && !code.starts_with(b".file") {
            depth += code
                .iter()
                .map(|&byte| i64::from(byte == b'{') - i64::from(byte == b'}'))
                .sum::<i64>();
            last = code;
        }
    }
    let ends_a_definition = matches!(last, [.., b'}' | b';']) || last.starts_with(b".address_size");
    let is_whole = depth == 0 && ends_a_definition && text.ends_with(b"\n");
    if is_whole { Ok(()) } else { Err("the PTX is cut short".into()) }
}

/// Each top-level block has a word with its id and one with its length. The string table is last.
fn bitcode(file: &[u8]) -> Checked {
    let (mut rest, mut has_strings) = (&file[BITCODE_MAGIC.len()..], false);
    while let Some((&[first, second, _, _, length @ ..], after)) = rest.split_first_chunk::<8>() {
        has_strings |= (first >> 2 | second << 6) == STRING_TABLE_BLOCK;
        let bytes = 4 * u32::from_le_bytes(length) as usize;
        rest = after.get(bytes..).ok_or("a block of the bitcode is cut short")?;
    }
    if has_strings { Ok(()) } else { Err("the bitcode has no string table".into()) }
}
