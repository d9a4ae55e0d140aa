//! Identifies a file format by its first bytes.

use std::io;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// The number of leading bytes that identify a format.
pub const SIGNATURE_SIZE: u64 = 12;
/// The number of bytes that confirm a file header at an arbitrary offset.
pub const HEADER_SIZE: usize = 64;
/// The start of the GUID that opens a Wave64 file.
pub const WAVE64_SIGNATURE: &[u8; 12] = b"riff\x2e\x91\xcf\x11\xa5\xd6\x28\xdb";

#[derive(Clone, Copy, PartialEq)]
pub enum FileType {
    Wav,
    Aiff,
    Caf,
    Flac,
    Matroska,
    Mp4,
    Ogg,
    /// MPEG audio or ADTS frames, or an ID3 tag, which usually precedes them.
    ElementaryStream,
    Unknown,
}

/// Fails for a known format that has no reader. A search of such a file for MPEG frames can find false matches.
pub fn identify_file_type(signature: &[u8]) -> io::Result<FileType> {
    if let Some(name) = find_unsupported_format(signature) {
        return Err(io::Error::other(format!(
            "unsupported file format: {name}; convert the file to WAV or FLAC"
        )));
    }
    let (magic, rest) = signature.split_at(signature.len().min(4));
    Ok(match magic {
        [] => return Err(io::Error::other("the file is empty")),
        b"RIFF" | b"RIFX" | b"RF64" | b"BW64" if rest.ends_with(b"WAVE") => FileType::Wav,
        _ if signature == WAVE64_SIGNATURE => FileType::Wav,
        b"FORM" if rest.ends_with(b"AIFF") || rest.ends_with(b"AIFC") => FileType::Aiff,
        b"caff" => FileType::Caf,
        b"fLaC" => FileType::Flac,
        b"\x1a\x45\xdf\xa3" => FileType::Matroska,
        _ if rest.starts_with(b"ftyp") => FileType::Mp4,
        b"OggS" => FileType::Ogg,
        [0xff, ..] | [b'I', b'D', b'3', ..] => FileType::ElementaryStream,
        _ => FileType::Unknown,
    })
}

/// The index and type of each file header in `bytes`, in no particular order. Each match fixes at least 56 bits, so
/// audio data does not match by chance.
pub fn find_headers(bytes: &[u8]) -> impl Iterator<Item = (usize, FileType)> {
    /// A pattern of each header, and its offset in that header.
    static PATTERNS: LazyLock<[(Finder, usize); 8]> = LazyLock::new(|| {
        [
            (Finder::new(b"WAVE"), 8),
            (Finder::new(b"AIF"), 8),
            (Finder::new(b"ftyp"), 4),
            (Finder::new(WAVE64_SIGNATURE), 0),
            (Finder::new(b"caff\0\x01\0\0desc"), 0),
            (Finder::new(b"fLaC"), 0),
            (Finder::new(b"\x1a\x45\xdf\xa3"), 0),
            (Finder::new(b"OggS\0\x02\0\0"), 0),
        ]
    });
    PATTERNS.iter().flat_map(move |(finder, offset)| {
        finder.find_iter(bytes).filter_map(move |index| {
            let start = index.checked_sub(*offset)?;
            let header = &bytes[start..bytes.len().min(start + HEADER_SIZE)];
            Some((start, confirm_header(header)?))
        })
    })
}

fn confirm_header(header: &[u8]) -> Option<FileType> {
    let file_type = identify_file_type(header.get(..SIGNATURE_SIZE as usize)?).ok()?;
    let contains = |text: &[u8]| memchr::memmem::find(header, text).is_some();
    let is_confirmed = match file_type {
        FileType::Wav | FileType::Aiff | FileType::Caf | FileType::Ogg => true,
        // The first metadata block is STREAMINFO, of 34 bytes.
        FileType::Flac => matches!(header[4..8], [0 | 0x80, 0, 0, 34]),
        FileType::Matroska => contains(b"matroska") || contains(b"webm"),
        FileType::Mp4 => header.starts_with(&[0; 3]),
        FileType::ElementaryStream | FileType::Unknown => false,
    };
    is_confirmed.then_some(file_type)
}

fn find_unsupported_format(signature: &[u8]) -> Option<&'static str> {
    Some(match signature.get(..4)? {
        [0x0b, 0x77, ..] => "AC-3",
        b"#!AM" => "AMR",
        b"\x30\x26\xb2\x75" => "ASF (WMA)",
        b".snd" => "AU",
        b"RIFF" if signature.ends_with(b"AVI ") => "AVI",
        b"\x7f\xfe\x80\x01" => "DTS",
        b"FLV\x01" => "FLV",
        b"MAC " => "Monkey's Audio",
        b"\0\0\x01\xba" => "MPEG program stream",
        [0x47, 0x40, 0x00 | 0x11, _] => "MPEG transport stream",
        b"TTA1" => "TTA",
        b"wvpk" => "WavPack",
        _ => return None,
    })
}
