//! Shrinks the CUDA and HIP modules of a host file.
//!
//! `plan` decides which members stay, `repack` makes each module anew, the editors of `host` put
//! those in the file, and `verify` reads the copy back.

mod plan;
mod repack;
mod verify;

use std::fs::File;
use std::path::Path;

use fatlink_catalog::Device;
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::module::Module;
use fatlink_image_format::{Binary, BinaryKind, Modules, ReadError};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use self::plan::Plan;
use self::repack::Packer;
use crate::error::{FileError, Result};
use crate::host::linked::editor::Editor;
use crate::host::{self, linked};
use crate::output::{Extent, Extents, Spool};
use crate::report::{Report, Tally};
use crate::source::Source;
use crate::verify::HostFile;
use crate::{Options, Progress, Step};

/// How much of a module other code may rely on. The most restrictive last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    /// Only records for the runtime lead to it.
    Free,
    /// Other code may have its address, and its length. It keeps both, and is not compressed.
    Start,
    /// Other code may point into it, so it stays as it is.
    Whole,
}

/// What a module becomes.
pub struct Repacked<'m, 'a> {
    pub module: &'m Module<'a>,
    pub pin: Pin,
    /// Whether each of its members stays.
    pub kept: Vec<bool>,
    /// Never longer than the module.
    pub content: Extents<'a>,
    pub is_changed: bool,
}

pub struct ModuleShrinker<'s> {
    pub options: &'s Options,
    pub devices: &'s [Device],
    pub config: &'s DeviceConfig,
    /// For temporary files.
    pub folder: &'s Path,
    pub progress: Progress<'s>,
}

impl ModuleShrinker<'_> {
    pub fn shrink<'a>(
        &self,
        input: HostFile<'a>,
        modules: &Modules<'a>,
        output: &mut File,
    ) -> Result<Report> {
        let HostFile { source, binary } = input;
        let is_linked = matches!(binary.kind, BinaryKind::Program | BinaryKind::SharedLibrary);
        let layout = is_linked.then(|| ElfLayout::parse(source)).transpose()?;
        let editor = layout.as_ref().map(Editor::new).transpose()?;
        let mut pins = Vec::from_iter(modules.all.iter().map(first_pin));
        if let Some(editor) = &editor {
            linked::references::pin(source, &editor.pointers, &modules.all, &mut pins)?;
        }
        let mut plan = source.releasing(|| Plan::new(self, modules, &pins))?;

        let spool = &Spool::new(self.folder)?;
        let packer = Packer::new(binary, &modules.all, self.options, spool);
        let length = |module: &Module| module.bytes().len() as u64;
        (self.progress)(Step::Found(modules.all.iter().map(length).sum()));
        let repack = |((module, &pin), kept): ((_, _), &Vec<bool>)| {
            let repacked = packer.repack(module, pin, kept);
            source.release(module.bytes());
            (self.progress)(Step::Done(length(module)));
            repacked
        };
        let repacked = modules.all.par_iter().zip(&pins).zip(&plan.kept).map(repack);
        let repacked = repacked.collect::<Result<Vec<_>>>()?;
        plan.report.warnings.extend(packer.obstacle(&repacked));

        let (mut extents, refilled) = edit(source, binary, editor, &repacked)?;
        if self.devices.is_empty() && extents.len() >= source.len() as u64 {
            extents = Extent::Input(source).into();
        }
        extents.write(source, spool, &mut *output)?;

        let copy = Source::of(output)?;
        let read = || Ok::<_, ReadError>((Binary::read(&copy)?, Modules::find_quickly(&copy)?));
        let unreadable = |error| FileError::Mismatch(format!("it cannot be read: {error}"));
        let (copied, found) = copy.releasing(read).map_err(unreadable)?;
        verify::copy(
            input,
            HostFile { source: &copy, binary: &copied },
            &repacked,
            &found.all,
            &refilled,
        )?;

        let [before, after] = [modules, &found].map(|modules| modules.images(Vec::new()));
        let kept = before.iter().filter(|image| plan::stays(&repacked, image));
        let total = Tally {
            size_before: source.len() as u64,
            size_after: extents.len(),
            code_before: modules.all.iter().map(length).sum(),
            code_after: found.all.iter().map(length).sum(),
            images: before.len(),
            compressed: kept
                .zip(&after)
                .filter(|(old, new)| !old.is_compressed() && new.is_compressed())
                .count(),
            dropped: before.len() - after.len(),
            ..Tally::default()
        };
        Ok(Report { total, ..plan.finish(self, &repacked)? })
    }
}

/// What holds before any reference is looked for.
fn first_pin(module: &Module) -> Pin {
    match (module.has_own_section, module.records.is_empty()) {
        (false, _) => Pin::Whole,
        (true, true) => Pin::Start,
        (true, false) => Pin::Free,
    }
}

/// The copy, and the sections of a linked file that were refilled for it.
fn edit<'a>(
    bytes: &'a [u8],
    binary: &Binary,
    editor: Option<Editor<'_, 'a>>,
    repacked: &[Repacked<'_, 'a>],
) -> Result<(Extents<'a>, FxHashSet<usize>)> {
    let mut refilled = FxHashSet::default();
    let extents = match editor {
        _ if repacked.iter().all(|module| !module.is_changed) => Extent::Input(bytes).into(),
        Some(mut editor) => {
            refilled = linked::modules::edit(&mut editor, repacked)?;
            editor.finish()?
        }
        None if binary.kind == BinaryKind::Archive => {
            host::edit_each_object(bytes, |object, start| {
                host::edit_modules_of_object(object, start, repacked)
            })?
        }
        None => host::edit_modules_of_object(bytes, 0, repacked)?,
    };
    Ok((extents, refilled))
}
