//! A linked module of device code, with the rewrites that precede splitting.

use fatlink_bitcode::{Constant, Graph, Layout, Module, SymbolId, SymbolKind, Type, Value};
use fatlink_device_config::target_for_cpu;
use fatlink_image_format::{Release, Releases};

use crate::annotations::{Annotated, attribute};
use crate::infer::Inferred;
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
    /// For a module that no SYCL compiler annotated.
    pub(crate) inferred: Option<Inferred>,
}

impl Program {
    pub fn parse(bitcode: &[u8]) -> Result<Self, Error> {
        let mut source = Annotated::new(Module::parse(bitcode)?);
        releases_of(&source.module)
            .map_err(|unknown| Error::HandOver(format!("comes from {unknown}")))?;
        hand_over::check_features(&source)?;

        // SPIR-V has no aliases.
        source.module.bypass_aliases();
        if source.module.triple().starts_with("spir") {
            release_device_globals(&mut source);
        }
        let mut graph = Graph::new(&source.module);
        if matrix::rewrite(&mut source.module, &graph)? {
            graph = Graph::new(&source.module);
        }
        Ok(Self::new(source, graph))
    }

    /// For asking about a module that is handed over; not for splitting. A module with unknown
    /// records reads as an empty one for the same target.
    pub fn survey(bitcode: &[u8]) -> Option<Self> {
        let module = Module::parse(bitcode).or_else(|_| Module::parse_emptied(bitcode)).ok()?;
        let graph = Graph::new(&module);
        Some(Self::new(Annotated::new(module), graph))
    }

    fn new(source: Annotated, graph: Graph) -> Self {
        let module = &source.module;
        let is_sycl = module.symbols().any(|symbol| source.has(symbol, attribute::MODULE_ID));
        let inferred = (!is_sycl).then(|| Inferred::new(module, &graph));
        let (layout, release) = (Layout::new(module), written_for(source.releases));
        Self { source, graph, layout, release, inferred }
    }

    pub fn triple(&self) -> &str {
        self.source.module.triple()
    }

    /// The `-fsycl-targets` name, as exactly as the module itself tells it.
    pub fn target(&self) -> Option<String> {
        let source = &self.source;
        let by_cpu = || {
            let kernel = self.kernels().next()?;
            target_for_cpu(source.text(kernel, "target-cpu")?)
        };
        match source.module.triple().split('-').next()? {
            family @ ("nvptx64" | "amdgcn") => by_cpu().or_else(|| Some(family.to_owned())),
            target @ ("spir64" | "spir64_gen" | "spir64_x86_64" | "native_cpu") => {
                Some(target.to_owned())
            }
            _ => None,
        }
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
}

/// The front end lists device globals here to protect them from the optimizer. LLVM's back ends
/// drop the list; the SPIR-V translator would keep every one of them in every image.
fn release_device_globals(source: &mut Annotated) {
    let module = &source.module;
    let Some(list) = module.find_symbol(COMPILER_USED_LIST) else { return };
    let Some(Value::Constant(entries)) = module.initializer(list) else { return };
    let (Constant::Aggregate(mut entries), Type::Array { element, .. }, SymbolKind::Variable) =
        (module.constant(entries), module.ty(module.symbol_type(list)), module.kind(list))
    else {
        return;
    };
    entries.retain(|&entry| {
        !module.addressed_symbol(entry).is_some_and(|symbol| source.is_device_global(symbol))
    });
    let ty = source.module.array_type(entries.len() as u64, element);
    let initializer = source.module.aggregate_constant(ty, &entries);
    source.module.set_initializer(list, ty, initializer);
}
