//! The bitstream container: blocks of records, each a code and a list of numbers.

mod bits;
mod reader;
mod writer;

pub use bits::BitReader;
pub use reader::{Block, Entry, StreamReader};
pub use writer::StreamWriter;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;
const TOP_LEVEL_WIDTH: u32 = 2;

mod encoding {
    pub const FIXED: u64 = 1;
    pub const VBR: u64 = 2;
    pub const ARRAY: u64 = 3;
    pub const CHAR6: u64 = 4;
    pub const BLOB: u64 = 5;
}

/// Signed numbers keep their sign in the lowest bit.
pub fn encode_signed(number: i64) -> u64 {
    number.unsigned_abs() << 1 | u64::from(number < 0)
}

pub fn decode_signed(encoded: u64) -> i64 {
    match encoded {
        1 => i64::MIN,
        _ if encoded & 1 == 0 => (encoded >> 1) as i64,
        _ => -((encoded >> 1) as i64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The operands of each record that `write` makes.
    fn read_back(write: impl FnOnce(&mut StreamWriter)) -> Vec<Vec<u64>> {
        let mut writer = StreamWriter::default();
        writer.start_file();
        writer.enter(8);
        write(&mut writer);
        writer.leave();
        let mut reader = StreamReader::new(writer.finish());
        let mut block = reader.next_top_level().unwrap().unwrap();
        let next = || reader.next_record(&mut block).unwrap().map(|_| reader.operands.clone());
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn numbers_of_every_width_survive_at_every_position() {
        let numbers: Vec<_> = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).collect();
        let records: Vec<_> = (0..=numbers.len()).map(|skipped| &numbers[skipped..]).collect();
        let read = read_back(|writer| {
            (0..)
                .zip(&records)
                .for_each(|(code, record)| writer.record(code, record.iter().copied()));
        });
        assert_eq!(read, records);
    }

    #[test]
    fn text_survives_whatever_its_length_and_characters() {
        let texts = ["", "a", "four", "seven 7", "größer als ASCII"];
        let read = read_back(|writer| {
            texts.iter().for_each(|text| writer.text_record(1, &[300], text.as_bytes()));
        });
        let expected =
            |text: &str| Vec::from_iter([300].into_iter().chain(text.bytes().map(u64::from)));
        assert_eq!(read, texts.map(expected));
    }
}
