//! Detects a truncated or unfinished Matroska or WebM file from the sizes of its EBML elements.

use std::io;

use super::source::Inspection;
use crate::io::audio::bytes::{ByteOrder, RandomAccessFile};

const SEGMENT_ID: u64 = 0x1853_8067;
const VOID_ID: u64 = 0xec;
const MAX_ELEMENT_HEADER_SIZE: u64 = 12;

struct Element {
    id: u64,
    header_size: u64,
    /// `None` for a segment or cluster that was written without seeking.
    body_size: Option<u64>,
}

/// A lower bound for the end of the Matroska file at `start`: the end of its segment, if that is declared.
pub fn find_matroska_end(file: &mut RandomAccessFile, start: u64) -> io::Result<u64> {
    let mut end = start;
    // The EBML header and the segment.
    for _ in 0..2 {
        match parse_element(&file.read_at(end, MAX_ELEMENT_HEADER_SIZE)?) {
            Some(Element {
                header_size,
                body_size: Some(body_size),
                ..
            }) if end + header_size + body_size <= file.size => end += header_size + body_size,
            _ => break,
        }
    }
    Ok(end)
}

pub fn inspect(file: &mut RandomAccessFile) -> io::Result<Inspection> {
    let mut offset = 0;
    let mut previous_id = None;
    let mut is_segment_complete = false;
    let mut is_truncated = false;
    while offset < file.size && !is_segment_complete {
        let bytes = file.read_at(offset, MAX_ELEMENT_HEADER_SIZE)?;
        let Some(element) = parse_element(&bytes) else {
            is_truncated |= offset + MAX_ELEMENT_HEADER_SIZE > file.size;
            break;
        };
        // A recorder reserves the start of the segment for the seek index, and fills it when it finishes.
        is_truncated |= previous_id == Some(SEGMENT_ID) && element.id == VOID_ID;
        is_segment_complete = element.id == SEGMENT_ID && element.body_size.is_some();
        // An element of unknown size is entered, and any other is skipped.
        offset += element.header_size + element.body_size.unwrap_or(0);
        previous_id = Some(element.id);
    }
    is_truncated |= offset > file.size;
    Ok(Inspection {
        is_truncated,
        is_sequential: is_truncated,
        ..Inspection::default()
    })
}

fn parse_element(bytes: &[u8]) -> Option<Element> {
    let id = get_variable_int(bytes)?;
    let size = get_variable_int(&bytes[id.len()..])?;
    let value_mask = (1 << (7 * size.len())) - 1;
    let body_size = ByteOrder::Big.parse_uint(size) & value_mask;
    Some(Element {
        id: ByteOrder::Big.parse_uint(id),
        header_size: (id.len() + size.len()) as u64,
        body_size: (body_size != value_mask).then_some(body_size),
    })
}

/// The variable-width integer at the start of `bytes`, whose leading zero bits give its width.
fn get_variable_int(bytes: &[u8]) -> Option<&[u8]> {
    let first_byte = bytes.first().filter(|&&byte| byte != 0)?;
    bytes.get(..=first_byte.leading_zeros() as usize)
}
