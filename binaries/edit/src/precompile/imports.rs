//! Links into a SPIR-V image what the runtime would. It links nothing into native code, and the
//! copy of the SPIR-V in there must stand alone as well.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::{env, fs};

use fatlink_catalog::Device;
use fatlink_device_config::Family;
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{Image, names, spirv_link, spirv_undefined_symbols};
use rustc_hash::FxHashMap;

use super::{Obstacle, family};
use crate::error::Result;

const LIBRARY_PREFIX: &str = "__devicelib_";
/// The CPU's driver has this one of the runtime's libraries itself.
const ASSERT: &str = "__devicelib_assert_fail";

pub struct Linked<'a> {
    pub code: Cow<'a, [u8]>,
    /// Whether the code differs between devices with and without instructions for bfloat16.
    pub has_bfloat16: bool,
}

/// The SPIR-V images of one file, by the symbols that they export.
pub struct Exporters<'e, 'a> {
    images: &'e [Image<'a>],
    by_symbol: OnceCell<FxHashMap<String, Vec<&'e Image<'a>>>>,
}

/// Intel's GPUs have had the instructions since they have had matrix units.
pub fn converts_bfloat16(device: &Device) -> bool {
    let description = device.description();
    let has_matrices = description.entry.joint_matrix.as_ref().is_some_and(|all| !all.is_empty());
    description.has_bfloat16 || family(device) == Family::IntelGpu && has_matrices
}

impl<'e, 'a> Exporters<'e, 'a> {
    pub fn new(images: &'e [Image<'a>]) -> Self {
        Self { images, by_symbol: OnceCell::new() }
    }

    fn of(&self, symbol: &str) -> &[&'e Image<'a>] {
        let by_symbol = self.by_symbol.get_or_init(|| {
            let mut all = FxHashMap::<_, Vec<_>>::default();
            let is_spirv = |image: &&Image| image.sycl().target_string == target_strings::SPIRV;
            for image in self.images.iter().filter(is_spirv) {
                for (symbol, _) in image.property_set(names::EXPORTED_SYMBOLS) {
                    all.entry(symbol.into_owned()).or_default().push(image);
                }
            }
            all
        });
        by_symbol.get(symbol).map_or(&[], Vec::as_slice)
    }

    pub fn link(
        &self,
        image: &Image<'a>,
        family: Family,
        native_bfloat16: bool,
    ) -> Result<std::result::Result<Linked<'a>, Obstacle>> {
        let mut linked = Linked { code: image.code()?, has_bfloat16: false };
        let mut asked_for = Vec::from_iter(image.property_set(names::IMPORTED_SYMBOLS));
        loop {
            let is_missing = |symbol: &Cow<str>| {
                asked_for.iter().any(|(asked, _)| asked == symbol)
                    || symbol.starts_with(LIBRARY_PREFIX)
                        && (symbol != ASSERT || family != Family::Cpu)
            };
            let missing = spirv_undefined_symbols(&linked.code)?.into_iter().find(is_missing);
            let Some(symbol) = missing.map(String::from) else {
                return Ok(Ok(linked));
            };
            let suits = |exporter: &&&Image| {
                let kind = exporter.property(names::DEVICE_LIBRARY, names::NATIVE_BFLOAT16);
                kind.is_none_or(|kind| (kind.as_u32() == Some(1)) == native_bfloat16)
            };
            let library = match self.of(&symbol).iter().find(suits) {
                Some(exporter) if can_join(image, exporter) => {
                    asked_for.extend(exporter.property_set(names::IMPORTED_SYMBOLS));
                    Some(exporter.code()?)
                }
                None if names::is_bfloat16_conversion(&symbol) => {
                    installed_bfloat16(native_bfloat16).map(Cow::Owned)
                }
                _ => None,
            };
            let Some(code) = library.and_then(|library| spirv_link(&linked.code, &library)) else {
                return Ok(Err(Obstacle::Imports));
            };
            linked.code = code.into();
            linked.has_bfloat16 |= names::is_bfloat16_conversion(&symbol);
        }
    }
}

/// The runtime does more for an image with state or with needs of its own than to link its code.
fn can_join(image: &Image, exporter: &Image) -> bool {
    let sets =
        [names::DEVICE_GLOBALS, names::HOST_PIPES, names::SPEC_CONSTANTS, names::VIRTUAL_FUNCTIONS];
    let is_esimd = |own: &Image| own.property(names::MISC_PROPERTIES, names::IS_ESIMD_IMAGE);
    let is_library = !exporter.property_set(names::DEVICE_LIBRARY).is_empty();
    sets.iter().all(|set| exporter.property_set(set).is_empty())
        && (is_library || is_esimd(image) == is_esimd(exporter))
}

/// Before 2025.3 the runtime takes the conversions from a file beside itself.
fn installed_bfloat16(is_native: bool) -> Option<Vec<u8>> {
    let name = format!("libsycl-{}-bfloat16.spv", if is_native { "native" } else { "fallback" });
    let folders = env::var_os("LD_LIBRARY_PATH")?;
    env::split_paths(&folders).find_map(|folder| fs::read(folder.join(&name)).ok())
}
