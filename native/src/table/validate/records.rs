//! The records of an index's page, with their chain, directory and heap checked.

use super::file::{NOWHERE, Page};
use crate::table::{Field, Kind, MOST_FIELDS, Result, Value};

/// The two records that bound every page, from byte 94 on. `_` stands for what varies.
const BOUNDS: &[u8; 26] = b"\x01\x00\x02__infimum\0_\x00\x0b\0\0supremum";
const LOWEST: usize = 99;
const HIGHEST: usize = 112;
const HEAP: usize = 120;

/// What the records of one level of an index hold.
pub struct Format<'a> {
    pub fields: &'a [Field],
    pub bitmap_size: usize,
    /// The transaction's 13 bytes stand after so many fields.
    pub transaction_after: Option<usize>,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub values: [Value<'a>; MOST_FIELDS],
    /// These values only say where the real ones are.
    pub elsewhere: [bool; MOST_FIELDS],
    pub child: usize,
}

pub fn entries<'a>(page: &'a Page, format: &Format) -> Result<Vec<Entry<'a>>> {
    let (slots, top, count) = (page.read(38, 2)?, page.read(40, 2)?, page.read(54, 2)?);
    let (size, is_leaf) = (page.bytes.len(), page.read(64, 2)? == 0);
    let is_bound = |(found, known): (&u8, &u8)| found == known || *known == b'_';
    page.demand(page.part(94, 26)?.iter().zip(BOUNDS).all(is_bound), "damaged bounds")?;
    let is_fresh = page.read(42, 2)? == 0x8002 + count && page.read(44, 6)? == 0;
    page.demand(is_fresh, "a wrong count of records")?;
    let directory = (2 * slots).max(4 + (2 * count).div_ceil(4));
    page.demand(slots >= 2 && top + directory + 8 <= size, "too little room for its directory")?;
    let slot_value = |slot: usize| page.read(size.wrapping_sub(10 + 2 * slot), 2);
    let follow = |origin: usize| Ok((origin + page.read(origin - 2, 2)?) % size);
    page.demand(slot_value(0)? == LOWEST, "a wrong directory")?;

    let mut found = Vec::with_capacity(count);
    let (mut origin, mut end, mut slot, mut unowned) = (follow(LOWEST)?, HEAP, 1, 0);
    for number in 0..count {
        page.demand(origin >= end + 5, "a broken chain of records")?;
        let is_least = !is_leaf && number == 0 && page.read(8, 4)? == NOWHERE;
        let (first_byte, place) = (page.read(origin - 5, 1)?, page.read(origin - 4, 2)?);
        let is_plain = first_byte / 16 == usize::from(is_least)
            && (place / 8, place % 8) == (number + 2, usize::from(!is_leaf));
        page.demand(is_plain, "a record with a wrong header")?;
        unowned += 1;
        if first_byte % 16 != 0 {
            let owns = first_byte % 16 == unowned && (4..=8).contains(&unowned);
            page.demand(owns && slot_value(slot)? == origin, "a wrong directory")?;
            (slot, unowned) = (slot + 1, 0);
        }
        let (mut entry, start, mut after) = entry_at(page, origin, format)?;
        if !is_leaf {
            (entry.child, after) = (page.read(after, 4)?, after + 4);
        }
        page.demand(start == end, "records that overlap or leave a gap")?;
        page.demand(after - start < ((size - 132) / 2).min(1 << 14), "a record that is too long")?;
        found.push(entry);
        (end, origin) = (after, follow(origin)?);
    }
    page.demand(origin == HIGHEST && end == top, "a broken chain of records")?;
    let ends_well = slot + 1 == slots && slot_value(slot)? == HIGHEST && unowned < 8;
    page.demand(ends_well && page.read(HIGHEST - 5, 1)? == unowned + 1, "a wrong directory")?;
    Ok(found)
}

/// With where its bytes start and end.
#[inline]
fn entry_at<'a>(
    page: &'a Page,
    origin: usize,
    format: &Format,
) -> Result<(Entry<'a>, usize, usize)> {
    let (mut entry, mut back, mut ahead) =
        (Entry::default(), origin - 5 - format.bitmap_size, origin);
    let mut nulls = page.read(back, format.bitmap_size)?;
    for (number, field) in format.fields.iter().enumerate() {
        let is_null = field.nullable && nulls % 2 == 1;
        nulls >>= usize::from(field.nullable);
        if !is_null {
            let mut length_byte = || {
                back -= 1;
                page.read(back, 1)
            };
            let (size, most) = match field.kind {
                Kind::Shard => (1, 1),
                Kind::Time => (5, 5),
                Kind::Serial => (8, 8),
                Kind::Id => (length_byte()?, 32),
                Kind::Label | Kind::Blob => {
                    let mut size = length_byte()?;
                    if size >= 0x80 {
                        entry.elsewhere[number] = size >= 0xC0;
                        size = size % 0x40 * 256 + length_byte()?;
                    }
                    (size, if field.kind == Kind::Label { 300 } else { size })
                }
            };
            let may_be_elsewhere = field.kind == Kind::Blob && size == 20;
            let is_right = size <= most && (may_be_elsewhere || !entry.elsewhere[number]);
            page.demand(is_right, "a value of a wrong length")?;
            entry.values[number] = Some(page.part(ahead, size)?);
            ahead += size;
        }
        if format.transaction_after == Some(number + 1) {
            ahead += 13;
        }
    }
    page.demand(nulls == 0, "a NULL for no column")?;
    Ok((entry, back, ahead))
}
