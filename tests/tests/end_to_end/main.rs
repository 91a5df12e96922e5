//! `fatlink post-link` as users meet it: under the real driver, and on the command line.

mod bad_input;
mod demo;
mod filtering;
mod hand_over;
mod options;
mod producers;
mod programs;
mod stability;

use std::fs;
use std::path::Path;

use fatlink_tests::post_link::{Build, Image, PostLink, Program};
use fatlink_tests::{Dpcpp, Ran, Run, Scratch};

fn build(case: &str, targets: &str, flags: &str) -> Build {
    Program::named(case).build(Dpcpp::default(), targets, flags)
}

/// The kernels `Halve`, in float, and `Third`, in double.
fn two_kernels() -> PostLink {
    build("mixed_fp64.cpp", "spir64", "").post_link()
}

fn image_of<'a>(images: &'a [Image], kernel: &str) -> &'a Image {
    let found = images.iter().find(|image| image.holds(kernel));
    found.unwrap_or_else(|| panic!("no image holds {kernel}: {images:?}"))
}

/// Whether `a.out` holds real code for `kernel` on `target`, rather than a placeholder.
fn is_compiled(scratch: &Scratch, kernel: &str, target: &str) -> bool {
    let report = scratch.fatlink().words("inspect a.out --json").succeeds().json();
    let is_it = |image: &&serde_json::Value| {
        image["target"] == target && image["kernels"].to_string().contains(kernel)
    };
    let image = report["images"].as_array().unwrap().iter().find(is_it);
    image.unwrap_or_else(|| panic!("no {target} image of {kernel}: {report}"))["placeholder"]
        == false
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_one_error_line(ran: &Ran, parts: &[&str]) {
    assert!(ran.stdout.is_empty() && ran.stderr.lines().count() == 1, "{ran:?}");
    assert_mentions(&ran.stderr, &["error"]);
    assert_mentions(&ran.stderr, parts);
}

/// Sorted.
fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}
