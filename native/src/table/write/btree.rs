//! An index, built from the left. It holds one open page for each level.

use std::mem::{replace, take};

use super::page::{IndexPage, NO_PAGE};
use super::record::{Record, Shape};
use super::space::{Segment, Space};
use crate::table::{Kind, Result, Value};

struct Level {
    page: IndexPage,
    /// The first page of a level has none until it is full, since it may become the root.
    number: Option<u32>,
    previous: u32,
    /// It leads to the open page.
    pointer: Record,
}

pub struct BTree {
    shape: Shape,
    index: usize,
    /// The height of `levels[0]` above the leaves.
    base: usize,
    levels: Vec<Level>,
    /// A section keeps the pointers to its leaves, and builds nothing above them.
    kept: Option<Vec<u8>>,
    record: Record,
}

impl BTree {
    pub fn new(shape: Shape, index: usize, base: usize, is_section: bool) -> Self {
        let kept = is_section.then(Vec::new);
        Self { shape, index, base, levels: Vec::new(), kept, record: Record::default() }
    }

    pub fn add(&mut self, space: &mut Space, values: &[Value]) -> Result<()> {
        let mut record = take(&mut self.record);
        self.shape.leaf(space, values, &mut record)?;
        if self.push(space, 0, &record)? {
            self.shape.pointer(values, &mut self.levels[0].pointer);
        }
        self.record = record;
        Ok(())
    }

    pub fn add_pointer(&mut self, space: &mut Space, at: usize, pointer: &Record) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            pointer.pack(kept);
        } else if self.push(space, at, pointer)? {
            self.levels[at].pointer.clone_from(pointer);
        }
        Ok(())
    }

    /// Gives a section's pointers.
    pub fn finish(mut self, space: &mut Space) -> Result<Option<Vec<u8>>> {
        let mut at = 0;
        while let Some(level) = self.levels.get_mut(at) {
            if level.number.is_none() && self.kept.is_none() {
                space.set_root(self.index, level.page.close(NO_PAGE, NO_PAGE));
            } else {
                self.close(space, at, true)?;
            }
            at += 1;
        }
        Ok(self.kept)
    }

    /// Tells whether the record is the first of its page.
    fn push(&mut self, space: &mut Space, at: usize, record: &Record) -> Result<bool> {
        if at == self.levels.len() {
            let page = IndexPage::new(space.root(self.index), self.base + at);
            self.levels.push(Level {
                page,
                number: None,
                previous: NO_PAGE,
                pointer: Record::default(),
            });
        }
        if self.levels[at].page.room_after(record) < Some(self.spare(space, record)) {
            self.close(space, at, false)?;
        }
        let page = &mut self.levels[at].page;
        let is_first = page.is_empty();
        page.push(record);
        Ok(is_first)
    }

    /// A full page splits at the next insert. Room is of no use where new keys all come at the
    /// end, and it costs too much where a page holds only a few records.
    fn spare(&self, space: &Space, record: &Record) -> usize {
        let spare = space.page_size / 10;
        let helps = record.bytes.len() <= 2 * spare && self.shape.fields[0].kind != Kind::Serial;
        if helps { spare } else { 0 }
    }

    fn close(&mut self, space: &mut Space, at: usize, is_last: bool) -> Result<()> {
        let segment = Segment::of(self.index, self.base + at);
        let level = &mut self.levels[at];
        let number = level.number.map_or_else(|| space.allocate(segment), Ok)?;
        let next = if is_last { NO_PAGE } else { space.allocate(segment)? };
        level.number = Some(next);
        space.write(
            segment,
            number,
            level.page.close(replace(&mut level.previous, number), next),
        )?;
        let mut pointer = take(&mut level.pointer);
        pointer.set_child(number);
        self.add_pointer(space, at + 1, &pointer)
    }
}
