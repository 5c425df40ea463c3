//! What a bundle gives: records for the map, counts and findings.

use std::borrow::Cow;
use std::io::Read;

use foldhash::HashMap;

use super::UnreadableBundle;
use super::certificate::Certificate;
use super::lines::Lines;
use super::names::{add_looked_up, is_findable};
use super::rows::{Row, Rows};
use super::watching::Lookout;
use crate::id::{ID_SIZE, Id, NO_ID, digest};
use crate::run::{Batch, FIELDS_START};

const MOST_RANGES: usize = 1000;
const START_SIZE: usize = 64;
const CHAIN_MEMORY: usize = 32 << 20;
const NO_CHAIN: &str = "no chain: the row has seven columns, as upstream Axeman writes them";

type Outcome<T = ()> = Result<T, UnreadableBundle>;

#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Limits {
    pub rows: u64,
    pub text: u64,
    pub text_per_row: u64,
    pub rejected: u64,
    pub warnings: u64,
    pub chain: u64,
    pub names: u64,
}

/// The line, the log index, whether the row is rejected, and the reason.
pub type Finding = (u64, Option<String>, bool, Cow<'static, str>);

#[derive(Clone, Default)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct Counts {
    pub rows: u64,
    pub ingested: u64,
    pub expired: u64,
    pub rejected: u64,
    pub warnings: u64,
    /// Of the certificates that go into the map, chain members too.
    pub earliest_expiry: Option<i64>,
}

/// Records in order of appearance, as `ctmap.parse` lays them out.
pub struct Records<'a> {
    pub certificates: &'a mut Batch,
    pub issuers: &'a mut Batch,
    pub links: &'a mut Batch,
    pub chains: &'a mut Chains,
}

pub const CERTIFICATE_WIDTH: usize = FIELDS_START + ID_SIZE + size_of::<i64>();
pub const LINK_WIDTH: usize = FIELDS_START + 2 * ID_SIZE;

/// The chains whose members are among the records, by their text. Only a first appearance counts.
#[derive(Default)]
pub struct Chains {
    known: HashMap<Box<[u8]>, Chain>,
    memory: usize,
}

#[derive(Clone)]
struct Chain {
    first: Id,
    earliest_expiry: Option<i64>,
    warning: Option<Cow<'static, str>>,
}

impl Records<'_> {
    fn size(&self) -> usize {
        self.certificates.size() + self.issuers.size() + self.links.size()
    }
}

pub struct Reading<File> {
    pub file: File,
    pub tally: Tally,
    lines: Lines,
    rows: Rows,
    growing: bool,
    text_size: u64,
    text_start: Vec<u8>,
}

impl<File: Read> Reading<File> {
    pub fn new(file: File, growing: bool, as_of: i64, limits: Limits) -> Self {
        let tally = Tally { as_of, limits, ..Default::default() };
        let (lines, rows) = (Lines::default(), Rows::new(growing));
        Self { file, tally, lines, rows, growing, text_size: 0, text_start: Vec::new() }
    }

    /// Reads or gathers about `size` bytes, and tells whether more is to come.
    ///
    /// After an error no row counts.
    pub fn step(&mut self, records: &mut Records, size: usize) -> Outcome<bool> {
        let outcome = self.read_on(records, size);
        let lacks_rows = match outcome {
            Ok(more) => !more && (self.tally.counts.rows > 0 || !self.growing),
            Err(ref error) => *error == UnreadableBundle::Limit("rejected"),
        };
        if lacks_rows && !self.tally.has_row {
            return Err(UnreadableBundle::NoRows(self.text_start.clone()));
        }
        outcome
    }

    fn read_on(&mut self, records: &mut Records, step: usize) -> Outcome<bool> {
        let (most_text, most_records) = (self.text_size + step as u64, records.size() + step);
        while self.text_size < most_text && records.size() < most_records {
            let Tally { limits, counts, .. } = &self.tally;
            let line = self.lines.next(|buffer| {
                let size = self.file.read(buffer)?;
                self.text_start.extend(&buffer[..size.min(START_SIZE - self.text_start.len())]);
                self.text_size += size as u64;
                check("text", self.text_size, limits.text + limits.text_per_row * counts.rows)?;
                Outcome::Ok(size)
            })?;
            let Some(line) = line else {
                self.rows.finish(|row| self.tally.take(row, records))?;
                return Ok(false);
            };
            self.rows.add(&line, |row| self.tally.take(row, records))?;
        }
        Ok(true)
    }
}

#[derive(Default)]
pub struct Tally {
    /// A leaf is also linked to the names that the map server looks up for its own.
    pub link_looked_up: bool,
    pub counts: Counts,
    /// The ingested rows whose leaf no query for its names finds.
    pub unfindable: u64,
    pub findings: Vec<Finding>,
    pub lookout: Option<Lookout>,
    as_of: i64,
    limits: Limits,
    /// Inclusive ranges, in order of appearance.
    indexes: Vec<(u64, u64)>,
    has_row: bool,
    der: Vec<u8>,
}

impl Tally {
    /// The lowest ranges of the rows' log indexes.
    pub fn covered(&mut self) -> Vec<(u64, u64)> {
        self.indexes.sort_unstable();
        self.indexes.dedup_by(|next, range| absorb(range, *next));
        self.indexes.iter().copied().take(MOST_RANGES).collect()
    }

    fn take(&mut self, row: Row<&[u8]>, records: &mut Records) -> Outcome {
        count("rows", &mut self.counts.rows, self.limits.rows)?;
        self.cover(row.log_index);
        let mut der = std::mem::take(&mut self.der);
        match row.fault.map_or_else(|| Certificate::decode(row.leaf, &mut der), Err) {
            Err(reason) => {
                count("rejected", &mut self.counts.rejected, self.limits.rejected)?;
                self.note(row, true, reason.into());
            }
            Ok(leaf) if leaf.expiry < self.as_of => self.counts.expired += 1,
            Ok(leaf) => self.ingest(row, &leaf, records)?,
        }
        self.der = der;
        Ok(())
    }

    fn cover(&mut self, digits: &[u8]) {
        self.has_row |= !digits.is_empty();
        let Some(index) = str::from_utf8(digits).ok().and_then(|text| text.parse().ok()) else {
            return;
        };
        let range = (index, index);
        if index < 1 << 63 && !self.indexes.last_mut().is_some_and(|last| absorb(last, range)) {
            self.indexes.push(range);
        }
    }

    fn ingest(&mut self, row: Row<&[u8]>, leaf: &Certificate, records: &mut Records) -> Outcome {
        let (mut names, warning) = leaf.names();
        check("names", names.len() as u64, self.limits.names)?;
        self.warn(row, warning.map(Cow::from))?;
        let id = digest(leaf.der);
        let (chain, members) = records.chains.read(row.chain, self.limits.chain)?;
        let lacks_chain = row.has_seven_columns && chain.first == NO_ID;
        self.warn(row, if lacks_chain { Some(NO_CHAIN.into()) } else { chain.warning })?;
        records.certificates.push(&id, &[&chain.first, &leaf.expiry.to_le_bytes()], leaf.der);
        for (place, member) in members.iter().enumerate() {
            let parent = members.get(place + 1).map_or(&NO_ID, |next| &next.id);
            for batch in [&mut *records.certificates, &mut *records.issuers] {
                batch.push(&member.id, &[parent, &member.expiry.to_le_bytes()], &member.der);
            }
        }
        if let Some(lookout) = &mut self.lookout {
            lookout.see(leaf, &names, row.log_index);
        }
        if self.link_looked_up {
            add_looked_up(&mut names);
        }
        self.unfindable += u64::from(!is_findable(&names));
        for name in names {
            records.links.push(&digest(&name), &[&id, &chain.first], &name);
        }
        let expiries = [self.counts.earliest_expiry, Some(leaf.expiry), chain.earliest_expiry];
        self.counts.earliest_expiry = expiries.into_iter().flatten().min();
        self.counts.ingested += 1;
        Ok(())
    }

    fn warn(&mut self, row: Row<&[u8]>, warning: Option<Cow<'static, str>>) -> Outcome {
        if let Some(reason) = warning {
            count("warnings", &mut self.counts.warnings, self.limits.warnings)?;
            self.note(row, false, reason);
        }
        Ok(())
    }

    fn note(&mut self, row: Row<&[u8]>, rejected: bool, reason: Cow<'static, str>) {
        let index: String = row.log_index.iter().take(40).map(|&digit| char::from(digit)).collect();
        self.findings.push((row.line, (!index.is_empty()).then_some(index), rejected, reason));
    }
}

struct Member {
    id: Id,
    expiry: i64,
    der: Vec<u8>,
}

impl Chains {
    /// Gives the members only the first time.
    fn read(&mut self, text: &[u8], most: u64) -> Outcome<(Chain, Vec<Member>)> {
        if let Some(chain) = self.known.get(text) {
            return Ok((chain.clone(), Vec::new()));
        }
        let (mut members, mut warning) = (Vec::new(), None);
        for (number, member) in (1..).zip(text.split(|&byte| byte == b';')) {
            let mut der = Vec::new();
            match Certificate::decode(member, &mut der).map(|read| read.expiry) {
                Ok(expiry) => members.push(Member { id: digest(&der), expiry, der }),
                Err(_) if text.is_empty() => break,
                Err(reason) => {
                    warning = Some(format!("chain ends before member {number}: {reason}").into());
                    break;
                }
            }
            check("chain", number, most)?;
        }
        if self.memory > CHAIN_MEMORY {
            *self = Self::default();
        }
        let first = members.first().map_or(NO_ID, |first| first.id);
        let earliest_expiry = members.iter().map(|member| member.expiry).min();
        let chain = Chain { first, earliest_expiry, warning };
        self.memory += text.len() + 4 * size_of::<Chain>();
        self.known.insert(text.into(), chain.clone());
        Ok((chain, members))
    }
}

/// Extends `range` by `next`, if that starts within it or right after it.
fn absorb(range: &mut (u64, u64), next: (u64, u64)) -> bool {
    let joins = (range.0..=range.1 + 1).contains(&next.0);
    if joins {
        range.1 = range.1.max(next.1);
    }
    joins
}

fn count(limit: &'static str, counter: &mut u64, most: u64) -> Outcome {
    *counter += 1;
    check(limit, *counter, most)
}

fn check(limit: &'static str, value: u64, most: u64) -> Outcome {
    if value > most { Err(UnreadableBundle::Limit(limit)) } else { Ok(()) }
}
