//! Hands a choice to its driver, once for all who ask for the same program.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fatlink_image_format::{PropertySets, SpecConstants, fatbin_with_only, names};
use fatlink_store::Store;

use super::jit_cache;
use crate::choice::Choice;
use crate::device::{Device, DriverError, Handle, Unit};
use fatlink_catalog::Result;
use fatlink_catalog::fork::Locked;
use fatlink_catalog::library::{Code, Constants, Form, Image, wrong_size};
use fatlink_catalog::rules::{Loadable, Route};

/// An image that a driver has loaded, with its imports. Cloning is cheap.
#[derive(Clone)]
pub struct Program {
    loaded: Arc<Loaded>,
    buffer: Option<Arc<[u8]>>,
}

struct Loaded {
    program: Handle,
    choice: Choice,
    /// A copy, because the file of a library that was closed may be written anew.
    properties: PropertySets,
    was_cached: bool,
    // These keep alive what the slot's key names by address. The context outlives the program.
    _slot: Arc<Slot>,
    _imports: Vec<Loadable>,
    _context: Arc<Handle>,
}

type SpirvValues = Vec<(u32, Vec<u8>)>;

/// All that makes one program differ from another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ProgramKey {
    /// A child process must not wait for a build that a thread of its parent began.
    process: u32,
    context: usize,
    members: Vec<((usize, u32), usize)>,
    constants: Vec<SpirvValues>,
}

/// Where one program is kept while it is in use.
struct Slot {
    key: ProgramKey,
    /// Locked during the build, so that threads which want the same program compile it once.
    loaded: Mutex<Weak<Loaded>>,
}

static SLOTS: Locked<BTreeMap<ProgramKey, Weak<Slot>>> = Locked::new(BTreeMap::new());

impl Slot {
    fn of(key: ProgramKey) -> Arc<Self> {
        SLOTS.with(|slots| {
            slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let slot = Arc::new(Self { key: key.clone(), loaded: Mutex::default() });
                slots.insert(key, Arc::downgrade(&slot));
                slot
            })
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        SLOTS.with(|slots| {
            // Another thread may have put a new slot under the key.
            if slots.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
                slots.remove(&self.key);
            }
        });
    }
}

/// The values for an image in both forms: as a buffer, and by SPIR-V's ids.
fn values(image: &Image, constants: Option<&Constants>) -> Result<(Vec<u8>, SpirvValues)> {
    // An image with damaged constants is never chosen.
    let declared = SpecConstants::from_properties(&image.stored().properties()).unwrap_or_default();
    let (mut buffer, mut by_id) = (declared.defaults, Vec::new());
    for constant in &declared.constants {
        let Some(value) = constants.and_then(|constants| constants.set_value(&constant.name))
        else {
            continue;
        };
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

fn unit<'a>(
    member: &'a Loadable,
    constants: &SpirvValues,
    device: &Device,
) -> std::result::Result<Unit<'a>, DriverError> {
    let image = member.image.stored();
    let code = image.code().map_err(DriverError::new)?;
    let mut unit =
        Unit { code, is_portable: member.code.form() == Form::Portable, ..Unit::default() };
    match member.code {
        Code::Spirv { .. } => {
            unit.compile_options = device.description().entry.jit_options(image);
            unit.link_options = image.sycl().link_options.to_string();
            unit.constants = constants.clone();
        }
        Code::Cubin(_) | Code::Ptx { .. } => {
            // Given the whole fatbin, the driver could choose another member.
            if let Some(narrowed) = fatbin_with_only(&unit.code, member.member) {
                unit.code = Cow::Owned(narrowed);
            }
        }
        // Embedded SPIR-V goes to the driver inside its image, which also records its options.
        _ => {}
    }
    Ok(unit)
}

impl Program {
    /// The inner error is the driver's, after which another image may be tried.
    pub(crate) fn load(
        choice: &Choice,
        imports: Vec<Loadable>,
        device: &Device,
        constants: Option<&Constants>,
        cache: Option<&Store>,
    ) -> Result<std::result::Result<Self, DriverError>> {
        let (driver, context, main) =
            (device.driver()?, device.shared_context()?, &choice.0.0.main);
        let members = || std::iter::once(main).chain(&imports);
        let compiled_in = |member: &Loadable| match member.code {
            Code::Spirv { .. } => values(&member.image, constants).map(|(_, by_id)| by_id),
            _ => Ok(Vec::new()),
        };
        let (buffer, _) = values(&main.image, constants)?;
        let slot = Slot::of(ProgramKey {
            process: std::process::id(),
            context: Arc::as_ptr(context).addr(),
            members: members().map(|code| (code.image.id(), code.member)).collect(),
            constants: members().map(compiled_in).collect::<Result<_>>()?,
        });
        let build = || {
            let units =
                members().zip(&slot.key.constants).map(|(code, values)| unit(code, values, device));
            let units = units.collect::<std::result::Result<Vec<_>, _>>()?;
            let (program, was_cached) = match cache {
                Some(cache) if main.fit.route == Route::Jit => {
                    jit_cache::build(&units, device.description(), driver, context, cache)?
                }
                _ => (driver.build(context, &units)?, false),
            };
            Ok(Arc::new(Loaded {
                program,
                choice: choice.clone(),
                properties: main.image.stored().properties(),
                was_cached,
                _slot: Arc::clone(&slot),
                _imports: imports.clone(),
                _context: Arc::clone(context),
            }))
        };
        let mut known = slot.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = known.upgrade().map_or_else(build, Ok);
        let buffer = (!buffer.is_empty()).then(|| buffer.into());
        Ok(loaded
            .inspect(|loaded| *known = Arc::downgrade(loaded))
            .map(|loaded| Self { loaded, buffer }))
    }

    /// The driver's own `cl_program`, `CUmodule` or `ze_module_handle_t`, which lives as long as
    /// this program.
    pub fn handle(&self) -> *mut c_void {
        self.loaded.program.raw()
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
