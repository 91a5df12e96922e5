//! Device-library functions that the link left undefined, for the runtime to supply.

use fatlink_bitcode::{CallingConvention, Module, SymbolId};
use fatlink_image_format::names::is_bfloat16_conversion;
use fatlink_image_format::{PropertySets, PropertyValue, names};

use crate::infer::Feature;
use crate::{Error, Program};

const PREFIX: &str = "__devicelib_";

/// Each is a bit of `DeviceLibReqMask`, in this order.
#[derive(Clone, Copy)]
enum Library {
    Assert,
    Math,
    MathFp64,
    Complex,
    ComplexFp64,
    Strings,
    Imf,
    ImfFp64,
    ImfBfloat16,
    Bfloat16,
}

/// The `double` functions of `<math.h>` that the library has; `float` ones add an `f`.
pub const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc exp exp10 \
    exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma log log10 log1p log2 logb modf \
    nextafter pow remainder remquo rint round rsqrt scalbn sin sinh sinpi sqrt tan tanh tgamma trunc";
/// The same for `<complex.h>`.
const COMPLEX: &str = "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp cimag clog cpolar cpow \
    cproj creal csin csinh csqrt ctan ctanh";

impl Program {
    pub(crate) fn device_library_mask(&self, functions: &[SymbolId]) -> u32 {
        let module = self.module();
        let undefined = functions.iter().filter(|&&function| !module.is_defined(function));
        let spir = undefined.filter(|_| self.parsed_triple().is_spir());
        spir.filter_map(|&function| self.library_of(function))
            .fold(0, |mask, library| mask | 1 << library as u32)
    }

    fn library_of(&self, function: SymbolId) -> Option<Library> {
        let module = self.module();
        if is_bfloat16_conversion(module.name(function)) {
            return (!self.release.imports_bfloat16).then_some(Library::Bfloat16);
        }
        let name = module.name(function).strip_prefix(PREFIX)?;
        let lists = |list: &str, name: &str| list.split(' ').any(|own| own == name);
        let lists_float = |list| name.strip_suffix('f').is_some_and(|name| lists(list, name));
        Some(match name {
            "assert_fail" | "assert_read" => Library::Assert,
            "memcpy" | "memset" | "memcmp" | "rand" | "srand" => Library::Strings,
            "abs" | "labs" | "llabs" | "div" | "ldiv" | "lldiv" => Library::Math,
            "__divsc3" | "__mulsc3" => Library::Complex,
            "__divdc3" | "__muldc3" => Library::ComplexFp64,
            _ if lists(MATH, name) => Library::MathFp64,
            _ if lists_float(MATH) => Library::Math,
            _ if lists(COMPLEX, name) => Library::ComplexFp64,
            _ if lists_float(COMPLEX) => Library::Complex,
            _ if !name.starts_with("imf_") => return None,
            _ if Feature::Fp64.passes(module, module.symbol_type(function)) => Library::ImfFp64,
            _ if name.contains("bf16") || name.contains("bfloat16") => Library::ImfBfloat16,
            _ => Library::Imf,
        })
    }
}

/// The two implementations of the bfloat16 conversions. Both ride along as images of their own,
/// and the runtime links the one that suits the device.
#[derive(Clone, Copy)]
pub enum Bfloat16Library {
    Fallback = 0,
    Native = 1,
}

impl Bfloat16Library {
    pub const ALL: [Self; 2] = [Self::Fallback, Self::Native];

    /// In the compiler's `lib` folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Fallback => "libsycl-fallback-bfloat16.bc",
            Self::Native => "libsycl-native-bfloat16.bc",
        }
    }

    /// For the image whose code is that file.
    pub fn properties(self, bitcode: &[u8]) -> Result<PropertySets, Error> {
        let module = Module::parse(bitcode)?;
        let mut sets = PropertySets::default();
        for function in module.symbols().filter(|&symbol| module.is_defined(symbol)) {
            if module.name(function).starts_with(PREFIX)
                && module.convention(function) == CallingConvention::SPIR_FUNCTION
            {
                sets.insert(names::EXPORTED_SYMBOLS, module.name(function), PropertyValue::U32(1));
            }
        }
        sets.insert(names::DEVICE_LIBRARY, names::NATIVE_BFLOAT16, PropertyValue::U32(self as u32));
        Ok(sets)
    }
}
