//! What each operand of each record refers to, as written by LLVM 19 to 23.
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
    /// Of the required fields, then the optional ones.
    pub names: &'static [&'static str],
}

/// `field: SLOT, ...`, then the optional fields in `[]`, then the repeating ones in `()`.
macro_rules! shape {
    (
        $($name:ident: $required:ident),*
        $([$($optional_name:ident: $optional:ident),+])?
        $(($($repeated_name:ident: $repeated:ident),+))?
    ) => {
        &Shape {
            required: &[$($required),*],
            optional: &[$($($optional),+)?],
            repeated: &[$($($repeated),+)?],
            trailing_flags: false,
            names: &[$(stringify!($name),)* $($(stringify!($optional_name)),+)?],
        }
    };
}

/// Also a basic block's number, which no subset changes.
const INT: Slot = Slot::Literal;
const ZERO: Slot = Slot::Zero;
const UNUSED: Slot = Slot::Unused;
const TYPE: Slot = Slot::Type;
const RELATIVE: Slot = Slot::Value(Form::Relative);
const SIGNED: Slot = Slot::Value(Form::Signed);
const TYPED: Slot = Slot::TypedValue;
const ABSOLUTE: Slot = Slot::Value(Form::Plain);
const ABSOLUTE_OR_NONE: Slot = Slot::Value(Form::PlusOne);
/// Metadata or null.
const MD: Slot = Slot::Metadata(Form::PlusOne);
const NODE: Slot = Slot::Metadata(Form::Plain);
const ATTRIBUTES: Slot = Slot::Attributes;
const SECTION: Slot = Slot::Label(LabelTable::Section, Form::PlusOne);
const GC: Slot = Slot::Label(LabelTable::Collector, Form::PlusOne);
const COMDAT: Slot = Slot::Label(LabelTable::Comdat, Form::PlusOne);
const KIND: Slot = Slot::Label(LabelTable::MetadataKind, Form::Plain);
const SYNC_SCOPE: Slot = Slot::Label(LabelTable::SyncScope, Form::Plain);
const TAG: Slot = Slot::Label(LabelTable::BundleTag, Form::Plain);
const INSTRUCTION: Slot = Slot::Instruction;
const CALLEE: Slot = Slot::CalleeAndArguments;

pub const SYMBOL_ATTACHMENTS: &Shape = shape!((kind: KIND, node: NODE));
pub const INSTRUCTION_ATTACHMENTS: &Shape = shape!(owner: INSTRUCTION (kind: KIND, node: NODE));
pub const TUPLE: &Shape = shape!((item: MD));
pub const NAMED_METADATA: &Shape = shape!((entry: NODE));
pub const VALUE_NAME: &Shape = shape!(value: ABSOLUTE (character: INT));
pub const BLOCK_NAME: &Shape = shape!(block: INT (character: INT));

/// Whether the table was held against this producer's output. Another's records may be valid and
/// still contradict it.
pub fn describes(producer: &[u8]) -> bool {
    let major = |prefix: &str| {
        let version = str::from_utf8(producer).ok()?.strip_prefix(prefix)?;
        version.split('.').next()?.parse::<u32>().ok()
    };
    matches!(major("LLVM"), Some(19..=23)) || matches!(major(INTEL_PRODUCER), Some(2024..=2026))
}

pub const INTEL_PRODUCER: &str = "Intel.oneAPI.DPCPP.Compiler_";

pub fn of_type(code: u8) -> Option<&'static Shape> {
    use ty::*;
    Some(match code {
        VOID | FLOAT | DOUBLE | LABEL | HALF | X86_FP80 | FP128 | PPC_FP128 | METADATA | TOKEN
        | BFLOAT => shape!(),
        INTEGER | BYTE => shape!(bits: INT),
        OPAQUE_POINTER => shape!(address_space: INT),
        OPAQUE => shape!(is_packed: INT),
        ARRAY | VECTOR => shape!(length: INT, element: TYPE),
        STRUCT_ANON | STRUCT_NAMED => shape!(is_packed: INT (field: TYPE)),
        FUNCTION => shape!(is_variadic: INT, result: TYPE (parameter: TYPE)),
        _ => return None,
    })
}

/// A target type lists this many types, then numbers.
pub fn of_target_type(type_parameters: u64) -> Option<&'static Shape> {
    Some(match type_parameters {
        0 => shape!(count: INT (number: INT)),
        1 => shape!(count: INT, first: TYPE (number: INT)),
        2 => shape!(count: INT, first: TYPE, second: TYPE (number: INT)),
        3 => shape!(count: INT, first: TYPE, second: TYPE, third: TYPE (number: INT)),
        _ => return None,
    })
}

/// Without the leading offset and size of the name.
pub fn of_symbol(code: u8) -> Option<&'static Shape> {
    Some(match code {
        module::GLOBALVAR => shape! {
            ty: TYPE, flags_and_address_space: INT, initializer: ABSOLUTE_OR_NONE, linkage: INT,
            alignment: INT, section: SECTION
            [visibility: INT, thread_local: INT, unnamed_addr: INT, externally_initialized: INT,
             dll_storage: INT, comdat: COMDAT, attributes: ATTRIBUTES, dso_local: INT,
             partition_offset: UNUSED, partition_size: ZERO, sanitizer: INT, code_model: INT,
             intel_first: ZERO, intel_second: ZERO]
        },
        module::FUNCTION => shape! {
            ty: TYPE, convention: INT, is_declaration: INT, linkage: INT, attributes: ATTRIBUTES,
            alignment: INT, section: SECTION, visibility: INT, collector: GC, unnamed_addr: INT,
            prologue: ABSOLUTE_OR_NONE, dll_storage: INT, comdat: COMDAT, prefix: ABSOLUTE_OR_NONE,
            personality: ABSOLUTE_OR_NONE, dso_local: INT, address_space: INT
            [partition_offset: UNUSED, partition_size: ZERO, preferred_alignment: INT]
        },
        module::ALIAS => shape! {
            ty: TYPE, address_space: INT, aliasee: ABSOLUTE, linkage: INT, visibility: INT,
            dll_storage: INT, thread_local: INT, unnamed_addr: INT, dso_local: INT
            [partition_offset: UNUSED, partition_size: ZERO]
        },
        _ => return None,
    })
}

pub fn of_constant(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use constant::*;
    Some(match code {
        NULL | UNDEF | POISON => shape!(),
        INTEGER | BYTE => shape!(value: INT),
        WIDE_INTEGER | WIDE_BYTE | FLOAT | STRING | DATA => shape!(first: INT (next: INT)),
        CSTRING => shape!((character: INT)),
        AGGREGATE => shape!((element: ABSOLUTE)),
        BINOP => shape!(opcode: INT, left: ABSOLUTE, right: ABSOLUTE [flags: INT]),
        CAST => shape!(opcode: INT, from: TYPE, value: ABSOLUTE),
        GEP_OLD | INBOUNDS_GEP => shape! {
            element: TYPE, base_type: TYPE, base: ABSOLUTE (index_type: TYPE, index: ABSOLUTE)
        },
        GEP | GEP_WITH_INRANGE_INDEX => shape! {
            element: TYPE, flags: INT, base_type: TYPE, base: ABSOLUTE
            (index_type: TYPE, index: ABSOLUTE)
        },
        // Bounds wider than 64 bits have another encoding.
        GEP_WITH_INRANGE if *operands.get(2)? <= 64 => shape! {
            element: TYPE, flags: INT, range_bits: INT, lower: INT, upper: INT, base_type: TYPE,
            base: ABSOLUTE (index_type: TYPE, index: ABSOLUTE)
        },
        EXTRACTELT => shape!(ty: TYPE, vector: ABSOLUTE, index_type: TYPE, index: ABSOLUTE),
        INSERTELT => shape!(vector: ABSOLUTE, element: ABSOLUTE, index_type: TYPE, index: ABSOLUTE),
        SHUFFLEVEC => shape!(left: ABSOLUTE, right: ABSOLUTE, mask: ABSOLUTE),
        SHUFVEC_EX => shape!(ty: TYPE, left: ABSOLUTE, right: ABSOLUTE, mask: ABSOLUTE),
        CMP => shape!(ty: TYPE, left: ABSOLUTE, right: ABSOLUTE, predicate: INT),
        DSO_LOCAL_EQUIVALENT | NO_CFI_VALUE => shape!(ty: TYPE, symbol: ABSOLUTE),
        INLINEASM => shape!(signature: TYPE (flags_and_texts: INT)),
        _ => return None,
    })
}

pub fn of_metadata(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use metadata as md;
    // The header holds `distinct` and the version of the layout.
    let version = operands.first().map_or(0, |header| header >> 1);
    Some(match (code, version) {
        (md::VALUE, _) => shape!(ty: TYPE, value: ABSOLUTE),
        (md::NODE | md::DISTINCT_NODE, _) => TUPLE,
        (md::ARG_LIST, _) => shape!((argument: NODE)),
        (md::LOCATION, 0) => shape! {
            header: INT, line: INT, column: INT, scope: NODE, inlined_at: MD
            [is_implicit: INT, atom_group: INT, atom_rank: INT]
        },
        (md::GENERIC_DEBUG, 0) => shape!(header: INT, tag: INT, version: INT (operand: MD)),
        (md::SUBRANGE, 2) | (md::GENERIC_SUBRANGE, 0) => {
            shape!(header: INT, count: MD, lower: MD, upper: MD, stride: MD)
        }
        (md::ENUMERATOR, 2 | 3) => shape!(header: INT, bits: INT, name: MD (word: INT)),
        // From LLVM 21 on, sizes and offsets are metadata.
        (md::BASIC_TYPE, 0) => shape! {
            header: INT, tag: INT, name: MD, size: INT, alignment: INT, encoding: INT
            [flags: INT, extra_inhabitants: INT]
        },
        (md::BASIC_TYPE, 1) => shape! {
            header: INT, tag: INT, name: MD, size: MD, alignment: INT, encoding: INT
            [flags: INT, extra_inhabitants: INT, data_size: INT, file: MD, line: INT, scope: MD]
        },
        (md::DERIVED_TYPE, 0) => shape! {
            header: INT, tag: INT, name: MD, file: MD, line: INT, scope: MD, base: MD, size: INT,
            alignment: INT, offset: INT, flags: INT, extra_data: MD
            [address_space: INT, annotations: MD, pointer_authentication: INT]
        },
        (md::DERIVED_TYPE, 1) => shape! {
            header: INT, tag: INT, name: MD, file: MD, line: INT, scope: MD, base: MD, size: MD,
            alignment: INT, offset: MD, flags: INT, extra_data: MD
            [address_space: INT, annotations: MD, pointer_authentication: INT]
        },
        (md::COMPOSITE_TYPE, 1) => shape! {
            header: INT, tag: INT, name: MD, file: MD, line: INT, scope: MD, base: MD, size: INT,
            alignment: INT, offset: INT, flags: INT, elements: MD, language: INT, vtable_holder: MD,
            template_parameters: MD, identifier: MD
            [discriminator: MD, data_location: MD, associated: MD, allocated: MD, rank: MD,
             annotations: MD, extra_inhabitants: INT, specification: MD, enum_kind: INT,
             bit_stride: MD]
        },
        (md::COMPOSITE_TYPE, 3) => shape! {
            header: INT, tag: INT, name: MD, file: MD, line: INT, scope: MD, base: MD, size: MD,
            alignment: INT, offset: MD, flags: INT, elements: MD, language: INT, vtable_holder: MD,
            template_parameters: MD, identifier: MD
            [discriminator: MD, data_location: MD, associated: MD, allocated: MD, rank: MD,
             annotations: MD, extra_inhabitants: INT, specification: MD, enum_kind: INT,
             bit_stride: MD]
        },
        (md::FILE, 0) => shape! {
            header: INT, name: MD, directory: MD [checksum_kind: INT, checksum: MD, source: MD]
        },
        (md::SUBROUTINE_TYPE, 1) => shape!(header: INT, flags: INT, types: MD [convention: INT]),
        (md::COMPILE_UNIT, 0) => shape! {
            header: INT, language: INT, file: MD, producer: MD, is_optimized: INT, flags: MD,
            runtime_version: INT, split_file: MD, emission_kind: INT, enums: MD, retained_types: MD,
            subprograms: ZERO, variables: MD, imports: MD, dwo_id: INT, macros: MD
            [split_inlining: INT, for_profiling: INT, name_table_kind: INT, ranges_base: INT,
             sysroot: MD, sdk: MD, language_version: INT, dialect: INT]
        },
        (md::SUBPROGRAM, 3) => shape! {
            header: INT, scope: MD, name: MD, linkage_name: MD, file: MD, line: INT, ty: MD,
            scope_line: INT, containing_type: MD, subprogram_flags: INT, virtual_index: INT,
            flags: INT, unit: MD, template_parameters: MD, declaration: MD, retained_nodes: MD,
            this_adjustment: INT, thrown_types: MD
            [annotations: MD, target_name: MD, key_instructions: INT]
        },
        (md::LEXICAL_BLOCK, 0) => shape!(header: INT, scope: MD, file: MD, line: INT, column: INT),
        (md::LEXICAL_BLOCK_FILE, 0) => shape!(header: INT, scope: MD, file: MD, discriminator: INT),
        (md::NAMESPACE, 0 | 1) => shape!(header: INT, scope: MD, name: MD),
        (md::TEMPLATE_TYPE, 0) => shape!(header: INT, name: MD, ty: MD, is_default: INT),
        (md::TEMPLATE_VALUE, 0) => {
            shape!(header: INT, tag: INT, name: MD, ty: MD, is_default: INT, value: MD)
        }
        (md::GLOBAL_VAR, 2) => shape! {
            header: INT, scope: MD, name: MD, linkage_name: MD, file: MD, line: INT, ty: MD,
            is_local: INT, is_definition: INT, declaration: MD, template_parameters: MD,
            alignment: INT [annotations: MD]
        },
        (md::LOCAL_VAR, 1) => shape! {
            header: INT, scope: MD, name: MD, file: MD, line: INT, ty: MD, argument: INT,
            flags: INT, alignment: INT [annotations: MD]
        },
        (md::LABEL, 0 | 1) => shape! {
            header: INT, scope: MD, name: MD, file: MD, line: INT [column: INT, suspend_index: INT]
        },
        (md::EXPRESSION, 3) => shape!(header: INT (element: INT)),
        (md::GLOBAL_VAR_EXPR, 0) => shape!(header: INT, variable: MD, expression: MD),
        (md::IMPORTED_ENTITY, 0) => shape! {
            header: INT, tag: INT, scope: MD, entity: MD, line: INT, name: MD, file: MD
            [elements: MD]
        },
        (md::MODULE, 0) => shape! {
            header: INT, file: MD, scope: MD, name: MD, macros: MD, include_path: MD,
            api_notes: MD, line: INT, is_declaration: INT
        },
        (md::MACRO, 0) => shape!(header: INT, kind: INT, line: INT, name: MD, value: MD),
        (md::MACRO_FILE, 0) => shape!(header: INT, kind: INT, line: INT, file: MD, elements: MD),
        (md::ASSIGN_ID, 0) => shape!(header: INT),
        _ => return None,
    })
}

#[inline(always)]
pub fn of_instruction(code: u8, operands: &[u64]) -> Option<&'static Shape> {
    use crate::codes::call_flag::{EXPLICIT_TYPE, FAST_MATH};
    use function::*;
    const PHI_SHAPE: &Shape =
        &Shape { trailing_flags: true, ..*shape!(ty: TYPE (value: SIGNED, block: INT)) };
    Some(match code {
        BINOP | CMP2 => shape!(left: TYPED, right: RELATIVE, operation: INT [flags: INT]),
        CAST => shape!(value: TYPED, to: TYPE, opcode: INT [flags: INT]),
        UNOP => shape!(value: TYPED, opcode: INT [flags: INT]),
        FREEZE => shape!(value: TYPED),
        EXTRACTELT => shape!(vector: TYPED, index: TYPED),
        INSERTELT => shape!(vector: TYPED, element: RELATIVE, index: TYPED),
        SHUFFLEVEC => shape!(left: TYPED, right: RELATIVE, mask: TYPED),
        VSELECT => shape!(if_true: TYPED, if_false: RELATIVE, condition: TYPED [flags: INT]),
        EXTRACTVAL => shape!(aggregate: TYPED (index: INT)),
        INSERTVAL => shape!(aggregate: TYPED, value: TYPED (index: INT)),
        RET => shape!([value: TYPED]),
        BR => shape!(if_true: INT [if_false: INT, condition: RELATIVE]),
        SWITCH => shape!(ty: TYPE, value: RELATIVE, default: INT (case: ABSOLUTE, block: INT)),
        UNREACHABLE | DEBUG_LOC_AGAIN => shape!(),
        PHI => PHI_SHAPE,
        ALLOCA => shape! {
            ty: TYPE, count_type: TYPE, count: ABSOLUTE, alignment_and_flags: INT
            [address_space: INT]
        },
        GEP => shape!(flags: INT, element: TYPE, base: TYPED (index: TYPED)),
        LOAD => shape!(address: TYPED, ty: TYPE, alignment: INT, is_volatile: INT),
        LOADATOMIC => shape! {
            address: TYPED, ty: TYPE, alignment: INT, is_volatile: INT, ordering: INT,
            scope: SYNC_SCOPE
        },
        STORE => shape!(address: TYPED, value: TYPED, alignment: INT, is_volatile: INT),
        STOREATOMIC => shape! {
            address: TYPED, value: TYPED, alignment: INT, is_volatile: INT, ordering: INT,
            scope: SYNC_SCOPE
        },
        CMPXCHG => shape! {
            address: TYPED, expected: TYPED, new: RELATIVE, is_volatile: INT, on_success: INT,
            scope: SYNC_SCOPE, on_failure: INT, is_weak: INT [alignment: INT]
        },
        ATOMICRMW => shape! {
            address: TYPED, value: TYPED, operation: INT, is_volatile: INT, ordering: INT,
            scope: SYNC_SCOPE [alignment: INT]
        },
        FENCE => shape!(ordering: INT, scope: SYNC_SCOPE),
        VAARG => shape!(list_type: TYPE, list: RELATIVE, ty: TYPE),
        CALL => match *operands.get(1)? {
            flags if flags & EXPLICIT_TYPE == 0 => return None,
            flags if flags & FAST_MATH == 0 => {
                shape!(attributes: ATTRIBUTES, flags: INT, signature: TYPE, callee: CALLEE)
            }
            _ => shape! {
                attributes: ATTRIBUTES, flags: INT, fast_math: INT, signature: TYPE, callee: CALLEE
            },
        },
        // LLVM 20 marks metadata in a bundle with this number.
        OPERAND_BUNDLE if !operands.contains(&0x8000_0000) => shape!(tag: TAG (input: TYPED)),
        DEBUG_LOC => shape! {
            line: INT, column: INT, scope: MD, inlined_at: MD
            [is_implicit: INT, atom_group: INT, atom_rank: INT]
        },
        DEBUG_VALUE | DEBUG_DECLARE | DEBUG_DECLARE_VALUE => {
            shape!(location: NODE, variable: NODE, expression: NODE, value: NODE)
        }
        DEBUG_ASSIGN => shape! {
            location: NODE, variable: NODE, expression: NODE, value: NODE, assignment: NODE,
            address_expression: NODE, address: NODE
        },
        DEBUG_VALUE_SIMPLE => {
            shape!(location: NODE, variable: NODE, expression: NODE, value: RELATIVE)
        }
        DEBUG_LABEL => shape!(location: NODE, label: NODE),
        _ => return None,
    })
}
