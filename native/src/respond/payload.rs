//! A domain's payload: the ids of its certificates and of its policies.

use super::json::Json;
use crate::id::{ID_SIZE, Id, NO_ID, digest, words};

#[derive(Clone, Copy, Default)]
pub struct Payload<'a> {
    pub certs: &'a [u8],
    pub policies: &'a [u8],
}

impl<'a> Payload<'a> {
    /// The value of its leaf. A payload that ends within an id has none.
    pub fn value(&self) -> Option<Id> {
        let ((certs, []), (policies, [])) =
            (self.certs.as_chunks::<ID_SIZE>(), self.policies.as_chunks::<ID_SIZE>())
        else {
            return None;
        };
        if policies.is_empty() && certs.is_sorted() {
            return Some(digest(self.certs));
        }
        let mut ids = [certs, policies].concat();
        ids.sort_unstable_by_key(words);
        Some(digest(ids.as_flattened()))
    }

    pub fn pack(&self) -> Box<[u8]> {
        [&self.certs.len().to_ne_bytes(), self.certs, self.policies].concat().into()
    }

    pub fn unpack(packed: &'a [u8]) -> Self {
        let (size, ids) = packed.split_first_chunk().expect("`pack` wrote the size");
        let (certs, policies) = ids.split_at(usize::from_ne_bytes(*size));
        Self { certs, policies }
    }

    /// The last four fields of a `DomainEntry`.
    pub fn write(&self, json: &mut Json) {
        for (name, ids) in [("Cert", self.certs), ("Policy", self.policies)] {
            let ids = (!ids.is_empty()).then_some(ids);
            json.text(",\"").text(name).text("IDsID\":").numbers(&ids.map_or(NO_ID, digest));
            json.text(",\"").text(name).text("IDs\":").base64(ids);
        }
    }
}
