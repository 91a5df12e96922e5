//! Running back ends: order, parallelism, failures and signals, with a script as the back end.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{ptr, thread};

use fatlink_tests::{Run, Scratch, eventually, fatlink_binary};

use crate::{assert_says, bundle, table, with_opencl_kernels};

const FLAGS: &str = "k.bc --split kernel --no-fallback --targets mine --device-config mine.yaml --dpcpp-release 2025.3";
/// Logs its start and end, and lasts long enough for another to start.
const SLOW: &str = r#"echo + >> "$LOG"; sleep 0.3; echo - >> "$LOG"; cp "$1" "$3""#;

/// `body` is run as `sh SCRIPT INPUT -o OUTPUT OPTIONS`.
fn with_back_end(body: &str, options: &str) -> Scratch {
    let scratch = with_opencl_kernels();
    let script =
        scratch.write("my back end", format!("LOG={}\n{body}", scratch.path("log").display()));
    let options = format!("\"{}\" {{input}} -o {{output}} {options}", script.display());
    scratch.write(
        "mine.yaml",
        format!("mine: {{aot-toolchain: sh, aot-toolchain-options: '{options}'}}"),
    );
    scratch
}

fn most_at_once(scratch: &Scratch, command: &mut Command) -> i32 {
    scratch.write("log", "");
    command.env("FATLINK_CACHE", "off").succeeds();
    let step = |running: &mut i32, line| {
        *running += if line == "+" { 1 } else { -1 };
        Some(*running)
    };
    scratch.text("log").lines().scan(0, step).max().unwrap()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn the_largest_image_goes_first_and_options_meet_no_shell() {
    let body =
        r#"echo "$(grep -ao 'advance\|in_double' "$1" | head -1) $4|$5" >> "$LOG"; cp "$1" "$3""#;
    let scratch = with_back_end(body, r#""$HOME; two words" *"#);
    bundle(&scratch, FLAGS).arg("-j1").succeeds();
    let log = scratch.text("log");
    assert!(log.find("advance").unwrap() < log.find("in_double").unwrap(), "{log}");
    assert!(log.lines().all(|line| line.ends_with(" $HOME; two words|*")), "{log}");
    assert!(is_empty(&scratch.path("tmp")));
}

#[test]
fn a_changed_script_or_variable_means_a_new_run() {
    let scratch = with_back_end(r#"cp "$1" "$3""#, "");
    let rows = || table(&mut bundle(&scratch, FLAGS));
    assert_eq!([rows(), rows()], [["mine 4 0 0"], ["mine 0 4 0"]]);
    scratch.write("my back end", r#"cat "$1" > "$3""#);
    assert_eq!(rows(), ["mine 4 0 0"]);
    // It might start any back end.
    for variable in ["IGC_EnableDPEmulation", "CL_CONFIG_USE_VECTORIZER"] {
        assert_eq!(table(bundle(&scratch, FLAGS).env(variable, "1")), ["mine 4 0 0"]);
    }
    // This one is not where the back end runs, so the shims must not find the result under it.
    scratch.write("cl.cfg", "CL_CONFIG_USE_VECTORIZER = False");
    assert_eq!(rows(), ["mine 0 4 0"]);
}

#[test]
fn the_j_flag_and_the_jobserver_limit_the_runs() {
    let scratch = with_back_end(SLOW, "");
    assert_eq!(most_at_once(&scratch, bundle(&scratch, FLAGS).arg("-j1")), 1);
    assert_eq!(most_at_once(&scratch, bundle(&scratch, FLAGS).arg("-j3")), 3);

    let recipe = format!("{} bundle {FLAGS} -o $@.o", fatlink_binary().display());
    scratch.write("Makefile", format!("a b:\n\t+{recipe} -j4\nwithheld:\n\t{recipe}\n"));
    let make = |flags| {
        let mut make = scratch.command("make");
        make.words(flags).env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS");
        most_at_once(&scratch, &mut make)
    };
    assert_eq!([make("-j2 a"), make("-j2 a b"), make("-j3 a b")], [2, 2, 3]);
    assert!(make("-j2 withheld") <= 2);
    // A recipe without the `+`, as in CMake's Makefiles.
    scratch.write("Makefile", format!("a b:\n\t{recipe} -j4\n"));
    assert_eq!([make("-j2 a"), make("-j3 a b")], [2, 3]);
}

#[test]
fn links_with_no_jobserver_share_the_processors_and_a_kill_frees_them() {
    let scratch = with_back_end(r#"echo + >> "$LOG"; exec sleep 600"#, "");
    scratch.write("log", "");
    let started = || scratch.text("log").lines().count();
    let processors = thread::available_parallelism().unwrap().get().min(2);
    let link = |jobs| {
        let mut link = bundle(&scratch, FLAGS);
        link.words(jobs).env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS").spawn().unwrap()
    };
    // As many links as the machine has processors, with one run each.
    let others =
        Vec::from_iter((0..thread::available_parallelism().unwrap().get()).map(|_| link("-j1")));
    let count = others.len();
    eventually(|| started() == count);
    let mut last = link("");
    eventually(|| started() == count + 1);
    thread::sleep(Duration::from_millis(300));
    assert_eq!(started(), count + 1);
    for mut other in others {
        other.kill().and_then(|()| other.wait()).unwrap();
    }
    eventually(|| started() >= count + processors);
    last.kill().and_then(|()| last.wait()).unwrap();
}

#[test]
fn a_big_links_outputs_leave_its_memory_and_a_runs_peak_is_its_own() {
    let scratch = with_back_end(r#"{ head -c 50000000 /dev/zero; cat "$1"; } > "$3""#, "");
    let mut link = bundle(&scratch, FLAGS);
    link.words("-j1 --trace trace.json").env("FATLINK_CACHE", "off");
    let peak = link.cost().peak_bytes;
    assert!(std::fs::metadata(scratch.path("device.o")).unwrap().len() > 200_000_000);
    assert!(peak < 190_000_000, "{peak}");
    let trace: serde_json::Value = serde_json::from_str(&scratch.text("trace.json")).unwrap();
    let is_script = |event: &&serde_json::Value| event["name"].as_str().unwrap().starts_with("sh:");
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(is_script);
    let peaks = Vec::from_iter(events.filter_map(|event| event["args"]["peak_bytes"].as_u64()));
    assert!(peaks.len() == 4 && peaks.iter().all(|&peak| peak < 25_000_000), "{peaks:?}");
}

/// As make 4.4 offers it.
#[test]
fn a_jobserver_behind_a_named_pipe_limits_the_runs_and_gets_its_tokens_back() {
    let scratch = with_back_end(SLOW, "");
    scratch.command("mkfifo").arg("tokens").succeeds();
    let mut pipe = File::options().read(true).write(true).open(scratch.path("tokens")).unwrap();
    pipe.write_all(b"+").unwrap();
    let flags = format!(" -j2 --jobserver-auth=fifo:{}", scratch.path("tokens").display());
    assert_eq!(
        most_at_once(&scratch, bundle(&scratch, FLAGS).arg("-j4").env("MAKEFLAGS", flags)),
        2
    );

    pipe.write_all(b".").unwrap();
    let mut left = [0; 8];
    let count = pipe.read(&mut left).unwrap();
    assert_eq!(&left[..count], b"+.");
}

#[test]
fn every_failure_is_reported_with_a_command_that_repeats_it() {
    let body = r#"if grep -aq 'in_double\|in_half' "$1"; then echo no such type >&2; exit 3; fi
        echo chatter; echo "warning: spills" >&2; cp "$1" "$3""#;
    let scratch = with_back_end(body, "");
    // The second time, the warnings come from the cache and the failures do not.
    let (built, cached) =
        ("mine        2       0         0       2", "mine        0       2         0       2");
    let (warning, sum) =
        ("kernel advance for mine:\n  warning: spills\n", "2 cached back-end runs had warnings");
    for (row, flag, said) in
        [(built, "", warning), (cached, "", sum), (cached, "--cached-warnings", warning)]
    {
        let ran = bundle(&scratch, FLAGS).words(flag).exits(1);
        assert_eq!(ran.stderr.contains("spills"), said == warning, "{ran:?}");
        assert_says(&ran.stdout, &[row]);
        assert_says(
            &ran.stderr,
            &[
                "cannot build kernel in_double for mine: sh failed (exit status: 3)\n  no such type",
                "cannot build kernel in_half for mine",
                said,
                "2 back-end runs failed; device.o was not written",
            ],
        );
        assert!(!scratch.path("device.o").exists() && !ran.stderr.contains("chatter"));
        let repeat =
            ran.stderr.lines().find_map(|line| line.strip_prefix("  To repeat: ")).unwrap();
        assert_eq!(scratch.command("sh").args(["-c", repeat]).exits(3).stderr, "no such type\n");
    }
}

#[test]
fn a_warning_that_many_images_draw_is_shown_once() {
    let scratch = with_back_end(r#"echo "warning: spills" >&2; cp "$1" "$3""#, "");
    let said = bundle(&scratch, FLAGS).succeeds().stderr;
    assert!(said.contains("4 kernels") && said.matches("spills").count() == 1, "{said}");
}

#[test]
fn ctrl_c_leaves_no_children_and_no_files() {
    assert_cleans_up_after(&[libc::SIGINT]);
}

/// As when `timeout` signals both its child and its group.
#[test]
fn two_signals_at_once_are_one_request() {
    assert_cleans_up_after(&[libc::SIGINT, libc::SIGTERM]);
}

fn assert_cleans_up_after(signals: &[i32]) {
    let scratch = with_back_end(r#"sleep 100 & echo $! >> "$LOG"; echo half > "$3"; wait"#, "");
    scratch.write("log", "");
    scratch.write("device.o", "old");
    let mut command = bundle(&scratch, FLAGS);
    // A shell that starts the tests in the background makes them ignore the signal.
    let restore = || {
        // SAFETY: one system call, which is allowed between fork and exec.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        Ok(())
    };
    // SAFETY: as above.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, restore) };
    let mut running = command.arg("-j2").spawn().unwrap();
    eventually(|| scratch.text("log").lines().count() == 2);
    for &signal in signals {
        // SAFETY: kill touches no memory, and the process is our own child.
        unsafe { libc::kill(running.id() as i32, signal) };
    }
    assert!(signals.contains(&running.wait().unwrap().signal().unwrap()));

    // A process that has died but was not yet waited for has an empty command line.
    let is_gone = |id| fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
    eventually(|| scratch.text("log").lines().all(|id| is_gone(id.to_owned())));
    assert_eq!((scratch.text("log").lines().count(), &*scratch.text("device.o")), (2, "old"));
    assert!(is_empty(&scratch.path("tmp")));
}

#[test]
fn only_a_terminal_gets_a_progress_bar() {
    let scratch = with_back_end(r#"cp "$1" "$3""#, "");
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: openpty fills in two new descriptors, which nothing else owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, ptr::null_mut(), ptr::null(), ptr::null()),
            0
        );
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    bundle(&scratch, FLAGS).env("TERM", "xterm").stderr(terminal.try_clone().unwrap()).succeeds();
    File::from(terminal).write_all(b"end").unwrap();
    let (mut shown, mut chunk) = (String::new(), [0; 4096]);
    while !shown.ends_with("end") {
        let length = screen.read(&mut chunk).unwrap();
        shown += &String::from_utf8_lossy(&chunk[..length]);
    }
    assert_says(&shown, &["Back ends", "0/8"]);

    let ran = bundle(&scratch, FLAGS).arg("--quiet").succeeds();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
    assert_eq!(bundle(&scratch, FLAGS).succeeds().stderr, "");
}
