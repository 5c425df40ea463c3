use std::ops::Range;
use std::path::PathBuf;

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::{Array, Column, Pieces, require};
use crate::id::{ID_SIZE, id_at};
use crate::run::{self, Error, FIELDS_START, Merge, Run, SliceLimits, Written};

pyo3::import_exception!(ctmap.sorted_runs, ScratchLost);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Lost(path, how) => {
                ScratchLost::new_err((format!("The scratch file {} {how}.", path.display()), path))
            }
            Error::OtherWidth(path) => {
                PyValueError::new_err(format!("{} holds another kind of record", path.display()))
            }
            Error::Io(path, error) => {
                let text = error.to_string();
                let reason = text.split(" (os error").next().map(String::from);
                PyOSError::new_err((error.raw_os_error(), reason, path.into_os_string()))
            }
        }
    }
}

/// The fields of `ctmap.sorted_runs.Run` that follow its path.
type Description = (u64, u64, Vec<usize>, String);

fn description(written: Written) -> Description {
    (written.records, written.size, written.shards, format!("{:016x}", written.checksum))
}

fn prefixes((low, high): (usize, usize)) -> PyResult<Range<usize>> {
    require(low <= high && high <= 1 << 16, "not a range of keys")?;
    Ok(low..high)
}

#[pyclass(module = "ctmap._native")]
pub struct Batch(pub run::Batch);

#[pymethods]
impl Batch {
    #[new]
    fn new(width: usize) -> PyResult<Self> {
        require(width >= FIELDS_START, "a record starts with its key and its blob's size")?;
        Ok(Self(run::Batch::new(width)))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn add(&mut self, py: Python, records: &[u8], blobs: &Bound<PyAny>) -> PyResult<()> {
        let (width, blobs) = (self.0.width(), Pieces::of(blobs)?);
        let (blobs, records) = (blobs.slices(py), records.chunks_exact(width));
        require(records.remainder().is_empty(), "another kind of record")?;
        require(blobs.is_empty() || blobs.len() == records.len(), "not one blob for each record")?;
        require(
            blobs.iter().all(|blob| blob.len() <= run::Batch::LARGEST_BLOB),
            "a blob over 2 GiB",
        )?;
        py.detach(|| {
            for (number, record) in records.enumerate() {
                let blob = blobs.get(number).copied().unwrap_or_default();
                self.0.push(id_at(record), &[&record[FIELDS_START..]], blob);
            }
        });
        Ok(())
    }

    fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    fn write(
        &mut self,
        py: Python,
        path: PathBuf,
        count: usize,
        distinct: bool,
    ) -> PyResult<Description> {
        Ok(description(py.detach(|| self.0.write(&path, count, distinct))?))
    }
}

#[pyclass(module = "ctmap._native")]
pub struct Slices(run::Slices);

#[pymethods]
impl Slices {
    #[new]
    fn new(
        py: Python,
        runs: Vec<Run>,
        width: usize,
        within: (usize, usize),
        most: (usize, usize),
        with_blobs: bool,
        split_prefixes: bool,
    ) -> PyResult<Self> {
        require(width >= FIELDS_START, "a record starts with its key and its blob's size")?;
        let within = prefixes(within)?;
        let shared_bytes = if split_prefixes { ID_SIZE } else { 2 };
        let limits = SliceLimits { records: most.0, blob_bytes: most.1, with_blobs, shared_bytes };
        Ok(Self(run::Slices::new(py.detach(|| Merge::open(runs, width, &within))?, limits)))
    }

    fn next_slice<'py>(
        &mut self,
        py: Python<'py>,
    ) -> PyResult<(Array<'py>, Column, Option<Vec<u8>>)> {
        let run::Slice { records, blobs, spans, high } = py.detach(|| self.0.next_slice())?;
        Ok((PyByteArray::new(py, records), Column::new(blobs, spans), high.map(<[u8]>::to_vec)))
    }
}

#[pyfunction]
pub fn merge_into(
    py: Python,
    path: PathBuf,
    runs: Vec<Run>,
    width: usize,
    within: (usize, usize),
) -> PyResult<Description> {
    let within = prefixes(within)?;
    Ok(description(py.detach(|| Merge::open(runs, width, &within)?.write(&path))?))
}

#[pyfunction]
pub fn free_range(py: Python, run: Run, within: (usize, usize)) -> PyResult<()> {
    let within = prefixes(within)?;
    Ok(py.detach(|| run::free_range(&run, &within))?)
}
