//! Which files share a process, and what else in a file can be mistaken for its kernels.

use fatlink_tests::{Run, Scratch};

use crate::support::*;

/// `launch.o`, whose host code looks as that of a launch of `kernel` does.
fn launch(scratch: &Scratch, kernel: &str) {
    let call = format!(
        "void _ZN4sycl3_V13runEv(const char *); void launch(void) {{ _ZN4sycl3_V13runEv(\"{kernel}\"); }}"
    );
    scratch.write("launch.c", call);
    scratch.command("cc").words("-c -fPIC launch.c").succeeds();
}

fn link(scratch: &Scratch, output: &str, inputs: &str) {
    std::fs::create_dir_all(scratch.path(output).parent().unwrap()).unwrap();
    scratch.command("cc").words(&format!("-o {output} {inputs}")).succeeds();
}

#[test]
fn a_file_that_cannot_share_the_process_supplies_no_kernel() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    wrapped(&scratch, "images", &[("spir64", ("k.spv", "_ZTS4Kept", plain()))]);
    launch(&scratch, "_ZTS4Kept");
    for (folder, holder, launcher, is_lost) in [
        ("together", "a.so", "b.so", false),
        ("pythons", "m.cpython-312-x86_64-linux-gnu.so", "m.cpython-311-x86_64-linux-gnu.so", true),
        ("one-python", "m.cpython-312-x86_64-linux-gnu.so", "b.so", false),
        ("wheels", "a/m.so", "b/m.so", false),
    ] {
        link(&scratch, &format!("{folder}/{holder}"), "-shared images.o");
        link(&scratch, &format!("{folder}/{launcher}"), "-shared launch.o");
        let expected = if is_lost { &["no-image _ZTS4Kept"][..] } else { &[] };
        assert_eq!(findings(&scratch, folder), expected, "{folder}");
    }
    std::fs::create_dir(scratch.path("dist")).unwrap();
    wheel(&scratch, "dist/a.whl", "wheels/a");
    wheel(&scratch, "dist/b.whl", "wheels/b");
    assert_eq!(findings(&scratch, "dist --device B580"), ["no-image _ZTS4Kept"]);
    assert_eq!(findings(&scratch, "dist/b.whl wheels/a"), ["no-image _ZTS4Kept"]);
    // Whoever names a library beside a wheel means that it will be there.
    assert_eq!(findings(&scratch, "dist/b.whl wheels/a/m.so"), NONE);
}

#[test]
fn kernels_of_one_name_clash_wherever_one_process_holds_both() {
    let scratch = Scratch::default();
    scratch.write(
        "main.c",
        "int main() {} void __sycl_register_lib() {} void __sycl_unregister_lib() {}",
    );
    for (stem, flags) in [("one", ""), ("two", "-DVALUE=2")] {
        spirv(&scratch, stem, flags);
        wrapped(&scratch, stem, &[("spir64", (&format!("{stem}.spv"), "small shared", plain()))]);
        link(&scratch, &format!("programs/{stem}"), &format!("main.c {stem}.o"));
    }
    link(&scratch, "both.so", "-shared one.o two.o");
    assert_eq!(findings(&scratch, "both.so"), ["clash shared"]);
    scratch.write("again.o", scratch.read("one.o"));
    link(&scratch, "twice.so", "-shared one.o again.o");
    assert_eq!(findings(&scratch, "twice.so"), NONE);
    assert_eq!(findings(&scratch, "programs"), NONE);

    for major in [7, 8] {
        link(
            &scratch,
            &format!("libsycl.so.{major}"),
            &format!("-shared main.c -Wl,-soname,libsycl.so.{major}"),
        );
    }
    for (name, inputs) in
        [("a", "one.o libsycl.so.7"), ("b", "two.o libsycl.so.8"), ("c", "two.o libsycl.so.7")]
    {
        link(&scratch, &format!("{name}.so"), &format!("-shared -Wl,--no-as-needed {inputs}"));
    }
    assert_eq!(findings(&scratch, "a.so b.so"), NONE);
    assert_eq!(findings(&scratch, "a.so c.so"), ["clash shared"]);
}

#[test]
fn a_name_that_runs_on_from_a_vector_constant_is_no_lost_kernel() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    wrapped(&scratch, "images", &[("spir64", ("k.spv", "_ZTS10StoreSeven", plain()))]);
    for (text, expected) in
        [("_ZTS10StoreSevenresult", &[][..]), ("_ZTS10StoreEight", &["no-image _ZTS10StoreEight"])]
    {
        launch(&scratch, text);
        link(&scratch, "lib.so", "-shared launch.o images.o");
        assert_eq!(findings(&scratch, "lib.so"), expected);
    }
}

#[test]
fn an_openmp_image_in_the_section_of_sycl_images_is_no_damage() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    wrapped(&scratch, "images", &[("spir64", ("k.spv", "small", plain()))]);
    let wrap = "-host=x86_64-unknown-linux-gnu -kind=openmp -target=spir64 k.bc -o openmp.bc";
    scratch.stock("clang-offload-wrapper").words(wrap).succeeds();
    scratch.stock("clang").words("-w -c -fPIC openmp.bc").succeeds();
    scratch.write(
        "gather.ld",
        "SECTIONS { .images : { *(__CLANG_OFFLOAD_BUNDLE__*) } } INSERT AFTER .bss",
    );
    link(&scratch, "lib.so", "-shared openmp.o images.o -T gather.ld");
    assert_eq!(listing(&scratch, "lib.so"), ["spir64: small"]);
}
