//! One audio track of a container, as decoded packets with timestamps.

use std::fs::File;
use std::io;
use std::ops::Range;

use super::codec::{self, Codec, SignalSpec};
use super::container::{Container, Demuxed};
use crate::io::audio::signature::FileType;

pub struct PacketReader {
    container: Container,
    codec: Codec,
    /// The timestamp of the first sample of the current link.
    first_timestamp: Option<i64>,
}

pub enum Event {
    /// At least one frame was decoded. `time_s` counts from the start of the current link.
    Samples {
        spec: SignalSpec,
        time_s: f64,
    },
    CorruptPacket {
        cause: String,
    },
    /// The next link of a chained Ogg stream begins.
    NewLink,
    End,
}

impl PacketReader {
    pub fn open(file: File, file_type: FileType, track_number: Option<usize>) -> io::Result<Self> {
        let container = Container::open(file, file_type, track_number)?;
        let codec = Codec::new(&container.track.parameters)?;
        Ok(Self {
            container,
            codec,
            first_timestamp: None,
        })
    }

    /// `None` for a lossy codec.
    pub fn get_bit_depth(&self) -> Option<u32> {
        codec::get_bit_depth(&self.container.track.parameters)
    }

    pub fn get_declared_duration_s(&self) -> Option<f64> {
        self.container.track.declared_duration_s
    }

    /// Reliable only after [`Event::End`].
    pub fn is_truncated(&self) -> bool {
        self.container.is_truncated
    }

    /// The intervals of the current link that are meant to be played, in order.
    pub fn get_output_intervals_s(&self) -> Vec<Range<f64>> {
        let track = &self.container.track;
        if !track.edits_s.is_empty() {
            return track.edits_s.clone();
        }
        let delay_s = self.codec.get_delay_s().unwrap_or(track.delay_s);
        std::iter::once(delay_s..f64::INFINITY).collect()
    }

    /// Replaces `samples` by those of the next packet, or clears it for any other event.
    pub fn read_event(&mut self, samples: &mut Vec<f32>) -> io::Result<Event> {
        loop {
            samples.clear();
            let packet = match self.container.read_packet()? {
                Demuxed::Packet(packet) => packet,
                Demuxed::End => return Ok(Event::End),
                Demuxed::NewLink => {
                    self.codec = Codec::new(&self.container.track.parameters)?;
                    self.first_timestamp = None;
                    return Ok(Event::NewLink);
                }
            };
            let spec = match self.codec.decode(&packet, samples) {
                Ok(spec) => spec,
                Err(cause) => return Ok(Event::CorruptPacket { cause }),
            };
            if !samples.is_empty() {
                let timestamp = packet
                    .pts
                    .get()
                    .saturating_add_unsigned(packet.trim_start.get());
                let ticks =
                    timestamp.saturating_sub(*self.first_timestamp.get_or_insert(timestamp));
                let time_s = ticks as f64 * self.container.track.tick_s;
                return Ok(Event::Samples { spec, time_s });
            }
        }
    }
}
