//! Items in memory, in order of appearance, until they are written as a run.

use std::path::Path;

use super::write::{Writer, Written};
use super::{Repeats, Result, item_at};
use crate::id::{Id, id_at, words};

pub struct Batch {
    width: usize,
    data: Vec<u8>,
    /// The first eight bytes of each item's key, which nearly always sort it, and where it starts.
    places: Vec<(u64, usize)>,
}

impl Batch {
    pub const LARGEST_BLOB: usize = 1 << 31;

    pub fn new(width: usize) -> Self {
        Self { width, data: Vec::new(), places: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// The memory in use.
    pub fn size(&self) -> usize {
        self.data.len() + size_of_val(self.places.as_slice())
    }

    pub fn push(&mut self, key: &Id, fields: &[&[u8]], blob: &[u8]) {
        let start = self.data.len();
        self.places.push((words(key)[0], start));
        self.data.extend_from_slice(key);
        self.data.extend_from_slice(&(blob.len() as u32).to_le_bytes());
        fields.iter().for_each(|field| self.data.extend_from_slice(field));
        assert!(self.data.len() == start + self.width && blob.len() <= Self::LARGEST_BLOB);
        self.data.extend_from_slice(blob);
    }

    /// Keeps only the first items.
    pub fn truncate(&mut self, count: usize) {
        self.data.truncate(self.start_of(count));
        self.places.truncate(count);
    }

    /// Moves the first items to a run. Equal keys keep their order.
    pub fn write(&mut self, path: &Path, count: usize, distinct: bool) -> Result<Written> {
        let end = self.start_of(count);
        let later = self.places.split_off(count.min(self.places.len()));
        let key = |start: usize| id_at(&self.data[start..]);
        self.places.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (key(a.1), a.1).cmp(&(key(b.1), b.1)))
        });
        let written = self.write_places(path, distinct);
        self.data.drain(..end);
        self.places.clear();
        self.places.extend(later.into_iter().map(|(head, start)| (head, start - end)));
        written
    }

    fn write_places(&self, path: &Path, distinct: bool) -> Result<Written> {
        let mut writer = Writer::create(path, self.width, distinct)?;
        let mut repeats = Repeats::default();
        let mut items = Vec::new();
        // The items lie scattered. Looking up several at once lets the waits for memory overlap.
        for places in self.places.chunks(64) {
            items.extend(places.iter().map(|place| item_at(&self.data[place.1..], self.width)));
            for item in items.drain(..) {
                if !(distinct && repeats.is_repeat(&item[..self.width])) {
                    writer.push(item)?;
                }
            }
        }
        writer.finish()
    }

    fn start_of(&self, number: usize) -> usize {
        self.places.get(number).map_or(self.data.len(), |place| place.1)
    }
}
