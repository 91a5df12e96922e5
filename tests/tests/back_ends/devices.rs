//! One `ocloc` run for each device, against one run for all.

use std::path::{Path, PathBuf};

use fatlink_back_ends::ocloc::DeviceList;
use fatlink_back_ends::{CommandLine, Graph, Runner, Slots};
use fatlink_tests::{OLD_OCLOC, Run, Scratch, toolchain_part};

use crate::{action, command, with_kernel, words};

const START: &str = "-output k.out -file k.spv -output_no_suffix -spirv_input";

fn ocloc() -> PathBuf {
    toolchain_part("ocloc").join("bin/ocloc")
}

fn line(tool: &Path, flags: &str) -> CommandLine {
    command(tool, &format!("{START} {flags}"), &["k.spv"])
}

fn list(tool: &Path, flags: &str) -> DeviceList {
    DeviceList::of(&Runner::default(), &line(tool, flags)).expect(flags)
}

fn versions(list: &DeviceList) -> Vec<String> {
    list.builds.iter().map(|build| build.ip_version.to_string()).collect()
}

fn stock(scratch: &Scratch, tool: &Path, flags: &str) -> Vec<u8> {
    scratch.command(tool).words(START).args(words(flags)).succeeds();
    scratch.read("k.out")
}

/// Builds all but the device `left_out`.
fn in_parts(scratch: &Scratch, list: &DeviceList, left_out: &str) -> Option<Vec<u8>> {
    let spirv = scratch.read("k.spv");
    let build = |it: &fatlink_back_ends::ocloc::DeviceBuild| {
        let run = || Runner::default().run(&action(&it.command, &[&spirv])).unwrap().output.file;
        (it.ip_version.to_string() != left_out).then(run)
    };
    let outputs: Vec<_> = list.builds.iter().map(build).collect();
    list.join(&spirv, &outputs.iter().map(Option::as_deref).collect::<Vec<_>>())
}

#[test]
fn the_joined_parts_are_the_bytes_that_ocloc_writes() {
    let (scratch, new, old) = (with_kernel(), ocloc(), PathBuf::from(OLD_OCLOC));
    for (tool, flags) in [
        (
            &new,
            "-device pvc,bmg,dg2 -device_options pvc,dg2 -ze-opt-large-register-file -options -w+-g",
        ),
        (&new, "-device acm-g10:acm-g11 -exclude_ir"),
        (&new, "-device xe-lpg"),
        (&new, "-device 0x56a0"),
        (&new, "-device_options 12.60.7 -ze-opt-large-register-file -device pvc"),
        // These names are for one chip, but `ocloc` gives the options only to the one that is spelled.
        (&new, "-device acm-g10,dg2 -device_options dg2 -cl-mad-enable"),
        (&old, "-device skl,dg1"),
    ] {
        let joined = in_parts(&scratch, &list(tool, flags), "");
        assert!(joined == Some(stock(&scratch, tool, flags)), "{flags}");
    }
}

#[test]
fn a_small_image_is_built_for_several_gpus_in_one_run_with_the_same_results() {
    let scratch = with_kernel();
    let (spirv, list) = (scratch.read("k.spv"), list(&ocloc(), "-device dg1,acm-g10,bmg-g21,pvc"));
    let (runner, mut graph) = (crate::runner(&scratch), Graph::default());
    let add = |build: &fatlink_back_ends::ocloc::DeviceBuild| {
        graph.add(&build.command, vec![spirv.clone().into()], "")
    };
    let ids = Vec::from_iter(list.builds.iter().map(add));
    graph.execute(&runner, &Slots::new(2), |_| {}).unwrap();
    let spans = runner.timeline().spans();
    let runs = spans.iter().filter(|span| span.work.as_ref().unwrap().usage.peak_bytes > 0);
    assert_eq!((spans.len(), runs.count()), (4, 2));
    for (build, id) in list.builds.iter().zip(ids) {
        let action = action(&build.command, &[&spirv]);
        let alone = Runner::default().run(&action).unwrap().output;
        assert_eq!(graph.result(id).unwrap().as_ref().unwrap().output, alone);
        assert!(runner.is_stored(&action));
    }
}

#[test]
fn a_device_has_one_command_whatever_its_name_and_its_neighbours() {
    let options = "-device_options pvc -ze-opt-large-register-file";
    let two = list(&ocloc(), &format!("-device pvc,dg2 {options}"));
    let three = list(&ocloc(), &format!("{options} -device acm-g10,bmg-g21,dg2-g10,12.60.7"));
    assert_eq!(versions(&three), ["12.55.8", "20.1.0", "12.60.7"]);
    assert_eq!(two.builds[0].command, three.builds[2].command);
    assert_eq!(two.builds[1].command, three.builds[0].command);
}

#[test]
fn a_device_without_output_is_left_out_of_the_archive() {
    let scratch = with_kernel();
    let joined = in_parts(&scratch, &list(&ocloc(), "-device pvc,dg1,bmg"), "12.10.0");
    assert!(joined == Some(stock(&scratch, &ocloc(), "-device pvc,bmg")));
    assert_eq!(in_parts(&scratch, &list(&ocloc(), "-device dg1"), "12.10.0"), None);
}

#[test]
fn what_ocloc_refuses_or_fatlink_does_not_know_stays_whole() {
    for flags in
        ["-device pvc,nonsense", "-device pvc,dg2 -gen_file", "-device pvc -device dg2", ""]
    {
        assert!(DeviceList::of(&Runner::default(), &line(&ocloc(), flags)).is_none(), "{flags}");
    }
}
