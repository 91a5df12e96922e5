//! Which entry points must be in one image, whatever the split mode says.

use fatlink_bitcode::{Linkage, SymbolId};
use rustc_hash::FxHashMap;

use crate::annotations::{Mark, Storage};
use crate::groups::Group;
use crate::reach::Reach;
use crate::requirements::ascending;

/// Entry points that the split mode would have kept apart, and that share an image.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Sharing {
    pub cause: Shared,
    /// Mangled names.
    pub entries: Vec<String>,
}

/// A variable that the exported `functions` of a library reach. The runtime sets up only the device
/// globals that a kernel's own image lists, and copies any other variable into each program that it
/// links. So no kernel of another link sees the library's value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ExportedState {
    /// Mangled, as are the functions.
    pub variable: String,
    pub functions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Shared {
    /// A writable variable, by its mangled name. There may be more than this one.
    Variable(String),
    /// Virtual functions that the runtime cannot link to their users.
    VirtualFunctions,
}

/// Disjoint sets of indices. Each set is known by its smallest member.
pub struct Partition(Vec<usize>);

impl Partition {
    pub fn new(size: usize) -> Self {
        Self((0..size).collect())
    }

    pub fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Whether they were apart.
    pub fn join(&mut self, one: usize, other: usize) -> bool {
        let (one, other) = (self.find(one), self.find(other));
        self.0[one.max(other)] = one.min(other);
        one != other
    }
}

impl Reach<'_> {
    /// Joins the symbols among `live` that reach the same one of `origins`, directly or through
    /// others that they are joined to.
    pub fn partition(&self, live: &[bool], origins: Vec<SymbolId>) -> Partition {
        let mut partition = Partition::new(live.len());
        for symbol in self.to(origins) {
            for user in self.users(symbol).filter(|user| live[user.index()]) {
                partition.join(symbol.index(), user.index());
            }
        }
        partition
    }

    /// Also returns a cause for each set that has one.
    pub fn ties(&self, live: &[bool]) -> (Partition, FxHashMap<usize, Shared>) {
        let (module, source) = (self.program.module(), &self.program.source);
        let state: Vec<_> =
            module.symbols().filter(|&symbol| source.storage(symbol) == Storage::State).collect();
        let in_sets = if self.links_virtual { Vec::new() } else { self.members_of_sets(live) };
        let members = in_sets.iter().map(|&(_, member)| member);
        let mut partition = self.partition(live, members.chain(state.iter().copied()).collect());
        let mut first_members = FxHashMap::default();
        for &(set, member) in &in_sets {
            partition.join(*first_members.entry(set).or_insert(member.index()), member.index());
        }

        let mut causes = FxHashMap::default();
        for variable in state {
            let name = || Shared::Variable(module.name(variable).to_owned());
            causes.entry(partition.find(variable.index())).or_insert_with(name);
        }
        for (_, member) in in_sets {
            causes.entry(partition.find(member.index())).or_insert(Shared::VirtualFunctions);
        }
        (partition, causes)
    }

    /// Each virtual function with its set, and each entry point with each set that it calls.
    fn members_of_sets(&self, live: &[bool]) -> Vec<(&str, SymbolId)> {
        let source = &self.program.source;
        let sets = |entry| {
            let own = source.text(entry, Mark::IndirectlyCallable);
            let called = source.text(entry, Mark::CallsIndirectly).into_iter();
            called.flat_map(|sets| sets.split(',')).chain(own).map(move |set| (set, entry))
        };
        self.entries.iter().copied().filter(|entry| live[entry.index()]).flat_map(sets).collect()
    }

    /// Every image may have a copy of a device global that only points at the data, except that
    /// the runtime cannot link two images that define the same one. This merges such images.
    pub fn merge_linked_definitions(&self, groups: &mut Vec<Group>, sharings: &mut Vec<Sharing>) {
        let (module, source) = (self.program.module(), &self.program.source);
        let can_clash = |symbol: SymbolId| {
            source.storage(symbol) == Storage::Pointer
                && module.linkage(symbol) != Linkage::Discardable
        };
        if !self.options.image_dependencies || !module.symbols().any(can_clash) {
            return;
        }
        // A merged image imports what all of its parts did, and so can meet more definitions.
        loop {
            let mut partition = Partition::new(groups.len());
            let mut causes = Vec::new();
            for (variable, one, other) in self.linked_definitions(groups, can_clash) {
                if partition.join(one, other) {
                    causes.push((variable, one));
                }
            }
            if causes.is_empty() {
                return;
            }
            for at in 0..groups.len() {
                let first = partition.find(at);
                if first != at {
                    let group = std::mem::take(&mut groups[at]);
                    groups[first].absorb(group);
                }
            }
            causes.sort_by_key(|&(_, at)| partition.find(at));
            causes.dedup_by_key(|(_, at)| partition.find(*at));
            for (variable, at) in causes {
                let cause = Shared::Variable(module.name(variable).to_owned());
                sharings.push(self.sharing(cause, &groups[partition.find(at)].entries));
            }
            groups.retain(|group| !group.entries.is_empty());
        }
    }

    /// Pairs of groups that define a variable, and may meet in one link at run time. Any two
    /// exporters may: another library can import from both.
    fn linked_definitions(
        &self,
        groups: &[Group],
        can_clash: impl Fn(SymbolId) -> bool,
    ) -> Vec<(SymbolId, usize, usize)> {
        let mut homes = FxHashMap::default();
        for (at, group) in groups.iter().enumerate() {
            let exported = group.entries.iter().filter(|&&entry| self.role(entry).is_exported());
            homes.extend(exported.map(|&entry| (entry, at)));
        }
        let mut walker = self.program.graph.walker();
        let (mut defined, mut imported) = (Vec::new(), Vec::new());
        for (at, group) in groups.iter().enumerate() {
            let home = |symbol| homes.get(&symbol).copied().filter(|&home| home != at);
            let stays = |symbol| home(symbol).is_none() || self.role(symbol).is_aliased;
            let found =
                walker.reach(group.roots(), |user| self.uses(user).filter(move |_| stays(user)));
            imported.push(Vec::from_iter(found.iter().filter_map(|&symbol| home(symbol))));
            defined.push(Vec::from_iter(found.into_iter().filter(|&symbol| can_clash(symbol))));
        }
        let mut pairs = Vec::new();
        let mut meet = |together: &[usize]| {
            let mut firsts = FxHashMap::default();
            for &at in together {
                let with_first =
                    |&symbol: &SymbolId| (symbol, *firsts.entry(symbol).or_insert(at), at);
                pairs.extend(defined[at].iter().map(with_first).filter(|pair| pair.1 != pair.2));
            }
        };
        meet(&ascending(homes.values().copied()));
        for at in (0..groups.len()).filter(|&at| !defined[at].is_empty()) {
            let (mut linked, mut next) = (indexmap::IndexSet::from([at]), 0);
            while let Some(&group) = linked.get_index(next) {
                linked.extend(&imported[group]);
                next += 1;
            }
            meet(&Vec::from_iter(linked));
        }
        pairs
    }

    /// Ordered by variable.
    pub fn exported_state(&self) -> Vec<ExportedState> {
        let (module, source) = (self.program.module(), &self.program.source);
        if !self.options.is_library {
            return Vec::new();
        }
        let name = |symbol| module.name(symbol).to_owned();
        let describe = |variable| {
            let users = self.to([variable]).into_iter();
            let functions = users.filter(|&user| self.role(user).is_exported()).map(name);
            ExportedState { variable: name(variable), functions: ascending(functions) }
        };
        let variables = module.symbols().filter(|&symbol| source.storage(symbol).is_shared());
        let mut all =
            Vec::from_iter(variables.map(describe).filter(|state| !state.functions.is_empty()));
        all.sort_by(|one, other| one.variable.cmp(&other.variable));
        all
    }

    pub fn sharing(&self, cause: Shared, entries: &[SymbolId]) -> Sharing {
        let name = |&entry: &SymbolId| self.program.module().name(entry).to_owned();
        Sharing { cause, entries: entries.iter().map(name).collect() }
    }
}
