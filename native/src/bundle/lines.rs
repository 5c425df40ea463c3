//! Lines that end in LF, CRLF or CR, in bounded memory.

use memchr::memchr2;

pub const MAX_ROW: usize = 16 << 20;
/// Enough of a line's start to hold the index, and of its end to hold both times.
const HEAD: usize = 4096;
const TAIL: usize = 128;
const BLOCK: usize = 1 << 18;
pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Line<'a> {
    pub number: u64,
    /// Without the line end. Of a line over `MAX_ROW`, only its two ends.
    pub text: &'a [u8],
    /// A line end counts as one byte.
    pub length: usize,
    pub has_end: bool,
}

impl Line<'_> {
    pub fn tail(&self) -> &[u8] {
        &self.text[self.text.len().saturating_sub(TAIL - usize::from(self.has_end))..]
    }
}

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// The part of the buffer that is filled and not yet given out.
    start: usize,
    end: usize,
    number: u64,
    after_cr: bool,
}

impl Lines {
    /// The next line, where empty ones in a row can come as one. `read` gives 0 at the end.
    pub fn next<E>(
        &mut self,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, E>,
    ) -> Result<Option<Line<'_>>, E> {
        if self.start == self.end && self.fill(&mut read)? == 0 {
            return Ok(None);
        }
        if std::mem::take(&mut self.after_cr) && self.buffer[self.start] == b'\n' {
            self.start += 1;
            return self.next(read);
        }
        let empty = self.waiting().iter().take_while(|&&byte| byte == b'\n').count();
        if empty > 0 {
            self.start += empty;
            self.number += empty as u64;
            return Ok(Some(Line { number: self.number, text: b"", length: empty, has_end: true }));
        }
        let (mut size, mut dropped) = (0, 0);
        let has_end = loop {
            if let Some(more) = memchr2(b'\n', b'\r', &self.waiting()[size..]) {
                size += more;
                break true;
            }
            size = self.waiting().len();
            if size > MAX_ROW {
                dropped += self.drop_middle(&mut size, TAIL);
            }
            if self.fill(&mut read)? == 0 {
                break false;
            }
        };
        let length = size + dropped + usize::from(has_end);
        if length > MAX_ROW {
            self.drop_middle(&mut size, TAIL - usize::from(has_end));
        }
        let mut text = &self.buffer[self.start..][..size];
        self.after_cr = has_end && self.buffer[self.start + size] == b'\r';
        self.start += size + usize::from(has_end);
        self.number += 1;
        if self.number == 1 {
            text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        }
        Ok(Some(Line { number: self.number, text, length, has_end }))
    }

    fn waiting(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Keeps the head and so much of the tail of the next `size` bytes. Gives how many went.
    fn drop_middle(&mut self, size: &mut usize, tail: usize) -> usize {
        let dropped = *size - HEAD - tail;
        self.buffer.copy_within(self.start..self.start + HEAD, self.start + dropped);
        self.start += dropped;
        *size -= dropped;
        dropped
    }

    fn fill<E>(&mut self, read: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<usize, E> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + BLOCK {
            self.buffer.resize(self.end + BLOCK, 0);
        }
        let size = read(&mut self.buffer[self.end..][..BLOCK])?;
        self.end += size;
        Ok(size)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_crlf_that_two_reads_split_is_one_line_end() {
        let (mut lines, mut text, mut found) = (Lines::default(), &b"a\r\nb\rc\n\r\nd"[..], vec![]);
        while let Some(line) = lines.next(|buffer| text.read(&mut buffer[..1])).unwrap() {
            found.push(format!("{}{}", line.number, line.text.escape_ascii()));
        }
        assert_eq!(found, ["1a", "2b", "3c", "4", "5d"]);
    }
}
