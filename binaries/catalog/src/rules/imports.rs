//! Finds the images that an image must be linked with.

use std::sync::Arc;

use fatlink_image_format::names;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assess::{Loadable, assess};
use super::runtime::Runtime;
use crate::device::Device;
use crate::fork::{Lazy, defaults};
use crate::library::{Condition, Form, Image, Library, Providers};
use crate::reason::{Doubt, Refusal};

/// What a choice depends on, besides the image.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub device: &'a Device,
    pub runtime: Runtime,
    /// `None` leaves imports to someone else.
    pub imports: Option<&'a Imports>,
}

/// The libraries that imports come from, with what is known of them for one device and rule set.
pub struct Imports {
    libraries: Vec<Arc<Library>>,
    /// By library, image and form.
    statuses: Box<[Lazy<Box<[Statuses]>>]>,
}

type Statuses = [Lazy<Status>; Form::ALL.len()];

/// Whether all that an image reaches is there, with the first doubt about any of it.
pub type Status = Result<Option<Doubt>, Refusal>;

impl Imports {
    pub fn new(libraries: &[Arc<Library>]) -> Self {
        Self { libraries: libraries.to_vec(), statuses: defaults(libraries.len()) }
    }

    /// `None` for an image from elsewhere.
    fn cell(&self, image: &Image, form: Form) -> Option<&Lazy<Status>> {
        let position =
            self.libraries.iter().position(|library| Arc::ptr_eq(library, &image.library))?;
        let cells = self.statuses[position].get_or_init(|| defaults(image.library.stored().len()));
        Some(&cells[image.index as usize][form as usize])
    }
}

/// A kernel needs whatever the functions that it calls need.
fn not_exported(symbol: &str, refusals: Vec<Refusal>) -> Refusal {
    let unmet = refusals.into_iter().filter_map(|refusal| match refusal {
        Refusal::Unmet(unmet) => Some(unmet),
        _ => None,
    });
    unmet.min().map_or_else(|| Refusal::MissingImport(symbol.to_owned()), Refusal::Unmet)
}

impl Setting<'_> {
    /// The images in `list` that can be linked with code of `form`, and why the others cannot.
    fn providers(
        &self,
        form: Form,
        list: impl Fn(&Providers) -> Option<&Vec<u32>>,
    ) -> (Vec<Loadable>, Vec<Refusal>) {
        let device = self.device.description();
        let libraries = self.imports.iter().flat_map(|imports| &imports.libraries);
        let images = libraries.flat_map(|library| {
            list(library.providers()).into_iter().flatten().map(|&index| Image::new(library, index))
        });
        let is_wanted = |image: &Image| {
            let is_native_bfloat16 =
                image.stored().property(names::DEVICE_LIBRARY, names::NATIVE_BFLOAT16);
            let is_native_bfloat16 = is_native_bfloat16.and_then(|value| value.as_u32()) == Some(1);
            Condition::of(image).is_always() && (device.has_bfloat16 || !is_native_bfloat16)
        };
        let (mut usable, mut refusals) = (Vec::new(), Vec::new());
        for image in images.filter(is_wanted) {
            let assess = |form| assess(&image, form, device, self.runtime);
            // What the driver compiles from embedded SPIR-V is linked as native code.
            let native = (form == Form::Embedded).then(|| assess(Form::Native).ok()).flatten();
            match native.map_or_else(|| assess(form), Ok) {
                Ok(loadable) => usable.push(loadable),
                Err(refusal) => refusals.push(refusal),
            }
        }
        (usable, refusals)
    }

    fn exporter(&self, importer: &Image, symbol: &str, form: Form) -> Result<Loadable, Refusal> {
        let key = |exporter: &Loadable| {
            (
                !Arc::ptr_eq(&exporter.image.library, &importer.library),
                exporter.fit.route,
                exporter.fit.distance,
            )
        };
        let (usable, refusals) = self.providers(form, |providers| providers.of_symbol.get(symbol));
        (usable.into_iter())
            .min_by(|a, b| key(a).cmp(&key(b)).then_with(|| a.image.canonical_order(&b.image)))
            .ok_or_else(|| not_exported(symbol, refusals))
    }

    /// A function's address holds only within one program, so all who use a set share one.
    fn users_of(&self, set: &str, form: Form) -> Vec<Loadable> {
        match form {
            Form::Portable => self.providers(form, |providers| providers.of_virtual_set.get(set)).0,
            Form::Native | Form::Embedded => Vec::new(),
        }
    }

    /// The images that `main` is linked with. No symbol is taken from a second image.
    pub fn linked_with(&self, main: &Loadable) -> Result<Vec<Loadable>, Refusal> {
        let (form, mut all) = (main.code.form(), vec![main.clone()]);
        let exports = |loadable: &Loadable| loadable.image.facts().linkage.exports.clone();
        let mut defined = FxHashSet::from_iter(exports(main));
        let (mut seen, mut sets) = (FxHashSet::from_iter([main.image.id()]), FxHashSet::default());
        let mut next = 0;
        while let Some(importer) = all.get(next).map(|loadable| loadable.image.clone()) {
            let linkage = &importer.facts().linkage;
            for symbol in &linkage.imports {
                if !defined.contains(symbol) {
                    let exporter = self.exporter(&importer, symbol, form)?;
                    defined.extend(exports(&exporter));
                    seen.insert(exporter.image.id());
                    all.push(exporter);
                }
            }
            for set in linkage.virtual_sets.iter().filter(|&set| sets.insert(set.clone())) {
                for user in self.users_of(set, form) {
                    if seen.insert(user.image.id()) {
                        defined.extend(exports(&user));
                        all.push(user);
                    }
                }
            }
            next += 1;
        }
        Ok(all.split_off(1))
    }

    /// Every image that any of `roots` may be linked with, `roots` included.
    pub fn reached_from(&self, roots: Vec<Loadable>, form: Form) -> Vec<Loadable> {
        Graph::explore(self, roots, form, |_| None).nodes
    }

    /// Each image is explored once, however many others reach it.
    pub fn status(&self, main: &Loadable) -> Status {
        let (form, is_alone) = (main.code.form(), main.image.facts().linkage.is_alone());
        let (Some(imports), false) = (self.imports, is_alone) else { return Ok(None) };
        let known = |image: &Image| imports.cell(image, form)?.get().cloned();
        let mut graph = Graph::explore(self, vec![main.clone()], form, known);
        graph.spread(|from, to| from.is_err() && to.is_ok());
        graph.spread(|from, to| matches!((from, to), (Ok(Some(_)), Ok(None))));
        for (node, status) in graph.nodes.iter().zip(&graph.statuses) {
            imports.cell(&node.image, form).map(|cell| cell.get_or_init(|| status.clone()));
        }
        graph.statuses.swap_remove(0)
    }
}

/// The images that some roots reach. The roots come first.
#[derive(Default)]
struct Graph {
    nodes: Vec<Loadable>,
    statuses: Vec<Status>,
    importers: Vec<Vec<usize>>,
    positions: FxHashMap<(usize, u32), usize>,
}

impl Graph {
    /// Does not go on from an image whose status is `known`.
    fn explore(
        setting: &Setting,
        roots: Vec<Loadable>,
        form: Form,
        known: impl Fn(&Image) -> Option<Status>,
    ) -> Self {
        let (mut graph, mut first_users) = (Self::default(), FxHashMap::default());
        roots.into_iter().for_each(|root| graph.add(root, None));
        while let Some(node) = graph.nodes.get(graph.statuses.len()).cloned() {
            let (at, linkage) = (graph.statuses.len(), &node.image.facts().linkage);
            let status = known(&node.image).unwrap_or_else(|| {
                let is_foreign = |symbol: &&String| linkage.exports.binary_search(symbol).is_err();
                for symbol in linkage.imports.iter().filter(is_foreign) {
                    graph.add(setting.exporter(&node.image, symbol, form)?, Some(at));
                }
                let sets = if form == Form::Portable { &linkage.virtual_sets[..] } else { &[] };
                for set in sets {
                    // The first user of a set reaches all others, so later ones need only it.
                    match *first_users.entry(set.clone()).or_insert(at) {
                        first if first != at => graph.importers[first].push(at),
                        _ => setting
                            .users_of(set, form)
                            .into_iter()
                            .for_each(|user| graph.add(user, Some(at))),
                    }
                }
                Ok(node.fit.doubt.clone())
            });
            graph.statuses.push(status);
        }
        graph
    }

    fn add(&mut self, node: Loadable, importer: Option<usize>) {
        let position = *self.positions.entry(node.image.id()).or_insert(self.nodes.len());
        if position == self.nodes.len() {
            self.nodes.push(node);
            self.importers.push(Vec::new());
        }
        self.importers[position].extend(importer);
    }

    /// Hands each status on to the importers whose own it `replaces`.
    fn spread(&mut self, replaces: impl Fn(&Status, &Status) -> bool) {
        let mut pending = Vec::from_iter(0..self.nodes.len());
        while let Some(from) = pending.pop() {
            for &to in &self.importers[from] {
                if replaces(&self.statuses[from], &self.statuses[to]) {
                    self.statuses[to] = self.statuses[from].clone();
                    pending.push(to);
                }
            }
        }
    }
}
