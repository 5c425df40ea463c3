//! Bytes by id, within a size. An entry that was used gets a second chance before it goes.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::id::Id;

/// An entry's places in the table and the queue, which both grow by doubling, and its allocation.
const OVERHEAD: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// A row of `tree`, by its hash.
    Row(Id),
    /// A domain's payload, by its value in the tree.
    Payload(Id),
    /// Says that this domain's payload is too large for the cache.
    Large(Id),
}

struct Entry {
    bytes: Box<[u8]>,
    was_used: bool,
}

pub struct Cache {
    entries: HashMap<Key, Entry>,
    queue: VecDeque<Key>,
    size: usize,
    capacity: usize,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::default(), queue: VecDeque::new(), size: 0, capacity }
    }

    pub fn get(&mut self, key: &Key) -> Option<&[u8]> {
        let entry = self.entries.get_mut(key)?;
        entry.was_used = true;
        Some(&entry.bytes)
    }

    pub fn put(&mut self, key: Key, bytes: Box<[u8]>) {
        while self.size + bytes.len() + OVERHEAD > self.capacity
            && let Some(oldest) = self.queue.pop_front()
        {
            let entry = self.entries.get_mut(&oldest).expect("the queue lists the entries");
            if std::mem::take(&mut entry.was_used) {
                self.queue.push_back(oldest);
            } else {
                self.size -= entry.bytes.len() + OVERHEAD;
                self.entries.remove(&oldest);
            }
        }
        self.size += bytes.len() + OVERHEAD;
        match self.entries.insert(key, Entry { bytes, was_used: false }) {
            Some(replaced) => self.size -= replaced.bytes.len() + OVERHEAD,
            None => self.queue.push_back(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_within_its_size() {
        let (mut cache, used) = (Cache::new(10_000), Key::Row([0; 32]));
        cache.put(used, [1].into());
        for number in 1..=255 {
            cache.put(Key::Row([number; 32]), [number; 100].into());
            assert!(cache.size <= 10_000);
            assert_eq!(cache.get(&used), Some(&[1][..]));
        }
        assert!(cache.get(&Key::Row([1; 32])).is_none());
        assert!(cache.get(&Key::Row([255; 32])).is_some());
    }
}
