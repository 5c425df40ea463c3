//! Many byte strings in one buffer. Python objects for each would cost more than the work on them.

use std::ops::Range;
use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyMemoryView};

use super::{List, elements, require};
use crate::table::Value;

/// No value lies here. It reads as empty, but is NULL in a table's file.
const NULL: Range<usize> = usize::MAX..usize::MAX;

#[pyclass(module = "ctmap._native", frozen, sequence)]
pub struct Column {
    data: Arc<Vec<u8>>,
    spans: Vec<Range<usize>>,
}

impl Column {
    pub fn new(data: Vec<u8>, spans: Vec<Range<usize>>) -> Self {
        Self { data: Arc::new(data), spans }
    }

    pub fn sharing(data: &Arc<Vec<u8>>, spans: Vec<Option<Range<usize>>>) -> Self {
        let spans = spans.into_iter().map(|span| span.unwrap_or(NULL)).collect();
        Self { data: data.clone(), spans }
    }

    pub fn packed<'a>(values: impl Iterator<Item = Value<'a>> + Clone) -> Self {
        let mut data = Vec::with_capacity(values.clone().flatten().map(<[u8]>::len).sum());
        let mut append = |value: &[u8]| {
            data.extend_from_slice(value);
            data.len() - value.len()..data.len()
        };
        let spans = values.map(|value| value.map_or(NULL, &mut append)).collect();
        Self::new(data, spans)
    }

    pub fn with_nulls(&self) -> Vec<Value<'_>> {
        self.spans.iter().map(|span| self.data.get(span.clone())).collect()
    }

    fn value(&self, index: usize) -> &[u8] {
        self.data.get(self.spans[index].clone()).unwrap_or_default()
    }

    /// As in Python, a negative index counts from the end.
    fn place(&self, index: isize) -> PyResult<usize> {
        let place = if index < 0 { index + self.spans.len() as isize } else { index };
        let place = usize::try_from(place).ok().filter(|&place| place < self.spans.len());
        place.ok_or_else(|| PyIndexError::new_err("column index out of range"))
    }
}

#[pymethods]
impl Column {
    #[staticmethod]
    fn of_width(data: &[u8], width: usize, zeros_are_empty: bool) -> PyResult<Self> {
        require(width > 0 && data.len().is_multiple_of(width), "an array ends within an element")?;
        let spans = data.chunks(width).zip((0..).step_by(width)).map(|(value, start)| {
            let is_empty = zeros_are_empty && value.iter().all(|&byte| byte == 0);
            start..start + if is_empty { 0 } else { width }
        });
        Ok(Self::new(data.to_vec(), spans.collect()))
    }

    #[staticmethod]
    fn of(values: &Bound<PyAny>, empty_is_null: bool) -> PyResult<Self> {
        let mut column = match Pieces::of(values)? {
            Pieces::Column(own) => {
                Self { data: own.get().data.clone(), spans: own.get().spans.clone() }
            }
            objects => Self::packed(objects.slices(values.py()).into_iter().map(Some)),
        };
        if empty_is_null {
            column
                .spans
                .iter_mut()
                .filter(|span| span.start == span.end)
                .for_each(|span| *span = NULL);
        }
        Ok(column)
    }

    #[staticmethod]
    fn of_nulls(count: usize) -> Self {
        Self::new(Vec::new(), vec![NULL; count])
    }

    fn __len__(&self) -> usize {
        self.spans.len()
    }

    fn __getitem__(&self, index: isize) -> PyResult<&[u8]> {
        Ok(self.value(self.place(index)?))
    }

    fn take(&self, indexes: &[u8]) -> PyResult<Self> {
        let span = |&index| Ok(self.spans[self.place(isize::from_ne_bytes(index))?].clone());
        let spans = elements(indexes)?.iter().map(span).collect::<PyResult<_>>()?;
        Ok(Self { data: self.data.clone(), spans })
    }

    /// Neighbours that share their bytes here share their object there.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<List<'py>> {
        let (mut last, mut object) = (&(0..0), PyBytes::new(py, b""));
        let objects = self.spans.iter().enumerate().map(|(index, span)| {
            if span != last {
                (last, object) = (span, PyBytes::new(py, self.value(index)));
            }
            object.clone()
        });
        PyList::new(py, objects)
    }
}

/// Holds on to a column, or to any iterable's bytes, so that they can be read without the GIL.
pub enum Pieces {
    Column(Py<Column>),
    Objects(Vec<Py<PyBytes>>),
}

impl Pieces {
    pub fn of(iterable: &Bound<PyAny>) -> PyResult<Self> {
        if let Ok(column) = iterable.cast::<Column>() {
            return Ok(Self::Column(column.clone().unbind()));
        }
        let as_bytes = |piece: Bound<PyAny>| match piece.cast_into::<PyBytes>() {
            Ok(bytes) => Ok(bytes.unbind()),
            Err(other) => {
                let buffer = PyMemoryView::from(&other.into_inner())?;
                Ok(buffer.call_method0("tobytes")?.cast_into::<PyBytes>()?.unbind())
            }
        };
        let objects = iterable.try_iter()?.map(|piece| as_bytes(piece?));
        objects.collect::<PyResult<_>>().map(Self::Objects)
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Column(column) => column.get().spans.len(),
            Self::Objects(objects) => objects.len(),
        }
    }

    pub fn get(&self, py: Python, index: usize) -> &[u8] {
        match self {
            Self::Column(column) => column.get().value(index),
            Self::Objects(objects) => objects[index].as_bytes(py),
        }
    }

    pub fn slices(&self, py: Python) -> Vec<&[u8]> {
        (0..self.count()).map(|index| self.get(py, index)).collect()
    }
}
