//! The few fields that the map needs from a certificate. All else is accepted as it is.

use std::borrow::Cow;

use base64_simd::STANDARD;

use super::der::{Element, Unreadable, first, take};
use super::expiry::read_time;

pub const SEQUENCE: u8 = 0x30;
const OBJECT_ID: u8 = 0x06;
const OCTET_STRING: u8 = 0x04;
const BMP_STRING: u8 = 0x1E;
const UNIVERSAL_STRING: u8 = 0x1C;
const VERSION: u8 = 0xA0;
pub const EXTENSIONS: u8 = 0xA3;
const DNS_NAME: u8 = 0x82;
const COMMON_NAME: &[u8] = b"\x55\x04\x03";
const ALTERNATIVE_NAMES: &[u8] = b"\x55\x1d\x11";

pub type Names<'a> = Vec<Cow<'a, [u8]>>;

pub struct Certificate<'a> {
    pub der: &'a [u8],
    pub expiry: i64,
    /// The signed part, from the subject on.
    rest: &'a [u8],
}

impl<'a> Certificate<'a> {
    /// From base64. The DER stays in `buffer`.
    pub fn decode(text: &[u8], buffer: &'a mut Vec<u8>) -> Result<Self, Unreadable> {
        if text.is_empty() {
            return Err("empty certificate");
        }
        decode_base64(text, buffer)?;
        Self::read(buffer)
    }

    pub fn read(der: &'a [u8]) -> Result<Self, Unreadable> {
        let mut rest = from_validity_on(der)?;
        let mut validity = take(&mut rest)?.content;
        take(&mut validity)?; // NotBefore
        let time = first(validity)?;
        let expiry = read_time(time.tag, time.content).ok_or("no valid NotAfter")?;
        Ok(Self { der, expiry, rest })
    }

    /// The distinct names that can be read, and a warning if some part could not.
    pub fn names(&self) -> (Names<'a>, Option<&'static str>) {
        let mut names = Vec::with_capacity(4);
        let warning =
            add_names(self.rest, &mut names).unwrap_or(Some("malformed subject, key or extension"));
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        names.dedup();
        (names, warning)
    }
}

pub fn not_before(der: &[u8]) -> Option<i64> {
    let time = first(first(from_validity_on(der).ok()?).ok()?.content).ok()?;
    read_time(time.tag, time.content)
}

/// The signed part's fields.
fn from_validity_on(der: &[u8]) -> Result<&[u8], Unreadable> {
    let whole = first(der)?;
    let signed = first(whole.content)?;
    if whole.tag != SEQUENCE {
        return Err("not a certificate");
    }
    if signed.tag != SEQUENCE {
        return Err("a bare TBSCertificate, or not a certificate");
    }
    let mut rest = signed.content;
    if take(&mut rest)?.tag == VERSION {
        take(&mut rest)?; // serial number
    }
    take(&mut rest)?; // signature algorithm
    take(&mut rest)?; // issuer
    Ok(rest)
}

/// The bytes take the place of the buffer's.
pub fn decode_base64(text: &[u8], buffer: &mut Vec<u8>) -> Result<(), Unreadable> {
    buffer.clear();
    STANDARD
        .decode_append(text, buffer)
        .or_else(|_| STANDARD.decode_append(without_spare_bits(text), buffer))
        .or(Err("not strict, padded base64"))
}

/// The last letter before the padding has bits that mean nothing. The crate wants them zero.
fn without_spare_bits(text: &[u8]) -> Vec<u8> {
    let (mut text, letters) = (text.to_vec(), STANDARD.charset());
    let (last, spare) = match text.as_mut_slice() {
        [.., last, b'=', b'='] => (last, 0b1111),
        [.., last, b'='] => (last, 0b11),
        _ => return text,
    };
    if let Some(value) = letters.iter().position(|letter| letter == last) {
        *last = letters[value & !spare];
    }
    text
}

fn add_names<'a>(
    mut rest: &'a [u8],
    names: &mut Names<'a>,
) -> Result<Option<&'static str>, Unreadable> {
    let (name, sound) = common_name(take(&mut rest)?.content);
    names.extend(name.map(as_utf8));
    let (mut warning, mut broken) = ((!sound).then_some("malformed subject"), None);
    while !rest.is_empty() {
        let field = take(&mut rest)?;
        if field.tag != EXTENSIONS {
            continue;
        }
        let mut extensions = first(field.content)?.content;
        while !extensions.is_empty() {
            match after_id(take(&mut extensions)?.content, ALTERNATIVE_NAMES) {
                Ok(Some(value)) if add_dns_names(value, names).is_err() => {
                    warning = Some("malformed alternative names");
                }
                Ok(_) => {}
                Err(reason) => broken = Some(reason),
            }
        }
    }
    broken.map_or(Ok(warning), Err)
}

/// The last one, and whether the whole subject could be read.
fn common_name(mut subject: &[u8]) -> (Option<Element<'_>>, bool) {
    let (mut last, mut sound) = (None, true);
    while !subject.is_empty() {
        // A part that cannot be measured ends the subject.
        let Ok(part) = take(&mut subject) else { return (last, false) };
        sound &= find_common_name(part.content, &mut last).is_ok();
    }
    (last, sound)
}

fn find_common_name<'a>(
    mut attributes: &'a [u8],
    last: &mut Option<Element<'a>>,
) -> Result<(), Unreadable> {
    while !attributes.is_empty() {
        if let Some(value) = after_id(take(&mut attributes)?.content, COMMON_NAME)? {
            *last = Some(first(value)?);
        }
    }
    Ok(())
}

/// What follows the first element, if that is this object id.
fn after_id<'a>(mut elements: &'a [u8], id: &[u8]) -> Result<Option<&'a [u8]>, Unreadable> {
    let found = take(&mut elements)?;
    Ok((found.tag == OBJECT_ID && found.content == id).then_some(elements))
}

fn add_dns_names<'a>(mut extension: &'a [u8], names: &mut Names<'a>) -> Result<(), Unreadable> {
    let mut listed = loop {
        // A `critical` flag can come first.
        let part = take(&mut extension)?;
        if part.tag == OCTET_STRING {
            break first(part.content)?.content;
        }
    };
    while !listed.is_empty() {
        let name = take(&mut listed)?;
        if name.tag == DNS_NAME {
            names.push(name.content.into());
        }
    }
    Ok(())
}

/// A wide string becomes UTF-8 if it decodes.
fn as_utf8(name: Element<'_>) -> Cow<'_, [u8]> {
    let text: Option<String> = match (name.tag, name.content.as_chunks(), name.content.as_chunks())
    {
        (BMP_STRING, (units, []), _) => {
            let units = units.iter().map(|&unit| u16::from_be_bytes(unit));
            char::decode_utf16(units).map(Result::ok).collect()
        }
        (UNIVERSAL_STRING, _, (units, [])) => {
            units.iter().map(|&unit| char::from_u32(u32::from_be_bytes(unit))).collect()
        }
        _ => None,
    };
    text.map_or(name.content.into(), |text| text.into_bytes().into())
}
