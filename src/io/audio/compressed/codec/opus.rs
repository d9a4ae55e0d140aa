//! Decodes Opus with ropus. Symphonia has no Opus decoder.

use ropus::OpusMSDecoder;

use super::channel_order::get_vorbis_channel_indices;
use crate::io::audio::bytes::ByteOrder;

/// The output rate of every Opus stream.
pub const RATE: u32 = 48_000;
/// The maximum packet duration, 120 ms.
const MAX_PACKET_FRAMES: usize = 5760;

pub struct OpusDecoder {
    decoder: OpusMSDecoder,
    pub channel_count: usize,
    /// The encoder delay.
    pub pre_skip_s: f64,
    scratch: Vec<i16>,
}

impl OpusDecoder {
    /// `header` is the identification header (RFC 7845, 5.1).
    pub fn new(header: &[u8]) -> Result<Self, String> {
        const INVALID_HEADER: &str = "invalid identification header";
        let (fields, mapping_table) = header
            .strip_prefix(b"OpusHead")
            .and_then(<[u8]>::split_first_chunk::<11>)
            .ok_or(INVALID_HEADER)?;
        // MP4 stores the header as version 0, and big-endian.
        let byte_order = if fields[0] == 0 {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        };
        let channel_count = usize::from(fields[1]);
        let pre_skip = byte_order.parse_uint(&fields[2..4]);
        let gain = byte_order.parse_uint(&fields[8..10]) as i16;
        let mapping_family = fields[10];
        let mapping_table = match mapping_family {
            0 => &[1, u8::from(channel_count == 2), 0, 1],
            1 | 2 | 255 => mapping_table,
            _ => {
                return Err(format!(
                    "channel mapping family {mapping_family} is not supported"
                ));
            }
        };
        let Some([stream_count, coupled_count, mapping @ ..]) =
            mapping_table.get(..2 + channel_count)
        else {
            return Err(INVALID_HEADER.into());
        };
        let mapping = match mapping_family {
            1 => get_vorbis_channel_indices(channel_count)
                .iter()
                .map(|&index| mapping[index])
                .collect(),
            _ => mapping.to_vec(),
        };
        let mut decoder = OpusMSDecoder::new(
            RATE as i32,
            channel_count as i32,
            (*stream_count).into(),
            (*coupled_count).into(),
            &mapping,
        )
        .map_err(|_| INVALID_HEADER)?;
        decoder.set_gain(gain.into());
        Ok(Self {
            decoder,
            channel_count,
            pre_skip_s: pre_skip as f64 / f64::from(RATE),
            scratch: vec![0; MAX_PACKET_FRAMES * channel_count],
        })
    }

    /// Appends the samples of `packet` to `samples`.
    pub fn decode(&mut self, packet: &[u8], samples: &mut Vec<f32>) -> Result<(), String> {
        let frame_count = self
            .decoder
            .decode(
                Some(packet),
                packet.len() as i32,
                &mut self.scratch,
                MAX_PACKET_FRAMES as i32,
                false,
            )
            .map_err(|code| format!("Opus error {code}"))?;
        let decoded = &self.scratch[..frame_count as usize * self.channel_count];
        samples.extend(decoded.iter().map(|&sample| f32::from(sample) / 32_768.0));
        Ok(())
    }
}
