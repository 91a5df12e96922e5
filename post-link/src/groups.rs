//! Which entry points share an image, and where the variables go that none of them reaches.

use std::rc::Rc;

use fatlink_bitcode::{Linkage, MetadataId, SymbolId, SymbolKind};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::annotations::{Mark, Note, Storage};
use crate::escapes::merge_tied;
use crate::needs::{Need, Needs};
use crate::program::USED_LIST;
use crate::reach::Reach;
use crate::shards::Cutter;
use crate::sharing::Sharing;
use crate::{ArgumentLimits, Options, Program, SplitMode};

type FxIndexMap<K, V> = indexmap::IndexMap<K, V, FxBuildHasher>;

#[derive(Default)]
pub struct Group {
    pub entries: Vec<SymbolId>,
    /// Functions and variables that no entry point reaches, but the host or another module may.
    pub kept: Vec<SymbolId>,
}

impl Group {
    pub fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.entries.extend(part.entries);
            all.kept.extend(part.kept);
        }
        all.entries.sort_unstable();
        all
    }

    pub fn absorb(&mut self, other: Self) {
        *self = Self::of([std::mem::take(self), other]);
    }

    pub fn roots(&self) -> impl Iterator<Item = SymbolId> {
        self.entries.iter().chain(&self.kept).copied()
    }
}

const KEY_ATTRIBUTES: [Mark; 5] = [
    Mark::ModuleId,
    Mark::IndirectlyCallable,
    Mark::RegisterAllocMode,
    Mark::GrfSize,
    Mark::OptLevel,
];
const KEY_NOTES: [Note; 5] = [
    Note::WorkGroupSize,
    Note::WorkGroupDimensions,
    Note::SubGroupSize,
    Note::Matrix,
    Note::MatrixMultiplyAdd,
];

/// Entry points with equal keys share an image.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key<'p> {
    /// As the stock tool spells it, because the order of the rows follows from that.
    stock: Rc<[u8]>,
    limits_exceeded: usize,
    /// The needs that `stock` does not show.
    other_needs: &'p [Need<'p>],
}

/// Each spelling by all that it depends on. Spelling is slow, and most kernels are alike.
type Spellings<'p> =
    FxHashMap<([Option<&'p [u8]>; 5], [Option<MetadataId>; 5], &'p [Need<'p>]), Rc<[u8]>>;

impl<'p> Reach<'p> {
    /// In the stock tool's order of rows. There is always one.
    pub fn groups(&self, needs: &'p Needs<'p>) -> (Vec<Group>, Vec<Sharing>) {
        let (kept, live) = self.kept_and_live(needs);
        let (mut partition, mut causes) = self.ties(&live);
        let mut units = FxIndexMap::<_, Group>::default();
        for &entry in &self.entries {
            let is_tied = live[entry.index()];
            let set =
                if is_tied { partition.find(entry.index()) } else { live.len() + entry.index() };
            units.entry(set).or_default().entries.push(entry);
        }
        let mut homeless = Vec::new();
        for symbol in kept {
            let unit = units.get_mut(&partition.find(symbol.index()));
            unit.map_or(&mut homeless, |unit| &mut unit.kept).push(symbol);
        }

        // A unit of unlike entry points needs what any of them does, so it takes no others in.
        let (mut by_keys, mut sharings) = (FxIndexMap::<_, Vec<_>>::default(), Vec::new());
        let mut spellings = Spellings::default();
        for (set, unit) in units {
            let key = |&entry| self.key(entry, needs.of(entry), &mut spellings);
            let mut keys: Vec<_> = unit.entries.iter().map(key).collect();
            keys.sort_unstable();
            keys.dedup();
            if let Some(cause) = causes.remove(&set)
                && keys.len() > 1
            {
                sharings.push(self.sharing(cause, &unit.entries));
            }
            by_keys.entry(keys).or_default().push(unit);
        }
        by_keys.sort_unstable_keys();
        let alike = by_keys.into_values().rev();
        let mut groups: Vec<_> =
            match self.options.shards && self.options.split == SplitMode::Source {
                true => {
                    let mut cutter = Cutter::new(self);
                    let mut ties = self.address_ties(&live);
                    alike.flat_map(|units| cutter.cut(merge_tied(units, &mut ties))).collect()
                }
                false => alike.map(Group::of).collect(),
            };
        if groups.is_empty() {
            groups.push(Group::default());
        }
        if !homeless.is_empty() {
            let home = groups.iter_mut().min_by_key(|group| self.rank_as_home(group, needs));
            home.expect("there is a group").kept.extend(homeless);
        }
        self.merge_linked_definitions(&mut groups, &mut sharings);
        (groups, sharings)
    }

    /// What goes into some image though no entry point that runs reaches it; and for each symbol,
    /// whether those or such entry points reach it.
    fn kept_and_live(&self, needs: &Needs) -> (Vec<SymbolId>, Vec<bool>) {
        let (program, options, module) = (self.program, self.options, self.program.module());
        let mut live = vec![false; module.symbols().len()];
        let mark = |live: &mut [bool], roots: &[SymbolId]| {
            self.from(roots.iter().copied()).iter().for_each(|symbol| live[symbol.index()] = true);
        };
        let absent = options
            .absent_aspects
            .iter()
            .filter_map(|&aspect| program.release.aspect_number(aspect));
        let absent = match self.virtual_functions().next() {
            Some(_) => absent.map(Need::Aspect).collect(),
            None => Vec::new(),
        };
        let runs = |&entry: &SymbolId| {
            self.is_root(entry)
                && !program.runs_nowhere(entry, options)
                && !needs.of(entry).iter().any(|need| absent.contains(need))
        };
        mark(&mut live, &Vec::from_iter(self.entries.iter().copied().filter(runs)));

        let is_whole = options.split == SplitMode::Off || self.entries.is_empty();
        let is_lasting =
            |symbol| module.is_defined(symbol) && module.linkage(symbol) == Linkage::Retained;
        let is_kept_function = |&symbol: &SymbolId| {
            !self.role(symbol).is_entry && self.is_visible(symbol, false) && is_lasting(symbol)
        };
        let mut kept =
            Vec::from_iter(module.symbols().filter(|symbol| is_whole && is_kept_function(symbol)));
        mark(&mut live, &kept);

        // An unused vtable would burden an image with its functions' needs, for nobody's sake.
        let mut walker = program.graph.walker();
        let mut is_wanted = |variable| {
            is_whole || options.image_dependencies || module.is_writable(variable) || {
                let reached = walker.reach([variable], |symbol| self.uses(symbol));
                !reached.into_iter().any(|symbol| program.is_function(symbol))
            }
        };
        let is_kept_variable = |&symbol: &SymbolId| {
            module.kind(symbol) == SymbolKind::Variable
                && !live[symbol.index()]
                && (is_lasting(symbol) || program.protected.contains_key(&symbol))
                && module.name(symbol) != USED_LIST
                && !program.belongs_to_toolchain(symbol)
                && is_wanted(symbol)
        };
        let mut variables = Vec::from_iter(module.symbols().filter(is_kept_variable));
        variables.sort_by_key(|&variable| module.name(variable));
        mark(&mut live, &variables);
        kept.extend(variables);
        (kept, live)
    }

    /// The lowest goes to the image that is likeliest to be there when a variable is looked for.
    fn rank_as_home(&self, group: &Group, needs: &Needs) -> impl Ord + use<> {
        let entries = || group.entries.iter().copied();
        (
            self.options.image_dependencies
                && !entries().any(|entry| self.role(entry).is_exported()),
            !entries().any(|entry| self.role(entry).is_kernel),
            entries().map(|entry| self.limits_exceeded(entry)).max(),
            entries().map(|entry| needs.of(entry).len()).max(),
            entries().any(|entry| self.program.source.note(entry, Note::SubGroupSize).is_some()),
        )
    }

    fn limits_exceeded(&self, entry: SymbolId) -> usize {
        let limits = &self.options.argument_limits.each;
        if limits.is_empty() || !self.role(entry).is_kernel {
            return 0;
        }
        let bytes = self.program.argument_bytes(entry);
        limits.iter().filter(|&&limit| bytes > limit).count()
    }

    fn key(
        &self,
        entry: SymbolId,
        needs: &'p [Need<'p>],
        spellings: &mut Spellings<'p>,
    ) -> Key<'p> {
        let source = &self.program.source;
        let (stock, other_needs) = match self.options.split {
            SplitMode::Off => Default::default(),
            SplitMode::Kernel => (source.module.name(entry).as_bytes().into(), &[][..]),
            SplitMode::Source => {
                let attributes = KEY_ATTRIBUTES.map(|key| source.attribute(entry, key));
                let notes = KEY_NOTES.map(|note| source.note(entry, note));
                let spelling = spellings.entry((attributes, notes, needs));
                let stock = spelling.or_insert_with(|| self.spelled_key(entry, needs).into());
                (
                    stock.clone(),
                    &needs[needs.partition_point(|need| matches!(need, Need::Aspect(_)))..],
                )
            }
        };
        Key { stock, limits_exceeded: self.limits_exceeded(entry), other_needs }
    }

    fn spelled_key(&self, entry: SymbolId, needs: &[Need]) -> Vec<u8> {
        let source = &self.program.source;
        let [file, set, allocation, registers, level] =
            KEY_ATTRIBUTES.map(|key| source.attribute(entry, key).unwrap_or_default().to_vec());
        let [work_group, dimensions, sub_group, matrix, multiply_add] = KEY_NOTES;
        let list = |items: Vec<String>| {
            items.iter().flat_map(|item| [b"-", item.as_bytes()]).flatten().copied().collect()
        };
        let numbers = |numbers: Vec<u64>| list(numbers.iter().map(u64::to_string).collect());
        let strings = |note| list(source.strings(entry, note).map(str::to_owned).collect());
        let aspect = |need: &Need| match *need {
            Need::Aspect(number) => Some(number.into()),
            _ => None,
        };
        let fields: [Vec<u8>; 12] = [
            file,
            set,
            allocation,
            registers,
            numbers(needs.iter().filter_map(aspect).collect()),
            numbers(source.numbers(entry, work_group)),
            numbers(source.numbers(entry, dimensions)),
            numbers(source.numbers(entry, sub_group)),
            level,
            strings(matrix),
            strings(multiply_add),
            Vec::new(),
        ];
        fields.join(&b'-')
    }
}

impl Program {
    /// For a hand-over: the stock tool knows no argument limits, so only its finest split keeps a
    /// kernel over one from taking others with it. That split would refuse or copy shared state.
    pub fn needs_split_by_kernel(&self, limits: &ArgumentLimits) -> bool {
        let Some(&limit) = limits.each.iter().min() else { return false };
        self.all_argument_bytes().into_values().any(|bytes| bytes > limit)
            && !self.module().symbols().any(|symbol| self.source.storage(symbol) == Storage::State)
    }

    fn runs_nowhere(&self, entry: SymbolId, options: &Options) -> bool {
        let limit = options.argument_limits.all.filter(|_| self.source.is_kernel(entry));
        limit.is_some_and(|limit| self.argument_bytes(entry) > limit)
    }
}
