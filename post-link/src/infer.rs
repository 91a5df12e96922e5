//! Finds, in the code itself, the optional features that a SYCL front end would have declared.

use fatlink_bitcode::{
    Graph, Instruction, Linkage, Listing, Module, Statement, SymbolId, SymbolKind, Type, TypeId,
    Value,
};
use fatlink_image_format::AspectId;
use rustc_hash::FxHashSet;

use crate::annotations::{Annotated, Mark, Note, is_library_name, plain_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Fp16,
    Fp64,
    Atomic64,
}

impl Feature {
    pub const ALL: [Self; 3] = [Self::Fp16, Self::Fp64, Self::Atomic64];

    pub fn aspect(self) -> AspectId {
        match self {
            Self::Fp16 => AspectId::FP16,
            Self::Fp64 => AspectId::FP64,
            Self::Atomic64 => AspectId::ATOMIC64,
        }
    }

    fn is_type(self, module: &Module, ty: TypeId) -> bool {
        let scalar = match module.ty(ty) {
            Type::Vector { element, .. } => module.ty(element),
            other => other,
        };
        match self {
            Self::Fp16 => scalar == Type::Half,
            Self::Fp64 => scalar == Type::Double,
            Self::Atomic64 => matches!(scalar, Type::Double | Type::Integer { bits: 64 }),
        }
    }

    /// Whether it is this type, or a signature that takes or returns it.
    pub fn passes(self, module: &Module, ty: TypeId) -> bool {
        match module.ty(ty) {
            Type::Function { result, parameters } => {
                parameters.into_iter().chain([result]).any(|ty| self.is_type(module, ty))
            }
            _ => self.is_type(module, ty),
        }
    }

    /// Only values count. Addressing memory of a type, as `vload_half` does, needs no feature.
    pub fn is_used_by(self, module: &Module, listing: &Listing, statement: &Statement) -> bool {
        if self != Self::Atomic64 {
            return module.types_in(statement).any(|ty| self.passes(module, ty))
                && !matches!(
                    module.instruction(statement),
                    Some(Instruction::Gep { .. } | Instruction::Alloca { .. })
                );
        }
        let ty = match module.instruction(statement) {
            Some(Instruction::Call { signature, callee: Value::Symbol(callee), .. }) => {
                let name = plain_name(module.name(callee))
                    .filter(|_| !module.is_defined(callee))
                    .unwrap_or_default();
                ["atom_", "atomic_", "__spirv_Atomic"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
                    .then_some(signature)
            }
            _ => module.atomic_value(statement).and_then(|value| module.type_of(listing, value)),
        };
        ty.is_some_and(|ty| self.passes(module, ty))
    }

    fn is_in(self, module: &Module, listing: &Listing, function: SymbolId) -> bool {
        self.is_in_signature(module, function)
            || listing
                .statements()
                .iter()
                .any(|statement| self.is_used_by(module, listing, statement))
    }

    pub fn is_in_signature(self, module: &Module, function: SymbolId) -> bool {
        self != Self::Atomic64 && module.is_defined(function) && {
            let ty = module.symbol_type(function);
            matches!(module.ty(ty), Type::Function { .. }) && self.passes(module, ty)
        }
    }
}

/// How an image uses `double`. Some devices that lack it can emulate just the conversions.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Fp64Use {
    None,
    /// It only loads, stores, compares and converts such values.
    Converts,
    Computes,
}

impl Fp64Use {
    /// By the function's own code.
    pub(crate) fn of(module: &Module, function: SymbolId) -> Self {
        let listing = module.listing(function);
        let is_double = |value| {
            operand_type(module, &listing, value)
                .is_some_and(|ty| Feature::Fp64.is_type(module, ty))
        };
        let computes = |statement: &Statement| match module.instruction(statement) {
            Some(Instruction::Call { signature, callee: Value::Symbol(callee), .. }) => {
                !module.is_defined(callee)
                    && Feature::Fp64.passes(module, signature)
                    && !is_conversion(module.name(callee))
            }
            _ => statement.is_arithmetic() && module.values_in(statement).any(is_double),
        };
        let statements = listing.statements();
        if statements.iter().any(computes) {
            Self::Computes
        } else if Feature::Fp64.is_in(module, &listing, function) {
            Self::Converts
        } else {
            Self::None
        }
    }
}

/// An element has the type of its vector, as far as a [`Feature`] is concerned.
fn operand_type(module: &Module, listing: &Listing, value: Value) -> Option<TypeId> {
    let whole = |&value: &Value| module.extracted_from(listing.definition(value)?);
    let sources = std::iter::successors(Some(value), whole).take(listing.statements().len() + 1);
    let mut ty = module.type_of(listing, sources.last()?)?;
    // The member that was taken is not known, so any `double` among them counts.
    while let Some(part) = match module.ty(ty) {
        Type::Array { element, .. } => Some(element),
        Type::Struct { fields, .. } => {
            fields.into_iter().find(|&field| Feature::Fp64.is_type(module, field))
        }
        _ => None,
    } {
        ty = part;
    }
    Some(ty)
}

/// Whether `ocloc` builds a call of it with `-ze-fp64-gen-conv-emu`.
fn is_conversion(builtin: &str) -> bool {
    const PREFIXES: &str = "convert_ fabs isnan llvm.fabs vload vstore __spirv_Convert \
        __spirv_FConvert __spirv_IsNan __spirv_ocl_fabs __spirv_ocl_vload __spirv_ocl_vstore";
    let name = plain_name(builtin).unwrap_or_default();
    PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

/// The features in the own code of each function that no SYCL front end has marked.
pub struct Inferred(Vec<[bool; Feature::ALL.len()]>);

impl Inferred {
    pub fn new(source: &Annotated, graph: &Graph) -> Self {
        let module = &source.module;
        // A SYCL kernel's device libraries test for a feature before they use it, so they need none.
        let is_user_code = |&symbol: &SymbolId| {
            module.is_defined(symbol)
                && module.kind(symbol) == SymbolKind::Function
                && !source.is_sycl(symbol)
                && (source.is_kernel(symbol) || !is_library_name(module.name(symbol)))
        };
        let is_unmarked = |symbol: &SymbolId| !source.is_sycl(*symbol);
        let mut roots = Vec::new();
        for symbol in module.symbols() {
            let is_marked = source.is_sycl(symbol) && !is_library_name(module.name(symbol));
            let called = graph.uses(symbol).iter().copied().filter(|_| is_marked);
            let is_visible =
                || source.is_kernel(symbol) || module.linkage(symbol) == Linkage::Retained;
            roots.extend(called.chain(is_visible().then_some(symbol)).filter(is_user_code));
        }
        let mut inferred = vec![[false; Feature::ALL.len()]; module.symbols().len()];
        for symbol in
            graph.walker().reach(roots, |user| graph.uses(user).iter().copied().filter(is_unmarked))
        {
            let listing = module.listing(symbol);
            inferred[symbol.index()] =
                Feature::ALL.map(|feature| feature.is_in(module, &listing, symbol));
        }
        let is_own = |symbol: &SymbolId| !is_library_name(module.name(*symbol));
        let roots = functions_of_unmarked_files(source).filter(is_own);
        for symbol in
            graph.walker().reach(roots, |user| graph.uses(user).iter().copied().filter(is_own))
        {
            // Conversions may be unmarked on purpose, under `-fsycl-fp64-conv-emu`.
            inferred[symbol.index()][Feature::Fp64 as usize] |=
                Fp64Use::of(module, symbol) == Fp64Use::Computes;
        }
        Self(inferred)
    }

    pub fn aspects(&self, symbol: SymbolId) -> impl Iterator<Item = AspectId> + use<> {
        Feature::ALL
            .into_iter()
            .zip(self.0[symbol.index()])
            .filter(|(_, used)| *used)
            .map(|(feature, _)| feature.aspect())
    }
}

/// The front end marks nothing in a file that does not include the definition of `sycl::aspect`.
/// This gives the `SYCL_EXTERNAL` functions of the files that show neither a kernel nor a mark.
fn functions_of_unmarked_files(source: &Annotated) -> impl Iterator<Item = SymbolId> {
    let defined = source.module.symbols().filter(|&symbol| source.module.is_defined(symbol));
    let file = |symbol| source.attribute(symbol, Mark::ModuleId);
    let shows_marking = |&symbol: &SymbolId| {
        source.is_kernel(symbol) || source.note(symbol, Note::UsedAspects).is_some()
    };
    let marked: FxHashSet<_> = defined.clone().filter(shows_marking).filter_map(file).collect();
    defined.filter(move |&symbol| file(symbol).is_some_and(|file| !marked.contains(file)))
}
