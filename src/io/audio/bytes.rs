//! Integers and random access, for parsing binary headers.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

#[derive(Clone, Copy, PartialEq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Parses an unsigned integer of up to 8 bytes.
    pub fn parse_uint(self, bytes: &[u8]) -> u64 {
        let append_byte = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append_byte),
            Self::Big => bytes.iter().fold(0, append_byte),
        }
    }

    /// Parses the unsigned integer of `width` bytes at `offset`, unless `bytes` is too short.
    pub fn parse_field(self, bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
        Some(self.parse_uint(bytes.get(offset..offset + width)?))
    }

    /// Encodes `value` in `width` bytes, saturating on overflow.
    pub fn encode_uint(self, value: u64, width: usize) -> Vec<u8> {
        let value = value.min(u64::MAX >> (64 - 8 * width));
        match self {
            Self::Little => value.to_le_bytes()[..width].into(),
            Self::Big => value.to_be_bytes()[8 - width..].into(),
        }
    }
}

/// A file handle with its own cursor. Clones of a [`File`] share one, so this seeks before every read.
pub struct FileCursor {
    file: File,
    pub position: u64,
}

impl FileCursor {
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self {
            file: file.try_clone()?,
            position: 0,
        })
    }
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.position))?;
        let count = self.file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.position = match target {
            SeekFrom::Current(delta) => self.position.saturating_add_signed(delta),
            target => self.file.seek(target)?,
        };
        Ok(self.position)
    }
}

/// A buffered file for many small reads at nearby offsets.
pub struct RandomAccessFile {
    reader: BufReader<FileCursor>,
    position: u64,
    pub size: u64,
}

impl RandomAccessFile {
    /// Reads move the cursor of `file`, but do not depend on it.
    pub fn new(file: &File) -> io::Result<Self> {
        Ok(Self {
            reader: BufReader::new(FileCursor::new(file)?),
            position: 0,
            size: file.metadata()?.len(),
        })
    }

    /// Reads `count` bytes at `offset`, or fewer at the end of the file.
    pub fn read_at(&mut self, offset: u64, count: u64) -> io::Result<Vec<u8>> {
        let offset = offset.min(self.size);
        let mut bytes = vec![0; count.min(self.size - offset) as usize];
        self.reader
            .seek_relative(offset as i64 - self.position as i64)?;
        self.reader.read_exact(&mut bytes)?;
        self.position = offset + bytes.len() as u64;
        Ok(bytes)
    }
}
