//! Reading a table's file as MySQL will, and refusing whatever is amiss.
//!
//! MySQL's import checks only checksums. A page with wrong order or links would pass it.
//! Nothing here may use `write`.

mod digest;
mod file;
mod index;
mod ownership;
mod records;

use std::path::Path;

use super::{Layout, Result, ensure};
pub use digest::digest_of;
use file::TableFile;
use index::Walk;
use ownership::Ownership;

pub struct Contents {
    pub rows: u64,
    /// As `digest_of` gives it for the rows' columns.
    pub digest: u64,
    /// The greatest AUTO_INCREMENT value, or 0.
    pub last_serial: u64,
}

/// Every row must belong to `shard`, since an exchange does not look.
pub fn validate(path: &Path, layout: &Layout, shard: Option<u8>) -> Result<Contents> {
    let file = TableFile::open(path)?;
    let mut ownership = Ownership::read(&file)?;
    let mut walk = |number| Walk::whole(&file, &mut ownership, layout, number, shard);
    let clustered = walk(0)?;
    for number in 1..layout.indexes.len() {
        let secondary = walk(number)?;
        let agrees = secondary.rows == clustered.rows
            && secondary.entries[number] == clustered.entries[number];
        ensure(agrees, "a secondary index does not hold the table's rows")?;
    }
    ownership.all_reached()?;
    Ok(Contents {
        rows: clustered.rows,
        digest: clustered.digest,
        last_serial: clustered.last_serial,
    })
}
