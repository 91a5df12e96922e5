//! `fatlink audit` beside `unzip -t`, which only expands the same wheel, with a count of its own.
//!
//! `cargo bench --bench audit -- WHEEL...`

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{ExitCode, Stdio};

use fatlink_tests::{Goals, Run, Scratch, repository};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use serde_json::Value;

const RUNS: usize = 3;

/// What a reading that shares no code with fatlink finds.
#[derive(Default, Debug, PartialEq)]
struct Count {
    kernels: u64,
    bytes: u64,
    duplicate_members: u64,
}

/// Goes by `.tgtimg`, which lists the address and size of each image, and by the entries' names.
fn count_file(bytes: &[u8], count: &mut Count, kernels: &mut BTreeSet<Vec<u8>>) -> Option<()> {
    let file = object::File::parse(bytes).ok()?;
    let records = file.section_by_name(".tgtimg")?;
    let addends: std::collections::HashMap<_, _> =
        file.dynamic_relocations()?.map(|(at, it)| (at, it.addend() as u64)).collect();
    for (at, record) in
        (records.address()..).step_by(16).zip(records.data().ok()?.as_chunks::<16>().0)
    {
        let size = u64::from_le_bytes(*record.last_chunk()?);
        let code = file.sections().find_map(|it| it.data_range(addends[&at], size).ok()?)?;
        count.bytes += size;
        let mut seen = BTreeSet::new();
        for member in ArchiveFile::parse(code).into_iter().flat_map(|it| it.members()).flatten() {
            if member.name().starts_with(b"64.") && !seen.insert(member.data(code).ok()?) {
                count.duplicate_members += member.size();
            }
        }
    }
    let strings = file.section_by_name(".rodata")?.data().ok()?.split(|&byte| byte == 0);
    kernels.extend(strings.filter(|it| it.starts_with(b"_ZTS")).map(<[u8]>::to_vec));
    Some(())
}

fn count(scratch: &Scratch, wheel: &Path) -> Count {
    let (mut count, mut kernels) = (Count::default(), BTreeSet::new());
    let names = scratch.command("unzip").arg("-Z1").arg(wheel).succeeds().stdout;
    for name in names.lines().filter(|name| name.contains(".so")) {
        let bytes =
            scratch.command("unzip").arg("-p").arg(wheel).arg(name).output().unwrap().stdout;
        count_file(&bytes, &mut count, &mut kernels);
    }
    Count { kernels: kernels.len() as u64, ..count }
}

fn main() -> ExitCode {
    let scratch = Scratch::default();
    let given = std::env::args_os().skip(1).filter(|argument| argument != "--bench");
    let wheels = Vec::from_iter(given.map(|path| repository().join(path)));
    if wheels.is_empty() {
        eprintln!("Name wheels after `--`, such as those of vllm-xpu-kernels and dpnp.");
        return ExitCode::from(2);
    }
    // Before the counts, since a child's peak is never below ours.
    let mut goals = Goals::default();
    for wheel in &wheels {
        let commands =
            [("unzip", "-tq"), (fatlink_tests::fatlink_binary().to_str().unwrap(), "audit")];
        let cost = |(program, verb)| {
            scratch.command(program).arg(verb).arg(wheel).stdout(Stdio::null()).cost()
        };
        let runs = Vec::from_iter((0..RUNS).map(|_| commands.map(cost)));
        let [unzip, audit] =
            [0, 1].map(|it| runs.iter().map(|run| run[it].seconds).fold(f64::MAX, f64::min));
        let peak = runs.iter().map(|run| run[1].peak_bytes).max().unwrap();
        println!("{}: unzip -t {unzip:.2} s, audit {audit:.2} s", wheel.display());
        goals.at_most("Times the time of unzip", audit / unzip, 1.5, 2.0);
        goals.at_most("Peak MiB", (peak >> 20) as f64, 1024.0, 1024.0);
    }
    for wheel in &wheels {
        let audit = scratch.fatlink().words("audit --json").arg(wheel).succeeds().json();
        let number = |value: &Value| value.as_u64().unwrap_or_default();
        let duplicates =
            audit["kinds"].as_array().unwrap().iter().find(|it| it["kind"] == "duplicates");
        let counted = count(&scratch, wheel);
        println!("{}: {counted:?}", wheel.display());
        assert_eq!(
            (number(&audit["kernel_count"]), number(&audit["size"])),
            (counted.kernels, counted.bytes)
        );
        // The audit also counts images that are equal as a whole.
        assert!(duplicates.map_or(0, |it| number(&it["size"])) >= counted.duplicate_members);
    }
    goals.finish()
}
