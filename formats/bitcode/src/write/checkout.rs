//! What names the folder that the sources were compiled in, and means nothing to a back end. An
//! output without it is the same from any checkout.

use super::debug_lists::UNIT_LIST_NAME;
use crate::codes::metadata;
use crate::{MetadataId, Module};

/// The operand of a compile unit that holds the compiler's command line.
pub const COMMAND_LINE_FIELD: usize = 5;
/// DPC++ puts a kernel's source file in this attribute, whatever the prefix maps say.
const SOURCE_ATTRIBUTE: &[u8] = b"sycl-module-id";
const PREFIX_MAPS: [&str; 2] = [" -ffile-prefix-map=", " -fdebug-prefix-map="];

/// Whether the unit's command line asks to hide a folder, and so names it. DPC++ has no option
/// that stops it from recording the line.
pub fn has_prefix_map(module: &Module, unit: MetadataId) -> bool {
    let line = module.node_field(unit, metadata::COMPILE_UNIT, COMMAND_LINE_FIELD);
    let line =
        String::from_utf8_lossy(line.and_then(|node| module.metadata_string(node)).unwrap_or(&[]));
    PREFIX_MAPS.iter().any(|flag| line.contains(flag))
}

pub fn any_prefix_map(module: &Module) -> bool {
    let units = module.named_metadata(UNIT_LIST_NAME).unwrap_or_default();
    units.iter().any(|&unit| has_prefix_map(module, unit))
}

impl super::Slicer<'_> {
    /// Outputs name their source files without folders, as they do anyway after a prefix map.
    pub fn omit_folders(&mut self) {
        self.omits_folders = true;
    }

    pub(super) fn source_name<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let name = path.rsplit(|&byte| byte == b'/').next();
        if self.omits_folders { name.unwrap_or(path) } else { path }
    }

    pub(super) fn attribute_value<'a>(&self, key: &[u8], value: &'a [u8]) -> &'a [u8] {
        if key == SOURCE_ATTRIBUTE { self.source_name(value) } else { value }
    }
}
