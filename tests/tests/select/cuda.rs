//! Loading through CUDA: against a stand-in for the driver, and on a real GPU.

use std::path::Path;
use std::process::Command;

use fatlink_image_format::{ByteArray, PropertyValue, names};
use fatlink_tests::{Ran, Run, Scratch, toolchain_part};

use crate::made_up::{self, KERNEL, MadeUp, fatbin, nvidia};
use crate::support::*;

struct Machine(Scratch);

impl Machine {
    /// Has one GPU of compute capability 9.0, and one program.
    fn new(source: &Path) -> Self {
        let scratch = Scratch::default();
        let mut cc = scratch.command("cc");
        cc.words("-shared -fPIC -Wall -Werror -o libcuda.so.1").arg(fixture("stand_in_cuda.c"));
        cc.arg("-I").arg(toolchain_part("cuda").join("sdk/include")).succeeds();
        c_program(&scratch, "program", &[source], "");
        Self(scratch)
    }

    fn program(&self, argument: &str) -> Command {
        let mut program = self.0.program("program");
        program.arg(argument).env("LD_LIBRARY_PATH", self.0.root()).env("OCL_ICD_VENDORS", "none");
        program
    }

    fn load(&self, images: &[MadeUp], variables: &[(&str, &str)]) -> Ran {
        self.0.write("images.o", made_up::object(images));
        self.program("images.o").envs(variables.iter().copied()).ran()
    }
}

#[test]
fn the_driver_is_handed_only_the_chosen_member() {
    let machine = Machine::new(&example("cuda/time_load.c"));
    let calls =
        |images: &[MadeUp], variables: &[(&str, &str)]| machine.load(images, variables).stderr;
    assert_eq!(calls(&[nvidia("86"), nvidia("90")], &[]), "load sm_90\n");
    assert_eq!(calls(&[fatbin("sm_80 compute_80 sm_90 compute_90")], &[]), "load sm_90\n");

    let compiled = "compile compute_86\nload compiled\n";
    assert_eq!(calls(&[nvidia("86")], &[]), compiled);
    assert_eq!(calls(&[nvidia("86")], &[]), "load compiled\n");
    assert_eq!(calls(&[nvidia("86")], &[("STAND_IN_VERSION", "13010")]), compiled);

    let refusing = [("STAND_IN_REFUSES", "sm_90")];
    assert_eq!(
        calls(&[nvidia("90")], &refusing),
        "load sm_90\ncompile compute_90\nload compiled\n"
    );
    let refused = calls(&[fatbin("sm_90")], &refusing);
    assert!(
        refused.contains("refused by the driver: cuModuleLoadData failed with 209"),
        "{refused}"
    );

    let too_old = calls(&[nvidia("86")], &[("STAND_IN_VERSION", "12060")]);
    assert!(too_old.ends_with("holds PTX 8.7, which needs a newer driver\n"), "{too_old}");
}

#[test]
fn an_image_that_the_driver_refused_is_a_no_in_every_query() {
    let machine = Machine::new(&fixture("after_load.c"));
    let images =
        [fatbin("sm_90").kernels(&[KERNEL, "other"]), fatbin("compute_80").kernels(&["other"])];
    machine.0.write("images.o", made_up::object(&images));
    let calls = machine.program("refusal").env("STAND_IN_REFUSES", "sm_90").succeeds().stderr;
    assert_eq!(calls, "load sm_90\ncompile compute_80\nload compiled\n");
}

#[test]
fn a_program_outlives_its_library_and_is_not_reused_with_other_imports() {
    let machine = Machine::new(&fixture("after_load.c"));
    let with_f = |code, set| fatbin(code).with(set, "f", PropertyValue::U32(1));
    let mask = PropertyValue::Bytes(ByteArray::from_bits(&[false, true]));
    let kernel = with_f("compute_90", names::IMPORTED_SYMBOLS);
    for (name, image) in [
        ("libkernel.so", kernel.with(names::KERNEL_PARAM_OPT, KERNEL, mask)),
        ("libold.so", with_f("compute_80", names::EXPORTED_SYMBOLS).kernels(&["f"])),
        ("libnew.so", with_f("compute_86", names::EXPORTED_SYMBOLS).kernels(&["f"])),
    ] {
        machine.0.write("images.o", made_up::object(&[image]));
        c_program(&machine.0, name, &[], "-shared images.o");
    }
    let linked = |with| format!("compile compute_90\ncompile compute_{with}\nload compiled\n");
    assert_eq!(machine.program("reloading").succeeds().stderr, linked(80) + &linked(86));
}

#[test]
#[ignore = "needs a GPU"]
fn sycl_kernels_run_on_a_gpu_of_capability_9_0() {
    let scratch = Scratch::default();
    let toolchain = toolchain_part("cuda").join("..");
    scratch
        .command(example("cuda/check"))
        .words("build kit")
        .env("FATLINK_TOOLCHAIN", toolchain)
        .succeeds();
    print!("{}", scratch.program("kit/check").arg("run").succeeds().stdout);
}
