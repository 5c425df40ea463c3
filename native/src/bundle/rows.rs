//! Splitting a bundle's lines into rows. Columns are never escaped, and names can span lines.

use memchr::memchr;

use super::certificate::Certificate;
use super::lines::{Line, MAX_ROW};

#[derive(Clone, Copy)]
pub struct Row<Text> {
    pub line: u64,
    /// Digits, or nothing for text that belongs to no row.
    pub log_index: Text,
    /// Base64.
    pub leaf: Text,
    /// Base64, joined by ";".
    pub chain: Text,
    /// Why the row is rejected before its certificates are looked at.
    pub fault: Option<&'static str>,
    /// Upstream Axeman writes names where the chain should stand.
    pub has_seven_columns: bool,
}

impl<'a> Row<&'a [u8]> {
    fn faulty(line: u64, log_index: &'a [u8], fault: &'static str) -> Self {
        let fault = Some(fault);
        Row { line, log_index, leaf: b"", chain: b"", fault, has_seven_columns: false }
    }

    fn of_size(self, size: usize) -> Self {
        if size > MAX_ROW {
            return Row::faulty(self.line, self.log_index, "row is over 16 MiB");
        }
        self
    }
}

impl<Text: AsRef<[u8]>> Row<Text> {
    fn map<'a, Other>(&'a self, change: impl Fn(&'a [u8]) -> Other) -> Row<Other> {
        Row {
            line: self.line,
            log_index: change(self.log_index.as_ref()),
            leaf: change(self.leaf.as_ref()),
            chain: change(self.chain.as_ref()),
            fault: self.fault,
            has_seven_columns: self.has_seven_columns,
        }
    }
}

pub struct Rows {
    /// In a growing file, an unfinished last row is left for later.
    growing: bool,
    /// A row that has not ended yet, and its size so far.
    open: Option<(Row<Vec<u8>>, usize)>,
}

impl Rows {
    pub fn new(growing: bool) -> Self {
        Self { growing, open: None }
    }

    /// Hands `take` each row, sound or not, that is complete with this line.
    pub fn add<E>(
        &mut self,
        line: &Line,
        mut take: impl FnMut(Row<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(row) = row_in(line) {
            self.close(&mut take)?;
            if has_ended(line) {
                return take(row.of_size(line.length));
            }
            self.open = Some((row.map(<[u8]>::to_vec), line.length));
        } else if let Some((_, size)) = &mut self.open {
            *size += line.length;
            if has_ended(line) {
                self.close(take)?;
            }
        } else if line.number > 1 && !is_blank(line.text) && (line.has_end || !self.growing) {
            take(Row::faulty(line.number, b"", "text that belongs to no row"))?;
        }
        Ok(())
    }

    pub fn finish<E>(&mut self, take: impl FnOnce(Row<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        if self.growing { Ok(()) } else { self.close(take) }
    }

    fn close<E>(&mut self, take: impl FnOnce(Row<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        self.open.take().map_or(Ok(()), |(row, size)| take(row.map(|text| text).of_size(size)))
    }
}

/// The row that this line starts.
fn row_in<'a>(line: &Line<'a>) -> Option<Row<&'a [u8]>> {
    let mut rest = line.text.strip_prefix(b"\"").unwrap_or(line.text);
    let url = take_column(&mut rest)?;
    let log_index = unquoted(take_column(&mut rest)?);
    let has_scheme = url.starts_with(b"https://") || url.starts_with(b"http://");
    if !is_digits(log_index) || !(has_scheme || starts_with_host(url)) {
        return None;
    }
    let has_hash = take_column(&mut rest).is_some();
    let leaf = take_column(&mut rest);
    let is_certificate = |text| Certificate::decode(unquoted(text), &mut Vec::new()).is_ok();
    if !(has_scheme || has_hash && is_certificate(leaf.unwrap_or(rest))) {
        return None;
    }
    let (Some(leaf), Some(chain)) = (leaf, take_column(&mut rest)) else {
        return Some(Row::faulty(line.number, log_index, "fewer than six columns"));
    };
    Some(Row {
        line: line.number,
        log_index,
        leaf: unquoted(leaf),
        chain: unquoted(chain),
        fault: None,
        has_seven_columns: take_column(&mut rest).is_some_and(is_number) && is_number(rest),
    })
}

/// Takes a column that a comma follows.
fn take_column<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (column, after) = rest.split_at(memchr(b',', rest)?);
    *rest = &after[1..];
    Some(column)
}

fn starts_with_host(mut url: &[u8]) -> bool {
    let in_label = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    skip_all(&mut url, in_label)
        && skip_one(&mut url, b".")
        && skip_all(&mut url, |byte| in_label(byte) || byte == b'.')
        && matches!(url, [] | [b'"'] | [b':' | b'/', ..])
}

/// Whether the line ends in `,number,number`.
fn has_ended(line: &Line) -> bool {
    let mut columns = line.tail().rsplitn(3, |&byte| byte == b',');
    columns.by_ref().take(2).all(is_number) && columns.next().is_some()
}

fn is_number(mut text: &[u8]) -> bool {
    let text = &mut text;
    let skip_digits = |text: &mut &[u8]| skip_all(text, |byte| byte.is_ascii_digit());
    skip_one(text, b"\"");
    skip_one(text, b"-");
    let mut sound = skip_digits(text);
    if skip_one(text, b".") {
        skip_digits(text);
    }
    if skip_one(text, b"eE") {
        skip_one(text, b"+-");
        sound &= skip_digits(text);
    }
    sound && matches!(text, [] | [b'"'])
}

fn skip_one(text: &mut &[u8], choices: &[u8]) -> bool {
    text.first().is_some_and(|byte| choices.contains(byte)) && text.split_off_first().is_some()
}

/// Tells whether there was any such byte.
fn skip_all(text: &mut &[u8], wanted: impl Fn(u8) -> bool) -> bool {
    let count = text.iter().take_while(|&&byte| wanted(byte)).count();
    *text = &text[count..];
    count > 0
}

fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| b" \t\x0b\x0c".contains(byte))
}

fn unquoted(field: &[u8]) -> &[u8] {
    match field {
        [b'"', inside @ .., b'"'] => inside,
        _ => field,
    }
}
