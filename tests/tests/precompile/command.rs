//! Flags, the cache, and what happens when a back end is missing or fails.

use fatlink_tests::toolchain_part;

use fatlink_tests::{Farm, fatlink_binary};

use crate::*;

/// A `PATH` whose `ocloc` runs `first` before the real one.
fn path_with_ocloc(scratch: &Scratch, first: &str) -> String {
    let real = toolchain_part("ocloc").join("bin/ocloc");
    scratch.script("bin/ocloc", &format!("#!/bin/sh\n{first}\nexec {} \"$@\"\n", real.display()));
    format!("{}:/usr/bin:/bin", scratch.path("bin").display())
}

#[test]
fn a_dry_run_foretells_the_counts_and_a_later_run_builds_only_what_is_new() {
    let scratch = with_library("-O2");
    let dry = precompile(&scratch, &format!("lib.so --dry-run --json {B580}"))
        .env("PATH", "")
        .succeeds()
        .json();
    let runs = |line: &str| {
        let said =
            precompile(&scratch, &format!("lib.so --explain-misses {B580} {line}")).succeeds();
        said.stderr.matches("ocloc ran on").count()
    };
    assert_eq!(runs("-o part.so --kernel Divide"), 1);
    assert_eq!(native(&scratch, "part.so"), 1);
    assert_eq!([runs("-o whole.so -j 1"), runs("-o again.so")], [2, 0]);
    assert!(scratch.read("whole.so") == scratch.read("again.so"));

    let real = report(&scratch, &format!("lib.so -o plain.so --no-compress {B580}"));
    assert_eq!([&dry["devices"], &dry["builds"]], [&real["devices"], &real["builds"]]);
    let compressed = |file| {
        let bytes = scratch.read(file);
        let images = fatlink_image_format::Binary::read(&bytes).unwrap().images;
        images.iter().filter(|image| image.is_compressed()).count()
    };
    assert_eq!(["whole.so", "plain.so"].map(compressed), [3, 0]);
}

#[test]
fn a_failing_image_stays_jit_and_costs_its_neighbours_nothing() {
    let scratch = with_library("-O2");
    let path = path_with_ocloc(
        &scratch,
        "if grep -qs Divide image.spv; then echo no registers; exit 1; fi",
    );
    let run = |line: &str| {
        let mut command = precompile(&scratch, &format!("lib.so -o new.so {B580} {line}"));
        command.env("PATH", &path);
        command
    };
    assert_says(&run("--strict").exits(1).stderr, "would still compile 1 kernel at run time");
    assert_says(&run("--kernel Divide").exits(1).stderr, "nothing could be compiled");
    assert!(!scratch.path("new.so").exists());
    let said = run("").succeeds().stdout;
    assert_says(
        &said,
        "2 kernels precompiled\n  Still compiled at run time: 1 kernel, such as Divide",
    );
    assert_says(&said, "no registers");
    assert_eq!(
        [native(&scratch, "new.so"), created(&scratch, Gpu::new("bmg-g21"), "new.so")],
        [2, 3]
    );
}

#[test]
fn an_interrupted_run_writes_nothing_and_keeps_what_it_built() {
    let scratch = with_library("-O2");
    let root = scratch.root().display();
    // The second image stops the command, once.
    let stop = format!(
        "[ -d {root}/started ] && mkdir {root}/stopped 2>/dev/null && kill $(cat {root}/pid) && sleep 600"
    );
    let path = path_with_ocloc(
        &scratch,
        &format!("if [ -e image.spv ]; then {stop}; mkdir -p {root}/started; fi"),
    );
    let mut command = scratch.command("/bin/sh");
    command.args(["-c", "echo $$ >pid; exec \"$@\"", "sh"]).arg(fatlink_tests::fatlink_binary());
    command.words("precompile lib.so -o out/ -j 1 --explain-misses").words(B580);
    assert_eq!(command.env("PATH", path).ran().status, None);
    assert_eq!(fs::read_dir(scratch.path("out")).unwrap().count(), 0);
    assert_eq!(command.succeeds().stderr.matches("ocloc ran on").count(), 2);
}

#[test]
fn the_advice_of_audit_is_a_command_that_works() {
    let scratch = with_library("-O2");
    let advised = |file| {
        let audit = scratch.fatlink().words("audit --json").words(B580).arg(file).succeeds().json();
        let advice =
            audit["advice"].as_array().unwrap().iter().find(|own| own["action"] == "precompile");
        advice.map(|own| own["command"].as_str().unwrap().replace("fatlink precompile", ""))
    };
    precompile(&scratch, &advised("lib.so").unwrap()).succeeds();
    assert_eq!(advised("native/lib.so"), None);

    let object = Dpcpp::default().compile(&case("link/two_kernels.cpp"), "-c -fPIC");
    scratch.icpx().words("-fsycl-link -o device.o").arg(object).succeeds();
    assert_eq!(advised("device.o"), None);
}

#[test]
fn a_strict_run_fails_for_a_file_that_stays_as_it_is() {
    let scratch = with_library("-O2");
    let library = scratch.read("lib.so");
    scratch.write("in/plain.so", &library);
    scratch.write("in/signed.so", [&library[..], b"a signature"].concat());
    let said = precompile(&scratch, "in -o out --strict").words(B580).exits(1).stderr;
    assert_says(&said, "signed.so: it stays as it is");
    precompile(&scratch, "in -o out").words(B580).succeeds();
}

#[test]
fn a_farm_builds_the_same_code() {
    let (farm, [here, there]) = (Farm::default(), ["-O2"; 2].map(with_library));
    precompile(&here, "lib.so -o new.so").words(B580).succeeds();
    let start = format!(
        "#!/bin/sh\nFATLINK_CACHE_DIR={} exec {} \"$@\"",
        here.path("cache").display(),
        fatlink_binary().display()
    );
    let mut command = precompile(&there, "lib.so -o new.so");
    command.env("FATLINK_REMOTE_EXECUTOR", farm.address()).env("FATLINK_REMOTE_TIMEOUT", "120");
    command.env("FATLINK_REMOTE_WORKER_FATLINK", there.script("worker-fatlink", &start));
    assert_eq!(command.words(B580).succeeds().stderr, "");
    assert!(there.read("new.so") == here.read("new.so"));
    let counts = &there.fatlink().words("cache --json").succeeds().json()["back_ends"];
    assert!(counts["remote_runs"] == 3 && counts["misses"] == 3, "{counts}");
}

#[test]
fn mistakes_are_named() {
    let scratch = with_library("-O2");
    scratch.write("new.so", "precious");
    fs::copy(Dpcpp::default().compile(&case("precompile/kernels.cpp"), "-c"), scratch.path("k.o"))
        .unwrap();
    let cases = [
        ("lib.so --device A770,A770:opencl", 2, "one interface"),
        ("lib.so --device spir64_gen", 2, "only for one Intel GPU"),
        ("lib.so --device spir64_x86_64,intel_cpu_spr", 2, "several CPUs"),
        ("lib.so --device nvidia_gpu_sm_90", 1, "no code that nvidia_gpu_sm_90 can use"),
        ("lib.so --device intel_gpu_pvc --kernel Absent", 1, "for a kernel with such a name"),
        ("lib.so --device intel_gpu_pvc", 1, "intel-ocloc"),
        ("/bin/true --device intel_gpu_pvc", 1, "no device code"),
        ("k.o --device intel_gpu_pvc", 1, "only a linked program or library"),
    ];
    for (line, status, message) in cases {
        let mut command = precompile(&scratch, &format!("{line} -o new.so"));
        assert_says(&command.env("PATH", "").exits(status).stderr, message);
    }
    assert_eq!(scratch.text("new.so"), "precious");
}

#[test]
fn with_no_device_it_takes_this_machines() {
    let scratch = with_library("-O2");
    let mut command = Gpu::new("bmg-g21").command(&scratch, fatlink_tests::fatlink_binary());
    let report = command.words("precompile lib.so --dry-run --json").succeeds().json();
    assert_eq!(report["devices"].as_array().unwrap().len(), 1);
    assert_eq!(report["devices"][0]["device"], "intel_gpu_bmg_g21");
}
