//! Coverage-guided fuzzing of the parser that `FATLINK_FUZZ_TARGET` names; see `scripts/fuzz`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FATLINK_FUZZ_TARGET").expect("FATLINK_FUZZ_TARGET is set");
    fatlink_fuzz::target(&name).expect("a known target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
