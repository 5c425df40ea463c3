//! Opening the stored tree along some paths, a level of batches at a time.

use super::batch::{Batch, FIRST_BOTTOM_SLOT};
use super::{Damaged, INTERIOR, Item, KEY_BITS, LEAF, LEAF_PART, LEVELS, Store, any_near, sort};
use crate::id::{Id, NO_ID, hex};

#[derive(Default)]
pub struct Expansion {
    /// Together they stand for the whole stored tree.
    pub items: Vec<Item>,
    /// The batches that were read, as subtrees.
    pub opened: Vec<Item>,
}

/// Opens every batch above depth `floor` on a path to one of the sorted keys.
///
/// A removal can lift a neighbouring leaf, whose key only its own batch holds. So beside the
/// paths to `removed`, leaves' batches are opened too.
pub fn expand<S: Store>(
    root: Option<Id>,
    keys: &[Id],
    removed: &[Id],
    store: &mut S,
    floor: usize,
) -> Result<Expansion, S::Error> {
    let mut found = Expansion::default();
    let root = root.map(|value| Item { key: NO_ID, value, depth: Some(0), kind: INTERIOR });
    let (mut level, mut depth) = (Vec::from_iter(root), 0);
    while !level.is_empty() {
        let values = store.fetch(&level.iter().map(|node| node.value).collect::<Vec<_>>())?;
        let mut next = Vec::new();
        for (node, value) in level.iter().zip(values) {
            let near_removal = any_near(removed, &node.key, depth);
            open(node, &value, depth, |item| {
                let is_wanted = match item.depth {
                    None => false,
                    Some(below) if any_near(keys, &item.key, below) => below < floor,
                    Some(_) => near_removal && item.kind == LEAF,
                };
                if is_wanted { next.push(item) } else { found.items.push(item) }
            })?;
        }
        found.opened.append(&mut level);
        (level, depth) = (next, depth + LEVELS);
    }
    sort(&mut found.items);
    sort(&mut found.opened);
    Ok(found)
}

/// The batch that each key enters after its node's, or `NO_ID`. Equal nodes are neighbours.
pub fn step_down<S: Store>(
    nodes: &[Id],
    keys: &[Id],
    depth: usize,
    store: &mut S,
) -> Result<Vec<Id>, S::Error> {
    let groups = || nodes.chunk_by(|a, b| a == b);
    let values = store.fetch(&groups().map(|group| group[0]).collect::<Vec<_>>())?;
    let mut below = Vec::with_capacity(keys.len());
    for (group, value) in groups().zip(values) {
        let batch = Batch::read(&group[0], &value)?;
        for key in &keys[below.len()..][..group.len()] {
            let nibble = key[depth / 8] >> nibble_shift(depth) & 15;
            let entry = batch.get(FIRST_BOTTOM_SLOT + usize::from(nibble));
            below.push(entry.filter(|entry| entry.1 != LEAF_PART).map_or(NO_ID, |entry| entry.0));
        }
    }
    Ok(below)
}

/// Hands `take` the leaves inside this batch, and the subtrees that hang below it.
fn open(
    node: &Item,
    value: &[u8],
    depth: usize,
    mut take: impl FnMut(Item),
) -> Result<(), Damaged> {
    let batch = Batch::read(&node.value, value)?;
    let damaged = || Damaged(hex(&node.value));
    let mut slots = batch.used();
    while let Some(slot) = slots.next() {
        let (hash, kind) = batch.get(slot).expect("a used slot");
        if kind == LEAF_PART {
            let beside = slots.next().filter(|&next| slot % 2 == 1 && next == slot + 1);
            let Some((value, LEAF_PART)) = beside.and_then(|next| batch.get(next)) else {
                return Err(damaged());
            };
            take(Item::leaf(hash, value));
        } else if let Some(nibble) = slot.checked_sub(FIRST_BOTTOM_SLOT) {
            if depth == KEY_BITS {
                return Err(damaged());
            }
            let mut key = node.key;
            key[depth / 8] |= (nibble as u8) << nibble_shift(depth);
            take(Item { key, value: hash, depth: Some(depth + LEVELS), kind });
        }
    }
    Ok(())
}

/// Where in their byte the four bits lie that lead through the batch at this depth.
fn nibble_shift(depth: usize) -> usize {
    LEVELS - (depth & LEVELS)
}
