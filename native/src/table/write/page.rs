//! What all pages have in common, and the records of an index's page. Numbers are big-endian.

use super::record::Record;

pub const NUMBER: usize = 4;
pub const PREVIOUS: usize = 8;
pub const NEXT: usize = 12;
pub const TYPE: usize = 24;
pub const SPACE_ID: usize = 34;
pub const BODY: usize = 38;
pub const TRAILER_SIZE: usize = 8;
pub const NO_PAGE: u32 = u32::MAX;
/// In a root: where its leaves' segment and its other pages' segment are described.
pub const SEGMENTS: std::ops::Range<usize> = 74..94;
pub const FIRST_RECORD: usize = 120;

const INFIMUM: usize = 99;
const SUPREMUM: usize = 112;
const RECORDS_IN_A_SLOT: usize = 4;
const LEAST_KEY: u8 = 0x10;

pub fn put16(page: &mut [u8], at: usize, value: usize) {
    page[at..at + 2].copy_from_slice(&(value as u16).to_be_bytes());
}

pub fn put32(page: &mut [u8], at: usize, value: u32) {
    page[at..at + 4].copy_from_slice(&value.to_be_bytes());
}

pub fn get16(page: &[u8], at: usize) -> usize {
    u16::from_be_bytes([page[at], page[at + 1]]).into()
}

pub fn get32(page: &[u8], at: usize) -> u32 {
    (get16(page, at) << 16 | get16(page, at + 2)) as u32
}

/// Writes the checksum at both ends, and repeats the low half of the log position.
pub fn seal(page: &mut [u8]) {
    let trailer = page.len() - TRAILER_SIZE;
    let sum = crc_fast::crc32_iscsi(&page[4..26]) ^ crc_fast::crc32_iscsi(&page[BODY..trailer]);
    put32(page, 0, sum);
    put32(page, trailer, sum);
    page.copy_within(20..24, trailer + 4);
}

/// The bytes that records and their share of the directory can take.
pub fn capacity(page_size: usize) -> usize {
    page_size - FIRST_RECORD - TRAILER_SIZE - 4
}

pub struct IndexPage {
    bytes: Vec<u8>,
    level: usize,
    /// Where each record's data starts.
    origins: Vec<usize>,
    end: usize,
}

impl IndexPage {
    pub fn new(empty_root: &[u8], level: usize) -> Self {
        let mut bytes = empty_root.to_vec();
        bytes[SEGMENTS].fill(0);
        put16(&mut bytes, 64, level);
        Self { bytes, level, origins: Vec::new(), end: FIRST_RECORD }
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    /// The bytes that would be free with this record, if it fits.
    pub fn room_after(&self, record: &Record) -> Option<usize> {
        // MySQL counts on half a byte of directory for each record, when it rearranges a page.
        let directory = (self.origins.len() + 1).div_ceil(2);
        let used = self.end - FIRST_RECORD + record.bytes.len() + directory;
        capacity(self.bytes.len()).checked_sub(used)
    }

    pub fn push(&mut self, record: &Record) {
        self.bytes[self.end..][..record.bytes.len()].copy_from_slice(&record.bytes);
        self.origins.push(self.end + record.origin);
        self.end += record.bytes.len();
    }

    /// Links the records and gives the page. The next record starts a new one.
    pub fn close(&mut self, previous: u32, next: u32) -> &mut [u8] {
        let (page, count) = (self.bytes.as_mut_slice(), self.origins.len());
        page[self.end..].fill(0);
        let (mut slot, mut last) = (page.len() - TRAILER_SIZE - 2, INFIMUM);
        put16(page, slot, INFIMUM);
        for (number, &origin) in self.origins.iter().enumerate() {
            put16(page, last - 2, origin - last);
            put16(page, origin - 4, (number + 2) << 3 | usize::from(self.level > 0));
            if (number + 1).is_multiple_of(RECORDS_IN_A_SLOT) {
                page[origin - 5] = RECORDS_IN_A_SLOT as u8;
                slot -= 2;
                put16(page, slot, origin);
            }
            last = origin;
        }
        put16(page, last - 2, SUPREMUM.wrapping_sub(last));
        put16(page, slot - 2, SUPREMUM);
        page[SUPREMUM - 5] = (count % RECORDS_IN_A_SLOT + 1) as u8;
        if self.level > 0 && previous == NO_PAGE {
            page[self.origins[0] - 5] |= LEAST_KEY;
        }
        put32(page, PREVIOUS, previous);
        put32(page, NEXT, next);
        put16(page, BODY, count / RECORDS_IN_A_SLOT + 2);
        put16(page, BODY + 2, self.end);
        put16(page, BODY + 4, 0x8000 | (count + 2)); // the high bit marks the compact format
        put16(page, BODY + 16, count);
        self.origins.clear();
        self.end = FIRST_RECORD;
        page
    }
}
