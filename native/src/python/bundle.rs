use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use super::run::Batch;
use super::{Array, List, Pieces, require, split};
use crate::bundle::UnreadableBundle;
use crate::bundle::certificate::Certificate;
use crate::bundle::file::BundleFile;
use crate::bundle::names::add_looked_up;
use crate::bundle::reading::{
    self, CERTIFICATE_WIDTH, Counts, Finding, LINK_WIDTH, Limits, Records,
};
use crate::bundle::watching::{self, Lookout, SIGHTING_WIDTH};

#[pyclass(module = "ctmap._native", frozen)]
pub struct Watchlist(Arc<watching::Watchlist>);

#[pymethods]
impl Watchlist {
    #[new]
    fn new(domains: &Bound<PyAny>) -> PyResult<Self> {
        let pieces = Pieces::of(domains)?;
        Ok(Self(Arc::new(watching::Watchlist::new(&pieces.slices(domains.py())))))
    }
}

#[pyclass(module = "ctmap._native")]
pub struct Chains(reading::Chains);

#[pymethods]
impl Chains {
    #[new]
    fn new() -> Self {
        Self(reading::Chains::default())
    }
}

#[pyclass(module = "ctmap._native")]
pub struct Reading {
    reading: reading::Reading<BundleFile>,
    limits: Py<PyAny>,
}

#[pymethods]
impl Reading {
    #[new]
    #[pyo3(signature = (path, packed, as_of, limits, link_looked_up = false))]
    fn new(
        path: PathBuf,
        packed: bool,
        as_of: i64,
        limits: Bound<PyAny>,
        link_looked_up: bool,
    ) -> PyResult<Self> {
        let file = limits.py().detach(|| BundleFile::open(&path, packed));
        let file = file.map_err(|error| exception(error, &limits))?;
        let mut reading = reading::Reading::new(file, !packed, as_of, limits.extract::<Limits>()?);
        reading.tally.link_looked_up = link_looked_up;
        Ok(Self { reading, limits: limits.unbind() })
    }

    fn step(
        &mut self,
        py: Python,
        certificates: &mut Batch,
        issuers: &mut Batch,
        links: &mut Batch,
        chains: &mut Chains,
        size: usize,
    ) -> PyResult<bool> {
        let (certificates, issuers, links) = (&mut certificates.0, &mut issuers.0, &mut links.0);
        let widths = [certificates.width(), issuers.width(), links.width()];
        require(widths == [CERTIFICATE_WIDTH, CERTIFICATE_WIDTH, LINK_WIDTH], "other records")?;
        let mut records = Records { certificates, issuers, links, chains: &mut chains.0 };
        let outcome = py.detach(|| self.reading.step(&mut records, size));
        outcome.map_err(|error| exception(error, self.limits.bind(py)))
    }

    fn look_for(&mut self, watchlist: &Watchlist, log: u32) {
        self.reading.tally.lookout = Some(Lookout::new(watchlist.0.clone(), log));
    }

    fn move_sightings(&mut self, batch: &mut Batch) -> PyResult<()> {
        require(batch.0.width() == SIGHTING_WIDTH, "other records")?;
        if let Some(lookout) = &mut self.reading.tally.lookout {
            lookout.move_to(&mut batch.0);
        }
        Ok(())
    }

    fn position(&self) -> u64 {
        self.reading.file.position()
    }

    fn checksum(&self) -> String {
        self.reading.file.checksum()
    }

    fn counts(&self) -> Counts {
        self.reading.tally.counts.clone()
    }

    fn unfindable(&self) -> u64 {
        self.reading.tally.unfindable
    }

    fn covered(&mut self) -> Vec<(u64, u64)> {
        self.reading.tally.covered()
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.reading.tally.findings)
    }
}

/// Python words the reasons that both readers give.
fn exception(error: UnreadableBundle, limits: &Bound<PyAny>) -> PyErr {
    let made = limits.py().import("ctmap.bundle_file").and_then(|module| match error {
        UnreadableBundle::File(reason) => module.call_method1("UnreadableBundle", (reason,)),
        UnreadableBundle::NoRows(start) => module.call_method1("without_rows", (start,)),
        UnreadableBundle::Limit(name) => limits.call_method1("passed", (name,)),
    });
    made.map_or_else(|failure| failure, PyErr::from_value)
}

type Reasons = BTreeMap<usize, &'static str>;

/// The parts of `ctmap.certificate.Fields`, in order.
#[pyfunction]
#[pyo3(signature = (ders, as_of, link_looked_up = false))]
pub fn read_fields<'py>(
    ders: &Bound<'py, PyAny>,
    as_of: i64,
    link_looked_up: bool,
) -> PyResult<(Array<'py>, Array<'py>, List<'py>, Array<'py>, Reasons, Reasons)> {
    let (py, ders) = (ders.py(), Pieces::of(ders)?);
    let ders = ders.slices(py);
    let (mut expiries, mut live, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    let (mut joined_names, mut sizes) = (Vec::new(), Vec::new());
    let (mut faults, mut warnings) = (Reasons::new(), Reasons::new());
    py.detach(|| {
        for (number, der) in ders.iter().enumerate() {
            let read = Certificate::read(der);
            expiries.extend(read.as_ref().map_or(0, |read| read.expiry).to_ne_bytes());
            match read {
                Err(reason) => _ = faults.insert(number, reason),
                Ok(read) if read.expiry < as_of => {}
                Ok(read) => {
                    let (mut names, warning) = read.names();
                    if link_looked_up {
                        add_looked_up(&mut names);
                    }
                    live.extend(number.to_ne_bytes());
                    warnings.extend(warning.map(|reason| (number, reason)));
                    for name in names {
                        owners.extend(number.to_ne_bytes());
                        sizes.push(name.len());
                        joined_names.extend_from_slice(&name);
                    }
                }
            }
        }
    });
    let [expiries, live, owners] = [expiries, live, owners].map(|each| PyByteArray::new(py, &each));
    Ok((expiries, live, split(py, &joined_names, &sizes)?, owners, faults, warnings))
}
