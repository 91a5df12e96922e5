use super::operands::checked;
use super::{Reader, not_utf8, unknown_record};
use crate::codes::module;
use crate::ir::symbols::{Fields, Symbol};
use crate::ir::{LabelTable, Span};
use crate::operand::{Form, Operand};
use crate::{Error, Result, SymbolId, Value, schema};

/// A symbol's record, without its name.
pub struct Undecoded(Vec<u64>);

impl<'a> Reader<'a> {
    /// The name that the current record starts with.
    fn name_in_string_table(&self) -> Result<&'a [u8]> {
        let [offset, size, ..] = self.stream.operands[..] else {
            return Err(Error::damaged("a record has too few operands"));
        };
        let table = self.string_table.unwrap_or_default();
        let name = table.get(offset as usize..).and_then(|rest| rest.get(..size as usize));
        name.ok_or_else(|| Error::damaged("a name lies outside the string table"))
    }

    /// Names may overlap in the table, so copies of them could outgrow the file without bound.
    fn take_name(&mut self) -> Result<&'a [u8]> {
        let name = self.name_in_string_table()?;
        let left = self.name_bytes_left.checked_sub(name.len());
        self.name_bytes_left =
            left.ok_or_else(|| Error::damaged("names overlap in the string table"))?;
        Ok(name)
    }

    pub(super) fn comdat(&mut self) -> Result<()> {
        let [_, _, selection] = self.stream.operands[..] else {
            return Err(unknown_record(module::COMDAT, "module"));
        };
        let name = self.take_name()?;
        self.add_label(LabelTable::Comdat, name.to_vec(), selection);
        Ok(())
    }

    /// Notes the name, the type and whether a body follows; the rest waits for the constants.
    pub(super) fn symbol(&mut self, code: u8) -> Result<()> {
        let name = str::from_utf8(self.take_name()?).map_err(|_| not_utf8())?;
        let fields = self.stream.operands[2..].to_vec();
        let ty = checked(
            fields.first().copied().unwrap_or(u64::MAX),
            self.module.types.len(),
            "an undefined type",
        )?;
        let id = SymbolId(self.module.symbols.len() as u32);
        if fields.get(Fields::of(code).is_declaration) == Some(&0) {
            self.awaiting_body.push_back(id);
        }
        let record = self.module.add_record(code, &[Operand::of_type(crate::TypeId(ty))]);
        let name = self.module.add_name(name);
        self.module.symbols.push(Symbol { name, record, attachments: Span::default(), body: None });
        self.scope.values.push(Operand::of_value(Value::Symbol(id), Form::Plain));
        self.undecoded_symbols.push(Undecoded(fields));
        Ok(())
    }

    pub(super) fn decode_symbols(&mut self) -> Result<()> {
        self.scope.locals_needed = 0;
        for (index, Undecoded(fields)) in self.undecoded_symbols.iter().enumerate() {
            let code = self.module.symbols[index].record.code;
            let shape = schema::of_symbol(code).ok_or_else(|| unknown_record(code, "module"))?;
            self.module.symbols[index].record =
                self.scope.decode(&mut self.module, code, shape, fields)?;
        }
        if self.scope.locals_needed > 0 {
            return Err(Error::damaged("a symbol refers to an undefined value"));
        }
        self.add_stand_ins();
        Ok(())
    }

    fn add_stand_ins(&mut self) {
        let module = &mut self.module;
        let mut pointer_types = rustc_hash::FxHashMap::default();
        for value in std::mem::take(&mut self.weakly_used) {
            let ty = match value {
                Value::Constant(id) => module.constant_type(id),
                Value::Symbol(id) => {
                    let space = module.address_space(id);
                    *pointer_types.entry(space).or_insert_with(|| module.pointer_type(space))
                }
                Value::Local(_) | Value::Metadata(_) => continue,
            };
            let poison = module.intern_constant(ty, crate::codes::constant::POISON, &[]);
            module.stand_ins.insert(value, poison);
        }
    }

    /// Notes a use by metadata or debug info, which does not keep a symbol alive.
    pub(super) fn note_weak_use(&mut self, operand: Operand) {
        if self.module.mentions_symbols(operand) {
            self.weakly_used.extend(operand.value());
        }
    }
}
