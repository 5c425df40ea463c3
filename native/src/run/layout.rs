//! The bytes of a run's index and trailer. Numbers are little-endian.

use twox_hash::XxHash3_64;

pub const SHARDS: usize = 32;
pub const SHARD_PREFIXES: usize = (1 << 16) / SHARDS;
const FORMAT: &[u8; 8] = b"ctrun v2";

pub fn checksum(data: &[u8]) -> u64 {
    XxHash3_64::oneshot(data)
}

#[derive(Clone, Copy)]
pub struct Block {
    pub prefix: u16,
    pub size: u32,
    pub checksum: u64,
}

impl Block {
    pub const SIZE: usize = 14;

    pub fn write(&self, index: &mut Vec<u8>) {
        index.extend(self.prefix.to_le_bytes());
        index.extend(self.size.to_le_bytes());
        index.extend(self.checksum.to_le_bytes());
    }

    pub fn read(bytes: &[u8; Self::SIZE]) -> Self {
        let rest = &mut &bytes[..];
        Self {
            prefix: u16::from_le_bytes(take(rest)),
            size: u32::from_le_bytes(take(rest)),
            checksum: u64::from_le_bytes(take(rest)),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Shard {
    pub data_size: u64,
    pub index_size: u64,
    pub index_checksum: u64,
}

pub struct Trailer {
    pub width: usize,
    /// A key decides its blob, and only a record's first appearance counts.
    pub distinct: bool,
    pub shards: [Shard; SHARDS],
}

impl Trailer {
    pub const SIZE: usize = SHARDS * 24 + 16 + FORMAT.len();

    pub fn bytes(&self) -> Vec<u8> {
        let shards = self.shards.iter().flat_map(|s| [s.data_size, s.index_size, s.index_checksum]);
        let numbers = [self.width as u64, self.distinct.into()].into_iter().chain(shards);
        numbers.flat_map(u64::to_le_bytes).chain(*FORMAT).collect()
    }

    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        bytes = bytes.strip_suffix(FORMAT)?;
        let mut number = || u64::from_le_bytes(take(&mut bytes));
        let (width, distinct) = (number() as usize, number() != 0);
        let shards = std::array::from_fn(|_| Shard {
            data_size: number(),
            index_size: number(),
            index_checksum: number(),
        });
        Some(Self { width, distinct, shards })
    }
}

fn take<const SIZE: usize>(rest: &mut &[u8]) -> [u8; SIZE] {
    let (first, after) = rest.split_first_chunk().expect("a part of fixed size");
    *rest = after;
    *first
}
