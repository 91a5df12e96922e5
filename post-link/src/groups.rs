//! Entry points, and which of them share an image.

use std::collections::BTreeMap;

use fatlink_bitcode::SymbolId;

use crate::annotations::{Note, attribute, is_mangled_builtin};
use crate::{ArgumentLimits, Options, Program, SplitMode};

impl Program {
    fn is_entry_point(&self, symbol: SymbolId, options: &Options) -> bool {
        let (source, name) = (&self.source, self.module().name(symbol));
        let is_external = || {
            source.has(symbol, attribute::MODULE_ID)
                && !is_mangled_builtin(name)
                && !name.starts_with("__builtin_")
        };
        self.is_function(symbol)
            && self.module().is_defined(symbol)
            && (source.is_kernel(symbol)
                || source.has(symbol, attribute::INDIRECTLY_CALLABLE)
                || (!options.only_kernels && is_external()))
    }

    /// In the stock tool's order of rows, each in the module's order. There is always one.
    pub(crate) fn groups(&self, options: &Options) -> Vec<Vec<SymbolId>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for entry in self.module().symbols().filter(|&symbol| self.is_entry_point(symbol, options))
        {
            let key = match options.split {
                SplitMode::Off => Vec::new(),
                SplitMode::Source => self.source_key(entry),
                SplitMode::Kernel => self.module().name(entry).into(),
            };
            groups.entry((key, self.limits_exceeded(entry, options))).or_default().push(entry);
        }
        if groups.is_empty() { vec![Vec::new()] } else { groups.into_values().rev().collect() }
    }

    fn limits_exceeded(&self, entry: SymbolId, options: &Options) -> usize {
        let limits = &options.argument_limits.each;
        if limits.is_empty() || !self.source.is_kernel(entry) {
            return 0;
        }
        let bytes = self.argument_bytes(entry);
        let exceeded = limits.iter().filter(|&&limit| bytes > limit).count();
        // Apart from its neighbours, a kernel that does run would have its own copy of the variable.
        let must_stay = || {
            let reached = self
                .graph
                .walker()
                .reach([entry], |symbol| self.graph.uses(symbol).iter().copied());
            !self.runs_nowhere(entry, options)
                && reached.into_iter().any(|symbol| self.source.has_image_scope(symbol))
        };
        if exceeded > 0 && must_stay() { 0 } else { exceeded }
    }

    /// For a hand-over: the stock tool knows no argument limits, so only its finest split keeps a
    /// kernel over one from taking others with it. That split may refuse a variable of image scope.
    pub fn needs_split_by_kernel(&self, limits: &ArgumentLimits) -> bool {
        let Some(&limit) = limits.each.iter().min() else { return false };
        self.kernels().any(|kernel| self.argument_bytes(kernel) > limit)
            && !self.module().symbols().any(|symbol| self.source.has_image_scope(symbol))
    }

    pub(crate) fn runs_nowhere(&self, entry: SymbolId, options: &Options) -> bool {
        let limit = options.argument_limits.all.filter(|_| self.source.is_kernel(entry));
        limit.is_some_and(|limit| self.argument_bytes(entry) > limit)
    }

    /// Spelled as the stock tool spells it, because the order of the rows follows from that.
    fn source_key(&self, entry: SymbolId) -> Vec<u8> {
        let source = &self.source;
        let attribute = |key| source.attribute(entry, key).unwrap_or_default().to_vec();
        let list = |items: Vec<String>| {
            items.iter().flat_map(|item| [b"-", item.as_bytes()]).flatten().copied().collect()
        };
        let numbers = |numbers: Vec<u64>| list(numbers.iter().map(u64::to_string).collect());
        let strings = |note| list(source.strings(entry, note).map(str::to_owned).collect());

        let marked = source.aspects(entry, Note::UsedAspects).map(|aspect| aspect.number as u32);
        let mut aspects: Vec<_> = marked
            .chain(self.inferred_aspects(entry).filter_map(|it| self.release.aspect_number(it)))
            .map(u64::from)
            .collect();
        aspects.sort_unstable();
        let fields: [Vec<u8>; 12] = [
            attribute(attribute::MODULE_ID),
            attribute(attribute::INDIRECTLY_CALLABLE),
            attribute(attribute::REGISTER_ALLOC_MODE),
            attribute(attribute::GRF_SIZE),
            numbers(aspects),
            numbers(source.numbers(entry, Note::WorkGroupSize)),
            numbers(source.numbers(entry, Note::WorkGroupDimensions)),
            numbers(source.numbers(entry, Note::SubGroupSize)),
            attribute(attribute::OPT_LEVEL),
            strings(Note::Matrix),
            strings(Note::MatrixMultiplyAdd),
            Vec::new(),
        ];
        fields.join(&b'-')
    }
}
