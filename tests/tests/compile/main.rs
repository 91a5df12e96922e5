//! `fatlink link` before a compile: the stock compile's result, from fewer passes.

mod early_host;
mod guide;
mod outputs;
mod prefix;
mod sharing;

use std::process::Command;

use fatlink_tests::{Dpcpp, Ran, Run, Scratch, case};
use object::{Object, ObjectSection, ObjectSymbol};

const RELEASES: [&str; 4] = ["2024.2.1", "2025.1.0", "2025.2.0", "2025.3.2"];
const DRIVERS: [&str; 2] = ["", "--offload-new-driver"];
/// With this, the stock compile repeats too.
const PREFIX: &str = "-Xclang -fsycl-unique-prefix=uid0123456789abcdef";
const TWO_GPUS: &str = "-fsycl-targets=intel_gpu_pvc,intel_gpu_dg1";

/// Each release with each offload driver that it has.
fn compilers() -> impl Iterator<Item = (Dpcpp, &'static str)> {
    let all = RELEASES.into_iter().flat_map(|release| DRIVERS.map(|driver| (release, driver)));
    all.filter(|(release, driver)| driver.is_empty() || *release > "2025")
        .map(|(release, driver)| (Dpcpp(release), driver))
}

/// Writes `a.cpp`, with one kernel whose `body` has `int *p` and `int n`. It compiles at once.
fn write_source(scratch: &Scratch, before: &str, body: &str) {
    let header = case("link/launch.hpp");
    let kernel = format!("void run(int *p, int n) {{ launch<class K>([=] {{ {body} }}); }}");
    scratch.write("a.cpp", format!("#include \"{}\"\n{before}\n{kernel}\n", header.display()));
}

/// `-j2` asks for passes side by side however busy the machine is.
fn ours(scratch: &Scratch, flags: &str) -> Command {
    let mut command = scratch.link("-j2 --trace trace.json");
    command.words("-c -o a.o").words(flags);
    command
}

/// How many passes of the last compile have a name that starts so.
fn passes(scratch: &Scratch, start: &str) -> usize {
    scratch.text("trace.json").matches(&format!("\"name\":\"{start}")).count()
}

/// All that a compile gives its user.
struct Outputs {
    ran: Ran,
    object: Option<Vec<u8>>,
    dependencies: Option<String>,
}

fn outputs(scratch: &Scratch, command: &mut Command) -> Outputs {
    let ran = command.ran();
    let take = |name| {
        let bytes = std::fs::read(scratch.path(name)).ok()?;
        std::fs::remove_file(scratch.path(name)).unwrap();
        Some(bytes)
    };
    let dependencies = take("a.d").map(|bytes| String::from_utf8(bytes).unwrap());
    Outputs { ran, object: take("a.o"), dependencies }
}

/// All of an object's bytes. DPC++ 2024 names a symbol after a random file, so of its objects this
/// gives the other sections, and the symbols but for that name.
fn essence(bytes: &[u8]) -> Vec<Vec<u8>> {
    let is_old = |file: &object::File| {
        let comment = file.section_by_name(".comment").map(|section| section.data().unwrap());
        String::from_utf8_lossy(comment.unwrap_or_default()).contains("Compiler 2024")
    };
    let Some(file) = object::File::parse(bytes).ok().filter(is_old) else {
        return vec![bytes.into()];
    };
    let sections = file
        .sections()
        .filter(|section| ![".strtab", ".symtab"].contains(&section.name().unwrap()));
    let symbols = file.symbols().map(|symbol| {
        let name = Some(symbol.name().unwrap()).filter(|name| !name.ends_with(".cpp"));
        format!("{name:?} {} {} {:?}", symbol.address(), symbol.size(), symbol.section())
            .into_bytes()
    });
    sections.map(|section| section.data().unwrap().to_vec()).chain(symbols).collect()
}

/// Ours and the stock compile's.
fn both(scratch: &Scratch, flags: &str) -> [Outputs; 2] {
    let _ = std::fs::remove_file(scratch.path("trace.json"));
    let flags = format!("-MD {PREFIX} {flags}");
    let stock = outputs(scratch, scratch.icpx().words("-c -o a.o").words(&flags));
    [outputs(scratch, &mut ours(scratch, &flags)), stock]
}

#[track_caller]
fn assert_as_stock(scratch: &Scratch, flags: &str) -> Ran {
    let [ours, stock] = both(scratch, flags);
    assert_eq!((&ours.ran, &ours.dependencies), (&stock.ran, &stock.dependencies), "{flags}");
    let [own, theirs] = [&ours, &stock].map(|outputs| outputs.object.as_deref().map(essence));
    assert!(own == theirs, "{flags}: the objects differ");
    ours.ran
}

/// As the stock compile, which succeeds, with so many device passes.
#[track_caller]
fn assert_passes(scratch: &Scratch, flags: &str, count: usize) {
    let ran = assert_as_stock(scratch, flags);
    assert_eq!(ran.status, Some(0), "{flags}: {ran:?}");
    assert_eq!(passes(scratch, "device pass"), count, "{flags}");
}
