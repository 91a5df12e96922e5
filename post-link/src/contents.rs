//! Which symbols go into an image, and with what linkage.

use fatlink_bitcode::{Binding, CallingConvention, Keep, Linkage, SymbolId, Walker};
use rustc_hash::FxHashSet;

use crate::groups::Group;
use crate::program::{COMPILER_USED_LIST, USED_LIST};
use crate::reach::{Reach, Role};

pub struct Contents {
    /// In the module's order.
    pub entries: Vec<SymbolId>,
    /// In an order that does not depend on the rest of the module.
    pub symbols: Vec<(SymbolId, Keep)>,
    /// What it reaches in the images that it imports from. Their needs are its needs.
    pub imported: Vec<SymbolId>,
}

struct Planner<'r> {
    reach: &'r Reach<'r>,
    /// For each symbol, the group that it is an entry point of.
    homes: Vec<Option<usize>>,
    /// The variables that a back end looks for in every module.
    everywhere: Vec<SymbolId>,
    walker: Walker,
}

impl Reach<'_> {
    pub fn contents(&self, groups: &[Group]) -> Vec<Contents> {
        let (program, module) = (self.program, self.program.module());
        let mut homes = vec![None; module.symbols().len()];
        for (at, group) in groups.iter().enumerate() {
            group.entries.iter().for_each(|entry| homes[entry.index()] = Some(at));
        }
        let is_everywhere = |&symbol: &SymbolId| {
            program.belongs_to_toolchain(symbol)
                && module.linkage(symbol) == Linkage::Retained
                && match module.name(symbol) {
                    USED_LIST => false,
                    COMPILER_USED_LIST => self.uses(symbol).next().is_some(),
                    _ => true,
                }
        };
        let mut everywhere: Vec<_> = module.symbols().filter(is_everywhere).collect();
        everywhere.sort_by_key(|&symbol| module.name(symbol));
        let mut planner =
            Planner { reach: self, homes, everywhere, walker: program.graph.walker() };
        let mut images: Vec<_> =
            groups.iter().enumerate().map(|(at, group)| planner.contents(at, group)).collect();
        self.hide_second_definitions(&mut images);
        images
    }

    /// An inline `SYCL_EXTERNAL` function stays only if something calls it or may import it.
    pub fn is_root(&self, entry: SymbolId) -> bool {
        let role = self.role(entry);
        role.is_kernel
            || role.is_exported()
            || (self.is_visible(entry, true)
                && self.program.module().linkage(entry) == Linkage::Retained)
    }

    /// Whether a function keeps its linkage in an image.
    pub fn is_visible(&self, function: SymbolId, is_home: bool) -> bool {
        let role = self.role(function);
        match self.options.image_dependencies {
            true => role.is_importable || (is_home && role.is_kernel),
            false => is_home || role.is_address_taken,
        }
    }

    /// Code that takes the address of a kernel may enqueue it, so then it must stay one.
    fn is_only_called(&self, kernel: SymbolId) -> bool {
        let (program, module) = (self.program, self.program.module());
        let only_calls = |user| match program.is_function(user) {
            true => !module.handles_function_pointers(user),
            false => module.name(user) == USED_LIST,
        };
        module.convention(kernel) == CallingConvention::SPIR_KERNEL
            && self.users(kernel).all(only_calls)
    }

    /// The runtime cannot link two images that both define a name strongly. So of the images that
    /// it links, one keeps the name of a constant or an alias, and the others get private copies.
    fn hide_second_definitions(&self, images: &mut [Contents]) {
        let (program, module) = (self.program, self.program.module());
        if !self.options.image_dependencies && self.virtual_functions().next().is_none() {
            return;
        }
        let imports =
            |image: &Contents| image.entries.iter().all(|&entry| !self.role(entry).is_exported());
        let mut images = Vec::from_iter(images);
        images.sort_by_key(|image| imports(image));
        let mut defined = FxHashSet::default();
        for (symbol, keep) in images.into_iter().flat_map(|image| &mut image.symbols) {
            if !program.is_function(*symbol)
                && module.is_defined(*symbol)
                && module.binding(*symbol) == Binding::Strong
                && !module.is_writable(*symbol)
                && !program.source.is_device_global(*symbol)
                && !program.belongs_to_toolchain(*symbol)
                && !defined.insert(*symbol)
            {
                *keep = Keep::Internal;
            }
        }
    }
}

impl Planner<'_> {
    fn contents(&mut self, at: usize, group: &Group) -> Contents {
        let Self { reach, homes, everywhere, walker } = self;
        let (program, module) = (reach.program, reach.program.module());
        let defines_virtual = group.entries.iter().any(|&entry| reach.role(entry).is_virtual);
        let is_home = |symbol: SymbolId| homes[symbol.index()] == Some(at);
        let keep = |symbol| match reach.role(symbol) {
            _ if !program.is_function(symbol) || !module.is_defined(symbol) => Keep::AsIs,
            Role { is_virtual: true, .. } if is_home(symbol) => Keep::External,
            // A private copy: the runtime links this image with the one that exports the function.
            Role { is_virtual: true, .. } if defines_virtual => Keep::Internal,
            // The image runs nowhere, and must state all the needs that keep it from running.
            Role { is_virtual: true, .. } if !reach.links_virtual => Keep::Internal,
            role if role.is_exported() && !is_home(symbol) => match role.is_aliased {
                true => Keep::Internal,
                false => Keep::Declaration,
            },
            Role { is_kernel: true, .. } if !is_home(symbol) => {
                match reach.is_only_called(symbol) {
                    true => Keep::Callee,
                    false => Keep::Internal,
                }
            }
            _ if reach.is_visible(symbol, is_home(symbol)) => Keep::AsIs,
            _ if module.linkage(symbol) == Linkage::Local => Keep::AsIs,
            _ => Keep::Internal,
        };
        let roots = group.entries.iter().filter(|&&entry| reach.is_root(entry));
        let found = walker.reach(roots.chain(&group.kept).chain(&*everywhere).copied(), |symbol| {
            (keep(symbol) != Keep::Declaration).then(|| reach.uses(symbol)).into_iter().flatten()
        });
        let mut entries: Vec<_> = found.iter().copied().filter(|&symbol| is_home(symbol)).collect();
        entries.sort_unstable();
        let symbols: Vec<_> = found.into_iter().map(|symbol| (symbol, keep(symbol))).collect();

        let is_direct = |&symbol: &SymbolId| !reach.role(symbol).is_virtual;
        let imports = symbols.iter().filter(|(_, keep)| *keep == Keep::Declaration);
        let imported = walker.reach(imports.map(|import| import.0).filter(is_direct), |symbol| {
            reach.uses(symbol).filter(is_direct)
        });
        Contents { entries, symbols, imported }
    }
}
