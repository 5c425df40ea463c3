//! Merging stored rows with new ones. Both come in key order.

use std::cmp::Ordering;

use super::Columns;

#[derive(Clone, Copy)]
pub enum Pick {
    Stored(usize),
    New(usize),
}

pub struct Rules<'a> {
    /// So many first columns are the key.
    pub keys: usize,
    /// A new row takes the place of a stored one with its key.
    pub replace: bool,
    /// Empty, or a byte for each new row: if set, the row only removes its key.
    pub delete: &'a [u8],
    /// No stored rows follow these.
    pub stored_end: bool,
}

#[derive(Default)]
pub struct Merged {
    pub picks: Vec<Pick>,
    /// The first stored row and the first new row that are still to come.
    pub next: (usize, usize),
    pub added: usize,
    pub deleted: usize,
}

/// Goes on until the new rows end, or more stored ones are needed.
pub fn merge(stored: &Columns, new: &Columns, start: (usize, usize), rules: &Rules) -> Merged {
    let mut merged = Merged::default();
    let (mut old, mut at) = start;
    while at < new[0].len() {
        let order = if old < stored[0].len() {
            let key = 0..rules.keys;
            key.clone().map(|field| stored[field][old]).cmp(key.map(|field| new[field][at]))
        } else if rules.stored_end {
            Ordering::Greater
        } else {
            break;
        };
        let deletes = rules.delete.get(at).is_some_and(|&flag| flag != 0);
        match order {
            Ordering::Less => merged.picks.push(Pick::Stored(old)),
            Ordering::Equal if deletes => merged.deleted += 1,
            Ordering::Equal if rules.replace => merged.picks.push(Pick::New(at)),
            Ordering::Equal => merged.picks.push(Pick::Stored(old)),
            Ordering::Greater if deletes => {}
            Ordering::Greater => {
                merged.picks.push(Pick::New(at));
                merged.added += 1;
            }
        }
        old += usize::from(order.is_le());
        at += usize::from(order.is_ge());
    }
    Merged { next: (old, at), ..merged }
}
