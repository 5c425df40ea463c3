//! Entries as the rows of a bundle.

use std::io::Write;

use base64_simd::STANDARD;

use crate::bundle::certificate::{Certificate, not_before};

/// Of one name and of all, so that a row stays within the readers' limits.
const LONGEST_NAME: usize = 1024;
const LONGEST_NAMES: usize = 1 << 20;

/// The hex hash of no text.
const NO_CHAIN: &[u8] = b"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

pub struct Row<'a> {
    der: &'a [u8],
    chain_hash: &'a [u8],
    /// Base64, joined by ";".
    chain: &'a [u8],
    /// It stands in place of the names.
    fault: &'a str,
}

impl<'a> Row<'a> {
    /// `chain` begins with the chain's hash and its text.
    pub fn of(der: &'a [u8], chain: &[&'a [u8]]) -> Self {
        Self { der, chain_hash: chain[0], chain: chain[1], fault: "" }
    }

    /// It has no certificate, so that readers reject it. `fault` is plain words.
    pub fn rejected(fault: &'a str) -> Self {
        Self { der: b"", chain_hash: NO_CHAIN, chain: b"", fault }
    }

    pub fn usual_size(&self) -> usize {
        2 * self.der.len() + self.chain.len()
    }

    pub fn write(&self, text: &mut Vec<u8>, url: &str, index: u64) {
        let certificate = Certificate::read(self.der).ok();
        let _ = write!(text, "{url},{index},"); // a Vec takes all
        text.extend_from_slice(self.chain_hash);
        text.push(b',');
        STANDARD.encode_append(self.der, text);
        text.push(b',');
        text.extend_from_slice(self.chain);
        text.push(b',');
        let start = text.len();
        text.extend_from_slice(self.fault.as_bytes());
        if let Some(certificate) = &certificate {
            write_names(text, certificate);
        }
        text.truncate(start + LONGEST_NAMES);
        let expiry = certificate.map_or(0, |certificate| certificate.expiry);
        let _ = writeln!(text, ",{}.0,{expiry}.0", not_before(self.der).unwrap_or(0));
    }
}

fn write_names(text: &mut Vec<u8>, certificate: &Certificate) {
    for (number, name) in certificate.names().0.iter().enumerate() {
        text.extend((number > 0).then_some(b' '));
        for &byte in name.iter().take(LONGEST_NAME) {
            if byte.is_ascii_graphic() && !b",\"\\".contains(&byte) {
                text.push(byte);
            } else {
                let _ = write!(text, "%{byte:02X}");
            }
        }
    }
}
