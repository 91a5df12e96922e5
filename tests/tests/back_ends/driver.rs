//! Command lines as `icpx -###` prints them.

use std::path::{Path, PathBuf};

use fatlink_back_ends::{CommandLine, Kind, Names, Tool, llvm_spirv};
use fatlink_tests::{Dpcpp, Run, Scratch, cuda_flag};

use crate::{action, runner, words};

/// The tool and the words of the driver's step for `kind`, which reads its last word.
fn step(scratch: &Scratch, flags: &str, object: &str, kind: Kind) -> (PathBuf, Vec<String>, Names) {
    scratch.write(object, "");
    let printed = scratch.icpx().arg("-###").words(flags).arg(object).succeeds().stderr;
    let step = |line: &str| {
        let mut words = shlex::split(line.split_once(r#" "--" "#)?.1)?;
        let tool = PathBuf::from(words.remove(0));
        (Kind::of(&tool) == kind).then_some((tool, words))
    };
    let (tool, words) = printed.lines().find_map(step).unwrap();
    let output = &words[words.iter().position(|word| word == "-o").unwrap() + 1];
    let names = Names { inputs: vec![words.last().unwrap().into()], output: output.into() };
    (tool, words, names)
}

#[test]
fn a_link_in_another_folder_has_the_same_command_line_and_gets_the_stock_output() {
    let flags = format!("-g -fsycl-targets=nvidia_gpu_sm_86 -fno-sycl-libspirv {}", cuda_flag());
    let (scratch, other) = (Scratch::default(), Scratch::default());
    let (tool, words, names) = step(&scratch, &flags, "one.o", Kind::Clang);
    let command = CommandLine::from_driver(Tool::new(&tool), &words, &names).unwrap();
    let (_, other_words, other_names) = step(&other, &flags, "two.o", Kind::Clang);
    assert_eq!(
        CommandLine::from_driver(Tool::new(&tool), &other_words, &other_names).unwrap(),
        command
    );

    scratch.write("k.cl", "kernel void k(global int *p) { *p += 1; }");
    let front_end = "-cc1 -triple nvptx64-nvidia-cuda -debug-info-kind=limited -dwarf-version=2";
    scratch.stock("clang").words(front_end).words("-emit-llvm-bc k.cl").succeeds();
    let renamed = words.iter().map(|word| match Path::new(word) {
        path if path == names.output => "k.ptx",
        path if path == names.inputs[0] => "k.bc",
        _ => word,
    });
    scratch.command(&tool).args(renamed).succeeds();
    let ours = runner(&scratch).run(&action(&command, &[&scratch.read("k.bc")])).unwrap();
    assert_eq!(String::from_utf8_lossy(&ours.output.file), scratch.text("k.ptx"));
}

#[test]
fn the_translation_that_bundle_asks_for_has_the_key_of_the_drivers() {
    let scratch = Scratch::default();
    let runner = runner(&scratch);
    for (target, keeps_accuracy) in
        [("spir64", false), ("intel_gpu_pvc", false), ("spir64_x86_64", true)]
    {
        let (tool, words, names) =
            step(&scratch, &format!("-fsycl-targets={target}"), "a.o", Kind::LlvmSpirv);
        let drivers = CommandLine::from_driver(Tool::new(tool), &words, &names).unwrap();
        let own = llvm_spirv::command(
            &runner,
            Tool::new(Dpcpp::default().tools().join("llvm-spirv")),
            keeps_accuracy,
        );
        assert_eq!(own.arguments, drivers.arguments, "{target}");
        assert_eq!(runner.key(&action(&own, &[b"a"])), runner.key(&action(&drivers, &[b"a"])));
    }
}

#[test]
fn a_file_that_is_named_in_an_unknown_way_is_refused() {
    let names = Names { inputs: vec!["/t/a.bc".into()], output: "/t/a.out".into() };
    let read = |line| CommandLine::from_driver(Tool::new("/bin/lld"), &words(line), &names);
    assert!(read("-o/t/a.out --in=/t/a.bc").is_ok());
    for line in ["-o /t/a.out", "-o /t/a.out /t/a.bc --map=/t/a.out.map", "-o /t/a.out /x/t/a.bc"] {
        assert!(read(line).is_err(), "{line}");
    }
}
