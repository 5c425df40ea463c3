//! The sparse Merkle tree. Depth counts key bits from the root, so height = 256 - depth.
//!
//! An update opens the stored batches on the changed keys' paths (`expand`), applies the changes
//! to what it finds there (`update`), and hashes the result (`build`).

mod batch;
pub mod build;
pub mod expand;
pub mod prove;
pub mod update;

use crate::id::{ID_SIZE, Id, NO_ID, id_at, words};

const LEVELS: usize = 4;
const KEY_BITS: usize = 256;

const INTERIOR: u8 = 0;
const LEAF: u8 = 1;
const LEAF_PART: u8 = 2;

/// Names the row that is missing or damaged.
#[derive(Debug)]
pub struct Damaged(pub String);

/// Where stored batches come from.
pub trait Store {
    type Error: From<Damaged>;

    /// The value of each. A missing one is empty.
    fn fetch(&mut self, hashes: &[Id]) -> Result<Vec<Vec<u8>>, Self::Error>;
}

/// What a tree is built from: a leaf, or a stored subtree that stays closed.
#[derive(Clone, Copy)]
pub struct Item {
    /// Of a subtree: its path, padded with zeros.
    pub key: Id,
    /// Of a subtree: its hash.
    pub value: Id,
    /// A leaf has none: it finds its depth when the tree is built.
    pub depth: Option<usize>,
    pub kind: u8,
}

impl Item {
    /// As `ctmap.tree.batch.ITEM` lays it out.
    pub const SIZE: usize = 2 * ID_SIZE + 3;

    fn leaf(key: Id, value: Id) -> Self {
        Self { key, value, depth: None, kind: LEAF }
    }

    pub fn read(bytes: &[u8; Self::SIZE]) -> Self {
        let [.., low, high, kind] = *bytes;
        let depth = i16::from_le_bytes([low, high]).try_into().ok();
        Self { key: *id_at(bytes), value: *id_at(&bytes[ID_SIZE..]), depth, kind }
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.key);
        bytes.extend_from_slice(&self.value);
        bytes.extend(self.depth.map_or(-1, |depth| depth as i16).to_le_bytes());
        bytes.push(self.kind);
    }
}

fn sort(items: &mut [Item]) {
    items.sort_by_key(|item| words(&item.key));
}

/// The key's first `depth` bits, padded with zeros.
fn cut_to(key: &Id, depth: usize) -> Id {
    let mut path = NO_ID;
    path[..depth / 8].copy_from_slice(&key[..depth / 8]);
    if let Some(byte) = key.get(depth / 8) {
        path[depth / 8] = byte & !(0xFF >> (depth % 8));
    }
    path
}

/// Whether one of the sorted keys shares its first `depth` bits with this one.
fn any_near(keys: &[Id], key: &Id, depth: usize) -> bool {
    let path = cut_to(key, depth);
    let first = keys.partition_point(|each| words(each) < words(&path));
    keys.get(first).is_some_and(|each| cut_to(each, depth) == path)
}
