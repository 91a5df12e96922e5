//! Kernel and function names as their authors wrote them.

use std::fmt;

/// Substitutions let a short mangled name stand for an exponentially long one.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The symbol itself if it is not mangled, or would be too long.
pub fn demangle(symbol: &str) -> String {
    let mut name = Bounded(String::new());
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    if parsed
        .is_none_or(|parsed| parsed.structured_demangle(&mut name, &Default::default()).is_err())
    {
        return symbol.to_owned();
    }
    // A kernel is named by the type-name symbol of its name type.
    name.0.strip_prefix("typeinfo name for ").unwrap_or(&name.0).to_owned()
}

/// A specialization constant's name in the source. The symbolic id of one with internal linkage
/// has a prefix for its source file.
pub fn constant_name(id: &str) -> String {
    let prefixed = id.strip_prefix("uid").and_then(|rest| rest.split_once("___"));
    demangle(prefixed.map_or(id, |(_, symbol)| symbol))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_unless_they_explode() {
        assert_eq!(["_ZTS4StepILi3EE", "_Z1fi", "i"].map(demangle), ["Step<3>", "f(int)", "i"]);
        // Each argument is a pair of the one before.
        let pairs: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
            .chars()
            .map(|n| format!("S_IS{n}_S{n}_E"))
            .collect();
        let name = format!("_Z1f1PIiiE{pairs}");
        assert!(
            demangle(&name[..10 + 2 * 10])
                .starts_with("f(P<int, int>, P<P<int, int>, P<int, int> >")
        );
        assert_eq!(demangle(&name), name);
    }
}
