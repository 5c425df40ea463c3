//! What a fetch does with each reply.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::{List, Pieces, elements, require};
use crate::id::Id;
use crate::log::entries::{self, Unusable};
use crate::log::{binding, merkle, rows};

pyo3::import_exception!(ctlog.errors, BadReply);
pyo3::import_exception!(ctlog.errors, Mismatch);
pyo3::import_exception!(ctlog.errors, TooMuch);

fn exception(error: Unusable, body: &[u8]) -> PyErr {
    match error {
        Unusable::NotJson if body.trim_ascii().starts_with(b"{") => {
            TooMuch::new_err("the page is cut")
        }
        Unusable::NotJson => BadReply::new_err("it is not JSON"),
        Unusable::Malformed(what) => BadReply::new_err(what),
        Unusable::OtherIndex(index, said) => {
            Mismatch::new_err(format!("entry {index} says that its index is {said}"))
        }
    }
}

#[pyclass(module = "ctmap._native", frozen)]
pub struct Entries(entries::Entries);

/// A precertificate's number, its DER, its logged TBS and its issuer's key hash.
type Unbound = (usize, Vec<u8>, Vec<u8>, Vec<u8>);

#[pymethods]
impl Entries {
    #[staticmethod]
    fn of_page(py: Python, body: &[u8], most: usize) -> PyResult<Self> {
        let read = py.detach(|| entries::Entries::of_page(body, most));
        read.map(Self).map_err(|error| exception(error, body))
    }

    #[staticmethod]
    fn of_tile(py: Python, tile: &[u8], first: u64, end: u64) -> PyResult<Self> {
        let read = py.detach(|| entries::Entries::of_tile(tile, first..end));
        read.map(Self).map_err(|error| exception(error, tile))
    }

    fn leaf_hashes<'py>(&self, py: Python<'py>) -> PyResult<List<'py>> {
        PyList::new(py, self.0.leaf_hashes.iter().map(|hash| PyBytes::new(py, hash)))
    }

    fn chain_names(&self) -> Vec<&[u8]> {
        self.0.chain_names.iter().map(Vec::as_slice).collect()
    }

    fn chain_numbers(&self) -> Vec<usize> {
        self.0.entries.iter().map(|entry| entry.chain).collect()
    }

    fn faults(&self) -> BTreeMap<usize, &str> {
        let entries = self.0.entries.iter().enumerate();
        entries.filter_map(|(at, entry)| Some((at, entry.fault.as_deref()?))).collect()
    }

    fn not_plainly_bound(&self, py: Python, key_hashes: Vec<Option<Id>>) -> PyResult<Vec<Unbound>> {
        require(key_hashes.len() == self.0.chain_names.len(), "not one key for each chain")?;
        let unbound = self.0.entries.iter().enumerate().filter_map(|(at, entry)| {
            let (logged, key_hash) = entry.signed.as_ref()?;
            let is_bound = key_hashes[entry.chain] == Some(*key_hash)
                && binding::is_plainly_bound(&entry.der, logged);
            (!is_bound).then(|| (at, entry.der.clone(), logged.clone(), key_hash.to_vec()))
        });
        Ok(py.detach(|| unbound.collect()))
    }

    fn rows<'py>(
        &self,
        py: Python<'py>,
        url: &str,
        first: u64,
        numbers: (usize, usize),
        chains: &Bound<PyAny>,
        faults: BTreeMap<usize, String>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (held, entries, (start, end)) = (Pieces::of(chains)?, &self.0.entries, numbers);
        let chains = held.slices(py);
        require(
            chains.len() == 2 * self.0.chain_names.len() && end <= entries.len(),
            "other entries",
        )?;
        let text = py.detach(|| {
            let row = |at: usize| match faults.get(&at) {
                Some(fault) => rows::Row::rejected(fault),
                None => rows::Row::of(&entries[at].der, &chains[2 * entries[at].chain..]),
            };
            let mut text = Vec::with_capacity((start..end).map(|at| row(at).usual_size()).sum());
            (start..end).for_each(|at| row(at).write(&mut text, url, first + at as u64));
            text
        });
        Ok(PyBytes::new(py, &text))
    }
}

#[pyfunction]
pub fn leaf_in_tile(tile: &[u8], first: u64, index: u64) -> PyResult<Vec<u8>> {
    entries::leaf_in_tile(tile, first..index + 1).map_err(|error| exception(error, tile))
}

#[pyfunction]
pub fn log_root<'py>(py: Python<'py>, hashes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &merkle::root_of(elements(hashes)?)))
}
