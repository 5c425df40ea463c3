//! The module `ctmap._native`, as `ctmap/_native.pyi` describes it.
//!
//! Arrays come in as bytes and go out as bytearrays. The work itself runs without the GIL.

mod bulk;
mod bundle;
mod column;
mod log;
mod respond;
mod run;
mod table;
mod tree;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList};

use column::{Column, Pieces};

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::bulk::{Packets, are_labels, coalesced, digests, distinct_ids, sizes};
    #[pymodule_export]
    use super::bundle::{Chains, Reading, Watchlist, read_fields};
    #[pymodule_export]
    use super::column::Column;
    #[pymodule_export]
    use super::log::{Entries, leaf_in_tile, log_root};
    #[pymodule_export]
    use super::respond::{Prover, payload_fields};
    #[pymodule_export]
    use super::run::{Batch, Slices, free_range, merge_into};
    #[pymodule_export]
    use super::table::{
        ResultSet, Stitcher, TableWriter, digest_of_rows, merge_rows, validate_table,
    };
    #[pymodule_export]
    use super::tree::{step_down, update_subtrees, update_top};
}

type Array<'py> = Bound<'py, PyByteArray>;
type List<'py> = Bound<'py, PyList>;

fn require(condition: bool, message: &'static str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(message)) }
}

/// An array's elements.
fn elements<const SIZE: usize>(array: &[u8]) -> PyResult<&[[u8; SIZE]]> {
    let (whole, rest) = array.as_chunks();
    require(rest.is_empty(), "an array ends within an element")?;
    Ok(whole)
}

/// Cuts data into consecutive pieces of these sizes.
fn split<'py>(py: Python<'py>, mut data: &[u8], sizes: &[usize]) -> PyResult<List<'py>> {
    let mut take = |size| data.split_off(..size).expect("the sizes add up");
    PyList::new(py, sizes.iter().map(|&size| PyBytes::new(py, take(size))))
}
