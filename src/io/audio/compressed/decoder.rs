//! Concatenates decoded packets. Lost packets are replaced by silence, so that later samples keep their timing, and
//! encoder delay and edited-out intervals are skipped.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;

use super::codec::SignalSpec;
use super::packets::{Event, PacketReader};
use crate::Encoding;
use crate::io::audio::format::Format;
use crate::io::audio::messages::{NO_SAMPLES, TRUNCATED_HEADER, describe_truncation};
use crate::io::audio::signature::FileType;

/// Rounded or wall-clock timestamps deviate by less than this or half a packet, whichever is longer.
const MAX_JITTER_S: f64 = 0.002;
/// A longer total of gaps indicates a corrupt timestamp, not lost packets.
const MAX_TOTAL_GAP_S: f64 = 600.0;
/// The maximum number of gaps that a warning lists.
const MAX_LISTED_GAPS: usize = 3;

/// Positions and intervals are in frames from the start of the track, including skipped frames.
pub struct Decoder {
    packets: PacketReader,
    pub format: Format,
    /// The samples of the current packet, and the index of the first unread one.
    packet_samples: Vec<f32>,
    packet_index: usize,
    /// The frames of silence that precede the current packet.
    pending_silence: u64,
    position: u64,
    /// The position at which the current link of a chained stream starts.
    link_start: u64,
    /// The intervals that remain to be output.
    output_intervals: VecDeque<Range<u64>>,
    output_frames: u64,
    gaps: Vec<Range<u64>>,
    total_gap_frames: u64,
    is_last_packet_corrupt: bool,
    has_ended: bool,
}

impl Decoder {
    /// `track_number` counts the audio tracks from 1.
    pub fn open(file: File, file_type: FileType, track_number: Option<usize>) -> io::Result<Self> {
        let mut packets = PacketReader::open(file, file_type, track_number)?;
        let mut packet_samples = Vec::new();
        // Only a decoded packet gives a reliable rate and channel count.
        let spec = read_first_packet(&mut packets, &mut packet_samples)?;
        let encoding = match packets.get_bit_depth() {
            Some(25..) => Encoding::F32,
            Some(17..) => Encoding::I24,
            _ => Encoding::I16,
        };
        let format = Format {
            rate: spec.rate,
            channels: spec.channels,
            encoding,
        };
        format.check_limits()?;
        let mut decoder = Self {
            packets,
            format,
            packet_samples,
            packet_index: 0,
            pending_silence: 0,
            position: 0,
            link_start: 0,
            output_intervals: VecDeque::new(),
            output_frames: 0,
            gaps: Vec::new(),
            total_gap_frames: 0,
            is_last_packet_corrupt: false,
            has_ended: false,
        };
        decoder.start_link()?;
        Ok(decoder)
    }

    /// The length in the header. For some formats it is an estimate.
    pub fn get_declared_frames(&self) -> Option<u64> {
        Some(
            self.format
                .seconds_to_frames(self.packets.get_declared_duration_s()?),
        )
    }

    pub fn is_lossy(&self) -> bool {
        self.packets.get_bit_depth().is_none()
    }

    /// Describes the corruption and truncation found so far.
    pub fn describe_defects(&self) -> Option<String> {
        let defects = [self.describe_gaps(), self.describe_end()];
        defects
            .into_iter()
            .flatten()
            .reduce(|first, second| format!("{first}; {second}"))
    }

    /// Fills `samples` unless the audio ends first, and returns the sample count.
    pub fn read(&mut self, samples: &mut [f32]) -> io::Result<usize> {
        let channels = self.format.channels;
        let mut filled = 0;
        while filled < samples.len()
            && !self.has_ended
            && let Some(interval) = self.output_intervals.front().cloned()
        {
            if self.position >= interval.end {
                self.output_intervals.pop_front();
            } else if self.packet_index == self.packet_samples.len() {
                self.process_next_event()?;
            } else if self.position < interval.start {
                self.consume_frames(interval.start - self.position);
            } else {
                let output = &mut samples[filled..];
                let max_frames =
                    (interval.end - self.position).min((output.len() / channels) as u64);
                let is_silence = self.pending_silence > 0;
                let start_index = self.packet_index;
                let frame_count = self.consume_frames(max_frames);
                let output = &mut output[..frame_count as usize * channels];
                if is_silence {
                    output.fill(0.0);
                } else {
                    output.copy_from_slice(&self.packet_samples[start_index..self.packet_index]);
                }
                filled += output.len();
                self.output_frames += frame_count;
            }
        }
        if self.output_frames == 0 && !samples.is_empty() {
            return Err(io::Error::other(describe_empty_track(&self.packets)));
        }
        Ok(filled)
    }

    /// Advances by up to `max_frames` of either pending silence or the current packet, and returns the frame count.
    fn consume_frames(&mut self, max_frames: u64) -> u64 {
        let frame_count;
        if self.pending_silence > 0 {
            frame_count = max_frames.min(self.pending_silence);
            self.pending_silence -= frame_count;
        } else {
            let unread_frames =
                (self.packet_samples.len() - self.packet_index) / self.format.channels;
            frame_count = max_frames.min(unread_frames as u64);
            self.packet_index += frame_count as usize * self.format.channels;
        }
        self.position += frame_count;
        frame_count
    }

    fn process_next_event(&mut self) -> io::Result<()> {
        self.packet_index = 0;
        match self.packets.read_event(&mut self.packet_samples)? {
            Event::Samples { spec, time_s } => {
                self.check_spec(spec)?;
                self.fill_gap(time_s)?;
            }
            Event::CorruptPacket { .. } => self.is_last_packet_corrupt = true,
            Event::NewLink => self.start_link()?,
            Event::End => self.has_ended = true,
        }
        Ok(())
    }

    /// Starts the track, or a further link of a chained stream, which has its own timestamps and encoder delay.
    fn start_link(&mut self) -> io::Result<()> {
        self.link_start = self.position;
        let to_position = |time_s| {
            self.link_start
                .saturating_add(self.format.seconds_to_frames(time_s))
        };
        let intervals: Vec<_> = self
            .packets
            .get_output_intervals_s()
            .into_iter()
            .map(|interval| to_position(interval.start)..to_position(interval.end))
            .collect();
        // An edit's duration is rounded more coarsely than its start.
        let tolerance = self.format.seconds_to_frames(MAX_JITTER_S);
        if intervals
            .array_windows()
            .any(|[first, second]| second.start.saturating_add(tolerance) < first.end)
        {
            return Err(io::Error::other(
                "the MP4 edit list repeats or reorders audio; export the file from its editor",
            ));
        }
        self.output_intervals = intervals.into();
        Ok(())
    }

    fn check_spec(&self, spec: SignalSpec) -> io::Result<()> {
        let Format { rate, channels, .. } = self.format;
        if spec == (SignalSpec { rate, channels }) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the format changes at {:.1} s from {channels} ch at {rate} Hz to {} ch at {} Hz",
            self.format.frames_to_seconds(self.position),
            spec.channels,
            spec.rate,
        )))
    }

    /// Schedules silence if the current packet's timestamp, `time_s`, is later than the current position.
    fn fill_gap(&mut self, time_s: f64) -> io::Result<()> {
        let gap_frames = self
            .format
            .seconds_to_frames(time_s)
            .saturating_sub(self.position - self.link_start);
        let packet_frames = (self.packet_samples.len() / self.format.channels) as u64;
        let tolerance = if std::mem::take(&mut self.is_last_packet_corrupt) {
            0
        } else {
            self.format
                .seconds_to_frames(MAX_JITTER_S)
                .max(packet_frames / 2)
        };
        if gap_frames <= tolerance {
            return Ok(());
        }
        self.total_gap_frames = self.total_gap_frames.saturating_add(gap_frames);
        if self.format.frames_to_seconds(self.total_gap_frames) > MAX_TOTAL_GAP_S {
            return Err(io::Error::other(format!(
                "the file is corrupt at {:.1} s: its timestamps skip more than {MAX_TOTAL_GAP_S} s",
                self.format.frames_to_seconds(self.position)
            )));
        }
        self.pending_silence = gap_frames;
        self.gaps.push(self.position..self.position + gap_frames);
        Ok(())
    }

    fn describe_gaps(&self) -> Option<String> {
        let describe_gap = |gap: &Range<u64>| {
            let start_s = self.format.frames_to_seconds(gap.start);
            let end_s = self.format.frames_to_seconds(gap.end);
            format!("{start_s:.2} to {end_s:.2} s")
        };
        let mut items: Vec<_> = self
            .gaps
            .iter()
            .take(MAX_LISTED_GAPS)
            .map(describe_gap)
            .collect();
        if self.gaps.len() > MAX_LISTED_GAPS {
            items.push(format!("{} more", self.gaps.len() - MAX_LISTED_GAPS));
        }
        (!items.is_empty()).then(|| {
            format!(
                "the file is corrupt; lost packets were replaced by silence: {}",
                items.join(", ")
            )
        })
    }

    fn describe_end(&self) -> Option<String> {
        let missing_frames = self
            .get_declared_frames()
            .unwrap_or(0)
            .saturating_sub(self.position);
        // The declared length of a lossy stream may be an estimate, or include the encoder's padding.
        let is_truncated = self.packets.is_truncated() || (missing_frames > 0 && !self.is_lossy());
        if self.has_ended && is_truncated {
            let declared_frames =
                (missing_frames > 0).then(|| self.output_frames.saturating_add(missing_frames));
            return Some(describe_truncation(
                self.format,
                declared_frames,
                self.output_frames,
            ));
        }
        let time_s = self.format.frames_to_seconds(self.position);
        self.is_last_packet_corrupt
            .then(|| format!("the file is corrupt from {time_s:.2} s to its end"))
    }
}

fn read_first_packet(packets: &mut PacketReader, samples: &mut Vec<f32>) -> io::Result<SignalSpec> {
    loop {
        let cause = match packets.read_event(samples)? {
            Event::Samples { spec, .. } => return Ok(spec),
            Event::NewLink => continue,
            Event::CorruptPacket { cause } => {
                format!("the first packet cannot be decoded ({cause})")
            }
            Event::End => describe_empty_track(packets).into(),
        };
        return Err(io::Error::other(cause));
    }
}

/// The cause of a track that ended without any output.
fn describe_empty_track(packets: &PacketReader) -> &'static str {
    let is_truncated = packets.is_truncated() || packets.get_declared_duration_s().is_some();
    if is_truncated {
        TRUNCATED_HEADER
    } else {
        NO_SAMPLES
    }
}
