//! Tells whether two targets see the same source, from what the preprocessor makes of it.
//!
//! The text has line marks and every macro's definition (`-E -dD`), and must be equal byte for byte
//! except in two places. The driver defines a macro for the target. SYCL's `device_architecture.hpp`
//! turns those macros into a constant and a function, which change nothing unless code names them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::sharing::Obstacle;

pub const TARGET_MACRO: &str = "__SYCL_TARGET_";
const ARCHITECTURE_HEADER: &[u8] = b"/sycl/ext/oneapi/experimental/device_architecture.hpp";
/// All that leads to that constant or that function has one of these in its name.
const ARCHITECTURE_NAMES: [&str; 6] = [
    "if_architecture",
    "device_architecture_is",
    "device_architecture_comparison_aot",
    "get_current_architecture_aot",
    "is_aot_for_architecture",
    "allowable_aot_mode",
];

/// Behind `private_alloca`. For any triple but `spir64` it is an error, even in code that is not emitted.
const JIT_ONLY_BUILT_IN: &[u8] = b"__builtin_intel_sycl_alloca";

pub type Fingerprint = blake3::Hash;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    CommandLine,
    ArchitectureHeader,
    Elsewhere,
}

/// `compiler` is the program that made `text` for `triple` and printed `messages`.
pub fn fingerprint(
    text: &[u8],
    messages: &[u8],
    compiler: &Path,
    triple: &str,
) -> Result<Fingerprint, Obstacle> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(blake3::hash(messages).as_bytes());
    if memmem::find(text, JIT_ONLY_BUILT_IN).is_some() {
        hasher.update(triple.as_bytes());
    }
    let (mut macros, mut pragmas) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
    let mut keep = |kept: &[u8], place| {
        hasher.update(kept);
        if place != Place::ArchitectureHeader && names_architecture(kept) {
            return Err(Obstacle::AsksForArchitecture);
        }
        Ok(())
    };
    // The lines from `kept` on count, and are all in `place`.
    let (mut place, mut kept, mut start) = (Place::Elsewhere, 0, 0);
    for end in memchr::memchr_iter(b'\n', text) {
        let line = &text[start..end];
        let marked = marked_file(line).map(|file| place_of(file, compiler));
        if let Some(next) = marked.filter(|next| *next != place) {
            keep(&text[kept..start], place)?;
            (place, kept) = (next, start);
        }
        let definition = line.strip_prefix(b"#define ");
        let sets_target = definition.is_some_and(|rest| rest.starts_with(TARGET_MACRO.as_bytes()));
        let may_differ = match place {
            Place::CommandLine => sets_target,
            Place::ArchitectureHeader => sets_target || marked.is_some() || tells_target(line),
            Place::Elsewhere => false,
        };
        if may_differ {
            keep(&text[kept..start], place)?;
            kept = end + 1;
        } else if let Some(definition) = definition {
            let name = identifiers(definition).next().unwrap_or_default();
            macros.entry(name).or_default().push(&definition[name.len()..]);
        } else if line.trim_ascii_start().starts_with(b"#pragma") {
            pragmas.push(line);
        }
        start = end + 1;
    }
    keep(&text[kept..], place)?;
    if may_name_target(pragmas, &macros) {
        return Err(Obstacle::PragmaMayNameTarget);
    }
    Ok(hasher.finalize())
}

pub fn names_architecture(bytes: &[u8]) -> bool {
    ARCHITECTURE_NAMES.iter().any(|name| memmem::find(bytes, name.as_bytes()).is_some())
}

/// The file of a line such as `# 12 "a.hpp" 2`.
fn marked_file(line: &[u8]) -> Option<&[u8]> {
    let [b'#', b' ', b'0'..=b'9', rest @ ..] = line else { return None };
    rest.get(memchr::memchr(b'"', rest)? + 1..memchr::memrchr(b'"', rest)?)
}

fn place_of(file: &[u8], compiler: &Path) -> Place {
    // Only the compiler's own copy is known. The compiler is `bin/compiler/clang` in its folder.
    let is_compilers_own = || {
        let file = Path::new(OsStr::from_bytes(file)).canonicalize().ok()?;
        Some(file.starts_with(compiler.canonicalize().ok()?.ancestors().nth(3)?.join("include")))
    };
    if file == b"<command line>" {
        Place::CommandLine
    } else if file.ends_with(ARCHITECTURE_HEADER) && is_compilers_own() == Some(true) {
        Place::ArchitectureHeader
    } else {
        Place::Elsewhere
    }
}

/// Whether a line of the header is blank, or a part of the constant or the function.
fn tells_target(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let returned = line.strip_prefix(b"return ").unwrap_or_default();
    let returned = returned.strip_prefix(b"sycl::").unwrap_or(returned);
    matches!(line, b"" | b"(0 == 1) ||" | b"(1 == 1) ||")
        || returned.starts_with(b"ext::oneapi::experimental::architecture::")
}

/// The preprocessor prints `#pragma unroll N` as it stands, and the parser expands its macros.
fn may_name_target<'a>(mut texts: Vec<&'a [u8]>, macros: &FxHashMap<&[u8], Vec<&'a [u8]>>) -> bool {
    let mut seen = FxHashSet::default();
    while let Some(text) = texts.pop() {
        let pastes =
            ["##", "%:%:"].iter().any(|sign| memmem::find(text, sign.as_bytes()).is_some());
        let names_target = |name: &[u8]| {
            name.starts_with(TARGET_MACRO.as_bytes())
                || name.starts_with(b"__is_target_")
                || name.starts_with(b"__has_")
        };
        if pastes || identifiers(text).any(names_target) {
            return true;
        }
        for name in identifiers(text).filter(|name| seen.insert(*name)) {
            texts.extend(macros.get(name).into_iter().flatten());
        }
    }
    false
}

fn identifiers(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts =
        |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"_$".contains(byte);
    text.split(parts).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(target: &str, source: &str) -> Result<Fingerprint, Obstacle> {
        let text = format!(
            "# 1 \"<command line>\" 1\n#define __SYCL_TARGET_{target}__ 1\n# 1 \"a.cpp\" 2\n{source}\n"
        );
        fingerprint(text.as_bytes(), b"", "/absent/bin/compiler/clang".as_ref(), "spir64")
    }

    #[test]
    fn only_the_drivers_own_definition_may_differ() {
        assert_eq!(of("A", "int a;").unwrap(), of("B", "int a;").unwrap());
        let header = "# 1 \"/mine/sycl/ext/oneapi/experimental/device_architecture.hpp\"\n";
        for (one, other) in [
            ("int a;".to_owned(), "\nint a;".to_owned()),
            ("#define __SYCL_TARGET_C__ 1".into(), "#define __SYCL_TARGET_C__ 2".into()),
            (format!("{header}(0 == 1) ||"), format!("{header}(1 == 1) ||")),
        ] {
            assert_ne!(of("A", &one).unwrap(), of("A", &other).unwrap(), "{one}");
        }
    }

    #[test]
    fn a_pragma_is_followed_through_its_macros() {
        assert!(
            of("A", "#define N M\n#define M N + 4\n#define J(a) a##a\n#pragma unroll N").is_ok()
        );
        for source in [
            "#pragma unroll __SYCL_TARGET_A__ + 1",
            "#define N M\n#define M (__SYCL_TARGET_A__ ? 2 : 4)\n  #pragma unroll N",
            "#define JOIN(a, b) a##b\n#pragma unroll JOIN(__SYCL_, TARGET_A__)",
        ] {
            assert!(matches!(of("A", source), Err(Obstacle::PragmaMayNameTarget)), "{source}");
        }
    }
}
