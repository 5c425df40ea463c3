//! Ids: SHA-256 values.

use sha2::{Digest, Sha256};

pub const ID_SIZE: usize = 32;
pub type Id = [u8; ID_SIZE];
/// No parent, or no value.
pub const NO_ID: Id = [0; ID_SIZE];

pub fn digest(data: &[u8]) -> Id {
    Sha256::digest(data).into()
}

/// The id that these bytes start with.
pub fn id_at(data: &[u8]) -> &Id {
    data.first_chunk().expect("the caller has checked the size")
}

/// Numbers that sort as the id does, and far quicker.
pub fn words(id: &Id) -> [u64; 4] {
    let (chunks, _) = id.as_chunks();
    std::array::from_fn(|at| u64::from_be_bytes(chunks[at]))
}

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}
