//! `check` beside the stock SYCL runtime: it must pass exactly the programs that run on the CPU.

use fatlink_image_format::{PropertySets, PropertyValue, names};
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::support::*;

const ASPECT_GPU: u32 = 2;

/// Compiles `NAME.o`, whose function `NAME` launches a kernel.
fn unit(scratch: &Scratch, name: &str, flags: &str) {
    let object = Dpcpp::default()
        .compile(&case("verdicts/unit.cpp"), &format!("-c -fPIC -DNAME={name} {flags}"));
    scratch.write(format!("{name}.o"), std::fs::read(object).unwrap());
}

fn first(scratch: &Scratch) {
    unit(scratch, "first", "-DKERNEL=Pick -DRESULT=a");
}

/// Links `app` with the host compiler, to call `functions`; runs it; and checks it with the shared
/// libraries among `inputs`. Gives the findings.
#[track_caller]
fn agree(scratch: &Scratch, functions: &str, inputs: &str, should_run: bool) -> Vec<String> {
    let each = |form: &str| String::from_iter(functions.split(' ').map(|it| form.replace('F', it)));
    scratch.write(
        "main.c",
        format!("{} int main() {{ return 0{}; }}", each("int F(int, int);"), each(" | F(3, 4)")),
    );
    let mut link = scratch.command("cc");
    link.words(&format!("main.c -o app -Wl,-rpath,$ORIGIN {inputs} -lsycl -lstdc++ -L"))
        .arg(runtime_folder())
        .succeeds();
    let ran = scratch.program("app").ran();
    assert_eq!(ran.status == Some(0), should_run, "{inputs}: {ran:?}");

    let libraries = Vec::from_iter(inputs.split(' ').filter(|it| it.ends_with(".so"))).join(" ");
    let arguments = format!("app {libraries} --device spir64_x86_64");
    let checked = scratch.fatlink().arg("check").words(&arguments).ran();
    assert_eq!(checked.status, Some(i32::from(!should_run)), "{inputs}: {checked:?}");
    if checked.stdout.is_empty() { vec![checked.stderr] } else { findings(scratch, &arguments) }
}

#[test]
fn check_agrees_with_the_runtime_on_which_image_is_taken() {
    let scratch = Scratch::default();
    first(&scratch);
    scratch.icpx().words("-fsycl-link -fPIC first.o -o images.o").succeeds();
    let bytes = scratch.read("images.o");
    let image = fatlink_image_format::Binary::read(&bytes).unwrap().images.remove(0);
    scratch.write("jit", image.stored);
    scratch.write("empty", "");
    scratch.command("opencl-aot").words("--device=cpu -march=sse4.2 -spv=jit -o=cpu").succeeds();
    scratch.write("jit.spv", image.stored);
    ocloc(&scratch, "jit", "gpu", "-device pvc");

    let with = |key: &str, value: PropertyValue| {
        let mut sets = image.properties();
        sets.insert(names::DEVICE_REQUIREMENTS, key, value);
        sets
    };
    let row = |target, code, sets: &PropertySets| (target, (code, "_ZTS4Pick", sets.clone()));
    let (usual, needs_gpu) =
        (image.properties(), with("aspects", PropertyValue::u32s([ASPECT_GPU])));
    let only_for = |device: &str| with(names::COMPILE_TARGET, PropertyValue::bytes(device));
    let (jit, cpu, gpu) = (
        row("spir64", "jit", &usual),
        row("spir64_x86_64", "cpu", &usual),
        row("spir64_gen", "gpu", &usual),
    );
    let mut imports = usual.clone();
    imports.insert(names::IMPORTED_SYMBOLS, "absent", PropertyValue::U32(1));
    for (images, should_run) in [
        (vec![jit.clone()], true),
        (vec![cpu.clone()], true),
        (vec![gpu.clone()], false),
        (vec![gpu, jit.clone()], true),
        (vec![row("unknown", "jit", &usual)], false),
        (vec![row("spir64", "jit", &needs_gpu)], false),
        (vec![row("spir64", "jit", &needs_gpu), cpu], true),
        (vec![row("spir64", "jit", &with("reqd_sub_group_size", PropertyValue::U32(3)))], false),
        (vec![row("spir64", "jit", &imports)], false),
        (vec![row("spir64", "jit", &only_for("intel_gpu_pvc"))], false),
        (vec![row("spir64_x86_64", "cpu", &only_for("spir64_x86_64"))], true),
        (vec![("spir64", ("jit", "_ZTS5Other", usual.clone()))], false),
        (vec![row("spir64_x86_64", "empty", &usual), jit.clone()], false),
        (vec![row("spir64_x86_64", "cpu", &needs_gpu), jit], false),
    ] {
        wrapped(&scratch, "made", &images);
        agree(&scratch, "first", "first.o made.o", should_run);
    }
    // The stock runtime made no second choice for the last program, and libfatlink would.
    assert_eq!(findings(&scratch, "app --device spir64_x86_64 --runtime fatlink"), NONE);
}

#[test]
fn check_agrees_with_the_runtime_on_what_the_host_linker_kept() {
    let scratch = Scratch::default();
    first(&scratch);
    unit(&scratch, "odd", "-DKERNEL=Odd -DRESULT=b -DSUB_GROUP=7");
    for stem in ["first", "odd"] {
        scratch.icpx().words(&format!("-fsycl-link -fPIC {stem}.o -o {stem}-images.o")).succeeds();
    }
    scratch.command("ar").words("rcs first.a first.o first-images.o").succeeds();
    scratch.command("ld").words("-r first.o first-images.o -o merged.o").succeeds();
    for whole in ["first.a", "merged.o", "first.o first-images.o"] {
        assert_eq!(findings(&scratch, whole), NONE);
    }
    assert_eq!(scratch.fatlink().words("inspect first.a").succeeds().stderr, "");
    assert_eq!(findings(&scratch, "first.o odd-images.o"), ["unlinked null"]);

    assert_holds(&agree(&scratch, "first", "first.o", false)[0], &["never linked"]);
    agree(&scratch, "first", "merged.o", true);
    agree(&scratch, "first", "-s -Wl,--whole-archive first.a -Wl,--no-whole-archive", true);
    for strip in ["", "-s -Wl,--gc-sections"] {
        let inputs = format!("{strip} first.a odd-images.o");
        assert_eq!(agree(&scratch, "first", &inputs, false)[0], "no-image _ZTS4Pick");
        assert_eq!(findings(&scratch, "app"), ["no-image _ZTS4Pick"]);
    }
    assert_eq!(agree(&scratch, "odd", "odd.o odd-images.o", false), ["unsupported _ZTS3Odd"]);
    // The runtime knows all images of a process.
    scratch.command("cc").words("-shared first-images.o -o images.so").succeeds();
    agree(&scratch, "first", "first.o -Wl,--no-as-needed images.so", true);
}

#[test]
fn check_agrees_with_the_runtime_on_functions_from_elsewhere() {
    let scratch = Scratch::default();
    unit(&scratch, "caller", "-DKERNEL=Caller -DRESULT=twice(a)");
    let source = case("verdicts/twice.cpp");
    let twice = Dpcpp::default().compile(&source, "-c -fPIC");
    // Hidden, or the CPU driver would find the host's function and call that.
    scratch.command("g++").words("-c -fPIC -fvisibility=hidden -o host.o").arg(&source).succeeds();
    let shared = |name: &str, inputs: &str| {
        scratch.icpx().words(&format!("-shared -o {name} {inputs}")).succeeds()
    };
    scratch.write("twice.o", std::fs::read(twice).unwrap());
    shared("whole.so", "caller.o twice.o");
    shared("undefined.so", "caller.o host.o");
    shared("importer.so", "-fsycl-allow-device-image-dependencies caller.o host.o");
    shared("exporter.so", "-fsycl-allow-device-image-dependencies twice.o");

    agree(&scratch, "caller", "whole.so", true);
    assert_eq!(agree(&scratch, "caller", "undefined.so", false), ["undefined _ZTS6Caller"]);
    agree(&scratch, "caller", "importer.so", false);
    agree(&scratch, "caller", "-Wl,--no-as-needed importer.so exporter.so", true);
    for file in ["undefined.so", "importer.so"] {
        assert_eq!(findings(&scratch, file), ["undefined _ZTS6Caller"]);
        assert_holds(&scratch.fatlink().arg("check").arg(file).exits(1).stdout, &["twice(int)"]);
    }
    assert_eq!(findings(&scratch, "importer.so exporter.so"), NONE);
}

#[test]
fn check_agrees_with_the_runtime_on_kernels_of_one_name() {
    let scratch = Scratch::default();
    first(&scratch);
    unit(&scratch, "second", "-DKERNEL=Pick -DRESULT=b");
    scratch.write("same.o", scratch.read("first.o"));
    scratch.command("objcopy").words("--redefine-sym first=same same.o").succeeds();
    for stem in ["first", "second", "same"] {
        scratch.icpx().words(&format!("-shared -Wl,-Bsymbolic {stem}.o -o {stem}.so")).succeeds();
    }
    agree(&scratch, "first same", "first.so same.so", true);
    assert_eq!(agree(&scratch, "first second", "first.so second.so", false), ["clash _ZTS4Pick"]);
    let text = scratch.fatlink().words("check first.so second.so").exits(1).stdout;
    assert_holds(&text, &["with different arguments"]);
}

#[test]
fn virtual_functions_are_neither_kernels_nor_undefined() {
    let scratch = Scratch::default();
    let object = Dpcpp::default().compile(&case("differential/virtual_functions.cpp"), "-c");
    scratch.icpx().arg(object).words("-o app").succeeds();
    scratch.program("app").succeeds();
    for arguments in ["", "--device spir64_x86_64"] {
        let report = scratch.fatlink().words("check app --json").words(arguments).succeeds().json();
        assert_eq!(report["kernel_count"], 3);
    }
}

#[test]
fn finished_images_of_no_rdc_are_listed_under_their_gpus() {
    let scratch = Scratch::default();
    let flags = "-fno-sycl-rdc -fsycl-targets=spir64_gen";
    let list = ["-Xs", "-device pvc,dg2"];
    let mut compile = scratch.icpx_with_fatlink();
    compile
        .words(flags)
        .args(list)
        .words("-c -DNAME=first -DKERNEL=Pick -DRESULT=a -DSYCL_EXTERNAL= -o unit.o");
    scratch.write("main.c", "int main() {}");
    scratch.command("cc").words("-c main.c").succeeds();
    compile.arg(case("verdicts/unit.cpp")).succeeds();
    assert_eq!(listing(&scratch, "unit.o"), ["spir64_gen: _ZTS4Pick"]);
    assert_eq!(findings(&scratch, "unit.o --device intel_gpu_pvc --native"), NONE);
    scratch.icpx_with_fatlink().words(flags).args(list).words("unit.o main.o -o app").succeeds();
    assert!(listing(&scratch, "app").iter().all(|image| image.starts_with("spir64_gen:")));
}
