//! The rows of a result in MySQL's text protocol, from the bytes that its connection delivers.

use std::ops::Range;

use super::{Error, Result, ensure};

/// A frame of this size is followed by more of the same packet.
const FULL_FRAME: usize = 0xFF_FFFF;
const NULL: u8 = 0xFB;
const END: u8 = 0xFE;
const FAILURE: u8 = 0xFF;

pub struct Rows {
    pub data: Vec<u8>,
    /// For each column, where its values lie. `None` is NULL.
    pub spans: Vec<Vec<Option<Range<usize>>>>,
}

pub struct ResultSet {
    /// Its data goes on with the bytes that are not parsed yet.
    rows: Rows,
    parsed: usize,
    /// The packet that ended the rows, which may be an error's.
    pub last_packet: Option<Vec<u8>>,
}

impl ResultSet {
    pub fn new(columns: usize) -> Self {
        let rows = Rows { data: Vec::new(), spans: vec![Vec::new(); columns] };
        Self { rows, parsed: 0, last_packet: None }
    }

    /// The bytes that the whole rows take.
    pub fn size(&self) -> usize {
        self.parsed
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        self.rows.data.extend_from_slice(bytes);
        while let Some(packet) = self.next_packet() {
            let body = &self.rows.data[packet.clone()];
            match body.first() {
                Some(&FAILURE) => self.last_packet = Some(body.to_vec()),
                Some(&END) if body.len() < 9 => self.last_packet = Some(body.to_vec()),
                _ => self.read_row(packet)?,
            }
        }
        Ok(())
    }

    pub fn take(&mut self) -> Rows {
        let rest = self.rows.data.split_off(std::mem::take(&mut self.parsed));
        let spans = vec![Vec::new(); self.rows.spans.len()];
        std::mem::replace(&mut self.rows, Rows { data: rest, spans })
    }

    /// Moves a long packet's frames together, once all of them are here.
    fn next_packet(&mut self) -> Option<Range<usize>> {
        let data = &mut self.rows.data;
        let (start, mut end, mut frames) = (self.parsed + 4, self.parsed, 0);
        loop {
            let &[low, middle, high, _] = data.get(end..)?.first_chunk()?;
            let size = u32::from_le_bytes([low, middle, high, 0]) as usize;
            (end, frames) = (end + 4 + size, frames + 1);
            if size < FULL_FRAME {
                break;
            }
        }
        data.get(..end)?;
        for frame in 1..frames {
            let from = start + frame * (FULL_FRAME + 4);
            data.copy_within(from..end.min(from + FULL_FRAME), start + frame * FULL_FRAME);
        }
        self.parsed = end;
        Some(start..end - 4 * (frames - 1))
    }

    fn read_row(&mut self, packet: Range<usize>) -> Result<()> {
        let cut_short = || Error::Invalid("a row from MySQL is cut short".into());
        let mut rest = &self.rows.data[packet.clone()];
        for spans in &mut self.rows.spans {
            let size = match *rest.split_off_first().ok_or_else(cut_short)? {
                NULL => {
                    spans.push(None);
                    continue;
                }
                size @ ..NULL => size.into(),
                mark => {
                    let width = [2, 3, 8, 8][usize::from(mark - NULL - 1)];
                    let digits = rest.split_off(..width).ok_or_else(cut_short)?;
                    digits.iter().rev().fold(0, |size, &digit| size << 8 | usize::from(digit))
                }
            };
            let start = packet.end - rest.len();
            rest.split_off(..size).ok_or_else(cut_short)?;
            spans.push(Some(start..start + size));
        }
        ensure(rest.is_empty(), "a row from MySQL has too many values")
    }
}
