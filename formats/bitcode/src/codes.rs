//! Block and record numbers of the bitcode format, in LLVM's spelling.

pub const MAGIC: [u8; 4] = *b"BC\xc0\xde";
/// Starts a header that Apple's tools put before the module.
pub const WRAPPER_MAGIC: [u8; 4] = *b"\xde\xc0\x17\x0b";
/// Relative value numbers, and names in a string table.
pub const MODULE_VERSION: u64 = 2;
/// The code of the only kind of record in the string table, bundle tag and scope name blocks.
pub const SOLE_RECORD: u8 = 1;

/// Bits of a call's second operand.
pub mod call_flag {
    pub const CONVENTION_SHIFT: u32 = 1;
    pub const EXPLICIT_TYPE: u64 = 1 << 15;
    pub const FAST_MATH: u64 = 1 << 17;
}

pub mod block {
    pub const INFO: u8 = 0;
    pub const MODULE: u8 = 8;
    pub const PARAMATTR: u8 = 9;
    pub const PARAMATTR_GROUP: u8 = 10;
    pub const CONSTANTS: u8 = 11;
    pub const FUNCTION: u8 = 12;
    pub const IDENTIFICATION: u8 = 13;
    pub const VALUE_SYMTAB: u8 = 14;
    pub const METADATA: u8 = 15;
    pub const METADATA_ATTACHMENT: u8 = 16;
    pub const TYPE: u8 = 17;
    pub const USELIST: u8 = 18;
    pub const GLOBALVAL_SUMMARY: u8 = 20;
    pub const OPERAND_BUNDLE_TAGS: u8 = 21;
    pub const METADATA_KIND: u8 = 22;
    pub const STRTAB: u8 = 23;
    pub const FULL_LTO_SUMMARY: u8 = 24;
    pub const SYMTAB: u8 = 25;
    pub const SYNC_SCOPE_NAMES: u8 = 26;
}

pub mod identification {
    pub const STRING: u8 = 1;
    pub const EPOCH: u8 = 2;
}

pub mod module {
    pub const VERSION: u8 = 1;
    pub const TRIPLE: u8 = 2;
    pub const DATALAYOUT: u8 = 3;
    pub const ASM: u8 = 4;
    pub const SECTIONNAME: u8 = 5;
    pub const GLOBALVAR: u8 = 7;
    pub const FUNCTION: u8 = 8;
    pub const GCNAME: u8 = 11;
    pub const COMDAT: u8 = 12;
    pub const VSTOFFSET: u8 = 13;
    pub const ALIAS: u8 = 14;
    pub const SOURCE_FILENAME: u8 = 16;
    pub const HASH: u8 = 17;
    pub const ASM_PROPERTY: u8 = 19;
    pub const GUIDLIST: u8 = 20;
    /// Intel's compiler numbers the records from 19 on differently.
    pub const INTEL_GUIDLIST: u8 = 21;
}

pub mod attribute {
    pub const LIST: u8 = 2;
    pub const GROUP: u8 = 3;
}

pub mod ty {
    pub const NUMENTRY: u8 = 1;
    pub const VOID: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const DOUBLE: u8 = 4;
    pub const LABEL: u8 = 5;
    pub const OPAQUE: u8 = 6;
    pub const INTEGER: u8 = 7;
    pub const HALF: u8 = 10;
    pub const ARRAY: u8 = 11;
    pub const VECTOR: u8 = 12;
    pub const X86_FP80: u8 = 13;
    pub const FP128: u8 = 14;
    pub const PPC_FP128: u8 = 15;
    pub const METADATA: u8 = 16;
    pub const STRUCT_ANON: u8 = 18;
    pub const STRUCT_NAME: u8 = 19;
    pub const STRUCT_NAMED: u8 = 20;
    pub const FUNCTION: u8 = 21;
    pub const TOKEN: u8 = 22;
    pub const BFLOAT: u8 = 23;
    pub const OPAQUE_POINTER: u8 = 25;
    pub const TARGET_TYPE: u8 = 26;
    pub const BYTE: u8 = 27;
}

pub mod constant {
    pub const SETTYPE: u8 = 1;
    pub const NULL: u8 = 2;
    pub const UNDEF: u8 = 3;
    pub const INTEGER: u8 = 4;
    pub const WIDE_INTEGER: u8 = 5;
    pub const FLOAT: u8 = 6;
    pub const AGGREGATE: u8 = 7;
    pub const STRING: u8 = 8;
    pub const CSTRING: u8 = 9;
    pub const BINOP: u8 = 10;
    pub const CAST: u8 = 11;
    pub const GEP_OLD: u8 = 12;
    pub const EXTRACTELT: u8 = 14;
    pub const INSERTELT: u8 = 15;
    pub const SHUFFLEVEC: u8 = 16;
    pub const CMP: u8 = 17;
    pub const SHUFVEC_EX: u8 = 19;
    pub const INBOUNDS_GEP: u8 = 20;
    pub const DATA: u8 = 22;
    pub const GEP_WITH_INRANGE_INDEX: u8 = 24;
    pub const POISON: u8 = 26;
    pub const DSO_LOCAL_EQUIVALENT: u8 = 27;
    pub const NO_CFI_VALUE: u8 = 29;
    pub const INLINEASM: u8 = 30;
    pub const GEP_WITH_INRANGE: u8 = 31;
    pub const GEP: u8 = 32;
    pub const BYTE: u8 = 35;
    pub const WIDE_BYTE: u8 = 36;
}

pub mod metadata {
    pub const VALUE: u8 = 2;
    pub const NODE: u8 = 3;
    pub const NAME: u8 = 4;
    pub const DISTINCT_NODE: u8 = 5;
    pub const KIND: u8 = 6;
    pub const LOCATION: u8 = 7;
    pub const NAMED_NODE: u8 = 10;
    pub const ATTACHMENT: u8 = 11;
    pub const GENERIC_DEBUG: u8 = 12;
    pub const SUBRANGE: u8 = 13;
    pub const ENUMERATOR: u8 = 14;
    pub const BASIC_TYPE: u8 = 15;
    pub const FILE: u8 = 16;
    pub const DERIVED_TYPE: u8 = 17;
    pub const COMPOSITE_TYPE: u8 = 18;
    pub const SUBROUTINE_TYPE: u8 = 19;
    pub const COMPILE_UNIT: u8 = 20;
    pub const SUBPROGRAM: u8 = 21;
    pub const LEXICAL_BLOCK: u8 = 22;
    pub const LEXICAL_BLOCK_FILE: u8 = 23;
    pub const NAMESPACE: u8 = 24;
    pub const TEMPLATE_TYPE: u8 = 25;
    pub const TEMPLATE_VALUE: u8 = 26;
    pub const GLOBAL_VAR: u8 = 27;
    pub const LOCAL_VAR: u8 = 28;
    pub const EXPRESSION: u8 = 29;
    pub const IMPORTED_ENTITY: u8 = 31;
    pub const MODULE: u8 = 32;
    pub const MACRO: u8 = 33;
    pub const MACRO_FILE: u8 = 34;
    pub const STRINGS: u8 = 35;
    pub const GLOBAL_DECL_ATTACHMENT: u8 = 36;
    pub const GLOBAL_VAR_EXPR: u8 = 37;
    pub const INDEX_OFFSET: u8 = 38;
    pub const INDEX: u8 = 39;
    pub const LABEL: u8 = 40;
    pub const GENERIC_SUBRANGE: u8 = 45;
    pub const ARG_LIST: u8 = 46;
    pub const ASSIGN_ID: u8 = 47;
}

pub mod function {
    pub const DECLAREBLOCKS: u8 = 1;
    pub const BINOP: u8 = 2;
    pub const CAST: u8 = 3;
    pub const EXTRACTELT: u8 = 6;
    pub const INSERTELT: u8 = 7;
    pub const SHUFFLEVEC: u8 = 8;
    pub const RET: u8 = 10;
    pub const BR: u8 = 11;
    pub const SWITCH: u8 = 12;
    pub const UNREACHABLE: u8 = 15;
    pub const PHI: u8 = 16;
    pub const ALLOCA: u8 = 19;
    pub const LOAD: u8 = 20;
    pub const VAARG: u8 = 23;
    pub const EXTRACTVAL: u8 = 26;
    pub const INSERTVAL: u8 = 27;
    pub const CMP2: u8 = 28;
    pub const VSELECT: u8 = 29;
    pub const DEBUG_LOC_AGAIN: u8 = 33;
    pub const CALL: u8 = 34;
    pub const DEBUG_LOC: u8 = 35;
    pub const FENCE: u8 = 36;
    pub const LOADATOMIC: u8 = 41;
    pub const GEP: u8 = 43;
    pub const STORE: u8 = 44;
    pub const STOREATOMIC: u8 = 45;
    pub const CMPXCHG: u8 = 46;
    pub const OPERAND_BUNDLE: u8 = 55;
    pub const UNOP: u8 = 56;
    pub const FREEZE: u8 = 58;
    pub const ATOMICRMW: u8 = 59;
    pub const DEBUG_VALUE: u8 = 61;
    pub const DEBUG_DECLARE: u8 = 62;
    pub const DEBUG_ASSIGN: u8 = 63;
    pub const DEBUG_VALUE_SIMPLE: u8 = 64;
    pub const DEBUG_LABEL: u8 = 65;
    pub const DEBUG_DECLARE_VALUE: u8 = 66;
}

pub mod symtab {
    pub const ENTRY: u8 = 1;
    pub const BBENTRY: u8 = 2;
    pub const FNENTRY: u8 = 3;
}
