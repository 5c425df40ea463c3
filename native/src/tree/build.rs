//! Hashing sorted items into batches.

use super::batch::Batch;
use super::{Damaged, INTERIOR, Item, KEY_BITS, LEAF, LEAF_PART, LEVELS, cut_to};
use crate::id::{ID_SIZE, Id, digest, hex};

/// The hash of a subtree with no key.
const EMPTY: &[u8] = &[0];

#[derive(Default)]
pub struct Built {
    /// What stands at the top depth.
    pub tops: Vec<Item>,
    /// The new batches' keys, their values joined, and each value's size.
    pub hashes: Vec<Id>,
    pub values: Vec<u8>,
    pub sizes: Vec<usize>,
}

/// Builds the subtrees whose roots are at depth `top`, a multiple of 4.
///
/// Below the root, a leaf that is alone in its subtree stays open: it may belong higher up.
pub fn build(items: &[Item], top: usize) -> Result<Built, Damaged> {
    let mut built = Built::default();
    for group in items.chunk_by(|a, b| cut_to(&a.key, top) == cut_to(&b.key, top)) {
        let item = match *group {
            [leaf] if leaf.depth.is_none() && top > 0 => leaf,
            _ => {
                let (value, kind) = built.batch(group, top)?;
                Item { key: cut_to(&group[0].key, top), value, depth: Some(top), kind }
            }
        };
        built.tops.push(item);
    }
    Ok(built)
}

impl Built {
    /// The hash and kind of a node that has a batch of its own.
    fn batch(&mut self, items: &[Item], depth: usize) -> Result<(Id, u8), Damaged> {
        let mut batch = match items {
            [stored] if stored.depth == Some(depth) => return Ok((stored.value, stored.kind)),
            _ => Batch::new(matches!(items, [Item { depth: None, .. }])),
        };
        let (hash, kind) = self.node(items, depth, &mut batch, 0)?;
        let start = self.values.len();
        batch.write(&mut self.values);
        self.hashes.push(hash);
        self.sizes.push(self.values.len() - start);
        Ok((hash, kind))
    }

    /// The hash and kind of the node in this slot. Fills the slots below it.
    fn node(
        &mut self,
        items: &[Item],
        depth: usize,
        batch: &mut Batch,
        slot: usize,
    ) -> Result<(Id, u8), Damaged> {
        let mut message = [0; 2 * ID_SIZE + 1];
        if let [Item { key, value, depth: None, .. }] = items {
            batch.set(2 * slot + 1, key, LEAF_PART);
            batch.set(2 * slot + 2, value, LEAF_PART);
            message[..2 * ID_SIZE].copy_from_slice([*key, *value].as_flattened());
            message[2 * ID_SIZE] = ((KEY_BITS - depth) % 256) as u8;
            return Ok((digest(&message), LEAF));
        }
        // Only a damaged tree has a key twice, or a key inside a closed subtree.
        if depth >= KEY_BITS || items[0].depth.is_some_and(|own| own <= depth) {
            return Err(Damaged(format!("at or near {}", hex(&items[0].value))));
        }
        let lefts = items.partition_point(|item| item.key[depth / 8] << (depth % 8) < 0x80);
        let mut size = 0;
        for (below, side) in [(2 * slot + 1, &items[..lefts]), (2 * slot + 2, &items[lefts..])] {
            if side.is_empty() {
                size += EMPTY.len();
                continue;
            }
            let (hash, kind) = match (depth + 1) % LEVELS {
                0 => self.batch(side, depth + 1)?,
                _ => self.node(side, depth + 1, batch, below)?,
            };
            batch.set(below, &hash, kind);
            message[size..][..ID_SIZE].copy_from_slice(&hash);
            size += ID_SIZE;
        }
        Ok((digest(&message[..size]), INTERIOR))
    }
}
