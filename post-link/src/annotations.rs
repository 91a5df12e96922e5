//! The attributes and metadata that the SYCL front end leaves on functions and variables.

use fatlink_bitcode::{
    AttributeSlot, KindId, Linkage, Metadata, MetadataId, Module, SymbolId, SymbolKind, Value,
};
use fatlink_device_config::aspect_by_name;
use fatlink_image_format::{AspectId, Releases};
use rustc_hash::FxHashSet;

pub mod attribute {
    /// The source file; only kernels and `SYCL_EXTERNAL` functions have it.
    pub const MODULE_ID: &str = "sycl-module-id";
    /// On a virtual function; the value names its set.
    pub const INDIRECTLY_CALLABLE: &str = "indirectly-callable";
    pub const CALLS_INDIRECTLY: &str = "calls-indirectly";
    pub const REFERENCED_INDIRECTLY: &str = "referenced-indirectly";
    pub const REGISTER_ALLOC_MODE: &str = "sycl-register-alloc-mode";
    pub const GRF_SIZE: &str = "sycl-grf-size";
    pub const OPT_LEVEL: &str = "sycl-optlevel";
    pub const ENTRY_POINT: &str = "sycl-entry-point";
    pub const UNIQUE_ID: &str = "sycl-unique-id";
    pub const DEVICE_GLOBAL_SIZE: &str = "sycl-device-global-size";
    pub const IMAGE_SCOPE: &str = "sycl-device-image-scope";
}

macro_rules! notes {
    ($($variant:ident = $name:literal),* $(,)?) => {
        /// A kind of metadata on a function.
        #[derive(Clone, Copy)]
        pub enum Note { $($variant),* }
        const NOTE_NAMES: &[&str] = &[$($name),*];
    };
}

notes! {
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

impl Note {
    pub fn name(self) -> &'static str {
        NOTE_NAMES[self as usize]
    }
}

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

/// A module, read as SYCL.
pub struct Annotated {
    pub module: Module,
    pub releases: Releases,
    kinds: Vec<Option<KindId>>,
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
        Self {
            kinds: NOTE_NAMES.iter().map(|name| module.metadata_kind(name)).collect(),
            listed_kernels,
            releases: crate::releases_of(&module).unwrap_or_else(|unknown| unknown.releases()),
            module,
        }
    }

    pub fn is_kernel(&self, function: SymbolId) -> bool {
        self.module.convention(function).is_kernel() || self.listed_kernels.contains(&function)
    }

    pub fn attribute(&self, symbol: SymbolId, key: &str) -> Option<&[u8]> {
        self.module.text_attribute(symbol, AttributeSlot::Own, key)
    }

    pub fn has(&self, symbol: SymbolId, key: &str) -> bool {
        self.attribute(symbol, key).is_some()
    }

    pub fn text(&self, symbol: SymbolId, key: &str) -> Option<&str> {
        str::from_utf8(self.attribute(symbol, key)?).ok()
    }

    pub fn number(&self, symbol: SymbolId, key: &str) -> Option<u32> {
        self.text(symbol, key)?.parse().ok()
    }

    pub fn is_device_global(&self, symbol: SymbolId) -> bool {
        self.has(symbol, attribute::DEVICE_GLOBAL_SIZE)
    }

    pub fn has_image_scope(&self, variable: SymbolId) -> bool {
        self.is_device_global(variable)
            && self
                .attribute(variable, attribute::IMAGE_SCOPE)
                .is_some_and(|value| value != b"false")
    }

    pub fn storage(&self, symbol: SymbolId) -> Storage {
        let module = &self.module;
        if module.kind(symbol) != SymbolKind::Variable || !module.is_defined(symbol) {
            return Storage::Copyable;
        }
        match module.name(symbol) {
            "RandNext" if self.has(symbol, attribute::UNIQUE_ID) => Storage::LibraryState,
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
        self.has(function, attribute::OPT_LEVEL) || self.has(function, attribute::MODULE_ID)
    }

    /// Whether a call through a pointer may reach it, though no code here takes its address.
    pub fn is_indirect_callee(&self, symbol: SymbolId) -> bool {
        self.has(symbol, attribute::REFERENCED_INDIRECTLY)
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
