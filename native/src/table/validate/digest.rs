//! A digest of rows: the sum of their hashes, so that it adds up over slices and in any order.

use twox_hash::XxHash3_64;

use crate::table::{Columns, Kind, Layout, Value};

pub fn hash_of(value: Value) -> u64 {
    value.map_or(0, XxHash3_64::oneshot)
}

/// One hash of a row's, which depends on their order.
pub fn joined(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(1, |row, hash| {
        let product = u128::from(row ^ hash) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    })
}

/// A stored DATETIME's digits, as in 20270115080000.
pub fn digits_of_stored(time: u64) -> u64 {
    let bits = |from: u32, count: u32| time >> from & ((1 << count) - 1);
    let months = bits(22, 18) ^ 1 << 17;
    let parts = [months % 13, bits(17, 5), bits(12, 5), bits(6, 6), bits(0, 6)];
    parts.into_iter().fold(months / 13, |digits, part| digits * 100 + part)
}

fn digits_of_text(time: Value) -> u64 {
    let digits = time.unwrap_or_default().iter().filter(|byte| byte.is_ascii_digit());
    digits.take(14).fold(0, |digits, digit| digits * 10 + u64::from(digit - b'0'))
}

/// Of the rows that a table is meant to hold.
pub fn digest_of(layout: &Layout, columns: &Columns) -> u64 {
    let kinds: Vec<_> = layout.fields.iter().filter(|f| f.is_given()).map(|f| f.kind).collect();
    let hash_of_row = |row: usize| {
        joined(kinds.iter().zip(columns).map(|(kind, column)| match kind {
            Kind::Time => digits_of_text(column[row]),
            _ => hash_of(column[row]),
        }))
    };
    (0..columns[0].len()).map(hash_of_row).fold(0, u64::wrapping_add)
}
