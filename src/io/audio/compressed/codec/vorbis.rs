//! Decodes Vorbis with lewton.
//!
//! A packet's timestamp and trims assume that its samples end at the center of its window. For a long block that
//! precedes a short one, lewton returns samples beyond the center, so those are deferred to the next packet.

use lewton::audio::{PreviousWindowRight, get_decoded_sample_count, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};

use super::channel_order::get_vorbis_channel_indices;

const IDENTIFICATION_HEADER_SIZE: usize = 30;

pub struct VorbisDecoder {
    pub identification: IdentHeader,
    setup: SetupHeader,
    overlap: PreviousWindowRight,
    channel_indices: Vec<usize>,
    is_previous_block_short: bool,
    deferred_samples: Vec<f32>,
}

impl VorbisDecoder {
    /// `headers` is the identification header followed by the setup header.
    pub fn new(headers: &[u8]) -> Result<Self, String> {
        let (identification, setup) = headers
            .split_at_checked(IDENTIFICATION_HEADER_SIZE)
            .ok_or("missing headers")?;
        let identification =
            read_header_ident(identification).map_err(|error| error.to_string())?;
        let block_sizes = (identification.blocksize_0, identification.blocksize_1);
        let setup = read_header_setup(setup, identification.audio_channels, block_sizes)
            .map_err(|error| error.to_string())?;
        Ok(Self {
            channel_indices: get_vorbis_channel_indices(identification.audio_channels.into()),
            identification,
            setup,
            overlap: PreviousWindowRight::new(),
            is_previous_block_short: false,
            deferred_samples: Vec::new(),
        })
    }

    /// Decodes `packet` into the empty vector `samples`.
    pub fn decode(&mut self, packet: &[u8], samples: &mut Vec<f32>) -> Result<(), String> {
        let planes: Vec<Vec<f32>> =
            read_audio_packet_generic(&self.identification, &self.setup, packet, &mut self.overlap)
                .map_err(|error| error.to_string())?;
        let window_frames = get_decoded_sample_count(&self.identification, &self.setup, packet)
            .map_err(|error| error.to_string())?;
        let deferred_count = self.count_deferred_frames(window_frames) * planes.len();
        // The first packet, and the first after an error, only initializes the overlap.
        if planes[0].is_empty() {
            self.deferred_samples = vec![0.0; deferred_count];
            return Ok(());
        }
        samples.append(&mut self.deferred_samples);
        let start = samples.len();
        samples.resize(start + planes[0].len() * planes.len(), 0.0);
        for (output_index, &plane_index) in self.channel_indices.iter().enumerate() {
            let frames = samples[start..].chunks_exact_mut(planes.len());
            for (frame, &sample) in frames.zip(&planes[plane_index]) {
                frame[output_index] = sample;
            }
        }
        self.deferred_samples
            .extend(samples.drain(samples.len().saturating_sub(deferred_count)..));
        Ok(())
    }

    /// How many of a block's `window_frames` lie beyond its center.
    fn count_deferred_frames(&mut self, window_frames: usize) -> usize {
        let short_size = 1_usize << self.identification.blocksize_0;
        let long_size = 1_usize << self.identification.blocksize_1;
        let is_short = window_frames == short_size / 2;
        // Next to a short block, the flat top of a long window extends this far from its center.
        let flat_frames = (long_size - short_size) / 4;
        let frames_to_center = long_size / 2
            - if self.is_previous_block_short {
                flat_frames
            } else {
                0
            };
        self.is_previous_block_short = is_short;
        window_frames
            .saturating_sub(frames_to_center)
            .min(flat_frames)
    }
}
