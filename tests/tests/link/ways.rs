//! The ways in which projects link.

use fatlink_tests::{Dpcpp, Run, Scratch, case, cuda_flag};

use crate::{PRINTED, assert_says, compile_kernels, compile_program, kernels, link, write_kernels};

const NEW_DRIVER: &str = "--offload-new-driver";
const CPU: &str = "-fsycl-targets=spir64_x86_64";

fn with_program(flags: &str) -> Scratch {
    let scratch = Scratch::default();
    compile_program(&scratch, Dpcpp::default(), flags);
    scratch
}

#[track_caller]
fn assert_runs(scratch: &Scratch, flags: &str) {
    let _ = std::fs::remove_file(scratch.path("a.out"));
    assert_eq!(link(scratch, flags).succeeds().stderr, "", "{flags}");
    assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED, "{flags}");
}

#[test]
fn archives_give_the_members_that_the_stock_link_takes() {
    let scratch = with_program("");
    compile_kernels(&scratch, "unused", "", &[("Unused", "*p = 1;")]);
    let members = "functions.o unused.o library.o";
    scratch.command("ar").words("rcs libparts.a").words(members).succeeds();
    scratch.command("ar").words("rcsT libthin.a").words(members).succeeds();
    for (flags, count) in [
        ("main.o libparts.a", 2),
        ("main.o -L. -lparts libparts.a", 2),
        ("main.o libthin.a", 2),
        ("main.o -Wl,--whole-archive libparts.a -Wl,--no-whole-archive", 3),
    ] {
        assert_runs(&scratch, flags);
        scratch.icpx().words(flags).words("-o stock").succeeds();
        assert_eq!(kernels(&scratch, "a.out"), kernels(&scratch, "stock"), "{flags}");
        assert_eq!(kernels(&scratch, "a.out").len(), count, "{flags}");
    }
}

#[test]
fn members_that_only_device_code_needs_may_repeat_a_function() {
    let scratch = Scratch::default();
    for (name, body) in
        [("first", "return common(x) + second(x);"), ("second", "return common(x) - 2;")]
    {
        let source = format!(
            "#ifdef __SYCL_DEVICE_ONLY__
             #define EXTERNAL __attribute__((sycl_device, noinline))
             EXTERNAL int common(int x) {{ return x + 2; }}
             EXTERNAL int second(int);
             EXTERNAL int {}(int x) {{ {body} }}
             #endif",
            name.replace("first", "offset")
        );
        scratch.write(format!("{name}.cpp"), source);
        scratch.icpx().words(&format!("-c {name}.cpp")).succeeds();
    }
    compile_program(&scratch, Dpcpp::default(), "");
    scratch.command("ar").words("rcs libparts.a first.o second.o").succeeds();
    scratch.write("host.cpp", "int offset(int) { return 0; }");
    scratch.command("icpx").words("-c host.cpp").succeeds();
    assert_runs(&scratch, "main.o library.o host.o libparts.a");
}

#[test]
fn merged_objects_response_files_compression_and_sources_link() {
    let scratch = with_program("");
    scratch.command("ld").words("-r library.o functions.o -o merged.o").succeeds();
    assert_runs(&scratch, "main.o merged.o");
    scratch.write("objects.rsp", "main.o\n\"library.o\" functions.o");
    assert_runs(&scratch, "@objects.rsp --offload-compress");
    let listed = scratch.fatlink().words("inspect --json a.out").succeeds().stdout;
    assert_says(&listed, &["\"compressed\": true"]);
    assert_runs(&scratch, &format!("main.o library.o {}", case("link/functions.cpp").display()));
    scratch.icpx().words("-c -flto").arg(case("link/functions.cpp")).succeeds();
    assert_runs(&scratch, "-flto -fuse-ld=lld main.o library.o functions.o");
}

#[test]
fn a_command_too_long_for_one_line_links() {
    let scratch = with_program("");
    let folders = (0..3000).map(|number| format!("-L/no/such/folder/number/{number}\n"));
    scratch.write("long.rsp", String::from_iter(folders) + "main.o library.o functions.o");
    assert_runs(&scratch, "@long.rsp");
}

#[test]
fn a_shared_library_supplies_a_function_at_run_time() {
    let scratch = with_program("");
    let flag = "-fsycl-allow-device-image-dependencies";
    link(&scratch, flag).words("-shared library.o functions.o -o libparts.so").succeeds();
    assert_runs(&scratch, &format!("{flag} main.o -L. -lparts -Wl,-rpath,$ORIGIN"));
}

#[test]
fn a_device_link_alone_gives_an_object_for_any_host_compiler() {
    for flags in ["", NEW_DRIVER] {
        let (scratch, objects) = (with_program(flags), "main.o library.o functions.o");
        link(&scratch, flags).words("-fsycl-link -o device.o").words(objects).succeeds();
        let libraries = Dpcpp::default().root().join("lib");
        let mut host = scratch.command("g++");
        host.words(objects).arg("device.o").arg("-L").arg(libraries).arg("-lsycl").succeeds();
        assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
    }
}

#[test]
fn without_relocatable_device_code_the_compile_does_the_device_link() {
    let (scratch, flags) = (Scratch::default(), format!("-fno-sycl-rdc {CPU}"));
    let sources = ["main", "library", "functions"].map(|it| case(&format!("link/{it}.cpp")));
    let included = sources.map(|path| format!("#include \"{}\"\n", path.display()));
    scratch.write("all.cpp", included.concat());
    link(&scratch, &flags).words("-c all.cpp").succeeds();
    assert!(crate::misses(&scratch) > 0);
    assert_runs(&scratch, &format!("{flags} all.o"));
    scratch.icpx().words(&flags).words("all.o -o stock").succeeds();
    assert_eq!(scratch.program("stock").succeeds().stdout, PRINTED);
}

#[test]
fn the_new_driver_links_through_the_command_the_shims_and_bundle() {
    let flags = format!("{NEW_DRIVER} {CPU},spir64");
    let scratch = with_program(&flags);
    scratch.command("ar").words("rcs libparts.a functions.o library.o").succeeds();
    let flags = format!("{flags} main.o -L. -lparts");
    assert_runs(&scratch, &flags);
    scratch.icpx_with_fatlink().words(&flags).words("-o shims").succeeds();
    assert!(scratch.read("shims") == scratch.read("a.out"));

    scratch
        .fatlink()
        .words("bundle main.o libparts.a --targets spir64_x86_64 -o device.o")
        .succeeds();
    scratch
        .command("icpx")
        .words("main.o libparts.a device.o -lsycl -lsycl-devicelib-host")
        .succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
}

#[test]
fn bundle_takes_archives_and_merged_objects() {
    let scratch = with_program("");
    scratch.command("ar").words("rcs libparts.a functions.o library.o").succeeds();
    scratch.command("ld").words("-r library.o functions.o -o merged.o").succeeds();
    scratch.write("objects.rsp", "library.o\r\n'functions.o'\r\n");
    let mut absent = scratch.fatlink();
    absent.words("bundle --targets spir64 -o device.o -L. -labsent");
    assert_says(&absent.exits(2).stderr, &["-labsent"]);
    for rest in ["libparts.a libparts.a", "merged.o", "-L. -lparts", "@objects.rsp"] {
        let mut bundle = scratch.fatlink();
        let ran = bundle
            .words("bundle --strict --targets spir64 -o device.o main.o")
            .words(rest)
            .succeeds();
        assert_eq!(ran.stderr, "");
        scratch
            .command("icpx")
            .words("main.o device.o -lsycl -lsycl-devicelib-host")
            .words(rest)
            .succeeds();
        assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
    }
}

#[test]
fn older_releases_link_with_an_archive() {
    for dpcpp in ["2024.2.1", "2025.1.0", "2025.2.0"].map(Dpcpp) {
        let (scratch, flags) = (Scratch::with(dpcpp), format!("{CPU},spir64"));
        compile_program(&scratch, dpcpp, &flags);
        scratch.command("ar").words("rcs libparts.a functions.o library.o").succeeds();
        assert_runs(&scratch, &format!("{flags} main.o libparts.a"));
    }
}

#[test]
fn nvidia_and_amd_targets_get_the_stock_links_kernels() {
    let nvidia = format!("-fsycl-targets=nvidia_gpu_sm_86 {}", cuda_flag());
    let amd = "-fsycl-targets=amd_gpu_gfx90a -nogpulib";
    // The new driver needs ROCm's libraries, whatever it is told.
    let rocm = fatlink_tests::toolchain_part("rocm").join("lib/amdgcn/bitcode");
    let with_rocm =
        format!("-fsycl-targets=amd_gpu_gfx90a --rocm-device-lib-path={}", rocm.display());
    for (flags, code, drivers) in [
        (&*nvidia, "cubin sm_86", &["", NEW_DRIVER][..]),
        (amd, "gfx90a", &[""]),
        (&with_rocm, "gfx90a", &["", NEW_DRIVER]),
    ] {
        for driver in drivers {
            let (scratch, flags) = (Scratch::default(), format!("{flags} {driver}"));
            compile_kernels(&scratch, "k", &flags, &[("One", "*p = 1;"), ("Two", "*p = 2;")]);
            for (mut command, output) in [(scratch.link(""), "a.out"), (scratch.icpx(), "stock")] {
                command.words(&flags).words("-shared k.o -o").arg(output);
                command.env("HIP_DEVICE_LIB_PATH", &rocm).succeeds();
            }
            assert_eq!(kernels(&scratch, "a.out"), kernels(&scratch, "stock"), "{flags}");
            assert_eq!(kernels(&scratch, "a.out").len(), 2);
            assert_says(&scratch.fatlink().words("inspect a.out").succeeds().stdout, &[code]);
        }
    }
}

#[test]
fn esimd_code_alone_is_handed_over() {
    let scratch = Scratch::default();
    let object =
        Dpcpp::default().compile(&case("handover/esimd.cpp"), "-O2 -fsycl-targets=spir64 -c");
    compile_kernels(&scratch, "plain", "", &[("Plain", "*p = 1;")]);
    let mut command = link(&scratch, "plain.o");
    assert_says(&command.arg(object).exits(1).stderr, &["uses ESIMD", "FATLINK_HANDOVER=never"]);
    let said = command.env_remove("FATLINK_HANDOVER").succeeds().stderr;
    assert!(
        said.lines().count() == 1 && said.contains("handing over") && !said.contains("plain.o"),
        "{said}"
    );
    assert_eq!(scratch.program("a.out").succeeds().stdout, "4.5 0.9\n");
}

#[test]
fn a_step_that_is_not_understood_goes_to_the_stock_tools() {
    let scratch = with_program("");
    scratch.icpx().words("-c -fsycl-device-obj=spirv").arg(case("link/functions.cpp")).succeeds();
    for (flags, reason) in
        [("", "not LLVM bitcode"), ("-fsycl-dump-device-code=.", "-fsycl-dump-device-code")]
    {
        let mut command = link(&scratch, "main.o library.o functions.o");
        assert_says(&command.words(flags).exits(1).stderr, &[reason, "FATLINK_HANDOVER=never"]);
        let said = command.env_remove("FATLINK_HANDOVER").succeeds().stderr;
        assert_says(&said, &["fatlink: note:", reason, "handing over"]);
        assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
    }
}

#[test]
fn a_command_with_no_device_link_runs_unchanged() {
    let scratch = Scratch::default();
    scratch.write("host.c", "int main(void) { return 3; }");
    scratch.fatlink().words("link gcc host.c").succeeds();
    scratch.program("a.out").exits(3);
    scratch.fatlink().args(["link", "sh", "-c", "echo once >> calls; exit 5"]).exits(5);
    assert_eq!(scratch.text("calls"), "once\n");

    write_kernels(&scratch, "k", "", &[("One", "*p = 1;")]);
    link(&scratch, "-c k.cpp").succeeds();
    link(&scratch, "-shared k.o").succeeds();
    assert_eq!(link(&scratch, "absent.o").exits(1), scratch.icpx().arg("absent.o").exits(1));
    assert_says(&link(&scratch, "-### k.o").succeeds().stderr, &["sycl-post-link"]);
    assert_says(
        &scratch.fatlink().words("link no-such-compiler -fsycl").exits(1).stderr,
        &["no-such-compiler"],
    );
}

#[test]
fn a_file_that_is_named_like_a_device_library_keeps_its_kernels() {
    let scratch = Scratch::default();
    write_kernels(&scratch, "devicelib_own", "", &[("Own", "*p = 1;")]);
    link(&scratch, "-shared -fPIC devicelib_own.cpp").succeeds();
    assert!(kernels(&scratch, "a.out").contains("spir64 Own"));
    link(&scratch, "-shared -fPIC devicelib_own.cpp -Wl,--output=other").succeeds();
    assert!(kernels(&scratch, "other").contains("spir64 Own"));
}

#[test]
fn the_new_driver_loses_no_kernel_in_silence() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "plain", NEW_DRIVER, &[("Plain", "*p = 1;")]);
    compile_kernels(&scratch, "lto", &format!("{NEW_DRIVER} -flto"), &[("Optimized", "*p = 2;")]);
    let mut command =
        link(&scratch, &format!("{NEW_DRIVER} -flto -fuse-ld=lld -shared plain.o lto.o"));
    assert_says(&command.exits(1).stderr, &["lto.o", "-flto"]);
    command.env_remove("FATLINK_HANDOVER").succeeds();
    assert_eq!(kernels(&scratch, "a.out").len(), 2);

    let mut command = scratch.link("--strict");
    let said = command.words(&format!("{NEW_DRIVER} {CPU} -shared plain.o")).exits(1).stderr;
    assert_says(&said, &["spir64_x86_64: plain.o was not compiled for"]);
}

#[test]
fn a_unit_that_is_handed_over_still_reports_what_nothing_defines() {
    let scratch = Scratch::default();
    let before = "__attribute__((sycl_device)) int missing(int);
        #ifdef __SYCL_DEVICE_ONLY__\n[[intel::sycl_explicit_simd]] __attribute__((sycl_device))\n#endif
        void explicit_simd() {}";
    write_kernels(&scratch, "k", before, &[("Calls", "*p = missing(*p);")]);
    scratch.icpx().words("-c -fPIC k.cpp").succeeds();
    for mut command in [scratch.link(""), scratch.icpx_with_fatlink()] {
        command.words("-shared k.o").env_remove("FATLINK_HANDOVER").env("FATLINK_STRICT", "1");
        assert_says(
            &command.exits(1).stderr,
            &["handing over", "function missing(int)", "strict mode"],
        );
    }
}
