//! A batch: one row of `tree`, which holds the four levels below a node.

use super::Damaged;
use crate::id::{ID_SIZE, Id, hex, id_at};

/// Slot 0 is the batch's own node.
pub const SLOTS: usize = 31;
pub const FIRST_BOTTOM_SLOT: usize = 15;
const ENTRY_SIZE: usize = ID_SIZE + 1;
const OWN_LEAF: u32 = 1;

pub struct Batch {
    bitmap: u32,
    entries: [[u8; ENTRY_SIZE]; SLOTS],
}

/// Slot i is bit i - 1 from the top.
fn bit(slot: usize) -> u32 {
    1 << (32 - slot)
}

impl Batch {
    pub fn new(is_leaf: bool) -> Self {
        Self { bitmap: if is_leaf { OWN_LEAF } else { 0 }, entries: [[0; ENTRY_SIZE]; SLOTS] }
    }

    pub fn read(hash: &Id, value: &[u8]) -> Result<Self, Damaged> {
        let damaged = || Damaged(hex(hash));
        let (bitmap, body) = value.split_first_chunk().ok_or_else(damaged)?;
        let mut batch = Self { bitmap: u32::from_be_bytes(*bitmap), ..Self::new(false) };
        if body.len() != batch.used().count() * ENTRY_SIZE {
            return Err(damaged());
        }
        for (slot, entry) in batch.used().zip(body.as_chunks().0) {
            batch.entries[slot] = *entry;
        }
        Ok(batch)
    }

    pub fn write(&self, value: &mut Vec<u8>) {
        value.extend(self.bitmap.to_be_bytes());
        self.used().for_each(|slot| value.extend_from_slice(&self.entries[slot]));
    }

    pub fn is_leaf(&self) -> bool {
        self.bitmap & OWN_LEAF != 0
    }

    /// The used slots in order, without slot 0.
    pub fn used(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.bitmap & !0b11;
        std::iter::from_fn(move || {
            let slot = (left != 0).then(|| left.leading_zeros() as usize + 1)?;
            left ^= bit(slot);
            Some(slot)
        })
    }

    /// A used slot's hash and kind.
    pub fn get(&self, slot: usize) -> Option<(Id, u8)> {
        let entry = &self.entries[slot];
        (self.bitmap & bit(slot) != 0).then(|| (*id_at(entry), entry[ID_SIZE]))
    }

    pub fn set(&mut self, slot: usize, hash: &Id, kind: u8) {
        self.bitmap |= bit(slot);
        self.entries[slot][..ID_SIZE].copy_from_slice(hash);
        self.entries[slot][ID_SIZE] = kind;
    }
}
