//! Keeps the runs within the memory that the machine and its control groups have left.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use super::ActionId;
use crate::{Action, Kind};

/// A run's peak on a smaller input than this says nothing about how the tool grows.
const MIN_TELLING_BYTES: u64 = 64 << 10;

/// The files that hold a group's limit and use, and the line for the file cache that it can drop.
struct Hierarchy {
    controller: &'static str,
    limit: &'static str,
    used: &'static str,
    reclaimable: &'static str,
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        limit: "memory.max",
        used: "memory.current",
        reclaimable: "inactive_file ",
    },
    Hierarchy {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        used: "memory.usage_in_bytes",
        reclaimable: "total_inactive_file ",
    },
];

pub struct Memory {
    /// Measured while nothing of ours runs.
    budget: Option<u64>,
    is_given: bool,
    /// The tool and the input size of each run.
    running: HashMap<ActionId, (Kind, u64)>,
    /// Bytes for each byte of input, where a run has taken more than its tool's usual figure.
    seen: HashMap<Kind, u64>,
}

impl Memory {
    pub fn new(budget: Option<u64>) -> Self {
        Self { budget, is_given: budget.is_some(), running: HashMap::new(), seen: HashMap::new() }
    }

    /// One run is always allowed.
    pub fn has_room_for(&self, action: &Action) -> bool {
        let all = self.running.values().copied().chain([shape(action)]);
        let needed: u64 = all.map(|(kind, bytes)| self.estimate(kind, bytes)).sum();
        self.running.is_empty() || self.budget.is_none_or(|budget| needed <= budget)
    }

    pub fn start(&mut self, id: ActionId, action: &Action) {
        if self.running.is_empty() && !self.is_given {
            self.budget = available(Path::new("/"));
        }
        self.running.insert(id, shape(action));
    }

    pub fn end(&mut self, id: ActionId, peak_bytes: u64) {
        if let Some((kind, bytes)) = self.running.remove(&id)
            && bytes >= MIN_TELLING_BYTES
            && peak_bytes > self.estimate(kind, bytes)
        {
            self.seen.insert(kind, (peak_bytes - kind.back_end().cost().base_memory) / bytes);
        }
    }

    fn estimate(&self, kind: Kind, bytes: u64) -> u64 {
        let cost = kind.back_end().cost();
        cost.base_memory + bytes * self.seen.get(&kind).unwrap_or(&cost.memory_per_byte)
    }
}

fn shape(action: &Action) -> (Kind, u64) {
    (action.command.tool.kind(), action.inputs.iter().map(|input| input.len() as u64).sum())
}

pub fn available(root: &Path) -> Option<u64> {
    let number = |file: &Path, start: &str| {
        let text = fs::read_to_string(file).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(start))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    let mut amounts =
        Vec::from_iter(number(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10));
    for line in fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let [_, controller, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let Some(files) = HIERARCHIES.iter().find(|hierarchy| hierarchy.controller == controller)
        else {
            continue;
        };
        // Each group above ours has a limit of its own.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join("sys/fs/cgroup").join(controller).join(group);
            let read = |file, start| number(&folder.join(file), start);
            let used = read(files.used, "").unwrap_or(0);
            let used = used.saturating_sub(read("memory.stat", files.reclaimable).unwrap_or(0));
            amounts.extend(read(files.limit, "").map(|limit| limit.saturating_sub(used)));
        }
    }
    amounts.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_of_the_machine_and_its_groups_counts() {
        let root = tempfile::tempdir().unwrap();
        let with = |files: &[(&str, &str)]| {
            for (name, text) in files {
                let path = root.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            available(root.path())
        };
        assert_eq!(with(&[]), None);
        assert_eq!(with(&[("proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n")]), Some(8192));
        let second_version = [
            ("proc/self/cgroup", "0::/ci/job\n"),
            ("sys/fs/cgroup/ci/job/memory.max", "max\n"),
            ("sys/fs/cgroup/ci/memory.max", "5000\n"),
            ("sys/fs/cgroup/ci/memory.current", "3000\n"),
            ("sys/fs/cgroup/ci/memory.stat", "anon 1\ninactive_file 1000\n"),
        ];
        assert_eq!(with(&second_version), Some(3000));
        let first_version = [
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/hidden\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
        ];
        assert_eq!(with(&first_version), Some(700));
    }
}
