//! Makes a program from the input, has `llvm-link` join its files, and splits it in every mode.
//! The images are held against the program's own description, and LLVM verifies them.

mod model;

use std::collections::{BTreeMap, BTreeSet};

use fatlink_bitcode::{
    AttributeSlot, Constant, Graph, Linkage, Module, SymbolId, SymbolKind, Value,
};
use fatlink_image_format::{AspectId, Requirements};
use fatlink_post_link::{Error, Options, Program, Split, SplitMode};
use fatlink_tests::{Run, Scratch};
use model::{Choices, Kind, MISSING, Model};

pub fn splitting(input: &[u8]) {
    let (mut choices, scratch) = (Choices(input.iter()), Scratch::default());
    let (only_kernels, image_dependencies) = (choices.one_in(2), choices.one_in(3));
    let options = Options {
        only_kernels,
        image_dependencies,
        is_library: image_dependencies,
        ahead_of_time: choices.one_in(4),
        shards: choices.one_in(2),
        ..Options::default()
    };
    let model = Model::new(&mut choices);
    let units =
        (0..model.units.len()).map(|unit| scratch.write(format!("{unit}.ll"), model.ir(unit)));
    scratch.command("llvm-link").args(units).words("-o joined.bc").succeeds();

    // With these flags it verifies each input, so one process judges all of the images.
    let mut verifier = scratch.command("llvm-link");
    verifier.words("-disable-debug-info-type-map -disable-lazy-loading -o all.bc joined.bc");
    for mode in [SplitMode::Off, SplitMode::Source, SplitMode::Kernel] {
        let options = Options { split: mode, ..options.clone() };
        let split =
            Program::parse(&scratch.read("joined.bc")).unwrap().split(options.clone()).unwrap();
        let images = split.build(|image| {
            let file = scratch.write(format!("{mode:?}{}.bc", image.number), image.code);
            Ok::<_, Error>((file, ReadImage::new(image.code, &image.symbols, image.needs)))
        });
        let (files, images): (Vec<_>, _) = images.unwrap().into_iter().unzip();
        files.iter().for_each(|file| _ = verifier.arg("-override").arg(file));
        let check = Check { model: &model, options, split, images };
        check.names();
        check.variables();
        check.needs();
        check.undefined();
        check.exported_state();
    }
    verifier.succeeds();
}

struct ReadImage {
    module: Module,
    entries: Vec<usize>,
    needs: Requirements,
}

impl ReadImage {
    fn new(code: &[u8], entries: &[&str], needs: Requirements) -> Self {
        let mut image = Self { module: Module::parse(code).unwrap(), entries: Vec::new(), needs };
        let id = |&name: &&str| image.id(image.module.find_symbol(name).unwrap()).unwrap();
        image.entries = entries.iter().map(id).collect();
        image
    }

    /// `None` for a declaration or an alias.
    fn id(&self, symbol: SymbolId) -> Option<usize> {
        let module = &self.module;
        if module.kind(symbol) == SymbolKind::Function {
            let id = module.text_attribute(symbol, AttributeSlot::Own, "id");
            return str::from_utf8(id.filter(|_| module.is_defined(symbol))?).ok()?.parse().ok();
        }
        let Value::Constant(initializer) = module.initializer(symbol)? else { return None };
        match module.constant(initializer) {
            Constant::Null => Some(0),
            Constant::Integer(id) => Some(id as usize),
            Constant::Aggregate(parts) => Some(module.integer(parts[0])? as usize),
            _ => None,
        }
    }

    fn definitions(&self) -> impl Iterator<Item = (SymbolId, usize)> {
        self.module.symbols().filter_map(|symbol| Some((symbol, self.id(symbol)?)))
    }

    fn exports(&self) -> impl Iterator<Item = (&str, usize)> {
        let visible = self.definitions().filter(|it| self.module.linkage(it.0) != Linkage::Local);
        visible.map(|(symbol, id)| (self.module.name(symbol), id))
    }

    fn imports(&self) -> impl Iterator<Item = &str> {
        let undefined = self.module.symbols().filter(|&symbol| !self.module.is_defined(symbol));
        undefined.map(|symbol| self.module.name(symbol)).filter(|&name| name != MISSING)
    }
}

struct Check<'m> {
    model: &'m Model,
    options: Options,
    split: Split,
    images: Vec<ReadImage>,
}

impl Check<'_> {
    fn kernels(&self) -> impl Iterator<Item = usize> {
        self.model.ids().filter(|&id| matches!(self.model.symbols[id].kind, Kind::Kernel { .. }))
    }

    fn home(&self, entry: usize) -> &ReadImage {
        let homes = Vec::from_iter(self.images.iter().filter(|it| it.entries.contains(&entry)));
        assert_eq!(homes.len(), 1, "images of {entry} with {:?}", self.options);
        homes[0]
    }

    /// No name has two meanings, and each reference leads to the symbol that the source meant.
    fn names(&self) {
        let mut exported = BTreeMap::new();
        for (name, id) in self.images.iter().flat_map(ReadImage::exports) {
            assert_eq!(*exported.entry(name).or_insert(id), id, "{name} with {:?}", self.options);
        }
        for image in &self.images {
            let (module, graph) = (&image.module, Graph::new(&image.module));
            for (symbol, id) in image.definitions() {
                let resolve = |&used: &SymbolId| match module.kind(used) {
                    SymbolKind::Alias => image.id(graph.uses(used)[0]),
                    _ if module.name(used) == MISSING => None,
                    _ => Some(image.id(used).unwrap_or_else(|| exported[module.name(used)])),
                };
                let meant = |&used: &usize| match &self.model.symbols[used] {
                    alias if alias.kind == Kind::Alias => {
                        alias.uses.first().copied().unwrap_or(used)
                    }
                    _ => used,
                };
                assert_eq!(
                    BTreeSet::from_iter(graph.uses(symbol).iter().filter_map(resolve)),
                    BTreeSet::from_iter(self.model.symbols[id].uses.iter().map(meant)),
                    "the uses of {id} with {:?}",
                    self.options
                );
            }
            let links_nothing = self.options.ahead_of_time && !self.options.image_dependencies;
            assert!(!links_nothing || image.imports().next().is_none(), "{:?}", self.options);
        }
    }

    /// State is in one image, with all of its users. Images that are linked define no variable twice.
    fn variables(&self) {
        let symbols = &self.model.symbols;
        let defines = |image: &ReadImage, id| image.definitions().any(|it| it.1 == id);
        for id in self.model.ids().filter(|&id| symbols[id].kind.is_state()) {
            let copies = self.images.iter().filter(|image| defines(image, id)).count();
            assert!(
                copies == 1 || (copies == 0 && symbols[id].is_local),
                "{id}: {:?}",
                self.options
            );
            for kernel in self.kernels().filter(|&it| self.model.reach(it, |_| true).contains(&id))
            {
                assert!(defines(self.home(kernel), id), "{kernel}, {id}: {:?}", self.options);
            }
        }
        for start in 0..self.images.len() {
            let (mut linked, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(at) = pending.pop() {
                let exporter =
                    |name| self.images.iter().position(|it| it.exports().any(|it| it.0 == name));
                if linked.insert(at) {
                    pending.extend(self.images[at].imports().filter_map(exporter));
                }
            }
            let mut seen = BTreeSet::new();
            for (name, id) in linked.into_iter().flat_map(|at| self.images[at].exports()) {
                let is_first = seen.insert(name);
                assert!(is_first || symbols[id].kind.is_function(), "{id}: {:?}", self.options);
            }
        }
    }

    fn aspects(&self, reached: impl IntoIterator<Item = usize>) -> BTreeSet<AspectId> {
        let own = |id: usize| {
            let symbol = &self.model.symbols[id];
            [
                symbol.needs_fp16.then_some(AspectId::FP16),
                symbol.needs_fp64.then_some(AspectId::FP64),
            ]
        };
        reached.into_iter().flat_map(own).flatten().collect()
    }

    /// An image needs what its code reaches, and a kernel that may be apart inherits nothing.
    fn needs(&self) {
        let (model, options) = (self.model, &self.options);
        let is_direct = |kind| !matches!(kind, Kind::Virtual { .. });
        for image in &self.images {
            let reached = image.definitions().flat_map(|(_, id)| model.reach(id, is_direct));
            let needs = &image.needs;
            assert_eq!(needs.aspects, Vec::from_iter(self.aspects(reached)), "{options:?}");
            let size = |&entry: &usize| match model.symbols[entry].kind {
                Kind::Kernel { sub_group } => sub_group,
                _ => None,
            };
            assert_eq!(
                BTreeSet::from_iter(
                    needs.other_sub_group_sizes.iter().copied().chain(needs.sub_group_size)
                ),
                BTreeSet::from_iter(image.entries.iter().filter_map(size))
            );
        }
        for kernel in self.kernels() {
            let (name, home) = (&model.symbols[kernel].name, self.home(kernel));
            let is_tied = self.split.sharings().iter().any(|it| it.entries.contains(name));
            if options.split != SplitMode::Off && !is_tied {
                let own = self.aspects(model.reach(kernel, |_| true));
                assert!(
                    home.needs.aspects.iter().all(|it| own.contains(it)),
                    "{kernel}: {options:?}"
                );
                assert!(home.needs.other_sub_group_sizes.is_empty(), "{kernel}: {options:?}");
                assert!(options.split != SplitMode::Kernel || home.entries == [kernel]);
            }
        }
    }

    /// A library is warned of each variable that is state or a device global behind an export.
    fn exported_state(&self) {
        let symbols = &self.model.symbols;
        let is_exported = |&id: &usize| match symbols[id].kind {
            Kind::Kernel { .. } => false,
            Kind::Virtual { .. } => true,
            _ => !symbols[id].is_local,
        };
        let entries = self.images.iter().flat_map(|image| &image.entries).copied();
        let reached = entries.filter(is_exported).flat_map(|id| self.model.reach(id, |_| true));
        let is_shared =
            |&id: &usize| matches!(symbols[id].kind, Kind::Writable | Kind::DeviceGlobal { .. });
        let expected =
            BTreeSet::from_iter(reached.filter(is_shared).filter(|_| self.options.is_library));
        assert_eq!(self.split.exported_state().len(), expected.len(), "{:?}", self.options);
    }

    fn undefined(&self) {
        let symbols = &self.model.symbols;
        let is_broken = |&kernel: &usize| {
            !self.options.image_dependencies
                && self.model.reach(kernel, |_| true).iter().any(|&id| symbols[id].calls_missing)
        };
        let expected = self.kernels().filter(is_broken).map(|id| (MISSING, &symbols[id].name));
        let all = self.split.undefined().iter();
        let found = all.flat_map(|it| it.kernels.iter().map(|kernel| (it.name.as_str(), kernel)));
        assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(expected));
    }
}
