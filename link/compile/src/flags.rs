//! What the flags of the command and of its jobs allow.

use std::ffi::{OsStr, OsString};

use fatlink_device_link::driver::Job;

/// What follows these is a user's macro, path or warning, which may hold any word.
const WITH_USERS_TEXT: [&str; 10] =
    ["-D", "-U", "-I", "-L", "-B", "-W", "-MF", "-MT", "-isystem", "-iquote"];
/// A flag with one of these in its name makes the driver or a pass write a file or a report of its
/// own, or makes a pass depend on more than its preprocessed text.
const SIDE_EFFECTS: &str = "
    -MJ -fmodule -load analyze cdb coverage-data coverage-notes debug-info-macro dump footer-path
    header-include pch plugin print record-file report reproducer save serialize-diag split-dwarf
    stack-usage stats trace";
const VERBOSE: [&str; 4] = ["-v", "--verbose", "-H", "-time"];

/// The flags of a device pass that take the next word as their value, whatever that looks like.
const TAKE_A_VALUE: [&str; 4] = ["-aux-target-feature", "-MT", "-D", "-U"];
/// The starts of flags that only the preprocessor, the diagnostics or the names of files depend on.
const PASSIVE: &str = "
    -D -U -I -W -M -include -imacros -isys -iquote -idirafter -internal- -cxx-isystem -c-isystem -nostd
    -nobuiltininc -pedantic -fdiagnostics- -fno-diagnostics- -fmessage-length -fmacro- -ferror-
    -fdebug-compilation-dir -fdebug-prefix-map -fcoverage- -ftemplate-";
/// With these, each of Intel's triples has given the same output. A name stands for all its values.
const SAME_FOR_EVERY_TRIPLE: &str = "
    --offload-new-driver -O0 -O1 -O2 -O3 -Ofast -Os -aux-target-cpu -aux-target-feature -aux-triple
    -cc1 -clear-ast-before-backend -complex-range -debug-info-kind -debugger-tuning -dependency-file
    -disable-free -disable-hir-generate-mkl-call -disable-llvm-verifier -discard-value-names
    -dwarf-debug-flags -dwarf-version -emit-llvm-bc -emit-llvm-uselists -faltmathlib -fapprox-func
    -fbracket-depth -fclang-abi-compat -fcolor-diagnostics -fconstexpr-depth -fconstexpr-steps
    -fcxx-exceptions -fdata-sections -fdeclare-spirv-builtins -fdenormal-fp-math -fdeprecated-macro
    -fenable-sycl-dae -fexceptions -ffast-math -ffine-grained-bitfield-accesses -ffinite-math-only
    -ffp-contract -ffunction-sections -fgnuc-version -fgpu-rdc -fhalf-no-semantic-interposition
    -fheinous-gnu-extensions -fintel-advanced-optim -fintel-compatibility
    -fintel-compatibility-disable -fintel-libimf-allowed -fintel-libirc-allowed -fmath-errno
    -fno-builtin -fno-delete-null-pointer-checks -fno-implicit-modules -fno-offload-fp32-prec-div
    -fno-offload-fp32-prec-sqrt -fno-offload-use-alloca-addrspace-for-srets -fno-plt
    -fno-rounding-math -fno-rtti -fno-signed-zeros -fno-sycl-early-optimizations
    -fno-sycl-force-inline-kernel-lambda -fno-sycl-id-queries-fit-in-int -freciprocal-math
    -fsized-deallocation -fskip-odr-check-in-gmf -fsycl-allow-func-ptr -fsycl-default-sub-group-size
    -fsycl-disable-range-rounding -fsycl-id-queries-fit-in-int -fsycl-instrument-device-code
    -fsycl-int-footer -fsycl-int-header -fsycl-is-device -fsycl-range-rounding -fsycl-unique-prefix
    -fsycl-use-main-file-name -full-main-file-name -funroll-loops -funsafe-math-optimizations
    -fveclib -fvisibility -fvisibility-inlines-hidden -fwrapv -fwrapv-pointer
    -intel-abi-compatible -main-file-name
    -mconstructor-aliases -menable-no-infs -menable-no-nans -mframe-pointer -mllvm -mreassociate
    -mrelocation-model -o -pic-is-pie -pic-level -pthread -relaxed-aliasing -resource-dir
    -stack-protector -std -sycl-opt -sycl-std -sys-header-deps -triple -vectorize-loops
    -vectorize-slp -w -x";

/// The first flag that only the driver's own order of work gets right.
pub fn with_side_effect(job: &Job) -> Option<&str> {
    names(&job.arguments).find(|name| {
        !WITH_USERS_TEXT.iter().any(|start| name.starts_with(start))
            && (VERBOSE.contains(name)
                || SIDE_EFFECTS.split_whitespace().any(|part| name.contains(part)))
    })
}

/// The first flag of a device pass that might do different things for different triples.
pub fn untried_across_triples(job: &Job) -> Option<&str> {
    names(&job.arguments).find(|name| {
        !PASSIVE.split_whitespace().any(|start| name.starts_with(start))
            && !SAME_FOR_EVERY_TRIPLE.split_whitespace().any(|tried| tried == *name)
    })
}

/// Each flag up to its `=`.
fn names(words: &[OsString]) -> impl Iterator<Item = &str> {
    let previous = [OsStr::new("")].into_iter().chain(words.iter().map(OsString::as_os_str));
    let is_value = |previous: &OsStr| TAKE_A_VALUE.iter().any(|flag| previous == *flag);
    let flags = words.iter().zip(previous).filter(move |(_, previous)| !is_value(previous));
    flags.filter_map(|(word, _)| {
        let name = word.as_encoded_bytes().split(|&byte| byte == b'=').next()?;
        name.utf8_chunks().next().map(|chunk| chunk.valid()).filter(|name| name.starts_with('-'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(line: &str) -> Job {
        Job::from_words(["clang"].into_iter().chain(line.split(' ')).map(OsString::from)).unwrap()
    }

    #[test]
    fn flags_are_judged_by_their_names_and_not_by_the_users_text() {
        let plain = job("-DTRACE=print -I/save -MT -v -o report.o -fdebug-prefix-map=/dump=. -O2");
        assert_eq!((with_side_effect(&plain), untried_across_triples(&plain)), (None, None));
        for flag in ["-ftime-trace", "-opt-record-file", "-load", "-include-pch", "-v", "-MJ"] {
            assert_eq!(with_side_effect(&job(&format!("-O2 {flag} x"))), Some(flag));
        }
        let sanitized = job("-aux-target-feature -avx -fsanitize=address");
        assert_eq!(untried_across_triples(&sanitized), Some("-fsanitize"));
    }
}
