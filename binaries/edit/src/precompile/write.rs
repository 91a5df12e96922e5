//! Puts the native code of a plan into a copy of the file, and reads that back.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use fatlink_catalog::{Decompression, Usability};
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::layout::{ImageFormat, target_strings};
use fatlink_image_format::{Binary, Content, CpuIsa, Image, Modules};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builds::Builds;
use super::intel_gpu::{self, Portable};
use super::plan::{Change, Plan, Site};
use super::{Precompile, Precompiled, nvidia, twin};
use crate::code::{Action, Blob, BlobId, Compression, Encoder, Keep, Stored};
use crate::error::{FileError, Result};
use crate::host::linked::additions::{Addition, add_images};
use crate::host::linked::editor::Editor;
use crate::host::linked::{Places, edit_images, fatbins};
use crate::output::Spool;
use crate::plan::devices::JudgedFile;
use crate::source::Source;
use crate::verify::{self, HostFile, ensure};

pub struct Writer<'w> {
    pub request: &'w Precompile<'w>,
    pub builds: &'w Builds,
    pub compression: Compression,
    /// For temporary files.
    pub folder: &'w Path,
}

/// What a site gets.
struct NewCode<'a> {
    blob: Blob<'a>,
    /// Of the code, before it was compressed.
    hash: blake3::Hash,
    /// The named devices that it is native for.
    devices: Vec<usize>,
    /// What it needs, if it is for a CPU.
    instruction_set: Option<CpuIsa>,
}

/// For each build of a change, why its devices get no native code, if so.
type Flaws = Vec<Option<String>>;

/// The input of one file's copy.
struct Input<'i, 'a> {
    file: HostFile<'a>,
    modules: &'i Modules<'a>,
    movable: &'i [bool],
    decompression: Decompression,
    encoder: Encoder<'i, 'a>,
}

/// One image of the copy.
struct Expected<'e> {
    model: usize,
    twin: Option<&'e Addition>,
    /// `None` if it has the model's code.
    code: Option<&'e NewCode<'e>>,
}

impl Writer<'_> {
    /// Writes nothing if the file gains nothing.
    pub fn write(&self, source: &Source, plan: &Plan, output: &mut File) -> Result<Precompiled> {
        let mut report = plan.others.clone();
        if plan.changes.is_empty() {
            return Ok(report);
        }
        let (binary, spool) = (&Binary::read(source)?, &Spool::new(self.folder)?);
        let modules = &source.releasing(|| Modules::find(source, binary))?;
        let input = &Input {
            file: HostFile { source, binary },
            modules,
            movable: &plan.movable,
            decompression: Decompression::of(binary, self.request.release),
            encoder: Encoder { source, spool, compression: self.compression, progress: &|_| {} },
        };
        let assemble = |(&site, change): (&Site, &Change)| self.assemble(input, site, change);
        let assembled: Vec<_> = plan.changes.par_iter().map(assemble).collect::<Result<_>>()?;
        let mut new = Vec::new();
        for ((&site, change), (code, flaws)) in plan.changes.iter().zip(assembled) {
            change
                .wanted
                .iter()
                .zip(flaws)
                .for_each(|(wanted, flaw)| wanted.count(&mut report, flaw));
            new.extend(code.map(|code| (site, change, code)));
        }
        if !new.is_empty() {
            self.edit(input, &new, output)?;
        }
        Ok(report)
    }

    fn assemble<'a>(
        &self,
        input: &Input<'_, 'a>,
        site: Site,
        change: &Change,
    ) -> Result<(Option<NewCode<'a>>, Flaws)> {
        let (images, compress) = (&input.file.binary.images, self.request.compress);
        let mut outputs = Vec::new();
        for wanted in &change.wanted {
            let output = self.builds.output(wanted.build)?;
            let flaw = match (site, &output) {
                (
                    Site::Twin(image, target_strings::INTEL_GPU) | Site::IntelGpuImage(image),
                    Ok(binary),
                ) => intel_gpu::flaw(binary, &images[image]),
                _ => None,
            };
            outputs.push(flaw.map_or(output, Err));
        }
        // Without the code for a device that was not named, that device would fare worse.
        let all = || change.wanted.iter().zip(&outputs);
        let fatal = all()
            .filter(|(wanted, _)| wanted.serves.is_none())
            .find_map(|(_, output)| output.as_ref().err());
        let flaws: Flaws =
            outputs.iter().map(|output| output.as_ref().err().or(fatal).cloned()).collect();
        let built =
            || all().filter_map(|(wanted, output)| Some((wanted, &**output.as_ref().ok()?)));
        let devices: Vec<_> =
            built().filter_map(|(wanted, _)| Some(wanted.serves.as_ref()?.device)).collect();
        let is_for_a_launch = change.wanted.iter().any(|wanted| wanted.serves.is_some());
        if fatal.is_some() || is_for_a_launch && devices.is_empty() {
            return Ok((None, flaws));
        }

        // One build may be wanted for a named device, and again to spare that device.
        let by_build: IndexMap<_, _> =
            built().map(|(wanted, code)| (wanted.build, (&wanted.architecture, code))).collect();
        let distinct = Vec::from_iter(by_build.into_values());
        let binaries: Vec<_> = distinct.iter().map(|(_, code)| *code).collect();
        let may_compress =
            |image: &Image| image.is_compressed() || compress && input.decompression.takes(image);
        let (code, compresses) = match site {
            Site::Twin(image, target_strings::CPU) => {
                (binaries[0].to_vec(), compress && may_compress(&images[image]))
            }
            Site::Twin(image, _) => {
                let read = |(spirv, options): &(_, String)| {
                    self.builds
                        .read(spirv)
                        .map(|spirv| Portable { spirv, options: options.clone() })
                };
                let portable = change.portable.as_ref().map(read).transpose()?;
                let earlier = change.earlier.map(|earlier| images[earlier].code()).transpose()?;
                (
                    intel_gpu::archive(&earlier.unwrap_or_default(), &binaries, portable)?,
                    compress && may_compress(&images[image]),
                )
            }
            Site::IntelGpuImage(image) => (
                intel_gpu::archive(&images[image].code()?, &binaries, None)?,
                may_compress(&images[image]),
            ),
            Site::NvidiaImage(image) => {
                let image = &images[image];
                (
                    nvidia::fatbin(&image.code()?, &distinct, compress && !image.is_compressed())?,
                    image.is_compressed(),
                )
            }
            Site::Module(module) => {
                (nvidia::fatbin(input.modules.all[module].bytes(), &distinct, compress)?, false)
            }
        };
        if !matches!(site, Site::Twin(..)) {
            input.file.source.release(input.file.source);
        }
        let instruction_set = match Content::identify(&code)? {
            Content::Cpu(needed) => Some(needed),
            _ => None,
        };
        let blob = input.encoder.store(&code, compresses)?;
        Ok((Some(NewCode { blob, hash: blake3::hash(&code), devices, instruction_set }), flaws))
    }

    fn edit<'a>(
        &self,
        input: &Input<'_, 'a>,
        new: &[(Site, &Change, NewCode<'a>)],
        output: &mut File,
    ) -> Result<()> {
        let (HostFile { source, binary }, encoder) = (input.file, &input.encoder);
        let (images, file) = (&binary.images, &ElfLayout::parse(source)?);
        let (mut editor, mut refilled) = (Editor::new(file)?, FxHashSet::default());

        let is_image = |site| matches!(site, Site::IntelGpuImage(_) | Site::NvidiaImage(_));
        let repacks = new.iter().any(|(site, ..)| is_image(*site));
        let (mut blobs, mut stored) = (Vec::new(), Vec::new());
        if repacks {
            (blobs, stored) =
                encoder.encode(images, &vec![Action::Keep(Keep::default()); images.len()])?;
        }
        let (mut by_hash, mut replaced) = (FxHashMap::default(), FxHashMap::default());
        let (mut additions, mut added, mut modules) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (site, change, code) in new {
            let blob = *by_hash.entry((code.hash, code.blob.is_compressed)).or_insert_with(|| {
                blobs.push(code.blob.clone());
                BlobId(blobs.len() - 1)
            });
            let format =
                if code.blob.is_compressed { ImageFormat::Compressed } else { ImageFormat::None };
            match *site {
                Site::IntelGpuImage(image) | Site::NvidiaImage(image) => {
                    stored[image] = Stored::Code { blob, format };
                    replaced.insert(image, code);
                }
                Site::Twin(model, target) => {
                    let name = |device| change.only_for.get(device).copied();
                    let listings = IndexSet::<_>::from_iter(code.devices.iter().map(name));
                    // Every processor that the driver supports has SSE 4.2.
                    let guard = code.instruction_set.filter(|&isa| isa > CpuIsa::Sse42);
                    for only_for in listings {
                        let properties =
                            twin::properties(&images[model], target, only_for, guard.is_some());
                        additions.push(Addition { model, target, blob, format, properties, guard });
                        added.push(code);
                    }
                }
                Site::Module(module) => {
                    modules.insert(module, code.blob.extents.clone());
                }
            }
        }
        let mut places = Places::default();
        if repacks {
            places = edit_images(&mut editor, &blobs, binary, &mut stored)?;
            let with_code = images.iter().filter(|image| !image.stored.is_empty());
            refilled.extend(with_code.filter_map(|image| file.section_at(image.offset)));
        }
        refilled.extend(fatbins::replace(&mut editor, &input.modules.all, input.movable, modules)?);
        add_images(&mut editor, images, &additions, &blobs, places)?;
        editor.finish()?.write(source, encoder.spool, &mut *output)?;

        let unreadable = |error| FileError::Mismatch(format!("it cannot be read: {error}"));
        let copy = &Source::of(output)?;
        let copy = HostFile { source: copy, binary: &Binary::read(copy).map_err(unreadable)? };
        let copied = &ElfLayout::parse(copy.source).map_err(unreadable)?;
        verify::same_host([source, copy.source], [file, copied], &refilled)?;
        let kept = (0..images.len()).map(|model| Expected {
            model,
            twin: None,
            code: replaced.get(&model).copied(),
        });
        let twins = additions.iter().zip(added).map(|(twin, code)| Expected {
            model: twin.model,
            twin: Some(twin),
            code: Some(code),
        });
        let mut expected: Vec<_> = kept.chain(twins).collect();
        expected.sort_by_key(|own| images[own.model].sycl().descriptor);
        self.verify_images(input.file, copy, &expected)?;
        verify_modules(input, [file, copied], copy, new)
    }

    fn verify_images(&self, input: HostFile, copy: HostFile, expected: &[Expected]) -> Result<()> {
        let found = &copy.binary.images;
        ensure(found.len() == expected.len(), || {
            format!("it has {} images, not {}", found.len(), expected.len())
        })?;
        if expected.iter().all(|own| own.code.is_none()) {
            return Ok(());
        }
        let (devices, config) = (self.request.devices, self.request.config);
        let coverage = &JudgedFile::of(copy, config)?;
        expected.par_iter().zip(found).enumerate().try_for_each(|(number, (expected, new))| {
            let old = &input.binary.images[expected.model];
            let has_record = match expected.twin {
                None => verify::same_record(old, new),
                Some(twin) => {
                    new.sycl().target_string == twin.target
                        && new.sycl().compile_options == old.sycl().compile_options
                        && new.entries.iter().eq(old.kernels())
                        && new.properties() == twin.properties
                }
            };
            ensure(has_record, || format!("image {number} has other kernels or properties"))?;
            let has_code = match expected.code {
                None => input.source.matches(old.stored, copy.source, new.stored),
                Some(code) => new.code().is_ok_and(|own| blake3::hash(&own) == code.hash),
            };
            copy.source.release(new.stored);
            ensure(has_code, || format!("image {number} has other code"))?;
            let is_native = |&device: &usize| {
                matches!(coverage.usability(number, &devices[device]), Usability::Usable { native, .. } if !native.is_empty())
            };
            // A restricted twin is listed once for each of its devices.
            let serves = |code: &NewCode| match twin::restriction(new) {
                Some(_) if expected.twin.is_some() => code.devices.iter().any(is_native),
                _ => code.devices.iter().all(is_native),
            };
            ensure(expected.code.is_none_or(serves), || format!("the new code of image {number} is for another device"))
        })?;
        let families = IndexSet::<_>::from_iter(devices.iter().map(super::family));
        let before = JudgedFile::of(input, config)?;
        match families.into_iter().find_map(|family| before.loser(coverage, family, config)) {
            Some(device) => Err(FileError::Mismatch(format!("kernels fare worse on {device}"))),
            None => Ok(()),
        }
    }
}

/// Each record leads to what it did, or to what has replaced that.
fn verify_modules(
    input: &Input,
    [file, copied]: [&ElfLayout; 2],
    copy: HostFile,
    new: &[(Site, &Change, NewCode)],
) -> Result<()> {
    let found = copy.source.releasing(|| Modules::find(copy.source, copy.binary));
    let found =
        found.map_err(|error| FileError::Mismatch(format!("it cannot be read: {error}")))?;
    let mut by_record = FxHashMap::default();
    for module in &found.all {
        by_record
            .extend(module.records.iter().map(|&slot| (copied.address_of(slot), module.bytes())));
    }
    for (number, module) in input.modules.all.iter().enumerate() {
        let replaced = new.binary_search_by_key(&Site::Module(number), |(site, ..)| *site);
        let is_right = |&slot: &u64| match (by_record.get(&file.address_of(slot)), replaced) {
            (Some(bytes), Ok(position)) => blake3::hash(bytes) == new[position].2.hash,
            (Some(bytes), Err(_)) => input.file.source.matches(module.bytes(), copy.source, bytes),
            (None, _) => false,
        };
        ensure(module.records.iter().all(is_right), || {
            format!("the fatbin at offset {:#x} has other code", module.offset)
        })?;
        copy.source.release(copy.source);
    }
    Ok(())
}
