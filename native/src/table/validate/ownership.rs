//! Which pages the file says are in use, and by which segment. The indexes must reach just those.

use super::file::{NOWHERE, Page, TableFile, big_endian};
use crate::table::{Error, Result, ensure};

const PAGES_IN_AN_EXTENT: usize = 64;
const INODE_SIZE: usize = 192;
const INODE_MARK: usize = 97_937_874;

/// A page and an offset in it.
type Address = (usize, usize);

struct Extent {
    segment: usize,
    state: usize,
    links: [Address; 2],
    /// A bit for each page that is in use and has not been reached yet.
    unreached: u64,
    is_listed: bool,
}

pub struct Ownership {
    extents: Vec<Extent>,
    page_size: usize,
    inodes: Page,
    /// Pages of shared extents, each with its segment.
    singles: Vec<(usize, usize)>,
}

fn addresses(page: &Page, at: usize) -> Result<[Address; 2]> {
    let address = |at| Ok((page.read(at, 4)?, page.read(at + 4, 2)?));
    Ok([address(at)?, address(at + 6)?])
}

impl Ownership {
    pub fn read(file: &TableFile) -> Result<Self> {
        let (header, page_size) = (file.page(0, 8)?, file.page_size);
        let described = file.pages.next_multiple_of(PAGES_IN_AN_EXTENT);
        let is_whole = file.pages == described || described == PAGES_IN_AN_EXTENT;
        header.demand(is_whole && header.read(50, 4)? == described, "a wrong limit")?;
        let inodes = file.page(2, 3)?;
        let mut own = Self { extents: Vec::new(), page_size, inodes, singles: Vec::new() };
        for first in (0..described).step_by(page_size) {
            let page = file.page(first, if first == 0 { 8 } else { 9 })?;
            file.page(first + 1, 5)?;
            for number in 0..(described - first).min(page_size) / PAGES_IN_AN_EXTENT {
                let at = 150 + 40 * number;
                let bits = page.part(at + 24, 16)?;
                let is_used = |page: &usize| bits[page / 4] >> (page % 4 * 2) & 1 == 0;
                own.extents.push(Extent {
                    segment: page.read(at, 8)?,
                    state: page.read(at + 20, 4)?,
                    links: addresses(&page, at + 8)?,
                    unreached: (0..PAGES_IN_AN_EXTENT).filter(is_used).map(|page| 1 << page).sum(),
                    is_listed: false,
                });
            }
        }
        own.follow_lists(&header, &file.page(2, 3)?)?;
        // The pages of bookkeeping, and the dictionary's, belong to no index.
        file.page(3, 17_853)?;
        let kept = (0..described).step_by(page_size).flat_map(|first| [first, first + 1]);
        kept.chain([2, 3]).try_for_each(|number| own.mark(number))?;
        Ok(own)
    }

    fn follow_lists(&mut self, header: &Page, inodes: &Page) -> Result<()> {
        self.follow(header, 62, (1, 0), 0..=0)?;
        let shared = self.follow(header, 78, (2, 0), 1..=63)?;
        header.demand(header.read(58, 4)? == shared, "a wrong count of shared pages")?;
        self.follow(header, 94, (3, 0), 64..=64)?;
        for at in (50..self.page_size - INODE_SIZE - 10).step_by(INODE_SIZE) {
            let segment = inodes.read(at, 8)?;
            if segment == 0 {
                continue;
            }
            inodes.demand(inodes.read(at + 60, 4)? == INODE_MARK, "a damaged segment")?;
            self.follow(inodes, at + 12, (4, segment), 0..=0)?;
            let used = self.follow(inodes, at + 28, (4, segment), 1..=63)?;
            inodes.demand(inodes.read(at + 8, 4)? == used, "a wrong count of a segment's pages")?;
            self.follow(inodes, at + 44, (4, segment), 64..=64)?;
            let singles =
                inodes.part(at + 64, 128)?.chunks(4).map(|slot| big_endian(slot) as usize);
            self.singles
                .extend(singles.filter(|&page| page != NOWHERE).map(|page| (page, segment)));
        }
        ensure(self.extents.iter().all(|extent| extent.is_listed), "an extent is in no list")
    }

    /// Walks a list whose extents must have this state and segment. Gives their pages in use.
    fn follow(
        &mut self,
        page: &Page,
        at: usize,
        owner: (usize, usize),
        each_uses: std::ops::RangeInclusive<u32>,
    ) -> Result<usize> {
        let wrong = || page.fault("a wrong list of extents");
        let [mut here, last] = addresses(page, at + 4)?;
        let (mut before, mut used) = ((NOWHERE, 0), 0);
        for _ in 0..page.read(at, 4)? {
            let within = here.1.checked_sub(158).ok_or_else(wrong)?;
            let is_place = here.0.is_multiple_of(self.page_size) && within.is_multiple_of(40);
            let extent = self.extents.get_mut(here.0 / PAGES_IN_AN_EXTENT + within / 40);
            let extent = extent.filter(|extent| is_place && !extent.is_listed).ok_or_else(wrong)?;
            let count = extent.unreached.count_ones();
            if (extent.state, extent.segment) != owner
                || extent.links[0] != before
                || !each_uses.contains(&count)
            {
                return Err(wrong());
            }
            (extent.is_listed, used) = (true, used + count as usize);
            (before, here) = (here, extent.links[1]);
        }
        if here.0 == NOWHERE && before == last { Ok(used) } else { Err(wrong()) }
    }

    /// The id of the segment that a root names at this offset.
    pub fn segment_at(&self, root: &Page, at: usize) -> Result<usize> {
        let is_here = root.part(at, 4)? == root.part(34, 4)? && root.read(at + 4, 4)? == 2;
        root.demand(is_here, "a segment in another place")?;
        self.inodes.read(root.read(at + 8, 2)?, 8)
    }

    pub fn reach(&mut self, number: usize, segment: usize) -> Result<()> {
        self.mark(number)?;
        let extent = &self.extents[number / PAGES_IN_AN_EXTENT];
        if extent.state == 4 && extent.segment == segment {
            return Ok(());
        }
        let single = self.singles.iter().position(|&single| single == (number, segment));
        let single = single.filter(|_| extent.state != 4);
        let foreign = || Error::Invalid(format!("page {number} belongs to another segment"));
        self.singles.swap_remove(single.ok_or_else(foreign)?);
        Ok(())
    }

    fn mark(&mut self, number: usize) -> Result<()> {
        let bit = 1 << (number % PAGES_IN_AN_EXTENT);
        match self.extents.get_mut(number / PAGES_IN_AN_EXTENT) {
            Some(extent) if extent.unreached & bit != 0 => extent.unreached ^= bit,
            _ => return Err(Error::Invalid(format!("page {number} is free, or reached twice"))),
        }
        Ok(())
    }

    pub fn all_reached(&self) -> Result<()> {
        let is_all = self.extents.iter().all(|extent| extent.unreached == 0)
            && self.singles.iter().all(|single| single.0 == 3);
        ensure(is_all, "a page is in use, but no index leads to it")
    }
}
