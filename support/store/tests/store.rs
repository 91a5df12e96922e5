use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fatlink_store::{Key, KeyBuilder, Statistics, Store};

fn key(name: impl ToString) -> Key {
    KeyBuilder::new("test").add(name.to_string()).finish()
}

fn entry(store: &Store, name: impl ToString) -> PathBuf {
    store.folder().join(format!("{}.entry", key(name)))
}

fn backdate(path: &Path, hours: u64) {
    let time = SystemTime::now() - Duration::from_secs(3600 * hours);
    File::open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn entries_come_back_and_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path().join("new"), 1 << 20);
    assert_eq!(store.get(&key("a")), None);
    assert!(store.put(&key("a"), b"payload"));
    assert_eq!(store.get(&key("a")).unwrap(), b"payload");
    let expected = Statistics { entries: 1, bytes: 47, hits: 1, misses: 1, evictions: 0 };
    assert_eq!(store.statistics().unwrap(), expected);
}

#[test]
fn parts_of_a_key_do_not_run_together() {
    let of = |first, second| KeyBuilder::new("test").add(first).add(second).finish();
    assert_ne!(of("ab", "c"), of("a", "bc"));
}

#[test]
fn the_first_entry_format_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 1 << 20);
    fs::write(entry(&store, "a"), include_bytes!("fixtures/version-1.entry")).unwrap();
    assert_eq!(store.get(&key("a")).unwrap(), b"payload");
}

#[test]
fn a_damaged_cut_or_misplaced_entry_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 1 << 20);
    store.put(&key("a"), b"payload");
    let whole = fs::read(entry(&store, "a")).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(entry(&store, "a"), damaged).unwrap();
            assert_eq!(store.get(&key("a")), None, "byte {at}");
        }
    }
    fs::write(entry(&store, "b"), whole).unwrap();
    assert_eq!(store.get(&key("b")), None);
}

#[test]
fn what_was_used_longest_ago_is_evicted_with_abandoned_files() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 3500);
    for (name, age) in [("a", 5), ("b", 4), ("c", 3)] {
        store.put(&key(name), &[0; 960]);
        backdate(&entry(&store, name), age);
    }
    let abandoned = folder.path().join(".fatlink-partial-x");
    fs::write(&abandoned, "half").unwrap();
    backdate(&abandoned, 2);

    store.get(&key("a")).unwrap();
    store.put(&key("d"), &[0; 960]);
    assert_eq!(
        ["a", "b", "c", "d"].map(|it| entry(&store, it).exists()),
        [true, false, true, true]
    );
    assert!(!abandoned.exists());
    assert!(!store.put(&key("e"), &[0; 3500]));
    assert_eq!(store.statistics().unwrap().evictions, 1);
}

#[test]
fn abandoned_files_go_within_a_day_from_a_store_that_has_room() {
    let folder = tempfile::tempdir().unwrap();
    let old_line = format!("{:127}\n", "fatlink ledger 1: 0 0 0 0 20000");
    fs::write(folder.path().join("fatlink.ledger"), old_line).unwrap();
    let [old, new] = ["old", "new"].map(|it| folder.path().join(format!(".fatlink-partial-{it}")));
    [&old, &new].iter().for_each(|path| fs::write(path, "half").unwrap());
    backdate(&old, 2);
    assert!(Store::new(folder.path(), 1 << 20).put(&key("a"), b"payload"));
    assert_eq!([old.exists(), new.exists()], [false, true]);
}

#[test]
fn clearing_spares_foreign_files() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 1 << 20);
    store.put(&key("a"), b"payload");
    fs::write(folder.path().join("diary.entry"), "mine").unwrap();
    store.clear().unwrap();
    let left: Vec<_> = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["diary.entry"]);
}

#[test]
fn a_held_lock_loses_no_write_no_count_and_no_eviction() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 100_000);
    store.put(&key("a"), b"payload");
    let ledger = File::open(folder.path().join("fatlink.ledger")).unwrap();
    ledger.lock().unwrap();
    assert_eq!(store.get(&key("a")).unwrap(), b"payload");
    for name in 0..300 {
        assert!(store.put(&key(name), &[1; 960]));
        assert_eq!(store.get(&key(name)).unwrap(), [1; 960]);
    }
    let Statistics { entries, bytes, hits, evictions, .. } = store.statistics().unwrap();
    assert_eq!((hits, entries + evictions), (301, 301));
    assert!((80_000..=100_000).contains(&bytes), "{bytes}");
    store.clear().unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn the_first_releases_ledger_is_carried_on_and_its_entries_are_evicted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 1040);
    fs::write(entry(&store, "a"), include_bytes!("fixtures/version-1.entry")).unwrap();
    backdate(&entry(&store, "a"), 2);
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / (24 * 3600);
    let line = format!("{:127}\n", format!("fatlink ledger 1: 7 8 9 47 {today}"));
    fs::write(folder.path().join("fatlink.ledger"), line).unwrap();
    let expected = Statistics { entries: 1, bytes: 47, hits: 7, misses: 8, evictions: 9 };
    assert_eq!(store.statistics().unwrap(), expected);

    store.put(&key("c"), &[0; 960]);
    let expected = Statistics { entries: 1, bytes: 1000, evictions: 10, ..expected };
    assert_eq!(store.statistics().unwrap(), expected);
}

#[test]
fn racing_writers_keep_entries_right_and_the_store_within_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), 20_000);
    let churn = |start: u8| {
        for name in (0..200).map(|step: u8| (start + step) % 50) {
            match store.get(&key(name)) {
                Some(payload) => assert_eq!(payload, [name; 1000]),
                None => drop(store.put(&key(name), &[name; 1000])),
            }
        }
    };
    std::thread::scope(|scope| [0, 3, 20, 40].map(|start| drop(scope.spawn(move || churn(start)))));
    let statistics = store.statistics().unwrap();
    assert!(statistics.bytes <= 20_000 && statistics.evictions > 0, "{statistics:?}");
    assert_eq!(statistics.hits + statistics.misses, 800);
}
