//! The hashes of a log's Merkle tree.

use sha2::{Digest, Sha256};

use crate::id::{Id, digest};

/// Of the leaf that these parts make.
pub fn leaf_hash(parts: &[&[u8]]) -> Id {
    parts.iter().fold(Sha256::new_with_prefix([0]), Sha256::chain_update).finalize().into()
}

pub fn root_of(hashes: &[Id]) -> Id {
    match hashes {
        [] => digest(&[]),
        [only] => *only,
        _ => {
            let (left, right) = hashes.split_at(hashes.len().next_power_of_two() / 2);
            let both = [root_of(left), root_of(right)];
            Sha256::new().chain_update([1]).chain_update(both.as_flattened()).finalize().into()
        }
    }
}
