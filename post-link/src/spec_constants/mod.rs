//! Specialization constants. Ids and offsets are counted for each image, so an image that uses
//! any is read back as a small module of its own, edited, and written again.

mod lower;
mod shape;
mod site;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fatlink_bitcode::{Graph, Keep, Layout, Linkage, Module, Slicer, Subset, SymbolId, SymbolKind};
use fatlink_image_format::PropertySets;
use rustc_hash::FxHashMap;

use crate::{Error, Options, Program, Variant};
pub use shape::{Scalar, SpecMember};
use site::Site;

/// Named metadata: the descriptors, and the default values.
pub const LISTS: [&str; 2] =
    ["sycl.specialization-constants", "sycl.specialization-constants-default-values"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecConstant {
    /// The symbolic id: a mangled name, after a per-file prefix if the constant is `static`.
    pub name: String,
    /// As many bytes as the constant's type takes.
    pub default: Vec<u8>,
    pub members: Vec<SpecMember>,
}

/// The functions that read a constant, in the module's order.
fn readers(module: &Module, graph: &Graph) -> Vec<SymbolId> {
    let is_getter: Vec<_> =
        module.symbols().map(|symbol| site::getter(module, symbol).is_some()).collect();
    module
        .symbols()
        .filter(|&user| graph.uses(user).iter().any(|used| is_getter[used.index()]))
        .collect()
}

impl Program {
    /// Every constant that the code reads, ordered by name.
    pub fn spec_constants(&self) -> Result<Vec<SpecConstant>, Error> {
        let module = self.module();
        let mut all = BTreeMap::new();
        for function in readers(module, &self.graph) {
            for site in Site::all(module, &module.listing(function))? {
                if let Entry::Vacant(slot) = all.entry(site.name.clone()) {
                    let shape = shape::Shape::of(module, &self.layout, &site)?;
                    let constant = SpecConstant {
                        name: site.name,
                        members: shape.members(),
                        default: shape.default[..shape.size].to_vec(),
                    };
                    slot.insert(constant);
                }
            }
        }
        Ok(all.into_values().collect())
    }

    /// The functions that need lowering, and whether each reads a constant that is to be baked.
    pub(crate) fn spec_constant_users(
        &self,
        options: &Options,
    ) -> Result<FxHashMap<SymbolId, bool>, Error> {
        let module = self.module();
        if options.spec_constants.is_none() && !options.default_value_images {
            return Ok(FxHashMap::default());
        }
        let reads_baked = |function| {
            let sites = if options.baked.is_empty() {
                Vec::new()
            } else {
                Site::all(module, &module.listing(function))?
            };
            Ok((function, sites.iter().any(|site| options.baked.contains_key(&site.name))))
        };
        readers(module, &self.graph).into_iter().map(reads_baked).collect()
    }
}

/// Returns the lowered code, and the property sets that describe its constants.
pub fn lower(
    bitcode: &[u8],
    variant: Variant,
    options: &Options,
) -> Result<(Vec<u8>, PropertySets), Error> {
    let mut module = Module::parse(bitcode)?;
    let before = Graph::new(&module);
    let layout = Layout::new(&module);
    let functions = readers(&module, &before);
    let properties =
        lower::Lowering::new(&mut module, &layout, variant, options).run(&functions)?;

    // Only the names, defaults and getters can have lost their last use.
    let after = Graph::new(&module);
    let stays = |&symbol: &SymbolId| {
        module.is_defined(symbol)
            && (module.kind(symbol) == SymbolKind::Function
                || module.linkage(symbol) == Linkage::Retained)
    };
    let roots = module.symbols().filter(stays);
    let kept = after.walker().reach(roots, |symbol| after.uses(symbol).iter().copied());
    let symbols = kept.into_iter().map(|symbol| (symbol, Keep::AsIs)).collect();
    let subset = Subset { symbols, debug_info: options.debug_info, ..Subset::default() };
    Ok((Slicer::new(&module).writer().write(&subset).to_vec(), properties))
}
