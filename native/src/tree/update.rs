//! Changing the tree in two steps: the subtrees at depth 16, in any grouping, then the top.

use super::build::{Built, build};
use super::expand::expand;
use super::{Item, KEY_BITS, Store, any_near, cut_to, sort};
use crate::id::{Id, NO_ID};

const SPLIT_DEPTH: usize = 16;

pub struct Update {
    /// Of the changed subtrees.
    pub paths: Vec<Id>,
    pub built: Built,
    /// The stored batches that were taken apart.
    pub replaced: Vec<Id>,
}

/// Sets sorted, distinct keys. The value `NO_ID` removes one.
pub fn update_subtrees<S: Store>(
    root: Option<Id>,
    keys: &[Id],
    values: &[Id],
    store: &mut S,
) -> Result<Update, S::Error> {
    let mut paths: Vec<Id> = keys.iter().map(|key| cut_to(key, SPLIT_DEPTH)).collect();
    paths.dedup();
    let changes = || keys.iter().zip(values).map(|(&key, &value)| Item::leaf(key, value));
    let removed: Vec<Id> =
        changes().filter(|leaf| leaf.value == NO_ID).map(|leaf| leaf.key).collect();
    let old = expand(root, keys, &removed, store, KEY_BITS + 1)?;
    let is_inside = |item: &Item| any_near(&paths, &item.key, SPLIT_DEPTH);
    let is_overwritten = |item: &Item| item.depth.is_none() && any_near(keys, &item.key, KEY_BITS);
    let mut items = old.items;
    items.retain(|item| is_inside(item) && !is_overwritten(item));
    items.extend(changes().filter(|leaf| leaf.value != NO_ID));
    sort(&mut items);
    let ours = old.opened.iter().filter(|node| node.depth >= Some(SPLIT_DEPTH) && is_inside(node));
    let replaced = ours.map(|node| node.value).collect();
    Ok(Update { paths, built: build(&items, SPLIT_DEPTH)?, replaced })
}

/// Puts the changed subtrees in place: those at `paths`, of which `new` has the ones not empty.
pub fn update_top<S: Store>(
    root: Option<Id>,
    mut paths: Vec<Id>,
    mut new: Vec<Item>,
    store: &mut S,
) -> Result<Update, S::Error> {
    paths.sort_unstable();
    sort(&mut new);
    let filled: Vec<Id> = new.iter().map(|item| item.key).collect();
    let mut emptied = paths.clone();
    emptied.retain(|path| !any_near(&filled, path, SPLIT_DEPTH));
    let old = expand(root, &paths, &emptied, store, SPLIT_DEPTH)?;
    new.extend(old.items.iter().filter(|item| !any_near(&paths, &item.key, SPLIT_DEPTH)));
    sort(&mut new);
    let replaced = old.opened.iter().map(|node| node.value).collect();
    Ok(Update { paths, built: build(&new, 0)?, replaced })
}
