//! Records in the dynamic row format.
//!
//! ```text
//! lengths, backwards | NULL bitmap | 5-byte header | key | transaction fields | other fields
//! ```

use super::page;
use super::space::{REFERENCE_SIZE, Space};
use crate::table::{Error, Field, Kind, Layout, MOST_FIELDS, Result, Value, ensure};

const HEADER_SIZE: usize = 5;
/// No transaction's id, and the roll pointer of an insert. The import writes its own.
const TRANSACTION: [u8; 13] = [0, 0, 0, 0, 0, 0, 0x80, 0, 0, 0, 0, 0, 0];
/// A length has 14 bits, also in the largest pages.
const LONGEST_RECORD: usize = 16_000;

pub fn check(field: &Field, value: Value) -> Result<()> {
    let longest = match field.kind {
        Kind::Id => 32,
        Kind::Label => 300,
        _ => u32::MAX as usize,
    };
    let Some(value) = value else {
        return ensure(field.nullable, "a column that takes no NULL has one");
    };
    ensure(field.kind != Kind::Label || value.is_ascii(), "a name is not ASCII")?;
    ensure(value.len() <= longest, "a value is too long for its column")
}

pub fn packed_time(text: &[u8]) -> Result<[u8; 5]> {
    let part = |at: usize, size: usize, most: u64| {
        let digit =
            |sum: u64, byte: &u8| Some(sum * 10 + u64::from(char::from(*byte).to_digit(10)?));
        text.get(at..at + size)?.iter().try_fold(0, digit).filter(|&number| number <= most)
    };
    let packed = || {
        let date = (part(0, 4, 9999)? * 13 + part(5, 2, 12)?) << 5 | part(8, 2, 31)?;
        let time = part(11, 2, 23)? << 12 | part(14, 2, 59)? << 6 | part(17, 2, 59)?;
        (1 << 39 | date << 17 | time).to_be_bytes().last_chunk().copied()
    };
    let packed = packed().filter(|_| text.len() == 19);
    packed.ok_or_else(|| Error::Invalid("a time is not written as MySQL writes it".into()))
}

#[derive(Clone, Default)]
pub struct Record {
    pub bytes: Vec<u8>,
    /// Where the header ends.
    pub origin: usize,
}

impl Record {
    /// A pointer ends with its child's page number.
    pub fn child(&self) -> u32 {
        page::get32(&self.bytes, self.bytes.len() - 4)
    }

    pub fn set_child(&mut self, number: u32) {
        let at = self.bytes.len() - 4;
        page::put32(&mut self.bytes, at, number);
    }

    pub fn pack(&self, packed: &mut Vec<u8>) {
        packed.push(self.origin as u8);
        packed.extend((self.bytes.len() as u16).to_be_bytes());
        packed.extend(&self.bytes);
    }

    pub fn unpack(packed: &mut &[u8]) -> Result<Self> {
        let mut next = || {
            let head = packed.split_off(..3)?;
            let bytes = packed.split_off(..page::get16(head, 1))?.to_vec();
            Some(Self { bytes, origin: head[0].into() })
        };
        next().ok_or_else(|| Error::Invalid("a section's description is cut short".into()))
    }
}

/// How an index's records are made.
pub struct Shape {
    pub fields: Vec<Field>,
    /// So many first fields lead to a record.
    key: usize,
    is_clustered: bool,
    has_bitmap: bool,
}

impl Shape {
    pub fn new(layout: &Layout, number: usize) -> Self {
        let (index, is_clustered) = (&layout.indexes[number], number == 0);
        let fields: Vec<_> = index.fields.iter().map(|&field| layout.fields[field]).collect();
        let key = if is_clustered { index.unique } else { fields.len() };
        Self { key, is_clustered, has_bitmap: fields.iter().any(|field| field.nullable), fields }
    }

    pub fn pointer(&self, values: &[Value], record: &mut Record) {
        self.encode(&values[..self.key], 0, false, record);
        record.bytes.extend([0; 4]);
    }

    /// A page must hold two records. So the longest values move to pages of their own until it can.
    pub fn leaf(&self, space: &mut Space, values: &[Value], record: &mut Record) -> Result<()> {
        let size = |field: usize| values[field].map_or(0, <[u8]>::len);
        let overhead = 2 * values.len() + 1 + HEADER_SIZE + TRANSACTION.len();
        let longest = LONGEST_RECORD.min(page::capacity(space.page_size) / 2 - 2) - overhead;
        let mut total: usize = (0..values.len()).map(size).sum();
        if total <= longest {
            self.encode(values, 0, self.is_clustered, record);
            return Ok(());
        }
        let (mut moved, mut references) = (0_u8, [[0; REFERENCE_SIZE]; MOST_FIELDS]);
        while total > longest {
            let can_move = |&at: &usize| self.fields[at].kind == Kind::Blob && moved >> at & 1 == 0;
            let field = (0..values.len()).filter(can_move).max_by_key(|&field| size(field));
            let field = field.expect("all other values are short");
            references[field] = space.store_long(values[field].unwrap_or_default())?;
            (moved, total) = (moved | 1 << field, total - size(field) + REFERENCE_SIZE);
        }
        let local =
            |at: usize| if moved >> at & 1 == 0 { values[at] } else { Some(&references[at][..]) };
        self.encode(&(0..values.len()).map(local).collect::<Vec<_>>(), moved, true, record);
        Ok(())
    }

    fn encode(&self, values: &[Value], moved: u8, with_transaction: bool, record: &mut Record) {
        let bytes = &mut record.bytes;
        bytes.clear();
        let mut nulls = 0;
        for (number, (field, value)) in self.fields.iter().zip(values).enumerate().rev() {
            if field.nullable {
                nulls = nulls << 1 | u8::from(value.is_none());
            }
            let Some(value) = value else { continue };
            match (field.kind, (value.len() as u16).to_le_bytes()) {
                (Kind::Time | Kind::Shard | Kind::Serial, _) => {}
                (_, [low, _]) if moved >> number & 1 == 1 => bytes.extend([low, 0xC0]),
                (_, [low @ ..128, 0]) => bytes.push(low),
                (_, [low, high]) => bytes.extend([low, 0x80 | high]),
            }
        }
        if self.has_bitmap {
            bytes.push(nulls);
        }
        bytes.extend([0; HEADER_SIZE]);
        record.origin = bytes.len();
        for (number, value) in values.iter().enumerate() {
            bytes.extend_from_slice(value.unwrap_or_default());
            if with_transaction && number + 1 == self.key {
                bytes.extend(TRANSACTION);
            }
        }
    }
}
