//! Table files, and the stored rows that are merged into them.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Column, require};
use crate::table::merge::{Pick, Rules, merge};
use crate::table::write::{self, Extent, Options, Section};
use crate::table::{Error, Field, Index, Kind, Layout, MOST_FIELDS, Value, result_set, validate};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(what) => PyValueError::new_err(what),
            Error::Io(path, error) => crate::run::Error::Io(path, error).into(),
        }
    }
}

type Described = (Vec<Extent>, Vec<Vec<u8>>);

/// Each field's kind and whether it takes NULL, and each index's fields and unique ones.
#[derive(FromPyObject)]
pub struct Form(Vec<(String, bool)>, Vec<(Vec<usize>, usize)>);

impl Form {
    fn layout(self) -> PyResult<Layout> {
        let field = |(kind, nullable): (String, bool)| {
            let kind = match kind.as_str() {
                "id" => Kind::Id,
                "label" => Kind::Label,
                "blob" => Kind::Blob,
                "time" => Kind::Time,
                "shard" => Kind::Shard,
                "serial" => Kind::Serial,
                _ => return Err(PyValueError::new_err("no such kind of field")),
            };
            Ok(Field { kind, nullable })
        };
        require(self.0.len() <= MOST_FIELDS, "too many fields")?;
        let indexes = self.1.into_iter().map(|(fields, unique)| Index { fields, unique }).collect();
        Ok(Layout { fields: self.0.into_iter().map(field).collect::<PyResult<_>>()?, indexes })
    }
}

fn values(columns: &[Py<Column>]) -> PyResult<Vec<Vec<Value<'_>>>> {
    let values: Vec<_> = columns.iter().map(|column| column.get().with_nulls()).collect();
    let is_even = values.windows(2).all(|pair| pair[0].len() == pair[1].len());
    require(is_even && !values.is_empty(), "columns of unequal length")?;
    Ok(values)
}

fn unfinished<T>(state: Option<T>) -> PyResult<T> {
    state.ok_or_else(|| PyValueError::new_err("the file is finished"))
}

#[pyclass(module = "ctmap._native")]
pub struct TableWriter(Option<write::Writer>);

#[pymethods]
impl TableWriter {
    #[new]
    fn new(
        path: PathBuf,
        template: &[u8],
        form: Form,
        spill: (PathBuf, usize),
        first_serial: u64,
        counter: Option<PathBuf>,
    ) -> PyResult<Self> {
        let options =
            Options { spill: (&spill.0, spill.1), first_serial, counter: counter.as_deref() };
        Ok(Self(Some(write::Writer::open(&path, template, form.layout()?, &options)?)))
    }

    fn add(&mut self, py: Python, columns: Vec<Py<Column>>) -> PyResult<()> {
        let writer = unfinished(self.0.as_mut())?;
        py.detach(|| Ok(writer.add(&values(&columns)?)?))
    }

    fn finish(&mut self, py: Python) -> PyResult<Option<Described>> {
        let writer = unfinished(self.0.take())?;
        Ok(py.detach(|| writer.finish())?.map(|section| (section.extents, section.pointers)))
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

#[pyclass(module = "ctmap._native")]
pub struct Stitcher(Option<write::Stitcher>);

#[pymethods]
impl Stitcher {
    #[new]
    fn new(path: PathBuf, template: &[u8], form: Form, claimed: u32) -> PyResult<Self> {
        Ok(Self(Some(write::Stitcher::open(&path, template, &form.layout()?, claimed)?)))
    }

    fn add(&mut self, py: Python, section: Described) -> PyResult<()> {
        let stitcher = unfinished(self.0.as_mut())?;
        Ok(py.detach(|| stitcher.add(&Section { extents: section.0, pointers: section.1 }))?)
    }

    fn finish(&mut self, py: Python) -> PyResult<()> {
        let stitcher = unfinished(self.0.take())?;
        Ok(py.detach(|| stitcher.finish())?)
    }
}

#[pyfunction]
pub fn digest_of_rows(py: Python, form: Form, columns: Vec<Py<Column>>) -> PyResult<u64> {
    let layout = form.layout()?;
    py.detach(|| Ok(validate::digest_of(&layout, &values(&columns)?)))
}

#[pyfunction]
pub fn validate_table(
    py: Python,
    path: PathBuf,
    form: Form,
    shard: Option<u8>,
) -> PyResult<(u64, u64, u64)> {
    let layout = form.layout()?;
    let found = py.detach(|| validate::validate(&path, &layout, shard))?;
    Ok((found.rows, found.digest, found.last_serial))
}

/// The columns, where both sides go on, and how many rows were added and deleted.
type Merged = (Vec<Column>, (usize, usize), usize, usize);

#[pyfunction]
pub fn merge_rows(
    py: Python,
    sides: (Vec<Py<Column>>, Vec<Py<Column>>),
    start: (usize, usize),
    keys: usize,
    replace: bool,
    delete: &[u8],
    stored_end: bool,
) -> PyResult<Merged> {
    py.detach(|| {
        let (stored, new) = (values(&sides.0)?, values(&sides.1)?);
        require(stored.len() == new.len() && keys <= new.len(), "rows of different tables")?;
        let merged = merge(&stored, &new, start, &Rules { keys, replace, delete, stored_end });
        let columns = stored.iter().zip(&new).map(|(stored, new)| {
            Column::packed(merged.picks.iter().map(|&pick| match pick {
                Pick::Stored(row) => stored[row],
                Pick::New(row) => new[row],
            }))
        });
        Ok((columns.collect(), merged.next, merged.added, merged.deleted))
    })
}

#[pyclass(module = "ctmap._native")]
pub struct ResultSet(pub result_set::ResultSet);

#[pymethods]
impl ResultSet {
    #[new]
    fn new(columns: usize) -> Self {
        Self(result_set::ResultSet::new(columns))
    }

    fn feed(&mut self, py: Python, bytes: &[u8]) -> PyResult<Option<Vec<u8>>> {
        py.detach(|| self.0.feed(bytes))?;
        Ok(self.0.last_packet.clone())
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn take(&mut self) -> Vec<Column> {
        let rows = self.0.take();
        let data = Arc::new(rows.data);
        rows.spans.into_iter().map(|spans| Column::sharing(&data, spans)).collect()
    }
}
