use super::operands::checked;
use super::{Reader, bytes, unknown_record};
use crate::codes::attribute;
use crate::ir::attributes::{Group, form};
use crate::stream::Block;
use crate::{Attribute, Error, Result, TypeId};

impl Reader<'_> {
    pub(super) fn attribute_groups(&mut self, mut block: Block) -> Result<()> {
        if self.module.types.is_empty() {
            return Err(Error::unsupported(
                "attributes before types, as old releases of LLVM wrote them",
            ));
        }
        while let Some(code) = self.stream.next_record(&mut block)? {
            let (attribute::GROUP, [number, slot, rest @ ..]) =
                (code, self.stream.operands.as_slice())
            else {
                return Err(unknown_record(code, "attribute"));
            };
            let (mut rest, mut attributes) = (rest, Vec::new());
            while !rest.is_empty() {
                attributes.push(take_attribute(&mut rest, self.module.types.len())?);
            }
            self.attribute_groups.insert(*number, self.module.attribute_groups.len() as u32);
            self.module.attribute_groups.push(Group { slot: *slot, attributes });
        }
        Ok(())
    }

    pub(super) fn attribute_lists(&mut self, mut block: Block) -> Result<()> {
        while let Some(code) = self.stream.next_record(&mut block)? {
            if code != attribute::LIST {
                return Err(unknown_record(code, "attribute"));
            }
            let groups = self
                .stream
                .operands
                .iter()
                .map(|number| self.attribute_groups.get(number).copied());
            let list = groups
                .collect::<Option<_>>()
                .ok_or_else(|| Error::damaged("an undefined attribute group"))?;
            self.module.attribute_lists.push(list);
        }
        Ok(())
    }
}

fn take_attribute(rest: &mut &[u64], type_count: usize) -> Result<Attribute> {
    let cut = || Error::damaged("an attribute is cut short");
    let (length, attribute) = match **rest {
        [form::INTEGER, key, value, ..] => (3, Some(Attribute::Integer { key, value })),
        [form::TYPE, key, ty, ..] => (
            3,
            Some(Attribute::Type {
                key,
                ty: TypeId(checked(ty, type_count, "an undefined type")?),
            }),
        ),
        [kind @ (form::KEY | form::KEY_AND_VALUE), ref characters @ ..] => {
            // LLVM sign-extends characters, so only the low byte of each counts.
            let mut texts = characters.split(|&character| character as u8 == 0).map(bytes);
            let key = texts.next().ok_or_else(cut)?;
            let value = if kind == form::KEY { None } else { Some(texts.next().ok_or_else(cut)?) };
            let length = 2 + key.len() + value.as_ref().map_or(0, |value| value.len() + 1);
            (
                length,
                Some(Attribute::Text { key: key.into(), value: value.unwrap_or_default().into() }),
            )
        }
        [form::FLAG | form::NO_TYPE, ..] => (2, None),
        [form::RANGE, _, 0..=64, ..] => (5, None),
        // The word counts of both bounds share one operand.
        [form::RANGE, _, _, words, ..] => {
            (4 + (words as u32 as usize) + (words >> 32) as usize, None)
        }
        [form::RANGE_LIST, _, count, 0..=64, ..] => {
            ((count as usize).saturating_mul(2).saturating_add(4), None)
        }
        _ => return Err(Error::unsupported("an unknown form of attribute")),
    };
    let taken = rest.split_off(..length).ok_or_else(cut)?;
    Ok(attribute.unwrap_or_else(|| Attribute::Other(taken.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_by_the_low_byte_of_each_character() {
        let mut rest = &[form::KEY, 0x61, u64::MAX, 0x100, form::FLAG][..];
        let expected = Attribute::Text { key: [0x61, 0xff].into(), value: [].into() };
        assert_eq!((take_attribute(&mut rest, 0), rest), (Ok(expected), &[form::FLAG][..]));
    }
}
