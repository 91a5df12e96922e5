//! What kernels reach that no input, device library, back end or permitted import supplies.

use std::fmt;

use fatlink_bitcode::{Binding, SymbolId};
use fatlink_device_config::Family;

use crate::annotations::{Mark, WORK_GROUP_MEMORY, is_library_name, plain_name};
use crate::device_libraries::MATH;
use crate::reach::Reach;
use crate::{Options, Program};

/// The families of OpenCL C's built-in functions, which SYCL code may also declare and call.
const OPENCL_PREFIXES: &str = "amd_ async_work_group_ atom_ atomic_ convert_ dot_ fast_ get_enqueued_ \
    get_global_ get_group_ get_image_ get_local_ get_max_sub_group_ get_num_ get_sub_group_ half_ \
    intel_ native_ read_image sub_group_ vload vstore work_group_ write_image";
/// Its other functions, besides those of `<math.h>`.
const OPENCL_NAMES: &str = "abs abs_diff add_sat all any barrier bitselect clamp clz cross ctz degrees \
    distance dot get_work_dim hadd isequal isfinite isinf isnan isnormal length mad mad24 mad_hi \
    mad_sat max mem_fence min mix mul24 mul_hi normalize popcount pown powr prefetch radians \
    read_mem_fence rhadd rootn rotate select shuffle shuffle2 sign signbit sincos smoothstep step \
    sub_sat upsample wait_group_events write_mem_fence";
/// The CUDA driver supplies these.
const CUDA_NAMES: &str = "free malloc vprintf";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Undefined {
    /// Mangled, as are the kernels.
    pub name: String,
    pub kind: UndefinedKind,
    pub kernels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum UndefinedKind {
    Function,
    Variable,
    Vtable,
}

impl fmt::Display for UndefinedKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Function => "function",
            Self::Variable => "variable",
            Self::Vtable => "vtable",
        })
    }
}

impl Program {
    /// For a module that is handed over; [`crate::Split::undefined`] tells the same.
    pub fn undefined(&self, options: &Options) -> Vec<Undefined> {
        let reach = Reach::new(self, options);
        reach.undefined(&reach.undefined_symbols())
    }
}

impl Reach<'_> {
    /// Whether or not a kernel reaches them.
    pub fn undefined_symbols(&self) -> Vec<SymbolId> {
        let module = self.program.module();
        // That target's device code is linked with the host's, and with its libraries.
        if self.program.parsed_triple().family() == Some(Family::NativeCpu) {
            return Vec::new();
        }
        module
            .symbols()
            .filter(|&symbol| !module.is_defined(symbol) && !self.is_supplied(symbol))
            .collect()
    }

    /// Ordered by name; without the symbols that no kernel reaches.
    pub fn undefined(&self, symbols: &[SymbolId]) -> Vec<Undefined> {
        let module = self.program.module();
        let describe = |&symbol: &SymbolId| {
            let mut kernels = self.to([symbol]);
            kernels.retain(|&user| self.role(user).is_kernel && self.role(user).is_entry);
            kernels.sort_unstable();
            let name = module.name(symbol).to_owned();
            let kind = match self.program.is_function(symbol) {
                true => UndefinedKind::Function,
                false if name.starts_with("_ZTV") => UndefinedKind::Vtable,
                false => UndefinedKind::Variable,
            };
            let kernels: Vec<_> =
                kernels.iter().map(|&kernel| module.name(kernel).to_owned()).collect();
            (!kernels.is_empty()).then_some(Undefined { name, kind, kernels })
        };
        let mut all: Vec<_> = symbols.iter().filter_map(describe).collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all
    }

    fn is_supplied(&self, symbol: SymbolId) -> bool {
        let (program, module) = (self.program, self.program.module());
        let name = module.name(symbol);
        let is_reserved = is_library_name(name) || name.starts_with("_ZTVN10__cxxabiv1");
        // Another library's image may hold it.
        let is_linked = self.options.image_dependencies
            || (self.links_virtual && program.source.has(symbol, Mark::IndirectlyCallable));
        is_reserved
            || is_linked
            || module.binding(symbol) == Binding::Weak
            || match program.is_function(symbol) {
                true => self.is_back_end_function(symbol),
                // Its size is given at the launch.
                false => module.address_space(symbol) == WORK_GROUP_MEMORY,
            }
    }

    fn is_back_end_function(&self, function: SymbolId) -> bool {
        let (program, name) = (self.program, self.program.module().name(function));
        let lists = |list: &str, name: &str| list.split(' ').any(|own| own == name);
        let Some(plain) = plain_name(name) else { return false };
        if plain == name {
            return name == "printf"
                || (program.parsed_triple().is_nvptx() && lists(CUDA_NAMES, name));
        }
        // In OpenCL C only overloaded functions are mangled, and each vendor adds its own.
        let is_called_from_sycl = self.users(function).any(|user| program.source.is_sycl(user));
        !is_called_from_sycl
            || (program.parsed_triple().is_spir()
                && (OPENCL_PREFIXES.split(' ').any(|prefix| plain.starts_with(prefix))
                    || lists(OPENCL_NAMES, plain)
                    || lists(MATH, plain)))
    }
}
