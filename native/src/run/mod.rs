//! Sorted runs on disk.
//!
//! An item is a record of fixed width and then its blob. A record starts with its key and the
//! blob's size. A run's file is
//!
//! ```text
//! blocks of items | an index of the blocks, for each shard | trailer
//! ```
//!
//! A block holds whole items whose keys share their first 16 bits, their prefix. So any range of
//! prefixes can be read or freed without its neighbours. The index has each block's checksum, the
//! trailer has each index's, and the caller keeps the trailer's: no byte is used unchecked.

mod batch;
mod layout;
mod merge;
mod read;
mod slices;
mod write;

use std::io;
use std::path::{Path, PathBuf};

pub use batch::Batch;
pub use merge::Merge;
pub use read::{Run, free_range};
pub use slices::{Slice, SliceLimits, Slices};
pub use write::Written;

use crate::id::ID_SIZE;

/// Where a record's own fields start.
pub const FIELDS_START: usize = ID_SIZE + size_of::<u32>();

#[derive(Debug)]
pub enum Error {
    /// The file is not as it was written.
    Lost(PathBuf, &'static str),
    OtherWidth(PathBuf),
    Io(PathBuf, io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

fn failed_on(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Io(path.into(), error)
}

fn prefix_of(item: &[u8]) -> u16 {
    u16::from_be_bytes([item[0], item[1]])
}

/// The item that these bytes start with.
fn item_at(data: &[u8], width: usize) -> &[u8] {
    let blob_size = data[ID_SIZE..].first_chunk().expect("a whole record");
    &data[..width + u32::from_le_bytes(*blob_size) as usize]
}

/// Tells items in key order from exact repeats of earlier ones.
#[derive(Default)]
struct Repeats {
    first_of_key: Vec<u8>,
    others_of_key: foldhash::HashSet<Vec<u8>>,
}

impl Repeats {
    /// Past so many records of one key, a repeat may go unnoticed. That costs only space.
    const MOST: usize = 1 << 16;

    fn is_repeat(&mut self, record: &[u8]) -> bool {
        if !self.first_of_key.starts_with(&record[..ID_SIZE]) {
            record.clone_into(&mut self.first_of_key);
            if !self.others_of_key.is_empty() {
                self.others_of_key = Default::default();
            }
            return false;
        }
        let is_repeat = self.first_of_key == record || self.others_of_key.contains(record);
        if !is_repeat && self.others_of_key.len() < Self::MOST {
            self.others_of_key.insert(record.to_vec());
        }
        is_repeat
    }
}
