//! Level Zero, through the real loader and its validation layer, with a test driver for what Intel's
//! cannot be made to show: an NPU, a refusal, the values of constants, and builds that overlap.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use fatlink_image_format::{PropertyValue, names};
use fatlink_tests::{Ran, Run, Scratch, fatlink_binary, toolchain_part};

use crate::made_up::{self, MadeUp, intel, spirv, with_code};
use crate::support::*;

fn level_zero(path: &str) -> PathBuf {
    toolchain_part("level-zero").join("files/usr").join(path)
}

/// C for functions that do nothing but succeed, unless another file defines them.
fn empty_functions<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let define = |name| format!("__attribute__((weak)) int {name}(void) {{ return 0; }}\n");
    BTreeSet::from_iter(names).into_iter().map(define).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric())
}

/// Holds `driver/libze_test.so` and `program`.
fn parts() -> &'static Path {
    static PARTS: OnceLock<PathBuf> = OnceLock::new();
    PARTS.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("level-zero");
        let (scratch, include) =
            (Scratch::default(), format!("-I{}", level_zero("include").display()));
        let library = |source, empty: String, name: &str| {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            scratch.write("empty.c", empty);
            let mut cc = scratch.command("cc");
            cc.words("-shared -fPIC -Wall -Werror empty.c").arg(fixture(source)).arg(&include);
            cc.arg("-o").arg(folder.join(name)).succeeds();
        };
        // The loader wants every table of functions.
        let header = |it| fs::read_to_string(level_zero(&format!("include/level_zero/{it}_ddi.h")));
        let headers = ["ze", "zes", "zet", "zer"].map(|it| header(it).unwrap()).concat();
        let tables =
            words(&headers).filter(|it| it.starts_with("ze") && it.ends_with("ProcAddrTable"));
        library("level_zero_driver.c", empty_functions(tables), "driver/libze_test.so");

        let loader = level_zero("lib/x86_64-linux-gnu/libze_loader.so.1");
        let (program, flags) =
            (folder.join("program"), format!("{include} -Wl,--allow-shlib-undefined"));
        c_program(
            &scratch,
            program.to_str().unwrap(),
            &[&fixture("level_zero.c"), &loader],
            &flags,
        );
        folder
    })
}

#[derive(Default)]
struct Machine(Scratch);

impl Machine {
    /// The loader needs a newer C library than the system may have, so it brings its own.
    fn command(&self, program: &Path) -> Command {
        let libraries = level_zero("lib/x86_64-linux-gnu");
        let mut command = self.0.command(libraries.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(libraries).arg(program);
        command.env("ZE_ENABLE_ALT_DRIVERS", parts().join("driver/libze_test.so"));
        command.env("OCL_ICD_VENDORS", "none").env("CUDA_VISIBLE_DEVICES", "");
        for check in ["VALIDATION_LAYER", "PARAMETER_VALIDATION", "HANDLE_LIFETIME"] {
            command.env(format!("ZE_ENABLE_{check}"), "1");
        }
        command
    }

    fn program(&self, images: &[MadeUp], task: &str) -> Command {
        self.0.write("images.o", made_up::object(images));
        let mut program = self.command(&parts().join("program"));
        program.arg(task);
        program
    }

    /// What the driver was asked.
    fn load(&self, images: &[MadeUp], task: &str) -> String {
        self.program(images, task).succeeds().stderr
    }
}

/// SPIR-V that has the specialization ids `in_code`, and declares constants with the ids `declared`.
fn with_constants(prefix: &str, declared: &[u32], in_code: &[u32]) -> MadeUp {
    let decorations = in_code.iter().flat_map(|&id| [4 << 16 | 71, 9, 1, id]);
    let words = [0x0723_0203, 0x0001_0400, 0, 10, 0].into_iter().chain(decorations);
    let image = with_code("spir64", words.flat_map(u32::to_le_bytes).collect());
    let defaults = PropertyValue::u32s(declared.iter().map(|_| 0));
    declared.iter().fold(
        image.with(names::SPEC_CONSTANT_DEFAULTS, "all", defaults),
        |image, &id| {
            image.with(
                names::SPEC_CONSTANTS,
                &format!("{prefix}{id}"),
                PropertyValue::u32s([id, 0, 4]),
            )
        },
    )
}

fn importing(image: MadeUp) -> MadeUp {
    image.with(names::IMPORTED_SYMBOLS, "f", PropertyValue::U32(1))
}

fn exporting(image: MadeUp) -> MadeUp {
    image.kernels(&["f"]).with(names::EXPORTED_SYMBOLS, "f", PropertyValue::U32(1))
}

#[test]
fn the_probe_reads_each_gpu_and_no_other_device() {
    let machine = Machine::default();
    let yaml = machine.command(fatlink_binary()).words("devices --probe").succeeds().stdout;
    let mut table = fatlink_device_config::DeviceConfig::builtin();
    table.layer("probed.yaml", yaml.as_bytes()).unwrap();
    assert_eq!(yaml.matches("Level Zero driver 0x1030001").count(), 2, "{yaml}");
    for (name, has_fp64) in [("intel_gpu_bmg_g21", true), ("intel_gpu_acm_g10", false)] {
        let gpu = table.get(name).unwrap();
        let has = |name| gpu.aspects.has(fatlink_image_format::AspectId::named(name).unwrap());
        let aspects = ["fp64", "fp16", "usm_device_allocations", "usm_system_allocations"];
        assert_eq!(aspects.map(has), [has_fp64, true, true, false].map(Some));
        assert_eq!((gpu.max_work_group_size, gpu.max_argument_bytes), (Some(1000), Some(2040)));
        assert_eq!(gpu.max_work_item_sizes, Some([900, 800, 700]));
        assert_eq!(gpu.sub_group_sizes, Some(vec![16, 32]));
    }
}

#[test]
fn a_program_is_loaded_into_the_callers_context() {
    assert_eq!(Machine::default().load(&[intel("bmg_g21")], "context"), "Battlemage: binary\n");
}

#[test]
fn a_refusal_gives_the_drivers_log_and_the_next_image_is_tried() {
    let machine = Machine::default();
    let refusing = |images: &[MadeUp]| -> Ran {
        let mut program = machine.program(images, "first");
        // This check does not learn the handle of a failed build's log, and so withholds the log.
        program.env_remove("ZE_ENABLE_HANDLE_LIFETIME").env("REFUSE_BINARIES", "1").ran()
    };
    assert_eq!(
        refusing(&[intel("bmg_g21"), spirv()]).stderr,
        "Battlemage: binary\nBattlemage: spirv[]\n"
    );
    let message = refusing(&[intel("bmg_g21")]).stdout;
    assert!(message.ends_with("MODULE_BUILD_FAILURE): the test driver objects\n"), "{message}");
}

#[test]
fn imports_are_linked_and_constants_reach_only_modules_that_have_them() {
    let machine = Machine::default();
    let native = [importing(intel("bmg_g21")), exporting(intel("bmg_g21"))];
    assert_eq!(machine.load(&native, "first"), "Battlemage: binary\nBattlemage: binary\nlink 2\n");

    let main = || with_constants("a", &[0, 1], &[1]);
    assert_eq!(machine.load(&[main()], "first"), "Battlemage: spirv[] 1=7\n");
    let linked = [importing(main()), exporting(spirv())];
    assert_eq!(machine.load(&linked, "first"), "Battlemage: spirv[] 1=7 spirv[]\n");

    let clashing = [importing(main()), exporting(with_constants("b", &[], &[1]))];
    let message = machine.program(&clashing, "first").exits(1).stdout;
    assert!(message.contains("use specialization id 1 for different values"), "{message}");
}

#[test]
fn two_devices_compile_one_image_at_once() {
    Machine::default().program(&[spirv()], "both").env("MEET", "1").succeeds();
}

#[test]
fn a_child_does_not_wait_for_a_build_of_its_parent() {
    Machine::default().program(&[spirv()], "fork").env("MEET", "1").succeeds();
}
