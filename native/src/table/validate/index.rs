//! Walking one index from its root: links, pointers, order, and what the records hold.

use std::cmp::Ordering;

use super::digest::{digits_of_stored, hash_of, joined};
use super::file::{NOWHERE, Page, TableFile, big_endian};
use super::ownership::Ownership;
use super::records::{Entry, Format, entries};
use crate::table::{Field, Kind, Layout, MOST_FIELDS, Result, Value, ensure};

const INDEX_PAGE: usize = 0x45BF;
const BLOB_PAGE: usize = 10;
const MOST_LEVELS: usize = 12;

#[derive(Default)]
pub struct Totals {
    pub rows: u64,
    pub digest: u64,
    pub last_serial: u64,
    /// For each index, a digest of the entries that these records call for or are.
    pub entries: [u64; MOST_FIELDS],
}

pub struct Walk<'a> {
    file: &'a TableFile,
    ownership: &'a mut Ownership,
    layout: &'a Layout,
    number: usize,
    shard: Option<u8>,
    fields: Vec<Field>,
    id: usize,
    /// Of the leaves, and of the other pages.
    segments: [usize; 2],
    /// For each level, its last page so far and the one that it names as the next.
    chains: [Option<(usize, usize)>; MOST_LEVELS],
    last_key: Option<Vec<Option<Vec<u8>>>>,
    totals: Totals,
}

impl<'a> Walk<'a> {
    pub fn whole(
        file: &'a TableFile,
        ownership: &'a mut Ownership,
        layout: &'a Layout,
        number: usize,
        shard: Option<u8>,
    ) -> Result<Totals> {
        let root = file.page(4 + number, INDEX_PAGE)?;
        let segments = [ownership.segment_at(&root, 74)?, ownership.segment_at(&root, 84)?];
        ownership.reach(root.number, segments[1])?;
        let (level, id) = (root.read(64, 2)?, root.read(66, 8)?);
        root.demand(level < MOST_LEVELS, "too many levels below it")?;
        let fields = layout.indexes[number].fields.iter().map(|&at| layout.fields[at]).collect();
        let (chains, last_key, totals) = Default::default();
        let mut walk = Self {
            file,
            ownership,
            layout,
            number,
            shard,
            fields,
            id,
            segments,
            chains,
            last_key,
            totals,
        };
        walk.visit(&root, level, None)?;
        let all_end = walk.chains.iter().flatten().all(|&(_, next)| next == NOWHERE);
        ensure(all_end, "the last page of a level has a next one")?;
        Ok(walk.totals)
    }

    /// `key` is that of the pointer which led here.
    fn visit(&mut self, page: &Page, level: usize, key: Option<&[Value]>) -> Result<()> {
        let is_own = page.read(64, 2)? == level && page.read(66, 8)? == self.id;
        page.demand(is_own, "another level or index than its parent says")?;
        let (previous, expected) = self.chains[level].unwrap_or((NOWHERE, page.number));
        page.demand(page.read(8, 4)? == previous && page.number == expected, "wrong neighbours")?;
        self.chains[level] = Some((page.number, page.read(12, 4)?));

        let (unique, all) = (self.layout.indexes[self.number].unique, self.fields.len());
        let in_pointer = if self.number == 0 { unique } else { all };
        let format = Format {
            fields: &self.fields[..if level == 0 { all } else { in_pointer }],
            bitmap_size: self.fields.iter().filter(|field| field.nullable).count().div_ceil(8),
            transaction_after: (self.number == 0 && level == 0).then_some(unique),
        };
        let found = entries(page, &format)?;
        let Some(first) = found.first() else {
            return page.demand(key.is_none() && level == 0, "no records");
        };
        let is_pointed_at = key.is_none_or(|key| key == &first.values[..in_pointer]);
        page.demand(is_pointed_at, "another first key than its parent says")?;
        if level == 0 {
            self.check_order(page, &found, unique)?;
            return found.iter().try_for_each(|entry| self.count(page, entry));
        }
        let mut child = Page::default();
        for entry in &found {
            self.ownership.reach(entry.child, self.segments[usize::from(level > 1)])?;
            self.file.load(entry.child, INDEX_PAGE, &mut child)?;
            self.visit(&child, level - 1, Some(&entry.values[..in_pointer]))?;
        }
        Ok(())
    }

    fn check_order(&mut self, page: &Page, found: &[Entry], unique: usize) -> Result<()> {
        let carried = self.last_key.take();
        let carried: Option<Vec<_>> =
            carried.as_ref().map(|key| key.iter().map(Option::as_deref).collect());
        let mut last = carried.as_deref();
        for entry in found {
            let key = &entry.values[..unique];
            let ascends = last.is_none_or(|last| compare(&self.fields, last, key).is_lt());
            page.demand(ascends, "keys that repeat or are out of order")?;
            last = Some(key);
        }
        self.last_key = last.map(|key| key.iter().map(|value| value.map(<[u8]>::to_vec)).collect());
        Ok(())
    }

    fn count(&mut self, page: &Page, entry: &Entry) -> Result<()> {
        let (layout, mut hashes) = (self.layout, [0; MOST_FIELDS]);
        for (at, &field) in layout.indexes[self.number].fields.iter().enumerate() {
            let value = entry.values[at];
            let bytes = value.unwrap_or_default();
            hashes[field] = match layout.fields[field].kind {
                Kind::Blob if entry.elsewhere[at] => hash_of(Some(&self.long_value(page, bytes)?)),
                Kind::Time => digits_of_stored(big_endian(bytes)),
                Kind::Serial => {
                    let serial = big_endian(bytes).saturating_sub(1 << 63);
                    page.demand(serial > 0, "an id below 1")?;
                    self.totals.last_serial = serial;
                    serial
                }
                Kind::Shard if self.number == 0 => {
                    let first = entry.values[0].unwrap_or_default().first().unwrap_or(&0);
                    let belongs = bytes[0] == first / 8 && self.shard == Some(bytes[0]);
                    page.demand(belongs, "a row of another shard")?;
                    hash_of(value)
                }
                _ => hash_of(value),
            };
        }
        let totals = &mut self.totals;
        totals.rows += 1;
        let given = layout.fields.iter().zip(hashes).filter(|(field, _)| field.is_given());
        totals.digest = totals.digest.wrapping_add(joined(given.map(|(_, hash)| hash)));
        for (sum, index) in totals.entries.iter_mut().zip(&layout.indexes).skip(1) {
            *sum = sum.wrapping_add(joined(index.fields.iter().map(|&field| hashes[field])));
        }
        Ok(())
    }

    fn long_value(&mut self, holder: &Page, reference: &[u8]) -> Result<Vec<u8>> {
        let word = |at: usize| big_endian(&reference[4 * at..][..4]) as usize;
        let is_plain = (word(0), word(2), word(3)) == (self.file.space, 38, 0);
        holder.demand(is_plain, "a wrong reference to a long value")?;
        let (mut next, mut value, mut page) = (word(1), Vec::new(), Page::default());
        while next != NOWHERE {
            self.ownership.reach(next, self.segments[0])?;
            self.file.load(next, BLOB_PAGE, &mut page)?;
            let size = page.read(38, 4)?;
            page.demand(size > 0 && 46 + size + 8 <= page.bytes.len(), "a part of a wrong size")?;
            value.extend_from_slice(page.part(46, size)?);
            next = page.read(42, 4)?;
        }
        holder.demand(value.len() == word(4), "a long value of another size than it says")?;
        Ok(value)
    }
}

fn compare(fields: &[Field], left: &[Value], right: &[Value]) -> Ordering {
    let mut each = fields.iter().zip(left.iter().zip(right)).map(|(field, pair)| match pair {
        (Some(left), Some(right)) if field.kind == Kind::Label => {
            let padded = |text: &[u8], at: usize| text.get(at).copied().unwrap_or(b' ');
            let places = 0..left.len().max(right.len());
            places.clone().map(|at| padded(left, at)).cmp(places.map(|at| padded(right, at)))
        }
        (left, right) => left.cmp(right),
    });
    each.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
