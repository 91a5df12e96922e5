//! The attributes and metadata that the SYCL front end leaves on functions and variables.

use fatlink_bitcode::{
    Attribute, AttributeSlot, KindId, Linkage, Metadata, MetadataId, Module, SymbolId, SymbolKind,
    Value,
};
use fatlink_device_config::aspect_by_name;
use fatlink_image_format::{AspectId, Releases};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// An enum whose variants stand for names in the IR.
macro_rules! names {
    ($(#[$doc:meta])* $kind:ident { $($(#[$own:meta])* $variant:ident = $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub enum $kind { $($(#[$own])* $variant),* }

        impl $kind {
            const NAMES: &[&str] = &[$($name),*];

            pub const fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

names! {
    /// The key of a text attribute on a function or variable.
    Mark {
        /// The source file; only kernels and `SYCL_EXTERNAL` functions have it.
        ModuleId = "sycl-module-id",
        /// On a virtual function; the value names its set.
        IndirectlyCallable = "indirectly-callable",
        CallsIndirectly = "calls-indirectly",
        ReferencedIndirectly = "referenced-indirectly",
        RegisterAllocMode = "sycl-register-alloc-mode",
        GrfSize = "sycl-grf-size",
        OptLevel = "sycl-optlevel",
        EntryPoint = "sycl-entry-point",
        UniqueId = "sycl-unique-id",
        DeviceGlobalSize = "sycl-device-global-size",
        ImageScope = "sycl-device-image-scope",
        HostPipeSize = "sycl-host-pipe-size",
        WorkGroupScratch = "sycl-work-group-scratch",
        TargetCpu = "target-cpu",
    }
}

pub const MODULE_ID: &str = Mark::ModuleId.name();
pub const OPT_LEVEL: &str = Mark::OptLevel.name();

names! {
    /// A kind of metadata on a function.
    Note {
        UsedAspects = "sycl_used_aspects",
        DeclaredAspects = "sycl_declared_aspects",
        FixedTargets = "sycl_fixed_targets",
        WorkGroupSize = "reqd_work_group_size",
        WorkGroupDimensions = "work_group_num_dim",
        MaxWorkGroupSize = "max_work_group_size",
        MaxLinearWorkGroupSize = "max_linear_work_group_size",
        SubGroupSize = "intel_reqd_sub_group_size",
        Matrix = "sycl_joint_matrix",
        MatrixMultiplyAdd = "sycl_joint_matrix_mad",
        OmittedArguments = "sycl_kernel_omit_args",
        ExplicitSimd = "sycl_explicit_simd",
    }
}

/// For each [`Mark`], its position among a symbol's attributes.
type MarkPositions = [Option<usize>; Mark::NAMES.len()];

pub struct AspectUse<'m> {
    /// Negative for the front end's internal aspects, which split images but ask for nothing.
    pub number: i32,
    pub name: Option<&'m str>,
    releases: Releases,
}

/// The address space of `local` or `__shared__` memory, on every target.
pub const WORK_GROUP_MEMORY: u32 = 3;

/// What a second copy of a symbol, in another image, would do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// No harm: code, constants, and memory that lasts for one launch.
    Copyable,
    /// A device global without image scope. The runtime points every copy at the same data.
    Pointer,
    /// The device library's own, of which the stock tool gives each image a copy.
    LibraryState,
    /// The kernels of the two images would disagree on its value.
    State,
}

impl Storage {
    /// Whether the program expects all of its kernels to see one value.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::State | Self::Pointer)
    }
}

/// A module, read as SYCL.
pub struct Annotated {
    pub module: Module,
    pub releases: Releases,
    kinds: Vec<Option<KindId>>,
    /// One for each distinct list of attributes, of which there are few.
    mark_positions: Vec<MarkPositions>,
    /// By symbol: an index into `mark_positions`.
    marks: Vec<u32>,
    /// Older releases mark NVIDIA kernels in a list instead of by their calling convention.
    listed_kernels: FxHashSet<SymbolId>,
}

impl Annotated {
    pub fn new(module: Module) -> Self {
        let kernel_in = |&entry| {
            let items = module.tuple(entry);
            let Metadata::Value(Value::Symbol(function)) = module.metadata(*items.first()?) else {
                return None;
            };
            let says_kernel = |pair: &[MetadataId; 2]| {
                module.metadata_string(pair[0]) == Some(b"kernel")
                    && module.metadata_integer(pair[1]) == Some(1)
            };
            items[1..].as_chunks().0.iter().any(says_kernel).then_some(function)
        };
        let listed_kernels = module
            .named_metadata("nvvm.annotations")
            .unwrap_or_default()
            .iter()
            .filter_map(kernel_in)
            .collect();
        let mut lists = IndexMap::<_, MarkPositions, FxBuildHasher>::default();
        let index_of_list = |symbol| {
            let list = module.attributes(symbol, AttributeSlot::Own);
            let position = |mark: usize| {
                let wanted = Mark::NAMES[mark].as_bytes();
                list.iter()
                    .position(|attribute| matches!(attribute, Attribute::Text { key, .. } if **key == *wanted))
            };
            let entry = lists.entry(list.as_ptr());
            let index = entry.index() as u32;
            entry.or_insert_with(|| std::array::from_fn(position));
            index
        };
        Self {
            marks: module.symbols().map(index_of_list).collect(),
            mark_positions: lists.into_values().collect(),
            kinds: Note::NAMES.iter().map(|name| module.metadata_kind(name)).collect(),
            listed_kernels,
            releases: crate::release::releases_of(&module)
                .unwrap_or_else(|unknown| unknown.releases()),
            module,
        }
    }

    pub fn is_kernel(&self, function: SymbolId) -> bool {
        self.module.convention(function).is_kernel() || self.listed_kernels.contains(&function)
    }

    /// A function that a rewrite has declared since has no marks.
    fn position(&self, symbol: SymbolId, mark: Mark) -> Option<usize> {
        self.mark_positions[*self.marks.get(symbol.index())? as usize][mark as usize]
    }

    pub fn attribute(&self, symbol: SymbolId, mark: Mark) -> Option<&[u8]> {
        let position = self.position(symbol, mark)?;
        match &self.module.attributes(symbol, AttributeSlot::Own)[position] {
            Attribute::Text { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn has(&self, symbol: SymbolId, mark: Mark) -> bool {
        self.position(symbol, mark).is_some()
    }

    pub fn text(&self, symbol: SymbolId, mark: Mark) -> Option<&str> {
        str::from_utf8(self.attribute(symbol, mark)?).ok()
    }

    pub fn number(&self, symbol: SymbolId, mark: Mark) -> Option<u32> {
        self.text(symbol, mark)?.parse().ok()
    }

    pub fn is_device_global(&self, symbol: SymbolId) -> bool {
        self.has(symbol, Mark::DeviceGlobalSize)
    }

    pub fn has_image_scope(&self, variable: SymbolId) -> bool {
        self.is_device_global(variable)
            && self.attribute(variable, Mark::ImageScope).is_some_and(|value| value != b"false")
    }

    pub fn storage(&self, symbol: SymbolId) -> Storage {
        let module = &self.module;
        if module.kind(symbol) != SymbolKind::Variable || !module.is_defined(symbol) {
            return Storage::Copyable;
        }
        match module.name(symbol) {
            "RandNext" if self.has(symbol, Mark::UniqueId) => Storage::LibraryState,
            // Only the fallback for devices without asserts of their own ever reads it.
            "SPIR_AssertHappenedMem" => match module.find_symbol("__devicelib_assert_read") {
                Some(_) => Storage::LibraryState,
                None => Storage::Copyable,
            },
            _ if self.has_image_scope(symbol) => Storage::State,
            _ if self.is_device_global(symbol) => Storage::Pointer,
            name if name.starts_with("llvm.") || !module.is_writable(symbol) => Storage::Copyable,
            _ if module.address_space(symbol) == WORK_GROUP_MEMORY => Storage::Copyable,
            _ => Storage::State,
        }
    }

    /// Whether a SYCL front end compiled the function, and so has marked what it needs.
    pub fn is_sycl(&self, function: SymbolId) -> bool {
        self.has(function, Mark::OptLevel) || self.has(function, Mark::ModuleId)
    }

    /// Whether a call through a pointer may reach it, though no code here takes its address.
    pub fn is_indirect_callee(&self, symbol: SymbolId) -> bool {
        self.has(symbol, Mark::ReferencedIndirectly)
            && self.module.kind(symbol) == SymbolKind::Function
            && self.module.is_defined(symbol)
            && self.module.linkage(symbol) == Linkage::Retained
            && !self.is_kernel(symbol)
    }

    /// The matrix shapes in one of the two notes that list them.
    pub fn shapes(&self, function: SymbolId, note: Note) -> impl Iterator<Item = &str> {
        self.strings(function, note).flat_map(|list| list.split_terminator(';'))
    }

    pub fn note(&self, function: SymbolId, note: Note) -> Option<MetadataId> {
        self.module.attachment(function, self.kinds[note as usize]?)
    }

    fn items(&self, function: SymbolId, note: Note) -> impl Iterator<Item = MetadataId> + use<> {
        self.note(function, note)
            .map(|node| self.module.tuple(node))
            .unwrap_or_default()
            .into_iter()
    }

    /// Zero-extended, as the stock tool reads them.
    pub fn numbers(&self, function: SymbolId, note: Note) -> Vec<u64> {
        let unsigned = |item| match self.module.metadata(item) {
            Metadata::Value(value) => self.module.unsigned(value),
            _ => None,
        };
        self.items(function, note).filter_map(unsigned).collect()
    }

    pub fn strings(&self, function: SymbolId, note: Note) -> impl Iterator<Item = &str> {
        self.items(function, note).filter_map(|item| self.metadata_text(item))
    }

    pub fn metadata_text(&self, node: MetadataId) -> Option<&str> {
        str::from_utf8(self.module.metadata_string(node)?).ok()
    }

    /// Each is a pair of name and number, or a bare number.
    pub fn aspects(&self, function: SymbolId, note: Note) -> impl Iterator<Item = AspectUse<'_>> {
        self.items(function, note).filter_map(|item| {
            let (name, number) = match self.module.tuple(item)[..] {
                [name, number] => (self.metadata_text(name), number),
                _ => (None, item),
            };
            Some(AspectUse {
                number: self.module.metadata_integer(number)? as i32,
                name,
                releases: self.releases,
            })
        })
    }
}

/// `f` for both `f` and `_Z1fi`; `None` for a name in a namespace or class.
pub fn plain_name(symbol: &str) -> Option<&str> {
    let Some(mangled) = symbol.strip_prefix("_Z") else { return Some(symbol) };
    let name = mangled.trim_start_matches(|character: char| character.is_ascii_digit());
    name.get(..mangled[..mangled.len() - name.len()].parse().ok()?)
}

/// Whether a back end, not the user, supplies this function.
pub fn is_builtin(symbol: &str) -> bool {
    symbol.starts_with("llvm.") || symbol.starts_with("__") || is_mangled_builtin(symbol)
}

/// Whether the name, mangled or not, is one that only the toolchain may use.
pub fn is_library_name(symbol: &str) -> bool {
    is_builtin(symbol) || plain_name(symbol).is_some_and(|name| name.starts_with("__"))
}

pub fn is_mangled_builtin(symbol: &str) -> bool {
    let is_reserved = |name: &str| {
        ["__spirv_", "__sycl_", "__esimd_"].iter().any(|prefix| name.starts_with(prefix))
    };
    symbol.starts_with("_Z") && plain_name(symbol).is_some_and(is_reserved)
}

impl AspectUse<'_> {
    /// As the program's own runtime numbers it.
    pub fn by_number(&self) -> Option<AspectId> {
        u32::try_from(self.number).ok().map(AspectId::unnamed)
    }

    /// As the device table numbers it; releases have renumbered aspects.
    pub fn by_name(&self) -> Option<AspectId> {
        let number = u32::try_from(self.number).ok()?;
        self.name.map_or(Some(self.releases.aspect(number)), aspect_by_name)
    }
}
