//! A key's path through the stored batches, checked against the root on the way down.

use super::batch::{Batch, FIRST_BOTTOM_SLOT};
use super::{KEY_BITS, LEAF, LEVELS, cut_to};
use crate::id::{ID_SIZE, Id, digest};

/// The hash of a subtree with no key.
pub const EMPTY: &[u8] = &[0];

#[derive(Default)]
pub struct Proof {
    /// From the root down. `None` is an empty subtree.
    pub siblings: Vec<Option<Id>>,
    /// The key and the value of the leaf where the path ends.
    pub leaf: Option<(Id, Id)>,
}

impl Proof {
    /// Follows the key through the batch of `node`, and gives the node below it, if the path goes
    /// on. Fails unless all that the proof takes from the batch hashes to `node`.
    pub fn descend(&mut self, key: &Id, node: &Id, row: &[u8]) -> Option<Option<Id>> {
        let batch = Batch::read(node, row).ok()?;
        let hash_in = |slot| batch.get(slot).map(|(hash, _)| hash);
        let (top, mut slot, mut is_leaf) = (self.siblings.len(), 0, batch.is_leaf());
        let mut below = Some(*node);
        while below.is_some() && !is_leaf && slot < FIRST_BOTTOM_SLOT {
            let right = usize::from(goes_right(key, self.siblings.len())?);
            self.siblings.push(hash_in(2 * slot + 2 - right));
            slot = 2 * slot + 1 + right;
            below = hash_in(slot);
            is_leaf = batch.get(slot).is_some_and(|(_, kind)| kind == LEAF);
        }
        let depth = self.siblings.len();
        let mut hash = below;
        if is_leaf && depth < top + LEVELS {
            let (found, value) = (hash_in(2 * slot + 1)?, hash_in(2 * slot + 2)?);
            (cut_to(&found, depth) == cut_to(key, depth)).then_some(())?;
            hash = Some(digest_of(&[&found, &value, &[(KEY_BITS - depth) as u8]]));
            (self.leaf, below) = (Some((found, value)), None);
        }
        for depth in (top..depth).rev() {
            let (own, sibling) = (or_empty(&hash), or_empty(&self.siblings[depth]));
            let pair = if goes_right(key, depth)? { [sibling, own] } else { [own, sibling] };
            hash = Some(digest_of(&pair));
        }
        (hash == Some(*node)).then_some(below)
    }
}

pub fn or_empty(hash: &Option<Id>) -> &[u8] {
    hash.as_ref().map_or(EMPTY, |hash| hash)
}

/// `None` past the key's last bit.
fn goes_right(key: &Id, depth: usize) -> Option<bool> {
    key.get(depth / 8).map(|byte| byte & (0x80 >> (depth % 8)) != 0)
}

fn digest_of(parts: &[&[u8]]) -> Id {
    let (mut joined, mut size) = ([0; 2 * ID_SIZE + 1], 0);
    for part in parts {
        joined[size..size + part.len()].copy_from_slice(part);
        size += part.len();
    }
    digest(&joined[..size])
}
