//! Dependencies between the crates run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use fatlink_tests::{Run, repository};

/// The crates by folder, lowest layer first. A crate may use only those of earlier layers.
const LAYERS: &[&[&str]] = &[
    &["support/files"],
    &["formats/bitcode", "formats/image-format", "support/store"],
    &["device-config", "offload-wrapper", "support/tool-identity"],
    &["post-link", "binaries/catalog", "link/back-ends"],
    &["binaries/report"],
    &["image-selector"],
    &[
        "binaries/inspect",
        "link/remote",
        "image-selector/c-api",
        "image-selector/interposer",
        "examples/rust",
    ],
    &["link/device-link", "binaries/edit", "python"],
    &["link/compile"],
    &["cli"],
    &["tests"],
    &["fuzz"],
];

/// These end up in users' processes.
const RUN_TIME: [&str; 4] =
    ["image-selector", "image-selector/c-api", "image-selector/interposer", "python"];
const LINK_TIME: [&str; 3] = ["link/back-ends", "link/remote", "link/device-link"];

/// Each crate's folder, with those of the workspace's crates that it links.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).words("metadata --no-deps --format-version 1");
    let metadata = cargo.succeeds().json();
    let folder = |path: &Path| path.strip_prefix(repository()).unwrap().display().to_string();
    let describe = |package: &serde_json::Value| {
        let manifest = Path::new(package["manifest_path"].as_str().unwrap());
        let all = package["dependencies"].as_array().unwrap().iter();
        let own = all.filter(|it| it["kind"] != "dev").filter_map(|it| it["path"].as_str());
        (folder(manifest.parent().unwrap()), own.map(|path| folder(Path::new(path))).collect())
    };
    metadata["packages"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_crate_uses_only_lower_layers() {
    let layer = |name: &str| {
        let found = LAYERS.iter().position(|layer| layer.contains(&name));
        found.unwrap_or_else(|| panic!("give {name} a place in LAYERS"))
    };
    for (user, used) in dependencies() {
        let own = layer(&user);
        for used in used {
            assert!(layer(&used) < own, "{user} must not depend on {used}");
        }
    }
}

#[test]
fn the_run_time_libraries_link_nothing_of_the_device_link() {
    let all = dependencies();
    for library in RUN_TIME.into_iter().filter(|name| all.contains_key(*name)) {
        let mut unvisited = vec![library];
        while let Some(name) = unvisited.pop() {
            assert!(!LINK_TIME.contains(&name), "{library} links {name}");
            unvisited.extend(all[name].iter().map(String::as_str));
        }
    }
}
