//! Images of LLVM IR that are held in memory, whether fatlink or the stock tool split them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use fatlink_back_ends::Blob;
use fatlink_image_format::words::join;
use fatlink_image_format::{AspectId, PropertySets, PropertyValue, Requirements, names};
use fatlink_post_link::{
    Argument, Bfloat16Library, Error, ExportedState, Fp64Use, Options, Program, Sharing,
    SplitImage, SplitMode, Undefined, Variant,
};
use serde::{Deserialize, Serialize};

use super::SplitSettings;
use super::kept::{as_bytes, as_text};
use super::stock::StockRun;
use crate::left_out::LinkFindings;
use crate::messages::{Level, Observer};

/// No device takes fewer bytes of arguments, so smaller kernels never need explaining.
const SMALLEST_ARGUMENT_LIMIT: u32 = 256;
/// In bitcode, roughly.
const BYTES_PER_INSTRUCTION: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct IrImage {
    #[serde(with = "as_bytes")]
    pub bitcode: Blob,
    /// Its entry points.
    pub symbols: Vec<String>,
    #[serde(with = "as_text")]
    pub properties: PropertySets,
    #[serde(skip)]
    pub needs: Requirements,
    /// It has specialization constants built in, beside a general image of the same kernels.
    pub is_baked: bool,
    /// The N of the front end's `-ON`.
    pub level: Option<u32>,
    /// It converts to or from fp64 and does not ask for that aspect, as after `-fsycl-fp64-conv-emu`.
    pub converts_fp64: bool,
    /// The size that it would have with its loops unrolled, as far as that costs a back end time.
    pub unrolled_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct UnitImages {
    pub images: Vec<IrImage>,
    pub imports_bfloat16: bool,
    undefined: Vec<Undefined>,
    sharings: Vec<Sharing>,
    exported_state: Vec<ExportedState>,
    largest_arguments: BTreeMap<String, String>,
}

impl IrImage {
    pub fn new(bitcode: Blob, symbols: Vec<String>, properties: PropertySets) -> Self {
        let needs = Requirements::from_properties(&properties);
        let level =
            properties.get(names::MISC_PROPERTIES, "optLevel").and_then(PropertyValue::as_u32);
        let (is_baked, converts_fp64, unrolled_bytes) = (false, false, bitcode.len());
        Self { bitcode, symbols, properties, needs, level, is_baked, converts_fp64, unrolled_bytes }
    }

    /// A module with no entry point still gives one image. It matters only if the host may copy
    /// to a device global in it, or if it is a library that the runtime links.
    pub fn is_used(&self) -> bool {
        let sets = [names::DEVICE_GLOBALS, names::EXPORTED_SYMBOLS];
        !self.symbols.is_empty()
            || sets.iter().any(|set| self.properties.set(set).is_some_and(|keys| !keys.is_empty()))
    }
}

impl UnitImages {
    pub fn split(program: Program, options: Options) -> Result<Self, Error> {
        let largest_arguments = largest_arguments(&program);
        let split = program.split(options)?;
        let images = split.build(|image| {
            let SplitImage { number, code, symbols, properties, needs, .. } = image;
            Ok::<_, Error>(IrImage {
                bitcode: code.to_vec().into(),
                symbols: symbols.into_iter().map(str::to_owned).collect(),
                is_baked: image.variant == Variant::Baked,
                level: image.opt_level,
                converts_fp64: !needs.aspects.contains(&AspectId::FP64)
                    && split.fp64_use(number) == Fp64Use::Converts,
                unrolled_bytes: code.len()
                    + BYTES_PER_INSTRUCTION * split.unrolling_weight(number) as usize,
                properties,
                needs,
            })
        })?;
        Ok(Self {
            images,
            imports_bfloat16: split.imports_bfloat16(),
            undefined: split.undefined().to_vec(),
            sharings: split.sharings().to_vec(),
            exported_state: split.exported_state().to_vec(),
            largest_arguments,
        })
    }

    pub fn from_stock_tool(
        module: &[u8],
        settings: &SplitSettings,
        reason: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (survey, options) = (Program::survey(module), &settings.options);
        let is_over = survey
            .as_ref()
            .is_some_and(|survey| survey.needs_split_by_kernel(&options.argument_limits));
        let mut flags = settings.stock_flags.clone();
        flags.extend(["-properties", "-symbols"].map(Into::into));
        flags.extend(
            (is_over && options.split != SplitMode::Kernel).then(|| "-split=kernel".into()),
        );
        let rows =
            StockRun::new(module, None, &flags, reason, observer)?.images(survey.as_ref())?;
        Ok(Self {
            images: rows.into_iter().map(|(_, image)| image).collect(),
            undefined: survey.as_ref().map(|survey| survey.undefined(options)).unwrap_or_default(),
            largest_arguments: survey.as_ref().map(largest_arguments).unwrap_or_default(),
            ..Self::default()
        })
    }

    pub fn add_findings_to(&self, report: &mut LinkFindings) {
        self.undefined.iter().for_each(|undefined| report.add_undefined(undefined));
        self.sharings.iter().for_each(|sharing| report.add_sharing(sharing));
        self.exported_state.iter().for_each(|state| report.add_exported_state(state));
        report.largest_arguments.extend(self.largest_arguments.clone());
    }
}

/// For each kernel that may be over a device's limit, its largest arguments in words.
pub fn largest_arguments(program: &Program) -> BTreeMap<String, String> {
    const SHOWN: usize = 3;
    let describe = |Argument { position, bytes, type_name }: &Argument| {
        let name = type_name.split_once('.').map(|(_, name)| format!(" ({name})"));
        format!("argument {position}{} with {bytes}", name.unwrap_or_default())
    };
    let big = program
        .all_argument_bytes()
        .into_iter()
        .filter(|&(_, bytes)| bytes > SMALLEST_ARGUMENT_LIMIT);
    let list =
        |kernel| join(program.largest_arguments(kernel).iter().take(SHOWN).map(describe), ", ");
    big.map(|(kernel, _)| (kernel.to_owned(), list(kernel))).collect()
}

/// The images from which the runtime links bfloat16 conversions into those that import them.
pub fn bfloat16_libraries(folder: &Path, report: &mut LinkFindings) -> Result<Vec<IrImage>> {
    let mut images = Vec::new();
    for library in Bfloat16Library::ALL {
        let path = folder.join(library.file_name());
        if !path.exists() {
            let path = path.display();
            report.say(
                Level::Warning,
                format!("{path} is missing, so kernels that use bfloat16 may not build"),
            );
            continue;
        }
        let code = Blob::new(fatlink_files::read(&path)?);
        let properties = library.properties(&code).with_context(|| path.display().to_string())?;
        images.push(IrImage::new(code, Vec::new(), properties));
    }
    Ok(images)
}
