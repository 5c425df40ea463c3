//! A merge, cut into pieces that fit in memory.

use super::{Merge, Result};
use crate::id::ID_SIZE;

#[derive(Clone, Copy)]
pub struct SliceLimits {
    pub records: usize,
    pub blob_bytes: usize,
    pub with_blobs: bool,
    /// Keys that share so many first bytes stay together, even past the limits.
    pub shared_bytes: usize,
}

pub struct Slice<'a> {
    pub records: &'a [u8],
    /// Joined.
    pub blobs: &'a [u8],
    /// `None` stands for the blob before it once more.
    pub blob_sizes: &'a [Option<usize>],
    /// The next slice's lower bound, or `None` in the last slice.
    pub high: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Default)]
struct Cut {
    records: usize,
    blob_bytes: usize,
}

pub struct Slices {
    merge: Merge,
    limits: SliceLimits,
    // The present slice, and what has been read of the next.
    records: Vec<u8>,
    blobs: Vec<u8>,
    blob_sizes: Vec<Option<usize>>,
    given: Cut,
}

impl Slices {
    pub fn new(merge: Merge, limits: SliceLimits) -> Self {
        let (records, blobs, blob_sizes, given) = Default::default();
        Self { merge, limits, records, blobs, blob_sizes, given }
    }

    pub fn next_slice(&mut self) -> Result<Slice<'_>> {
        let (width, limits) = (self.merge.width, self.limits);
        self.records.drain(..self.given.records * width);
        self.blobs.drain(..self.given.blob_bytes);
        self.blob_sizes.drain(..self.given.records.min(self.blob_sizes.len()));
        self.given = self.read_to_cut()?;
        let (records, next) = self.records.split_at(self.given.records * width);
        Ok(Slice {
            records,
            blobs: &self.blobs[..self.given.blob_bytes],
            blob_sizes: self.blob_sizes.get(..self.given.records).unwrap_or_default(),
            high: next.get(..limits.shared_bytes),
        })
    }

    fn read_to_cut(&mut self) -> Result<Cut> {
        let (width, distinct, limits) = (self.merge.width, self.merge.distinct, self.limits);
        let (mut count, mut cut) = (self.records.len() / width, None);
        while let Some(item) = self.merge.next_item()? {
            let (record, blob) = item.split_at(width);
            let before = &self.records[self.records.len().saturating_sub(width)..];
            if count > 0 && !before.starts_with(&record[..limits.shared_bytes]) {
                cut = Some(Cut { records: count, blob_bytes: self.blobs.len() });
            }
            if limits.with_blobs {
                let is_new = !(distinct && before.starts_with(&record[..ID_SIZE]));
                self.blob_sizes.push(is_new.then_some(blob.len()));
                self.blobs.extend_from_slice(if is_new { blob } else { &[] });
            }
            self.records.extend_from_slice(record);
            count += 1;
            let is_full = count > limits.records || self.blobs.len() > limits.blob_bytes;
            if let Some(cut) = cut.filter(|_| is_full) {
                return Ok(cut);
            }
        }
        Ok(Cut { records: count, blob_bytes: self.blobs.len() })
    }
}
