use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList};

use super::{Array, List, elements, require, split};
use crate::id::{Id, hex};
use crate::tree::update::Update;
use crate::tree::{self, Damaged, Item, Store};

pyo3::import_exception!(ctmap.tree.batch, TreeDamaged);

impl From<Damaged> for PyErr {
    fn from(Damaged(node): Damaged) -> Self {
        TreeDamaged::new_err(node)
    }
}

/// A `ctmap.tree.batch.Fetch`.
struct Fetch(Py<PyAny>);

impl Store for Fetch {
    type Error = PyErr;

    fn fetch(&mut self, hashes: &[Id]) -> PyResult<Vec<Vec<u8>>> {
        Python::attach(|py| {
            let hashes = PyList::new(py, hashes.iter().map(|hash| PyBytes::new(py, hash)))?;
            let get = self.0.bind(py).call1((hashes.as_sequence().to_list()?,))?.getattr("get")?;
            let value_of = |hash| {
                let value = get.call1((hash,))?;
                Ok(value.extract::<Option<&[u8]>>()?.unwrap_or_default().to_vec())
            };
            hashes.iter().map(value_of).collect()
        })
    }
}

/// A stored root of another size names no row.
fn root_id(root: Option<&[u8]>) -> PyResult<Option<Id>> {
    let id = |root: &[u8]| root.try_into().map_err(|_| Damaged(hex(root)).into());
    root.filter(|root| !root.is_empty()).map(id).transpose()
}

fn read_items(array: &[u8]) -> PyResult<Vec<Item>> {
    Ok(elements(array)?.iter().map(Item::read).collect())
}

fn item_array<'py>(py: Python<'py>, items: &[Item]) -> Array<'py> {
    let mut bytes = Vec::with_capacity(items.len() * Item::SIZE);
    items.iter().for_each(|item| item.write(&mut bytes));
    PyByteArray::new(py, &bytes)
}

fn id_array<'py>(py: Python<'py>, ids: &[Id]) -> Array<'py> {
    PyByteArray::new(py, ids.as_flattened())
}

/// The tops, the new batches' hashes, and their values.
type Built<'py> = (Array<'py>, Array<'py>, List<'py>);
/// The changed subtrees' paths, what was built, and the hashes of the replaced batches.
type Updated<'py> = (Array<'py>, Built<'py>, Array<'py>);

fn built<'py>(py: Python<'py>, built: &tree::build::Built) -> PyResult<Built<'py>> {
    let values = split(py, &built.values, &built.sizes)?;
    Ok((item_array(py, &built.tops), id_array(py, &built.hashes), values))
}

fn updated<'py>(py: Python<'py>, update: &Update) -> PyResult<Updated<'py>> {
    Ok((id_array(py, &update.paths), built(py, &update.built)?, id_array(py, &update.replaced)))
}

#[pyfunction]
pub fn step_down<'py>(
    py: Python<'py>,
    nodes: &[u8],
    keys: &[u8],
    depth: usize,
    fetch: Py<PyAny>,
) -> PyResult<Array<'py>> {
    require(nodes.len() == keys.len(), "columns of unequal length")?;
    require(depth < 256 && depth.is_multiple_of(4), "no batch leads on from this depth")?;
    let (nodes, keys, store) = (elements(nodes)?, elements(keys)?, &mut Fetch(fetch));
    Ok(id_array(py, &py.detach(|| tree::expand::step_down(nodes, keys, depth, store))?))
}

#[pyfunction]
pub fn update_subtrees<'py>(
    py: Python<'py>,
    root: Option<&[u8]>,
    keys: &[u8],
    values: &[u8],
    fetch: Py<PyAny>,
) -> PyResult<Updated<'py>> {
    require(keys.len() == values.len(), "columns of unequal length")?;
    let (root, keys, values) = (root_id(root)?, elements(keys)?, elements(values)?);
    let store = &mut Fetch(fetch);
    updated(py, &py.detach(|| tree::update::update_subtrees(root, keys, values, store))?)
}

#[pyfunction]
pub fn update_top<'py>(
    py: Python<'py>,
    root: Option<&[u8]>,
    paths: &[u8],
    items: &[u8],
    fetch: Py<PyAny>,
) -> PyResult<Updated<'py>> {
    let (root, paths, items) = (root_id(root)?, elements(paths)?.to_vec(), read_items(items)?);
    let store = &mut Fetch(fetch);
    updated(py, &py.detach(|| tree::update::update_top(root, paths, items, store))?)
}
