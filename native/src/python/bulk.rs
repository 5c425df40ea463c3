//! Work on whole columns: hashing, coalescing, and joining rows for LOAD DATA.

use std::io::Write;
use std::ops::Range;

use foldhash::HashSet;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList};

use super::{Array, Column, List, Pieces, elements, require};
use crate::coalesce::Link;
use crate::id::{Id, digest};

#[pyfunction]
pub fn digests<'py>(pieces: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    let (py, pieces) = (pieces.py(), Pieces::of(pieces)?);
    let pieces = pieces.slices(py);
    let ids: Vec<Id> = py.detach(|| pieces.into_iter().map(digest).collect());
    Ok(PyByteArray::new(py, ids.as_flattened()))
}

#[pyfunction]
pub fn sizes<'py>(pieces: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    let (py, pieces) = (pieces.py(), Pieces::of(pieces)?);
    let sizes: Vec<_> =
        (0..pieces.count()).map(|at| pieces.get(py, at).len().to_ne_bytes()).collect();
    Ok(PyByteArray::new(py, sizes.as_flattened()))
}

#[pyfunction]
pub fn are_labels(names: &Bound<PyAny>, longest: usize) -> PyResult<bool> {
    let is_label = |name: &[u8]| name.len() <= longest && name.is_ascii();
    Ok(Pieces::of(names)?.slices(names.py()).into_iter().all(is_label))
}

#[pyfunction]
pub fn distinct_ids<'py>(py: Python<'py>, ids: &[u8]) -> PyResult<List<'py>> {
    let ids = elements(ids)?;
    let distinct: HashSet<&Id> = py.detach(|| ids.iter().collect());
    PyList::new(py, distinct.into_iter().map(|id| PyBytes::new(py, id)))
}

#[pyfunction]
pub fn coalesced<'py>(
    count: usize,
    links: (Bound<'py, PyBytes>, Bound<'py, PyBytes>, Bound<'py, PyBytes>),
    parents: Vec<(Id, Id)>,
    held: &Bound<'py, PyAny>,
) -> PyResult<Column> {
    let (py, held) = (held.py(), Pieces::of(held)?);
    let held = held.slices(py).into_iter().map(elements).collect::<PyResult<Vec<_>>>()?;
    let domains = elements(links.0.as_bytes())?.iter().map(|&number| usize::from_ne_bytes(number));
    let (ids, issuers) = (elements(links.1.as_bytes())?, elements(links.2.as_bytes())?);
    require(domains.len() == ids.len() && ids.len() == issuers.len(), "columns of unequal length")?;
    require(domains.clone().all(|domain| domain < count), "a link's domain is out of range")?;
    let (mut joined, mut spans) = (Vec::new(), Vec::with_capacity(count));
    py.detach(|| {
        let links = domains.zip(ids).zip(issuers);
        let links = links.map(|((domain, id), parent)| Link { domain, id, parent }).collect();
        crate::coalesce::coalesce(count, links, &parents, &held, |ids| {
            spans.push(joined.len()..joined.len() + ids.len());
            joined.extend_from_slice(ids);
        });
    });
    Ok(Column::new(joined, spans))
}

/// Columns as rows of text. Each packet is made when it is wanted, and so stays in the CPU's cache.
#[pyclass(module = "ctmap._native")]
pub struct Packets {
    /// Each column's values, and what follows each value.
    columns: Vec<(Pieces, Vec<u8>)>,
    /// Each packet's rows.
    packets: Vec<Range<usize>>,
    #[pyo3(get)]
    sizes: Vec<usize>,
}

#[pymethods]
impl Packets {
    #[new]
    fn new(columns: Vec<(Bound<PyAny>, Vec<u8>)>, least: usize, py: Python) -> PyResult<Self> {
        let columns = columns.into_iter().map(|(values, end)| Ok((Pieces::of(&values)?, end)));
        let columns = columns.collect::<PyResult<Vec<_>>>()?;
        let count = columns.first().map_or(0, |(values, _)| values.count());
        require(
            columns.iter().all(|(values, _)| values.count() == count),
            "columns of unequal length",
        )?;
        let (mut packets, mut sizes, mut start, mut size) = (Vec::new(), Vec::new(), 0, 0);
        for row in 0..count {
            for (values, end) in &columns {
                size += values.get(py, row).len() + end.len();
            }
            if size >= least || row + 1 == count {
                packets.push(start..row + 1);
                sizes.push(size);
                (start, size) = (row + 1, 0);
            }
        }
        Ok(Self { columns, packets, sizes })
    }

    fn packet<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyBytes>> {
        require(number < self.packets.len(), "no such packet")?;
        PyBytes::new_with(py, self.sizes[number], |mut rest| {
            for row in self.packets[number].clone() {
                for (values, end) in &self.columns {
                    rest.write_all(values.get(py, row))?;
                    rest.write_all(end)?;
                }
            }
            Ok(())
        })
    }
}
