//! A whole module, read and written back, is the same IR.

use std::fs;

use fatlink_bitcode::{Error, Module};

use super::*;

/// Without the file's name, and without the comments that follow the order of use lists.
fn disassembly(scratch: &Scratch, module: &Path) -> Vec<String> {
    let text = scratch.command("llvm-dis").arg(module).words("-o -").succeeds().stdout;
    text.lines()
        .skip(1)
        .map(|line| line.split("; preds = ").next().unwrap().trim_end().to_owned())
        .collect()
}

fn assert_round_trip(scratch: &Scratch, input: &Path) {
    let parse = |bytes: &[u8]| {
        Module::parse(bytes).unwrap_or_else(|error| panic!("{}: {error}", input.display()))
    };
    let written = parse(&fs::read(input).unwrap()).to_bytes();
    let [before, after] =
        [input, &scratch.write("written.bc", &written)].map(|module| disassembly(scratch, module));
    assert_eq!(
        before.iter().zip(&after).find(|(before, after)| before != after),
        None,
        "{}",
        input.display()
    );
    assert_eq!(before.len(), after.len(), "{}", input.display());
}

#[test]
fn every_module_that_ships_with_dpcpp() {
    let scratch = Scratch::default();
    let found =
        scratch.command("find").arg(Dpcpp::default().root()).words("-name *.bc").succeeds().stdout;
    assert!(found.lines().count() > 50, "{found}");
    found.lines().for_each(|module| assert_round_trip(&scratch, Path::new(module)));
}

#[test]
fn the_cases_at_each_level_of_optimization() {
    let scratch = Scratch::default();
    for source in ["big_arguments", "many_kernels", "mixed_fp64", "stamp", "sub_groups", "tour"] {
        for flags in ["-O0", "-O2", "-O2 -g"] {
            assert_round_trip(&scratch, &device_code(&format!("{source}.cpp"), flags));
        }
    }
}

#[test]
fn nvptx_and_amdgcn_modules() {
    let scratch = Scratch::default();
    for target in other_targets() {
        for flags in ["-O0 -g", "-O2 -g"] {
            assert_round_trip(
                &scratch,
                &device_code("many_kernels.cpp", &format!("{flags} {target}")),
            );
        }
    }
}

#[test]
fn rare_records() {
    let scratch = Scratch::default();
    assert_round_trip(&scratch, &vocabulary(&scratch));
}

#[test]
fn random_modules() {
    let scratch = Scratch::default();
    (0..25).for_each(|seed| assert_round_trip(&scratch, &stress(&scratch, seed, 4)));
}

#[test]
fn an_unknown_record_is_refused_and_never_copied() {
    let scratch = Scratch::default();
    let source = "define void @f() { indirectbr ptr null, [] }";
    let error =
        Module::parse(&fs::read(assemble(&scratch, &scratch.write("f.ll", source))).unwrap()).err();
    assert!(
        matches!(&error, Some(Error::Unsupported(what)) if what.contains("instruction record 31 at byte")),
        "{error:?}"
    );
}

#[test]
fn no_prefix_of_a_module_passes_for_one() {
    let scratch = Scratch::default();
    let whole = Module::parse(&fs::read(vocabulary(&scratch)).unwrap()).unwrap().to_bytes();
    for length in 4..whole.len() {
        assert!(matches!(Module::parse(&whole[..length]), Err(Error::Damaged { .. })), "{length}");
    }
}
