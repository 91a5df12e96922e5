//! The manual says what the product does. `FATLINK_UPDATE=1` rewrites what this test compares.

use std::path::{Path, PathBuf};
use std::{env, fs};

use fatlink_tests::{Run, Scratch, fatlink_binary, repository};

const OPENING: &str = "```console\n";
const CLOSING: &str = "```\n";

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == "md")).collect();
    pages.sort();
    pages
}

fn all_pages() -> Vec<PathBuf> {
    [".", "docs/guides", "docs"].into_iter().flat_map(pages_in).collect()
}

#[track_caller]
fn assert_current(page: &Path, current: &str, essence: fn(&str) -> String) {
    if env::var_os("FATLINK_UPDATE").is_some() {
        return fs::write(page, current).unwrap();
    }
    let written = fs::read_to_string(page).unwrap();
    let differing = written.lines().zip(current.lines()).find(|(a, b)| essence(a) != essence(b));
    assert!(
        differing.is_none() && written.lines().count() == current.lines().count(),
        "{} is out of date at {differing:?}; FATLINK_UPDATE=1 rewrites it",
        page.display()
    );
}

#[test]
fn the_command_reference_is_made_from_the_help() {
    let reference = Scratch::default().fatlink().arg("reference").succeeds().stdout;
    assert!(reference.contains("## fatlink link") && reference.contains("-spec-const"));
    assert_current(&repository().join("docs/reference.md"), &reference, str::to_owned);
}

/// Sizes, shares and the widths of columns move with the back ends' versions.
fn without_sizes(line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_unit =
        |word: &str| ["B", "KiB", "MiB", "times"].contains(&word.trim_matches([',', '.', ')']));
    let is_size = |at: usize| {
        is_unit(words[at])
            || words[at].contains('%')
            || words.get(at + 1).is_some_and(|it| is_unit(it))
    };
    Vec::from_iter((0..words.len()).filter(|&at| !is_size(at)).map(|at| words[at])).join(" ")
}

/// The pages' examples run in one folder, starting with the README's, as a reader would run them.
#[test]
fn the_console_examples_print_what_they_show() {
    let scratch = Scratch::default();
    for example in ["demo.cpp", "big_table.cpp", "opencl/kernels.cl"]
        .map(|it| repository().join("examples").join(it))
    {
        fs::copy(&example, scratch.path(example.file_name().unwrap())).unwrap();
    }
    std::os::unix::fs::symlink(repository().join("include"), scratch.path("include")).unwrap();
    let mut settings =
        format!("PATH='{}':$PATH; exec 2>&1\n", fatlink_binary().parent().unwrap().display());
    let mut commands = 0;
    for page in all_pages() {
        let text = fs::read_to_string(&page).unwrap();
        let mut parts = text.split(OPENING);
        let mut current = parts.next().unwrap().to_owned();
        for part in parts {
            let (block, rest) = part.split_once(CLOSING).unwrap();
            current += OPENING;
            for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
                let printed =
                    scratch.command("bash").arg("-c").arg(format!("{settings}{command}")).ran();
                assert_ne!(printed.status, Some(2), "{command}: {printed:?}");
                if command.contains('=') && !command.contains(' ') {
                    settings += &format!("{command}\n");
                }
                current += &format!("$ {command}\n{}", printed.stdout);
                commands += 1;
            }
            current += &format!("{CLOSING}{rest}");
        }
        assert_current(&page, &current, without_sizes);
    }
    assert!(commands >= 10);
}

#[test]
fn links_between_pages_lead_somewhere() {
    let anchor = |heading: &str| {
        let letters = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        letters.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let mut broken = Vec::new();
    for page in all_pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for (link, _) in prose.split("](").skip(1).filter_map(|rest| rest.split_once(')')) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&path).unwrap_or_default();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            let leads_there =
                link.contains("://") || path.exists() && (fragment.is_empty() || has_heading());
            broken.extend((!leads_there).then(|| format!("{}: {link}", page.display())));
        }
    }
    assert_eq!(broken, [""; 0]);
}
