//! Which programs and libraries this process has loaded, and from which files.
//!
//! Images are read from those files and not from the loaded copies: that works whatever the link
//! order, and nothing that we hand out can dangle after `dlclose`.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::slice;

use fatlink_catalog::fork::without_fork;

const DELETED: &[u8] = b" (deleted)";

/// Changes with every `dlopen` that loads something and every `dlclose` that unloads something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64, u64);

/// A loaded program or library.
#[derive(Clone, Debug)]
pub struct Module {
    /// As the loader knows it; empty for the program.
    pub name: PathBuf,
    pub addresses: Range<usize>,
    /// The addresses of each segment, and where it starts in the file.
    segments: Vec<(Range<usize>, u64)>,
}

impl Module {
    /// How far the segment that holds `address` goes on.
    pub fn bytes_after(&self, address: usize) -> Option<usize> {
        self.segments
            .iter()
            .find(|segment| segment.0.contains(&address))
            .map(|segment| segment.0.end - address)
    }

    pub fn file_offset(&self, address: usize) -> Option<u64> {
        let (range, offset) = self.segments.iter().find(|segment| segment.0.contains(&address))?;
        Some(offset + (address - range.start) as u64)
    }
}

/// The file behind a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile {
    pub path: PathBuf,
    pub inode: u64,
    pub is_deleted: bool,
}

/// Stops when `visit` returns false.
fn for_each_module<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader lends `info`, and `visit` is the closure below.
        unsafe { c_int::from(!(*visit.cast::<F>())(&*info)) }
    }
    // The loader holds a lock during this call, and does not reset that lock in a child process.
    // SAFETY: the closure outlives the call.
    without_fork(|| unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) });
}

pub fn generation() -> Generation {
    let mut generation = Generation::default();
    for_each_module(|info| {
        generation = Generation(info.dlpi_adds, info.dlpi_subs);
        false
    });
    generation
}

pub fn modules() -> Vec<Module> {
    let mut modules = Vec::new();
    for_each_module(|info| {
        // SAFETY: the name and the program headers stay put during the callback.
        let (name, headers) = unsafe {
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            (name, slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let bias = info.dlpi_addr as usize;
        let segments =
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = bias.wrapping_add(header.p_vaddr as usize);
                (start..start + header.p_memsz as usize, header.p_offset)
            });
        let segments: Vec<_> = segments.collect();
        let whole = segments
            .iter()
            .map(|segment| segment.0.clone())
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end));
        let name = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
        modules.extend(whole.map(|addresses| Module { name, addresses, segments }));
        true
    });
    modules
}

/// The loader's name for the library that holds `address`.
pub fn library_at(address: usize) -> Option<PathBuf> {
    modules()
        .into_iter()
        .find(|module| module.addresses.contains(&address))
        .map(|module| module.name)
}

/// The kernel's list of mappings. Unlike the loader's names, it survives `chdir` and renames.
pub struct Mappings(Vec<(Range<usize>, MappedFile)>);

impl Mappings {
    pub fn read() -> io::Result<Self> {
        let text = fs::read("/proc/self/maps")?;
        Ok(Self(text.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect()))
    }

    pub fn file_of(&self, module: &Module) -> Option<&MappedFile> {
        let overlaps = |range: &Range<usize>| {
            range.start < module.addresses.end && module.addresses.start < range.end
        };
        self.0.iter().find(|(range, _)| overlaps(range)).map(|(_, file)| file)
    }
}

/// `START-END PERMISSIONS OFFSET DEVICE INODE PATH`; `None` if no file is mapped.
fn parse_mapping(line: &[u8]) -> Option<(Range<usize>, MappedFile)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    let inode = str::from_utf8(fields.nth(3)?).ok()?.parse().ok()?;
    let path = Some(fields.next()?.trim_ascii_start()).filter(|path| path.starts_with(b"/"))?;
    let is_deleted = path.ends_with(DELETED);
    let path = OsStr::from_bytes(path.strip_suffix(DELETED).unwrap_or(path)).into();
    Some((range, MappedFile { path, inode, is_deleted }))
}

impl MappedFile {
    /// Never opens another file that has taken this one's name.
    pub fn open(&self, module: &Module) -> io::Result<File> {
        let by_path = match self.is_deleted {
            true => Err(io::Error::other("it was deleted or replaced after it was loaded")),
            false => File::open(&self.path),
        };
        by_path.or_else(|error| {
            let is_program = module.name.as_os_str().is_empty();
            let name = if is_program { Path::new("/proc/self/exe") } else { &module.name };
            let same = |file: &File| file.metadata().is_ok_and(|facts| facts.ino() == self.inode);
            File::open(name).ok().filter(same).ok_or(error)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_keep_odd_paths_and_notice_deletion() {
        let line = b"7f00-7f80 r--p 00000000 fe:01 42        /a b/\xff.so (deleted)";
        let (range, file) = parse_mapping(line).unwrap();
        assert_eq!((range, file.inode, file.is_deleted), (0x7f00..0x7f80, 42, true));
        assert_eq!(file.path.as_os_str().as_bytes(), b"/a b/\xff.so");
        assert!(parse_mapping(b"7f00-7f80 r-xp 00000000 00:00 0     [vdso]").is_none());
    }
}
