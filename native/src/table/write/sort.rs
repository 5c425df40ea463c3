//! Sorting a secondary index's entries in bounded memory.
//!
//! An entry is its size and then its values, each after its own size. Sorted batches spill to one
//! file, which has no name once it is open, and so goes with its process.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::page::{get16, put16};
use super::record::Shape;
use crate::table::{Kind, MOST_FIELDS, Result, Value, failed_on};

const NULL: usize = 0xFFFF;
/// More than any entry.
const LEAST_READ: usize = 1 << 14;

type Outcome<E> = std::result::Result<(), E>;

/// Only an index's first field can be padded.
#[derive(Clone, Copy)]
struct Order {
    fields: usize,
    is_padded: bool,
}

impl Order {
    fn values(self, entry: &[u8]) -> impl Iterator<Item = Value<'_>> {
        let mut at = 2;
        (0..self.fields).map(move |_| {
            let size = get16(entry, at);
            let value = (size != NULL).then(|| &entry[at + 2..][..size]);
            at += 2 + value.map_or(0, <[u8]>::len);
            value
        })
    }

    /// Where two heads differ, they sort as their entries do.
    fn head(self, first: Value) -> [u64; 2] {
        let Some(first) = first else { return [0; 2] };
        let mut head = [if self.is_padded { b' ' } else { 0 }; 16];
        let size = first.len().min(16);
        head[..size].copy_from_slice(&first[..size]);
        let head = u128::from_be_bytes(head);
        [(head >> 64) as u64, head as u64]
    }

    fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        let (mut left, mut right) = (self.values(left), self.values(right));
        let first = match (left.next().flatten(), right.next().flatten()) {
            (Some(left), Some(right)) if self.is_padded => {
                let shared = left.len().min(right.len());
                let against_spaces = |text: &[u8]| {
                    text[shared..].iter().find(|&&byte| byte != b' ').unwrap_or(&b' ').cmp(&b' ')
                };
                let start = left[..shared].cmp(&right[..shared]);
                start.then_with(|| against_spaces(left).then(against_spaces(right).reverse()))
            }
            (left, right) => left.cmp(&right),
        };
        first.then_with(|| left.cmp(right))
    }
}

pub struct Sorter {
    order: Order,
    path: PathBuf,
    memory: usize,
    entries: Vec<u8>,
    /// Each entry's head, and where it starts.
    places: Vec<([u64; 2], usize)>,
    spill: Option<File>,
    batches: Vec<Range<u64>>,
}

impl Sorter {
    pub fn new(shape: &Shape, (path, memory): (&Path, usize)) -> Self {
        let order =
            Order { fields: shape.fields.len(), is_padded: shape.fields[0].kind == Kind::Label };
        let (entries, places, spill, batches) = Default::default();
        Self { order, path: path.into(), memory, entries, places, spill, batches }
    }

    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        if self.entries.len() + size_of_val(self.places.as_slice()) > self.memory {
            self.spill().map_err(failed_on(&self.path))?;
        }
        let start = self.entries.len();
        self.places.push((self.order.head(values[0]), start));
        self.entries.extend([0; 2]);
        for value in values {
            self.entries.extend((value.map_or(NULL, <[u8]>::len) as u16).to_be_bytes());
            self.entries.extend_from_slice(value.unwrap_or_default());
        }
        let size = self.entries.len() - start;
        put16(&mut self.entries, start, size);
        Ok(())
    }

    pub fn drain(mut self, mut take: impl FnMut(&[Value]) -> Result<()>) -> Result<()> {
        let order = self.order;
        let mut take = |entry: &[u8]| {
            let mut values = [None; MOST_FIELDS];
            values.iter_mut().zip(order.values(entry)).for_each(|(to, from)| *to = from);
            take(&values[..order.fields])
        };
        if self.batches.is_empty() {
            self.sort();
            return self.gather(|mut entries| {
                while !entries.is_empty() {
                    take(entries)?;
                    entries = &entries[get16(entries, 0)..];
                }
                Ok(())
            });
        }
        self.spill().map_err(failed_on(&self.path))?;
        drop((self.entries, self.places));
        let (file, failed) = (self.spill.expect("it has spilled"), failed_on(&self.path));
        let read_size = (self.memory / self.batches.len()).max(LEAST_READ);
        let mut heap = BinaryHeap::new();
        for unread in self.batches {
            let mut cursor = Cursor { order, head: [0; 2], buffer: Vec::new(), at: 0, unread };
            cursor.load(&file, read_size).map_err(&failed)?;
            heap.push(cursor);
        }
        while let Some(mut least) = heap.peek_mut() {
            take(least.entry())?;
            least.at += get16(least.entry(), 0);
            if !least.load(&file, read_size).map_err(&failed)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }

    fn sort(&mut self) {
        let (order, entries) = (self.order, &self.entries);
        self.places.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| order.compare(&entries[a.1..], &entries[b.1..]))
        });
    }

    /// Gives the entries in the order of `places`, several at a time.
    fn gather<E>(&self, mut take: impl FnMut(&[u8]) -> Outcome<E>) -> Outcome<E> {
        let mut joined = Vec::new();
        // The entries lie scattered. Copying many in a tight loop lets the waits for memory overlap.
        for places in self.places.chunks(1024) {
            joined.clear();
            for &(_, start) in places {
                joined.extend_from_slice(&self.entries[start..][..get16(&self.entries, start)]);
            }
            take(&joined)?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        if self.spill.is_none() {
            self.spill = Some(File::create_new(&self.path)?);
            fs::remove_file(&self.path)?;
        }
        let mut file = self.spill.as_ref().expect("it was just made");
        self.gather(|entries| file.write_all(entries))?;
        let start = self.batches.last().map_or(0, |batch| batch.end);
        self.batches.push(start..start + self.entries.len() as u64);
        self.entries.clear();
        self.places.clear();
        Ok(())
    }
}

/// Stands on one entry of a spilled batch. The cursor with the least entry is the greatest.
struct Cursor {
    order: Order,
    head: [u64; 2],
    buffer: Vec<u8>,
    at: usize,
    unread: Range<u64>,
}

impl Cursor {
    fn entry(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Gets the entry wholly into the buffer. Tells whether there is one.
    fn load(&mut self, file: &File, read_size: usize) -> io::Result<bool> {
        let held = self.entry().len();
        if held < 2 || held < get16(self.entry(), 0) {
            if self.unread.is_empty() {
                return Ok(false);
            }
            let size = (self.unread.end - self.unread.start).min(read_size as u64);
            self.buffer.drain(..std::mem::take(&mut self.at));
            self.buffer.resize(held + size as usize, 0);
            file.read_exact_at(&mut self.buffer[held..], self.unread.start)?;
            self.unread.start += size;
        }
        let first = self.order.values(self.entry()).next().flatten();
        self.head = self.order.head(first);
        Ok(true)
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head).then_with(|| self.order.compare(other.entry(), self.entry()))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
