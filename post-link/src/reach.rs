//! What each entry point reaches. Groups, contents, needs and warnings all follow these edges.
//!
//! An edge is any use of a symbol by code or an initializer, or a call through a pointer. Two
//! kinds may leave an image, for the runtime to link: those to an import, and those to a virtual
//! function.

use fatlink_bitcode::{Graph, Instruction, Linkage, SymbolId, SymbolKind, TypeId};
use fatlink_image_format::demangle;
use fatlink_image_format::names::is_bfloat16_conversion;
use rustc_hash::FxHashMap;

use crate::annotations::{Annotated, Mark, is_builtin, is_mangled_builtin};
use crate::{Options, Program};

/// What a symbol is to the images. All false for anything but a defined function.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub is_entry: bool,
    pub is_kernel: bool,
    pub is_virtual: bool,
    /// Another module may have taken its address.
    pub is_address_taken: bool,
    /// The runtime may look for it in another image.
    pub is_importable: bool,
    /// An alias points into it, and needs a definition to point at.
    pub is_aliased: bool,
}

impl Role {
    /// Whether its own image defines it for the others.
    pub fn is_exported(self) -> bool {
        self.is_virtual || (self.is_entry && self.is_importable)
    }
}

/// A program's graph, under one link's options.
pub struct Reach<'p> {
    pub program: &'p Program,
    pub options: &'p Options,
    /// In the module's order.
    pub entries: Vec<SymbolId>,
    /// Whether the runtime links virtual functions to their users. If not, they share an image.
    pub links_virtual: bool,
    roles: Vec<Role>,
    users: Graph,
}

impl<'p> Reach<'p> {
    pub fn new(program: &'p Program, options: &'p Options) -> Self {
        let module = program.module();
        let mut roles: Vec<_> =
            module.symbols().map(|symbol| program.role(symbol, options)).collect();
        for alias in module.symbols().filter(|&symbol| module.kind(symbol) == SymbolKind::Alias) {
            // The users of a plain alias have been given its target.
            if !matches!(module.initializer(alias), Some(fatlink_bitcode::Value::Symbol(_))) {
                program
                    .graph
                    .uses(alias)
                    .iter()
                    .for_each(|aliased| roles[aliased.index()].is_aliased = true);
            }
        }
        let entries = module.symbols().filter(|symbol| roles[symbol.index()].is_entry).collect();
        let users = program.graph.reversed();
        let mut reach = Self { program, options, entries, links_virtual: true, roles, users };
        let is_jit = !options.ahead_of_time && program.parsed_triple().is_portable_spir();
        reach.links_virtual = is_jit && !reach.virtual_functions_have_state();
        reach
    }

    pub fn role(&self, symbol: SymbolId) -> Role {
        self.roles[symbol.index()]
    }

    pub fn uses(&self, symbol: SymbolId) -> impl Iterator<Item = SymbolId> + use<'p> {
        self.program.graph.uses(symbol).iter().copied()
    }

    pub fn users(&self, symbol: SymbolId) -> impl Iterator<Item = SymbolId> {
        self.users.uses(symbol).iter().copied()
    }

    /// `roots` and all that they reach, in whichever image.
    pub fn from(&self, roots: impl IntoIterator<Item = SymbolId>) -> Vec<SymbolId> {
        self.program.graph.walker().reach(roots, |symbol| self.uses(symbol))
    }

    /// `origins` and all that reaches one of them.
    pub fn to(&self, origins: impl IntoIterator<Item = SymbolId>) -> Vec<SymbolId> {
        self.users.walker().reach(origins, |symbol| self.users(symbol))
    }

    /// The entry points that cannot run without one of `origins`, in the module's order. A vtable
    /// does not bring the needs of the virtual functions that the runtime links by their sets.
    pub fn dependents(&self, origins: &[SymbolId]) -> Vec<SymbolId> {
        let is_linked = |symbol| self.links_virtual && self.role(symbol).is_virtual;
        let mut found = self.to(origins.iter().copied());
        if found.iter().any(|&symbol| is_linked(symbol)) {
            // The image of a virtual function has a private copy of each other one that it reaches.
            found.retain(|&symbol| is_linked(symbol));
            let direct = self.users.walker().reach(origins.iter().copied(), |symbol| {
                let role = self.role(symbol);
                self.users(symbol).filter(move |_| !role.is_virtual || role.is_aliased)
            });
            found.extend(direct.into_iter().filter(|&symbol| !is_linked(symbol)));
        }
        found.retain(|&symbol| self.role(symbol).is_entry);
        found.sort_unstable();
        found
    }

    pub fn virtual_functions(&self) -> impl Iterator<Item = SymbolId> {
        self.entries.iter().copied().filter(|&entry| self.role(entry).is_virtual)
    }

    /// Each link at run time gets its own copy of a variable, and sets up only the device globals
    /// of the kernel's image. So virtual functions that use either cannot be linked by their sets.
    fn virtual_functions_have_state(&self) -> bool {
        let reached = self.from(self.virtual_functions());
        reached.into_iter().any(|symbol| self.program.source.storage(symbol).is_shared())
    }
}

impl Program {
    fn role(&self, symbol: SymbolId, options: &Options) -> Role {
        let (source, name) = (&self.source, self.module().name(symbol));
        if !self.is_function(symbol) || !self.module().is_defined(symbol) {
            return Role::default();
        }
        let is_kernel = source.is_kernel(symbol);
        let is_virtual = source.has(symbol, Mark::IndirectlyCallable);
        let is_external = || {
            source.has(symbol, Mark::ModuleId)
                && !is_mangled_builtin(name)
                && !name.starts_with("__builtin_")
        };
        Role {
            is_entry: match is_kernel {
                true => !options.skipped.contains(name),
                false => is_virtual || (!options.only_kernels && is_external()),
            },
            is_kernel,
            is_virtual,
            is_address_taken: source.has(symbol, Mark::ReferencedIndirectly),
            is_importable: !is_kernel && self.is_importable(symbol, options),
            is_aliased: false,
        }
    }

    /// Whether the runtime may look for this function in another image.
    pub(crate) fn is_importable(&self, function: SymbolId, options: &Options) -> bool {
        let (name, is_defined) = (self.module().name(function), self.module().is_defined(function));
        if !is_defined && is_bfloat16_conversion(name) {
            return self.release.imports_bfloat16;
        }
        options.image_dependencies
            && (!is_defined || self.source.has(function, Mark::ModuleId))
            && self.module().linkage(function) != Linkage::Local
            && !is_builtin(name)
            && !demangle(name).starts_with("__")
    }
}

/// A call through a pointer may reach any function of that type whose address another module
/// could have taken. Any other function is found through the code that takes its address.
pub fn add_indirect_calls(source: &Annotated, graph: Graph) -> Graph {
    let module = &source.module;
    let mut by_type = FxHashMap::<TypeId, Vec<_>>::default();
    for function in module.symbols().filter(|&symbol| source.is_indirect_callee(symbol)) {
        by_type.entry(module.symbol_type(function)).or_default().push(function);
    }
    if by_type.is_empty() {
        return graph;
    }
    by_type
        .values_mut()
        .for_each(|functions| functions.sort_by_key(|&function| module.name(function)));
    graph.extended(|caller| {
        let mut signatures = Vec::new();
        for statement in module.listing(caller).statements() {
            if let Some(Instruction::Call { signature, callee, .. }) = module.instruction(statement)
                && module.is_function_pointer(callee)
                && !signatures.contains(&signature)
            {
                signatures.push(signature);
            }
        }
        signatures.into_iter().filter_map(|signature| by_type.get(&signature)).flatten().copied()
    })
}
