//! Each member of a module as an [`Image`].

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use rustc_hash::FxHashMap;

use super::{Container, KernelNames, MemberCode, Module, Platform, Role};
use crate::error::Result;
use crate::fatbin::Member;
use crate::offload_bundle::Compressed;
use crate::{Abi, Content, Image, Modules, NvidiaContainer, NvidiaKind};

/// What a module says of one of its members.
#[derive(Clone, Debug)]
pub struct ModuleMember<'a> {
    /// Counts the modules of the file from 0.
    pub module: usize,
    /// Its index among the module's members.
    pub position: usize,
    pub platform: Platform,
    pub role: Role,
    pub code: MemberCode,
    /// Decompressed.
    pub size: u64,
    /// `None` also where they have not been asked for.
    pub kernels: KernelNames,
    storage: Storage<'a>,
}

#[derive(Clone, Debug)]
enum Storage<'a> {
    Plain,
    /// The number is the offset of the fatbin.
    InFatbin(u64, Member<'a>),
    /// The number is the offset of the bundle.
    InBundle(u64, Compressed<'a>, Range<usize>, Arc<Expanded>),
}

/// The module that each thread has decompressed last, since its entries are read one after another.
#[derive(Debug, Default)]
struct Expanded(Mutex<FxHashMap<ThreadId, (usize, Vec<u8>)>>);

impl<'a> Modules<'a> {
    /// `kernels` has [`Module::kernels`] of the first so many modules.
    pub fn images(&self, kernels: Vec<Vec<KernelNames>>) -> Vec<Image<'a>> {
        let (mut images, mut kernels, expanded) = (Vec::new(), kernels.into_iter(), Arc::default());
        for (number, module) in self.all.iter().enumerate() {
            let mut kernels = kernels.next().unwrap_or_default().into_iter();
            let members = module.members().into_iter().zip(module.stored(&expanded));
            for (position, (code, (stored, size, storage))) in members.enumerate() {
                let (platform, role, kernels) =
                    (module.platform(), module.role, kernels.next().flatten());
                if code == MemberCode::Host {
                    continue;
                }
                let member = ModuleMember {
                    module: number,
                    position,
                    platform,
                    role,
                    code,
                    size,
                    kernels,
                    storage,
                };
                images.push(Image {
                    offset: module.offset + stored.start as u64,
                    stored: &module.bytes()[stored],
                    record_offset: module.records.first().copied().unwrap_or_default(),
                    entries: Vec::new(),
                    member: module.archive_member.clone(),
                    abi: Abi::Module(member),
                });
            }
        }
        images
    }
}

impl<'a> Module<'a> {
    /// For each member, its bytes in the module and its size. The entries of a compressed bundle
    /// have no bytes of their own, and get shares in proportion to their sizes.
    fn stored(&self, expanded: &Arc<Expanded>) -> Vec<(Range<usize>, u64, Storage<'a>)> {
        let bundle = match &self.container {
            Container::Bundle(bundle) => bundle,
            Container::Fatbin(fatbin) => {
                let stored = |member: &Member<'a>| {
                    let start = member.payload_offset() as usize;
                    let in_fatbin = Storage::InFatbin(self.offset, *member);
                    let storage = if member.is_compressed() { in_fatbin } else { Storage::Plain };
                    (start..start + member.payload().len(), member.size(), storage)
                };
                return fatbin.members.iter().map(stored).collect();
            }
        };
        let ranges = bundle.entries.iter().map(|entry| entry.range.clone());
        let (total, mut done) = (ranges.clone().map(|range| range.len() as u128).sum::<u128>(), 0);
        let share = |part: u128| (part * bundle.bytes.len() as u128 / total.max(1)) as usize;
        let stored = |range: Range<usize>| {
            let size = range.len() as u64;
            let Some(whole) = bundle.compressed else { return (range, size, Storage::Plain) };
            let start = share(done);
            done += u128::from(size);
            (
                start..share(done),
                size,
                Storage::InBundle(self.offset, whole, range, expanded.clone()),
            )
        };
        ranges.map(stored).collect()
    }
}

impl<'a> ModuleMember<'a> {
    pub(crate) fn is_compressed(&self) -> bool {
        !matches!(self.storage, Storage::Plain)
    }

    /// `None` if the image's stored bytes are its code.
    pub(crate) fn decompress(&self) -> Option<Result<Cow<'a, [u8]>>> {
        match &self.storage {
            Storage::Plain => None,
            Storage::InFatbin(offset, member) => {
                Some(member.code().map_err(|error| error.within(*offset)))
            }
            Storage::InBundle(offset, bundle, range, expanded) => {
                let code = expanded.entry(self.module, bundle, range.clone());
                Some(code.map(Cow::Owned).map_err(|error| error.within(*offset)))
            }
        }
    }

    /// As its header says.
    pub(crate) fn content(&self) -> Content {
        match &self.code {
            &MemberCode::Nvidia(code) => {
                let is_cubin = code.kind == NvidiaKind::Cubin;
                let container =
                    if is_cubin { NvidiaContainer::Cubin } else { NvidiaContainer::Ptx };
                Content::Nvidia { container, members: vec![code] }
            }
            MemberCode::Lto(_) => {
                Content::Nvidia { container: NvidiaContainer::Lto, members: Vec::new() }
            }
            MemberCode::Amd(code) => Content::Amd { bundled: false, members: vec![code.clone()] },
            MemberCode::AmdSpirv if self.kernels.is_some() => Content::SpirV,
            MemberCode::AmdSpirv | MemberCode::Host | MemberCode::Unknown => Content::Unknown,
        }
    }

    pub(crate) fn without_code(&self) -> ModuleMember<'static> {
        let &Self { module, position, platform, role, size, .. } = self;
        let (code, kernels, storage) = (self.code.clone(), self.kernels.clone(), Storage::Plain);
        ModuleMember { module, position, platform, role, code, size, kernels, storage }
    }
}

impl Expanded {
    fn entry(&self, module: usize, bundle: &Compressed, range: Range<usize>) -> Result<Vec<u8>> {
        let all = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = thread::current().id();
        let last = all().remove(&thread).filter(|(last, _)| *last == module);
        let plain = match last {
            Some((_, plain)) => plain,
            None => bundle.expand()?,
        };
        let code = plain[range].to_vec();
        all().insert(thread, (module, plain));
        Ok(code)
    }
}
