//! Hands a choice to its driver, and keeps what JIT makes of it.

use std::borrow::Cow;
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{env, fmt};

use fatlink_image_format::{Content, PropertySets, SpecConstants, names};
use fatlink_store::{Key, KeyBuilder, Store};

use crate::code::Code;
use crate::constants::wrong_size;
use crate::driver::{self, Context, DriverError, Unit, cuda};
use crate::plan::Piece;
use crate::{Choice, Constants, Device, Image, Result, options};

/// An image that a driver has loaded, with its imports. Cloning is cheap.
#[derive(Clone)]
pub struct Program {
    loaded: Arc<Loaded>,
    buffer: Option<Arc<[u8]>>,
}

struct Loaded {
    /// Before the context, so that it is dropped first.
    program: driver::Program,
    context: Arc<Context>,
    choice: Choice,
    /// A copy, because the file of a library that was closed may be written anew.
    properties: PropertySets,
    /// For each piece.
    constants: Vec<SpirvValues>,
    was_cached: bool,
}

type SpirvValues = Vec<(u32, Vec<u8>)>;

/// The programs of one image that are still in use.
#[derive(Default)]
pub struct LoadedPrograms(Mutex<Vec<Weak<Loaded>>>);

/// The values for an image in both forms: as a buffer, and by SPIR-V's ids.
fn values(image: &Image, constants: Option<&Constants>) -> Result<(Vec<u8>, SpirvValues)> {
    // An image with damaged constants is never chosen.
    let declared = SpecConstants::from_properties(&image.stored().properties()).unwrap_or_default();
    let (mut buffer, mut by_id) = (declared.defaults, Vec::new());
    for constant in &declared.constants {
        let Some(value) = constants.and_then(|it| it.set_value(&constant.name)) else { continue };
        let too_short = || wrong_size(&constant.name, constant.size, value.len());
        for leaf in &constant.leaves {
            let (start, size) = (leaf.offset as usize, leaf.size as usize);
            let bytes = value.get(start..start + size).ok_or_else(too_short)?;
            let slot = &mut buffer[constant.offset + start..][..size];
            if slot != bytes {
                slot.copy_from_slice(bytes);
                by_id.push((leaf.id, bytes.to_vec()));
            }
        }
    }
    Ok((buffer, by_id))
}

fn identity(piece: &Piece) -> (&Image, usize) {
    (&piece.image, piece.member)
}

fn unit<'a>(
    piece: &'a Piece,
    constants: &SpirvValues,
    device: &Device,
) -> std::result::Result<Unit<'a>, DriverError> {
    let image = piece.image.stored();
    let code = image
        .code()
        .map_err(|error| DriverError { message: error.to_string(), blames_image: false })?;
    let mut unit = Unit { code, is_portable: piece.code.is_portable(), ..Unit::default() };
    match piece.code {
        Code::Spirv { .. } => {
            unit.compile_options = options::compile_options(image, device.description());
            unit.link_options = image.link_options.to_string();
            unit.constants = constants.clone();
        }
        Code::Cubin(_) | Code::Ptx { .. } => {
            if let Some(narrowed) = cuda::only_member(&unit.code, piece.member) {
                unit.code = Cow::Owned(narrowed);
            }
        }
        _ => {}
    }
    Ok(unit)
}

/// Intel's CPU and GPU drivers take options from these variables.
fn steers_compiler(variable: &OsStr) -> bool {
    ["CL_CONFIG_", "IGC_"].iter().any(|prefix| variable.as_bytes().starts_with(prefix.as_bytes()))
}

fn cache_key(units: &[Unit], device: &Device) -> Key {
    let description = device.description();
    let cpu = description.cpu.and_then(|isa| isa.march()).unwrap_or_default();
    let version = description.entry.ip_versions.first().map_or(0, |version| version.0);
    let mut key = KeyBuilder::new("jit 1");
    key.add(device.name()).add(device.target()).add(&description.driver_version);
    key.add(cpu).add(version.to_le_bytes());
    let mut settings: Vec<_> = env::vars_os().filter(|(name, _)| steers_compiler(name)).collect();
    settings.sort_unstable();
    key.add((settings.len() as u64).to_le_bytes());
    for (name, value) in settings {
        key.add(name.as_bytes()).add(value.as_bytes());
    }
    for unit in units {
        key.add(&unit.code).add(&unit.compile_options).add(&unit.link_options);
        key.add((unit.constants.len() as u64).to_le_bytes());
        for (id, value) in &unit.constants {
            key.add(id.to_le_bytes()).add(value);
        }
    }
    key.finish()
}

/// Once the CPU driver has loaded a binary for an older CPU, it compiles for that one. Such a
/// result would hold later processes back in the same way.
fn is_worth_keeping(binary: &[u8], device: &Device) -> bool {
    !matches!(Content::identify(binary), Ok(Content::Cpu(isa)) if Some(isa) < device.description().cpu)
}

/// Also tells whether the cache had it.
fn compile(
    units: &[Unit],
    device: &Device,
    context: &Context,
    cache: &Store,
) -> std::result::Result<(driver::Program, bool), DriverError> {
    let key = cache_key(units, device);
    if let Some(binary) = cache.get(&key) {
        match context.build(&[Unit { code: binary.into(), ..Unit::default() }]) {
            Ok(program) => return Ok((program, true)),
            Err(_) => cache.remove(&key),
        }
    }
    let (program, binary) = context.build_and_export(units)?;
    if let Some(binary) = binary.filter(|binary| is_worth_keeping(binary, device)) {
        cache.put(&key, &binary);
    }
    Ok((program, false))
}

impl Program {
    /// The inner error is the driver's, after which another image may be tried.
    pub(crate) fn load(
        choice: &Choice,
        device: &Device,
        context: &Arc<Context>,
        constants: Option<&Constants>,
        cache: Option<&Store>,
    ) -> Result<std::result::Result<Self, DriverError>> {
        let main = &choice.0.main;
        let compiled_in = |piece: &Piece| match piece.code {
            Code::Spirv { .. } => values(&piece.image, constants).map(|(_, by_id)| by_id),
            _ => Ok(Vec::new()),
        };
        let (buffer, _) = values(&main.image, constants)?;
        let constants = choice.pieces().map(compiled_in).collect::<Result<Vec<_>>>()?;

        // Held during the build, so that threads which want one image compile it once.
        let mut known = main.image.facts().loaded.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|loaded| loaded.strong_count() > 0);
        let existing = known.iter().filter_map(Weak::upgrade).find(|loaded| {
            Arc::ptr_eq(&loaded.context, context)
                && loaded.choice.pieces().map(identity).eq(choice.pieces().map(identity))
                && loaded.constants == constants
        });
        let build = || {
            let units =
                choice.pieces().zip(&constants).map(|(piece, values)| unit(piece, values, device));
            let units = units.collect::<std::result::Result<Vec<_>, _>>()?;
            let (program, was_cached) = match cache.filter(|_| main.code.is_portable()) {
                Some(cache) => compile(&units, device, context, cache)?,
                None => (context.build(&units)?, false),
            };
            let (context, choice) = (Arc::clone(context), choice.clone());
            let properties = main.image.stored().properties();
            let loaded =
                Arc::new(Loaded { program, context, choice, properties, constants, was_cached });
            known.push(Arc::downgrade(&loaded));
            Ok(loaded)
        };
        let buffer = (!buffer.is_empty()).then(|| buffer.into());
        Ok(existing.map_or_else(build, Ok).map(|loaded| Self { loaded, buffer }))
    }

    /// The driver's own `cl_program` or `CUmodule`, which lives as long as this program.
    pub fn handle(&self) -> *mut c_void {
        self.loaded.program.handle()
    }

    /// What was loaded.
    pub fn choice(&self) -> &Choice {
        &self.loaded.choice
    }

    /// Whether the code came from the JIT cache.
    pub fn was_cached(&self) -> bool {
        self.loaded.was_cached
    }

    /// Whether the compiler removed an argument of the kernel. A launch leaves such an argument
    /// out, and the later ones move up.
    pub fn is_argument_removed(&self, kernel: &str, index: usize) -> bool {
        let mask = self.loaded.properties.get(names::KERNEL_PARAM_OPT, kernel);
        mask.and_then(|mask| mask.as_array()?.bits().nth(index)).unwrap_or(false)
    }

    /// The bytes that a launch copies to the device for the `kernel_handler` argument, unless that
    /// was removed. `None` if the image has no constants, and then the argument is a null pointer.
    pub fn constants_buffer(&self) -> Option<&[u8]> {
        self.buffer.as_deref()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Program").field("image", self.choice().image()).finish_non_exhaustive()
    }
}
