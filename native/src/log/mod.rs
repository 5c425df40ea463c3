//! The work on each entry that a fetch brings. Without the GIL, its threads use all cores.

pub mod binding;
pub mod entries;
pub mod merkle;
pub mod rows;
