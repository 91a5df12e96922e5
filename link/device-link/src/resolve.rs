//! Symbol resolution: which modules a target takes, and which of them have to be joined.
//!
//! Modules that do not refer to each other are split apart, so that an edit to one costs nothing
//! in the others. Wherever it could matter which definition of a name wins, all modules that define
//! or use it are joined, and `llvm-link` decides as it would for the whole program.

use std::collections::{BTreeMap, BTreeSet};

use fatlink_post_link::{Definition, DefinitionKind, ModuleSummary, Partition, Strength};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::input::Role;

/// Modules that are joined and split together, by their positions among the target's.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Unit {
    pub whole: Vec<usize>,
    /// Members of archives that give only what the others need.
    pub on_demand: Vec<usize>,
    /// No member among `on_demand` needs an earlier one, so one pass over them finds everything.
    pub is_in_order: bool,
    /// By member, the definitions that must give way to earlier ones, and in `llvm-link` would not.
    pub yielding: BTreeMap<usize, Vec<String>>,
    /// Kernels that another unit has too, and supplies.
    pub skipped: BTreeSet<String>,
}

/// Two modules with different code for one kernel. The first one's is linked.
#[derive(Debug, PartialEq, Eq)]
pub struct Clash<'a> {
    pub kernel: &'a str,
    pub modules: [usize; 2],
}

#[derive(Default)]
pub struct Resolution<'a> {
    pub units: Vec<Unit>,
    pub clashes: Vec<Clash<'a>>,
    /// The first definition of each name, and its module.
    definitions: FxHashMap<&'a str, (usize, &'a Definition)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Taking {
    Whole,
    OnDemand { needs_earlier_member: bool },
}

type Modules<'m, 'a> = &'m [(Role, &'a ModuleSummary)];
type Taken = IndexMap<usize, Taking>;

pub fn is_kernel(definition: &Definition) -> bool {
    definition.kind == DefinitionKind::Kernel
}

impl<'a> Resolution<'a> {
    /// With `as_one`, everything that is taken goes into one unit.
    pub fn new(modules: Modules<'_, 'a>, libraries: &[&ModuleSummary], as_one: bool) -> Self {
        let mut resolution = Self::default();
        let mut taken = resolution.take_linked(modules);
        resolution.take_needed_members(modules, &mut taken);
        let mut joined = resolution.join(modules, &taken);
        let together = match as_one {
            true => taken.keys().copied().collect(),
            false => meeting_in_libraries(modules, libraries, &taken),
        };
        together.windows(2).for_each(|pair| _ = joined.join(pair[0], pair[1]));

        let (mut units, mut yielding) = (IndexMap::new(), yielding(modules, &taken));
        for (position, taking) in taken {
            let empty = || Unit { is_in_order: true, ..Unit::default() };
            let unit = units.entry(joined.find(position)).or_insert_with(empty);
            unit.yielding.extend(yielding.remove_entry(&position));
            match taking {
                Taking::Whole => unit.whole.push(position),
                Taking::OnDemand { needs_earlier_member } => {
                    unit.on_demand.push(position);
                    unit.is_in_order &= !needs_earlier_member;
                    continue;
                }
            }
            for own in modules[position].1.defines.iter().filter(|own| is_kernel(own)) {
                let (other, first) = resolution.definitions[own.name.as_str()];
                if joined.find(position) != joined.find(other) {
                    unit.skipped.insert(own.name.clone());
                }
                if own.fingerprint != first.fingerprint {
                    resolution
                        .clashes
                        .push(Clash { kernel: &own.name, modules: [other, position] });
                }
            }
        }
        resolution.units = units.into_values().collect();
        resolution
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    /// The objects, and then the members that the host linker took.
    fn take_linked(&mut self, modules: Modules<'_, 'a>) -> Taken {
        let mut taken = Taken::new();
        for wanted in [Role::Object, Role::LinkedMember] {
            for (position, &(role, summary)) in modules.iter().enumerate() {
                if role == wanted {
                    for own in &summary.defines {
                        self.definitions.entry(&own.name).or_insert((position, own));
                    }
                    taken.insert(position, Taking::Whole);
                }
            }
        }
        taken
    }

    /// Takes each other member that defines something which the rest still need.
    fn take_needed_members(&mut self, modules: Modules<'_, 'a>, taken: &mut Taken) {
        let offers =
            |position: usize| modules[position].1.defines.iter().filter(|own| !is_kernel(own));
        let mut suppliers = FxHashMap::<_, Vec<_>>::default();
        for position in (0..modules.len()).filter(|position| !taken.contains_key(position)) {
            for own in offers(position).filter(|own| !self.defines(&own.name)) {
                suppliers.entry(own.name.as_str()).or_default().push(position);
            }
        }
        let suppliers_for = |position: usize| {
            modules[position].1.needs.iter().filter_map(|name| suppliers.get(name.as_str()))
        };
        let (mut pending, mut members) = (Vec::from_iter(taken.keys().copied()), BTreeSet::new());
        while let Some(position) = pending.pop() {
            pending.extend(
                suppliers_for(position).flatten().filter(|&&member| members.insert(member)),
            );
        }
        for member in members {
            let needs_earlier_member = suppliers_for(member).any(|all| all.last() < Some(&member));
            taken.insert(member, Taking::OnDemand { needs_earlier_member });
            for own in offers(member) {
                self.definitions.entry(&own.name).or_insert((member, own));
            }
        }
    }

    fn join(&self, modules: Modules<'_, 'a>, taken: &Taken) -> Partition {
        let first = |name: &str| self.definitions.get(name).copied();
        let definitions = taken.iter().flat_map(|(&position, taking)| {
            let is_whole = !matches!(taking, Taking::OnDemand { .. });
            let all = modules[position].1.defines.iter();
            all.filter(move |own| is_whole || !is_kernel(own)).map(move |own| (position, own))
        });
        // Each module may use its own copy of an inline definition, if all copies are equal.
        let is_disputed = |own: &&Definition| {
            first(&own.name).is_some_and(|(_, first)| {
                [first.strength, own.strength] != [Strength::Odr; 2]
                    || first.fingerprint != own.fingerprint
            })
        };
        let disputed = definitions.clone().map(|(_, own)| own).filter(is_disputed);
        let disputed: FxHashSet<_> = disputed.map(|own| &own.name).collect();

        let (mut joined, mut ties) = (Partition::new(modules.len()), FxHashMap::default());
        for (position, own) in definitions.filter(|(_, own)| disputed.contains(&own.name)) {
            joined.join(position, self.definitions[own.name.as_str()].0);
        }
        for &position in taken.keys() {
            let summary = modules[position].1;
            let tied = summary.ties.iter().map(|tie| *ties.entry(tie).or_insert(position));
            let suppliers = summary.needs.iter().filter_map(|name| Some(first(name)?.0));
            tied.chain(suppliers).for_each(|other| _ = joined.join(position, other));
        }
        joined
    }
}

/// Of a name that several members define, the host linker and the stock link keep the first, unless
/// it is weak and a linked member has a strong one. `llvm-link` would refuse two strong ones, and
/// prefer a weak one to an inline one. Between objects it decides, as in the stock link.
fn yielding(modules: Modules, taken: &Taken) -> BTreeMap<usize, Vec<String>> {
    let (mut kept, mut yielding) = (FxHashMap::default(), BTreeMap::<_, Vec<_>>::new());
    for &position in taken.keys() {
        let (role, summary) = modules[position];
        for own in &summary.defines {
            let yields = match (role, kept.get(&own.name), own.strength) {
                (_, None, _) | (Role::Object, ..) => false,
                (_, _, Strength::Odr) | (_, Some(Strength::Weak), Strength::Weak) => continue,
                (Role::LinkedMember, Some(earlier), Strength::Strong) => {
                    *earlier == Strength::Strong
                }
                _ => true,
            };
            if yields {
                yielding.entry(position).or_default().push(own.name.clone());
            } else if own.strength == Strength::Strong || !kept.contains_key(&own.name) {
                kept.insert(&own.name, own.strength);
            }
        }
    }
    yielding
}

/// A device library may call what a module defines, or overrides. That module is then joined with
/// all that call a library.
fn meeting_in_libraries(
    modules: Modules,
    libraries: &[&ModuleSummary],
    taken: &Taken,
) -> Vec<usize> {
    let needed: FxHashSet<_> = libraries.iter().flat_map(|library| &library.needs).collect();
    let defined = libraries.iter().flat_map(|library| &library.defines);
    let defined: FxHashSet<_> = defined.map(|own| &own.name).collect();
    let serves = |&position: &usize| {
        modules[position].1.defines.iter().any(|own| {
            needed.contains(&own.name)
                || own.strength != Strength::Odr && defined.contains(&own.name)
        })
    };
    let calls =
        |&position: &usize| modules[position].1.needs.iter().any(|name| defined.contains(name));
    if !taken.keys().any(serves) {
        return Vec::new();
    }
    taken.keys().copied().filter(|position| serves(position) || calls(position)).collect()
}

#[cfg(test)]
mod tests {
    use fatlink_post_link::{Fingerprint, Tie};

    use super::*;

    /// `K=1` is a kernel with that fingerprint, `f` a function, `~f` or `~f=1` an inline one, `?f` a
    /// need, and `&v` a shared variable.
    fn module(words: &str) -> ModuleSummary {
        let mut summary = ModuleSummary::default();
        for word in words.split(' ') {
            let (name, code) = word.split_once('=').unwrap_or((word, "0"));
            let mut define = |name: &str, kind, strength| {
                let fingerprint = Fingerprint(code.parse().unwrap());
                summary.defines.push(Definition { name: name.into(), kind, strength, fingerprint });
            };
            match name.split_at(1) {
                ("~", name) => define(name, DefinitionKind::Other, Strength::Odr),
                ("?", name) => summary.needs.push(name.into()),
                ("&", name) => _ = summary.ties.insert(Tie::Variable(name.into())),
                _ if word != name => define(name, DefinitionKind::Kernel, Strength::Odr),
                _ => define(name, DefinitionKind::EntryPoint, Strength::Strong),
            }
        }
        summary
    }

    /// Each unit as `WHOLE YIELDING ON-DEMAND SKIPPED`, and the kernels that clash. A device library
    /// defines `sin` and needs `hook`.
    fn resolve(modules: &[(Role, &str)]) -> (Vec<String>, Vec<String>) {
        let summaries: Vec<_> = modules.iter().map(|(_, words)| module(words)).collect();
        let modules: Vec<_> = modules.iter().map(|(role, _)| *role).zip(&summaries).collect();
        let resolution = Resolution::new(&modules, &[&module("sin ?hook")], false);
        let describe = |Unit { whole, yielding, on_demand, skipped, .. }: &Unit| {
            let yielding = Vec::from_iter(yielding.keys());
            format!("{whole:?} {yielding:?} {on_demand:?} {skipped:?}")
        };
        let clashes = resolution.clashes.iter().map(|clash| clash.kernel.into());
        (resolution.units.iter().map(describe).collect(), clashes.collect())
    }

    fn objects(modules: &[&str]) -> (Vec<String>, Vec<String>) {
        resolve(&Vec::from_iter(modules.iter().map(|words| (Role::Object, *words))))
    }

    #[test]
    fn only_calls_shared_state_and_overriding_join_modules() {
        let units = objects(&["A=1 ~i ?f", "B=1 ~i &v", "f", "C=1 &v", "D=1 ~g", "g"]).0;
        assert_eq!(units, ["[0, 2] [] [] {}", "[1, 3] [] [] {}", "[4, 5] [] [] {}"]);
    }

    #[test]
    fn all_copies_of_an_inline_function_are_joined_if_one_differs() {
        assert_eq!(objects(&["A=1 ~i=1", "B=1 ~i=1", "C=1 ~i=2"]).0, ["[0, 1, 2] [] [] {}"]);
    }

    #[test]
    fn what_a_library_calls_is_joined_with_the_librarys_callers() {
        let units = objects(&["A=1 ?sin", "B=1", "hook"]).0;
        assert_eq!(units, ["[0, 2] [] [] {}", "[1] [] [] {}"]);
    }

    #[test]
    fn a_repeated_kernel_comes_from_its_first_module() {
        let (units, clashes) = objects(&["A=1 B=1", "A=1 C=1", "B=2"]);
        assert_eq!(units, ["[0, 2] [] [] {}", r#"[1] [] [] {"A"}"#]);
        assert_eq!(clashes, ["B"]);
    }

    #[test]
    fn a_linked_member_overrides_and_exports_and_clashes() {
        let member = |words| (Role::LinkedMember, words);
        let (units, clashes) =
            resolve(&[(Role::Object, "A=1 ~f"), member("f"), member("~t"), member("A=2")]);
        assert_eq!(units, ["[0, 1, 3] [] [] {}", "[2] [] [] {}"]);
        assert_eq!(clashes, ["A"]);
    }

    #[test]
    fn members_are_taken_in_any_order_and_only_if_they_are_needed() {
        let (linked, optional) = (Role::LinkedMember, Role::OptionalMember);
        let all = [
            (optional, "g Unused=1"),
            (optional, "f ?g"),
            (optional, "h"),
            (linked, "K=1 e"),
            (linked, "L=1 e"),
            (Role::Object, "A=1 ?f ~h"),
        ];
        assert_eq!(resolve(&all).0, ["[5] [] [0, 1] {}", "[3, 4] [4] [] {}"]);
    }
}
