//! Finds, in the code itself, the optional features that a SYCL front end would have declared.

use fatlink_bitcode::{
    Graph, Instruction, Listing, Module, Statement, SymbolId, Type, TypeId, Value,
};
use fatlink_image_format::AspectId;

use crate::annotations::plain_name;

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

    pub fn is_in_signature(self, module: &Module, function: SymbolId) -> bool {
        self != Self::Atomic64 && module.is_defined(function) && {
            let ty = module.symbol_type(function);
            matches!(module.ty(ty), Type::Function { .. }) && self.passes(module, ty)
        }
    }
}

/// For each symbol, the features of all that it reaches.
pub struct Inferred(Vec<[bool; Feature::ALL.len()]>);

impl Inferred {
    pub fn new(module: &Module, graph: &Graph) -> Self {
        let mut users = vec![Vec::new(); module.symbols().len()];
        let mut direct = Feature::ALL.map(|_| Vec::new());
        for symbol in module.symbols() {
            graph.uses(symbol).iter().for_each(|used| users[used.index()].push(symbol));
            let listing = module.listing(symbol);
            for feature in Feature::ALL {
                let in_code = listing
                    .statements()
                    .iter()
                    .any(|statement| feature.is_used_by(module, &listing, statement));
                if in_code || feature.is_in_signature(module, symbol) {
                    direct[feature as usize].push(symbol);
                }
            }
        }
        let mut inferred = vec![[false; Feature::ALL.len()]; users.len()];
        for (feature, roots) in direct.into_iter().enumerate() {
            for user in graph.walker().reach(roots, |symbol| users[symbol.index()].iter().copied())
            {
                inferred[user.index()][feature] = true;
            }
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
