//! What an image asks of a device.

use std::collections::BTreeSet;

use fatlink_bitcode::SymbolId;
use fatlink_image_format::{AspectId, Requirements};

use crate::annotations::Note;
use crate::{Options, Program, SplitMode};

impl Program {
    pub(crate) fn inferred_aspects(&self, function: SymbolId) -> impl Iterator<Item = AspectId> {
        self.inferred.iter().flat_map(move |inferred| inferred.aspects(function))
    }

    /// As the device table numbers them.
    pub(crate) fn aspects_by_name(&self, function: SymbolId) -> impl Iterator<Item = AspectId> {
        let marked =
            self.source.aspects(function, Note::UsedAspects).filter_map(|aspect| aspect.by_name());
        marked.chain(self.inferred_aspects(function))
    }

    /// As the program's runtime reads them. `functions` are all of the image's, in the module's order.
    pub(crate) fn requirements(
        &self,
        functions: &[SymbolId],
        entries: &[SymbolId],
        options: &Options,
    ) -> Requirements {
        let source = &self.source;
        let lists = |functions: &[SymbolId], note| {
            let all = functions.iter().map(|&function| source.numbers(function, note));
            all.filter(|numbers| !numbers.is_empty()).collect::<Vec<_>>()
        };
        let first =
            |functions, note| lists(functions, note).first().map(|numbers| numbers[0] as u32);
        // Each kernel lists all that it reaches. Where they differ, the stock tool states the last.
        let shapes = |note| {
            let list =
                functions.iter().rev().find_map(|&function| source.strings(function, note).next());
            list.unwrap_or_default().split_terminator(';').map(str::to_owned).collect()
        };
        let aspects = functions.iter().flat_map(|&function| {
            let marked =
                source.aspects(function, Note::UsedAspects).filter_map(|aspect| aspect.by_number());
            marked.chain(self.inferred_aspects(function))
        });
        let fixed_targets =
            lists(functions, Note::FixedTargets).into_iter().flatten().map(|target| target as u32);

        let mut sizes = lists(functions, Note::WorkGroupSize);
        sizes.dedup();
        let states_size =
            options.split != SplitMode::Off || self.release.states_work_group_size_without_split;
        Requirements {
            aspects: ascending(aspects),
            fixed_targets: ascending(fixed_targets),
            sub_group_size: first(entries, Note::SubGroupSize),
            work_group_size: sizes
                .pop()
                .filter(|_| states_size && sizes.is_empty())
                .unwrap_or_default(),
            work_group_dimensions: first(functions, Note::WorkGroupDimensions),
            joint_matrix: shapes(Note::Matrix),
            joint_matrix_mad: shapes(Note::MatrixMultiplyAdd),
            ..Requirements::default()
        }
    }
}

pub fn ascending<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}
