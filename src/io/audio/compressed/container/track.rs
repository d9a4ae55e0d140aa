//! Selects an audio track of a container.

use std::io;
use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_ALAC, CODEC_ID_MP1, CODEC_ID_MP2, CODEC_ID_MP3,
};
use symphonia::core::formats::{FormatReader, Track};

use super::mpeg::{Layer, MpegReader};
use super::source::Inspection;
use crate::io::audio::compressed::codec::count_channels;
use crate::io::audio::messages::create_unsupported_codec_error;

pub struct AudioTrack {
    pub id: u32,
    pub parameters: AudioCodecParameters,
    /// The unit of packet timestamps.
    pub tick_s: f64,
    pub declared_duration_s: Option<f64>,
    /// The encoder delay that the packets' trims do not already remove.
    pub delay_s: f64,
    /// The intervals of an MP4 edit list, or none.
    pub edits_s: Vec<Range<f64>>,
}

struct Candidate<'a> {
    track: &'a Track,
    parameters: &'a AudioCodecParameters,
}

impl AudioTrack {
    /// The track of an MP1, MP2 or MP3 file.
    pub fn from_mpeg(reader: &MpegReader, layer: Layer) -> Self {
        let mut parameters = AudioCodecParameters::new();
        parameters.for_codec(match layer {
            Layer::One => CODEC_ID_MP1,
            Layer::Two => CODEC_ID_MP2,
            Layer::Three => CODEC_ID_MP3,
        });
        let tick_s = 1.0 / f64::from(reader.rate);
        Self {
            id: 0,
            parameters,
            tick_s,
            declared_duration_s: Some(reader.frame_count as f64 * tick_s),
            delay_s: 0.0,
            edits_s: Vec::new(),
        }
    }

    /// Selects the only audio track, or the one with the one-based `track_number`.
    pub fn select(
        reader: &dyn FormatReader,
        track_number: Option<usize>,
        inspection: &Inspection,
    ) -> io::Result<Self> {
        let candidates: Vec<_> = reader.tracks().iter().filter_map(Candidate::new).collect();
        let Candidate { track, parameters } = match (track_number, &candidates[..]) {
            (_, []) => return Err(create_no_track_error(inspection)),
            (None, [candidate]) => candidate,
            (Some(number), _) if (1..=candidates.len()).contains(&number) => {
                &candidates[number - 1]
            }
            _ => return Err(create_selection_error(&candidates)),
        };
        let mut parameters = (*parameters).clone();
        if let Some(header) = &inspection.codec_header {
            parameters.extra_data = Some(header.clone());
        }
        let frame_s = 1.0 / f64::from(parameters.sample_rate.unwrap_or(1).max(1));
        let is_caf = reader.format_info().short_name == "caf";
        // Some writers round the length of an ALAC CAF file up to whole packets.
        let is_length_rounded = is_caf && parameters.codec == CODEC_ID_ALAC;
        let declared_frames = track
            .num_frames
            .filter(|&count| count > 0 && !is_length_rounded);
        Ok(Self {
            id: track.id,
            parameters,
            tick_s: track.time_base.map_or(0.0, |base| {
                f64::from(base.numer.get()) / f64::from(base.denom.get())
            }),
            declared_duration_s: declared_frames.map(|count| count as f64 * frame_s),
            delay_s: f64::from(track.delay.filter(|_| is_caf).unwrap_or(0)) * frame_s,
            edits_s: inspection
                .edits_s
                .get(&track.id)
                .cloned()
                .unwrap_or_default(),
        })
    }
}

impl<'a> Candidate<'a> {
    fn new(track: &'a Track) -> Option<Self> {
        let parameters = track.codec_params.as_ref()?.audio()?;
        Some(Self { track, parameters })
    }
}

fn create_no_track_error(inspection: &Inspection) -> io::Error {
    match &inspection.codec_name {
        Some(name) => create_unsupported_codec_error(name, 0),
        None => io::Error::other("the file has no audio track in a supported codec"),
    }
}

fn create_selection_error(candidates: &[Candidate]) -> io::Error {
    let describe_candidate = |(candidate, number): (&Candidate, usize)| {
        let channel_count = count_channels(candidate.parameters);
        let rate = candidate.parameters.sample_rate.unwrap_or(0);
        let language = match candidate.track.language.as_deref() {
            None | Some("und") => String::new(),
            Some(language) => format!(", {}", language.escape_debug()),
        };
        format!("#{number} ({channel_count} ch, {rate} Hz{language})")
    };
    let descriptions: Vec<_> = candidates.iter().zip(1..).map(describe_candidate).collect();
    io::Error::other(format!(
        "select an audio track by appending its number to the file name: {}",
        descriptions.join(", ")
    ))
}
