//! Symbol resolution: which modules a target takes, and which of them have to be joined.
//!
//! Modules that do not refer to each other are split apart, so that an edit to one costs nothing
//! in the others.

use std::collections::BTreeSet;

use fatlink_post_link::{Definition, DefinitionKind, ModuleSummary, Partition, Strength};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::input::Role;

/// Modules that are joined and split together, by their positions among the target's.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Unit {
    pub whole: Vec<usize>,
    /// Members of archives that give only what the others need.
    pub on_demand: Vec<usize>,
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
    /// The definition of each name that counts, and its module.
    definitions: FxHashMap<&'a str, (usize, &'a Definition)>,
}

pub fn is_kernel(definition: &Definition) -> bool {
    matches!(definition.kind, DefinitionKind::Kernel(_))
}

impl<'a> Resolution<'a> {
    /// With `as_one`, everything that is taken goes into one unit.
    pub fn new(modules: &[(Role, &'a ModuleSummary)], as_one: bool) -> Self {
        let mut resolution = Self::default();
        // Each module that is taken, and whether it is taken whole.
        let (mut taken, mut passed_over) = (IndexMap::new(), Vec::new());
        for wanted in [Role::Object, Role::LinkedMember] {
            for (position, &(role, summary)) in
                modules.iter().enumerate().filter(|it| it.1.0 == wanted)
            {
                if role == Role::Object || resolution.gains_from(summary) {
                    resolution.define(position, summary.defines.iter());
                    taken.insert(position, true);
                } else {
                    passed_over.push(position);
                }
            }
        }
        resolution.take_needed_members(modules, &mut taken);

        let mut joined = Partition::new(modules.len());
        let (mut ties, mut repeated) = (FxHashMap::default(), Vec::new());
        for (&position, &is_whole) in &taken {
            let summary = modules[position].1;
            let mut join = |other| _ = joined.join(position, other);
            taken.first().filter(|_| as_one).into_iter().for_each(|(&first, _)| join(first));
            summary.ties.iter().for_each(|tie| join(*ties.entry(tie).or_insert(position)));
            let supplier = |name: &String| resolution.definitions.get(name.as_str()).copied();
            summary.needs.iter().filter_map(supplier).for_each(|(other, _)| join(other));
            for own in &summary.defines {
                match supplier(&own.name).filter(|&(other, _)| other != position) {
                    // One overrides the other, or `llvm-link` refuses them.
                    Some((other, first))
                        if [first.strength, own.strength] != [Strength::Odr; 2] =>
                    {
                        join(other)
                    }
                    Some((other, first)) if is_kernel(own) && is_whole => {
                        // A hand-over skips no kernel, so `llvm-link` has to pick the first.
                        if own.kind != first.kind {
                            join(other);
                        }
                        repeated.push((position, own, other));
                    }
                    _ => {}
                }
            }
        }

        let mut units = IndexMap::<_, Unit>::new();
        for (position, is_whole) in taken {
            let unit = units.entry(joined.find(position)).or_default();
            if is_whole { &mut unit.whole } else { &mut unit.on_demand }.push(position);
        }
        for (position, own, other) in repeated {
            if joined.find(position) != joined.find(other) {
                units[&joined.find(position)].skipped.insert(own.name.clone());
            }
            resolution.note_clash(position, own);
        }
        for position in passed_over {
            modules[position].1.defines.iter().for_each(|own| resolution.note_clash(position, own));
        }
        resolution.units = units.into_values().collect();
        resolution
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    /// A link may name one archive twice, or two that hold the same function.
    fn gains_from(&self, member: &ModuleSummary) -> bool {
        let is_new = |it: &&Definition| !self.defines(&it.name);
        let is_strong = |it: &Definition| it.strength == Strength::Strong;
        let is_repeated = |own: &Definition| {
            is_strong(own)
                && self.definitions.get(own.name.as_str()).is_some_and(|it| is_strong(it.1))
        };
        let all = || member.defines.iter();
        let adds_function = all().filter(is_new).any(|it| it.kind == DefinitionKind::EntryPoint);
        all().filter(is_new).any(is_kernel)
            || (adds_function || all().any(is_strong)) && !all().any(is_repeated)
    }

    fn note_clash(&mut self, position: usize, own: &'a Definition) {
        if let Some(&(other, first)) = self.definitions.get(own.name.as_str())
            && is_kernel(own)
            && own.kind != first.kind
        {
            self.clashes.push(Clash { kernel: &own.name, modules: [other, position] });
        }
    }

    fn define(&mut self, position: usize, definitions: impl Iterator<Item = &'a Definition>) {
        for own in definitions {
            let first = self.definitions.entry(&own.name).or_insert((position, own));
            if own.strength == Strength::Strong && first.1.strength != Strength::Strong {
                *first = (position, own);
            }
        }
    }

    fn take_needed_members(
        &mut self,
        modules: &[(Role, &'a ModuleSummary)],
        taken: &mut IndexMap<usize, bool>,
    ) {
        let mut offered = FxHashMap::default();
        for (position, (_, summary)) in modules.iter().enumerate().rev() {
            if !taken.contains_key(&position) {
                offered.extend(summary.defines.iter().map(|it| (it.name.as_str(), position)));
            }
        }
        let mut next = 0;
        while let Some((&position, _)) = taken.get_index(next) {
            for name in &modules[position].1.needs {
                if let Some(&member) = offered.get(name.as_str()).filter(|_| !self.defines(name)) {
                    let new = modules[member].1.defines.iter();
                    let new: Vec<_> =
                        new.filter(|it| !is_kernel(it) && !self.defines(&it.name)).collect();
                    self.define(member, new.into_iter());
                    taken.entry(member).or_insert(false);
                }
            }
            next += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use fatlink_post_link::{Fingerprint, Tie};

    use super::*;

    /// `K=1` is a kernel with that fingerprint, `f` a function, `~f` an inline one,
    /// `+f` an exported inline one, `?f` a need,
    /// and `&v` a shared variable.
    fn module(words: &str) -> ModuleSummary {
        let mut summary = ModuleSummary::default();
        for word in words.split(' ') {
            let mut define = |name: &str, kind, strength| {
                summary.defines.push(Definition { name: name.into(), kind, strength });
            };
            match (word.split_at(1), word.split_once('=')) {
                (_, Some((name, code))) => {
                    define(
                        name,
                        DefinitionKind::Kernel(Fingerprint(code.parse().unwrap())),
                        Strength::Odr,
                    );
                }
                (("~", name), _) => define(name, DefinitionKind::Other, Strength::Odr),
                (("+", name), _) => define(name, DefinitionKind::EntryPoint, Strength::Odr),
                (("?", name), _) => summary.needs.push(name.into()),
                (("&", name), _) => _ = summary.ties.insert(Tie::Variable(name.into())),
                _ => define(word, DefinitionKind::EntryPoint, Strength::Strong),
            }
        }
        summary
    }

    /// Each unit as `WHOLE ON-DEMAND SKIPPED`, and the kernels that clash.
    fn resolve(modules: &[(Role, &str)]) -> (Vec<String>, Vec<String>) {
        let summaries: Vec<_> = modules.iter().map(|(_, words)| module(words)).collect();
        let modules: Vec<_> = modules.iter().map(|it| it.0).zip(&summaries).collect();
        let Resolution { units, clashes, .. } = Resolution::new(&modules, false);
        let describe = |it: &Unit| format!("{:?} {:?} {:?}", it.whole, it.on_demand, it.skipped);
        (units.iter().map(describe).collect(), clashes.iter().map(|it| it.kernel.into()).collect())
    }

    #[test]
    fn only_calls_shared_state_and_overriding_join_modules() {
        let all =
            ["A=1 ~i ?f", "B=1 ~i &v", "f", "C=1 &v", "D=1 ~g", "g"].map(|it| (Role::Object, it));
        assert_eq!(resolve(&all).0, ["[0, 2] [] {}", "[1, 3] [] {}", "[4, 5] [] {}"]);
    }

    #[test]
    fn a_repeated_kernel_comes_from_its_first_module() {
        let all = ["A=1 B=1", "A=1 B=1 C=1", "B=2"].map(|it| (Role::Object, it));
        let (units, clashes) = resolve(&all);
        assert_eq!(units, ["[0, 2] [] {}", r#"[1] [] {"A", "B"}"#]);
        assert_eq!(clashes, ["B"]);
    }

    #[test]
    fn a_linked_member_overrides_and_exports_and_clashes() {
        let member = |words| (Role::LinkedMember, words);
        let (units, clashes) =
            resolve(&[(Role::Object, "A=1 ~f"), member("f"), member("+t"), member("A=2")]);
        assert_eq!(units, ["[0, 1] [] {}", "[2] [] {}"]);
        assert_eq!(clashes, ["A"]);
    }

    #[test]
    fn members_are_taken_once_and_in_any_order() {
        let (linked, optional) = (Role::LinkedMember, Role::OptionalMember);
        let all = [
            (optional, "g Unused=1"),
            (optional, "f ?g"),
            (optional, "h"),
            (linked, "K=1 e"),
            (linked, "K=1 e"),
            (Role::Object, "A=1 ?f"),
        ];
        assert_eq!(resolve(&all).0, ["[5] [1, 0] {}", "[3] [] {}"]);
    }
}
