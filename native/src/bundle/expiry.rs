//! A certificate's NotAfter, as Unix seconds.

const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
// Of the years 1 to 9999.
const FIRST_SECOND: i64 = -62_135_596_800;
const LAST_SECOND: i64 = 253_402_300_799;

pub fn read_time(tag: u8, mut text: &[u8]) -> Option<i64> {
    let text = &mut text;
    let year = match (tag, take_pair(text, 99)?) {
        (UTC_TIME, year @ 50..) => 1900 + year,
        (UTC_TIME, year) => 2000 + year,
        (GENERALIZED_TIME, century) => century * 100 + take_pair(text, 99)?,
        _ => return None,
    };
    let midnight = midnight(year, take_pair(text, 12)?, take_pair(text, 31)?)?;
    let local = midnight + take_clock(text)? + take_seconds(text)?;
    let offset = match text.split_off_first() {
        None | Some(b'Z') => 0,
        Some(b'+') => take_clock(text)?,
        Some(b'-') => -take_clock(text)?,
        Some(_) => return None,
    };
    text.is_empty().then(|| (local - offset).clamp(FIRST_SECOND, LAST_SECOND))
}

fn take_pair(text: &mut &[u8], most: i64) -> Option<i64> {
    let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = text.split_off(..2)? else {
        return None;
    };
    Some(i64::from((tens - b'0') * 10 + (ones - b'0'))).filter(|&number| number <= most)
}

fn take_clock(text: &mut &[u8]) -> Option<i64> {
    Some(take_pair(text, 23)? * 3600 + take_pair(text, 59)? * 60)
}

/// They can be missing, and a fraction is dropped.
fn take_seconds(text: &mut &[u8]) -> Option<i64> {
    if !text.first().is_some_and(u8::is_ascii_digit) {
        return Some(0);
    }
    let seconds = take_pair(text, 60)?.min(59);
    if let [b'.' | b',', fraction @ ..] = *text {
        let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits == 0 {
            return None;
        }
        *text = &fraction[digits..];
    }
    Some(seconds)
}

fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let lengths = [31, 28 + i64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let month = usize::try_from(month - 1).ok()?;
    if year == 0 || !(1..=lengths[month]).contains(&day) {
        return None;
    }
    let past = year - 1;
    let before_year = past * 365 + past / 4 - past / 100 + past / 400;
    let days = before_year + lengths[..month].iter().sum::<i64>() + day - 1;
    Some(FIRST_SECOND + days * 86_400)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calendar_runs_from_year_1_to_9999() {
        assert_eq!(read_time(GENERALIZED_TIME, b"00010101000000+0100"), Some(FIRST_SECOND));
        assert_eq!(read_time(UTC_TIME, b"7001010000"), Some(0));
        assert_eq!(read_time(GENERALIZED_TIME, b"99991231235958Z"), Some(LAST_SECOND - 1));
        assert_eq!(read_time(GENERALIZED_TIME, b"21000229000000Z"), None);
    }
}
