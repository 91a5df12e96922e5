//! Each SYCL, offload and link option in the driver's own list, with both offload drivers:
//! `fatlink link` gives the stock link's result, or says why it hands over.
//!
//! `tests/cases/link/options.txt` says which. An option that is not in that file fails.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, case, stored_value};
use libtest_mimic::{Arguments, Failed, Trial};
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

const DRIVERS: [(&str, &str); 2] = [("default", ""), ("new", "--offload-new-driver")];
/// In the name or the description of each option that is tried.
const TOPICS: [&str; 4] = ["sycl", "offload", "link", "ftarget-"];
/// The options of other platforms and languages that mention those topics.
const OTHER_TOPICS: [&str; 8] =
    ["openmp", "hip", "cuda", "darwin", "apple", "z/os", "xray", "libomptarget"];

const RECORDED: &str = r#""-ftarget-register-alloc-mode=pvc:-ze-intel-enable-auto-large-GRF-mode""#;

/// All that a link is compared by.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Observed {
    succeeds: bool,
    /// What else it wrote.
    files: BTreeSet<String>,
    images: BTreeSet<String>,
    host: BTreeSet<String>,
}

fn main() {
    let table = fs::read_to_string(case("link/options.txt")).unwrap();
    let rows = Vec::from_iter(table.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let mut words = shlex::split(line).unwrap();
        let option = words.split_off(DRIVERS.len());
        (words, option)
    }));
    let classed = Vec::from_iter(rows.iter().map(|(_, option)| option[0].clone()));
    let mut trials = vec![Trial::test("every_option_is_classed", move || all_are_in(&classed))];
    for (classes, option) in rows {
        for ((name, driver), class) in DRIVERS.into_iter().zip(classes) {
            let (name, option) = (format!("{name}::{}", option.join(" ")), option.clone());
            trials.push(Trial::test(name, move || check(driver, &option, &class)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn all_are_in(classed: &[String]) -> Result<(), Failed> {
    let help = Scratch::default().command("icpx").arg("--help-hidden").succeeds().stdout;
    let is_tried = |entry: &&str| {
        let text = entry.to_lowercase();
        text.contains("sycl")
            || text.split(' ').next().is_some_and(|name| name.contains("offload"))
            || TOPICS.iter().any(|topic| text.contains(topic))
                && !OTHER_TOPICS.iter().any(|topic| text.contains(topic))
    };
    let name = |entry: &str| format!("-{}", entry.split([' ', '<', '\n']).next().unwrap());
    let names = BTreeSet::from_iter(help.split("\n  -").skip(1).filter(is_tried).map(name));
    assert!(names.len() > 100, "{help}");
    let is_classed = |name: &String| {
        classed.iter().any(|own| own == name || name.ends_with(['=', ',']) && own.starts_with(name))
    };
    match Vec::from_iter(names.into_iter().filter(|name| !is_classed(name))) {
        missing if missing.is_empty() => Ok(()),
        missing => Err(format!("options.txt lacks {}", missing.join(" ")).into()),
    }
}

fn check(driver: &str, option: &[String], class: &str) -> Result<(), Failed> {
    let object =
        Dpcpp::default().compile(&case("link/two_kernels.cpp"), &format!("-c -fPIC {driver}"));
    let link = |command: fn(&Scratch) -> Command| {
        let scratch = Scratch::default();
        fs::copy(&object, scratch.path("k.o")).unwrap();
        let ran = command(&scratch).words(driver).words("-shared k.o -o out").args(option).ran();
        (outcome(&scratch, ran.status == Some(0)), ran.stderr)
    };
    let (mut ours, said) = link(|scratch| scratch.link(""));
    match (class, said.contains("FATLINK_HANDOVER=never")) {
        ("equal" | "keeps-kernels", false) => {
            let key = [object.as_os_str().as_encoded_bytes(), &option.join("\0").into_bytes()];
            let mut stock = stored_value("option-link", &key, || link(Scratch::icpx).0);
            if !driver.is_empty() {
                // The new driver's stock tool drops the option that the object records, and leaves
                // the `=` of its own flag before the link's.
                ours.images = without(&ours.images, &[&format!("{RECORDED}, "), RECORDED], "");
                stock.images = without(&stock.images, &["\"="], "\"");
            }
            if class == "keeps-kernels" {
                let have_kernels =
                    |all: &BTreeSet<String>| all.iter().any(|image| image.contains("First"));
                assert!(have_kernels(&ours.images) && !have_kernels(&stock.images), "{ours:?}");
                stock.images = ours.images.clone();
            }
            if ours != stock {
                return Err(format!("{said}\nours: {ours:#?}\nstock: {stock:#?}").into());
            }
            Ok(())
        }
        ("equal", true) => Err(format!("it is handed over: {said}").into()),
        (reason, true) if said.contains(reason) => Ok(()),
        (reason, _) => Err(format!("no hand-over names {reason}: {said}").into()),
    }
}

fn without(images: &BTreeSet<String>, texts: &[&str], instead: &str) -> BTreeSet<String> {
    let replace =
        |image: &String| texts.iter().fold(image.clone(), |all, text| all.replace(text, instead));
    images.iter().map(replace).collect()
}

fn outcome(scratch: &Scratch, succeeds: bool) -> Observed {
    let names = fs::read_dir(scratch.root()).unwrap();
    let names = names.map(|entry| entry.unwrap().file_name().display().to_string());
    let files = names.filter(|name| name != "cache" && name != ".slots").collect();
    let bytes = fs::read(scratch.path("out")).unwrap_or_default();

    let mut images = BTreeSet::new();
    for image in Binary::read(&bytes).map(|binary| binary.images).unwrap_or_default() {
        let options = [&image.sycl().compile_options, &image.sycl().link_options];
        let options = options.map(|words| Vec::from_iter(words.split_whitespace()));
        let names = BTreeSet::from_iter(&image.entries);
        let (target, is_compressed) = (&image.sycl().target_string, image.is_compressed());
        images.insert(format!("{target} {names:?} {options:?} {is_compressed}"));
    }
    let mut host = BTreeSet::new();
    if let Ok(file) = object::File::parse(&*bytes) {
        host.insert(format!("{:?}, {} symbols", file.kind(), file.symbols().count().min(1)));
        let sections = file.sections().map(|section| section.name().unwrap().to_owned());
        host.extend(sections.filter(|name| name.contains("hash")));
        let dynamic = scratch.command("readelf").words("-d out").succeeds().stdout;
        let entries = dynamic.lines().filter(|line| line.ends_with(']') || line.contains("FLAGS"));
        host.extend(entries.map(str::to_owned));
    }
    Observed { succeeds, files, images, host }
}
