//! Makes a module anew from the members that stay, compressed as far as its runtime is sure to read.

use fatlink_image_format::Binary;
use fatlink_image_format::fatbin::{self, Fatbin, Kind, Member, Packing};
use fatlink_image_format::module::{Container, Module};
use fatlink_image_format::offload_bundle::{self, Bundle};
use rayon::prelude::*;

use super::{Pin, Repacked};
use crate::Options;
use crate::error::Result;
use crate::output::{Extent, Extents, Spool};

/// Every HIP runtime that reads compressed bundles at all reads this version.
const BUNDLE_VERSION: u16 = 2;

pub struct Packer<'p> {
    options: &'p Options,
    spool: &'p Spool,
    needs_cuda_13: bool,
    /// Of the compressed bundles that the file's runtime is known to read.
    bundle_version: Option<u16>,
}

/// Whether a driver too old for zstd, which came with CUDA 12.4, could not load it anyway.
fn needs_new_driver(member: &Member) -> bool {
    match member.kind {
        Kind::Cubin => member.version() >= (1, 8),
        Kind::Ptx { version } => version >= (8, 4),
        Kind::Lto | Kind::Other(_) => false,
    }
}

impl<'p> Packer<'p> {
    pub fn new(
        binary: &Binary,
        modules: &[Module],
        options: &'p Options,
        spool: &'p Spool,
    ) -> Self {
        let needs = |library: &str, least: u32| {
            let release =
                |name: &str| name.strip_prefix(library)?.split('.').next()?.parse::<u32>().ok();
            binary.needed.iter().any(|name| release(name).is_some_and(|release| release >= least))
        };
        // The objects of an archive need not end up in one program.
        let version = |module: &Module| match &module.container {
            Container::Bundle(bundle) if module.archive_member.is_none() => {
                Some(bundle.compressed?.version)
            }
            _ => None,
        };
        let by_runtime = needs("libamdhip64.so.", 7).then_some(BUNDLE_VERSION);
        let bundle_version = modules.iter().find_map(version).or(by_runtime);
        Self { options, spool, needs_cuda_13: needs("libcudart.so.", 13), bundle_version }
    }

    /// Why compression was asked for and not done.
    pub fn obstacle(&self, repacked: &[Repacked]) -> Option<String> {
        let is_plain = |repacked: &Repacked| matches!(&repacked.module.container, Container::Bundle(bundle) if bundle.compressed.is_none());
        let is_held_back =
            self.options.compress && self.bundle_version.is_none() && repacked.iter().any(is_plain);
        is_held_back.then(|| {
            "its HIP code is not compressed, because ROCm reads that only from 6.2 on, and the file does \
             not show that it needs such a release"
                .to_owned()
        })
    }

    pub fn repack<'m, 'a>(
        &self,
        module: &'m Module<'a>,
        pin: Pin,
        kept: &[bool],
    ) -> Result<Repacked<'m, 'a>> {
        let compresses = self.options.compress && pin == Pin::Free;
        let content = match &module.container {
            _ if pin == Pin::Whole => None,
            Container::Fatbin(fatbin) => Some(self.fatbin(fatbin, kept, compresses)?),
            Container::Bundle(bundle) => self.bundle(bundle, module.offset, kept, compresses)?,
        };
        let length = module.bytes().len() as u64;
        let Some(mut content) = content.filter(|content| content.len() < length) else {
            let (kept, content) = (vec![true; kept.len()], Extent::Input(module.bytes()).into());
            return Ok(Repacked { module, pin, kept, content, is_changed: false });
        };
        if pin == Pin::Start {
            content.pad_to(length);
        }
        Ok(Repacked { module, pin, kept: kept.to_vec(), content, is_changed: true })
    }

    fn fatbin<'a>(
        &self,
        fatbin: &Fatbin<'a>,
        kept: &[bool],
        compresses: bool,
    ) -> Result<Extents<'a>> {
        let members = fatbin.members.iter().zip(kept).filter(|(_, stays)| **stays);
        let members = Vec::from_iter(members.map(|(member, _)| member));
        let reads_zstd =
            self.needs_cuda_13 || members.iter().all(|member| needs_new_driver(member));
        let packing = if reads_zstd { Packing::Zstd } else { Packing::Lz4 };
        let stored = |member: &&Member<'a>| {
            let is_wanted = compresses && member.loadable().is_some();
            match is_wanted.then(|| member.compress(packing, self.options.level)).flatten() {
                Some(bytes) => Ok(self.spool.extents(&bytes)?),
                None => Ok(Extent::Input(member.bytes).into()),
            }
        };
        let members = members.par_iter().map(stored).collect::<Result<Vec<Extents<'a>>>>()?;
        let mut content =
            Extents::from(Extent::Owned(fatbin::header(members.iter().map(Extents::len).sum())));
        members.into_iter().for_each(|member| content.append(member));
        Ok(content)
    }

    /// `None` if it stays as it is.
    fn bundle(
        &self,
        bundle: &Bundle,
        offset: u64,
        kept: &[bool],
        compresses: bool,
    ) -> Result<Option<Extents<'static>>> {
        let own = bundle.compressed.map(|compressed| compressed.version);
        let version = own.or(if compresses { self.bundle_version } else { None });
        if version == own && !kept.contains(&false) {
            return Ok(None);
        }
        let plain = bundle.plain().map_err(|error| error.within(offset))?;
        let entries = bundle.entries.iter().zip(kept).filter(|(_, stays)| **stays);
        let entries =
            Vec::from_iter(entries.map(|(entry, _)| (&*entry.id, &plain[entry.range.clone()])));
        // Entries may overlap, and would then add up to far more than the bundle.
        if entries.iter().map(|(_, code)| code.len()).sum::<usize>() > plain.len() {
            return Ok(None);
        }
        let new = offload_bundle::write(&entries);
        let compressed =
            version.and_then(|version| offload_bundle::compress(&new, version, self.options.level));
        Ok(Some(self.spool.extents(compressed.as_ref().unwrap_or(&new))?))
    }
}
