//! Decodes packets to interleaved samples in WAV channel order, with the library that is correct for each codec.

mod aac;
mod channel_order;
mod mpeg;
mod opus;
mod vorbis;

use std::io;

use symphonia::core::codecs::audio::well_known as ids;
use symphonia::core::codecs::audio::{
    AudioCodecId, AudioCodecParameters, AudioDecoder, AudioDecoderOptions,
};
use symphonia::core::packet::Packet;

use crate::io::audio::messages::{create_unsupported_codec_error, describe_codec};
use channel_order::reorder_alac_channels;
use opus::OpusDecoder;
use vorbis::VorbisDecoder;

#[derive(Clone, Copy, PartialEq)]
pub struct SignalSpec {
    pub rate: u32,
    pub channels: usize,
}

pub enum Codec {
    Aac(Box<rusty_aac::AacDecoder>),
    MpegLayer1Or2(Box<nanomp3_core::Decoder>),
    Opus(Box<OpusDecoder>),
    /// Symphonia decodes Vorbis with more than two channels as noise, because it decouples them in the wrong order.
    MultichannelVorbis(Box<VorbisDecoder>),
    Symphonia(Box<dyn AudioDecoder>),
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters) -> io::Result<Self> {
        let channel_count = count_channels(parameters);
        let name = get_codec_name(parameters.codec);
        let header = parameters.extra_data.as_deref().unwrap_or_default();
        let result = match parameters.codec {
            ids::CODEC_ID_AAC => {
                aac::create_decoder(parameters).map(|decoder| Self::Aac(decoder.into()))
            }
            ids::CODEC_ID_MP1 | ids::CODEC_ID_MP2 => Ok(Self::MpegLayer1Or2(Box::default())),
            ids::CODEC_ID_OPUS => {
                OpusDecoder::new(header).map(|decoder| Self::Opus(decoder.into()))
            }
            ids::CODEC_ID_VORBIS if !(1..=2).contains(&channel_count) => {
                VorbisDecoder::new(header).map(|decoder| Self::MultichannelVorbis(decoder.into()))
            }
            id if symphonia::default::get_codecs()
                .get_audio_decoder(id)
                .is_none() =>
            {
                return Err(create_unsupported_codec_error(name, channel_count));
            }
            _ => create_symphonia_decoder(parameters.clone()).map(Self::Symphonia),
        };
        result.map_err(|cause| {
            io::Error::other(format!(
                "cannot decode {} ({cause})",
                describe_codec(name, channel_count)
            ))
        })
    }

    /// The encoder delay, if the codec's own header declares it.
    pub fn get_delay_s(&self) -> Option<f64> {
        match self {
            Self::Opus(decoder) => Some(decoder.pre_skip_s),
            _ => None,
        }
    }

    /// Decodes and trims `packet` into the empty vector `samples`, which stays empty on failure.
    pub fn decode(
        &mut self,
        packet: &Packet,
        samples: &mut Vec<f32>,
    ) -> Result<SignalSpec, String> {
        let (rate, channels) = match self {
            Self::Aac(decoder) => {
                let decoded = decoder
                    .decode(&packet.data, None)
                    .map_err(|error| error.to_string())?;
                *samples = decoded.samples;
                (decoded.sample_rate, decoded.channels.into())
            }
            Self::MpegLayer1Or2(decoder) => {
                let info = mpeg::decode_frame(decoder, &packet.data, samples)?;
                (info.sample_rate, info.channels.num().into())
            }
            Self::Opus(decoder) => {
                decoder.decode(&packet.data, samples)?;
                (opus::RATE, decoder.channel_count)
            }
            Self::MultichannelVorbis(decoder) => {
                decoder.decode(&packet.data, samples)?;
                (
                    decoder.identification.audio_sample_rate,
                    decoder.identification.audio_channels.into(),
                )
            }
            Self::Symphonia(decoder) => {
                // Symphonia's decoders apply the trims themselves.
                let decoded = decoder.decode(packet).map_err(|error| error.to_string())?;
                decoded.copy_to_vec_interleaved(samples);
                let spec = SignalSpec {
                    rate: decoded.spec().rate(),
                    channels: decoded.num_planes(),
                };
                if decoder.codec_params().codec == ids::CODEC_ID_ALAC {
                    reorder_alac_channels(samples, spec.channels);
                }
                return Ok(spec);
            }
        };
        samples.truncate(
            samples
                .len()
                .saturating_sub(packet.trim_end.get() as usize * channels),
        );
        samples.drain(
            ..samples
                .len()
                .min(packet.trim_start.get() as usize * channels),
        );
        Ok(SignalSpec { rate, channels })
    }
}

fn create_symphonia_decoder(
    mut parameters: AudioCodecParameters,
) -> Result<Box<dyn AudioDecoder>, String> {
    // Containers declare the 8 coded bits of G.711, which the decoder rejects because it outputs 16.
    if matches!(
        parameters.codec,
        ids::CODEC_ID_PCM_ALAW | ids::CODEC_ID_PCM_MULAW
    ) {
        parameters.bits_per_sample = None;
        parameters.bits_per_coded_sample = None;
    }
    symphonia::default::get_codecs()
        .make_audio_decoder(&parameters, &AudioDecoderOptions::default())
        .map_err(|error| error.to_string())
}

/// The bits per sample of a lossless codec, or `None` for a lossy one.
pub fn get_bit_depth(parameters: &AudioCodecParameters) -> Option<u32> {
    match parameters.codec {
        ids::CODEC_ID_ALAC => parse_alac_bit_depth(parameters.extra_data.as_deref()?),
        ids::CODEC_ID_AAC
        | ids::CODEC_ID_MP1
        | ids::CODEC_ID_MP2
        | ids::CODEC_ID_MP3
        | ids::CODEC_ID_OPUS
        | ids::CODEC_ID_VORBIS => None,
        _ => parameters.bits_per_sample,
    }
}

/// The declared channel count, or 0.
pub fn count_channels(parameters: &AudioCodecParameters) -> usize {
    parameters
        .channels
        .as_ref()
        .map_or(0, |channels| channels.count())
}

/// Some containers wrap the ALAC configuration in boxes.
fn parse_alac_bit_depth(configuration: &[u8]) -> Option<u32> {
    let start = configuration
        .windows(4)
        .rposition(|id| id == b"alac")
        .map_or(0, |offset| offset + 8);
    configuration
        .get(start + 5)
        .map(|&bit_depth| bit_depth.into())
}

fn get_codec_name(id: AudioCodecId) -> &'static str {
    match id {
        ids::CODEC_ID_AAC => "AAC",
        ids::CODEC_ID_AC3 => "AC-3",
        ids::CODEC_ID_AC4 => "AC-4",
        ids::CODEC_ID_ALAC => "ALAC",
        ids::CODEC_ID_DCA => "DTS",
        ids::CODEC_ID_EAC3 => "E-AC-3",
        ids::CODEC_ID_FLAC => "FLAC",
        ids::CODEC_ID_OPUS => "Opus",
        ids::CODEC_ID_SPEEX => "Speex",
        ids::CODEC_ID_TRUEHD => "TrueHD",
        ids::CODEC_ID_TTA => "TTA",
        ids::CODEC_ID_VORBIS => "Vorbis",
        ids::CODEC_ID_WAVPACK => "WavPack",
        ids::CODEC_ID_WMA => "WMA",
        _ => "audio",
    }
}
