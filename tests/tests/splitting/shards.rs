//! Shards are even in size, copy little, keep together what must be, and survive edits.

use std::collections::BTreeSet;

use fatlink_post_link::{Error, Options, Program, SplitMode};

use crate::assemble;

const KERNELS: usize = 120;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shard {
    kernels: Vec<String>,
    code: Vec<u8>,
}

fn function(head: &str, length: usize, first: &str) -> String {
    format!("define {head} {{ {first} {} ret void }}\n", "store i8 0, ptr null ".repeat(length))
}

fn kernel(number: usize, length: usize, first: &str) -> String {
    function(&format!("spir_kernel void @kernel{number}()"), length, first)
}

/// Kernels of the sizes that real code has. `first` gives each its first instruction.
fn kernels(first: impl Fn(usize) -> &'static str) -> Vec<String> {
    (0..KERNELS).map(|number| kernel(number, 100 + number * 37 % 200, first(number))).collect()
}

fn cut(bitcode: &[u8], options: Options) -> BTreeSet<Shard> {
    let split = Program::parse(bitcode).unwrap().split(options).unwrap();
    let shards = split.build(|image| {
        let kernels = image.symbols.iter().map(|&name| name.to_owned()).collect::<BTreeSet<_>>();
        Ok::<_, Error>(Shard { kernels: kernels.into_iter().collect(), code: image.code.to_vec() })
    });
    shards.unwrap().into_iter().collect()
}

fn sharded() -> Options {
    Options { split: SplitMode::Source, shards: true, ..Options::default() }
}

fn shards(functions: &[String]) -> BTreeSet<Shard> {
    cut(&assemble(&functions.concat()), sharded())
}

#[test]
fn only_a_big_group_of_the_default_mode_is_cut() {
    let all = kernels(|_| "");
    let bitcode = assemble(&all.concat());
    let sizes: Vec<_> = cut(&bitcode, sharded()).iter().map(|shard| shard.kernels.len()).collect();
    assert_eq!(sizes.iter().sum::<usize>(), KERNELS);
    assert!(sizes.iter().all(|size| (4..=24).contains(size)), "{sizes:?}");
    assert_eq!(cut(&bitcode, Options { shards: false, ..sharded() }).len(), 1);
    assert_eq!(cut(&bitcode, Options { split: SplitMode::Off, ..sharded() }).len(), 1);
    assert_eq!(shards(&all[..9]).len(), 1);
}

#[test]
fn an_edit_or_another_order_leaves_the_other_shards_as_they_were() {
    let mut all = kernels(|_| "");
    let before = shards(&all);
    all.reverse();
    assert!(shards(&all) == before);
    all[KERNELS - 1] = kernel(0, 103, "");
    assert_eq!(shards(&all).difference(&before).count(), 1);
}

#[test]
fn a_kernel_more_or_less_disturbs_one_shard_or_two() {
    let bitcode = assemble(&kernels(|_| "").concat());
    let with_all = cut(&bitcode, sharded());
    let disturbed = |number| {
        let without = Options { skipped: [format!("kernel{number}")].into(), ..sharded() };
        let without = cut(&bitcode, without);
        without.difference(&with_all).count().max(with_all.difference(&without).count())
    };
    let counts: Vec<_> = (0..KERNELS).map(disturbed).collect();
    assert!(counts.iter().all(|count| (1..=2).contains(count)), "{counts:?}");
}

#[test]
fn shared_code_is_copied_only_where_it_adds_little() {
    for (length, least_shards) in [(50, 8), (400, 2), (4000, 1)] {
        let mut all = kernels(|_| "call void @shared()");
        all.push(function("internal void @shared()", length, ""));
        let count = shards(&all).len();
        assert!(count >= least_shards, "{count} shards for {length}");
        assert!((count - 1) * length <= KERNELS * 200 * 6 / 100, "{count} shards for {length}");
    }
}

#[test]
fn kernels_that_share_state_or_pass_function_pointers_stay_together() {
    let mut all = kernels(|number| match number {
        3 | 77 => "store i32 1, ptr @state",
        20 => "store ptr @callback, ptr null",
        95 => "%callee = load ptr, ptr null  call void %callee()",
        _ => "",
    });
    all.extend([
        "@state = internal global i32 0\n".into(),
        function("internal void @callback()", 0, ""),
    ]);
    let shards = shards(&all);
    let home = |name: &str| shards.iter().position(|it| it.kernels.iter().any(|own| own == name));
    assert!(shards.len() > 8);
    assert_eq!((home("kernel3"), home("kernel20")), (home("kernel77"), home("kernel95")));
}

#[test]
fn kernels_stay_together_only_if_one_keeps_the_address_of_their_constant() {
    let are_together = |first: &'static str| {
        let mut all = kernels(|number| match number {
            3 => first,
            77 => "%same = icmp eq ptr @end, null",
            _ => "",
        });
        all.extend([
            "@end = internal constant [4 x i32] zeroinitializer\n".into(),
            function("internal void @reads(ptr %p)", 0, "%value = load i32, ptr %p"),
            function("internal void @keeps(ptr %p)", 0, "store ptr %p, ptr null"),
        ]);
        let has_both = |shard: &Shard| {
            ["kernel3", "kernel77"].iter().all(|name| shard.kernels.iter().any(|own| own == name))
        };
        let shards = shards(&all);
        assert!(shards.len() > 8);
        shards.iter().any(has_both)
    };
    for keeping in [
        "store ptr @end, ptr null",
        "store ptr getelementptr (i32, ptr @end, i64 1), ptr null",
        "%at = getelementptr i32, ptr @end, i64 1  %number = ptrtoint ptr %at to i64",
        "%either = select i1 true, ptr @end, ptr null  call void @keeps(ptr %either)",
    ] {
        assert!(are_together(keeping), "{keeping}");
    }
    for reading in ["%value = load i32, ptr @end", "call void @reads(ptr @end)"] {
        assert!(!are_together(reading), "{reading}");
    }
}
