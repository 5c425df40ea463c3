//! Replies to `/getproof`, from cached rows. Each row lies under its own hash, so none goes stale.
//!
//! This module reads nothing. It says which rows a reply lacks, and the caller brings them.

mod cache;
pub mod json;
pub mod payload;

use crate::id::{Id, NO_ID, digest};
use crate::tree::prove::{Proof, or_empty};
use cache::{Cache, Key};
use json::Json;
use payload::Payload;

/// A root with its signature. An empty map has no root.
pub struct Head<'a> {
    pub root: Option<Id>,
    pub signature: &'a [u8],
}

pub enum Lack {
    Row(Id),
    PayloadOf(Id),
}

/// A place in a reply where the fields of a large payload belong.
pub struct Gap {
    pub offset: usize,
    pub domain: Id,
    pub value: Id,
}

pub struct Prover(Cache);

impl Prover {
    pub fn new(cache_size: usize) -> Self {
        Self(Cache::new(cache_size))
    }

    /// A row is checked whenever a proof uses it. A damaged one counts as lacking.
    pub fn add_row(&mut self, node: Id, row: &[u8]) {
        self.0.put(Key::Row(node), row.into());
    }

    pub fn add_payload(&mut self, payload: Payload) {
        if let Some(value) = payload.value() {
            self.0.put(Key::Payload(value), payload.pack());
        }
    }

    pub fn mark_large(&mut self, domain: Id) {
        self.0.put(Key::Large(domain), Box::default());
    }

    /// The names must need no escaping in JSON.
    pub fn reply(
        &mut self,
        head: &Head,
        names: &[&[u8]],
        looks_ahead: bool,
    ) -> Result<(Json, Vec<Gap>), Vec<Lack>> {
        let (mut proofs, mut lacks) = (Vec::with_capacity(names.len()), Vec::new());
        for name in names {
            let domain = digest(name);
            match self.prove(head.root, &domain) {
                Ok(proof) => proofs.push((name, domain, proof)),
                Err(lack) => {
                    // Most names are present, so their payloads can come with their last rows.
                    if looks_ahead && matches!(lack, Lack::Row(_)) && !self.is_large(&domain) {
                        lacks.push(Lack::PayloadOf(domain));
                    }
                    lacks.push(lack);
                }
            }
        }
        if !lacks.is_empty() {
            return Err(lacks);
        }
        let (mut json, mut gaps) = (Json(Vec::with_capacity(2560 * names.len())), Vec::new());
        for (place, (name, domain, proof)) in proofs.into_iter().enumerate() {
            let value = own_value(&proof, &domain);
            json.text(if place == 0 { "[" } else { "," });
            json.text("{\"DomainEntry\":{\"DomainName\":\"").text(name);
            json.text("\",\"DomainID\":").numbers(&domain);
            json.text(",\"DomainValue\":").numbers(&value.unwrap_or(NO_ID));
            match value.map(|value| (value, self.0.get(&Key::Payload(value)))) {
                None => Payload::default().write(&mut json),
                Some((_, Some(packed))) => Payload::unpack(packed).write(&mut json),
                Some((value, None)) => gaps.push(Gap { offset: json.0.len(), domain, value }),
            }
            write_proof(&mut json, head, &proof, value.is_some());
        }
        json.text("]\n");
        Ok((json, gaps))
    }

    fn is_large(&mut self, domain: &Id) -> bool {
        self.0.get(&Key::Large(*domain)).is_some()
    }

    fn prove(&mut self, root: Option<Id>, domain: &Id) -> Result<Proof, Lack> {
        let (mut proof, mut next) = (Proof::default(), root);
        proof.siblings.reserve(40);
        while let Some(node) = next {
            let row = self.0.get(&Key::Row(node));
            next = row.and_then(|row| proof.descend(domain, &node, row)).ok_or(Lack::Row(node))?;
        }
        if let Some(value) = own_value(&proof, domain)
            && self.0.get(&Key::Payload(value)).is_none()
            && !self.is_large(domain)
        {
            return Err(Lack::PayloadOf(*domain));
        }
        Ok(proof)
    }
}

fn own_value(proof: &Proof, domain: &Id) -> Option<Id> {
    proof.leaf.filter(|(key, _)| key == domain).map(|(_, value)| value)
}

fn write_proof(json: &mut Json, head: &Head, proof: &Proof, is_present: bool) {
    json.text("},\"PoI\":{\"ProofType\":").text(if is_present { "1" } else { "0" });
    json.text(",\"Proof\":[");
    for (place, sibling) in proof.siblings.iter().rev().enumerate() {
        json.text(if place == 0 { "" } else { "," }).base64(Some(or_empty(sibling)));
    }
    let leaf = proof.leaf.as_ref();
    json.text("],\"Root\":").base64(head.root.as_ref().map(|root| &root[..]));
    json.text(",\"ProofKey\":").base64(leaf.filter(|_| !is_present).map(|(key, _)| &key[..]));
    json.text(",\"ProofValue\":").base64(leaf.map(|(_, value)| &value[..]));
    json.text("},\"TreeHeadSig\":").base64(Some(head.signature)).text("}");
}
