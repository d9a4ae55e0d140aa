//! ID3 and APE tags, which taggers attach to files of any format.

use std::io;

use super::bytes::{ByteOrder, RandomAccessFile};

/// The size of an ID3v1 tag in bytes.
pub const ID3V1_SIZE: u64 = 128;
/// Enough bytes for the header of any tag.
const MAX_TAG_HEADER_SIZE: u64 = 16;

/// The offset of the first byte from `offset` on that is not part of a tag.
pub fn skip_tags(file: &mut RandomAccessFile, mut offset: u64) -> io::Result<u64> {
    while let Some(tag_size) = parse_tag_size(&file.read_at(offset, MAX_TAG_HEADER_SIZE)?) {
        offset += tag_size;
    }
    Ok(offset)
}

/// The size in bytes of the tag at the start of `bytes`, if there is one.
pub fn parse_tag_size(bytes: &[u8]) -> Option<u64> {
    match bytes {
        [b'I', b'D', b'3', 2..=4, 0, flags, size @ ..] => {
            // An ID3v2 size has 7 bits per byte, and excludes the header and the optional footer.
            let size = size.get(..4)?.iter().try_fold(0, |size, &byte| {
                (byte < 0x80).then(|| size << 7 | u64::from(byte))
            })?;
            Some(size + if flags & 0x10 == 0 { 10 } else { 20 })
        }
        [b'T', b'A', b'G', ..] => Some(ID3V1_SIZE),
        _ => Some(32 + ByteOrder::Little.parse_field(bytes.strip_prefix(b"APETAGEX")?, 4, 4)?),
    }
}
