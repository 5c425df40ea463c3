use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::require;
use super::table::ResultSet;
use crate::id::Id;
use crate::respond::json::Json;
use crate::respond::payload::Payload;
use crate::respond::{self, Head, Lack};
use crate::table::result_set::Rows;

type Bytes<'py> = Bound<'py, PyBytes>;

/// The first byte of what a reply lacks, and the first column of the rows that bring it.
const ROW: &[u8] = b"t";
const PAYLOAD: &[u8] = b"p";
const LARGE: &[u8] = b"l";

#[pyclass(module = "ctmap._native")]
pub struct Prover(respond::Prover);

#[pymethods]
impl Prover {
    #[new]
    fn new(cache_size: usize) -> Self {
        Self(respond::Prover::new(cache_size))
    }

    fn add(&mut self, result: &mut ResultSet) -> PyResult<()> {
        for (kind, id, payload) in stored(&result.0.take())? {
            match kind {
                ROW => self.0.add_row(id, payload.certs),
                PAYLOAD => self.0.add_payload(payload),
                LARGE => self.0.mark_large(id),
                _ => require(false, "a row of an unknown kind")?,
            }
        }
        Ok(())
    }

    fn reply<'py>(
        &mut self,
        py: Python<'py>,
        root: Option<&[u8]>,
        signature: &[u8],
        names: Vec<Bytes<'py>>,
        looks_ahead: bool,
    ) -> PyResult<(Option<Bytes<'py>>, Bound<'py, PyTuple>)> {
        let head = Head { root: root.map(Id::try_from).transpose()?, signature };
        let names: Vec<_> = names.iter().map(|name| name.as_bytes()).collect();
        let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
        match self.0.reply(&head, &names, looks_ahead) {
            Ok((json, gaps)) => {
                let gaps =
                    gaps.iter().map(|gap| (gap.offset, bytes(&gap.domain), bytes(&gap.value)));
                Ok((Some(bytes(&json.0)), PyTuple::new(py, gaps)?))
            }
            Err(lacks) => {
                let tagged = lacks.iter().map(|lack| match lack {
                    Lack::Row(node) => bytes(&[ROW, node].concat()),
                    Lack::PayloadOf(domain) => bytes(&[PAYLOAD, domain].concat()),
                });
                Ok((None, PyTuple::new(py, tagged)?))
            }
        }
    }
}

#[pyfunction]
pub fn payload_fields<'py>(
    py: Python<'py>,
    result: &mut ResultSet,
    value: &[u8],
) -> PyResult<Option<Bytes<'py>>> {
    let (rows, value) = (result.0.take(), Id::try_from(value)?);
    let fields = py.detach(move || -> PyResult<_> {
        let right = stored(&rows)?.find(|(.., payload)| payload.value() == Some(value));
        Ok(right.map(|(.., payload)| {
            let size = (payload.certs.len() + payload.policies.len()) * 4 / 3 + 512;
            let mut json = Json(Vec::with_capacity(size));
            payload.write(&mut json);
            json
        }))
    })?;
    Ok(fields.map(|json| PyBytes::new(py, &json.0)))
}

/// Each row's kind, its id and its two other columns, in which NULL counts as empty.
fn stored(rows: &Rows) -> PyResult<impl Iterator<Item = (&[u8], Id, Payload<'_>)>> {
    require(rows.spans.len() == 4, "the rows need four columns")?;
    Ok((0..rows.spans[0].len()).filter_map(|row| {
        let [kind, id, certs, policies] =
            std::array::from_fn(|at| &rows.data[rows.spans[at][row].clone().unwrap_or_default()]);
        Some((kind, id.try_into().ok()?, Payload { certs, policies }))
    }))
}
