//! Several NVIDIA or AMD targets in one link.

use std::collections::BTreeMap;

use fatlink_image_format::{Binary, Content, NvidiaKind, demangle};
use fatlink_tests::{Run, Scratch, cuda_flag, toolchain_part};

use crate::{compile_kernels, link, write_kernels};

fn nvidia(numbers: &str) -> String {
    let targets =
        Vec::from_iter(numbers.split(',').map(|number| format!("nvidia_gpu_sm_{number}")));
    format!("-fsycl-targets={} -Wno-unknown-cuda-version {}", targets.join(","), cuda_flag())
}

/// For each kernel, the native code in each of the images that the runtime considers, in order.
fn offered(scratch: &Scratch, file: &str) -> BTreeMap<String, Vec<String>> {
    let (bytes, mut found) = (scratch.read(file), BTreeMap::<_, Vec<_>>::new());
    for image in Binary::read(&bytes).unwrap().images {
        if !["nvptx64", "amdgcn"].contains(&&*image.sycl().target_string) {
            continue;
        }
        let members: Vec<_> = match image.content().unwrap() {
            Content::Nvidia { members, .. } => {
                let cubins = members.iter().filter(|member| member.kind == NvidiaKind::Cubin);
                cubins.map(|member| member.arch.to_string()).collect()
            }
            Content::Amd { members, .. } => members.iter().map(ToString::to_string).collect(),
            _ => vec!["placeholder".to_owned()],
        };
        for kernel in image.kernels() {
            found.entry(demangle(kernel)).or_default().push(members.join(" "));
        }
    }
    found
}

#[test]
fn in_any_order_the_nvidia_targets_share_one_fatbin_that_nvidias_tool_reads() {
    let (scratch, mut codes) = (Scratch::default(), Vec::new());
    compile_kernels(&scratch, "k", &nvidia("75,86,90"), &[("One", "*p = 1;")]);
    for order in ["90,86,75", "75,90,86"] {
        link(&scratch, &nvidia(order)).words("-shared k.o").succeeds();
        assert_eq!(offered(&scratch, "a.out")["One"], ["sm_75 sm_86 sm_90"]);
        let bytes = scratch.read("a.out");
        codes.push(Binary::read(&bytes).unwrap().images[0].stored.to_vec());
    }
    assert!(codes[0] == codes[1]);
    let mut dump = scratch.command(toolchain_part("cuda").join("bin/cuobjdump"));
    let listing = dump.arg("-elf").arg(scratch.write("k.fatbin", &codes[0])).succeeds().stdout;
    for part in ["arch = sm_75", "arch = sm_86", "arch = sm_90", "compressed", ".text._ZTS3One"] {
        assert!(listing.contains(part), "{part}: {listing}");
    }
    let devices = "nvidia_gpu_sm_75,nvidia_gpu_sm_89,nvidia_gpu_sm_90";
    for (line, kept) in [("--device nvidia_gpu_sm_89", "sm_86"), ("--device nvidia_gpu_sm_120", "")]
    {
        scratch.fatlink().words("shrink a.out -o small").words(line).succeeds();
        assert_eq!(offered(&scratch, "small")["One"], [kept]);
    }
    scratch.fatlink().words("check a.out --runtime sycl --native --device").arg(devices).succeeds();
}

#[test]
fn amd_targets_share_one_bundle_that_the_stock_bundler_reads() {
    let (scratch, flags) =
        (Scratch::default(), "-fsycl-targets=amd_gpu_gfx1100,amd_gpu_gfx90a -nogpulib");
    compile_kernels(&scratch, "k", flags, &[("One", "*p = 1;")]);
    link(&scratch, flags).words("-shared k.o").succeeds();
    assert_eq!(offered(&scratch, "a.out")["One"], ["gfx1100 gfx90a"]);
    let bytes = scratch.read("a.out");
    scratch.write("k.bundle", Binary::read(&bytes).unwrap().images[0].stored);
    let mut bundler = scratch.stock("clang-offload-bundler");
    bundler.words("-type=o -unbundle -input=k.bundle -output=k.hsaco");
    bundler.arg("-targets=hipv4-amdgcn-amd-amdhsa--gfx90a").succeeds();
    let symbols = scratch.command("readelf").words("-sW k.hsaco").succeeds().stdout;
    assert!(symbols.contains("_ZTS3One.kd") && !symbols.contains("num_vgpr"), "{symbols}");
    assert!(scratch.read("k.bundle").len() < 2 * scratch.read("k.hsaco").len() + 2048);

    link(&scratch, flags).words("-fsycl-link -fPIC k.o -o both.o").succeeds();
    scratch.fatlink().words("prune both.o -o one.o --targets amd_gpu_gfx90a").succeeds();
    assert_eq!(offered(&scratch, "one.o")["One"], ["gfx90a"]);
}

#[test]
fn a_kernel_that_differs_between_targets_holds_back_no_other() {
    let scratch = Scratch::default();
    let before = "#if __SYCL_CUDA_ARCH__ == 900
        #define ON_90(code) code
        [[sycl::device_has(sycl::aspect::fp16)]]
        #else
        #define ON_90(code) (void)p
        #endif
        void mark(int *p) { *p = 5; }
        struct Big { int values[1200]; }; class Wide;
        void run(Big big, int *p) { launch<Wide>([=] { *p = big.values[*p]; }); }";
    let kernels = [("Plain", "*p = 1;"), ("Needy", "mark(p);"), ("Idle", "ON_90(*p = 2);")];
    write_kernels(&scratch, "k", before, &kernels);
    scratch.icpx().words("-c -fPIC k.cpp").words(&nvidia("60,75,90")).succeeds();
    link(&scratch, &nvidia("90,75,60")).words("-shared k.o").succeeds();
    let offered = offered(&scratch, "a.out");
    assert_eq!([&offered["Plain"], &offered["Needy"]], [&["sm_60 sm_75 sm_90"]; 2]);
    // Only there does it take an argument. The runtime goes on taking the last target's code.
    assert_eq!(offered["Idle"], ["sm_90", "sm_60 sm_75"]);
    // Its arguments are too big for the last target, whose placeholder must not hide the others.
    assert_eq!(offered["Wide"], ["sm_75 sm_90"]);

    scratch.icpx_with_fatlink().words(&nvidia("75,60")).words("-shared k.o -o shimmed").succeeds();
    assert_eq!(self::offered(&scratch, "shimmed")["Wide"], ["sm_75"]);
}
