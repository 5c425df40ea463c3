//! Opening a bundle: its text, and a checksum of the file taken on the way.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroU64;
use std::path::Path;

use flate2::bufread::GzDecoder;
use rustix::fs::{Advice, fadvise};
use twox_hash::XxHash3_128;

use super::UnreadableBundle;

const BLOCK: usize = 1 << 17;
/// Enough to go on with while the disk serves another worker, or writes a sorted run.
const READ_AHEAD: u64 = 32 << 20;
/// The kernel cuts a longer hint short.
const ONE_HINT: NonZeroU64 = NonZeroU64::new(1 << 20).unwrap();

struct Summed {
    file: File,
    checksum: XxHash3_128,
    size: u64,
    asked_until: u64,
}

impl Read for Summed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.asked_until < self.size + READ_AHEAD {
            // Only a hint, so it may fail.
            let _ = fadvise(&self.file, self.asked_until, Some(ONE_HINT), Advice::WillNeed);
            self.asked_until += ONE_HINT.get();
        }
        let size = self.file.read(buffer)?;
        self.checksum.write(&buffer[..size]);
        self.size += size as u64;
        Ok(size)
    }
}

enum Source {
    Plain(Box<BufReader<Summed>>),
    Packed(Box<GzDecoder<BufReader<Summed>>>),
}

impl Source {
    fn packed(file: BufReader<Summed>) -> Self {
        Self::Packed(Box::new(GzDecoder::new(file)))
    }
}

/// The source is only absent between two gzip members.
pub struct BundleFile(Option<Source>);

impl BundleFile {
    pub fn open(path: &Path, packed: bool) -> Result<Self, UnreadableBundle> {
        let (file, checksum) = (File::open(path)?, XxHash3_128::new());
        let summed = Summed { file, checksum, size: 0, asked_until: 0 };
        let mut file = BufReader::with_capacity(BLOCK, summed);
        if !packed {
            return Ok(Self(Some(Source::Plain(Box::new(file)))));
        }
        match file.fill_buf()? {
            [] => Err(UnreadableBundle::File("the file is empty".into())),
            [0x1F, 0x8B, ..] => Ok(Self(Some(Source::packed(file)))),
            _ => Err(UnreadableBundle::File("gzip: not a gzip file".into())),
        }
    }

    /// How much of the file has been read.
    pub fn position(&self) -> u64 {
        self.summed().size
    }

    pub fn checksum(&self) -> String {
        format!("{:032x}", self.summed().checksum.finish_128())
    }

    fn summed(&self) -> &Summed {
        match self.0.as_ref().expect("a source") {
            Source::Plain(file) => file.get_ref(),
            Source::Packed(member) => member.get_ref().get_ref(),
        }
    }
}

impl Read for BundleFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let member = match self.0.as_mut().expect("a source") {
                Source::Plain(file) => return file.read(buffer),
                Source::Packed(member) => member,
            };
            let size = member.read(buffer)?;
            if size > 0 || !skip_padding(member.get_mut())? {
                return Ok(size);
            }
            if let Some(Source::Packed(member)) = self.0.take() {
                self.0 = Some(Source::packed(member.into_inner()));
            }
        }
    }
}

/// Zeros may follow a member, as they may for gzip itself. Tells whether anything else does.
fn skip_padding(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let ahead = file.fill_buf()?;
        match ahead.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!ahead.is_empty()),
            zeros => file.consume(zeros),
        }
    }
}

impl From<io::Error> for UnreadableBundle {
    fn from(error: io::Error) -> Self {
        let text = error.to_string();
        Self::File(match (text.split_once(" (os error"), error.kind()) {
            (Some((reason, _)), _) => reason.into(),
            (None, io::ErrorKind::UnexpectedEof) => "gzip: the file is cut short".into(),
            (None, _) => format!("gzip: {text}"),
        })
    }
}
