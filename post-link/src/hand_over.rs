//! Recognises modules that need an optimizer or Intel's own passes, which only the stock tool has.

use fatlink_bitcode::{Module, SymbolId, SymbolKind};

use crate::Error;
use crate::annotations::{Annotated, Note, plain_name};

/// The table that marks instrumented code, and the library that the code calls.
pub const SANITIZERS: [(&str, &str); 3] = [
    ("__AsanKernelMetadata", "asan"),
    ("__MsanKernelMetadata", "msan"),
    ("__TsanKernelMetadata", "tsan"),
];

pub fn check_features(source: &Annotated) -> Result<(), Error> {
    match source.module.symbols().find_map(|symbol| foreign_feature(source, symbol)) {
        Some(feature) => Err(Error::HandOver(format!("uses {feature}"))),
        None => Ok(()),
    }
}

fn foreign_feature(source: &Annotated, symbol: SymbolId) -> Option<&'static str> {
    let name = source.module.name(symbol);
    if source.module.kind(symbol) == SymbolKind::Variable {
        return SANITIZERS.iter().any(|&(table, _)| table == name).then_some("a device sanitizer");
    }
    match plain_name(name).unwrap_or_default() {
        name if name.starts_with("__regcall3____builtin_invoke_simd") => Some("invoke_simd"),
        name if name.starts_with("__esimd_") => Some("ESIMD"),
        _ => source.note(symbol, Note::ExplicitSimd).map(|_| "ESIMD"),
    }
}

/// An empty module for the same target as `bitcode`, which may hold records that we do not know.
pub fn placeholder_for(bitcode: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(Module::parse_emptied(bitcode)?.to_bytes())
}
