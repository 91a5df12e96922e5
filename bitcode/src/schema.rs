//! What each operand of each record refers to, as written by LLVM 19 to 22.
//!
//! Reading tags every operand by this table; reachability and renumbering follow the tags. A
//! record or trailing operand that is not here is refused.

use crate::codes::{constant, function, metadata, module, ty};
use crate::ir::LabelTable;
use crate::operand::Form;

#[derive(Clone, Copy)]
pub enum Slot {
    Literal,
    /// A field whose meaning we know only when it is zero.
    Zero,
    /// An offset into the string table that goes with a zero length.
    Unused,
    Type,
    Value(Form),
    /// A relative value, followed by its type if it is defined later.
    TypedValue,
    Metadata(Form),
    Attributes,
    Label(LabelTable, Form),
    Instruction,
    /// A call's callee and arguments, as the function type before it dictates.
    CalleeAndArguments,
}

pub struct Shape {
    pub required: &'static [Slot],
    pub optional: &'static [Slot],
    /// Repeats until the record ends.
    pub repeated: &'static [Slot],
    /// One literal may follow the last whole repetition.
    pub trailing_flags: bool,
}

macro_rules! shape {
    ($($required:ident)* $(? $($optional:ident)+)? $(* $($repeated:ident)+)?) => {
        &Shape {
            required: &[$($required),*],
            optional: &[$($($optional),+)?],
            repeated: &[$($($repeated),+)?],
            trailing_flags: false,
        }
    };
}

/// Also a basic block's number, which no subset changes.
const L: Slot = Slot::Literal;
const ZERO: Slot = Slot::Zero;
const UNUSED: Slot = Slot::Unused;
const T: Slot = Slot::Type;
const V: Slot = Slot::Value(Form::Relative);
const TV: Slot = Slot::TypedValue;
const ABS: Slot = Slot::Value(Form::Plain);
const ABS_OR_NONE: Slot = Slot::Value(Form::PlusOne);
/// Metadata or null.
const M: Slot = Slot::Metadata(Form::PlusOne);
const NODE: Slot = Slot::Metadata(Form::Plain);
const ATTRS: Slot = Slot::Attributes;
const SECTION: Slot = Slot::Label(LabelTable::Section, Form::PlusOne);
const GC: Slot = Slot::Label(LabelTable::Collector, Form::PlusOne);
const COMDAT: Slot = Slot::Label(LabelTable::Comdat, Form::PlusOne);
const KIND: Slot = Slot::Label(LabelTable::MetadataKind, Form::Plain);
const SCOPE: Slot = Slot::Label(LabelTable::SyncScope, Form::Plain);
const TAG: Slot = Slot::Label(LabelTable::BundleTag, Form::Plain);
const INSTRUCTION: Slot = Slot::Instruction;
const CALLEE: Slot = Slot::CalleeAndArguments;

pub const SYMBOL_ATTACHMENTS: &Shape = shape!(*KIND NODE);
pub const INSTRUCTION_ATTACHMENTS: &Shape = shape!(INSTRUCTION * KIND NODE);
pub const TUPLE: &Shape = shape!(*M);
pub const NAMED_METADATA: &Shape = shape!(*NODE);
pub const VALUE_NAME: &Shape = shape!(ABS * L);
pub const BLOCK_NAME: &Shape = shape!(L * L);

pub fn of_type(code: u8) -> Option<&'static Shape> {
    use ty::*;
    Some(match code {
        VOID | FLOAT | DOUBLE | LABEL | HALF | X86_FP80 | FP128 | PPC_FP128 | METADATA | TOKEN
        | BFLOAT => shape!(),
        INTEGER | OPAQUE_POINTER | OPAQUE => shape!(L),
        ARRAY | VECTOR => shape!(L T),
        STRUCT_ANON | STRUCT_NAMED => shape!(L * T),
        FUNCTION => shape!(L T * T),
        _ => return None,
    })
}

/// A target type lists this many types, then numbers.
pub fn of_target_type(type_parameters: u64) -> Option<&'static Shape> {
    [shape!(L * L), shape!(L T * L), shape!(L T T * L), shape!(L T T T * L)]
        .get(type_parameters as usize)
        .copied()
}

/// Without the leading offset and size of the name. `ir::symbols` names the fields.
pub fn of_symbol(code: u8) -> Option<&'static Shape> {
    Some(match code {
        // Intel's compiler adds the last two.
        module::GLOBALVAR => {
            shape!(T L ABS_OR_NONE L L SECTION ? L L L L L COMDAT ATTRS L UNUSED ZERO L L ZERO ZERO)
        }
        module::FUNCTION => {
            shape!(T L L L ATTRS L SECTION L GC L ABS_OR_NONE L COMDAT ABS_OR_NONE ABS_OR_NONE L L ? UNUSED ZERO)
        }
        module::ALIAS => shape!(T L ABS L L L L L L ? UNUSED ZERO),
        _ => return None,
    })
}

pub fn of_constant(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use constant::*;
    Some(match code {
        NULL | UNDEF | POISON => shape!(),
        INTEGER => shape!(L),
        WIDE_INTEGER | FLOAT | STRING | DATA => shape!(L * L),
        CSTRING => shape!(*L),
        AGGREGATE => shape!(*ABS),
        BINOP => shape!(L ABS ABS ? L),
        CAST => shape!(L T ABS),
        GEP_OLD | INBOUNDS_GEP => shape!(T T ABS * T ABS),
        GEP | GEP_WITH_INRANGE_INDEX => shape!(T L T ABS * T ABS),
        // Bounds wider than 64 bits have another encoding.
        GEP_WITH_INRANGE if *operands.get(2)? <= 64 => shape!(T L L L L T ABS * T ABS),
        EXTRACTELT => shape!(T ABS T ABS),
        INSERTELT => shape!(ABS ABS T ABS),
        SHUFFLEVEC => shape!(ABS ABS ABS),
        SHUFVEC_EX => shape!(T ABS ABS ABS),
        CMP => shape!(T ABS ABS L),
        DSO_LOCAL_EQUIVALENT | NO_CFI_VALUE => shape!(T ABS),
        INLINEASM => shape!(T * L),
        _ => return None,
    })
}

pub fn of_metadata(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use metadata as md;
    // The first operand holds `distinct` and the version of the layout.
    let version = operands.first().map_or(0, |flags| flags >> 1);
    Some(match (code, version) {
        (md::VALUE, _) => shape!(T ABS),
        (md::NODE | md::DISTINCT_NODE, _) => TUPLE,
        (md::ARG_LIST, _) => shape!(*NODE),
        (md::LOCATION, 0) => shape!(L L L NODE M ? L L L),
        (md::GENERIC_DEBUG, 0) => shape!(L L L * M),
        (md::SUBRANGE, 2) | (md::GENERIC_SUBRANGE, 0) => shape!(L M M M M),
        (md::ENUMERATOR, 2 | 3) => shape!(L L M * L),
        // From LLVM 21 on, sizes and offsets are metadata.
        (md::BASIC_TYPE, 0) => shape!(L L M L L L ? L L),
        (md::BASIC_TYPE, 1) => shape!(L L M M L L ? L L L),
        (md::DERIVED_TYPE, 0) => shape!(L L M M L M M L L L L M ? L M L),
        (md::DERIVED_TYPE, 1) => shape!(L L M M L M M M L M L M ? L M L),
        (md::COMPOSITE_TYPE, 1) => shape!(L L M M L M M L L L L M L M M M ? M M M M M M L M L M),
        (md::COMPOSITE_TYPE, 3) => shape!(L L M M L M M M L M L M L M M M ? M M M M M M L M L M),
        (md::FILE, 0) => shape!(L M M ? L M M),
        (md::SUBROUTINE_TYPE, 1) => shape!(L L M ? L),
        (md::COMPILE_UNIT, 0) => shape!(L L M M L M L M L M M ZERO M M L M ? L L L L M M L),
        (md::SUBPROGRAM, 3) => shape!(L M M M M L M L M L L L M M M M L M ? M M L),
        (md::LEXICAL_BLOCK, 0) => shape!(L M M L L),
        (md::LEXICAL_BLOCK_FILE, 0) => shape!(L M M L),
        (md::NAMESPACE, 0 | 1) => shape!(L M M),
        (md::TEMPLATE_TYPE, 0) => shape!(L M M L),
        (md::TEMPLATE_VALUE, 0) => shape!(L L M M L M),
        (md::GLOBAL_VAR, 2) => shape!(L M M M M L M L L M M L ? M),
        (md::LOCAL_VAR, 1) => shape!(L M M M L M L L L ? M),
        (md::LABEL, 0 | 1) => shape!(L M M M L ? L L),
        (md::EXPRESSION, 3) => shape!(L * L),
        (md::GLOBAL_VAR_EXPR, 0) => shape!(L M M),
        (md::IMPORTED_ENTITY, 0) => shape!(L L M M L M M ? M),
        (md::MODULE, 0) => shape!(L M M M M M M L L),
        (md::MACRO | md::MACRO_FILE, 0) => shape!(L L L M M),
        (md::ASSIGN_ID, 0) => shape!(L),
        _ => return None,
    })
}

#[inline(always)]
pub fn of_instruction(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use crate::codes::call_flag::{EXPLICIT_TYPE, FAST_MATH};
    use function::*;
    const PHI_SHAPE: &Shape = &Shape {
        required: &[T],
        optional: &[],
        repeated: &[Slot::Value(Form::Signed), L],
        trailing_flags: true,
    };
    Some(match code {
        BINOP | CMP2 => shape!(TV V L ? L),
        CAST => shape!(TV T L ? L),
        UNOP => shape!(TV L ? L),
        FREEZE => shape!(TV),
        EXTRACTELT => shape!(TV TV),
        INSERTELT | SHUFFLEVEC => shape!(TV V TV),
        VSELECT => shape!(TV V TV ? L),
        EXTRACTVAL => shape!(TV * L),
        INSERTVAL => shape!(TV TV * L),
        RET => shape!(?TV),
        BR => shape!(L ? L V),
        SWITCH => shape!(T V L * ABS L),
        UNREACHABLE | DEBUG_LOC_AGAIN => shape!(),
        PHI => PHI_SHAPE,
        ALLOCA => shape!(T T ABS L ? L),
        GEP => shape!(L T TV * TV),
        LOAD => shape!(TV T L L),
        LOADATOMIC => shape!(TV T L L L SCOPE),
        STORE => shape!(TV TV L L),
        STOREATOMIC => shape!(TV TV L L L SCOPE),
        CMPXCHG => shape!(TV TV V L L SCOPE L L ? L),
        ATOMICRMW => shape!(TV TV L L L SCOPE ? L),
        FENCE => shape!(L SCOPE),
        VAARG => shape!(T V T),
        CALL => match *operands.get(1)? {
            flags if flags & EXPLICIT_TYPE == 0 => return None,
            flags if flags & FAST_MATH == 0 => shape!(ATTRS L T CALLEE),
            _ => shape!(ATTRS L L T CALLEE),
        },
        // LLVM 20 marks metadata in a bundle with this number.
        OPERAND_BUNDLE if !operands.contains(&0x8000_0000) => shape!(TAG * TV),
        DEBUG_LOC => shape!(L L M M ? L L L),
        DEBUG_VALUE | DEBUG_DECLARE | DEBUG_DECLARE_VALUE => shape!(NODE NODE NODE NODE),
        DEBUG_ASSIGN => shape!(NODE NODE NODE NODE NODE NODE NODE),
        DEBUG_VALUE_SIMPLE => shape!(NODE NODE NODE V),
        DEBUG_LABEL => shape!(NODE NODE),
        _ => return None,
    })
}
