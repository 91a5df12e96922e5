//! Any set of symbols, with what it reaches, is a valid module in which each function is unchanged.

use std::collections::BTreeSet;
use std::fs;

use fatlink_bitcode::{DebugInfo, Graph, Keep, Module, Slicer, Subset, SymbolId, SymbolKind};
use fatlink_tests::post_link::Listing;

use super::*;

fn subset(
    graph: &Graph,
    roots: impl IntoIterator<Item = SymbolId>,
    debug_info: DebugInfo,
) -> Subset {
    let reached = graph.walker().reach(roots, |symbol| graph.uses(symbol).iter().copied());
    Subset {
        symbols: reached.into_iter().map(|symbol| (symbol, Keep::AsIs)).collect(),
        debug_info,
        ..Subset::default()
    }
}

fn assert_random_subsets(scratch: &Scratch, input: &Path, seeds: std::ops::Range<u8>) {
    let whole = Listing::of(input).unwrap();
    let module = Module::parse(&fs::read(input).unwrap()).unwrap();
    let (graph, slicer) = (Graph::new(&module), Slicer::new(&module));
    let mut reused = slicer.writer();
    for seed in seeds {
        let context = format!("{}, seed {seed}", input.display());
        let draw = |&symbol: &SymbolId| {
            *blake3::hash(format!("{seed} {}", module.name(symbol)).as_bytes()).as_bytes()
        };
        let mut roots: Vec<_> = module.symbols().collect();
        roots.sort_by_cached_key(draw);
        roots.truncate(1 + usize::from(seed % 5));
        // The fixture's debug records name it, and would rightly change if it were gone.
        roots.extend(module.find_symbol("unused"));
        let subset =
            subset(&graph, roots, if seed % 4 == 3 { DebugInfo::Whole } else { DebugInfo::Used });
        let bytes = reused.write(&subset).to_vec();
        assert!(
            bytes == slicer.writer().write(&subset),
            "{context}: an earlier output left a trace"
        );

        // Listing a module also verifies it.
        let part = Listing::of(&scratch.write("part.bc", bytes))
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        let kept = subset.symbols.iter().map(|&(symbol, _)| symbol);
        let functions = kept.filter(|&symbol| {
            module.kind(symbol) == SymbolKind::Function && module.is_defined(symbol)
        });
        let expected: BTreeSet<_> = functions.map(|function| module.name(function)).collect();
        assert_eq!(
            part.defined.keys().map(String::as_str).collect::<BTreeSet<_>>(),
            expected,
            "{context}"
        );
        for (name, function) in &part.defined {
            assert_eq!(function, &whole.defined[name], "{context}: {name}");
        }
    }
}

#[test]
fn of_random_modules() {
    let scratch = Scratch::default();
    (0..6).for_each(|seed| assert_random_subsets(&scratch, &stress(&scratch, seed, 6), 0..4));
}

#[test]
fn of_rare_records() {
    let scratch = Scratch::default();
    assert_random_subsets(&scratch, &vocabulary(&scratch), 0..30);
}

#[test]
fn of_real_modules() {
    let scratch = Scratch::default();
    let [nvidia, amd] =
        other_targets().map(|target| device_code("many_kernels.cpp", &format!("-O0 -g {target}")));
    let library = Dpcpp::default().root().join("lib/libsycl-fallback-imf.bc");
    for input in
        [device_code("tour.cpp", "-O2 -g"), device_code("tour.cpp", "-O0"), nvidia, amd, library]
    {
        assert_random_subsets(&scratch, &input, 0..12);
    }
}

#[test]
fn debug_info_keeps_what_the_code_refers_to_and_no_symbol_alive() {
    let scratch = Scratch::default();
    let module = Module::parse(&fs::read(vocabulary(&scratch)).unwrap()).unwrap();
    let text = |debug_info| {
        let subset = subset(&Graph::new(&module), module.find_symbol("control"), debug_info);
        scratch.write("part.bc", Slicer::new(&module).writer().write(&subset));
        scratch.command("opt").words("-passes=verify -S part.bc").succeeds().stdout
    };
    let used = text(DebugInfo::Used);
    for part in
        ["\"Referenced\"", "retainedTypes:", "globals:", "imports:", "#dbg_value(ptr poison,"]
    {
        assert!(used.contains(part), "{part} is missing from {used}");
    }
    assert!(!used.contains("Unreferenced") && !used.contains("@unused"), "{used}");
    assert!(text(DebugInfo::Whole).contains("Unreferenced"));
}
