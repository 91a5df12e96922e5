//! Wheels, made and judged by Python's own `zipfile` and by pip.

use fatlink_tests::{Run, Scratch};

use crate::*;

const WHEEL: &str = "demo-1.0-py3-none-any.whl";
const LIBRARY: &str = "demo/lib, \"é\".so";

fn tool(scratch: &Scratch, line: &str) -> String {
    scratch.command("python3").arg(fixture("shrink/wheel.py")).words(line).succeeds().stdout
}

fn with_wheel() -> Scratch {
    let scratch = with_images();
    scratch.write_demo_package();
    scratch.write("tree/demo-1.0.dist-info/RECORD.jws", "{}");
    let link = |flags, name: &str| {
        scratch.command("cc").words(flags).arg("-o").arg(format!("tree/{name}")).succeeds()
    };
    link("-shared listener.o images.o", LIBRARY);
    link("-shared listener.o", "demo/host.so");
    link("-shared listener.o images.o -Wl,--emit-relocs", "demo/odd.so");
    tool(&scratch, &format!("pack tree {WHEEL}"));
    scratch
}

#[test]
fn a_wheel_comes_out_installable_and_the_same_each_time() {
    let scratch = with_wheel();
    let ran = shrink(&scratch, &format!("{WHEEL} -o out/ --json {RELEASE}")).succeeds();
    assert_says(&ran.stderr, "demo/odd.so: it stays as it is: cannot be edited safely");
    assert_says(&ran.stderr, "RECORD.jws is left out");
    assert_eq!(ran.json()["members"][0]["name"], LIBRARY);

    let [before, after] =
        ["", "out/"].map(|folder| tool(&scratch, &format!("check {folder}{WHEEL}")));
    assert!(before.lines().filter(|line| !line.contains(".jws")).eq(after.lines()), "{after}");
    let mut pip = scratch.command("python3");
    pip.words("-m pip install --quiet --no-index --no-deps --target site")
        .arg(format!("out/{WHEEL}"))
        .succeeds();
    let [old, new] = ["tree", "site"].map(|folder| format!("{folder}/{LIBRARY}"));
    assert!(
        size(&scratch, &new) * 3 < size(&scratch, &old)
            && codes(&scratch, &new) == codes(&scratch, &old)
    );
    let mut python = scratch.command("python3");
    python.args(["-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", &new]);
    assert_eq!(python.succeeds().stdout.matches("format=4").count(), 4);

    let ran = shrink(&scratch, &format!("{WHEEL} -o other.whl -j 1 {RELEASE}")).succeeds();
    assert_says(&ran.stderr, "pip will refuse the name other.whl");
    assert!(scratch.read("other.whl") == scratch.read(format!("out/{WHEEL}")));
}

#[test]
fn a_row_of_record_is_updated_however_it_spells_its_path() {
    let scratch = with_wheel();
    for prefix in ["./", "demo//../"] {
        tool(&scratch, &format!("pack tree {WHEEL} {prefix}"));
        shrink(&scratch, &format!("{WHEEL} -o out/ {RELEASE}")).succeeds();
        assert!(scratch.read(WHEEL) != scratch.read(format!("out/{WHEEL}")));
        tool(&scratch, &format!("check out/{WHEEL} {prefix}"));
    }
}

#[test]
fn small_images_stay_open_to_the_zip_and_a_larger_download_is_told() {
    let scratch = with_wheel();
    // Only another image repeats an image's letters, as with one kernel for many types.
    let mut noise = [0; 3000];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    let mut table = "[Code]\n".to_owned();
    for number in 0..100 {
        let letters = noise.iter().map(|byte| b'a' + byte % 26);
        let mut code: Vec<_> = letters.chain(prose(&number.to_string(), 3000)).collect();
        code.splice(..0, vec![b'0' + number; 40 + usize::from(number)]);
        scratch.write(format!("image{number}"), code);
        table += &format!("image{number}\n");
    }
    scratch.write("many", table);
    scratch.fatlink().words("wrap -o many.o -kind=sycl -batch -target=spir64 many").succeeds();
    let library = format!("tree/{LIBRARY}");
    scratch.command("cc").words("-shared listener.o many.o -o").arg(&library).succeeds();
    tool(&scratch, &format!("pack tree {WHEEL}"));
    let said = shrink(&scratch, &format!("{WHEEL} -o out/ {RELEASE}")).succeeds().stderr;
    assert_says(&said, "smaller, but its download grows from");
    let said = shrink(&scratch, &format!("{WHEEL} --dry-run --no-compress")).succeeds().stderr;
    assert!(!said.contains("download"), "{said}");

    shrink(&scratch, RELEASE).args([&library, "-o", &library]).succeeds();
    tool(&scratch, "pack tree zipped-later.whl");
    let sizes = [&format!("out/{WHEEL}"), "zipped-later.whl"].map(|it| size(&scratch, it));
    assert!(sizes[0] * 3 < sizes[1] * 2, "{sizes:?}");
}

#[test]
fn a_damaged_wheel_is_refused() {
    let scratch = with_wheel();
    let mut bytes = scratch.read(WHEEL);
    scratch.write("cut.whl", &bytes[..bytes.len() / 2]);
    assert_says(
        &shrink(&scratch, "cut.whl -o out/").exits(1).stderr,
        "cut.whl: the wheel is damaged",
    );
    let middle = bytes.len() / 3;
    bytes[middle] ^= 0xff;
    scratch.write("flipped.whl", bytes);
    assert_says(&shrink(&scratch, "flipped.whl -o out/").exits(1).stderr, "flipped.whl: in demo/");
    assert_eq!(std::fs::read_dir(scratch.path("out")).unwrap().count(), 0);
}
