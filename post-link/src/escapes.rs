//! The variables whose address one kernel may leave in memory for another.
//!
//! Each image has its own copy of a constant. Kernels that only read it cannot tell, but those that
//! keep its address can, as with a list that ends in a sentinel. So shards do not part the latter.

use fatlink_bitcode::{AddressUse, SymbolId, SymbolKind, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::annotations::{WORK_GROUP_MEMORY, is_library_name};
use crate::groups::Group;
use crate::reach::Reach;
use crate::sharing::Partition;

/// For each value of one function, what the function does with it.
type Uses = FxHashMap<Value, Vec<AddressUse>>;

impl Reach<'_> {
    /// Joins the symbols that reach one variable whose address escapes.
    pub fn address_ties(&self, live: &[bool]) -> Partition {
        let module = self.program.module();
        let is_copied = |&symbol: &SymbolId| {
            module.kind(symbol) == SymbolKind::Variable
                && module.is_defined(symbol)
                && module.address_space(symbol) != WORK_GROUP_MEMORY
                && !module.name(symbol).starts_with("llvm.")
        };
        let mut functions = FxHashMap::default();
        let variables = module.symbols().filter(is_copied);
        let escaping = variables.filter(|&variable| self.escapes(variable, &mut functions));
        self.partition(live, escaping.collect())
    }

    fn escapes(&self, variable: SymbolId, functions: &mut FxHashMap<SymbolId, Uses>) -> bool {
        let module = self.program.module();
        let mut pending = Vec::new();
        // The toolchain's functions, such as `printf` and those behind `assert`, keep no address.
        for user in self.users(variable).filter(|&user| !is_library_name(module.name(user))) {
            if !self.program.is_function(user) {
                return true;
            }
            pending.push((user, Value::Symbol(variable)));
        }
        let mut seen = FxHashSet::default();
        while let Some((function, value)) = pending.pop() {
            if !seen.insert((function, value)) {
                continue;
            }
            let uses = functions.entry(function).or_insert_with(|| self.address_uses(function));
            for &usage in uses.get(&value).into_iter().flatten() {
                match usage {
                    AddressUse::Derives(result) => pending.push((function, result)),
                    AddressUse::Passes { callee, result, .. }
                        if is_library_name(module.name(callee)) =>
                    {
                        // Some of them cast an address to another address space.
                        pending.extend(result.map(|result| (function, result)));
                    }
                    AddressUse::Passes { callee, parameter, .. } if module.is_defined(callee) => {
                        pending.push((callee, parameter));
                    }
                    AddressUse::Passes { .. } | AddressUse::Escapes => return true,
                }
            }
        }
        false
    }

    fn address_uses(&self, function: SymbolId) -> Uses {
        let (module, mut uses) = (self.program.module(), Uses::default());
        for statement in module.listing(function).statements() {
            for (value, usage) in module.address_uses(statement) {
                if let Value::Local(_) = value {
                    uses.entry(value).or_default().push(usage);
                }
                for symbol in module.symbols_in(value) {
                    uses.entry(Value::Symbol(symbol)).or_default().push(usage);
                }
            }
        }
        uses
    }
}

/// Merges the units that `ties` joins.
pub fn merge_tied(units: Vec<Group>, ties: &mut Partition) -> Vec<Group> {
    let (mut merged, mut firsts) = (Partition::new(units.len()), FxHashMap::default());
    for (position, unit) in units.iter().enumerate() {
        for entry in &unit.entries {
            merged.join(position, *firsts.entry(ties.find(entry.index())).or_insert(position));
        }
    }
    let mut sets = indexmap::IndexMap::<_, Vec<_>>::new();
    for (position, unit) in units.into_iter().enumerate() {
        sets.entry(merged.find(position)).or_default().push(unit);
    }
    sets.into_values().map(Group::of).collect()
}
