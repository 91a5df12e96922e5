//! Signs of device code that the compiler made but no device link turned into images.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, Sym};

use crate::elf::{Elf, Section, has_flag};
use crate::error::{Result, text};
use crate::layout::sections;
use crate::symbol_list;

/// Parts of the names of runtime functions that only the submission of a kernel calls.
const SUBMISSION_FUNCTIONS: [&str; 3] =
    ["7handler13setKernelInfo", "7handler13setKernelName", "7handler22extractArgsAndReqsFrom"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unlinked {
    /// The archive member that holds it.
    pub member: Option<String>,
    /// What it was compiled for, as triples; empty where the file does not say.
    pub targets: Vec<String>,
    /// The code is gone: a host linker that knows nothing of SYCL has dropped it.
    pub dropped: bool,
}

/// The sections in which `-fno-sycl-rdc` keeps a wrapped object, with finished images.
pub(super) fn wrapped_objects<'a>(file: &Elf<'a>) -> impl Iterator<Item = &'a Section> {
    bundles(file).filter(|(target, _)| is_finished(target)).map(|(_, section)| section)
}

fn bundles<'a>(file: &Elf<'a>) -> impl Iterator<Item = (&'a [u8], &'a Section)> {
    let unloaded = file.sections.iter().filter(|section| !has_flag(section, elf::SHF_ALLOC));
    unloaded.filter_map(|section| {
        Some((file.name(section).strip_prefix(sections::CODE_PREFIX.as_bytes())?, section))
    })
}

fn is_finished(target: &[u8]) -> bool {
    target.split(|&byte| byte == b'-').next().is_some_and(|kind| kind.ends_with(b"_image"))
}

pub(super) fn find(file: &Elf, has_images: bool) -> Result<Option<Unlinked>> {
    let mut targets: Vec<_> =
        bundles(file).map(|bundle| bundle.0).filter(|target| !is_finished(target)).collect();
    let present = !targets.is_empty()
        || file.section(sections::UNLINKED_OFFLOADING).is_some()
            && super::modules::platform_of_object(file)?.is_none();
    if !present {
        if has_images || file.header.e_type(LE) == elf::ET_REL {
            return Ok(None);
        }
        let list = file.section(symbol_list::SECTION).map(|list| file.data(list)).transpose()?;
        targets.extend(symbol_list::lines(list.unwrap_or_default()).map(|line| line.triple));
        if targets.is_empty() && !submits_kernels(file)? {
            return Ok(None);
        }
    }
    targets.sort_unstable();
    targets.dedup();
    let targets = targets.into_iter().map(|target| text(target).into_owned()).collect();
    Ok(Some(Unlinked { member: None, targets, dropped: !present }))
}

fn submits_kernels(file: &Elf) -> Result<bool> {
    let symbols = file.symbols(elf::SHT_DYNSYM)?;
    let imports = symbols.iter().filter(|symbol| symbol.is_undefined(LE));
    let mut names = imports.filter_map(|symbol| symbols.symbol_name(LE, symbol).ok());
    Ok(names.any(|name| {
        let method = name.strip_prefix(b"_ZN4sycl3_V1").unwrap_or_default();
        SUBMISSION_FUNCTIONS.iter().any(|start| method.starts_with(start.as_bytes()))
    }))
}
