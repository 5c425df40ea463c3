//! Pages that have the right checksum, number and space.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crc_fast::{CrcAlgorithm, checksum};

use crate::table::{Error, Result, ensure, failed_on};

pub const NOWHERE: usize = 0xFFFF_FFFF;

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[derive(Default)]
pub struct Page {
    pub number: usize,
    pub bytes: Vec<u8>,
}

impl Page {
    pub fn fault(&self, what: &str) -> Error {
        Error::Invalid(format!("page {} has {what}", self.number))
    }

    #[inline]
    pub fn demand(&self, condition: bool, otherwise: &str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.fault(otherwise)) }
    }

    #[inline]
    pub fn part(&self, at: usize, size: usize) -> Result<&[u8]> {
        let part = self.bytes.get(at..).and_then(|rest| rest.get(..size));
        part.ok_or_else(|| self.fault("an offset outside it"))
    }

    #[inline]
    pub fn read(&self, at: usize, size: usize) -> Result<usize> {
        Ok(big_endian(self.part(at, size)?) as usize)
    }
}

pub struct TableFile {
    path: PathBuf,
    file: File,
    pub page_size: usize,
    pub pages: usize,
    pub space: usize,
}

impl TableFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(failed_on(path))?;
        let size = file.metadata().map_err(failed_on(path))?.len();
        let mut start = Page { number: 0, bytes: vec![0; 64] };
        ensure(size >= 64, "the file is cut short")?;
        file.read_exact_at(&mut start.bytes, 0).map_err(failed_on(path))?;
        let page_size = match start.read(54, 4)? {
            0x4021 => 16 << 10,
            0x41A1 => 32 << 10,
            0x41E1 => 64 << 10,
            _ => return Err(start.fault("unknown flags")),
        };
        let (space, pages) = (start.read(38, 4)?, start.read(46, 4)?);
        start.demand(size == pages as u64 * page_size as u64, "another size than the file")?;
        Ok(Self { path: path.into(), file, page_size, pages, space })
    }

    pub fn page(&self, number: usize, kind: usize) -> Result<Page> {
        let mut page = Page::default();
        self.load(number, kind, &mut page)?;
        Ok(page)
    }

    pub fn load(&self, number: usize, kind: usize, page: &mut Page) -> Result<()> {
        page.number = number;
        page.demand(number < self.pages, "no place in the file")?;
        page.bytes.resize(self.page_size, 0);
        let start = number as u64 * self.page_size as u64;
        self.file.read_exact_at(&mut page.bytes, start).map_err(failed_on(&self.path))?;
        let end = self.page_size - 8;
        let crc = |bytes| checksum(CrcAlgorithm::Crc32Iscsi, bytes) as usize;
        let sum = crc(page.part(4, 22)?) ^ crc(&page.bytes[38..end]);
        let is_whole = page.read(0, 4)? == sum
            && page.read(end, 4)? == sum
            && page.part(20, 4)? == page.part(end + 4, 4)?;
        page.demand(is_whole, "a wrong checksum")?;
        page.demand(page.read(4, 4)? == number, "another page's number")?;
        page.demand(page.read(34, 4)? == self.space, "another file's id")?;
        page.demand(page.read(24, 2)? == kind, "a wrong type")
    }
}
