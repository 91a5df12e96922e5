//! Local rewrites that SPIR-V needs in `joint_matrix` code.
//!
//! The headers wrap a matrix in a struct and pass its layout as an argument. SPIR-V wants an
//! access chain to start at the matrix itself, and the layout to be a constant.

use fatlink_bitcode::{
    BodyEdit, Graph, Instruction, Listing, Module, Statement, SymbolId, Type, TypeId, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;

const ACCESS_CHAIN: &str = "_Z19__spirv_AccessChain";
/// It maps each layout to the SPIR-V constant of the same number.
const LAYOUT_TO_SPIRV: &str = "joint_matrix_layout_to_spv";
const MATRIX_TYPE: &str = "spirv.CooperativeMatrixKHR";
const IN_BOUNDS: u32 = 1;

/// Returns whether anything may have changed.
pub fn rewrite(module: &mut Module, graph: &Graph) -> Result<bool, Error> {
    let is_marker = |&symbol: &SymbolId| {
        module.name(symbol).starts_with(ACCESS_CHAIN) || module.name(symbol) == LAYOUT_TO_SPIRV
    };
    let markers: FxHashSet<_> = module.symbols().filter(is_marker).collect();
    if markers.is_empty() {
        return Ok(false);
    }
    for function in
        module.symbols().filter(|&user| graph.uses(user).iter().any(|used| markers.contains(used)))
    {
        let listing = module.listing(function);
        let mut users = FxHashMap::<_, Vec<_>>::default();
        for statement in listing.statements() {
            module
                .values_in(statement)
                .for_each(|value| users.entry(value).or_default().push(statement));
        }
        let mut rewriter = Rewriter {
            edit: BodyEdit::new(&listing),
            module,
            listing: &listing,
            users,
            retyped: FxHashSet::default(),
        };
        for statement in listing.statements() {
            if let Some(Instruction::Call { callee: Value::Symbol(callee), arguments, .. }) =
                rewriter.module.instruction(statement)
                && markers.contains(&callee)
                && let Some(&first) = arguments.first()
            {
                match rewriter.module.name(callee) {
                    LAYOUT_TO_SPIRV => rewriter.fold_layout(statement, first),
                    _ => rewriter.mend_access_chain(statement, first),
                };
            }
        }
        let edit = rewriter.edit;
        module.apply(edit)?;
    }
    Ok(true)
}

struct Rewriter<'a, 'l> {
    module: &'a mut Module,
    listing: &'l Listing,
    edit: BodyEdit<'l>,
    users: FxHashMap<Value, Vec<&'l Statement>>,
    retyped: FxHashSet<Value>,
}

/// Each step gives `None` where the code is not of the form that it mends.
impl<'l> Rewriter<'_, 'l> {
    fn definition(&self, value: Value) -> Option<(&'l Statement, Instruction)> {
        let statement = self.listing.definition(value)?;
        Some((statement, self.module.instruction(statement)?))
    }

    fn users(&self, value: Value) -> &[&'l Statement] {
        self.users.get(&value).map_or(&[], Vec::as_slice)
    }

    /// Unoptimized code stores the layout in a local and loads it again.
    fn fold_layout(&mut self, call: &Statement, layout: Value) -> Option<()> {
        let (load, Instruction::Load { pointer: local, .. }) = self.definition(layout)? else {
            return None;
        };
        let stored = self.listing.preceding(load).find_map(|earlier| {
            match self.module.instruction(earlier)? {
                Instruction::Store { pointer, value, .. } if pointer == local => Some(value),
                _ => None,
            }
        })?;
        self.module.integer(stored)?;
        self.edit.remove(call, Some(stored));
        Some(())
    }

    fn mend_access_chain(&mut self, call: &Statement, matrix: Value) -> Option<()> {
        let element = call.result?;
        let mut used = element;
        // Elements such as bfloat16 are structs, whose only field gets a GEP that adds nothing.
        if let &[user] = self.users(element)
            && let Some(Instruction::Gep { base, indices, .. }) = self.module.instruction(user)
            && base == element
            && indices.iter().all(|&index| self.module.integer(index) == Some(0))
        {
            self.edit.remove(user, Some(element));
            used = user.result?;
        }
        if self.users(used).is_empty() {
            let unused =
                self.module.undefined_constant(self.module.type_of(self.listing, element)?);
            self.edit.remove(call, Some(unused));
            return Some(());
        }

        let trail = self.address_trail(matrix);
        self.unwrap_local(trail.last()?)?;
        let wrapper = trail.iter().find_map(|(_, step)| match step {
            Instruction::Gep { source, indices, .. } => Some(self.indexed_type(*source, indices)),
            _ => None,
        })??;
        self.wrapped_matrix(wrapper)?;
        let indices =
            vec![self.module.integer_constant(64, 0), self.module.integer_constant(32, 0)];
        let inner = self.edit.compute(
            call,
            Instruction::Gep { flags: IN_BOUNDS, source: wrapper, base: matrix, indices },
        );
        self.edit.substitute(call, matrix, inner);
        Some(())
    }

    /// The casts and GEPs that lead to a pointer, nearest first, and then what they start from.
    fn address_trail(&self, pointer: Value) -> Vec<(&'l Statement, Instruction)> {
        let back = |(_, step): &(&Statement, Instruction)| match *step {
            Instruction::Cast { value: earlier, .. } | Instruction::Gep { base: earlier, .. } => {
                self.definition(earlier)
            }
            _ => None,
        };
        std::iter::successors(self.definition(pointer), back)
            .take(self.listing.statements().len())
            .collect()
    }

    /// Turns a local wrapper, or array of them, into the matrix or matrices themselves. `None` if
    /// it is no local, or some other struct.
    fn unwrap_local(&mut self, (statement, origin): &(&Statement, Instruction)) -> Option<()> {
        let Instruction::Alloca { mut ty, count, alignment } = *origin else { return None };
        let mut lengths = Vec::new();
        while let Type::Array { length, element } = self.module.ty(ty) {
            lengths.push(length);
            ty = element;
        }
        if matches!(self.module.ty(ty), Type::Struct { .. }) {
            let matrix = self.wrapped_matrix(ty)?;
            if self.retyped.insert(statement.result?) {
                let ty = lengths
                    .into_iter()
                    .rfold(matrix, |element, length| self.module.array_type(length, element));
                let local =
                    self.edit.compute(statement, Instruction::Alloca { ty, count, alignment });
                self.edit.remove(statement, Some(local));
            }
        }
        Some(())
    }

    /// Only a struct that holds nothing else: any other would change size.
    fn wrapped_matrix(&self, wrapper: TypeId) -> Option<TypeId> {
        let Type::Struct { fields, .. } = self.module.ty(wrapper) else { return None };
        let [matrix] = fields[..] else { return None };
        (self.module.ty(matrix) == Type::Target && self.module.type_name(matrix) == MATRIX_TYPE)
            .then_some(matrix)
    }

    fn indexed_type(&self, source: TypeId, indices: &[Value]) -> Option<TypeId> {
        indices.iter().skip(1).try_fold(source, |ty, &index| match self.module.ty(ty) {
            Type::Array { element, .. } | Type::Vector { element, .. } => Some(element),
            Type::Struct { fields, .. } => {
                fields.get(self.module.unsigned(index)? as usize).copied()
            }
            _ => None,
        })
    }
}
