//! The file's bookkeeping, written last: which pages are in use, and whose they are.

use super::page::{self, NO_PAGE, get16, get32, put16, put32};
use super::space::{EXTENT_PAGES, Space};
use crate::table::{Result, failed_on};

// In the first page.
const SIZE: usize = 46;
const DESCRIBED_SIZE: usize = 50;
const SHARED_PAGES_USED: usize = 58;
const FREE_LIST: usize = 62;
const SHARED_LIST: usize = 78;
// In that, and in the first page of each later group.
const DESCRIPTORS: usize = 150;
const DESCRIPTOR_SIZE: usize = 40;
const LINKS: usize = 8;

/// Crash recovery refuses a file that is smaller than a new table's.
const FEWEST_PAGES: u32 = 7;
const INODE_PAGE: usize = 2;
const BITMAP_PAGE_TYPE: usize = 5;
const DESCRIPTOR_PAGE_TYPE: usize = 9;
// The states of an extent.
const FREE: u32 = 1;
const SHARED: u32 = 2;
const OWNED: u32 = 4;

struct Descriptors {
    /// For each group, the start of its first page.
    groups: Vec<Vec<u8>>,
    group_size: u32,
}

impl Descriptors {
    fn place(&self, extent: u32) -> (usize, usize) {
        let within = (extent % self.group_size) as usize;
        ((extent / self.group_size) as usize, DESCRIPTORS + within * DESCRIPTOR_SIZE)
    }

    fn of(&mut self, extent: u32) -> &mut [u8] {
        let (group, at) = self.place(extent);
        &mut self.groups[group][at..at + DESCRIPTOR_SIZE]
    }

    fn describe(&mut self, extent: u32, segment_id: &[u8], state: u32, used: u32) {
        // Two bits for a page: the lower says that it is free, and the higher is always set.
        let free = u128::MAX.checked_shl(2 * used).unwrap_or(0);
        let descriptor = self.of(extent);
        descriptor[..8].copy_from_slice(segment_id);
        put32(descriptor, 20, state);
        descriptor[24..].copy_from_slice(&(free | u128::from_le_bytes([0xAA; 16])).to_le_bytes());
    }

    /// The addresses of two descriptors' links, each a page and an offset.
    fn addresses(&self, extents: [Option<&u32>; 2]) -> [u8; 12] {
        let mut bytes = [0; 12];
        for (extent, address) in extents.into_iter().zip(bytes.chunks_mut(6)) {
            put32(address, 0, NO_PAGE);
            if let Some((group, at)) = extent.map(|&extent| self.place(extent)) {
                put32(address, 0, group as u32 * self.group_size * EXTENT_PAGES);
                put16(address, 4, at + LINKS);
            }
        }
        bytes
    }

    /// Links extents both ways, and gives the head of their list.
    fn list(&mut self, extents: &[u32]) -> Vec<u8> {
        for (at, &extent) in extents.iter().enumerate() {
            let links = self.addresses([extents[..at].last(), extents.get(at + 1)]);
            self.of(extent)[LINKS..][..12].copy_from_slice(&links);
        }
        let ends = self.addresses([extents.first(), extents.last()]);
        [&(extents.len() as u32).to_be_bytes()[..], &ends].concat()
    }

    fn describe_segment(&mut self, space: &mut Space, segment: usize) {
        let start = get16(space.root(segment / 2), page::SEGMENTS.start + segment % 2 * 10 + 8);
        let inode = &mut space.head[INODE_PAGE * space.page_size + start..];
        let (mut full, mut begun, mut used_of_begun) = (Vec::new(), Vec::new(), 0);
        for &(extent, _, used) in space.extents.iter().filter(|extent| extent.1 == segment) {
            self.describe(extent, &inode[..8], OWNED, used);
            if used == EXTENT_PAGES { &mut full } else { &mut begun }.push(extent);
            used_of_begun += used % EXTENT_PAGES;
        }
        put32(inode, 8, used_of_begun);
        inode[28..44].copy_from_slice(&self.list(&begun));
        inode[44..60].copy_from_slice(&self.list(&full));
        let first_slot = usize::from(get32(inode, 64) != NO_PAGE); // the root has taken one
        for (slot, &number) in (first_slot..).zip(&space.segments[segment].single_pages) {
            put32(inode, 64 + 4 * slot, number);
        }
    }
}

pub fn complete(mut space: Space) -> Result<()> {
    space.flush()?;
    let count = space.claimed.checked_sub(1).map_or(0, |before| space.extent_after(before)) + 1;
    let group_size = space.group_size();
    let firsts: Vec<u32> = (0..count).step_by(group_size as usize).collect();
    let described = DESCRIPTORS + group_size as usize * DESCRIPTOR_SIZE;
    let mut all = Descriptors { groups: vec![vec![0; described]; firsts.len()], group_size };
    let used_of = |first: u32| if first == 0 { space.first_pages } else { 2 };
    let shared_pages_used = firsts.iter().map(|&first| used_of(first)).sum();
    firsts.iter().for_each(|&first| all.describe(first, &[0; 8], SHARED, used_of(first)));
    (0..space.segments.len()).for_each(|segment| all.describe_segment(&mut space, segment));

    // An attempt that was given up may have left half a page in these.
    let free: Vec<u32> = (0..count).filter(|&extent| get32(all.of(extent), 20) == 0).collect();
    for &extent in &free {
        all.describe(extent, &[0; 8], FREE, 0);
        space.write_at(extent * EXTENT_PAGES, &vec![0; space.offset(EXTENT_PAGES) as usize])?;
    }

    let size =
        if count == 1 { FEWEST_PAGES.max(space.first_pages + 1) } else { count * EXTENT_PAGES };
    let mut head = space.head.clone();
    put32(&mut head, SIZE, size);
    put32(&mut head, DESCRIBED_SIZE, count * EXTENT_PAGES);
    put32(&mut head, SHARED_PAGES_USED, shared_pages_used);
    head[FREE_LIST..][..16].copy_from_slice(&all.list(&free));
    head[SHARED_LIST..][..16].copy_from_slice(&all.list(&firsts));
    for (first, group) in firsts.iter().zip(&all.groups) {
        let number = first * EXTENT_PAGES;
        let blanks = || {
            [space.blank(number, DESCRIPTOR_PAGE_TYPE), space.blank(number + 1, BITMAP_PAGE_TYPE)]
        };
        let mut pages = if number == 0 { std::mem::take(&mut head) } else { blanks().concat() };
        pages[DESCRIPTORS..described].copy_from_slice(&group[DESCRIPTORS..]);
        pages.chunks_mut(space.page_size).for_each(page::seal);
        space.write_at(number, &pages)?;
    }
    space.file.set_len(space.offset(size)).map_err(failed_on(&space.path))
}
