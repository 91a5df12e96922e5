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
