//! `shrink`: what stays, what the runtime is then handed, and what other code may rely on.

use std::fs;

use fatlink_image_format::fatbin::{Fatbin, Packing};
use fatlink_tests::cuda::{clang_cuda, fixture};
use fatlink_tests::{Dpcpp, Run, Scratch, repository};

use crate::*;

/// The members of each fatbin that the program registers.
fn registered<const N: usize>(scratch: &Scratch, program: &str) -> [String; N] {
    scratch.program(program).succeeds();
    std::array::from_fn(|number| {
        let name = format!("{number}.fatbin");
        fs::rename(scratch.path(format!("registered-{number}")), scratch.path(&name)).unwrap();
        if scratch.read(&name).len() == 16 { String::new() } else { listed(scratch, name) }
    })
}

fn three_objects() -> [PathBuf; 3] {
    [cuda_object(CODES, PLAIN), lone_kernel("other", "sm_80"), lone_kernel("hopper", "sm_90")]
}

#[test]
fn the_runtime_is_handed_what_the_gpus_driver_takes_after_any_linker_and_a_second_shrink() {
    let scratch = Scratch::default();
    for flags in ["", "-no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold -s"] {
        program(&scratch, "all", flags, &three_objects());
        let before = cuobjdump(&scratch, "-elf -arch sm_90a", "all");
        scratch.fatlink().words("shrink all --device H100,A100 -o two").succeeds();
        assert_eq!(
            registered(&scratch, "two"),
            ["sm_90a.cubin sm_80.ptx", "sm_80.cubin", "sm_90.cubin"]
        );
        let report = json(&scratch, "shrink two --device H100 -o one");
        assert_eq!(registered(&scratch, "one"), ["sm_90a.cubin", "", "sm_90.cubin"], "{flags}");
        let code = |dump: &str| {
            Vec::from_iter(dump.lines().filter(|line| line.starts_with("0x"))).concat()
        };
        assert!(
            code(&before).len() > 1000
                && code(&cuobjdump(&scratch, "-elf -arch sm_90a", "one")) == code(&before)
        );
        assert!(scratch.read("one").len() * 8 < scratch.read("all").len(), "{flags}");
        let loss =
            items(&report["losses"]).find(|loss| loss["device"] == "nvidia_gpu_sm_80").unwrap();
        assert_eq!([&loss["native_lost"], &loss["jit_lost"], &report["dropped"]], [1, 3, 2]);
    }
    let ran = scratch.fatlink().words("shrink all --device V100 -o none").ran();
    assert!(
        ran.stderr.contains("no code that nvidia_gpu_sm_70 can use")
            && !scratch.path("none").exists()
    );
    let ran =
        scratch.fatlink().words("shrink all --device A100 --native-only -o native").succeeds();
    assert!(ran.stderr.contains("loses 3 kernels"), "{ran:?}");
    assert_eq!(registered(&scratch, "native"), ["", "sm_80.cubin", ""]);
}

#[test]
fn objects_and_archives_still_link() {
    let scratch = Scratch::default();
    let [first, second, third] = three_objects();
    scratch.command("ld").words("-r -o both.o").args([first, second]).succeeds();
    scratch.command("ar").words("rc all.a both.o").arg(third).succeeds();
    scratch.fatlink().words("shrink all.a --device H100 -o less.a").succeeds();
    program(&scratch, "program", "-Wl,--whole-archive less.a -Wl,--no-whole-archive", &[]);
    assert_eq!(registered(&scratch, "program"), ["sm_90a.cubin", "", "sm_90.cubin"]);

    let [kernels, scaled, _] = separately_compiled("sm_80 compute_80", "sm_80 compute_80", "sm_80");
    scratch.fatlink().words("shrink --device A100 -o kernels.o").arg(kernels).succeeds();
    scratch.fatlink().words("shrink --device A100 -o scaled.o").arg(scaled).succeeds();
    let mut nvcc = fatlink_tests::cuda::nvidia_tool("nvcc");
    nvcc.current_dir(scratch.root())
        .words("-dlink -arch=sm_80 -o linked.o kernels.o scaled.o")
        .succeeds();
    assert_eq!(listed(&scratch, "kernels.o"), "sm_80.cubin");
    assert_eq!(fates(&scratch, "linked.o", ["A100"]), [[3, 0, 0]]);
}

#[test]
fn with_no_flag_nothing_is_lost_and_only_a_sure_compression_is_used() {
    let scratch = Scratch::default();
    let old = clang_cuda("--offload-arch=sm_80,sm_90 -DTABLE=table", &fixture("kernels.cu"));
    for (object, packing) in [(old, Packing::Lz4), (cuda_object(CODES, PLAIN), Packing::Zstd)] {
        program(&scratch, "plain", "-Wl,--defsym=cudaLaunchKernel=main", &[object]);
        scratch.fatlink().words("shrink plain -o packed").succeeds();
        let dump = |file| cuobjdump(&scratch, "-elf -ptx", file).replace("compressed\n", "");
        assert!(dump("packed") == dump("plain"));
        scratch.program("packed").succeeds();
        let fatbin = scratch.read("registered-0");
        assert!(
            Fatbin::parse(&fatbin)
                .unwrap()
                .members
                .iter()
                .all(|member| member.packing == Some(packing))
        );
    }

    scratch.write("empty.c", "");
    for (release, is_compressed) in [(6, false), (7, true)] {
        let runtime = format!("libamdhip64.so.{release}");
        scratch
            .command("cc")
            .words(&format!("-shared empty.c -Wl,-soname,{runtime} -o {runtime}"))
            .succeeds();
        program(
            &scratch,
            "hip",
            &format!("-Wl,--no-as-needed,-rpath,$ORIGIN {runtime}"),
            &[hip_object("")],
        );
        let ran = scratch.fatlink().words("shrink hip -o packed").succeeds();
        scratch.program("packed").succeeds();
        assert_eq!(scratch.read("registered-0").starts_with(b"CCOB"), is_compressed);
        assert_eq!(ran.stderr.contains("not compressed"), !is_compressed, "{ran:?}");
    }
}

#[test]
fn a_bundle_keeps_the_code_for_each_setting_that_is_not_named() {
    let scratch = Scratch::default();
    for flags in ["", "--offload-compress"] {
        program(&scratch, "all", "", &[hip_object(flags)]);
        let cases = [
            ("MI210", "gfx90a:xnack+ gfx90a:xnack-"),
            ("MI210:xnack-,gfx1101", "gfx11-generic gfx90a:xnack-"),
        ];
        for (devices, expected) in cases {
            scratch.fatlink().words("shrink all -o less --device").arg(devices).succeeds();
            scratch.program("less").succeeds();
            let mut bundler = scratch.command("clang-offload-bundler-22");
            let ids = bundler.words("--list --type=o --input=registered-0").succeeds().stdout;
            let mut kept =
                Vec::from_iter(ids.lines().filter_map(|id| Some(id.split_once("--")?.1)));
            kept.sort();
            assert_eq!(kept.join(" "), expected);
        }
    }
}

#[test]
fn the_inputs_of_a_device_link_stay_only_for_a_gpu_that_links_them_anew() {
    let scratch = Scratch::default();
    library(
        &scratch,
        "all.so",
        &separately_compiled("sm_80 compute_80", "sm_80 compute_80", "sm_80"),
    );
    for (device, kept, fate) in
        [("A100", "sm_80.cubin", [3, 0, 0]), ("H100", "sm_80.cubin sm_80.ptx sm_80.ptx", [0, 3, 0])]
    {
        scratch.fatlink().words("shrink all.so -o less.so --device").arg(device).succeeds();
        let listed = listed(&scratch, "less.so");
        let mut members = Vec::from_iter(listed.split(' '));
        members.sort();
        assert_eq!(members.join(" "), kept);
        assert_eq!(fates(&scratch, "less.so", [device]), [fate]);
    }
}

#[test]
fn a_fatbin_that_other_code_points_at_keeps_its_address_and_its_length() {
    let scratch = Scratch::default();
    program(&scratch, "first", "", &[cuda_object(CODES, PLAIN)]);
    scratch.program("first").succeeds();
    let original = scratch.read("registered-0");
    scratch.write("original", &original);
    let record =
        ".section .nvFatBinSegment,\"aw\"\n.balign 8\n.long 0x466243b1, 1\n.quad own_fatbin, 0\n";
    let models = ["-fPIE -pie", "-fno-PIE -no-pie", "-fPIE -pie -mcmodel=large"];
    let cases =
        models.map(|model| (model, record, 0)).into_iter().chain([("", "", 0), ("", record, 16)]);
    for (model, record, offset) in cases {
        let own = ".section .nv_fatbin,\"a\"\n.balign 8\n.globl own_fatbin\n.hidden own_fatbin\nown_fatbin: .incbin \"original\"\n";
        scratch.write("own.s", format!("{own}{record}.section .note.GNU-stack\n"));
        let flags = format!("{model} own.s -DOWN_BYTES={} -DOWN_OFFSET={offset}", original.len());
        program(&scratch, "all", &flags, &[cuda_object(CODES, PLAIN)]);
        scratch.fatlink().words("shrink all --device H100 -o less").succeeds();
        assert_eq!(registered(&scratch, "less"), ["sm_90a.cubin"]);
        assert!(scratch.read("less").len() + original.len() / 2 < scratch.read("all").len());
        if offset > 0 {
            assert!(scratch.read("own") == original[offset..]);
        } else {
            // All that fits stays, since such code may choose by itself.
            let own = scratch.read("own");
            scratch.write("own.fatbin", Fatbin::parse(&own).unwrap().bytes);
            assert_eq!(listed(&scratch, "own.fatbin"), "sm_90a.cubin sm_80.ptx", "{model}");
            assert_eq!(own.len(), original.len());
        }
    }
}

#[test]
fn one_file_may_hold_sycl_and_cuda() {
    let scratch = Scratch::default();
    let sycl = Dpcpp::default().compile(&repository().join("examples/c/kernels.cpp"), "-c -fPIC");
    scratch.icpx().words("-shared -o both.so").args([sycl, cuda_object(CODES, PLAIN)]).succeeds();
    scratch.fatlink().words("check both.so").succeeds();
    let report = json(&scratch, "shrink both.so --device H100,B580 -o less.so");
    assert_eq!([&report["images"], &report["dropped"], &report["compressed"]], [5, 3, 2]);
    assert_eq!(report["size_after"], scratch.read("less.so").len());
    let devices = ["H100", "B580"];
    assert_eq!(fates(&scratch, "less.so", devices), fates(&scratch, "both.so", devices));
}
