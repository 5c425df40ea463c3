//! Reading or freeing a range of one run. No file stays open between two reads.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use rustix::io::Errno;

use super::layout::{Block, SHARD_PREFIXES, Shard, Trailer, checksum};
use super::{Error, Result, item_at};

const READ_SIZE: usize = 1 << 17;
/// Asked of the kernel in one piece, so that a disk reads more than it seeks.
const READ_AHEAD: u64 = 2 << 20;

#[derive(Clone)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Run {
    pub path: PathBuf,
    pub size: u64,
    /// The trailer's, in hex.
    pub checksum: String,
}

/// The blocks of a range of prefixes.
struct Extent {
    bytes: Range<u64>,
    blocks: VecDeque<Block>,
}

impl Run {
    fn lost(&self, how: &'static str) -> Error {
        Error::Lost(self.path.clone(), how)
    }

    fn failed(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::NotFound => self.lost("is gone"),
            ErrorKind::UnexpectedEof => self.lost("is cut short"),
            _ => Error::Io(self.path.clone(), error),
        }
    }

    fn open(&self, to_write: bool) -> Result<File> {
        File::options().read(true).write(to_write).open(&self.path).map_err(|e| self.failed(e))
    }

    fn read(&self, file: &File, start: u64, size: usize, expected: u64) -> Result<Vec<u8>> {
        let mut data = vec![0; size];
        file.read_exact_at(&mut data, start).map_err(|error| self.failed(error))?;
        self.check(&data, expected)?;
        Ok(data)
    }

    fn check(&self, data: &[u8], expected: u64) -> Result<()> {
        if checksum(data) == expected { Ok(()) } else { Err(self.lost("is damaged")) }
    }

    fn trailer(&self, file: &File) -> Result<Trailer> {
        let start = self.size.saturating_sub(Trailer::SIZE as u64);
        let expected = u64::from_str_radix(&self.checksum, 16).or(Err(self.lost("is unknown")))?;
        let bytes = self.read(file, start, Trailer::SIZE, expected)?;
        Trailer::read(&bytes).ok_or_else(|| self.lost("is of another format"))
    }

    fn extent(&self, file: &File, shards: &[Shard], prefixes: &Range<usize>) -> Result<Extent> {
        let first = prefixes.start / SHARD_PREFIXES;
        let data_size = |shards: &[Shard]| shards.iter().map(|shard| shard.data_size).sum::<u64>();
        let indexes_before: u64 = shards[..first].iter().map(|shard| shard.index_size).sum();
        let (mut start, mut index_start) =
            (data_size(&shards[..first]), data_size(shards) + indexes_before);
        let (mut blocks, mut size) = (VecDeque::new(), 0);
        for shard in &shards[first..prefixes.end.div_ceil(SHARD_PREFIXES)] {
            let index =
                self.read(file, index_start, shard.index_size as usize, shard.index_checksum)?;
            index_start += shard.index_size;
            for block in index.as_chunks().0.iter().map(Block::read) {
                if prefixes.contains(&block.prefix.into()) {
                    size += u64::from(block.size);
                    blocks.push_back(block);
                } else if usize::from(block.prefix) < prefixes.start {
                    start += u64::from(block.size);
                }
            }
        }
        Ok(Extent { bytes: start..start + size, blocks })
    }
}

/// Gives the range's disk space back, where the filesystem can. It then reads as zeros.
pub fn free_range(run: &Run, prefixes: &Range<usize>) -> Result<()> {
    let file = run.open(true)?;
    let bytes = run.extent(&file, &run.trailer(&file)?.shards, prefixes)?.bytes;
    if bytes.is_empty() {
        return Ok(());
    }
    let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    match fallocate(&file, hole, bytes.start, bytes.end - bytes.start) {
        Ok(()) | Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(()),
        Err(errno) => Err(run.failed(errno.into())),
    }
}

/// Stands on one item of a run at a time.
pub struct Cursor {
    pub distinct: bool,
    run: Run,
    width: usize,
    unread: Extent,
    asked_until: u64,
    buffer: Vec<u8>,
    /// Where in the buffer the item lies.
    item: Range<usize>,
}

impl Cursor {
    pub fn open(run: Run, width: usize, prefixes: &Range<usize>) -> Result<Self> {
        let file = run.open(false)?;
        let trailer = run.trailer(&file)?;
        if trailer.width != width {
            return Err(Error::OtherWidth(run.path));
        }
        let unread = run.extent(&file, &trailer.shards, prefixes)?;
        let (distinct, asked_until) = (trailer.distinct, unread.bytes.start);
        Ok(Self { distinct, run, width, unread, asked_until, buffer: Vec::new(), item: 0..0 })
    }

    /// Moves to the next item, or to the first. Tells whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let mut start = self.item.end;
        if start == self.buffer.len() {
            if self.unread.blocks.is_empty() {
                return Ok(false);
            }
            self.fill()?;
            start = 0;
        }
        self.item = start..start + item_at(&self.buffer[start..], self.width).len();
        Ok(true)
    }

    pub fn item(&self) -> &[u8] {
        &self.buffer[self.item.clone()]
    }

    fn fill(&mut self) -> Result<()> {
        let Extent { bytes, blocks } = &mut self.unread;
        let (mut count, mut size) = (0, 0);
        while size < READ_SIZE && count < blocks.len() {
            size += blocks[count].size as usize;
            count += 1;
        }
        let file = self.run.open(false)?;
        if self.asked_until < bytes.start + READ_AHEAD / 2
            && let Some(ahead) = NonZeroU64::new(READ_AHEAD.min(bytes.end - self.asked_until))
        {
            // Only a hint, so it may fail.
            let _ = fadvise(&file, self.asked_until, Some(ahead), Advice::WillNeed);
            self.asked_until += ahead.get();
        }
        self.buffer.resize(size, 0);
        self.buffer.shrink_to(4 * READ_SIZE);
        file.read_exact_at(&mut self.buffer, bytes.start).map_err(|e| self.run.failed(e))?;
        let mut rest = self.buffer.as_slice();
        for block in blocks.drain(..count) {
            let (data, after) = rest.split_at(block.size as usize);
            self.run.check(data, block.checksum)?;
            rest = after;
        }
        bytes.start += size as u64;
        Ok(())
    }
}
