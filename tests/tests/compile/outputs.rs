//! Diagnostics, dependency files and exit statuses, and the commands that run unchanged.

use fatlink_tests::{Run, Scratch};

use crate::*;

#[test]
fn warnings_and_errors_are_those_of_the_stock_compile() {
    let only_device = "#ifdef __SYCL_DEVICE_ONLY__\n#error device\n#endif";
    let only_host = "#ifndef __SYCL_DEVICE_ONLY__\n#error host\n#endif";
    let only_one = "#ifdef __SYCL_TARGET_INTEL_GPU_DG1__\n#error dg1\n#endif";
    for driver in DRIVERS {
        let scratch = Scratch::default();
        let flags = format!("{TWO_GPUS} {driver} -Wall -lm -MP -MT other a.cpp");
        write_source(&scratch, "#warning everywhere", "int unused; *p = 1;");
        let warnings = assert_as_stock(&scratch, &flags).stderr;
        assert!(warnings.contains("'linker' input unused"), "{warnings}");
        assert_eq!(warnings.matches("warning: unused variable").count(), 3, "{warnings}");
        for before in [only_device, only_host, only_one, "#include \"absent.h\""] {
            write_source(&scratch, before, "*p = 1;");
            assert_eq!(assert_as_stock(&scratch, &flags).status, Some(1), "{before}");
            assert!(passes(&scratch, "device pass") > 0);
        }
    }
}

#[test]
fn what_is_not_understood_runs_unchanged() {
    let scratch = Scratch::default();
    write_source(&scratch, "", "*p = 1;");
    for flags in
        ["-ftime-trace a.cpp", "-fsyntax-only a.cpp", "-fsycl-device-only a.cpp", "-x c++ -"]
    {
        assert_as_stock(&scratch, flags);
        assert!(!scratch.path("trace.json").exists(), "{flags}");
    }
    let ran = scratch.link("--explain-misses").words("-c -ftime-trace a.cpp").succeeds();
    assert!(ran.stderr.contains("runs unchanged, as it has -ftime-trace"), "{ran:?}");
}

#[test]
fn ccache_keeps_what_fatlink_compiles_underneath_it() {
    let scratch = Scratch::default();
    write_source(&scratch, "", "*p = 1;");
    // ccache distrusts a source that has only just been written.
    scratch.command("touch").words("-d yesterday a.cpp").succeeds();
    let compile = || {
        let _ = std::fs::remove_file(scratch.path("trace.json"));
        let mut command = scratch.fatlink();
        command.words("link --trace trace.json ccache icpx -fsycl -c a.cpp").arg(TWO_GPUS);
        outputs(&scratch, command.env("CCACHE_DIR", scratch.path("ccache"))).object.unwrap()
    };
    let first = compile();
    assert_eq!(passes(&scratch, "device pass"), 1);
    assert!(compile() == first && !scratch.path("trace.json").exists());
}

#[test]
fn the_stock_tools_link_the_object_and_it_runs() {
    let scratch = Scratch::default();
    let flags = "-fsycl-targets=spir64_x86_64,spir64";
    ours(&scratch, flags).arg(case("link/main.cpp")).succeeds();
    assert_eq!(passes(&scratch, "device pass"), 1);
    let others = ["library", "functions"].map(|name| {
        Dpcpp::default().compile(&case(&format!("link/{name}.cpp")), &format!("-c -fPIC {flags}"))
    });
    scratch.icpx().words(flags).arg("a.o").args(others).succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, "42 7\n");
}
