//! Finding the certificates of watched domains among a bundle's rows.

use std::sync::Arc;

use foldhash::HashMap;

use super::certificate::{Certificate, Names};
use super::der::{Unreadable, first, take};
use super::names::as_asked;
use crate::id::{Id, digest};
use crate::run::{Batch, FIELDS_START};

const VERSION: u8 = 0xA0;
const LONGEST_DOMAIN: usize = 255;
pub const SIGHTING_WIDTH: usize = FIELDS_START + 2 * size_of::<i64>() + 2 * size_of::<u32>();

/// Each watched domain's number, under the domain and under the wildcard that covers it.
pub struct Watchlist(HashMap<Box<[u8]>, u32>);

impl Watchlist {
    pub fn new(domains: &[&[u8]]) -> Self {
        let mut numbers: HashMap<Box<[u8]>, u32> = HashMap::default();
        for (number, &domain) in (0..).zip(domains) {
            numbers.insert(domain.into(), number);
            if let Some(dot) = memchr::memchr(b'.', domain) {
                numbers.entry([b"*", &domain[dot..]].concat().into()).or_insert(number);
            }
        }
        Self(numbers)
    }

    /// The nearest watched domain at or above the name, or one that a wildcard covers.
    fn domain_of(&self, name: &[u8]) -> Option<u32> {
        let name = as_asked(name);
        // Only a name's end can match, so a hostile name of a million dots costs no more.
        let end = &name[name.len().saturating_sub(LONGEST_DOMAIN + 1)..];
        let parents = memchr::memchr_iter(b'.', end).map(|dot| &end[dot + 1..]);
        std::iter::once(end).chain(parents).find_map(|domain| self.0.get(domain).copied())
    }
}

/// Gathers one bundle's sightings.
pub struct Lookout {
    watchlist: Arc<Watchlist>,
    /// The place of the bundle's log in its wave.
    log: u32,
    found: Vec<Sighting>,
}

struct Sighting {
    issuance: Id,
    expiry: i64,
    log_index: i64,
    domain: u32,
    der: Vec<u8>,
}

impl Lookout {
    pub fn new(watchlist: Arc<Watchlist>, log: u32) -> Self {
        Self { watchlist, log, found: Vec::new() }
    }

    pub fn see(&mut self, leaf: &Certificate, names: &Names, digits: &[u8]) {
        if let Some(domain) = names.iter().find_map(|name| self.watchlist.domain_of(name)) {
            let log_index = str::from_utf8(digits).ok().and_then(|text| text.parse().ok());
            self.found.push(Sighting {
                issuance: issuance(leaf.der, names).unwrap_or_else(|_| digest(leaf.der)),
                expiry: leaf.expiry,
                log_index: log_index.unwrap_or(i64::MAX),
                domain,
                der: leaf.der.to_vec(),
            });
        }
    }

    /// As records in the layout of `ctmap.parse.SIGHTING`.
    pub fn move_to(&mut self, batch: &mut Batch) {
        for each in self.found.drain(..) {
            let [expiry, log_index] = [each.expiry, each.log_index].map(i64::to_le_bytes);
            let [log, domain] = [self.log, each.domain].map(u32::to_le_bytes);
            batch.push(&each.issuance, &[&expiry, &log_index, &log, &domain], &each.der);
        }
    }
}

/// What a precertificate shares with its certificate: serial, validity, subject, key and names.
///
/// The issuer is left out, since a precertificate can be signed by a delegate of the CA.
fn issuance(der: &[u8], names: &Names) -> Result<Id, Unreadable> {
    let mut rest = first(first(der)?.content)?.content;
    let mut serial = take(&mut rest)?;
    if serial.tag == VERSION {
        serial = take(&mut rest)?;
    }
    take(&mut rest)?; // signature algorithm
    take(&mut rest)?; // issuer
    let fields = [serial, take(&mut rest)?, take(&mut rest)?, take(&mut rest)?];
    let mut joined = Vec::with_capacity(der.len());
    for part in fields.iter().map(|field| field.content).chain(names.iter().map(AsRef::as_ref)) {
        joined.extend((part.len() as u64).to_le_bytes());
        joined.extend(part);
    }
    Ok(digest(&joined))
}
