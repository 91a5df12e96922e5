//! What an image asks of a device.

use std::collections::BTreeSet;

use fatlink_bitcode::SymbolId;
use fatlink_image_format::{AspectId, Requirements};
use indexmap::IndexSet;

use crate::annotations::Note;
use crate::{Options, Program, SplitMode};

impl Program {
    pub(crate) fn inferred_aspects(&self, function: SymbolId) -> impl Iterator<Item = AspectId> {
        self.inferred.aspects(function)
    }

    /// As the device table numbers them.
    pub(crate) fn aspects_by_name(&self, function: SymbolId) -> impl Iterator<Item = AspectId> {
        let marked =
            self.source.aspects(function, Note::UsedAspects).filter_map(|aspect| aspect.by_name());
        marked.chain(self.inferred_aspects(function))
    }

    /// As the program's runtime reads them. `functions` are all that the image reaches.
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
        let shapes = |note| {
            let all = functions.iter().flat_map(|&function| source.shapes(function, note));
            all.collect::<IndexSet<_>>().into_iter().map(str::to_owned).collect()
        };
        let aspects = functions.iter().flat_map(|&function| {
            let marked =
                source.aspects(function, Note::UsedAspects).filter_map(|aspect| aspect.by_number());
            marked.chain(self.inferred_aspects(function))
        });
        let fixed_targets =
            lists(functions, Note::FixedTargets).into_iter().flatten().map(|target| target as u32);

        let sub_groups =
            lists(entries, Note::SubGroupSize).into_iter().map(|sizes| sizes[0] as u32);
        let mut sub_groups = sub_groups.collect::<IndexSet<_>>().into_iter();
        let mut sizes = ascending(lists(entries, Note::WorkGroupSize).into_iter());
        let states_size =
            options.split != SplitMode::Off || self.release.states_work_group_size_without_split;
        let stated = if states_size && sizes.len() == 1 { sizes.remove(0) } else { Vec::new() };
        let axes = |size: Vec<u64>| [0, 1, 2].map(|axis| size.get(axis).copied().unwrap_or(1));
        let is_free = |&entry: &SymbolId| {
            source.is_kernel(entry) && source.note(entry, Note::WorkGroupSize).is_none()
        };
        if !sizes.is_empty() && entries.iter().any(is_free) {
            sizes.push(Vec::new());
        }
        Requirements {
            aspects: ascending(aspects),
            fixed_targets: ascending(fixed_targets),
            sub_group_size: sub_groups.next(),
            other_sub_group_sizes: sub_groups.collect(),
            work_group_size: stated,
            other_work_group_sizes: ascending(sizes.into_iter().map(axes)),
            work_group_dimensions: first(entries, Note::WorkGroupDimensions),
            joint_matrix: shapes(Note::Matrix),
            joint_matrix_mad: shapes(Note::MatrixMultiplyAdd),
            ..Requirements::default()
        }
    }
}

pub fn ascending<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}
