//! What goes into which image, on small stored modules. No toolchain is needed.

use fatlink_bitcode::{Graph, Module};
use fatlink_image_format::{AspectId, Requirements};

use crate::{
    DefinitionKind, Error, Fp64Use, ModuleSummary, Options, Program, Shared, Split, SplitMode,
    Strength, Tie, UndefinedKind,
};

const PROGRAM: &[u8] = include_bytes!("../tests/fixtures/program.bc");
const OTHER: &[u8] = include_bytes!("../tests/fixtures/other.bc");

fn options(split: SplitMode) -> Options {
    Options { split, only_kernels: true, ..Options::default() }
}

fn split(options: Options) -> Split {
    Program::parse(PROGRAM).unwrap().split(options).unwrap()
}

/// Each image's entry points, with what `describe` says of it; sorted.
fn images<T: Ord + Send>(
    split: &Split,
    describe: impl Fn(&crate::SplitImage) -> T + Sync,
) -> Vec<(String, T)> {
    let images = split.build(|it| Ok::<_, Error>((it.symbols.join(" "), describe(&it))));
    let mut images = images.unwrap();
    images.sort();
    images
}

fn groups(options: Options) -> Vec<String> {
    images(&split(options), |_| ()).into_iter().map(|(entries, ())| entries).collect()
}

#[test]
fn kernels_are_grouped_by_what_they_reach() {
    let needs = images(&split(options(SplitMode::Source)), |image| {
        assert_eq!(Requirements::from_properties(&image.properties), image.needs);
        assert_eq!(image.opt_level, Some(2));
        image.needs.aspects.clone()
    });
    let expected = [
        ("broken", vec![]),
        ("computes", vec![AspectId::FP64]),
        ("from_opencl", vec![AspectId::FP16]),
        ("plain tiled converts", vec![]),
        ("writes reads", vec![AspectId::FP64]),
    ];
    assert_eq!(needs, expected.map(|(entries, aspects)| (entries.to_owned(), aspects)));
}

#[test]
fn only_lasting_writable_memory_overrides_the_mode() {
    let by_kernel = options(SplitMode::Kernel);
    let expected =
        ["broken", "computes", "converts", "from_opencl", "plain", "tiled", "writes reads"];
    assert_eq!(groups(by_kernel.clone()), expected);
    let split = split(by_kernel);
    let [sharing] = split.sharings() else { panic!("{:?}", split.sharings()) };
    assert_eq!(sharing.cause, Shared::Variable("counter".into()));
    assert_eq!(sharing.entries, ["writes", "reads"]);
    assert!(self::split(options(SplitMode::Off)).sharings().is_empty());
}

#[test]
fn a_protected_variable_is_defined_and_listed_in_one_image() {
    let split = split(options(SplitMode::Kernel));
    for name in ["counter", "only_host"] {
        let is_listed = |image: &crate::SplitImage| {
            let module = Module::parse(image.code).unwrap();
            let variable = module.find_symbol(name)?;
            let list = module.find_symbol("llvm.compiler.used");
            Some(list.is_some_and(|list| Graph::new(&module).uses(list).contains(&variable)))
        };
        let copies = images(&split, is_listed).into_iter().filter_map(|(_, is_listed)| is_listed);
        assert_eq!(Vec::from_iter(copies), [true], "{name}");
    }
}

#[test]
fn what_nothing_supplies_is_named_with_its_kernels() {
    for mode in [SplitMode::Off, SplitMode::Source] {
        let split = split(options(mode));
        assert!(split.undefined().iter().all(|it| it.kernels == ["broken"]));
        assert_eq!(
            Vec::from_iter(split.undefined().iter().map(|it| (it.name.as_str(), it.kind))),
            [
                ("_Z7missingv", UndefinedKind::Function),
                ("_ZTV5Shape", UndefinedKind::Vtable),
                ("elsewhere", UndefinedKind::Variable)
            ]
        );
    }
    let with_imports = Options { image_dependencies: true, ..options(SplitMode::Source) };
    assert!(split(with_imports).undefined().is_empty());
}

#[test]
fn an_importer_needs_what_it_imports() {
    let with_imports =
        Options { image_dependencies: true, only_kernels: false, ..options(SplitMode::Kernel) };
    let split = split(with_imports);
    let describe = |image: &crate::SplitImage| {
        let module = Module::parse(image.code).unwrap();
        let has_body = module.find_symbol("in_double").map(|it| module.is_defined(it));
        (has_body, image.needs.aspects.clone(), split.fp64_use(image.number))
    };
    let importer = ("computes".to_owned(), (Some(false), vec![AspectId::FP64], Fp64Use::Computes));
    assert!(images(&split, describe).contains(&importer));
}

#[test]
fn conversions_of_double_are_told_from_arithmetic() {
    let split = split(options(SplitMode::Kernel));
    let uses = images(&split, |image| split.fp64_use(image.number));
    for (kernel, expected) in
        [("plain", Fp64Use::None), ("converts", Fp64Use::Converts), ("computes", Fp64Use::Computes)]
    {
        assert!(uses.contains(&(kernel.to_owned(), expected)), "{uses:?}");
    }
}

#[test]
fn a_skipped_kernel_gets_no_image() {
    let skipped = ["tiled".to_owned(), "broken".to_owned()].into();
    let options = Options { skipped, ..options(SplitMode::Off) };
    assert_eq!(groups(options.clone()), ["writes reads plain converts computes from_opencl"]);
    assert!(split(options).undefined().is_empty());
}

#[test]
fn a_summary_tells_what_ties_modules_together() {
    let [program, other] = [PROGRAM, OTHER].map(|bitcode| ModuleSummary::of(bitcode).unwrap());
    let find = |summary: &ModuleSummary, name: &str| {
        summary.defines.iter().find(|it| it.name == name).map(|it| (it.kind, it.strength))
    };
    let fingerprint = |summary: &ModuleSummary, name: &str| {
        summary.defines.iter().find(|own| own.name == name).unwrap().fingerprint
    };
    assert_eq!(find(&program, "plain"), Some((DefinitionKind::Kernel, Strength::Odr)));
    assert_eq!(fingerprint(&program, "plain"), fingerprint(&other, "plain"));
    assert_ne!(fingerprint(&program, "tiled"), fingerprint(&other, "tiled"));
    assert_eq!(find(&program, "in_double"), Some((DefinitionKind::EntryPoint, Strength::Strong)));
    assert_eq!(find(&other, "counter"), Some((DefinitionKind::WritableVariable, Strength::Odr)));
    assert_eq!(find(&program, "helper"), None);
    assert!(program.needs.contains(&"_Z7missingv".into()) && other.needs.is_empty());
    let common = Vec::from_iter(program.ties.intersection(&other.ties));
    assert_eq!(common, [&Tie::Variable("counter".into())]);
    assert!(other.ties.contains(&Tie::IndirectCalls));
}

#[test]
fn the_toolchains_names_are_told_from_the_users() {
    use crate::annotations::{is_library_name, plain_name};
    let names = ["f", "_Z1fi", "_ZN2ns1fEi", "_Z9short"];
    assert_eq!(names.map(plain_name), [Some("f"), Some("f"), None, None]);
    let names = ["llvm.fabs.f32", "_Z11__spirv_Dotv", "_Z5__ownv", "_Z3ownv", "_ZN2ns3__fEv"];
    assert_eq!(names.map(is_library_name), [true, true, true, false, false]);
}
