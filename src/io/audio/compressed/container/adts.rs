//! Reads the ADTS frames of a raw AAC file. They have no timestamps and vary in size, so the duration of a corrupt part
//! is unknown. Symphonia's reader skips such a part without reporting it.

use std::fs::File;
use std::io;

use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::messages::create_unknown_gap_error;
use crate::io::audio::tags::parse_tag_size;

/// Enough bytes for a frame header or a tag header.
const PEEK_SIZE: u64 = 16;
const FRAMES_PER_BLOCK: u64 = 1024;

pub struct AdtsReader {
    file: RandomAccessFile,
    offset: u64,
    frame_position: u64,
    rate: u32,
}

impl AdtsReader {
    pub fn open(file: &File) -> io::Result<Self> {
        Ok(Self {
            file: RandomAccessFile::new(file)?,
            offset: 0,
            frame_position: 0,
            rate: 1,
        })
    }

    /// Returns a whole ADTS frame. Fails with `UnexpectedEof` if the file ends inside one.
    pub fn read_packet(&mut self) -> io::Result<Option<Packet>> {
        while self.offset < self.file.size {
            let bytes = self.file.read_at(self.offset, PEEK_SIZE)?;
            if let Some(tag_size) = parse_tag_size(&bytes) {
                self.offset += tag_size;
                continue;
            }
            let header = match rusty_aac::parse_adts(&bytes) {
                Ok(header) if self.offset + header.frame_length as u64 <= self.file.size => header,
                Err(_) if bytes.len() as u64 == PEEK_SIZE => {
                    return Err(create_unknown_gap_error(self.frame_position, self.rate));
                }
                _ => return Err(io::ErrorKind::UnexpectedEof.into()),
            };
            let frame = self.file.read_at(self.offset, header.frame_length as u64)?;
            let timestamp = Timestamp::new(self.frame_position as i64);
            let block_count = 1 + u64::from(bytes[6] & 3);
            self.offset += frame.len() as u64;
            self.frame_position += block_count * FRAMES_PER_BLOCK;
            self.rate = header.sample_rate;
            return Ok(Some(Packet::new(0, timestamp, Duration::ZERO, frame)));
        }
        Ok(None)
    }
}
