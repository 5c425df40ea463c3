//! The usual way in which a precertificate belongs to its entry. `ctlog.binding` knows the others.

use crate::bundle::certificate::{EXTENSIONS, SEQUENCE};
use crate::bundle::der::{first, take};

const POISON_ID: &[u8] = b"\x06\x0a\x2b\x06\x01\x04\x01\xd6\x79\x02\x04\x03";
const LEAST_FIELDS: usize = 7;

/// Whether the precertificate's TBS is the logged one with a poison among its extensions.
pub fn is_plainly_bound(precertificate: &[u8], logged: &[u8]) -> bool {
    let compare = || {
        let whole = first(precertificate).ok().filter(|whole| whole.tag == SEQUENCE)?;
        let ((fields, mut given), (signed, mut wanted)) = (parts(whole.content)?, parts(logged)?);
        let mut poisons = 0;
        while !given.is_empty() {
            let before = given;
            if take(&mut given).ok()?.content.starts_with(POISON_ID) {
                poisons += 1;
            } else {
                wanted = wanted.strip_prefix(&before[..before.len() - given.len()])?;
            }
        }
        Some(fields == signed && poisons == 1 && wanted.is_empty())
    };
    compare().unwrap_or(false)
}

/// A TBS's fields before its extensions, and those extensions.
fn parts(tbs: &[u8]) -> Option<(&[u8], &[u8])> {
    let all = first(tbs).ok().filter(|tbs| tbs.tag == SEQUENCE)?.content;
    let (mut rest, mut count) = (all, 0);
    loop {
        let fields = &all[..all.len() - rest.len()];
        let mut field = take(&mut rest).ok()?;
        if rest.is_empty() {
            let list = take(&mut field.content).ok()?;
            let is_usual = (field.tag, list.tag) == (EXTENSIONS, SEQUENCE) && count >= LEAST_FIELDS;
            return (is_usual && field.content.is_empty()).then_some((fields, list.content));
        }
        count += 1;
    }
}
