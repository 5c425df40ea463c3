//! InnoDB's table files: writing them from sorted rows, and validating what was written.
//!
//! `write` and `validate` share the description of a table below, and nothing else. Each has its
//! own knowledge of the format, so that a mistake in one does not hide in the other.

pub mod merge;
pub mod result_set;
pub mod validate;
pub mod write;

use std::io;
use std::path::{Path, PathBuf};

/// `None` is NULL.
pub type Value<'a> = Option<&'a [u8]>;
/// The values of each field that is given, in the table's order.
pub type Columns<'a> = [Vec<Value<'a>>];

pub const MOST_FIELDS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// VARBINARY(32).
    Id,
    /// VARCHAR(300) in `ascii_bin`, which compares as if padded with spaces.
    Label,
    /// LONGBLOB.
    Blob,
    /// DATETIME. It is given as text, as in `2027-01-15 08:00:00`.
    Time,
    /// The first five bits of the table's first field. It is not given.
    Shard,
    /// BIGINT AUTO_INCREMENT. It is not given.
    Serial,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub kind: Kind,
    pub nullable: bool,
}

impl Field {
    pub fn is_given(&self) -> bool {
        !matches!(self.kind, Kind::Shard | Kind::Serial)
    }
}

#[derive(Clone)]
pub struct Index {
    /// The table's fields that a record holds, in its order.
    pub fields: Vec<usize>,
    /// No two records agree in so many first fields.
    pub unique: usize,
}

#[derive(Clone)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// The clustered index comes first.
    pub indexes: Vec<Index>,
}

#[derive(Debug)]
pub enum Error {
    Invalid(String),
    Io(PathBuf, io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

fn failed_on(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::Io(path.into(), error)
}

fn ensure(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(otherwise.into())) }
}
