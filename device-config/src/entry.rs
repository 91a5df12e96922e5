//! The schema: from YAML nodes to entries as one file states them, before `extends` and layering.

use fatlink_image_format::AspectId;

use crate::diagnostic::{Place, Result, unknown};
use crate::value::{Placed, boolean, fields, integer, limited_list, list, name, or_unknown};
use crate::value::{parsed, positive, same_key, sorted, stated};
use crate::yaml::Node;
use crate::{Architecture, Extent, InstructionSet, IpVersion, MatrixCombination, MatrixType};
use crate::{all_aspects, aspect_by_name, aspect_label, options};

const SCHEMA_VERSION: u32 = 1;
const MAX_ENTRIES: usize = 1024;
const MAX_PARENTS: usize = 16;
const MAX_ASPECT_NUMBER: u32 = 1023;

/// The outer `None` is a key that is left out; the inner one is the value `unknown`.
type Fact<T> = Option<Option<T>>;

#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub extends: Vec<Placed<String>>,
    pub aliases: Option<Vec<Placed<String>>>,
    pub products: Option<Vec<String>>,
    pub architecture: Option<Architecture>,
    pub instruction_set: Option<Placed<Option<InstructionSet>>>,
    pub aspects: Option<Vec<Placed<AspectId>>>,
    pub absent_aspects: Option<Vec<Placed<AspectId>>>,
    pub may_support_other_aspects: Option<bool>,
    pub sub_group_sizes: Fact<Vec<u32>>,
    pub max_work_group_size: Fact<u64>,
    pub max_work_item_sizes: Fact<[u64; 3]>,
    pub joint_matrix: Fact<Vec<MatrixCombination>>,
    pub max_argument_bytes: Fact<u32>,
    pub ip_versions: Option<Vec<Placed<IpVersion>>>,
    pub compatible_binaries: Option<Vec<IpVersion>>,
    pub aot_toolchain: Option<String>,
    pub aot_toolchain_options: Option<String>,
    pub source: Option<String>,
}

pub(crate) struct NamedEntry {
    pub name: String,
    pub place: Place,
    pub entry: Entry,
}

pub(crate) const ENTRY_KEYS: &[&str] = &[
    "extends",
    "aliases",
    "products",
    "architecture",
    "instruction-set",
    "aspects",
    "absent-aspects",
    "may_support_other_aspects",
    "sub-group-sizes",
    "max-work-group-size",
    "max-work-item-sizes",
    "joint-matrix",
    "max-argument-bytes",
    "ip-versions",
    "compatible-binaries",
    "aot-toolchain",
    "aot-toolchain-options",
    "aot-toolchain-ocloc-device",
    "ocloc-device",
    "source",
];

pub(crate) const MATRIX_KEYS: &[&str] =
    &["a", "b", "c", "d", "m", "n", "k", "max-m", "max-n", "max-k"];

pub(crate) fn read_entries(documents: &[Node]) -> Result<Vec<NamedEntry>> {
    let mut entries = Vec::new();
    for document in documents {
        for (key, value) in document.pairs("a mapping of target names")? {
            let text = key.text("a target name")?;
            if text == "$schema" {
                continue;
            }
            if same_key(text, "schema-version") {
                check_version(value)?;
                continue;
            }
            if let Some(misplaced) = ENTRY_KEYS.iter().find(|known| same_key(text, known)) {
                let message = format!("`{misplaced}` must be indented under a target's name");
                return Err(key.place.problem(message));
            }
            if entries.len() == MAX_ENTRIES {
                let message = format!("the file has more than the limit of {MAX_ENTRIES} entries");
                return Err(key.place.problem(message));
            }
            let (name, place) = name(key)?;
            entries.push(NamedEntry { name, place, entry: read_entry(value)? });
        }
    }
    Ok(entries)
}

fn check_version(node: &Node) -> Result<()> {
    match positive::<u32>(node)? {
        SCHEMA_VERSION => Ok(()),
        newer => Err(node.place.problem(format!(
            "schema version {newer} needs a newer fatlink; this one reads version {SCHEMA_VERSION}"
        ))),
    }
}

fn read_entry(node: &Node) -> Result<Entry> {
    let mut entry = Entry::default();
    let mut ocloc_device = None;
    for (key, value) in fields(node, ENTRY_KEYS, "a mapping with keys such as `aspects`")? {
        match key {
            "extends" => entry.extends = limited_list(value, MAX_PARENTS, name)?,
            "aliases" => entry.aliases = Some(list(value, name)?),
            "products" => entry.products = Some(list(value, product)?),
            "architecture" => entry.architecture = Some(architecture(value)?),
            "instruction-set" => {
                entry.instruction_set = Some((or_unknown(value, instruction_set)?, value.place));
            }
            "aspects" => entry.aspects = Some(list(value, aspect)?),
            "absent-aspects" => entry.absent_aspects = Some(list(value, aspect)?),
            "may_support_other_aspects" => entry.may_support_other_aspects = Some(boolean(value)?),
            "sub-group-sizes" => {
                // Every device has some size; upstream writes `[]` where it does not know them.
                let sizes = or_unknown(value, |value| list(value, positive).map(sorted))?;
                entry.sub_group_sizes = Some(sizes.filter(|sizes| !sizes.is_empty()));
            }
            "max-work-group-size" => entry.max_work_group_size = Some(or_unknown(value, positive)?),
            "max-work-item-sizes" => entry.max_work_item_sizes = Some(or_unknown(value, triple)?),
            "joint-matrix" => {
                entry.joint_matrix = Some(or_unknown(value, |value| list(value, combination))?);
            }
            "max-argument-bytes" => entry.max_argument_bytes = Some(or_unknown(value, positive)?),
            "ip-versions" => {
                entry.ip_versions = Some(list(value, |item| Ok((ip_version(item)?, item.place)))?);
            }
            "compatible-binaries" => entry.compatible_binaries = Some(list(value, ip_version)?),
            "aot-toolchain" => entry.aot_toolchain = stated(value)?.map(toolchain),
            "aot-toolchain-options" => entry.aot_toolchain_options = options::read(value)?,
            "aot-toolchain-ocloc-device" | "ocloc-device" => ocloc_device = Some(value),
            "source" => entry.source = stated(value)?,
            _ => unreachable!("{key} is listed as a key and has no reader"),
        }
    }
    if let Some(device) = ocloc_device {
        let others = entry.aot_toolchain_options.take().unwrap_or_default();
        if others.split_whitespace().any(|word| word == "-device") {
            return Err(device.place.problem("`aot-toolchain-options` already names a device"));
        }
        let options = format!("-device {} {others}", device.text("a device name for ocloc")?);
        entry.aot_toolchain_options = Some(options.trim_end().to_owned());
        entry.aot_toolchain.get_or_insert_with(|| "ocloc".to_owned());
    }
    for (absent, place) in entry.absent_aspects.iter().flatten() {
        if entry.aspects.iter().flatten().any(|(present, _)| present == absent) {
            let name = aspect_label(*absent);
            return Err(
                place.problem(format!("`{name}` is in both `aspects` and `absent-aspects`"))
            );
        }
    }
    Ok(entry)
}

/// Any tool may be named; those that tell a target's family are known in any letter case.
fn toolchain(typed: String) -> String {
    let known = ["ocloc", "opencl-aot"].into_iter().find(|tool| same_key(&typed, tool));
    known.map_or(typed, str::to_owned)
}

fn product(node: &Node) -> Result<String> {
    node.text("a product's name").map(str::to_owned)
}

fn triple(node: &Node) -> Result<[u64; 3]> {
    let wrong = |sizes: Vec<_>| format!("expected 3 sizes, for x, y and z, found {}", sizes.len());
    list(node, positive)?.try_into().map_err(|sizes| node.place.problem(wrong(sizes)))
}

fn aspect(node: &Node) -> Result<Placed<AspectId>> {
    let text = node.text("an aspect's name or number")?;
    let aspect = if text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) {
        let number = integer(text).filter(|&number| number <= MAX_ASPECT_NUMBER.into());
        let out_of_range =
            || node.is_not(&format!("an aspect number from 0 to {MAX_ASPECT_NUMBER}"));
        crate::aspect::NUMBERED_AS.aspect(number.ok_or_else(out_of_range)? as u32)
    } else {
        let bare = text.trim_start_matches("sycl::").trim_start_matches("aspect::");
        let names = all_aspects().map(|(_, name)| name);
        let found = aspect_by_name(bare).or_else(|| aspect_by_name(&bare.replace('-', "_")));
        found.ok_or_else(|| node.place.problem(unknown("aspect", bare, names)))?
    };
    Ok((aspect, node.place))
}

fn architecture(node: &Node) -> Result<Architecture> {
    let expected = "an architecture such as `intel_gpu`, `sm_86`, `gfx90a`, `cpu` or `spir64`";
    parsed(node, expected, Architecture::parse)
}

fn instruction_set(node: &Node) -> Result<InstructionSet> {
    let text = node.text("an instruction set")?;
    let names = InstructionSet::ALL.map(InstructionSet::name);
    InstructionSet::parse(text)
        .ok_or_else(|| node.place.problem(unknown("instruction set", text, names)))
}

fn ip_version(node: &Node) -> Result<IpVersion> {
    parsed(node, "an IP version such as `12.60.7`", |text| {
        let packed = || Some(IpVersion(integer(text)?.try_into().ok()?));
        IpVersion::parse(text).or_else(|| packed().filter(|version| version.architecture() > 0))
    })
}

fn matrix_type(node: &Node) -> Result<MatrixType> {
    let text = node.text("a matrix type")?;
    let names = MatrixType::NAMED.map(|row| row.1);
    MatrixType::parse(text).ok_or_else(|| node.place.problem(unknown("matrix type", text, names)))
}

fn combination(node: &Node) -> Result<MatrixCombination> {
    let fields = fields(node, MATRIX_KEYS, "a mapping such as `{a: fp16, c: fp32, m: 8, ...}`")?;
    let get = |key: &str| fields.iter().find(|field| field.0 == key).map(|field| field.1);
    let lacks = |keys: String| node.place.problem(format!("this matrix shape needs {keys}"));
    let types = |key, default| {
        let value = get(key).or(get(default)).ok_or_else(|| lacks(format!("`{default}`")))?;
        list(value, matrix_type).map(sorted)
    };
    let extent = |exact, most| match (get(exact), get(most)) {
        (Some(size), None) => positive(size).map(Extent::Exactly),
        (None, Some(size)) => positive(size).map(Extent::UpTo),
        _ => Err(lacks(format!("either `{exact}` or `{most}`"))),
    };
    Ok(MatrixCombination {
        a: types("a", "a")?,
        b: types("b", "a")?,
        c: types("c", "c")?,
        d: types("d", "c")?,
        m: extent("m", "max-m")?,
        n: extent("n", "max-n")?,
        k: extent("k", "max-k")?,
    })
}
