//! Different code under one kernel name.

use fatlink_tests::{Run, Scratch};

use crate::{assert_says, link, write_kernels};

#[derive(Debug, PartialEq)]
enum Ending {
    Links,
    FailsIfStrict,
    Fails,
}

/// How a link of two objects ends, each from a source text and flags.
fn ending(objects: [(&str, &str); 2]) -> Ending {
    let scratch = Scratch::default();
    for (name, (text, flags)) in ["one", "two"].into_iter().zip(objects) {
        write_kernels(&scratch, name, &format!("class Fill;\n{text}").replace("OWN", name), &[]);
        scratch.icpx().words(&format!("-c -fPIC {flags} {name}.cpp")).succeeds();
    }
    let plain = link(&scratch, "-shared one.o two.o").ran();
    let strict = scratch.link("--strict").words("-shared one.o two.o").ran();
    let bundle = scratch.fatlink().words("bundle one.o two.o --targets spir64 -o device.o").ran();
    assert_eq!(bundle.status, plain.status);
    if strict.status == Some(0) {
        assert_eq!(plain.stderr, "");
        return Ending::Links;
    }
    assert_says(
        &plain.stderr,
        &["Fill has different code in one.o and in two.o", "different names"],
    );
    if plain.status == Some(0) { Ending::FailsIfStrict } else { Ending::Fails }
}

fn kernel(body: &str) -> String {
    format!("void OWN(int *p, int *q) {{ launch<Fill>([=] {{ {body} }}); }}")
}

#[test]
fn two_kernels_of_one_name_fail_the_link() {
    let (first, second) = (kernel("*p = 1;"), kernel("*p = 2;"));
    for flags in ["-O2", "-O0 -g"] {
        assert_eq!(ending([(&first, flags), (&second, flags)]), Ending::Fails, "{flags}");
    }
    assert_eq!(ending([(&first, "-O2"), (&kernel("*p = *q;"), "-O0")]), Ending::Fails);
    assert_eq!(ending([(&first, "-O2"), (&second, "-O0")]), Ending::FailsIfStrict);
}

#[test]
fn two_builds_of_one_kernel_link() {
    let header = |name: &str| {
        format!(
            "__attribute__((sycl_device)) int step(int);
             inline void fill(int *p) {{ launch<{name}>([=] {{ *p = step(*p) * 3 + p[1]; }}); }}
             void OWN(int *p) {{ fill(p); }}"
        )
    };
    let with_step = |header: &str| format!("{header} int step(int x) {{ return x + 1; }}");
    let (global, local) = (header("Fill"), header("class Local"));
    assert_eq!(ending([(&local, "-O0"), (&with_step(&local), "-O2")]), Ending::Links);
    // Only where `step` is defined can it be inlined.
    assert_eq!(ending([(&local, "-O2"), (&with_step(&local), "-O2")]), Ending::Links);
    assert_eq!(ending([(&global, "-O2"), (&with_step(&global), "-O2")]), Ending::FailsIfStrict);
    assert_eq!(ending([(&global, "-O0"), (&with_step(&global), "-O2")]), Ending::FailsIfStrict);
    let alone = global.replace("step(*p)", "*p");
    assert_eq!(ending([(&alone, "-O2"), (&alone, "-O2 -fwrapv")]), Ending::Links);
}
