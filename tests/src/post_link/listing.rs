//! What LLVM's own tools say about a module. Each distinct module is judged once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, iter};

use serde::{Deserialize, Serialize};

use super::spelling::{Speller, without_suffix};
use crate::{Dpcpp, Run, case, stored_value};

/// Linkages of variables that may be dropped when nothing uses them, or are not definitions.
const DISCARDABLE: [&str; 5] =
    ["private", "internal", "linkonce", "available_externally", "external"];

/// A verified module, free of the numbers that depend on what else it holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub triple: String,
    pub defined: BTreeMap<String, Function>,
    pub declared: BTreeSet<String>,
    /// The variables that another module may rely on.
    pub lasting_variables: BTreeSet<String>,
    pub used_variables: BTreeSet<String>,
    /// The variables that nothing but LLVM's own lists refers to.
    pub unused_variables: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Function {
    /// Linkage, signature, attributes and attached metadata.
    pub header: String,
    /// A hash of the instructions.
    pub body: String,
}

impl Listing {
    /// As LLVM 21 reads it, or what its verifier objects to.
    pub fn of(module: &Path) -> Result<Self, String> {
        Self::by("opt", module)
    }

    pub fn by(opt: &str, module: &Path) -> Result<Self, String> {
        let this_code = concat!(include_str!("listing.rs"), include_str!("spelling.rs"));
        let key = [opt.as_bytes(), this_code.as_bytes(), &fs::read(module).unwrap()];
        stored_value("listing", &key, || {
            let mut opt = Dpcpp::default().command(opt);
            let mut ran = opt.words("-passes=verify -S").arg(module).ran();
            // Only DPC++ knows `spir64_gen` and `spir64_x86_64`.
            if ran.stderr.contains("unrecognized architecture 'spir64_") {
                ran = opt.arg("-mtriple=spir64-unknown-unknown").ran();
            }
            // Broken debug info is dropped with no more than a warning.
            let is_complaint = |line: &str| !line.contains("failed to create target machine");
            match ran.status == Some(0) && !ran.stderr.lines().any(is_complaint) {
                true => Ok(Self::parse(&ran.stdout)),
                false => Err(excerpt(&ran.stderr)),
            }
        })
    }

    fn parse(text: &str) -> Self {
        let mut speller = Speller::new(text);
        let mut listing = Self::default();
        let mut namesakes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(triple) = line.strip_prefix("target triple = ") {
                listing.triple = triple.trim_matches('"').to_owned();
            } else if line.starts_with("declare ") {
                listing.declared.insert(symbol(line));
            } else if line.starts_with("define ") {
                let mut body = blake3::Hasher::new();
                for line in lines.by_ref().take_while(|&line| line != "}") {
                    // The comment after a label lists predecessors in use-list order.
                    let line = line.split_once("; preds").map_or(line, |(label, _)| label);
                    body.update(speller.spell(line.trim_end()).as_bytes());
                }
                let body = body.finalize().to_hex()[..16].to_owned();
                let header = speller.spell(line);
                let name = symbol(line);
                let name = if line.starts_with("define internal ") {
                    without_suffix(&name)
                } else {
                    &name
                };
                namesakes.entry(name.to_owned()).or_default().push(Function { header, body });
            } else if let Some((_, rest)) = line.strip_prefix('@').and_then(|l| l.split_once(" = "))
                && !DISCARDABLE.iter().any(|linkage| rest.starts_with(linkage))
            {
                listing.lasting_variables.insert(symbol(line));
            }
        }
        (listing.used_variables, listing.unused_variables) = variables_by_use(text);
        for (name, mut functions) in namesakes {
            functions.sort();
            let names = iter::once(name.clone()).chain((2..).map(|nth| format!("{name} ({nth})")));
            listing.defined.extend(names.zip(functions));
        }
        listing
    }
}

/// Those that code or an initializer refers to, and the rest.
fn variables_by_use(text: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let variables = text.lines().filter(|line| line.starts_with('@'));
    let code = text.lines().filter(|line| line.starts_with(' ') && !line.contains("#dbg_"));
    let initializers = variables.clone().filter(|line| !line.starts_with("@llvm."));
    let words =
        code.chain(initializers.map(|line| &line[1..])).flat_map(|it| it.split([' ', ',', ')']));
    let used: BTreeSet<_> = words.filter(|word| word.starts_with('@')).map(symbol).collect();
    variables.map(symbol).partition(|name| used.contains(name))
}

fn symbol(line: &str) -> String {
    let rest = line.split_once('@').unwrap().1;
    let name = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split(['(', ' ']).next(),
    };
    name.unwrap().to_owned()
}

fn excerpt(message: &str) -> String {
    message.lines().take(4).collect::<Vec<_>>().join(" / ").chars().take(600).collect()
}

/// Why `dpcpp`'s `llvm-spirv`, called as its driver calls it, rejects `module`.
pub fn spirv_error(dpcpp: Dpcpp, module: &Path) -> Option<String> {
    stored_value("spirv", &[dpcpp.0.as_bytes(), &fs::read(module).unwrap()], || {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut translator = dpcpp.command(dpcpp.tools().join("llvm-spirv"));
        let ran =
            translator.args(spirv_flags(dpcpp)).arg(module).arg("-o").arg(output.path()).ran();
        (ran.status != Some(0)).then(|| excerpt(&ran.stderr))
    })
}

fn spirv_flags(dpcpp: Dpcpp) -> Vec<String> {
    stored_value("spirv-flags", &[dpcpp.0.as_bytes()], || {
        let plan = dpcpp.command("icpx").words("-fsycl -###").arg(case("tour.cpp")).succeeds();
        let line = plan.stderr.lines().find(|line| line.contains("/llvm-spirv\"")).unwrap();
        line.split('"').filter(|word| word.starts_with("-spirv-")).map(str::to_owned).collect()
    })
}
