//! Which members of archives give their kernels, and which definition each kernel reaches.

use std::collections::BTreeMap;
use std::fs;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, case, stored};

use crate::{compile_kernels, kernels, link};

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];
const LINKS: u64 = 24;
const SOURCES: usize = 5;
/// How a source has the function `shared`, which its kernel calls.
const DEFINITIONS: [(&str, &str); 4] =
    [("weak", "__attribute__((weak))"), ("inline", "inline"), ("strong", ""), ("absent", "")];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit
    }
}

/// What source `number`'s definition of `shared` returns, which shows as a constant in the code.
fn mark(number: usize) -> u32 {
    0x5eed_1200 + number as u32
}

/// The last source has no kernel, so only the host linker can tell whether it is in the program.
fn compile(scratch: &Scratch, number: usize, (kind, attribute): (&str, &str)) {
    let body =
        if kind == "absent" { ";".into() } else { format!("{{ return {}; }}", mark(number)) };
    let kernel = format!("launch<class K{number}>([=] {{ *p = shared(); }});");
    let text = format!(
        "#include \"{}\"\n__attribute__((sycl_device, noinline, optnone)) {attribute} int shared() {body}
         extern \"C\" int entry{number}(int *p) {{ {} return shared(); }}",
        case("link/launch.hpp").display(),
        if number + 1 < SOURCES { &kernel } else { "" },
    );
    let name = format!("member_{kind}_{number}.cpp");
    let source = stored("sources", name.as_ref(), &[text.as_bytes()], |path| {
        fs::write(path, &text).unwrap()
    });
    let object = Dpcpp::default().compile(&source, "-c -fPIC -O0");
    scratch.write(format!("objects/{number}.o"), fs::read(object).unwrap());
}

/// The marks in the image of each kernel, which has an image of its own.
fn reached(scratch: &Scratch, file: &str) -> BTreeMap<String, Vec<usize>> {
    let (bytes, mut found) = (scratch.read(file), BTreeMap::new());
    for image in Binary::read(&bytes).unwrap().images {
        let code = image.code().unwrap();
        let has = |&number: &usize| code.chunks(4).any(|word| word == mark(number).to_le_bytes());
        let marks = Vec::from_iter((0..SOURCES).filter(has));
        found.extend(image.kernels().map(|kernel| (kernel.to_string(), marks.clone())));
    }
    found
}

/// Writes the inputs of a link, and returns its flags.
fn generate(scratch: &Scratch, seed: u64) -> String {
    let mut random = Random(seed);
    let mut order = Vec::from_iter(0..SOURCES);
    (1..SOURCES).for_each(|at| order.swap(at, random.below(at + 1)));
    // Two strong definitions link only if one is left out, so most sources get another kind.
    let strong = random.below(2 * SOURCES);
    for &number in &order {
        let kind = if number == strong { 2 } else { [0, 0, 1, 3][random.below(4)] };
        compile(scratch, number, DEFINITIONS[kind]);
    }
    let called = Vec::from_iter((0..SOURCES).filter(|&at| at == order[0] || random.below(2) == 0));
    let calls = String::from_iter(
        called.iter().map(|at| format!("int entry{at}(int *); x = entry{at}(&x);")),
    );
    let main = format!("#include <stdio.h>\nint main() {{ int x; {calls} printf(\"%d\", x); }}");
    scratch.write("main.c", main);
    scratch.command("gcc").words("-c main.c").succeeds();

    let linker = LINKERS[seed as usize % LINKERS.len()];
    let mut flags = format!("-fuse-ld={linker} -fsycl-device-code-split=per_kernel main.o");
    while !order.is_empty() {
        let group = order.drain(..1 + random.below(order.len().min(3)));
        let objects = Vec::from_iter(group.map(|number| format!("objects/{number}.o"))).join(" ");
        let (form, archive) = (random.below(5), format!("lib{}.a", order.len()));
        let mode = if form == 1 { "rcsT" } else { "rcs" };
        scratch.command("ar").args([mode, &archive]).words(&objects).succeeds();
        flags += &match form {
            0 => format!(" {objects}"),
            2 => format!(" -Wl,--whole-archive {archive} -Wl,--no-whole-archive"),
            _ => format!(" {archive}"),
        };
    }
    flags
}

/// `FATLINK_TEST_SEED` moves on to other links.
#[test]
fn generated_links_give_each_kernel_the_code_that_the_stock_link_or_the_host_gets() {
    let first = std::env::var("FATLINK_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut equal = 0;
    for seed in first..first + LINKS {
        let scratch = Scratch::default();
        let flags = generate(&scratch, seed);
        let context = format!("seed {seed}: {flags}");
        if scratch.icpx().words(&flags).words("-o stock").ran().status != Some(0) {
            continue;
        }
        link(&scratch, &flags).succeeds();
        let on_host: u32 = scratch.program("a.out").succeeds().stdout.parse().unwrap();
        assert_eq!(scratch.program("stock").succeeds().stdout, on_host.to_string(), "{context}");

        let [ours, stock] = ["a.out", "stock"].map(|file| reached(&scratch, file));
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(stock.keys()), "{context}");
        // The stock link never lets a member override an object's weak definition, as the host does.
        let as_host = [(on_host - mark(0)) as usize];
        for (kernel, marks) in &ours {
            assert!(
                *marks == stock[kernel] || *marks == as_host,
                "{context}\n{ours:?}\n{stock:?}\n{as_host:?}"
            );
        }
        equal += u64::from(ours == stock);
    }
    assert!(2 * equal > LINKS, "only {equal} links were compared and equal");
}

#[test]
fn a_member_that_the_host_leaves_out_overrides_nothing() {
    let scratch = Scratch::default();
    let last = SOURCES - 1;
    compile(&scratch, 0, DEFINITIONS[0]);
    compile(&scratch, last, DEFINITIONS[2]);
    for mode in ["rcs", "rcsT"] {
        let archive = format!("objects/lib {mode} (1).a");
        scratch.command("ar").args([mode, &archive, &format!("objects/{last}.o")]).succeeds();
        for linker in LINKERS {
            for (pull, expected) in [("", 0), (&*format!("-u entry{last}"), last)] {
                let flags = format!("-fuse-ld={linker} -shared objects/0.o {pull}");
                link(&scratch, &flags).arg(&archive).succeeds();
                let marks = Vec::from_iter(reached(&scratch, "a.out").into_values());
                assert_eq!(marks, [[expected]], "{mode} {flags}");
            }
        }
    }
}

#[test]
fn a_thin_archive_in_another_folder_gives_its_kernels() {
    for driver in ["", "--offload-new-driver"] {
        let scratch = Scratch::default();
        fs::create_dir(scratch.path("lib")).unwrap();
        compile_kernels(&scratch, "k", driver, &[("One", "*p = 1;")]);
        scratch.command("ar").words("csrDT lib/libone.a k.o").succeeds();
        scratch.write("go.cpp", "void k_One(int *); void go(int *p) { k_One(p); }");
        scratch.command("g++").words("-fPIC -c go.cpp").succeeds();
        for archive in ["lib/libone.a", "-Llib -lone", "-Wl,--start-group,lib/libone.a,--end-group"]
        {
            link(&scratch, driver).words("-shared go.o").words(archive).succeeds();
            assert_eq!(Vec::from_iter(kernels(&scratch, "a.out")), ["spir64 One"], "{archive}");
        }
    }
}

#[test]
fn members_of_one_name_that_the_map_cannot_tell_apart_are_handed_over() {
    let scratch = Scratch::default();
    let last = SOURCES - 1;
    compile(&scratch, 0, DEFINITIONS[0]);
    compile(&scratch, last, DEFINITIONS[2]);
    let twin = scratch.write("other/0.o", scratch.read(format!("objects/{last}.o")));
    scratch.command("ar").words("qcs libtwins.a objects/0.o").arg(twin).succeeds();
    let said = link(&scratch, "-shared -u entry0 libtwins.a").exits(1).stderr;
    crate::assert_says(&said, &["libtwins.a(0.o)", "FATLINK_HANDOVER"]);
}
