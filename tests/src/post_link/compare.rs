//! Holds a list of images against the stock tool's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use fatlink_image_format::{PropertySets, PropertyValue, names};

use super::{Image, Listing, PostLink, spirv_error};

/// The id of a specialization constant's descriptor that stands for padding.
const PADDING: u32 = u32::MAX;
const LEAF: &str = ", leaf at ";
const CLASH: &str = " with an id that is taken";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Groups,
    Properties,
    /// Which functions and variables are defined, and how.
    Definitions,
    /// LLVM's verifier or `llvm-spirv` rejects the module.
    Validity,
}

#[derive(Debug)]
pub struct Difference {
    pub topic: Topic,
    text: String,
}

impl Difference {
    /// Whether it is only the mark that [`PostLink::marking_fp64`] gave `function`.
    pub fn is_added_mark(&self, function: &str) -> bool {
        let rest = self.text.split_once(&format!("{function}: stock has `!sycl_used_aspects="));
        let mark = rest.and_then(|(_, rest)| rest.strip_suffix("`, ours ``"));
        mark.is_some_and(|mark| !mark.contains(' '))
    }
}

impl Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.topic, self.text)
    }
}

impl PostLink {
    /// How `ours` differs from what the stock tool makes of this call. The order of rows and of
    /// keys is free, as are specialization ids and buffer offsets; `fatlink/` sets are left out.
    /// An image may lack a variable that it does not use, if another image has it.
    pub fn differences(&self, ours: &[Image]) -> Vec<Difference> {
        let input = Listing::of(&self.input).expect("the input is valid");
        let mut unmatched: Vec<_> = ours.iter().collect();
        let mut found = Vec::new();
        let mut report = |topic, image: &Image, text: &str| {
            let file = image.code.file_name().unwrap().display();
            let first = image.symbols.first().map_or("no entry point", String::as_str);
            let text = format!("{file} ({} symbols; {first}): {text}", image.symbols.len());
            found.push(Difference { topic, text });
        };
        let held = BTreeSet::from_iter(ours.iter().flat_map(variables));
        let all_have_code = !ours.iter().any(Image::is_placeholder);
        for mut stock in self.expected() {
            let Some(at) = unmatched.iter().position(|ours| identity(ours) == identity(&stock))
            else {
                report(Topic::Groups, &stock, "only the stock tool has this group");
                continue;
            };
            let ours = unmatched.remove(at);
            let mut elsewhere = Listing::of(&stock.code).unwrap_or_default().unused_variables;
            let here = variables(ours);
            elsewhere.retain(|name| {
                !here.contains(name)
                    && (held.contains(name) || !all_have_code || name.starts_with("llvm."))
            });
            stock.properties = without_variables(&stock.properties, &ours.properties, &elsewhere);
            if !self.flags.iter().any(|flag| flag.starts_with("-split=")) {
                widen_shapes(&mut stock.properties, &ours.properties);
            }
            for text in property_differences(&stock.properties, &ours.properties) {
                report(Topic::Properties, ours, &text);
            }
            for (topic, text) in self.code_differences(&input, &stock, ours, &elsewhere) {
                report(topic, ours, &text);
            }
        }
        for ours in unmatched {
            report(Topic::Groups, ours, "only fatlink has this group");
        }
        found
    }

    fn expected(&self) -> Vec<Image> {
        let mut images = self.stock();
        let mut previous: Option<Image> = None;
        for image in &mut images {
            if let Some(target) = &self.target {
                let target = PropertyValue::bytes(target.as_str());
                image.properties.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, target);
            }
            // For NVPTX, the stock tool finds no kernels in a default-value image, and so leaves
            // out their names and attributes.
            let has_defaults =
                image.properties.flag(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED);
            if let Some(original) = previous.filter(|_| has_defaults && image.symbols.is_empty()) {
                let attributes = original.properties.set(names::MISC_PROPERTIES).cloned();
                image
                    .properties
                    .set_mut(names::MISC_PROPERTIES)
                    .extend(attributes.unwrap_or_default());
                image.symbols = original.symbols;
            }
            previous = Some(image.clone());
        }
        images
    }

    /// Panics, listing the differences, if there are any.
    pub fn assert_agrees(&self, ours: &[Image]) {
        let lines: Vec<_> = self.differences(ours).iter().map(ToString::to_string).collect();
        assert!(lines.is_empty(), "{self:?}\n{}", lines.join("\n"));
    }

    fn code_differences(
        &self,
        input: &Listing,
        stock: &Image,
        ours: &Image,
        elsewhere: &BTreeSet<String>,
    ) -> Vec<(Topic, String)> {
        let listing = match Listing::of(&ours.code) {
            Ok(listing) => listing,
            Err(error) => return vec![(Topic::Validity, error)],
        };
        let mut expected = match ours.is_placeholder() {
            true => Ok(Listing::default()),
            false => Listing::of(&stock.code),
        };
        expected.iter_mut().for_each(|it| it.lasting_variables = &it.lasting_variables - elsewhere);
        // Some of the stock tool's default-value images for NVPTX are invalid, and no measure.
        let definitions =
            expected.iter().flat_map(|it| definition_differences(input, it, &listing));
        let mut found: Vec<_> = definitions.map(|text| (Topic::Definitions, text)).collect();
        if listing.triple.starts_with("spir")
            && let Some(error) = spirv_error(self.dpcpp, &ours.code)
            && spirv_error(self.dpcpp, &stock.code).is_none()
        {
            found.push((Topic::Validity, format!("llvm-spirv: {error}")));
        }
        found
    }
}

fn variables(image: &Image) -> BTreeSet<String> {
    let listing = Listing::of(&image.code).unwrap_or_default();
    &listing.used_variables | &listing.unused_variables
}

/// `stock`, less the keys about these variables that `ours` lacks. An id ends in the name.
fn without_variables(
    stock: &PropertySets,
    ours: &PropertySets,
    variables: &BTreeSet<String>,
) -> PropertySets {
    let mut sets = PropertySets::default();
    for (name, set) in stock.iter() {
        let mut rest = set.clone();
        rest.retain(|key, _| {
            let id = key.trim_end_matches("@global_id_mapping");
            ours.get(name, key).is_some() || !variables.iter().any(|it| id.ends_with(it))
        });
        if set.is_empty() || !rest.is_empty() {
            *sets.set_mut(name) = rest;
        }
    }
    sets
}

/// For an unsplit image the stock tool states the matrix shapes of one kernel, and fatlink of all.
fn widen_shapes(stock: &mut PropertySets, ours: &PropertySets) {
    for key in ["joint_matrix", "joint_matrix_mad"] {
        let shapes = |sets: &PropertySets| -> Option<BTreeSet<_>> {
            let list = sets.get(names::DEVICE_REQUIREMENTS, key)?.as_str()?;
            Some(list.split(';').map(str::to_owned).collect())
        };
        if shapes(stock).zip(shapes(ours)).is_some_and(|(stock, ours)| stock.is_subset(&ours)) {
            let all = ours.get(names::DEVICE_REQUIREMENTS, key).unwrap();
            stock.insert(names::DEVICE_REQUIREMENTS, key, all.clone());
        }
    }
}

/// What tells a row from the others.
fn identity(image: &Image) -> impl PartialEq {
    let marks = [
        (names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED),
        (names::MISC_PROPERTIES, names::IS_ESIMD_IMAGE),
        ("SYCL/devicelib metadata", "bfloat16"),
    ];
    (&image.symbols, marks.map(|(set, key)| image.properties.get(set, key)))
}

fn definition_differences(input: &Listing, stock: &Listing, ours: &Listing) -> Vec<String> {
    let describe = |listing: &Listing| -> BTreeMap<_, _> {
        let functions = listing.defined.iter().map(|(name, it)| (name.clone(), it.header.clone()));
        let variables = listing.lasting_variables.iter().map(|it| (it.clone(), "variable".into()));
        functions.chain(variables).collect()
    };
    let mut found = mismatches(&describe(stock), &describe(ours));
    // Code that is lowered may be spelled in more ways than one; the rest must come through as it is.
    for (name, function) in &ours.defined {
        let body = |listing: &Listing| Some(listing.defined.get(name)?.body.clone());
        if body(stock).is_some_and(|stock| stock != function.body) && body(stock) == body(input) {
            found.push(format!("{name}: the instructions have changed"));
        }
    }
    found
}

fn mismatches(stock: &BTreeMap<String, String>, ours: &BTreeMap<String, String>) -> Vec<String> {
    let keys: BTreeSet<_> = stock.keys().chain(ours.keys()).collect();
    let line = |key: &String| match (stock.get(key), ours.get(key)) {
        (Some(stock), Some(ours)) if stock == ours => None,
        (Some(stock), Some(ours)) => Some(format!("{key}: {}", where_they_part(stock, ours))),
        (Some(_), None) => Some(format!("{key}: only the stock tool has it")),
        (None, _) => Some(format!("{key}: only fatlink has it")),
    };
    keys.into_iter().filter_map(line).collect()
}

/// Both texts, less the words that they start and end with alike.
fn where_they_part(stock: &str, ours: &str) -> String {
    let [mut stock, mut ours] = [stock, ours].map(|text| text.split(' ').collect::<Vec<_>>());
    for _ in ["end", "start"] {
        while !stock.is_empty() && stock.last() == ours.last() {
            stock.pop();
            ours.pop();
        }
        stock.reverse();
        ours.reverse();
    }
    format!("stock has `{}`, ours `{}`", stock.join(" "), ours.join(" "))
}

fn property_differences(stock: &PropertySets, ours: &PropertySets) -> Vec<String> {
    let (stock, mut ours) = (meaning(stock), meaning(ours));
    // The stock tool gives no leaf to a constant's padding or undefined members, and fatlink does.
    ours.retain(|key, text| !key.contains(LEAF) || stock.contains_key(key) || text.contains(CLASH));
    mismatches(&stock, &ours)
}

/// Each `SYCL/` set and each of its keys, with what the runtime takes from it.
fn meaning(properties: &PropertySets) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    let mut defaults = properties
        .get(names::SPEC_CONSTANT_DEFAULTS, "all")
        .and_then(PropertyValue::as_array)
        .map_or(&[][..], |array| array.payload());
    let mut ids = BTreeSet::new();
    // DPC++ 2024.2 writes these two even when it has no constant to put in them.
    let has_constants = properties.set(names::SPEC_CONSTANTS).is_some_and(|set| !set.is_empty());
    let counts = |name: &str| match name {
        names::SPEC_CONSTANTS | names::SPEC_CONSTANT_DEFAULTS => has_constants,
        _ => name.starts_with("SYCL/"),
    };
    for (name, set) in properties.iter().filter(|(name, _)| counts(name)) {
        all.insert(format!("[{name}]"), String::new());
        for (key, value) in set {
            let text = match name {
                names::SPEC_CONSTANTS => {
                    for (offset, leaf) in constant_leaves(value, &mut defaults, &mut ids) {
                        all.insert(format!("[{name}] {key}{LEAF}{offset}"), leaf);
                    }
                    String::new()
                }
                names::SPEC_CONSTANT_DEFAULTS => String::new(),
                _ => show(value),
            };
            all.insert(format!("[{name}] {key}"), text);
        }
    }
    all
}

fn show(value: &PropertyValue) -> String {
    match value {
        PropertyValue::U32(number) => number.to_string(),
        PropertyValue::Bytes(array) => {
            format!("{}-bit:{}", array.bits().count(), array.payload().escape_ascii())
        }
    }
}

/// The offset and default of each leaf of one constant. As in the runtime, the constants take
/// their bytes from the front of `defaults` in the order of their keys.
fn constant_leaves(
    value: &PropertyValue,
    defaults: &mut &[u8],
    ids: &mut BTreeSet<u32>,
) -> Vec<(u32, String)> {
    let numbers: Vec<_> = value.as_array().into_iter().flat_map(|array| array.u32s()).collect();
    let mut leaves = Vec::new();
    let mut end = 0;
    for &[id, offset, size] in numbers.as_chunks().0 {
        end = offset as usize + size as usize;
        if id != PADDING {
            let clash = if ids.insert(id) { "" } else { CLASH };
            leaves.push((offset, format!("{:02x?}{clash}", defaults.get(offset as usize..end))));
        }
    }
    *defaults = defaults.get(end..).unwrap_or_default();
    leaves
}
