//! Writing items, which come in key order, as a run.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::layout::{Block, SHARD_PREFIXES, SHARDS, Shard, Trailer, checksum};
use super::{Result, failed_on, prefix_of};

const BLOCK_SIZE: usize = 1 << 17;
const WRITE_SIZE: usize = 1 << 19;

pub struct Written {
    pub records: u64,
    pub size: u64,
    /// Those that have a record.
    pub shards: Vec<usize>,
    pub checksum: u64,
}

pub struct Writer<'a> {
    path: &'a Path,
    file: File,
    /// Closed blocks that wait to be written, then the open one.
    buffer: Vec<u8>,
    block_start: usize,
    indexes: [Vec<u8>; SHARDS],
    trailer: Trailer,
    records: u64,
}

impl<'a> Writer<'a> {
    pub fn create(path: &'a Path, width: usize, distinct: bool) -> Result<Self> {
        Ok(Self {
            path,
            file: File::create(path).map_err(failed_on(path))?,
            buffer: Vec::new(),
            block_start: 0,
            indexes: Default::default(),
            trailer: Trailer { width, distinct, shards: [Shard::default(); SHARDS] },
            records: 0,
        })
    }

    pub fn push(&mut self, item: &[u8]) -> Result<()> {
        let block = &self.buffer[self.block_start..];
        if !block.is_empty() && (block.len() >= BLOCK_SIZE || prefix_of(block) != prefix_of(item)) {
            self.close_block();
            if self.buffer.len() >= WRITE_SIZE {
                self.flush()?;
            }
        }
        self.buffer.extend_from_slice(item);
        self.records += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Written> {
        if self.records > 0 {
            self.close_block();
        }
        for (shard, index) in self.trailer.shards.iter_mut().zip(&self.indexes) {
            (shard.index_size, shard.index_checksum) = (index.len() as u64, checksum(index));
            self.buffer.extend(index);
        }
        let trailer = self.trailer.bytes();
        self.buffer.extend(&trailer);
        self.flush()?;
        let shards = &self.trailer.shards;
        let before: u64 = shards.iter().map(|shard| shard.data_size + shard.index_size).sum();
        Ok(Written {
            records: self.records,
            size: before + trailer.len() as u64,
            shards: (0..SHARDS).filter(|&shard| shards[shard].data_size > 0).collect(),
            checksum: checksum(&trailer),
        })
    }

    fn close_block(&mut self) {
        let data = &self.buffer[self.block_start..];
        let size = data.len().try_into().expect("a batch takes no blob that large");
        let block = Block { prefix: prefix_of(data), size, checksum: checksum(data) };
        let shard = usize::from(block.prefix) / SHARD_PREFIXES;
        block.write(&mut self.indexes[shard]);
        self.trailer.shards[shard].data_size += u64::from(size);
        self.block_start = self.buffer.len();
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&self.buffer).map_err(failed_on(self.path))?;
        self.buffer.clear();
        self.block_start = 0;
        Ok(())
    }
}
