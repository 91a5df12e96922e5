//! SYCLBIN files, which `icpx -fsyclbin` writes: device images with no host code around them.
//!
//! The file is one of LLVM's offload binaries. It holds abstract modules, each a list of property
//! sets with the code that they describe. DPC++ 2025.3 to 2026.2 keep them in tables inside the
//! only entry. The design of SYCLBIN version 2 gives each part an entry of its own.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::error::{Fields, ReadError, Result, part};
use crate::offload_binary::OffloadBinary;
use crate::{Image, MAX_EXPANSION, PropertySets, Releases, names};

const TABLES_MAGIC: &[u8] = b"IBYS";

const TABLES_HEADER_BYTES: u64 = 56;
/// Of an abstract module's row, and of a row that describes code.
const ROW_BYTES: u64 = 32;

/// A stretch of the file, which errors can place.
#[derive(Clone, Copy)]
struct Span<'a> {
    offset: u64,
    bytes: &'a [u8],
}

impl<'a> Span<'a> {
    fn part(self, start: u64, length: u64, what: &str) -> Result<Self> {
        let bytes =
            part(self.bytes, start, length, what).map_err(|error| error.within(self.offset))?;
        Ok(Self { offset: self.offset + start, bytes })
    }

    fn rest(self, start: u64, what: &str) -> Result<Self> {
        self.part(start, (self.bytes.len() as u64).saturating_sub(start), what)
    }

    /// The part whose offset and size are the two words at `field` of `row`.
    fn named_by(self, row: &[u8], field: usize, what: &str) -> Result<Self> {
        self.part(row.u64_at(field), row.u64_at(field + 8), what)
    }

    fn rows(
        self,
        start: u64,
        count: u64,
        size: u64,
        what: &str,
    ) -> Result<impl Iterator<Item = &'a [u8]> + use<'a>> {
        Ok(self.part(start, count.saturating_mul(size), what)?.bytes.chunks_exact(size as usize))
    }

    fn error(self, cause: impl Into<String>) -> ReadError {
        ReadError::at(self.offset, cause)
    }
}

struct Reader<'a> {
    images: Vec<Image<'a>>,
    /// Rows may share their data, so a small file could describe a vast one.
    bytes_left: u64,
}

/// One image for each piece of code, with its module's number for its descriptor.
pub(crate) fn images(bytes: &[u8]) -> Result<Vec<Image<'_>>> {
    /// Longer than any role or number.
    const MAX_VALUE_BYTES: usize = 64;
    let binary = OffloadBinary::parse(bytes)?;
    let mut reader = Reader { images: Vec::new(), bytes_left: bytes.len() as u64 * MAX_EXPANSION };
    let mut modules = BTreeMap::<_, (Option<Span>, Vec<Span>)>::new();
    for entry in &binary.entries {
        let data = Span { offset: entry.offset, bytes: entry.code };
        if binary.entries.len() == 1 && data.bytes.starts_with(TABLES_MAGIC) {
            reader.tables(data)?;
            continue;
        }
        let [role, module] = ["role", "am_index"].map(|key| entry.value(key, MAX_VALUE_BYTES));
        let module = module.and_then(|number| str::from_utf8(number).ok()?.parse().ok());
        match (role, module) {
            (Some(b"global_metadata"), _) => {}
            (Some(b"am_metadata"), Some(module)) => {
                modules.entry(module).or_default().0 = Some(data)
            }
            (Some(b"ir" | b"native"), Some(module)) => {
                modules.entry(module).or_default().1.push(data)
            }
            _ => return Err(data.error("this offload binary's entry is no part of a SYCLBIN file")),
        }
    }
    for (module, (properties, pieces)) in modules {
        for piece in pieces {
            let properties = properties.ok_or_else(|| piece.error("a module has no properties"))?;
            let skipped = piece.part(0, 8, "an image's header")?.bytes.u64_at(0);
            reader.add(module, properties, piece.rest(skipped.saturating_add(8), "an image")?)?;
        }
    }
    let container = Releases::with_offload_binary(binary.version);
    for record in reader.images.iter_mut().filter_map(Image::sycl_mut) {
        record.container = container;
    }
    Ok(reader.images)
}

impl<'a> Reader<'a> {
    fn tables(&mut self, data: Span<'a>) -> Result<()> {
        let header = data.part(0, TABLES_HEADER_BYTES, "the SYCLBIN header")?.bytes;
        let [version, modules, ir, native] = [4, 8, 12, 16].map(|at| u64::from(header.u32_at(at)));
        if version != 1 {
            return Err(data.error(format!("SYCLBIN version {version} is unknown")));
        }
        let mut end = TABLES_HEADER_BYTES;
        let mut next = |length: u64, what| {
            let table = data.part(end, length, what)?;
            end = (end + length).next_multiple_of(8);
            Ok(table)
        };
        let module_rows = next(modules * ROW_BYTES, "the list of modules")?;
        let ir_rows = next(ir * ROW_BYTES, "the list of IR images")?;
        let native_rows = next(native * ROW_BYTES, "the list of native images")?;
        let metadata = next(header.u64_at(24), "the table of properties")?;
        let code = next(header.u64_at(32), "the table of code")?;
        for (module, row) in module_rows.bytes.chunks_exact(ROW_BYTES as usize).enumerate() {
            let properties = metadata.named_by(row, 0, "a module's properties")?;
            for (list, field) in [(ir_rows, 16), (native_rows, 24)] {
                let [count, first] = [field, field + 4].map(|at| u64::from(row.u32_at(at)));
                for image in list.rows(first * ROW_BYTES, count, ROW_BYTES, "a module's images")? {
                    self.add(module, properties, code.named_by(image, 16, "an image")?)?;
                }
            }
        }
        Ok(())
    }

    /// The code itself tells its target, more exactly than the file's label does.
    fn add(&mut self, module: usize, properties: Span<'a>, code: Span<'a>) -> Result<()> {
        self.spend(properties, properties.bytes.len() + size_of::<Image>())?;
        let sets = PropertySets::parse(&String::from_utf8_lossy(properties.bytes))
            .map_err(|error| properties.error(format!("in a module's properties, {error}")))?;
        let listed = [names::KERNEL_NAMES, names::EXPORTED_SYMBOLS].map(|name| sets.set(name));
        let names = listed.into_iter().flatten().flat_map(|set| set.keys());
        let entries = names.map(|name| Cow::Owned(name.clone())).collect();
        let mut image = Image::bare(code.bytes, sets);
        if let Some(record) = image.sycl_mut() {
            record.descriptor = module;
        }
        self.images.push(Image { offset: code.offset, entries, ..image });
        Ok(())
    }

    fn spend(&mut self, at: Span, bytes: usize) -> Result<()> {
        let cause = "the file leads to more names and properties than the limit allows";
        self.bytes_left =
            self.bytes_left.checked_sub(bytes as u64).ok_or_else(|| at.error(cause))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AspectId;
    use crate::offload_binary::{ENTRY_BYTES, HEADER_BYTES, MAGIC};

    /// A file of version 2, from each entry's role and data. All belong to module 0.
    fn file(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let words =
            |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let start = HEADER_BYTES + ENTRY_BYTES * entries.len() as u64;
        let (mut rows, mut rest) = (Vec::new(), Vec::new());
        for (role, data) in entries {
            let mut put = |bytes: &[u8]| {
                rest.extend([bytes, b"\0"].concat());
                start + (rest.len() - bytes.len() - 1) as u64
            };
            let [a, b, c, d] = ["role", role, "am_index", "0"].map(|text| put(text.as_bytes()));
            let keys = put(&words(&[a, b, role.len() as u64, c, d, 1]));
            rows.extend([0, keys, 2, put(data), data.len() as u64]);
        }
        let header = [start + rest.len() as u64, HEADER_BYTES, entries.len() as u64];
        [MAGIC, &2u32.to_le_bytes(), &words(&header), &words(&rows), &rest].concat()
    }

    #[test]
    fn version_2_groups_its_entries_in_any_order() {
        let properties = b"[SYCL/device requirements]\naspects=2|gAAAAAAAAAgBAAAA\n\
                           [SYCL/kernel names]\nk=1|1\n";
        let code = ("ir", &b"\x03\0\0\0\0\0\0\0[a]code"[..]);
        let whole = file(&[code, ("global_metadata", b""), ("am_metadata", properties)]);
        let [image] = &images(&whole).unwrap()[..] else { panic!("not one image") };
        assert_eq!((image.stored, &image.entries[..]), (&b"code"[..], &["k".into()][..]));
        assert!(whole[image.offset as usize..].starts_with(b"code"));
        assert_eq!(image.requirements().aspects, [AspectId::FP64]);
        assert!((0..whole.len()).all(|length| images(&whole[..length]).is_err()));
        assert_eq!(images(&file(&[code])).unwrap_err().cause, "a module has no properties");
        assert!(images(&file(&[("other", b"")])).unwrap_err().cause.contains("no part of"));
    }
}
