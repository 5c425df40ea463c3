//! The hot loops of ct-ingest, which Python sees as `ctmap._native`.
//!
//! Plain Python defines what the readers and the tree must do, and the tests compare the two.

#![forbid(unsafe_code)]

pub mod bundle;
pub mod coalesce;
pub mod id;
pub mod log;
#[cfg(feature = "python")]
mod python;
pub mod respond;
pub mod run;
pub mod table;
pub mod tree;
