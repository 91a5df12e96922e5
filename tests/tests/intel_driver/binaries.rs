//! `ocloc`'s output in the forms that the driver treats differently, each with a kernel of its own.

use std::fs;
use std::path::Path;

use fatlink_tests::{Dpcpp, Run, Scratch, stored, toolchain_part};

/// The kernel's name, and `ocloc`'s list of devices.
const BUILDS: [(&str, &str); 10] = [
    ("tgl", "tgllp"),
    ("acm", "acm-g10"),
    ("pvc", "pvc"),
    ("mtl", "mtl-u"),
    ("arl", "arl-h"),
    ("bmg", "bmg-g21"),
    ("ptl", "ptl-h"),
    ("old", "ptl-h"),
    ("families", "dg2,mtl,bmg,ptl"),
    ("products", "acm-g11,bmg-g21,ptl-h,nvl-s"),
];
pub const COUNT: usize = BUILDS.len();

/// Writes `NAME.spv` from OpenCL C.
pub fn translate(scratch: &Scratch, name: &str, source: &str) {
    let mut clang = scratch.stock("clang");
    clang.words("-x cl -cl-std=CL2.0 -target spir64 -O2 -c -emit-llvm -o k.bc");
    clang.arg(scratch.write("k.cl", source)).succeeds();
    scratch.stock("llvm-spirv").words(&format!("k.bc -o {name}.spv")).succeeds();
}

pub fn ocloc(scratch: &Scratch, name: &str, flags: &str) {
    let files = format!("-q -spirv_input -file {name}.spv -output_no_suffix -output {name}.out");
    scratch.command("ocloc").words(&files).words(flags).succeeds();
}

/// Makes the shared library `output` of what `fatlink wrap` makes of `inputs`.
pub fn wrap(scratch: &Scratch, inputs: &str, output: &str) {
    scratch
        .fatlink()
        .words("wrap -o images.o --dpcpp-release=2025.3 -kind=sycl")
        .words(inputs)
        .succeeds();
    let mut cc = scratch.command("cc");
    cc.words("-shared images.o -lsycl -L").arg(Dpcpp::default().root().join("lib"));
    cc.args(["-o", output]).succeeds();
}

/// A scratch folder with all of them in `all.so`, where any GPU may be given any.
pub fn with_library() -> Scratch {
    let scratch = Scratch::default();
    let tool = fs::read(toolchain_part("ocloc").join("bin/ocloc")).unwrap();
    let mut inputs = String::new();
    for (name, devices) in BUILDS {
        let kernel = format!("_ZTS{}{name}", name.len());
        let built = stored(
            "results",
            Path::new("gpu.out"),
            &[&tool, kernel.as_bytes(), devices.as_bytes()],
            |path| {
                translate(
                    &scratch,
                    name,
                    &format!(
                        "kernel void {kernel}(global int *all) {{ all[get_global_id(0)] *= 2; }}"
                    ),
                );
                ocloc(&scratch, name, &format!("-device {devices}"));
                fs::copy(scratch.path(format!("{name}.out")), path).unwrap();
            },
        );
        let code = fs::read(built).unwrap();
        scratch
            .write(format!("{name}.out"), if name == "old" { as_older_format(code) } else { code });
        scratch.write(format!("{name}.sym"), kernel);
        inputs += &format!(" -target=spir64_gen -entries={name}.sym {name}.out");
    }
    wrap(&scratch, &inputs, "all.so");
    scratch
}

/// No `ocloc` that writes version 1.60 of the format is at hand, so the number is patched.
fn as_older_format(mut code: Vec<u8>) -> Vec<u8> {
    let (major, minor) =
        fatlink_image_format::intel_gpu_members(&code).unwrap()[0].format_version().unwrap();
    let version = format!("{major}.{minor}");
    while let Some(at) = code.windows(version.len()).position(|window| window == version.as_bytes())
    {
        code[at..][..4].copy_from_slice(b"1.60");
    }
    code
}
