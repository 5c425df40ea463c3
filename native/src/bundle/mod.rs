//! From a bundle's file to records. Each module has a twin in `ctmap/`, which is the definition.

pub mod certificate;
pub mod der;
mod expiry;
pub mod file;
pub mod lines;
pub mod names;
pub mod reading;
pub mod rows;
pub mod watching;

/// Why a whole bundle gives no row.
#[derive(Debug, PartialEq)]
pub enum UnreadableBundle {
    /// The reason, as the operator sees it.
    File(String),
    /// The name of the limit that was passed.
    Limit(&'static str),
    /// How the text starts.
    NoRows(Vec<u8>),
}
