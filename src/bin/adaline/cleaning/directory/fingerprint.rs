//! Identifies a file's content. Metadata is not enough: exchanged files can have the same size and modification time.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use adaline::atomic_file::describe_io_error;
use adaline::{Error, Result};
use serde::{Deserialize, Serialize};

const BUFFER_BYTES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    size_bytes: u64,
    crc32: u32,
}

impl Fingerprint {
    pub fn compute(path: &Path) -> Result<Self> {
        File::open(path)
            .and_then(Self::from_file)
            .map_err(|error| Error::file(path, describe_io_error(&error)))
    }

    pub fn from_file(file: impl io::Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
        let mut hasher = crc32fast::Hasher::new();
        let mut size_bytes = 0;
        while let byte_count @ 1.. = reader.fill_buf()?.len() {
            hasher.update(reader.buffer());
            reader.consume(byte_count);
            size_bytes += byte_count as u64;
        }
        Ok(Self {
            size_bytes,
            crc32: hasher.finalize(),
        })
    }
}
