//! Several runs' items, by key and then in the order of the runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::path::Path;

use super::read::{Cursor, Run};
use super::write::{Writer, Written};
use super::{Repeats, Result};
use crate::id::{id_at, words};

pub struct Merge {
    pub(super) width: usize,
    /// All the runs are, so repeats across them are left out too.
    pub(super) distinct: bool,
    cursors: Vec<Cursor>,
    /// Each unfinished cursor's key and number.
    heap: BinaryHeap<Reverse<([u64; 4], usize)>>,
    repeats: Repeats,
    /// The item of the cursor on top has been looked at.
    is_spent: bool,
}

impl Merge {
    pub fn open(runs: Vec<Run>, width: usize, prefixes: &Range<usize>) -> Result<Self> {
        let (mut cursors, mut heap) = (Vec::new(), BinaryHeap::new());
        for (number, run) in runs.into_iter().enumerate() {
            let mut cursor = Cursor::open(run, width, prefixes)?;
            if cursor.advance()? {
                heap.push(Reverse((words(id_at(cursor.item())), number)));
            }
            cursors.push(cursor);
        }
        let distinct = cursors.iter().all(|cursor| cursor.distinct);
        Ok(Self { width, distinct, cursors, heap, repeats: Repeats::default(), is_spent: false })
    }

    pub fn next_item(&mut self) -> Result<Option<&[u8]>> {
        loop {
            if self.is_spent {
                self.advance()?;
            }
            let Some(&Reverse((_, number))) = self.heap.peek() else { return Ok(None) };
            self.is_spent = true;
            let record = &self.cursors[number].item()[..self.width];
            if !(self.distinct && self.repeats.is_repeat(record)) {
                return Ok(Some(self.cursors[number].item()));
            }
        }
    }

    /// Writes all items as one run.
    pub fn write(mut self, path: &Path) -> Result<Written> {
        let mut writer = Writer::create(path, self.width, self.distinct)?;
        while let Some(item) = self.next_item()? {
            writer.push(item)?;
        }
        writer.finish()
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(mut top) = self.heap.peek_mut() {
            let cursor = &mut self.cursors[top.0.1];
            if cursor.advance()? {
                top.0.0 = words(id_at(cursor.item()));
            } else {
                PeekMut::pop(top);
            }
        }
        Ok(())
    }
}
