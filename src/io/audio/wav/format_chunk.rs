//! The `fmt ` chunk of a WAV file.

use std::io;

use crate::Encoding;
use crate::io::audio::bytes::ByteOrder;
use crate::io::audio::format::Format;
use crate::io::audio::messages::create_unsupported_codec_error;

pub const PCM: u16 = 1;
const MS_ADPCM: u16 = 2;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const IMA_ADPCM: u16 = 0x11;
const EXTENSIBLE: u16 = 0xfffe;
/// The bytes after the format tag in the subformat GUID of an extensible format.
const GUID_SUFFIX: [u8; 14] = [0, 0, 0, 0, 0x10, 0, 0x80, 0, 0, 0xaa, 0, 0x38, 0x9b, 0x71];

/// Returns `None` for ADPCM, which needs a decoder.
pub fn parse_format_chunk(body: &[u8], byte_order: ByteOrder) -> io::Result<Option<Format>> {
    let parse_field = |offset, width| {
        byte_order
            .parse_field(body, offset, width)
            .ok_or_else(|| io::Error::other("the WAV fmt chunk is truncated"))
    };
    let channels = parse_field(2, 2)? as usize;
    let rate = parse_field(4, 4)? as u32;
    let frame_size = parse_field(12, 2)? as usize;
    let bit_depth = parse_field(14, 2)?;
    let mut format = Format {
        channels,
        ..Format::mono(rate)
    };
    format.check_limits()?;
    let tag = match parse_field(0, 2)? as u16 {
        EXTENSIBLE => parse_field(24, 4)? as u16,
        tag => tag,
    };
    format.encoding = match (tag, bit_depth.div_ceil(8)) {
        (PCM, 1) => Encoding::U8,
        (PCM, 2) => Encoding::I16,
        (PCM, 3) => Encoding::I24,
        (PCM, 4) => Encoding::I32,
        (FLOAT, 4) => Encoding::F32,
        (FLOAT, 8) => Encoding::F64,
        (MU_LAW, 1) => Encoding::MuLaw,
        (A_LAW, 1) => Encoding::ALaw,
        (MS_ADPCM | IMA_ADPCM, _) => return Ok(None),
        (PCM | FLOAT | MU_LAW | A_LAW, _) => {
            return Err(io::Error::other(format!(
                "{bit_depth}-bit {} samples are not supported",
                get_codec_name(tag)
            )));
        }
        _ => {
            let name = format!("{} in WAV (format tag {tag:#06x})", get_codec_name(tag));
            return Err(create_unsupported_codec_error(&name, channels));
        }
    };
    if frame_size != format.get_frame_size() {
        return Err(io::Error::other(format!(
            "the WAV header is ambiguous: {channels} channels of {bit_depth} bits in frames of {frame_size} bytes"
        )));
    }
    Ok(Some(format))
}

pub fn encode_format_chunk(format: Format) -> Vec<u8> {
    let tag = get_format_tag(format.encoding);
    let bit_depth = 8 * format.encoding.bytes() as u16;
    let frame_size = format.get_frame_size();
    let is_extensible = format.channels > 2;
    let mut body = Vec::new();
    body.extend(if is_extensible { EXTENSIBLE } else { tag }.to_le_bytes());
    body.extend((format.channels as u16).to_le_bytes());
    body.extend(format.rate.to_le_bytes());
    body.extend((format.rate * frame_size as u32).to_le_bytes());
    body.extend((frame_size as u16).to_le_bytes());
    body.extend(bit_depth.to_le_bytes());
    if is_extensible {
        // The extension size, the valid bits, an empty channel mask and the subformat.
        body.extend([22, bit_depth, 0, 0, tag].map(u16::to_le_bytes).concat());
        body.extend(GUID_SUFFIX);
    } else if tag != PCM {
        body.extend([0, 0]);
    }
    body
}

pub fn get_format_tag(encoding: Encoding) -> u16 {
    match encoding {
        Encoding::U8 | Encoding::I16 | Encoding::I24 | Encoding::I32 => PCM,
        Encoding::F32 | Encoding::F64 => FLOAT,
        Encoding::MuLaw => MU_LAW,
        Encoding::ALaw => A_LAW,
    }
}

fn get_codec_name(tag: u16) -> &'static str {
    match tag {
        PCM => "integer",
        FLOAT => "floating-point",
        A_LAW => "A-law",
        MU_LAW => "µ-law",
        0x31 => "GSM 06.10",
        0x45 => "G.726",
        0x50 => "MP2",
        0x55 => "MP3",
        0x28f => "G.722",
        0x2000 => "AC-3",
        _ => "audio",
    }
}
