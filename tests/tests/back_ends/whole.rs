//! No start of a real tool's output passes for the whole.

use fatlink_tests::{Run, toolchain_part};

use crate::{action, command, runner, with_kernel, words};

const OCLOC: &str = "-output k.out -file k.spv -output_no_suffix -spirv_input -device";
const NVIDIA: &str = "-cc1 -triple nvptx64-nvidia-cuda -target-cpu sm_80 -S -o k.out -x ir nv.ll";
const AMD: &str =
    "-cc1 -triple amdgcn-amd-amdhsa -target-cpu gfx90a -emit-llvm-bc -o k.out -x ir amd.ll";
const FATBIN: &str =
    "-64 --create k.out --image3=kind=ptx,sm=80,file=k.ptx --image3=kind=elf,sm=80,file=k.cubin";
const LLD: &str = "-flavor gnu -m elf64_amdgpu -shared -plugin-opt=mcpu=gfx90a -o k.out k.o";
const BUNDLE: &str = "-type=o -input=/dev/null -input=k.hsaco -output=k.out \
    -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a";

#[test]
fn every_cut_of_every_tools_output_is_refused() {
    let scratch = with_kernel();
    for (file, convention) in [("nv.ll", "ptx_kernel"), ("amd.ll", "amdgpu_kernel")] {
        let body = "(ptr addrspace(1) %p) {\nstore i32 1, ptr addrspace(1) %p\nret void\n}";
        scratch.write(file, format!("define {convention} void @k{body}"));
    }
    let (dpcpp, cuda) = (fatlink_tests::Dpcpp::default(), toolchain_part("cuda").join("bin"));
    let (own, ocloc) = (dpcpp.tools(), toolchain_part("ocloc").join("bin/ocloc"));
    for (tool, line, input, kept_as) in [
        (own.join("llvm-link"), "-o k.out k.bc", "k.bc", ""),
        (own.join("llvm-spirv"), "-o k.out k.bc", "k.bc", ""),
        (ocloc.clone(), &format!("{OCLOC} pvc"), "k.spv", ""),
        (ocloc, &format!("{OCLOC} pvc,dg2"), "k.spv", ""),
        (dpcpp.root().join("bin/opencl-aot"), "-o=k.out --device=cpu k.spv", "k.spv", ""),
        (own.join("clang"), NVIDIA, "nv.ll", "k.ptx"),
        (cuda.join("ptxas"), "--gpu-name sm_80 --output-file k.out k.ptx", "k.ptx", "k.cubin"),
        (cuda.join("fatbinary"), FATBIN, "k.ptx", ""),
        (own.join("clang"), AMD, "amd.ll", "k.o"),
        (own.join("lld"), LLD, "k.o", "k.hsaco"),
        (own.join("clang-offload-bundler"), BUNDLE, "k.hsaco", ""),
    ] {
        scratch.command(&tool).args(words(line)).succeeds();
        let output = scratch.read("k.out");
        if !kept_as.is_empty() {
            scratch.write(kept_as, &output);
        }
        let action = action(&command(&tool, line, &[input]), &[&scratch.read(input)]);
        assert_eq!(action.check_output(&output), Ok(()), "{line}");
        // What follows the last byte that means anything may be lost.
        let end = output.iter().rposition(|byte| !b"\0\n ".contains(byte)).unwrap();
        // The start of a PTX file is a whole file without functions.
        let start = output.windows(8).position(|it| it == b".visible").filter(|_| line == NVIDIA);
        let passed: Vec<_> = (start.map_or(0, |at| at + 1)..=end)
            .filter(|&cut| action.check_output(&output[..cut]).is_ok())
            .collect();
        assert_eq!(passed, [0; 0], "{line}: of {} bytes", output.len());
    }
}

#[test]
fn a_stump_that_is_in_the_cache_already_is_built_again() {
    let scratch = with_kernel();
    let translator = fatlink_tests::Dpcpp::default().tools().join("llvm-spirv");
    let action =
        action(&command(&translator, "-o k.out k.bc", &["k.bc"]), &[&scratch.read("k.bc")]);
    let runner = runner(&scratch);
    let whole = runner.run(&action).unwrap().output;
    let (key, payload) = (runner.key(&action).unwrap(), whole.to_payload());
    assert!(runner.store().unwrap().put(&key, &payload[..payload.len() - 4]));

    for is_hit in [false, true] {
        let outcome = runner.run(&action).unwrap();
        assert_eq!((outcome.origin.is_hit(), &outcome.output), (is_hit, &whole));
    }
}
