//! The file: handing out its pages, and writing them.
//!
//! Pages come in extents. A segment takes its first pages one by one from the first extent, so
//! that a small table has a small file, and then whole extents.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, OFlags, flock};

use super::page::{self, BODY, NO_PAGE, get16, get32, put16, put32};
use crate::table::{Result, ensure, failed_on};

pub const EXTENT_PAGES: u32 = 64;
pub const REFERENCE_SIZE: usize = 20;
pub const FIRST_ROOT: usize = 4;

const FLAGS: usize = 54;
const PAGE_SIZE_FLAGS: u32 = 0xF << 6;
/// Dynamic rows and a dictionary page. Any other flag means compression, encryption or the like.
const PLAIN_FLAGS: u32 = 0x4021;
const INDEX_PAGE: usize = 17_855;
const LONG_VALUE_PAGE: usize = 10;
/// A segment can list 32 single pages, and one may be the root.
const MOST_SINGLE_PAGES: usize = 31;
const WRITE_SIZE: usize = 1 << 18;

/// Each index has two: for its leaves and long values, and for its other pages.
#[derive(Clone, Copy)]
pub struct Segment(pub usize);

impl Segment {
    pub fn of(index: usize, level: usize) -> Self {
        Self(2 * index + usize::from(level > 0))
    }
}

/// Its number, its segment, and how many of its first pages are in use.
pub type Extent = (u32, usize, u32);

#[derive(Default)]
pub struct Allotment {
    pub single_pages: Vec<u32>,
    /// Which of the extents is being filled.
    open: Option<usize>,
    /// Consecutive pages that wait to be written, and the first one's number.
    waiting: Vec<u8>,
    first_waiting: u32,
}

pub struct Space {
    pub path: PathBuf,
    pub file: File,
    pub page_size: usize,
    /// The template's pages, up to the last root.
    pub head: Vec<u8>,
    pub segments: Vec<Allotment>,
    pub extents: Vec<Extent>,
    /// So many pages of the first extent are in use.
    pub first_pages: u32,
    /// So many extents have been given out.
    pub claimed: u32,
    /// Among several writers, this file's length is that number.
    counter: Option<File>,
}

fn open(path: &Path) -> Result<File> {
    let flags = OFlags::NOFOLLOW.bits() as i32;
    File::options().read(true).write(true).custom_flags(flags).open(path).map_err(failed_on(path))
}

impl Space {
    pub fn open(
        path: &Path,
        template: &[u8],
        indexes: usize,
        counter: Option<&Path>,
    ) -> Result<Self> {
        let flags = template.get(..FLAGS + 4).map_or(0, |start| get32(start, FLAGS));
        ensure(flags & !PAGE_SIZE_FLAGS == PLAIN_FLAGS, "the table has another row format")?;
        let shift = (flags & PAGE_SIZE_FLAGS) >> 6;
        ensure(matches!(shift, 0 | 6 | 7), "the pages do not have 16, 32 or 64 KB")?;
        let (page_size, pages) = (512 << shift.max(5), FIRST_ROOT + indexes);
        let (head, rest) = template.split_at(template.len().min(pages * page_size));
        let is_empty_root = |page| {
            get16(page, page::TYPE) == INDEX_PAGE && get16(page, BODY + 2) == page::FIRST_RECORD
        };
        let is_as_known = head.len() == pages * page_size
            && head.chunks(page_size).skip(FIRST_ROOT).all(is_empty_root)
            && rest.iter().all(|&byte| byte == 0);
        ensure(is_as_known, "an empty table's file has other pages than expected")?;
        Ok(Self {
            path: path.into(),
            file: open(path)?,
            page_size,
            head: head.to_vec(),
            segments: (0..2 * indexes).map(|_| Allotment::default()).collect(),
            extents: Vec::new(),
            first_pages: pages as u32,
            claimed: 0,
            counter: counter.map(open).transpose()?,
        })
    }

    pub fn root(&self, index: usize) -> &[u8] {
        &self.head[(FIRST_ROOT + index) * self.page_size..][..self.page_size]
    }

    pub fn set_root(&mut self, index: usize, page: &mut [u8]) {
        let root = &mut self.head[(FIRST_ROOT + index) * self.page_size..][..self.page_size];
        page[page::SEGMENTS].copy_from_slice(&root[page::SEGMENTS]);
        root.copy_from_slice(page);
    }

    /// So many extents share a page of descriptors, which lies in the first of them.
    pub fn group_size(&self) -> u32 {
        self.page_size as u32 / EXTENT_PAGES
    }

    /// The extent that is given out after `count` others. The first of a group never is.
    pub fn extent_after(&self, count: u32) -> u32 {
        count + count / (self.group_size() - 1) + 1
    }

    pub fn allocate(&mut self, segment: Segment) -> Result<u32> {
        let own = &mut self.segments[segment.0];
        // Leaves spare some single pages for the levels above. One stays free: a full extent
        // would belong in another list.
        let limit = EXTENT_PAGES - if segment.0.is_multiple_of(2) { 12 } else { 1 };
        if self.counter.is_none()
            && self.first_pages < limit
            && own.single_pages.len() < MOST_SINGLE_PAGES
        {
            own.single_pages.push(self.first_pages);
            self.first_pages += 1;
            return Ok(self.first_pages - 1);
        }
        let open = match own.open.filter(|&open| self.extents[open].2 < EXTENT_PAGES) {
            Some(open) => open,
            None => {
                let number = self.claim()?;
                self.extents.push((number, segment.0, 0));
                *self.segments[segment.0].open.insert(self.extents.len() - 1)
            }
        };
        let (number, _, used) = &mut self.extents[open];
        *used += 1;
        Ok(*number * EXTENT_PAGES + *used - 1)
    }

    fn claim(&mut self) -> Result<u32> {
        if let Some(counter) = &self.counter {
            let count_on = || {
                flock(counter, FlockOperation::LockExclusive)?;
                let count = counter.metadata()?.len();
                counter.set_len(count + 1)?;
                flock(counter, FlockOperation::Unlock)?;
                Ok(count as u32)
            };
            self.claimed = count_on().map_err(failed_on(&self.path))?;
        }
        let number = self.extent_after(self.claimed);
        self.claimed += 1;
        ensure(number < NO_PAGE / EXTENT_PAGES, "the table has more pages than InnoDB can number")?;
        Ok(number)
    }

    /// A page of this type with only the file's own header.
    pub fn blank(&self, number: u32, kind: usize) -> Vec<u8> {
        let mut page = vec![0; self.page_size];
        page[..BODY].copy_from_slice(&self.root(0)[..BODY]);
        put32(&mut page, page::NUMBER, number);
        put16(&mut page, page::TYPE, kind);
        page
    }

    /// Writes a value as a chain of pages, and gives what its record holds instead.
    pub fn store_long(&mut self, value: &[u8]) -> Result<[u8; REFERENCE_SIZE]> {
        let (segment, start) = (Segment::of(0, 0), BODY + 8);
        let (mut number, mut reference) = (self.allocate(segment)?, [0; REFERENCE_SIZE]);
        let numbers =
            [get32(&self.head, page::SPACE_ID), number, BODY as u32, 0, value.len() as u32];
        reference.copy_from_slice(numbers.map(u32::to_be_bytes).as_flattened());
        let mut parts = value.chunks(self.page_size - start - page::TRAILER_SIZE).peekable();
        while let Some(part) = parts.next() {
            let next = if parts.peek().is_some() { self.allocate(segment)? } else { NO_PAGE };
            let mut page = self.blank(number, LONG_VALUE_PAGE);
            put32(&mut page, BODY, part.len() as u32);
            put32(&mut page, BODY + 4, next);
            page[start..][..part.len()].copy_from_slice(part);
            self.write(segment, number, &page)?;
            number = next;
        }
        Ok(reference)
    }

    pub fn write(&mut self, segment: Segment, number: u32, page: &[u8]) -> Result<()> {
        let own = &self.segments[segment.0];
        let follows = number == own.first_waiting + (own.waiting.len() / self.page_size) as u32;
        if !follows || own.waiting.len() >= WRITE_SIZE {
            self.flush_segment(segment.0)?;
            self.segments[segment.0].first_waiting = number;
        }
        let waiting = &mut self.segments[segment.0].waiting;
        let start = waiting.len();
        waiting.extend_from_slice(page);
        put32(&mut waiting[start..], page::NUMBER, number);
        page::seal(&mut waiting[start..]);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        (0..self.segments.len()).try_for_each(|segment| self.flush_segment(segment))
    }

    fn flush_segment(&mut self, segment: usize) -> Result<()> {
        let own = &self.segments[segment];
        self.write_at(own.first_waiting, &own.waiting)?;
        self.segments[segment].waiting.clear();
        Ok(())
    }

    pub fn offset(&self, number: u32) -> u64 {
        u64::from(number) * self.page_size as u64
    }

    pub fn write_at(&self, number: u32, pages: &[u8]) -> Result<()> {
        self.file.write_all_at(pages, self.offset(number)).map_err(failed_on(&self.path))
    }

    /// Changes a number in a page that has been written.
    pub fn patch(&self, number: u32, at: usize, value: u32) -> Result<()> {
        let mut page = vec![0; self.page_size];
        self.file.read_exact_at(&mut page, self.offset(number)).map_err(failed_on(&self.path))?;
        put32(&mut page, at, value);
        page::seal(&mut page);
        self.write_at(number, &page)
    }
}
