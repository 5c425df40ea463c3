//! Filling the file of an empty table with sorted rows.
//!
//! The template is that file as MySQL exports it. Its flags, index ids and dictionary page stay.
//! One `Writer` fills a whole file. Or several write the leaves of a section each, side by side,
//! and a `Stitcher` links the sections and adds the levels above them.

mod btree;
mod descriptors;
mod page;
mod record;
mod sort;
mod space;

use std::path::Path;

use super::{Columns, Kind, Layout, MOST_FIELDS, Result, Value, ensure};
use btree::BTree;
use record::{Record, Shape};
use sort::Sorter;
pub use space::Extent;
use space::Space;

/// What a `Stitcher` needs to know of a section.
pub struct Section {
    pub extents: Vec<Extent>,
    /// For each index, the records that point to its leaves.
    pub pointers: Vec<Vec<u8>>,
}

pub struct Options<'a> {
    /// Where a secondary index may spill, and the memory that it takes before it does.
    pub spill: (&'a Path, usize),
    pub first_serial: u64,
    /// Only for a section: the file by which the writers share out extents.
    pub counter: Option<&'a Path>,
}

pub struct Writer {
    layout: Layout,
    space: Space,
    /// An index has no sorter if the rows come in its order.
    indexes: Vec<(BTree, Option<Sorter>)>,
    serial: u64,
}

impl Writer {
    pub fn open(path: &Path, template: &[u8], layout: Layout, options: &Options) -> Result<Self> {
        let space = Space::open(path, template, layout.indexes.len(), options.counter)?;
        let is_section = options.counter.is_some();
        let indexes = layout.indexes.iter().enumerate().map(|(number, index)| {
            let shape = Shape::new(&layout, number);
            let is_sorted = number == 0 || index.fields[0] == 0;
            let sorter = (!is_sorted).then(|| Sorter::new(&shape, options.spill));
            (BTree::new(shape, number, 0, is_section), sorter)
        });
        Ok(Self { indexes: indexes.collect(), layout, space, serial: options.first_serial })
    }

    pub fn add(&mut self, columns: &Columns) -> Result<()> {
        for row in 0..columns[0].len() {
            let first_byte = columns[0][row].and_then(<[u8]>::first);
            let shard = [first_byte.map_or(0, |byte| byte >> 3)];
            let serial = (self.serial | 1 << 63).to_be_bytes(); // the sign is stored inverted
            let mut times = [[0; 5]; MOST_FIELDS];
            let mut values: [Value; MOST_FIELDS] = Default::default();
            let mut given = columns.iter().map(|column| column[row]);
            for ((field, value), time) in self.layout.fields.iter().zip(&mut values).zip(&mut times)
            {
                *value = match field.kind {
                    Kind::Shard => Some(&shard),
                    Kind::Serial => Some(&serial),
                    Kind::Time => {
                        *time = record::packed_time(given.next().flatten().unwrap_or_default())?;
                        Some(time)
                    }
                    _ => given.next().flatten(),
                };
                record::check(field, *value)?;
            }
            for (index, (tree, sorter)) in self.layout.indexes.iter().zip(&mut self.indexes) {
                let mut own: [Value; MOST_FIELDS] = Default::default();
                own.iter_mut().zip(&index.fields).for_each(|(to, &from)| *to = values[from]);
                let own = &own[..index.fields.len()];
                match sorter {
                    Some(sorter) => sorter.push(own)?,
                    None => tree.add(&mut self.space, own)?,
                }
            }
            self.serial += 1;
        }
        Ok(())
    }

    /// Gives `None` if the file is complete.
    pub fn finish(mut self) -> Result<Option<Section>> {
        let mut pointers = Vec::new();
        for (mut tree, sorter) in self.indexes {
            if let Some(sorter) = sorter {
                sorter.drain(|values| tree.add(&mut self.space, values))?;
            }
            pointers.extend(tree.finish(&mut self.space)?);
        }
        if pointers.is_empty() {
            return descriptors::complete(self.space).map(|()| None);
        }
        self.space.flush()?;
        Ok(Some(Section { extents: self.space.extents, pointers }))
    }
}

pub struct Stitcher {
    space: Space,
    /// Each index's upper levels, and its last leaf so far.
    indexes: Vec<(BTree, Option<u32>)>,
}

impl Stitcher {
    /// `claimed` extents were given out, also to attempts whose sections are not used.
    pub fn open(path: &Path, template: &[u8], layout: &Layout, claimed: u32) -> Result<Self> {
        let mut space = Space::open(path, template, layout.indexes.len(), None)?;
        space.claimed = claimed;
        let tree = |number| (BTree::new(Shape::new(layout, number), number, 1, false), None);
        Ok(Self { space, indexes: (0..layout.indexes.len()).map(tree).collect() })
    }

    /// Sections come in key order.
    pub fn add(&mut self, section: &Section) -> Result<()> {
        ensure(section.pointers.len() == self.indexes.len(), "a section is of another table")?;
        self.space.extents.extend(&section.extents);
        for ((tree, last), packed) in self.indexes.iter_mut().zip(&section.pointers) {
            let (mut rest, mut before) = (packed.as_slice(), *last);
            while !rest.is_empty() {
                let pointer = Record::unpack(&mut rest)?;
                if let Some(before) = before.take() {
                    self.space.patch(before, page::NEXT, pointer.child())?;
                    self.space.patch(pointer.child(), page::PREVIOUS, before)?;
                }
                *last = Some(pointer.child());
                tree.add_pointer(&mut self.space, 0, &pointer)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        for (tree, _) in self.indexes {
            tree.finish(&mut self.space)?;
        }
        descriptors::complete(self.space)
    }
}
