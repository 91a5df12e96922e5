//! What each linker lays out, and what other tools make of the shrunk file.

use fatlink_tests::{Run, Scratch};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::*;

/// Links `big`, and `load` to open it if it is a library.
fn link(scratch: &Scratch, flags: &str) {
    scratch.command("cc").words("listener.o -o big").words(flags).succeeds();
    if !scratch.path("load").exists() {
        scratch.command("cc").arg(fixture("shrink/load.c")).words("-o load").succeeds();
    }
}

/// What the file hands to the runtime once the real loader has relocated it.
fn heard(scratch: &Scratch, file: &str, flags: &str) -> String {
    let mut command = scratch.program(if flags.contains("-shared") { "load" } else { file });
    command.arg(scratch.path(file)).succeeds().stdout
}

/// The same for the shrunk object, which was relocated by the linker and not by us.
fn expected(scratch: &Scratch, object: &str, flags: &str) -> String {
    shrink(scratch, &format!("{object} -o small.o {RELEASE}")).succeeds();
    link(scratch, &format!("small.o {flags}"));
    let heard = heard(scratch, "big", flags);
    assert_eq!(heard.matches("format=4").count(), 4, "{heard}");
    without_empty_code(&heard)
}

/// An empty image may have null pointers or not.
fn without_empty_code(heard: &str) -> String {
    heard.replace(" code=0#cbf29ce484222325", "")
}

fn assert_host_stays(big: &[u8], small: &[u8]) {
    let [big, small] = [big, small].map(|bytes| object::File::parse(bytes).unwrap());
    let is_the_loaders = |name: &str| {
        [".interp", ".note.", ".dyn", ".gnu.", ".hash", ".rel"]
            .iter()
            .any(|own| name.starts_with(own))
    };
    for old in big.sections().filter(|section| !is_the_loaders(section.name().unwrap())) {
        let (name, new) =
            (old.name().unwrap(), small.section_by_name(old.name().unwrap()).unwrap());
        assert!(old.address() == new.address() || name.contains("OFFLOAD_BUNDLE"), "{name}");
        assert!(old.kind() != SectionKind::Text || old.data() == new.data());
    }
    for (old, new) in big.symbols().zip(small.symbols()) {
        let home = |file: &object::File, symbol: &object::Symbol| {
            let section = symbol.section_index().map(|index| file.section_by_index(index).unwrap());
            section.map_or(String::new(), |section| section.name().unwrap().to_owned())
        };
        let (name, section) = (old.name().unwrap(), home(&big, &old));
        assert_eq!(section, home(&small, &new), "{name}");
        let may_move = section.contains("OFFLOAD_BUNDLE") || is_the_loaders(&section);
        assert!(may_move || old.address() == new.address(), "{name}");
    }
}

fn survives_the_tools(linker: &str) {
    let scratch = with_images();
    let expected = expected(&scratch, "images.o", "");
    let set_path = format!("patchelf --set-rpath /{} x", "long".repeat(100));
    let packed = match linker {
        "gold" | "mold" => "-Wl,-z,max-page-size=0x10000".to_owned(),
        _ => packed_relocations(linker),
    };
    for kind in
        ["-pie", "-no-pie", "-shared", &format!("-shared -s {packed}"), &format!("-pie {packed}")]
    {
        let flags = format!("-fuse-ld={linker} {kind}");
        link(&scratch, &format!("images.o {flags}"));
        assert_eq!(shrink(&scratch, &format!("big -o small {RELEASE}")).succeeds().stderr, "");
        assert!(size(&scratch, "small") + 190_000 < size(&scratch, "big"), "{flags}");
        assert!(codes(&scratch, "small") == codes(&scratch, "big"));
        assert_host_stays(&scratch.read("big"), &scratch.read("small"));
        for tools in [
            "readelf -aW x; llvm-readelf -a x",
            "strip x",
            "llvm-strip x",
            "eu-strip x",
            &format!("{set_path}; strip x"),
            &format!("strip x; {set_path}; patchelf --add-needed libm.so.6 x"),
        ] {
            let script = format!("cp small x; {tools}");
            assert_eq!(
                scratch.command("sh").args(["-ec", &script]).succeeds().stderr,
                "",
                "{flags}"
            );
            assert_eq!(
                without_empty_code(&heard(&scratch, "x", &flags)),
                expected,
                "{flags}: {tools}"
            );
            assert!(size(&scratch, "x") + 100_000 < size(&scratch, "big"), "{flags}: {tools}");
        }
    }
}

/// Runs every order of the `tools` on `file`, and the same without shrinking on `plain`.
fn every_order(scratch: &Scratch, [plain, file]: [&str; 2], tools: &[&str], flags: &str) -> usize {
    let mut survivors = 0;
    for (number, &tool) in tools.iter().enumerate() {
        let names = [plain, file].map(|name| format!("{name}{number}"));
        let apply = |from: &str, to: &str, tool: &str| {
            let script = format!("cp {from} {to}; {tool} {to}; {}", runner(to, flags));
            let output = scratch.command("sh").args(["-ec", &script]).output().unwrap();
            let heard = String::from_utf8_lossy(&output.stdout).into_owned();
            output.status.success().then(|| (heard.matches("image ").count(), output.stderr))
        };
        let is_shrink = tool.starts_with("--");
        let Some(before) = apply(plain, &names[0], if is_shrink { "true" } else { tool }) else {
            continue;
        };
        if is_shrink {
            shrink(scratch, &format!("{file} -o {} {tool}", names[1])).succeeds();
            assert!(size(scratch, &names[1]) + 80_000 < size(scratch, file), "{flags}: {names:?}");
        }
        let after = match is_shrink {
            true => apply(&names[1], "x", "true"),
            false => apply(file, &names[1], tool),
        };
        let (images, complaints) = after.unwrap_or_else(|| panic!("{flags}: {names:?}, {tool}"));
        assert_eq!(images, before.0, "{flags}: {names:?}");
        assert!(complaints.is_empty() || !before.1.is_empty(), "{flags}: {names:?}, {tool}");
        let rest = [&tools[..number], &tools[number + 1..]].concat();
        survivors += 1 + every_order(scratch, [&names[0], &names[1]], &rest, flags);
    }
    survivors
}

fn runner(file: &str, flags: &str) -> String {
    if flags.contains("-shared") { format!("./load ./{file}") } else { format!("./{file}") }
}

#[test]
fn edits_compose_in_any_order() {
    let scratch = with_images();
    let set_path = format!("patchelf --set-rpath /{}", "long".repeat(100));
    let tools = [RELEASE, "strip -g", "eu-strip", &set_path];
    for flags in ["-shared", "-pie -fuse-ld=lld", "-no-pie"] {
        link(&scratch, &format!("images.o {flags}"));
        scratch.command("cp").words("big plain").succeeds();
        let survivors = every_order(&scratch, ["plain", "big"], &tools, flags);
        assert!(survivors >= 30, "{flags}: only {survivors} orders were compared");
    }
}

/// That release put the table of segments behind the code, where `eu-strip` erases it once GNU
/// `strip` has been there.
#[test]
fn a_file_that_release_0_2_shrank_shrinks_again_and_then_survives() {
    let scratch = with_images();
    link(&scratch, "images.o");
    let original = std::fs::read(fixture("shrink/shrunk-0.2.so.zst")).unwrap();
    scratch.write("old.zst", original);
    for first in ["true", "strip -g"] {
        scratch.command("sh").args(["-ec", &format!("zstd -qdf old.zst; {first} old")]).succeeds();
        assert!(codes(&scratch, "old") == [vec![b'a'; 40_000], vec![b'b'; 40_000]]);
        shrink(&scratch, &format!("old -o new {RELEASE}")).succeeds();
        assert!(size(&scratch, "new") + 70_000 < size(&scratch, "old"));
        scratch.command("sh").args(["-ec", "strip -g new; eu-strip new"]).succeeds();
        assert_eq!(heard(&scratch, "new", "-shared").matches("format=4").count(), 2);
        assert!(codes(&scratch, "new") == codes(&scratch, "old"));
    }
}

#[test]
fn gnu_ld() {
    survives_the_tools("bfd");
}

#[test]
fn gold() {
    survives_the_tools("gold");
}

#[test]
fn lld() {
    survives_the_tools("lld");
}

#[test]
fn mold() {
    survives_the_tools("mold");
}

#[test]
fn a_debugger_unwinds_through_it_and_the_stock_extractor_reads_it() {
    let scratch = with_images();
    link(&scratch, "images.o");
    shrink(&scratch, &format!("big -o small {RELEASE}")).succeeds();
    let mut gdb = scratch.command("gdb");
    gdb.env_remove("LD_LIBRARY_PATH").args([
        "-batch",
        "-ex",
        "break bytes",
        "-ex",
        "run",
        "-ex",
        "bt",
        "small",
    ]);
    assert_says(&gdb.succeeds().stdout, "in __sycl_register_lib (all=");

    scratch.stock("clang-offload-extract").words("--stem=image small").succeeds();
    let first = scratch.command("zstd").words("-dc image.0").succeeds().stdout;
    assert!(first.as_bytes() == scratch.read("a"));
}

#[test]
fn large_and_note_sections_shrink_and_shrink_again() {
    let scratch = with_images();
    for placement in ["ordinary", "large", "note"] {
        let mut wrap = scratch.fatlink();
        wrap.words("wrap -o own.o")
            .words(TABLES)
            .env("FATLINK_IMAGE_PLACEMENT", placement)
            .succeeds();
        let expected = expected(&scratch, "own.o", "");
        for linker in LINKERS {
            link(&scratch, &format!("own.o -fuse-ld={linker}"));
            shrink(&scratch, &format!("big -o small {RELEASE}")).succeeds();
            let heard = |file| without_empty_code(&heard(&scratch, file, ""));
            assert_eq!(heard("small"), expected, "{placement}, {linker}");
            shrink(&scratch, "big -o fewer --device spir64 --no-compress").succeeds();
            shrink(&scratch, &format!("fewer -o least {RELEASE}")).succeeds();
            let sizes = ["least", "fewer", "big"].map(|file| size(&scratch, file));
            assert!(sizes.is_sorted_by(|a, b| a + 80_000 < *b), "{placement}, {linker}: {sizes:?}");
            let tools =
                scratch.command("sh").args(["-ec", "readelf -lnW least; strip least"]).succeeds();
            assert_eq!(tools.stderr, "", "{placement}, {linker}");
            assert_eq!(heard("least").matches("format=4").count(), 2);
        }
    }
}

#[test]
fn dropped_images_leave_their_descriptor_wherever_pointers_are_kept() {
    let scratch = with_images();
    scratch.write("gpu", "[Code|Symbols|Properties]\nc|a.sym|p.prop\n");
    scratch.write("bare", "[Code]\nc\n");
    scratch.write("jit", "[Code|Symbols|Properties]\na|a.sym|p.prop\nb|b.sym|\n");
    // The record of `bare` has no relocations for lists, so that no other can take its place.
    for (first, images) in [("gpu", 2), ("bare", 3)] {
        let line =
            format!("wrap -o own.o -kind=sycl -batch -target=amdgcn {first} -target=spir64 jit");
        scratch.fatlink().words(&line).succeeds();
        for flags in ["-pie", "-pie -Wl,-z,pack-relative-relocs", "-shared -fuse-ld=lld"] {
            link(&scratch, &format!("own.o {flags}"));
            shrink(&scratch, "big -o small --device spir64 --no-compress").succeeds();
            let [before, after] = ["big", "small"].map(|file| heard(&scratch, file, flags));
            let kept = |heard: &str| {
                Vec::from_iter(heard.lines().filter(|it| it.contains("spir64")).map(String::from))
            };
            assert_eq!(kept(&after.replace(" manifest=0#cbf29ce484222325", "")), kept(&before));
            assert_eq!(after.matches("image ").count(), images, "{after}");
            assert!(size(&scratch, "small") + 90_000 < size(&scratch, "big"));
        }
    }
}

#[test]
fn an_empty_list_may_point_at_the_code() {
    let scratch = with_images();
    link(&scratch, &format!("-shared -fPIC {}", fixture("shrink/empty_list.c").display()));
    shrink(&scratch, &format!("big -o small {RELEASE}")).succeeds();
    assert_says(&heard(&scratch, "small", "-shared"), "format=4");
}

#[test]
fn an_aarch64_library_keeps_its_larger_pages() {
    let scratch = with_images();
    scratch
        .fatlink()
        .words("wrap -o arm.o -host=aarch64-unknown-linux-gnu")
        .words(TABLES)
        .succeeds();
    scratch.command("ld.lld").words("-shared arm.o -o big").succeeds();
    shrink(&scratch, &format!("big -o small {RELEASE}")).succeeds();
    assert!(size(&scratch, "small") + 60_000 < size(&scratch, "big"));
    assert!(codes(&scratch, "small") == codes(&scratch, "big"));
    let bytes = scratch.read("small");
    for segment in object::File::parse(&*bytes).unwrap().segments() {
        use object::ObjectSegment;
        assert_eq!(segment.address() % 0x10000, segment.file_range().0 % 0x10000);
    }
}

#[test]
fn a_layout_that_might_break_is_refused_with_the_reason() {
    let scratch = with_images();
    let refusal = || {
        let ran = shrink(&scratch, &format!("big -o small {RELEASE}")).exits(1);
        assert!(!scratch.path("small").exists());
        ran.stderr
    };
    let script =
        "SECTIONS { .rodata : { *(.rodata*) *(__CLANG_OFFLOAD_BUNDLE__*) } } INSERT AFTER .fini;";
    scratch.write("merge.ld", script);
    link(&scratch, "images.o -T merge.ld");
    assert_says(&refusal(), "big: cannot be edited safely: section .rodata holds other data");

    link(&scratch, "images.o -Wl,--emit-relocs");
    assert_says(&refusal(), "--emit-relocs");

    scratch.write("peek.c", "extern char image[] __asm__(\"first_image\"); void *peek = image;");
    let rename =
        "--redefine-sym .sycl_offloading.0.data=first_image --globalize-symbol first_image";
    scratch.command("objcopy").words(rename).words("images.o open.o").succeeds();
    for kind in ["-pie", "-no-pie"] {
        link(&scratch, &format!("open.o peek.c {kind}"));
        assert_says(&refusal(), "ties host data to device code");
    }
    link(&scratch, "open.o -shared -Wl,-Bsymbolic");
    assert_says(&refusal(), "through the symbol first_image");

    link(&scratch, "images.o");
    scratch.write("big", [scratch.read("big"), b"a signature".into()].concat());
    assert_says(&refusal(), "follows the ELF file");

    link(&scratch, "images.o");
    scratch.command("llvm-strip").words("--strip-sections big").succeeds();
    assert_says(&refusal(), "no section headers");
}
