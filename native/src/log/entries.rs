//! The entries of one reply: a page of an RFC 6962 log, or a data tile of a static one.

use std::ops::Range;

use foldhash::HashMap;
use serde_core::Deserialize;
use serde_json::value::RawValue;

use super::merkle::leaf_hash;
use crate::bundle::certificate::decode_base64;
use crate::bundle::lines::BYTE_ORDER_MARK;
use crate::id::{ID_SIZE, Id};

/// A leaf begins with these, and then has its timestamp.
const LEAF_START: [u8; 2] = [0, 0];
const TIMESTAMP_SIZE: usize = 8;
/// As `extra_data`, this holds no chain.
const MALFORMED: &[u8] = b"\xff";

/// Its values stay text until they are needed, so a hostile page cannot grow far beyond its size.
type Object<'a> = HashMap<String, &'a RawValue>;

fn parsed<'a, T: Deserialize<'a>>(text: &&'a RawValue) -> Option<T> {
    serde_json::from_str(text.get()).ok()
}

pub enum Unusable {
    NotJson,
    Malformed(String),
    /// An entry, and the index that it names.
    OtherIndex(u64, u64),
}

#[derive(Default)]
pub struct Entry {
    /// The certificate, or the whole precertificate.
    pub der: Vec<u8>,
    /// Of a precertificate: the TBS and the hash of the issuer's key, as the log signed them.
    pub signed: Option<(Vec<u8>, Id)>,
    /// Its place in `Entries::chain_names`.
    pub chain: usize,
    /// Why the signed leaf holds no certificate.
    pub fault: Option<String>,
}

#[derive(Default)]
pub struct Entries {
    pub entries: Vec<Entry>,
    pub leaf_hashes: Vec<Id>,
    /// The distinct bytes by which entries name their chains.
    pub chain_names: Vec<Vec<u8>>,
    places: HashMap<Vec<u8>, usize>,
}

impl Entries {
    /// A reply to `get-entries`. It can be short, and what is past `most` is left out.
    pub fn of_page(body: &[u8], most: usize) -> Result<Self, Unusable> {
        let no_page = || Unusable::Malformed("the reply is no page of entries".into());
        let body = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
        let page: Object = serde_json::from_slice(body)
            .map_err(|error| if error.is_data() { no_page() } else { Unusable::NotJson })?;
        let items: Vec<&RawValue> = page.get("entries").and_then(parsed).ok_or_else(no_page)?;
        let (mut found, mut leaf, mut extra) = (Self::default(), Vec::new(), Vec::new());
        for item in items.iter().take(most) {
            let item: Object = parsed(item).ok_or_else(no_page)?;
            let text: String = item.get("leaf_input").and_then(parsed).ok_or_else(no_page)?;
            decode_base64(text.as_bytes(), &mut leaf).map_err(|_| no_page())?;
            // The log does not sign this field, so a fault in it costs only its own entry.
            let text: Option<Option<String>> = item.get("extra_data").map_or(Some(None), parsed);
            let is_read = text.is_some_and(|text| {
                decode_base64(text.unwrap_or_default().as_bytes(), &mut extra).is_ok()
            });
            let mut chain = if is_read { extra.as_slice() } else { MALFORMED };
            let entry = read_leaf(&leaf, &mut chain)
                .unwrap_or_else(|fault| Entry { fault: Some(fault), ..Entry::default() });
            found.push(entry, leaf_hash(&[&leaf]), chain);
        }
        Ok(found)
    }

    /// The tile's first entries, which have these indexes.
    pub fn of_tile(mut tile: &[u8], indexes: Range<u64>) -> Result<Self, Unusable> {
        let mut found = Self::default();
        for index in indexes {
            let (entry, timestamped, chain) = take_from_tile(&mut tile, index)?;
            found.push(entry, leaf_hash(&[&LEAF_START, timestamped]), chain);
        }
        Ok(found)
    }

    fn push(&mut self, entry: Entry, hash: Id, name: &[u8]) {
        let chain = self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.to_vec(), self.chain_names.len());
            self.chain_names.push(name.to_vec());
            self.chain_names.len() - 1
        });
        self.entries.push(Entry { chain, ..entry });
        self.leaf_hashes.push(hash);
    }
}

/// The bytes that the tree hashes at the last of these indexes, with which the tile begins.
pub fn leaf_in_tile(mut tile: &[u8], indexes: Range<u64>) -> Result<Vec<u8>, Unusable> {
    let mut last: &[u8] = &[];
    for index in indexes {
        last = take_from_tile(&mut tile, index)?.1;
    }
    Ok([&LEAF_START, last].concat())
}

/// A precertificate is taken off the front of `extra`, which leaves its chain.
fn read_leaf(leaf: &[u8], extra: &mut &[u8]) -> Result<Entry, String> {
    let Some(mut rest) = leaf.strip_prefix(&LEAF_START) else {
        let version = crate::id::hex(&leaf[..leaf.len().min(2)]);
        return Err(format!("it is of the unknown version {version}"));
    };
    let truncated = || "the log signed a truncated entry".to_string();
    let logged = take_logged(&mut rest).ok_or_else(truncated)?;
    let mut entry = logged.map_err(|kind| format!("it is of the unknown type {kind}"))?;
    take_number(&mut rest, 2).ok_or_else(truncated)?;
    if entry.signed.is_some() {
        entry.der = take_sized(extra, 3)
            .unwrap_or_else(|| {
                *extra = MALFORMED;
                &[]
            })
            .to_vec();
    }
    Ok(entry)
}

/// With its bytes that the tree hashes, and its chain's fingerprints.
fn take_from_tile<'a>(
    tile: &mut &'a [u8],
    index: u64,
) -> Result<(Entry, &'a [u8], &'a [u8]), Unusable> {
    let cut = || Unusable::Malformed(format!("the tile is cut or malformed at entry {index}"));
    let start = *tile;
    let mut entry = take_logged(tile).ok_or_else(cut)?.map_err(|kind| {
        Unusable::Malformed(format!("entry {index} has the unknown type {kind}, and no length"))
    })?;
    let mut extensions = take_sized(tile, 2).ok_or_else(cut)?;
    // A log that was converted from RFC 6962 has no extension for the index.
    while let (Some(kind), Some(mut value)) =
        (take_number(&mut extensions, 1), take_sized(&mut extensions, 2))
    {
        let size = value.len().min(8);
        if let Some(said) = take_number(&mut value, size).filter(|&said| kind == 0 && said != index)
        {
            return Err(Unusable::OtherIndex(index, said));
        }
    }
    let timestamped = &start[..start.len() - tile.len()];
    if entry.signed.is_some() {
        entry.der = take_sized(tile, 3).ok_or_else(cut)?.to_vec();
    }
    let chain = take_sized(tile, 2).filter(|chain| chain.len().is_multiple_of(ID_SIZE));
    Ok((entry, timestamped, chain.ok_or_else(cut)?))
}

/// An entry up to its extensions, or else its unknown type. `None` if it is cut short.
fn take_logged(rest: &mut &[u8]) -> Option<Result<Entry, u64>> {
    rest.split_off(..TIMESTAMP_SIZE)?;
    Some(match take_number(rest, 2)? {
        0 => Ok(Entry { der: take_sized(rest, 3)?.to_vec(), ..Entry::default() }),
        1 => {
            let key_hash = *rest.split_off(..ID_SIZE)?.first_chunk()?;
            Ok(Entry {
                signed: Some((take_sized(rest, 3)?.to_vec(), key_hash)),
                ..Entry::default()
            })
        }
        kind => Err(kind),
    })
}

fn take_number(rest: &mut &[u8], width: usize) -> Option<u64> {
    Some(rest.split_off(..width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn take_sized<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let size = take_number(rest, width)?;
    rest.split_off(..size as usize)
}
