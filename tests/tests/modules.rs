//! The files of the crates that read binaries import in one direction.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Those of `image-selector`. Each may import from those before it.
const LAYERS: &str = "choice fallback messages device process drivers load selector interpose ffi";

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The text without comments and unit tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn first_word(text: &str) -> &str {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()
}

fn root() -> PathBuf {
    fatlink_tests::repository().join("image-selector/src")
}

#[test]
fn a_layer_imports_only_from_those_before_it() {
    let height = |name: &str| LAYERS.split(' ').position(|layer| layer == name);
    for file in sources(&root()).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let relative = file.strip_prefix(root()).unwrap().to_str().unwrap();
        let own =
            height(first_word(relative)).unwrap_or_else(|| panic!("{relative} is in no layer"));
        for rest in code(&file).split("crate::").skip(1) {
            let name = first_word(rest);
            assert!(height(name).is_some_and(|it| it < own), "{relative} imports crate::{name}");
        }
    }
}

/// The files that `file` imports from within its crate. A re-export is no import.
fn imports(file: &Path, root: &Path) -> Vec<PathBuf> {
    let (code, mut found) = (code(file), Vec::new());
    for mut path in code.lines().filter_map(|line| line.strip_prefix("use ")) {
        let mut module = file.with_extension("");
        if file.ends_with("mod.rs") {
            module.pop();
        }
        if let Some(rest) = path.strip_prefix("crate::") {
            (module, path) = (root.to_owned(), rest);
        }
        let is_relative = path.starts_with("super::");
        while let Some(rest) = path.strip_prefix("super::") {
            module.pop();
            path = rest;
        }
        let names = path.strip_prefix('{').map_or(vec![path], |list| list.split(", ").collect());
        for name in names.into_iter().map(first_word).filter(|name| !name.is_empty()) {
            let child = module.join(name);
            let mut candidates = vec![child.with_extension("rs"), child.join("mod.rs")];
            candidates.extend(is_relative.then(|| module.join("mod.rs")));
            found.extend(candidates.into_iter().find(|candidate| candidate.exists()));
        }
    }
    found
}

#[test]
fn no_files_import_each_other_in_a_ring() {
    let mut left = BTreeMap::new();
    for name in ["image-selector", "binaries/catalog", "binaries/report", "binaries/inspect"] {
        let root = fatlink_tests::repository().join(name).join("src");
        let files = sources(&root)
            .into_iter()
            .filter(|file| file.extension().is_some_and(|kind| kind == "rs"));
        left.extend(files.map(|file| (file.clone(), imports(&file, &root))));
    }
    assert!(left.values().flatten().count() > 100, "the imports were not found");
    while let Some((leaf, _)) =
        left.iter().find(|it| it.1.iter().all(|file| !left.contains_key(file)))
    {
        left.remove(&leaf.clone());
    }
    assert!(left.is_empty(), "these are in a ring, or import from one: {:#?}", left.keys());
}
