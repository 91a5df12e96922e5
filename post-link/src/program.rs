//! A linked module of device code, with the rewrites that precede splitting.

use fatlink_bitcode::{
    Constant, ConstantId, Graph, Layout, Module, SymbolId, SymbolKind, Type, TypeId, Value,
};
use fatlink_device_config::{Family, Triple, target_for_cpu};
use fatlink_image_format::{Release, Releases};
use rustc_hash::FxHashMap;

use crate::annotations::{Annotated, Mark, Storage};
use crate::infer::Inferred;
use crate::reach::add_indirect_calls;
use crate::release::{releases_of, written_for};
use crate::{Error, hand_over, matrix};

/// It keeps kernels alive through compilation and means nothing after the link.
pub const USED_LIST: &str = "llvm.used";
pub const COMPILER_USED_LIST: &str = "llvm.compiler.used";

pub struct Program {
    pub(crate) source: Annotated,
    pub(crate) graph: Graph,
    pub(crate) layout: Layout,
    pub(crate) release: Release,
    pub(crate) inferred: Inferred,
    /// The writable variables that were taken off [`COMPILER_USED_LIST`], each with its entry. An
    /// image's list gets back those that the image defines.
    pub(crate) protected: FxHashMap<SymbolId, Value>,
}

impl Program {
    pub fn parse(bitcode: &[u8]) -> Result<Self, Error> {
        let mut source = Annotated::new(Module::parse(bitcode)?);
        releases_of(&source.module)
            .map_err(|unknown| Error::HandOver(format!("comes from {unknown}")))?;
        hand_over::check_features(&source)?;

        // SPIR-V has no aliases.
        source.module.bypass_aliases();
        source.module.drop_source_checksums();
        let mut protected = unlist_variables(&mut source);
        // The front end lists device globals to protect them from the optimizer, which SPIR has
        // left behind.
        if Triple::parse(source.module.triple()).is_spir() {
            protected.retain(|&variable, _| !source.is_device_global(variable));
        }
        let mut graph = Graph::new(&source.module);
        if matrix::rewrite(&mut source.module, &graph)? {
            graph = Graph::new(&source.module);
        }
        Ok(Self { protected, ..Self::new(source, graph) })
    }

    /// For asking about a module that is handed over; not for splitting. A module with unknown
    /// records reads as an empty one for the same target.
    pub fn survey(bitcode: &[u8]) -> Option<Self> {
        let module = Module::parse(bitcode).or_else(|_| Module::parse_emptied(bitcode)).ok()?;
        let graph = Graph::new(&module);
        Some(Self::new(Annotated::new(module), graph))
    }

    fn new(source: Annotated, graph: Graph) -> Self {
        let graph = add_indirect_calls(&source, graph);
        let inferred = Inferred::new(&source, &graph);
        let module = &source.module;
        let (layout, release) = (Layout::new(module), written_for(source.releases));
        Self { source, graph, layout, release, inferred, protected: FxHashMap::default() }
    }

    pub fn triple(&self) -> &str {
        self.source.module.triple()
    }

    pub(crate) fn parsed_triple(&self) -> Triple<'_> {
        Triple::parse(self.triple())
    }

    /// The `-fsycl-targets` name, as exactly as the module itself tells it.
    pub fn target(&self) -> Option<String> {
        let source = &self.source;
        let by_cpu = || {
            let kernel = self.kernels().next()?;
            target_for_cpu(source.text(kernel, Mark::TargetCpu)?)
        };
        let family = self.parsed_triple().family()?;
        let exact = matches!(family, Family::Nvidia | Family::Amd).then(by_cpu).flatten();
        exact.or_else(|| Some(family.runtime_target().to_owned()))
    }

    /// The releases of DPC++ that the module may come from.
    pub fn releases(&self) -> Releases {
        self.source.releases
    }

    /// DPC++ 2024 has no `-properties` flag; its driver expects them regardless.
    pub fn implies_properties(&self) -> bool {
        !self.release.has_properties_flag
    }

    /// The code of a placeholder.
    pub fn empty_module(&self) -> Vec<u8> {
        self.source.module.emptied().to_bytes()
    }

    /// The defined ones, in the module's order.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = SymbolId> {
        self.module()
            .symbols()
            .filter(|&symbol| self.source.is_kernel(symbol) && self.module().is_defined(symbol))
    }

    pub(crate) fn module(&self) -> &Module {
        &self.source.module
    }

    pub(crate) fn is_function(&self, symbol: SymbolId) -> bool {
        self.module().kind(symbol) == SymbolKind::Function
    }

    /// Whether it is one of LLVM's lists, or a constant that a back end may look for by name.
    pub(crate) fn belongs_to_toolchain(&self, symbol: SymbolId) -> bool {
        let (module, name) = (self.module(), self.module().name(symbol));
        module.kind(symbol) == SymbolKind::Variable
            && (name.starts_with("llvm.") || name.starts_with("__"))
            && module.is_defined(symbol)
            && self.source.storage(symbol) == Storage::Copyable
    }

    /// [`COMPILER_USED_LIST`] for an image that holds these symbols, if it differs from the module's.
    pub(crate) fn used_list(
        &mut self,
        symbols: impl Iterator<Item = SymbolId>,
    ) -> Option<(SymbolId, ConstantId)> {
        let added: Vec<_> =
            symbols.filter_map(|symbol| self.protected.get(&symbol).copied()).collect();
        if added.is_empty() {
            return None;
        }
        let mut list = UsedList::of(self.module())?;
        list.entries.extend(added);
        match list.initializer(&mut self.source.module) {
            (_, Value::Constant(constant)) => Some((list.variable, constant)),
            _ => None,
        }
    }
}

struct UsedList {
    variable: SymbolId,
    element: TypeId,
    entries: Vec<Value>,
}

impl UsedList {
    fn of(module: &Module) -> Option<Self> {
        let variable = module.find_symbol(COMPILER_USED_LIST)?;
        let (Value::Constant(entries), Type::Array { element, .. }, SymbolKind::Variable) = (
            module.initializer(variable)?,
            module.ty(module.symbol_type(variable)),
            module.kind(variable),
        ) else {
            return None;
        };
        let entries = match module.constant(entries) {
            Constant::Aggregate(entries) => entries,
            _ => Vec::new(),
        };
        Some(Self { variable, element, entries })
    }

    fn initializer(&self, module: &mut Module) -> (TypeId, Value) {
        let ty = module.array_type(self.entries.len() as u64, self.element);
        (ty, module.aggregate_constant(ty, &self.entries))
    }
}

/// The list goes into every image, and would take a copy of each of these variables with it.
fn unlist_variables(source: &mut Annotated) -> FxHashMap<SymbolId, Value> {
    let mut unlisted = FxHashMap::default();
    let Some(mut list) = UsedList::of(&source.module) else { return unlisted };
    list.entries.retain(|&entry| {
        let variable = source.module.addressed_symbol(entry);
        let variable = variable.filter(|&variable| source.storage(variable) != Storage::Copyable);
        unlisted.extend(variable.map(|variable| (variable, entry)));
        variable.is_none()
    });
    let (ty, initializer) = list.initializer(&mut source.module);
    source.module.set_initializer(list.variable, ty, initializer);
    unlisted
}
