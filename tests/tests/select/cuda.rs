//! Loading through CUDA: against a stand-in for the driver, and on a real GPU.

use fatlink_tests::{Ran, Run, Scratch, toolchain_part};

use crate::made_up::{self, MadeUp, fatbin, nvidia};
use crate::support::*;

struct Machine(Scratch);

impl Machine {
    /// Has one GPU of compute capability 9.0.
    fn new() -> Self {
        let scratch = Scratch::default();
        let mut cc = scratch.command("cc");
        cc.words("-shared -fPIC -Wall -Werror -o libcuda.so.1").arg(fixture("stand_in_cuda.c"));
        cc.arg("-I").arg(toolchain_part("cuda").join("sdk/include")).succeeds();
        c_program(&scratch, "load", &[&example("cuda/time_load.c")], "");
        Self(scratch)
    }

    fn load(&self, images: &[MadeUp], variables: &[(&str, &str)]) -> Ran {
        self.0.write("images.o", made_up::object(images));
        let mut load = self.0.program("load");
        load.arg("images.o").env("LD_LIBRARY_PATH", self.0.root()).env("OCL_ICD_VENDORS", "none");
        load.envs(variables.iter().copied()).ran()
    }
}

#[test]
fn the_driver_is_handed_only_the_chosen_member() {
    let machine = Machine::new();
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
