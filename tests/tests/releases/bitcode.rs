//! Bitcode of DPC++ 2026.2 and LLVM 23, judged by LLVM 23 and by the runtime's own split.

use std::collections::{BTreeMap, BTreeSet};

use fatlink_bitcode::Module;
use fatlink_image_format::{AspectId, Binary, PropertySets, PropertyValue, Requirements, names};

use crate::*;

/// Splits into `out_N.bc`, has LLVM verify each image, and returns their symbols and properties.
fn split(scratch: &Scratch, input: &Path, flags: &str) -> Vec<(BTreeSet<String>, PropertySets)> {
    let mut post_link = scratch.fatlink();
    post_link
        .words("post-link -symbols -properties -o out.table")
        .words(flags)
        .arg(input)
        .succeeds();
    let rows = scratch.text("out.table").lines().count() - 1;
    let image = |row| {
        let mut verify = llvm_23(scratch, "opt");
        let ran = verify.words(&format!("-passes=verify -disable-output out_{row}.bc")).succeeds();
        assert!(!ran.stderr.contains("invalid debug info"), "{ran:?}");
        let symbols = scratch.text(format!("out_{row}.sym")).lines().map(str::to_owned).collect();
        (symbols, PropertySets::parse(&scratch.text(format!("out_{row}.prop"))).unwrap())
    };
    (0..rows).map(image).collect()
}

fn assert_round_trip(scratch: &Scratch, input: &Path) {
    let written = Module::parse(&fs::read(input).unwrap()).unwrap().to_bytes();
    let [before, after] = [input, &scratch.write("written.bc", written)].map(|module| {
        let text = llvm_23(scratch, "llvm-dis").arg(module).words("-o -").succeeds().stdout;
        // The first line names the file, and the order of predecessors follows the use lists.
        let code = |line: &str| line.split("; preds = ").next().unwrap().trim_end().to_owned();
        text.lines().skip(1).map(code).collect::<Vec<_>>()
    });
    let difference = before.iter().zip(&after).find(|(before, after)| before != after);
    assert_eq!((difference, before.len()), (None, after.len()), "{}", input.display());
}

#[test]
fn the_device_libraries_of_2026_round_trip_and_split() {
    let scratch = Scratch::default();
    let folder =
        runtime().join(fatlink_image_format::Release::find(2026, 2).unwrap().device_libraries);
    let libraries = found(&scratch, &folder, "*.bc");
    assert_eq!(libraries.len(), 17);
    for library in libraries {
        assert_round_trip(&scratch, &library);
        assert!(!split(&scratch, &library, "-split=auto").is_empty());
    }
}

/// The `SYCL/` sets in any order, less the names, which a SYCLBIN file makes from the entry points.
fn comparable(sets: &PropertySets) -> BTreeMap<String, BTreeMap<String, Vec<u8>>> {
    let sets =
        sets.iter().filter(|(name, _)| name.starts_with("SYCL/") && *name != names::KERNEL_NAMES);
    // The file also rounds a count of bits up to whole bytes.
    let bytes = |value: &PropertyValue| match value {
        PropertyValue::U32(number) => number.to_le_bytes().to_vec(),
        PropertyValue::Bytes(array) => array.payload().to_vec(),
    };
    let keys = |set: &fatlink_image_format::PropertySet| {
        set.iter().map(|(key, value)| (key.clone(), bytes(value))).collect()
    };
    sets.map(|(name, set)| (name.to_owned(), keys(set))).collect()
}

#[test]
fn modules_of_2026_give_the_groups_and_properties_of_its_own_split() {
    let kernels_only = "-emit-only-kernels-as-entry-points";
    for (options, flag, count) in [
        ("", kernels_only, 4),
        ("-g -O2", kernels_only, 4),
        ("-g -O0", kernels_only, 4),
        (
            "-DMORE_PROPERTIES -fsycl-allow-device-image-dependencies",
            "-allow-device-image-dependencies",
            5,
        ),
    ] {
        let (scratch, compiled) = (Scratch::default(), compiled_by_2026(options));
        assert_round_trip(&scratch, &compiled.join("input.bc"));
        let flags = format!(
            "-split=auto -emit-param-info -emit-program-metadata -emit-exported-symbols \
             -emit-imported-symbols -device-globals {flag}"
        );
        let ours = split(&scratch, &compiled.join("input.bc"), &flags).into_iter();
        let ours = BTreeMap::from_iter(ours.map(|(symbols, sets)| (symbols, comparable(&sets))));

        let file = fs::read(compiled.join("stock.syclbin")).unwrap();
        let describe = |image: &fatlink_image_format::Image| {
            // The runtime lists each name once more, after a prefix that ends in `$`.
            let symbols = image.entries.iter().filter(|name| !name.contains('$'));
            (symbols.map(|name| name.to_string()).collect(), comparable(&image.properties()))
        };
        let stock = BTreeMap::from_iter(Binary::read(&file).unwrap().images.iter().map(describe));
        assert_eq!(stock.len(), count);
        assert_eq!(ours, stock, "{options}");
    }
}

#[test]
fn the_properties_are_those_of_2026() {
    let scratch = Scratch::default();
    let images = split(
        &scratch,
        &compiled_by_2026("-DSCRATCH").join("input.bc"),
        "-split=kernel -id-queries-range=uint",
    );
    let of = |name: &str| {
        let kernel = format!("__sycl_kernel_{name}");
        &images.iter().find(|image| image.0.contains(&kernel)).unwrap().1
    };
    let stored = of("count").get(names::DEVICE_REQUIREMENTS, names::ASPECTS).unwrap();
    assert_eq!(stored.as_u32(), Some(27));
    assert_eq!(Requirements::from_properties(of("count")).aspects, [AspectId::ATOMIC64]);
    assert!(of("shuffle").flag(names::DYNAMIC_LOCAL_MEMORY, "__sycl_kernel_shuffle"));
    assert_eq!(of("up").get(names::MISC_PROPERTIES, "idQueriesRange").unwrap().as_u32(), Some(1));
    assert!(of("up").set(names::DYNAMIC_LOCAL_MEMORY).is_none());
    assert!(images.iter().all(|image| image.1.set(names::DEVICE_LIBRARY_MASK).is_none()));
}

#[test]
fn records_that_llvm_23_added_round_trip() {
    let scratch = Scratch::default();
    llvm_23(&scratch, "llvm-as").arg(fixture("llvm23.ll")).words("-o in.bc").succeeds();
    assert_round_trip(&scratch, &scratch.path("in.bc"));
    assert_eq!(split(&scratch, &scratch.path("in.bc"), "-split=kernel").len(), 2);
}

#[test]
fn cudas_libdevice_is_handed_over_and_not_called_damaged() {
    let scratch = Scratch::default();
    let libdevice = toolchain_part("cuda").join("nvvm/libdevice/libdevice.10.bc");
    let mut post_link = scratch.fatlink();
    post_link.words("post-link -split=auto -symbols -properties -o out.table").arg(libdevice);
    let notes = post_link.env_remove("FATLINK_HANDOVER").succeeds().stderr;
    assert!(
        notes.contains("version 1 of the module format") && !notes.contains("damaged"),
        "{notes}"
    );
    assert_eq!(scratch.text("out.table").lines().count(), 2);
}

#[test]
fn device_globals_are_linked_symbols_for_an_open_source_build_on_llvm_23() {
    let scratch = Scratch::default();
    scratch.write(
        "in.ll",
        r#"target triple = "spir64-unknown-unknown"
        %class.device_global = type { ptr addrspace(1) }
        @own = addrspace(1) global %class.device_global zeroinitializer #1
        @foreign = external addrspace(1) global %class.device_global
        define spir_kernel void @copy() #0 {
          %value = load i64, ptr addrspace(1) @foreign
          store i64 %value, ptr addrspace(1) @own
          ret void
        }
        attributes #0 = { "sycl-module-id"="in.cpp" }
        attributes #1 = { "sycl-device-global-size"="4" "sycl-unique-id"="own" }"#,
    );
    let flags = "-split=auto -emit-exported-symbols -emit-imported-symbols \
                 -allow-device-image-dependencies";
    for (mut assemble, is_2026) in
        [(llvm_23(&scratch, "llvm-as"), true), (scratch.command("llvm-as"), false)]
    {
        assemble.arg("in.ll").succeeds();
        let sets = &split(&scratch, &scratch.path("in.bc"), flags)[0].1;
        assert_eq!(sets.flag(names::EXPORTED_SYMBOLS, "own"), is_2026);
        assert_eq!(sets.flag(names::IMPORTED_SYMBOLS, "foreign"), is_2026);
        assert_eq!(sets.set(names::DEVICE_LIBRARY_MASK).is_none(), is_2026);
    }
}
