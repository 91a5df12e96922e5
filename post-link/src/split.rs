//! From a program and options to finished images.

use fatlink_bitcode::{
    AttributeListId, ConstantId, Keep, MetadataId, Slicer, Subset, SymbolId, Type, Writer,
};
use fatlink_image_format::names::is_bfloat16_conversion;
use fatlink_image_format::{PropertySets, Requirements};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::annotations::Mark;
use crate::contents::Contents;
use crate::needs::Needs;
use crate::properties::Describer;
use crate::reach::Reach;
use crate::requirements::ascending;
use crate::{Error, ExportedState, Fp64Use, Options, Program, Sharing, Undefined, spec_constants};

const REGISTERED_KERNELS: &str = "sycl_registered_kernels";
/// Holds 0 for plain SYCL code, as opposed to ESIMD.
const SPLIT_STATUS: &str = "sycl-esimd-split-status";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    General,
    /// Specialization constants are fixed at their defaults.
    DefaultValues,
    /// They are fixed at [`Options::baked`].
    Baked,
}

/// One device image as the split writes it, before a target is held against it.
pub struct SplitImage<'a> {
    /// Its position among the images.
    pub number: usize,
    pub variant: Variant,
    pub code: &'a [u8],
    /// Its entry points.
    pub symbols: Vec<&'a str>,
    pub properties: PropertySets,
    /// For holding against the device table.
    pub needs: Requirements,
    /// Of the source files of its entry points, if those say and agree.
    pub opt_level: Option<u32>,
}

struct Plan {
    contents: Contents,
    variants: Vec<Variant>,
    first_number: usize,
    uses_constants: bool,
    used_list: Option<(SymbolId, ConstantId)>,
    /// Pairs of the user's name and the kernel's; and the node that lists them.
    registered: (Vec<MetadataId>, Option<MetadataId>),
}

/// A program whose images are decided but not yet written.
pub struct Split {
    program: Program,
    options: Options,
    plans: Vec<Plan>,
    undefined: Vec<Undefined>,
    sharings: Vec<Sharing>,
    exported_state: Vec<ExportedState>,
    status: MetadataId,
    /// What an entry point has in its own image.
    entry_attributes: FxHashMap<SymbolId, AttributeListId>,
}

impl Program {
    pub fn split(mut self, options: Options) -> Result<Split, Error> {
        let reach = Reach::new(&self, &options);
        let missing = reach.undefined_symbols();
        let needs = Needs::new(&reach, &missing);
        let (groups, sharings) = reach.groups(&needs);
        let (images, undefined) = (reach.contents(&groups), reach.undefined(&missing));
        let exported_state = reach.exported_state();
        let entries = if options.image_dependencies { Vec::new() } else { reach.entries };
        let marked = self.source.module.marked_attributes(&entries, Mark::EntryPoint.name());
        let entry_attributes = entries.into_iter().zip(marked).collect();
        let constant_users = self.spec_constant_users(&options)?;
        let registrations = self.registrations();
        let mut plans = Vec::new();
        let mut first_number = 0;
        for mut contents in images {
            let used_list = self.used_list(contents.symbols.iter().map(|&(symbol, _)| symbol));
            let list = used_list.map(|(list, _)| (list, Keep::AsIs));
            contents.symbols.extend(list.filter(|list| !contents.symbols.contains(list)));
            let defined = || {
                contents
                    .symbols
                    .iter()
                    .filter(|(_, keep)| *keep != Keep::Declaration)
                    .map(|(symbol, _)| symbol)
            };
            let reads_baked: Vec<_> =
                defined().filter_map(|symbol| constant_users.get(symbol)).collect();
            let uses_constants = !reads_baked.is_empty();
            let mut variants = vec![Variant::General];
            variants.extend(
                (uses_constants && options.default_value_images).then_some(Variant::DefaultValues),
            );
            variants.extend(reads_baked.contains(&&true).then_some(Variant::Baked));

            let registered = registrations.as_ref().map_or((Vec::new(), None), |all| {
                let pairs: Vec<_> =
                    defined().filter_map(|symbol| all.get(symbol)).flatten().copied().collect();
                let list = self.source.module.add_metadata_tuple(&pairs);
                (pairs, Some(list))
            });
            let count = variants.len();
            plans.push(Plan {
                contents,
                variants,
                first_number,
                uses_constants,
                used_list,
                registered,
            });
            first_number += count;
        }
        let module = &mut self.source.module;
        let plain_sycl = module.integer_constant(8, 0);
        let plain_sycl = module.add_metadata_constant(plain_sycl);
        let status = module.add_metadata_tuple(&[plain_sycl]);
        Ok(Split {
            program: self,
            options,
            plans,
            undefined,
            sharings,
            exported_state,
            status,
            entry_attributes,
        })
    }

    /// The pairs that name each kernel; `None` if the module registers none.
    fn registrations(&self) -> Option<FxHashMap<SymbolId, Vec<MetadataId>>> {
        let module = self.module();
        let lists = module.named_metadata(REGISTERED_KERNELS)?;
        let by_name: FxHashMap<_, _> =
            module.symbols().map(|symbol| (module.name(symbol), symbol)).collect();
        let mut pairs = FxHashMap::<_, Vec<_>>::default();
        for pair in lists.iter().flat_map(|&list| module.tuple(list)) {
            if let Some(&kernel) =
                self.registration(pair).and_then(|(_, mangled)| by_name.get(mangled))
            {
                pairs.entry(kernel).or_default().push(pair);
            }
        }
        Some(pairs)
    }

    fn registration(&self, pair: MetadataId) -> Option<(&str, &str)> {
        let [name, mangled] = self.module().tuple(pair)[..] else { return None };
        self.source.metadata_text(name).zip(self.source.metadata_text(mangled))
    }
}

impl Split {
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Hands each image to `consume`, on several threads, and returns the results in order.
    pub fn build<T: Send, E: From<Error> + Send>(
        &self,
        consume: impl Fn(SplitImage) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let mut slicer = Slicer::new(self.program.module());
        if self.options.omits_folders {
            slicer.omit_folders();
        }
        // Writers hold tables the size of the module, so there are only as many as run at once.
        let idle = std::sync::Mutex::new(Vec::new());
        let idle = || idle.lock().expect("nothing panics under the lock");
        let build = |plan: &Plan| {
            let spare = idle().pop();
            let mut writer = spare.unwrap_or_else(|| slicer.writer());
            let results = self.build_plan(plan, &mut writer, &consume);
            idle().push(writer);
            Ok::<_, E>((plan.first_number, results?))
        };
        let mut plans = Vec::from_iter(&self.plans);
        // Largest first, so that no thread is left alone with a big image at the end.
        plans.sort_by_key(|plan| std::cmp::Reverse(plan.contents.symbols.len()));
        let mut results = match plans[..] {
            [only] => vec![build(only)?],
            _ => plans.into_iter().par_bridge().map(build).collect::<Result<_, E>>()?,
        };
        results.sort_unstable_by_key(|&(number, _)| number);
        Ok(results.into_iter().flat_map(|(_, results)| results).collect())
    }

    fn build_plan<T, E: From<Error>>(
        &self,
        plan: &Plan,
        writer: &mut Writer,
        consume: impl Fn(SplitImage) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let Self { program, options, .. } = self;
        let (pairs, list) = &plan.registered;
        let mut named_metadata: Vec<_> =
            spec_constants::LISTS.into_iter().map(|name| (name, Vec::new())).collect();
        named_metadata.push((SPLIT_STATUS, vec![self.status]));
        named_metadata.extend(list.map(|list| (REGISTERED_KERNELS, vec![list])));
        let marked = |&entry| Some((entry, *self.entry_attributes.get(&entry)?));
        let subset = Subset {
            attributes: plan.contents.entries.iter().filter_map(marked).collect(),
            symbols: plan.contents.symbols.clone(),
            initializer: plan.used_list,
            named_metadata,
            debug_info: options.debug_info,
        };
        let unlowered = writer.write(&subset);
        let registered: Vec<_> =
            pairs.iter().filter_map(|&pair| program.registration(pair)).collect();

        let levels = plan.contents.entries.iter();
        let levels = levels.filter_map(|&entry| program.source.number(entry, Mark::OptLevel));
        let opt_level = match ascending(levels)[..] {
            [level] => Some(level),
            _ => None,
        };

        let image = |(number, &variant)| {
            let lowers = options.spec_constants.is_some() || variant != Variant::General;
            let lowered = (plan.uses_constants && lowers)
                .then(|| spec_constants::lower(unlowered, variant, options));
            let (code, constants) = lowered.transpose()?.unzip();
            let describer = Describer::new(program, options, &plan.contents);
            let (properties, needs) =
                describer.describe(variant, &constants.unwrap_or_default(), &registered);
            let symbols =
                plan.contents.entries.iter().map(|&entry| program.module().name(entry)).collect();
            consume(SplitImage {
                number,
                variant,
                code: code.as_deref().unwrap_or(unlowered),
                symbols,
                properties,
                needs,
                opt_level,
            })
        };
        // Collecting would reserve room for four results, and most plans have one.
        let mut results = Vec::with_capacity(plan.variants.len());
        for numbered in (plan.first_number..).zip(&plan.variants) {
            results.push(image(numbered)?);
        }
        Ok(results)
    }

    pub fn image_count(&self) -> usize {
        self.plans.last().map_or(0, |last| last.first_number + last.variants.len())
    }

    /// What kernels reach and nothing will supply, ordered by name.
    pub fn undefined(&self) -> &[Undefined] {
        &self.undefined
    }

    /// Where shared state overrode the split mode.
    pub fn sharings(&self) -> &[Sharing] {
        &self.sharings
    }

    /// Empty unless [`Options::is_library`] is set.
    pub fn exported_state(&self) -> &[ExportedState] {
        &self.exported_state
    }

    /// Reads all the code of the image with this [`SplitImage::number`], and what it imports.
    pub fn fp64_use(&self, number: usize) -> Fp64Use {
        let module = self.program.module();
        if !module.types().any(|ty| module.ty(ty) == Type::Double) {
            return Fp64Use::None;
        }
        let Contents { symbols, imported, .. } = self.contents(number);
        let own = symbols.iter().filter(|(_, keep)| *keep != Keep::Declaration).map(|kept| &kept.0);
        let uses = own.chain(imported).map(|&symbol| Fp64Use::of(module, symbol));
        uses.max().unwrap_or(Fp64Use::None)
    }

    /// The work that unrolling adds for a back end, in instructions, which the image's size hides.
    pub fn unrolling_weight(&self, number: usize) -> u64 {
        let own =
            self.contents(number).symbols.iter().filter(|(_, keep)| *keep != Keep::Declaration);
        own.map(|&(symbol, _)| crate::shards::unrolling_weight(self.program.module(), symbol)).sum()
    }

    fn contents(&self, number: usize) -> &Contents {
        &self.plans[self.plans.partition_point(|plan| plan.first_number <= number) - 1].contents
    }

    /// Whether the images of [`crate::Bfloat16Library`] must go with these.
    pub fn imports_bfloat16(&self) -> bool {
        let module = self.program.module();
        let is_import = |&(symbol, _): &(SymbolId, Keep)| {
            !module.is_defined(symbol) && is_bfloat16_conversion(module.name(symbol))
        };
        self.program.release.imports_bfloat16
            && self.plans.iter().flat_map(|plan| &plan.contents.symbols).any(is_import)
    }
}
