//! Encodes FLAC.

use std::fs::File;
use std::io;

use flac_codec::encode::{FlacSampleWriter, Options};

use super::format::Format;
use super::metadata::Metadata;
use crate::Encoding;

const MAX_CHANNELS: usize = 8;

pub struct FlacEncoder {
    writer: FlacSampleWriter<File>,
    encoding: Encoding,
    bytes: Vec<u8>,
    integers: Vec<i32>,
}

impl FlacEncoder {
    pub fn new(file: File, format: Format, metadata: &Metadata) -> io::Result<Self> {
        let reject_format = |feature: &str| {
            Err(io::Error::other(format!(
                "FLAC does not support {feature}; give the output a .wav name"
            )))
        };
        let encoding = match format.encoding {
            _ if format.channels > MAX_CHANNELS => return reject_format("more than 8 channels"),
            Encoding::F32 | Encoding::F64 => return reject_format("floating-point samples"),
            Encoding::U8 | Encoding::MuLaw | Encoding::ALaw => Encoding::I16,
            encoding => encoding,
        };
        let options = match metadata.time_reference() {
            Some(frames) => Options::default().tag("TIME_REFERENCE", frames),
            None => Options::default(),
        };
        let bit_depth = 8 * encoding.bytes() as u32;
        let writer = FlacSampleWriter::new(
            file,
            options,
            format.rate,
            bit_depth,
            format.channels as u8,
            None,
        );
        Ok(Self {
            writer: writer.map_err(to_io_error)?,
            encoding,
            bytes: Vec::new(),
            integers: Vec::new(),
        })
    }

    pub fn write(&mut self, samples: &[f32]) -> io::Result<()> {
        self.bytes.clear();
        self.encoding.encode(samples, &mut self.bytes);
        // Samples are little-endian, so the last byte has the sign.
        let parse_sample = |bytes: &[u8]| {
            let high_byte = i32::from(bytes[bytes.len() - 1].cast_signed());
            bytes
                .iter()
                .rev()
                .skip(1)
                .fold(high_byte, |integer, &byte| integer << 8 | i32::from(byte))
        };
        self.integers.clear();
        self.integers.extend(
            self.bytes
                .chunks_exact(self.encoding.bytes())
                .map(parse_sample),
        );
        self.writer.write(&self.integers).map_err(to_io_error)
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.finalize().map_err(to_io_error)
    }
}

fn to_io_error(error: flac_codec::Error) -> io::Error {
    match error {
        flac_codec::Error::Io(error) => error,
        error => io::Error::other(error.to_string()),
    }
}
