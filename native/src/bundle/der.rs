//! Walking DER, as leniently as the format allows: non-minimal lengths are fine.

/// The reason that the operator sees.
pub type Unreadable = &'static str;

const TRUNCATED: Unreadable = "truncated structure";

pub struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
}

/// Takes the next element off the front.
pub fn take<'a>(rest: &mut &'a [u8]) -> Result<Element<'a>, Unreadable> {
    let tag = take_byte(rest)?;
    if tag & 0x1F == 0x1F {
        // A tag of several bytes.
        while take_byte(rest)? & 0x80 != 0 {}
    }
    let size = match take_byte(rest)? {
        0x80 => return Err("indefinite-length structure"),
        short @ ..0x80 => usize::from(short),
        long => take_bytes(rest, usize::from(long - 0x80))?
            .iter()
            .fold(0, |size: usize, &digit| size.saturating_mul(256) | usize::from(digit)),
    };
    let content = take_bytes(rest, size)?;
    Ok(Element { tag, content })
}

pub fn first(mut elements: &[u8]) -> Result<Element<'_>, Unreadable> {
    take(&mut elements)
}

fn take_byte(rest: &mut &[u8]) -> Result<u8, Unreadable> {
    rest.split_off_first().copied().ok_or(TRUNCATED)
}

fn take_bytes<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8], Unreadable> {
    rest.split_off(..count).ok_or(TRUNCATED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_may_have_leading_zeros() {
        let padded = [&[4, 0x80 + 20][..], &[0; 19], &[1, 7]].concat();
        assert_eq!(first(&padded).unwrap().content, [7]);
    }

    #[test]
    fn a_length_past_64_bits_does_not_wrap() {
        let huge = [4, 0x89, 1, 0, 0, 0, 0, 0, 0, 0, 1, 7];
        assert_eq!(first(&huge).err(), Some(TRUNCATED));
    }
}
