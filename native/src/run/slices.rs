//! A merge, cut into pieces that fit in memory.

use std::mem::replace;
use std::ops::Range;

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
    pub blobs: Vec<u8>,
    /// Where each record's blob lies.
    pub spans: Vec<Range<usize>>,
    /// The next slice's lower bound, or `None` in the last slice.
    pub high: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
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
    spans: Vec<Range<usize>>,
    /// How many of the records belong to the present slice.
    given: usize,
}

impl Slices {
    pub fn new(merge: Merge, limits: SliceLimits) -> Self {
        let (records, blobs, spans, given) = Default::default();
        Self { merge, limits, records, blobs, spans, given }
    }

    pub fn next_slice(&mut self) -> Result<Slice<'_>> {
        let (width, limits) = (self.merge.width, self.limits);
        self.records.drain(..self.given * width);
        let cut = self.read_to_cut()?;
        self.given = cut.records;
        let (records, next) = self.records.split_at(cut.records * width);
        let next_blobs = self.blobs.split_off(cut.blob_bytes);
        self.blobs.shrink_to_fit();
        let moved = |span: Range<usize>| span.start - cut.blob_bytes..span.end - cut.blob_bytes;
        let next_spans = self.spans.drain(cut.records.min(self.spans.len())..).map(moved).collect();
        Ok(Slice {
            records,
            blobs: replace(&mut self.blobs, next_blobs),
            spans: replace(&mut self.spans, next_spans),
            high: next.get(..limits.shared_bytes),
        })
    }

    fn read_to_cut(&mut self) -> Result<Cut> {
        let (width, distinct, limits) = (self.merge.width, self.merge.distinct, self.limits);
        // A buffer that grows is copied.
        self.blobs.reserve(if limits.with_blobs {
            limits.blob_bytes + limits.blob_bytes / 8
        } else {
            0
        });
        let (mut count, mut cut) = (self.records.len() / width, None);
        while let Some(item) = self.merge.next_item()? {
            let (record, blob) = item.split_at(width);
            let before = &self.records[self.records.len().saturating_sub(width)..];
            if count > 0 && !before.starts_with(&record[..limits.shared_bytes]) {
                cut = Some(Cut { records: count, blob_bytes: self.blobs.len() });
            }
            if limits.with_blobs && distinct && before.starts_with(&record[..ID_SIZE]) {
                self.spans.extend_from_within(count - 1..);
            } else if limits.with_blobs {
                self.spans.push(self.blobs.len()..self.blobs.len() + blob.len());
                self.blobs.extend_from_slice(blob);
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
