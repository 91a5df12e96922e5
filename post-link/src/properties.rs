//! The property sets of one image, in the order in which the stock tool writes them.

use std::collections::BTreeSet;

use fatlink_bitcode::{AttributeSlot, Binding, CallingConvention, Keep, SymbolId, Type};
use fatlink_image_format::{ByteArray, PropertySets, PropertyValue, Requirements, names};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::annotations::{Mark, Note};
use crate::contents::Contents;
use crate::requirements::ascending;
use crate::{IdRange, Options, Program, Variant};

const PROGRAM_METADATA: &str = "SYCL/program metadata";

const ASSERT_FAIL: &str = "__devicelib_assert_fail";
const YES: PropertyValue = PropertyValue::U32(1);

pub struct Describer<'p> {
    program: &'p Program,
    options: &'p Options,
    contents: &'p Contents,
    /// Without those whose bodies another image has; these and the rest in the module's order.
    functions: Vec<SymbolId>,
    undefined: Vec<SymbolId>,
    variables: Vec<SymbolId>,
    sets: PropertySets,
}

impl<'p> Describer<'p> {
    pub fn new(program: &'p Program, options: &'p Options, contents: &'p Contents) -> Self {
        let (mut functions, mut undefined, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        for &(symbol, keep) in &contents.symbols {
            if !program.is_function(symbol) {
                variables.push(symbol);
                continue;
            }
            functions.extend((keep != Keep::Declaration).then_some(symbol));
            undefined.extend(
                (keep == Keep::Declaration || !program.module().is_defined(symbol))
                    .then_some(symbol),
            );
        }
        [&mut functions, &mut undefined, &mut variables]
            .into_iter()
            .for_each(|list| list.sort_unstable());
        Self {
            program,
            options,
            contents,
            functions,
            undefined,
            variables,
            sets: PropertySets::default(),
        }
    }

    /// Also returns the requirements, as the device table numbers them. `constants` are the sets
    /// that lowering the specialization constants gave.
    pub fn describe(
        mut self,
        variant: Variant,
        constants: &PropertySets,
        registered: &[(&str, &str)],
    ) -> (PropertySets, Requirements) {
        let (program, emit) = (self.program, self.options.emit);
        if program.release.has_device_library_mask {
            let mask = PropertyValue::U32(program.device_library_mask(&self.functions));
            self.sets.insert(names::DEVICE_LIBRARY_MASK, names::MASK, mask);
        }
        let reached = [&self.functions[..], &self.contents.imported].concat();
        let mut needs = program.requirements(&reached, &self.contents.entries, self.options);
        needs.write(&mut self.sets, program.release);
        for (name, set) in constants.iter() {
            self.sets.set_mut(name).clone_from(set);
        }
        if emit.param_info {
            self.omitted_arguments();
        }
        self.linked_symbols();
        if emit.program_metadata {
            self.program_metadata();
        }
        self.compile_options(variant);
        if program.release.lists_asserting_kernels {
            self.asserts();
        }
        self.implicit_local_arguments();
        if program.release.lists_scratch_kernels {
            let uses_scratch =
                |&symbol: &SymbolId| program.source.has(symbol, Mark::WorkGroupScratch);
            for kernel in self.kernels().filter(uses_scratch) {
                self.put(names::DYNAMIC_LOCAL_MEMORY, kernel, YES);
            }
        }
        if program.release.links_device_globals {
            self.linked_device_globals();
        }
        self.variables();
        self.virtual_functions();
        for &(name, mangled) in registered {
            self.sets.insert("SYCL/registered kernels", name, PropertyValue::bytes(mangled));
        }
        // Even if empty: the set also tells kernels from other entry points.
        self.sets.set_mut(names::ARGUMENT_BYTES);
        for kernel in self.kernels() {
            let bytes = program.argument_bytes(kernel);
            self.put(names::ARGUMENT_BYTES, kernel, PropertyValue::U32(bytes));
            needs.argument_bytes = needs.argument_bytes.max(Some(bytes));
        }
        self.sets.state_release(program.release);
        needs.aspects =
            ascending(reached.iter().flat_map(|&function| program.aspects_by_name(function)));
        (self.sets, needs)
    }

    fn put(&mut self, set: &str, symbol: SymbolId, value: PropertyValue) {
        self.sets.insert(set, self.program.module().name(symbol), value);
    }

    fn kernels(&self) -> impl Iterator<Item = SymbolId> + use<'p> {
        let program = self.program;
        self.contents.entries.iter().copied().filter(|&entry| program.source.is_kernel(entry))
    }

    /// Only the SPIR back ends need the runtime's help with asserts and local memory.
    fn spir_kernels(&self) -> impl Iterator<Item = SymbolId> + use<'p> {
        let module = self.program.module();
        self.kernels().filter(|&kernel| module.convention(kernel) == CallingConvention::SPIR_KERNEL)
    }

    fn omitted_arguments(&mut self) {
        let set = self.sets.set_mut(names::KERNEL_PARAM_OPT);
        for &function in &self.functions {
            let omitted: Vec<_> = self
                .program
                .source
                .numbers(function, Note::OmittedArguments)
                .iter()
                .map(|&flag| flag != 0)
                .collect();
            if !omitted.is_empty() {
                set.insert(
                    self.program.module().name(function).into(),
                    PropertyValue::Bytes(ByteArray::from_bits(&omitted)),
                );
            }
        }
    }

    fn linked_symbols(&mut self) {
        let (program, options) = (self.program, self.options);
        // Virtual functions are linked by their sets instead.
        let is_direct =
            |&function: &SymbolId| !program.source.has(function, Mark::IndirectlyCallable);
        if options.emit.exported_symbols {
            let is_plain = |&entry: &SymbolId| {
                program.module().convention(entry) == CallingConvention::SPIR_FUNCTION
            };
            for entry in self.contents.entries.iter().copied().filter(is_plain).filter(is_direct) {
                self.put(names::EXPORTED_SYMBOLS, entry, YES);
            }
        }
        if options.emit.kernel_names {
            self.kernels().for_each(|kernel| self.put(names::KERNEL_NAMES, kernel, YES));
        }
        if options.emit.imported_symbols {
            for function in std::mem::take(&mut self.undefined).into_iter().filter(is_direct) {
                if program.is_importable(function, options) {
                    self.put(names::IMPORTED_SYMBOLS, function, YES);
                }
            }
        }
    }

    fn linked_device_globals(&mut self) {
        let (module, source, emit) =
            (self.program.module(), &self.program.source, self.options.emit);
        for variable in self.variables.clone() {
            if module.binding(variable) != Binding::Strong {
                continue;
            }
            // A declaration has no attributes, so only its type tells what it is.
            let is_imported = !module.is_defined(variable)
                && self.options.image_dependencies
                && module.type_name(module.symbol_type(variable)).contains("device_global");
            let is_exported = module.is_defined(variable)
                && source.is_device_global(variable)
                && !source.has_image_scope(variable);
            if is_imported && emit.imported_symbols {
                self.put(names::IMPORTED_SYMBOLS, variable, YES);
            } else if is_exported && emit.exported_symbols {
                self.put(names::EXPORTED_SYMBOLS, variable, YES);
            }
        }
    }

    fn program_metadata(&mut self) {
        let (program, source) = (self.program, &self.program.source);
        let sub_group = program
            .release
            .has_sub_group_size_metadata
            .then_some((Note::SubGroupSize, "reqd_sub_group_size"));
        let same_name = [
            Note::WorkGroupSize,
            Note::WorkGroupDimensions,
            Note::MaxWorkGroupSize,
            Note::MaxLinearWorkGroupSize,
        ];
        let keys: Vec<_> =
            same_name.into_iter().map(|note| (note, note.name())).chain(sub_group).collect();
        for &function in &self.functions {
            for &(note, key) in &keys {
                let mut numbers =
                    source.numbers(function, note).into_iter().map(|number| number as u32);
                let value = match note {
                    _ if numbers.len() == 0 => None,
                    Note::WorkGroupSize | Note::MaxWorkGroupSize => {
                        Some(PropertyValue::u32s(numbers))
                    }
                    _ => numbers.next().map(PropertyValue::U32),
                };
                if let Some(value) = value {
                    self.sets.insert(
                        PROGRAM_METADATA,
                        format!("{}@{key}", program.module().name(function)),
                        value,
                    );
                }
            }
        }
        for &variable in
            self.variables.iter().filter(|&&variable| source.is_device_global(variable))
        {
            if let Some(id) = source.text(variable, Mark::UniqueId) {
                let name = PropertyValue::bytes(program.module().name(variable));
                self.sets.insert(PROGRAM_METADATA, format!("{id}@global_id_mapping"), name);
            }
        }
    }

    fn compile_options(&mut self, variant: Variant) {
        for (from, key) in [
            (Mark::RegisterAllocMode, Mark::RegisterAllocMode.name()),
            (Mark::GrfSize, Mark::GrfSize.name()),
            (Mark::OptLevel, "optLevel"),
        ] {
            if let Some(number) = self
                .contents
                .entries
                .iter()
                .find_map(|&entry| self.program.source.number(entry, from))
            {
                self.sets.insert(names::MISC_PROPERTIES, key, PropertyValue::U32(number));
            }
        }
        if self.options.id_range != IdRange::Int {
            let range = PropertyValue::U32(self.options.id_range as u32);
            self.sets.insert(names::MISC_PROPERTIES, "idQueriesRange", range);
        }
        if variant == Variant::DefaultValues {
            self.sets.insert(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED, YES);
        }
    }

    fn asserts(&mut self) {
        let program = self.program;
        let Some(&assert) =
            self.functions.iter().find(|&&function| program.module().name(function) == ASSERT_FAIL)
        else {
            return;
        };
        let mut callers = FxHashMap::<_, Vec<_>>::default();
        for &function in &self.functions {
            program
                .graph
                .uses(function)
                .iter()
                .for_each(|&used| callers.entry(used).or_default().push(function));
        }
        let (mut asserting, mut pending) = (FxHashSet::default(), vec![assert]);
        while let Some(function) = pending.pop() {
            pending.extend(
                callers
                    .remove(&function)
                    .into_iter()
                    .flatten()
                    .filter(|&caller| asserting.insert(caller)),
            );
        }
        let any_kernel_may = asserting
            .iter()
            .any(|&function| program.source.has(function, Mark::ReferencedIndirectly));
        for kernel in
            self.spir_kernels().filter(|kernel| any_kernel_may || asserting.contains(kernel))
        {
            self.put("SYCL/assert used", kernel, YES);
        }
    }

    fn implicit_local_arguments(&mut self) {
        let module = self.program.module();
        for kernel in self.spir_kernels() {
            let Type::Function { parameters, .. } = module.ty(module.symbol_type(kernel)) else {
                continue;
            };
            let is_it = |&at: &usize| {
                module
                    .text_attribute(kernel, AttributeSlot::Parameter(at), "sycl-implicit-local-arg")
                    .is_some()
            };
            if let Some(position) = (0..parameters.len()).find(is_it) {
                self.put("SYCL/implicit local arg", kernel, PropertyValue::U32(position as u32));
            }
        }
    }

    fn variables(&mut self) {
        let source = &self.program.source;
        // The runtime sets up only the device globals that the kernel's own image lists.
        let imported =
            self.contents.imported.iter().filter(|&&symbol| source.is_device_global(symbol));
        for &variable in self.variables.iter().chain(imported) {
            let Some(id) = source.text(variable, Mark::UniqueId) else { continue };
            if let Some(size) = source
                .number(variable, Mark::DeviceGlobalSize)
                .filter(|_| self.options.emit.device_globals)
            {
                self.sets.insert(
                    names::DEVICE_GLOBALS,
                    id,
                    PropertyValue::u32s([size, source.has_image_scope(variable).into()]),
                );
            }
            if let Some(size) = source.number(variable, Mark::HostPipeSize) {
                self.sets.insert(names::HOST_PIPES, id, PropertyValue::u32s([size]));
            }
        }
    }

    fn virtual_functions(&mut self) {
        let (module, source) = (self.program.module(), &self.program.source);
        let mut used = BTreeSet::new();
        // As in the stock tool, an unsplit image states the set of its first virtual function.
        for &function in self.functions.iter().filter(|&&function| module.is_defined(function)) {
            if let Some(set) = source.attribute(function, Mark::IndirectlyCallable)
                && self.contents.entries.binary_search(&function).is_ok()
            {
                self.sets.insert(
                    names::VIRTUAL_FUNCTIONS,
                    "virtual-functions-set",
                    PropertyValue::bytes(set),
                );
                break;
            }
            let sets = source.text(function, Mark::CallsIndirectly).unwrap_or_default();
            used.extend(sets.split(',').filter(|set| !set.is_empty()));
        }
        if !used.is_empty() {
            let list = used.into_iter().collect::<Vec<_>>().join(",");
            self.sets.insert(
                names::VIRTUAL_FUNCTIONS,
                "uses-virtual-functions-set",
                PropertyValue::bytes(list),
            );
        }
    }
}
