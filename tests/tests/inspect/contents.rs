//! The architecture of an image with no properties, from code that the real back ends made.

use fatlink_tests::{Run, Scratch, toolchain_part};
use serde_json::{Value, json};

use crate::support::*;

/// The only image of a bare file, after checking its format and targets.
#[track_caller]
fn image(scratch: &Scratch, file: &str, format: &str, targets: &[&str]) -> Value {
    let image = report(scratch, file)["images"][0].clone();
    assert_eq!((&image["format"], &image["targets"]), (&json!(format), &json!(targets)), "{image}");
    image
}

fn code(image: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    items(&image["code"]).map(|it| text(&it["kind"]) + " " + &text(&it["architecture"])).collect()
}

#[test]
fn spirv_tells_its_version_capabilities_and_entry_points() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    scratch.write(
        "m.txt",
        "OpCapability Kernel\nOpCapability !31999\nOpExtension \"SPV_KHR_expect_assume\"\n\
         OpMemoryModel Physical64 OpenCL\nOpEntryPoint Kernel %1 \"only\"\n",
    );
    scratch.command("spirv-as").words("--target-env spv1.4 m.txt -o m.spv").succeeds();
    let expected = json!({
        "version": "1.4",
        "capabilities": ["Kernel", "31999"],
        "extensions": ["SPV_KHR_expect_assume"],
        "entry_points": ["only"],
    });
    assert_eq!(image(&scratch, "m.spv", "spirv", &["spir64"])["spirv"], expected);
    assert_eq!(
        image(&scratch, "k.spv", "spirv", &["spir64"])["kernels"],
        json!(["shared", "small"])
    );
    image(&scratch, "k.bc", "llvm-bitcode", &["unknown"]);
}

#[test]
fn intel_gpu_code_is_named_as_exactly_as_its_format_allows() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    old_ocloc(&scratch, "k", "notes", "-device dg1 --format zebin");
    old_ocloc(&scratch, "k", "tokens", "-device pvc --format patchtokens -exclude_ir");
    old_ocloc(&scratch, "k", "vague", "-device dg1 --format patchtokens");
    old_ocloc(&scratch, "k", "many", "-device skl,pvc");
    let notes = image(&scratch, "notes", "intel-gpu", &["intel_gpu_dg1"]);
    assert_eq!(code(&notes), ["native 12.10.0", "spirv spir64"]);
    let tokens = image(&scratch, "tokens", "intel-gpu", &["intel_gpu_pvc"]);
    assert_eq!(code(&tokens), ["native 12.60.7"]);
    assert_eq!(tokens["kernels"], json!(["shared", "small"]));
    image(&scratch, "vague", "intel-gpu", &["spir64_gen"]);
    let many = image(&scratch, "many", "intel-gpu-archive", &["intel_gpu_pvc", "intel_gpu_skl"]);
    assert_eq!(many["target"], "spir64_gen");

    // The current release adds note 6, the IP version.
    ocloc(&scratch, "k", "newer", "-device lnl-m");
    image(&scratch, "newer", "intel-gpu", &["intel_gpu_lnl_m"]);
    ocloc(&scratch, "k", "both", "-device dg1,pvc");
    image(&scratch, "both", "intel-gpu-archive", &["intel_gpu_dg1", "intel_gpu_pvc"]);
}

#[test]
fn nvidia_code_tells_its_capability_and_suffix() {
    let scratch = Scratch::default();
    let tool = |name| scratch.command(toolchain_part("cuda").join("sdk/bin").join(name));
    for (arch, in_cubin) in [("86", "86"), ("90a", "90a"), ("100a", "100a"), ("120f", "120")] {
        let header = format!("// made by hand\n.version 8.8\n.target sm_{arch}\n.address_size 64");
        scratch.write("k.ptx", header + "\n.visible .entry only()\n{\nret;\n}\n");
        tool("ptxas").words(&format!("-arch sm_{arch} k.ptx -o k.cubin")).succeeds();
        let members = [("elf", "k.cubin"), ("ptx", "k.ptx")]
            .map(|(kind, file)| format!("--image3=kind={kind},sm={arch},file={file}"));
        tool("fatbinary").words("-64 --create k.fatbin").args(members).succeeds();

        let target = format!("nvidia_gpu_sm_{arch}");
        let fatbin = image(&scratch, "k.fatbin", "fatbin", &[&target]);
        assert_eq!(code(&fatbin), [format!("cubin sm_{arch}"), format!("ptx sm_{arch}")]);
        let ptx = image(&scratch, "k.ptx", "ptx", &[&target]);
        let cubin = image(&scratch, "k.cubin", "cubin", &[&format!("nvidia_gpu_sm_{in_cubin}")]);
        for image in [fatbin, ptx, cubin] {
            assert_eq!(image["kernels"], json!(["only"]));
        }
    }
}

#[test]
fn amd_code_tells_every_processor_that_llvm_knows_and_its_features() {
    let scratch = Scratch::default();
    scratch.write("k.ll", "define amdgpu_kernel void @only() { ret void }");
    let compile = |flags: &str| {
        let mut llc = scratch.command("llc");
        llc.words("-mtriple=amdgcn-amd-amdhsa -O0 -filetype=obj k.ll -o k.o")
            .words(flags)
            .succeeds();
    };
    let help = scratch.command("llc").words("-mtriple=amdgcn -mcpu=help").succeeds().stderr;
    let lines = help.lines().filter(|line| line.contains("Select the gfx"));
    let processors = Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()));
    assert!(processors.len() > 40, "{help}");
    for processor in processors {
        compile(&format!("-mcpu={processor}"));
        let content = fatlink_image_format::Content::identify(&scratch.read("k.o"));
        assert!(format!("{content:?}").contains(&format!("{processor:?}")), "{content:?}");
    }

    compile("-mcpu=gfx90a -mattr=+xnack,-sramecc");
    image(&scratch, "k.o", "amd-object", &["amd_gpu_gfx90a"]);
    for compress in ["", "-compress"] {
        let mut bundler = scratch.stock("clang-offload-bundler");
        bundler.words("-type=o -input=/dev/null -input=k.o -output=k.fb").words(compress);
        bundler.arg("-targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a");
        bundler.succeeds();
        let bundle = image(&scratch, "k.fb", "amd-bundle", &["amd_gpu_gfx90a"]);
        assert_eq!(code(&bundle), ["native gfx90a:sramecc-:xnack+"]);
        assert_eq!(bundle["kernels"], json!(["only"]));
    }
}

#[test]
fn cpu_code_tells_its_instruction_set() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    for march in ["sse4.2", "avx2", "avx512", "spr"] {
        let line = format!("--device=cpu -march={march} -spv=k.spv -o=k.bin");
        scratch.command("opencl-aot").words(&line).succeeds();
        let image = image(&scratch, "k.bin", "cpu", &["spir64_x86_64"]);
        assert_eq!(code(&image), [format!("native {march}")]);
    }
}
