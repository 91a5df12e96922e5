//! Lists of Intel GPUs, and the code that each gets.

use std::collections::BTreeMap;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, case};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::{compile_kernels, link, misses};

const GPU: &str = "-fsycl-targets=spir64_gen";

/// Each kernel's machine code, by the archive's member and the kernel.
fn machine_code(scratch: &Scratch, file: &str) -> BTreeMap<String, Vec<u8>> {
    let (bytes, mut found) = (scratch.read(file), BTreeMap::new());
    for image in Binary::read(&bytes).unwrap().images {
        let code = image.code().unwrap();
        let members = ArchiveFile::parse(&*code).unwrap().members().map(Result::unwrap);
        for member in members.filter(|member| member.name().starts_with(b"64.")) {
            let binary = object::File::parse(member.data(&*code).unwrap()).unwrap();
            for section in binary.sections().filter(|it| it.name().unwrap().starts_with(".text._Z"))
            {
                let name = format!("{} {}", member.name().escape_ascii(), section.name().unwrap());
                found.insert(name, section.data().unwrap().to_vec());
            }
        }
    }
    found
}

#[test]
fn with_the_stock_groups_each_kernel_has_the_stock_machine_code() {
    let scratch = Scratch::default();
    let object = Dpcpp::default()
        .compile(&case("link/quantized.cpp"), &format!("-c -fPIC -DKERNELS=4 {GPU}"));
    for (mut command, output) in [(scratch.link(""), "ours"), (scratch.icpx(), "stock")] {
        command.args([GPU, "-shared", "-Xs", "-device pvc,bmg-g21", "-o", output]);
        command.arg(&object).arg("-fsycl-device-code-split=per_source").succeeds();
    }
    let [ours, stock] = ["ours", "stock"].map(|file| machine_code(&scratch, file));
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(stock.keys()));
    assert_eq!(ours.len(), 2 * 4);
    for (name, code) in &ours {
        // The compiler embeds a hash of its input, in two instructions.
        let differing = code.iter().zip(&stock[name]).filter(|(a, b)| a != b).count();
        assert!(code.len() == stock[name].len() && differing <= 8, "{name}: {differing}");
    }
}

#[test]
fn each_device_is_compiled_once_and_cached_apart() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", GPU, &[("One", "*p = 1;")]);
    let runs_for = |devices: &str| {
        let before = misses(&scratch);
        link(&scratch, GPU)
            .args(["-shared", "k.o", "-Xs", &format!("-device {devices}")])
            .succeeds();
        (misses(&scratch) - before, machine_code(&scratch, "a.out").len())
    };
    // One of the runs is the translation to SPIR-V.
    assert_eq!(runs_for("bmg-g21,acm-g10"), (3, 2));
    assert_eq!(runs_for("bmg-g21,acm-g10,lnl-m"), (1, 3));
    assert_eq!(runs_for("20.1.0,bmg-g21-a0,acm-g10,dg2-g10"), (0, 2));
    assert_eq!(runs_for("acm-g10:acm-g12"), (4, 5));
}
