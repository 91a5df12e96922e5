//! Makes Level Zero modules.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use fatlink_image_format::spirv_constant_ids;

use super::super::api::{c_options, text};
use super::api::{
    Api, Constants, ContextDescriptor, FORMAT_NATIVE, FORMAT_SPIRV, ModuleDescriptor,
    ProgramExtension, Raw, Structure, check,
};
use crate::device::{Backend, Driver, DriverError, Handle, Pointer, Unit};
use crate::process;

pub struct LevelZero {
    pub api: &'static Api,
    pub driver: Pointer,
    pub device: Pointer,
    /// Whether the driver makes one module of several in SPIR-V.
    pub links_modules: bool,
}

/// A unit's options and constants, as the driver reads them.
struct Input<'a> {
    unit: &'a Unit<'a>,
    options: CString,
    /// Every id that the module has, if any unit sets a constant.
    all_ids: Vec<u32>,
    ids: Vec<u32>,
    /// The driver takes each size from the module, so each value gets room for the largest.
    values: Vec<u64>,
}

impl<'a> Input<'a> {
    fn all(units: &'a [Unit]) -> Result<Vec<Self>, DriverError> {
        let sets_constants = units.iter().any(|unit| !unit.constants.is_empty());
        let input = |(index, unit): (usize, &'a Unit)| {
            let all_ids = match sets_constants && unit.is_portable {
                true => spirv_constant_ids(&unit.code).map_err(DriverError::new)?,
                false => Vec::new(),
            };
            // Intel's driver fails on an id that the module lacks, as the translator drops a
            // constant that the code never reads.
            let used = unit.constants.iter().filter(|(id, _)| all_ids.contains(id));
            let widened = |bytes: &[u8]| {
                u64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
            };
            let (ids, values) = used.map(|(id, value)| (*id, widened(value))).unzip();
            // It also joins the options of several modules with nothing between them.
            let link_options = if index == 0 { &*unit.link_options } else { "" };
            let options = c_options(&format!("{} {link_options} ", unit.compile_options));
            Ok(Self { unit, options, all_ids, ids, values })
        };
        units.iter().enumerate().map(input).collect()
    }

    fn value(&self, id: u32) -> Option<u64> {
        self.ids.iter().position(|&own| own == id).map(|index| self.values[index])
    }
}

/// Intel's driver gives all modules of a link one table of constants, though each numbers its own.
fn refuse_shared_ids(inputs: &[Input]) -> Result<(), DriverError> {
    for (input, &id) in inputs.iter().flat_map(|input| input.ids.iter().map(move |id| (input, id)))
    {
        if inputs
            .iter()
            .any(|other| other.all_ids.contains(&id) && other.value(id) != input.value(id))
        {
            return Err(DriverError::new(format!(
                "two images that must be linked use specialization id {id} for different values, \
                 which Level Zero cannot tell apart"
            )));
        }
    }
    Ok(())
}

impl LevelZero {
    /// Several inputs are SPIR-V, and are linked.
    fn create(&self, context: &Handle, inputs: &[Input]) -> Result<Handle, DriverError> {
        let addresses = |input: &Input| -> Vec<*const c_void> {
            input.values.iter().map(|value| (&raw const *value).cast()).collect()
        };
        let values: Vec<_> = inputs.iter().map(addresses).collect();
        let constants: Vec<_> = (inputs.iter().zip(&values))
            .map(|(input, values)| Constants {
                count: values.len() as u32,
                ids: input.ids.as_ptr(),
                values: values.as_ptr(),
            })
            .collect();
        let has_constants = constants.iter().any(|values| values.count > 0);
        let constants: Vec<_> = constants.iter().map(|values| &raw const *values).collect();
        let sizes: Vec<_> = inputs.iter().map(|input| input.unit.code.len()).collect();
        let codes: Vec<_> = inputs.iter().map(|input| input.unit.code.as_ptr()).collect();
        let options: Vec<_> = inputs.iter().map(|input| input.options.as_ptr()).collect();
        let mut program = ProgramExtension {
            count: inputs.len() as u32,
            sizes: sizes.as_ptr(),
            codes: codes.as_ptr(),
            options: options.as_ptr(),
            constants: if has_constants { constants.as_ptr() } else { null() },
        }
        .tagged();
        // With the extension the driver ignores this code, but the validation layer wants some.
        let is_alone = inputs.len() == 1;
        let descriptor = ModuleDescriptor {
            format: if inputs[0].unit.is_portable { FORMAT_SPIRV } else { FORMAT_NATIVE },
            size: sizes[0],
            code: codes[0],
            options: if is_alone { options[0] } else { null() },
            constants: if is_alone && has_constants { constants[0] } else { null() },
        };
        let descriptor = descriptor.tagged().extended_by((!is_alone).then_some(&mut program));

        let (api, mut module, mut log) = (self.api, null_mut(), null_mut());
        // SAFETY: all that the descriptor points to outlives the call, and the driver copies it.
        let status = unsafe {
            (api.zeModuleCreate)(context.raw(), self.device.0, &descriptor, &mut module, &mut log)
        };
        self.checked("zeModuleCreate", status, log)?;
        // SAFETY: the module is ours.
        Ok(Handle::new(module, move |module| _ = unsafe { (api.zeModuleDestroy)(module) }))
    }

    /// Destroys the log, which is null if the driver made none.
    fn checked(&self, call: &str, status: u32, log: Raw) -> Result<(), DriverError> {
        if log.is_null() {
            return check(call, status);
        }
        // SAFETY: the log is ours, and `bytes` passes room for as many as the driver asked for.
        unsafe {
            let read = || bytes(|size, out| (self.api.zeModuleBuildLogGetString)(log, size, out));
            let result = check(call, status)
                .map_err(|error| error.with_log(&text(&read().unwrap_or_default())));
            (self.api.zeModuleBuildLogDestroy)(log);
            result
        }
    }

    /// Native modules stay apart, and the first keeps the others alive.
    fn link_native(&self, context: &Handle, inputs: &[Input]) -> Result<Handle, DriverError> {
        let modules = inputs.chunks(1).map(|input| self.create(context, input));
        let modules = modules.collect::<Result<Vec<_>, _>>()?;
        let (mut handles, mut log) = (Vec::from_iter(modules.iter().map(Handle::raw)), null_mut());
        // SAFETY: the modules are alive, and of one context and device.
        let status = unsafe {
            (self.api.zeModuleDynamicLink)(handles.len() as u32, handles.as_mut_ptr(), &mut log)
        };
        self.checked("zeModuleDynamicLink", status, log)?;
        Ok(Handle::new(handles[0], move |_| _ = &modules))
    }
}

/// Bytes are asked for twice: for the size, then for the bytes.
fn bytes(ask: impl Fn(*mut usize, *mut u8) -> u32) -> Option<Vec<u8>> {
    let mut size = 0;
    if ask(&mut size, null_mut()) != 0 || size == 0 {
        return None;
    }
    let mut bytes = vec![0; size];
    (ask(&mut size, bytes.as_mut_ptr()) == 0).then_some(bytes)
}

impl Driver for LevelZero {
    fn backend(&self) -> Backend {
        Backend::LevelZero
    }

    fn handle(&self) -> Raw {
        self.device.0
    }

    /// The loader does not say which driver a handle belongs to, so all count.
    fn libraries(&self) -> Vec<PathBuf> {
        let is_driver = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_bytes().strip_prefix(b"libze_");
            let others = [&b"loader"[..], b"validation", b"tracing", b"trace_collector"];
            name.is_some_and(|name| !others.iter().any(|other| name.starts_with(other)))
        };
        process::modules().into_iter().map(|module| module.name).filter(is_driver).collect()
    }

    fn create_context(&self) -> Result<Handle, DriverError> {
        let (api, descriptor, mut context) =
            (self.api, ContextDescriptor::default().tagged(), null_mut());
        // SAFETY: writes one handle.
        check("zeContextCreate", unsafe {
            (api.zeContextCreate)(self.driver.0, &descriptor, &mut context)
        })?;
        // SAFETY: the context is ours, and outlives its modules.
        Ok(Handle::new(context, move |context| _ = unsafe { (api.zeContextDestroy)(context) }))
    }

    unsafe fn share_context(&self, context: Raw) -> Result<Handle, DriverError> {
        Ok(Handle::new(context, |_| {}))
    }

    fn build(&self, context: &Handle, units: &[Unit]) -> Result<Handle, DriverError> {
        let inputs = Input::all(units)?;
        match units {
            [_] => self.create(context, &inputs),
            _ if units.iter().all(|unit| !unit.is_portable) => self.link_native(context, &inputs),
            _ if self.links_modules => {
                refuse_shared_ids(&inputs)?;
                self.create(context, &inputs)
            }
            _ => Err(DriverError::new("the driver cannot link SPIR-V modules")),
        }
    }

    fn build_and_export(
        &self,
        context: &Handle,
        units: &[Unit],
    ) -> Result<(Handle, Option<Vec<u8>>), DriverError> {
        let module = self.build(context, units)?;
        // Of modules that stay apart, the first alone would not load.
        let is_whole = units.len() == 1 || units.iter().any(|unit| unit.is_portable);
        let ask = self.api.zeModuleGetNativeBinary;
        // SAFETY: `bytes` passes room for as many as the driver asked for.
        let binary = is_whole.then(|| bytes(|size, out| unsafe { ask(module.raw(), size, out) }));
        Ok((module, binary.flatten()))
    }
}
