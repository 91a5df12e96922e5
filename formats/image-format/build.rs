//! Writes out which operands of each SPIR-V instruction are ids, from the official grammar.
//! `rspirv` carries that grammar, but is too large to be worth optimizing and linking for it.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use rspirv::grammar::{INSTRUCTION_TABLE, LogicalOperand, OperandKind, OperandQuantifier};

/// The variant of `Operand` in `src/content/spirv/fingerprint.rs`.
fn variant(operand: &LogicalOperand) -> &'static str {
    use OperandKind::*;
    match operand.kind {
        IdResult => "ResultId",
        IdResultType | IdMemorySemantics | IdScope | IdRef | PairIdRefIdRef => {
            if operand.quantifier == OperandQuantifier::ZeroOrMore { "Ids" } else { "Id" }
        }
        PairLiteralIntegerIdRef => "SwitchCases",
        LiteralSpecConstantOpInteger => "Opcode",
        LiteralString => "Text",
        MemoryAccess => "AccessMask",
        _ => "Literal",
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut source = String::from("match opcode {\n");
    for instruction in INSTRUCTION_TABLE.iter() {
        let operands = Vec::from_iter(instruction.operands.iter().map(variant)).join(", ");
        writeln!(source, "{} => &[{operands}],", u32::from(instruction.opcode))?;
    }
    source.push_str("_ => &[],\n}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("spirv_operands.rs"), source)?)
}
