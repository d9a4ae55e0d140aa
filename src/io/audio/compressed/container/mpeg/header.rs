//! The frame header of MPEG-1, MPEG-2 and MPEG-2.5 audio, and the Xing header that an MP3 encoder stores in a frame.

use crate::io::audio::bytes::ByteOrder;

/// The delay of an MP3 decoder in sample frames, which a LAME header's delay and padding do not include.
const DECODER_DELAY: u64 = 529;

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    One,
    Two,
    Three,
}

#[derive(Clone, Copy)]
pub struct FrameHeader {
    pub rate: u32,
    pub bitrate_kbps: u16,
    /// The duration in sample frames.
    pub duration: u16,
    /// The size in bytes, including the header.
    pub size: u16,
    is_mpeg1: bool,
    is_mono: bool,
}

/// The fields of a Xing or Info header and its LAME extension.
#[derive(Default)]
pub struct XingHeader {
    pub packet_count: Option<u64>,
    /// The sample frames to discard at the start.
    pub delay: u64,
    /// The sample frames to discard at the end.
    pub padding: u64,
}

impl Layer {
    /// The bit rates for the indices 1 to 14.
    fn get_bitrates_kbps(self, is_mpeg1: bool) -> &'static [u16; 14] {
        match (self, is_mpeg1) {
            (Self::One, true) => &[
                32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448,
            ],
            (Self::Two, true) => &[
                32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384,
            ],
            (Self::Three, true) => &[
                32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320,
            ],
            (Self::One, false) => &[
                32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256,
            ],
            (_, false) => &[8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        }
    }
}

impl FrameHeader {
    /// Returns `None` unless `bytes` starts with a valid header of `layer`.
    pub fn parse(bytes: &[u8], layer: Layer) -> Option<Self> {
        let word = u32::from_be_bytes(*bytes.first_chunk()?);
        let get_bits = |shift: u32, width: u32| (word >> shift & ((1 << width) - 1)) as usize;
        // The layers are coded as 3, 2 and 1.
        if get_bits(21, 11) != 0x7ff || get_bits(17, 2) != 3 - layer as usize {
            return None;
        }
        let rate_divisor = [Some(4), None, Some(2), Some(1)][get_bits(19, 2)]?;
        let is_mpeg1 = rate_divisor == 1;
        let rate = [44_100, 48_000, 32_000].get(get_bits(10, 2))? / rate_divisor;
        let bitrate_kbps = *layer
            .get_bitrates_kbps(is_mpeg1)
            .get(get_bits(12, 4).checked_sub(1)?)?;
        let duration: u16 = match layer {
            Layer::One => 384,
            Layer::Three if !is_mpeg1 => 576,
            _ => 1152,
        };
        let slot_size = if layer == Layer::One { 4 } else { 1 };
        let slot_count = 125 * u32::from(duration) * u32::from(bitrate_kbps) / rate / slot_size;
        let padding_slots = get_bits(9, 1) as u32;
        Some(Self {
            rate,
            bitrate_kbps,
            duration,
            size: ((slot_count + padding_slots) * slot_size) as u16,
            is_mpeg1,
            is_mono: get_bits(6, 2) == 3,
        })
    }

    /// The mean frame size in bytes at this bit rate.
    pub fn get_mean_size(&self) -> f64 {
        125.0 * f64::from(self.duration) * f64::from(self.bitrate_kbps) / f64::from(self.rate)
    }
}

impl XingHeader {
    /// Returns `None` if `frame` contains audio. A VBRI frame gives an empty header.
    pub fn parse(frame: &[u8], header: FrameHeader) -> Option<Self> {
        if frame.get(36..40) == Some(b"VBRI") {
            return Some(Self::default());
        }
        let side_info_size = match (header.is_mpeg1, header.is_mono) {
            (true, false) => 32,
            (false, true) => 9,
            _ => 17,
        };
        let tag = frame
            .get(4 + side_info_size..)
            .filter(|tag| tag.starts_with(b"Xing") || tag.starts_with(b"Info"))?;
        // Each flag announces a field: the frame count, the byte count, the seek table and the quality.
        let flags = *tag.get(7)?;
        let field_sizes = [4, 4, 100, 4]
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| flags >> bit & 1 == 1);
        let lame_offset = 8 + field_sizes.map(|(_, size)| size).sum::<usize>();
        let is_lame = matches!(
            tag.get(lame_offset..lame_offset + 4),
            Some(b"LAME" | b"Lavf" | b"Lavc")
        );
        let trims = ByteOrder::Big
            .parse_field(tag, lame_offset + 21, 3)
            .filter(|_| is_lame);
        Some(Self {
            packet_count: ByteOrder::Big
                .parse_field(tag, 8, 4)
                .filter(|_| flags & 1 == 1),
            delay: trims.map_or(0, |trims| (trims >> 12) + DECODER_DELAY),
            padding: trims.map_or(0, |trims| (trims & 0xfff).saturating_sub(DECODER_DELAY)),
        })
    }
}
