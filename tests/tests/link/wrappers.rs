//! Programs that stand before the compiler, and the folder of compilers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use fatlink_tests::{Dpcpp, Run, Scratch, fatlink_binary};

use crate::{assert_says, compile_kernels, kernels, misses, write_kernels};

const GPU: &str = "-fsycl-targets=intel_gpu_bmg_g21";
const ONE: [(&str, &str); 1] = [("One", "*p = 1;")];

fn put_first_on_path<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let path = env::join_paths([folder.to_owned()].into_iter().chain(env::split_paths(path)));
    command.env("PATH", path.unwrap())
}

fn compilers(scratch: &Scratch) -> PathBuf {
    scratch.fatlink().words("shims --compilers").succeeds().stdout.trim_end().into()
}

fn real_icpx() -> String {
    Dpcpp::default().root().join("bin/icpx").display().to_string()
}

#[test]
fn a_wrapper_runs_once_and_what_it_sets_reaches_the_back_ends() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", GPU, &ONE);
    // Only the whole link has a timeline to write.
    for (compiler, is_whole_link) in [("icpx".to_owned(), true), (real_icpx(), false)] {
        let script = format!(
            "#!/bin/sh\necho before >> calls\nIGC_TotalGRFNum=256 {compiler} -fsycl \"$@\" || exit\n\
             cp a.out after"
        );
        scratch.script("site-c++", &script);
        scratch.write("calls", "");
        let _ = fs::remove_file(scratch.path("trace.json"));
        let mut command = scratch.fatlink();
        command.words("link --trace trace.json ./site-c++ -shared k.o").arg(GPU).succeeds();
        assert_eq!(scratch.text("calls"), "before\n");
        assert_eq!(scratch.path("trace.json").exists(), is_whole_link);
        assert!(scratch.read("after") == scratch.read("a.out"));
        assert_says(&String::from_utf8_lossy(&scratch.read("a.out")), &["grf_count:       256"]);
        assert!(misses(&scratch) > 0);
        let _ = std::fs::remove_dir_all(scratch.path("cache/back-ends"));
    }
}

#[test]
fn a_wrapper_never_meets_the_old_output_of_a_failed_link() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &ONE);
    let script =
        "#!/bin/sh\nicpx \"$@\"; status=$?\n[ -e app ] && echo signed >> app\nexit $status";
    scratch.script("signs", script);
    scratch.write("app", "old");
    assert_says(
        &scratch.fatlink().words("link ./signs -fsycl k.o -o app").exits(1).stderr,
        &["main"],
    );
    assert_eq!(scratch.text("app"), "old");
}

#[test]
fn a_wrapper_that_adds_the_flag_does_not_slip_past_strict_mode() {
    let (scratch, target) = (Scratch::default(), "-fsycl-targets=intel_gpu_dg1");
    compile_kernels(&scratch, "k", target, &[ONE[0], ("Divide", "*(double *)p /= p[2];")]);
    for compiler in ["icpx".to_owned(), real_icpx()] {
        scratch.script("cc", &format!("#!/bin/sh\nexec {compiler} -fsycl {target} \"$@\""));
        let said = scratch.fatlink().words("link --strict ./cc -shared k.o").exits(1).stderr;
        assert_says(&said, &["Divide", "strict mode"]);
    }
}

#[test]
fn a_script_under_the_compilers_name_keeps_its_turn() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &ONE);
    scratch.script("site/icpx", "#!/bin/sh\necho site >> calls\nPATH=${PATH#*:} exec icpx \"$@\"");
    scratch.script("mpiicpx", "#!/bin/sh\necho mpi >> calls\nexec icpx \"$@\"");
    let mut command = scratch.fatlink();
    command.words("link --trace trace.json ./mpiicpx -fsycl -shared k.o");
    put_first_on_path(&mut command, &scratch.path("site")).succeeds();
    assert_eq!(scratch.text("calls"), "mpi\nsite\n");
    assert!(scratch.path("trace.json").exists());
}

#[test]
fn the_compilers_folder_serves_a_build_that_names_icpx() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &ONE);
    let folder = compilers(&scratch);
    for name in ["icpx", "icx", "clang++"] {
        let version = scratch.command(folder.join(name)).arg("--version").succeeds().stdout;
        assert_says(&version, &["Target: x86_64"]);
    }
    assert!(folder.join("../include/sycl/sycl.hpp").exists());

    scratch.link("").words("-shared k.o -o direct").succeeds();
    let prefixed = format!("{} link icpx", fatlink_binary().display());
    for compiler in ["icpx", &prefixed] {
        let mut shell = scratch.command("sh");
        shell.arg("-c").arg(format!("{compiler} -fsycl -shared k.o"));
        put_first_on_path(&mut shell, &folder).succeeds();
        assert!(scratch.read("a.out") == scratch.read("direct"));
    }
    let mut again = scratch.fatlink();
    let printed = put_first_on_path(again.words("shims --compilers"), &folder).succeeds().stdout;
    assert_eq!(Path::new(printed.trim_end()), folder);

    scratch.write("own/icpx", "precious");
    let said = scratch.fatlink().words("shims --compilers --dir own").exits(1).stderr;
    assert!(said.contains("own/icpx exists") && scratch.text("own/icpx") == "precious", "{said}");
    let said = scratch.fatlink().words("shims --compilers").env("PATH", "/usr/bin").exits(1).stderr;
    assert_says(&said, &["no icpx"]);
}

#[test]
fn ccache_works_on_either_side() {
    let fatlink = fatlink_binary().display().to_string();
    let before =
        [format!("{fatlink} link ccache icpx"), format!("{fatlink} link ccache {}", real_icpx())];
    for launcher in before.into_iter().chain(["ccache icpx".to_owned()]) {
        let scratch = Scratch::default();
        write_kernels(&scratch, "k", "", &ONE);
        let run = |line: &str| {
            let mut command = scratch.command("env");
            command.env("CCACHE_DIR", scratch.path("ccache")).words(line);
            if launcher.starts_with("ccache") {
                put_first_on_path(&mut command, &compilers(&scratch));
            }
            command.succeeds().stdout
        };
        let compiler = format!("{launcher} -fsycl -fno-sycl-rdc {GPU} -fPIC");
        run(&format!("{compiler} -c k.cpp"));
        assert_eq!(misses(&scratch), 2, "{launcher}");
        fs::remove_file(scratch.path("k.o")).unwrap();
        let _ = std::fs::remove_dir_all(scratch.path("cache/back-ends"));
        run(&format!("{compiler} -c k.cpp"));
        assert_eq!(misses(&scratch), 0, "{launcher}: {}", run("ccache -sv"));
        run(&format!("{compiler} -shared k.o"));
        assert!(kernels(&scratch, "a.out").contains("spir64_gen One"), "{launcher}");
    }
}

#[test]
fn a_request_to_end_reaches_the_wrapper() {
    let scratch = Scratch::default();
    let waiting = "#!/bin/sh\ntrap 'touch told; exit 1' TERM\nsleep 0.5; kill $PPID\nfor _ in $(seq 300); do sleep 0.1; done";
    scratch.script("cc", waiting);
    assert_eq!(scratch.fatlink().words("link ./cc -fsycl k.o").ran().status, None);
    assert!(scratch.path("told").exists());
}

#[test]
fn a_response_file_that_is_a_pipe_is_left_for_the_command() {
    let scratch = Scratch::default();
    scratch.script("cc", "#!/bin/sh\ncat \"${1#@}\"");
    let line = format!("{} link ./cc @<(echo -DA=1)", fatlink_tests::fatlink_binary().display());
    assert_eq!(scratch.command("bash").args(["-c", &line]).succeeds().stdout, "-DA=1\n");
}
