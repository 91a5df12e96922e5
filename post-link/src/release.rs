//! Which DPC++ wrote a module. Its runtime expects the properties of its own post-link tool.

use fatlink_bitcode::{AttributeSlot, Module};
use fatlink_image_format::{
    AspectId, PropertySets, PropertyValue, Release, Releases, UnknownRelease, names,
};

use crate::Program;
use crate::annotations::MODULE_ID;

/// The releases that `module` may come from. Code that is not SYCL, from a compiler that is not
/// Intel's, suits them all.
pub fn releases_of(module: &Module) -> Result<Releases, UnknownRelease> {
    let producer = String::from_utf8_lossy(module.producer());
    let is_sycl = || {
        let names_source = |symbol| module.text_attribute(symbol, AttributeSlot::Own, MODULE_ID);
        module.symbols().any(|symbol| names_source(symbol).is_some())
    };
    // What is left of a module that could not be read may well have been SYCL.
    if module.symbols().len() == 0 {
        Releases::of_compiler(&producer)?;
    }
    if !producer.starts_with("Intel") && !is_sycl() {
        return Ok(Releases::ALL);
    }
    let by_producer = Releases::of_compiler(&producer)?;
    // An open-source build may lie on either side of a renumbering.
    let numbered_so = |release: Release| {
        listed_aspects(module).all(|(aspect, number)| release.aspect(number) == aspect)
    };
    let by_aspects =
        Releases::matching(|release| by_producer.contains(release) && numbered_so(release));
    Ok(if by_aspects.is_outside_table() { by_producer } else { by_aspects })
}

/// The release whose properties are written for a module that may come from any of `releases`.
pub(crate) fn written_for(releases: Releases) -> Release {
    let newest = releases.iter().last().filter(|_| releases != Releases::ALL);
    newest.unwrap_or(Release::DEFAULT)
}

/// Records in a row of the stock tool what its aspect numbers mean, and so which runtime it is for.
/// `survey` is of the module that the tool split.
pub fn state_release_of_stock_row(survey: Option<&Program>, row: &mut PropertySets) {
    let releases = match survey.map_or(Releases::ALL, Program::releases) {
        // A tool that writes the mask writes it into every row with requirements.
        Releases::ALL if row.set(names::DEVICE_REQUIREMENTS).is_none() => return,
        Releases::ALL if row.set(names::DEVICE_LIBRARY_MASK).is_some() => return,
        Releases::ALL => Releases::matching(|release| !release.has_device_library_mask),
        told => told,
    };
    match releases.is_outside_table() {
        true => row.insert(names::IMAGE_FACTS, names::RELEASE, PropertyValue::bytes("unknown")),
        false => row.state_release(written_for(releases)),
    }
}

/// What `!sycl_aspects` states, of the aspects that have a name here.
fn listed_aspects(module: &Module) -> impl Iterator<Item = (AspectId, u32)> {
    module.named_metadata("sycl_aspects").unwrap_or_default().iter().filter_map(|&pair| {
        let [name, number] = module.tuple(pair)[..] else { return None };
        let aspect = AspectId::named(str::from_utf8(module.metadata_string(name)?).ok()?)?;
        Some((aspect, u32::try_from(module.metadata_integer(number)?).ok()?))
    })
}
