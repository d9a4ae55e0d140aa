//! Extracts the packets of one audio track. Symphonia parses the containers, after each one's module has inspected the
//! file for truncation and supplied the patches that Symphonia needs to open it.

mod adts;
mod chunked;
mod flac;
mod matroska;
mod mp4;
mod mpeg;
mod ogg;
mod source;
mod track;

use std::fs::File;
use std::io;

use symphonia::core::errors::Error;
use symphonia::core::formats::FormatReader;
use symphonia::core::formats::probe::Hint;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::messages::{TRUNCATED_HEADER, check_single_track};
use crate::io::audio::signature::{FileType, HEADER_SIZE};
use crate::io::audio::tags::skip_tags;
use adts::AdtsReader;
pub use matroska::find_matroska_end;
pub use mp4::find_mp4_end;
use mpeg::{Layer, MpegReader};
use source::{Inspection, PatchedSource};
use track::AudioTrack;

pub struct Container {
    demuxer: Demuxer,
    file_type: FileType,
    track_number: Option<usize>,
    pub track: AudioTrack,
    /// Reliable only after [`Demuxed::End`].
    pub is_truncated: bool,
    /// The last bytes of a FLAC file without a declared length, which is complete only if a packet ends with them.
    flac_tail: Option<Vec<u8>>,
}

enum Demuxer {
    Adts(AdtsReader),
    Mpeg(MpegReader),
    Symphonia(Box<dyn FormatReader>),
}

pub enum Demuxed {
    Packet(Packet),
    /// The next link of a chained Ogg stream begins, and `track` has been replaced.
    NewLink,
    End,
}

impl Container {
    /// `track_number` counts the audio tracks from 1.
    pub fn open(file: File, file_type: FileType, track_number: Option<usize>) -> io::Result<Self> {
        let mut bytes = RandomAccessFile::new(&file)?;
        let start = skip_tags(&mut bytes, 0)?;
        let header = bytes.read_at(start, HEADER_SIZE as u64)?;
        // An ID3 tag hides the signature of a FLAC file.
        let is_flac = header.starts_with(b"fLaC");
        if matches!(file_type, FileType::ElementaryStream | FileType::Unknown)
            && !is_flac
            && rusty_aac::parse_adts(&header).is_err()
            && let Some(layer) = mpeg::detect_layer(&mut bytes, start)?
        {
            return Self::open_mpeg(&file, layer, track_number);
        }
        let inspection = match file_type {
            FileType::Wav => chunked::inspect(&file, &chunked::WAV)?,
            FileType::Aiff => chunked::inspect(&file, &chunked::AIFF)?,
            FileType::Caf => chunked::inspect_caf(&file)?,
            FileType::Matroska => matroska::inspect(&mut bytes)?,
            FileType::Mp4 => mp4::inspect(&mut bytes)?,
            FileType::Ogg => ogg::inspect(&mut bytes)?,
            _ if is_flac => flac::inspect(&mut bytes)?,
            _ => Inspection::default(),
        };
        let reader = probe_format(&file, file_type, &inspection)?;
        let format_name = reader.format_info().short_name;
        // Symphonia accepts so few frame headers that other binary files match by chance.
        if matches!(format_name, "mp1" | "mp2" | "mp3") {
            return Err(create_no_format_error(file_type));
        }
        let mut track = AudioTrack::select(&*reader, track_number, &inspection)?;
        let demuxer = if format_name == "aac" {
            // The decoder reads the channel configuration from each frame.
            track.parameters.channels = None;
            Demuxer::Adts(AdtsReader::open(&file)?)
        } else {
            Demuxer::Symphonia(reader)
        };
        let flac_tail = (format_name == "flac" && track.declared_duration_s.is_none())
            .then(|| flac::read_tail(&mut bytes, &inspection))
            .transpose()?;
        Ok(Self {
            demuxer,
            file_type,
            track_number,
            is_truncated: inspection.is_truncated,
            flac_tail,
            track,
        })
    }

    fn open_mpeg(file: &File, layer: Layer, track_number: Option<usize>) -> io::Result<Self> {
        check_single_track(track_number)?;
        let reader = MpegReader::open(file, layer)?;
        Ok(Self {
            track: AudioTrack::from_mpeg(&reader, layer),
            demuxer: Demuxer::Mpeg(reader),
            file_type: FileType::ElementaryStream,
            track_number,
            is_truncated: false,
            flac_tail: None,
        })
    }

    pub fn read_packet(&mut self) -> io::Result<Demuxed> {
        match self.read_track_packet() {
            Ok(Some(packet)) => {
                if let Some(tail) = &self.flac_tail {
                    self.is_truncated = !packet.data.ends_with(tail);
                }
                Ok(Demuxed::Packet(packet))
            }
            Ok(None) => Ok(Demuxed::End),
            Err(Error::ResetRequired) if let Demuxer::Symphonia(reader) = &self.demuxer => {
                self.track =
                    AudioTrack::select(&**reader, self.track_number, &Inspection::default())?;
                Ok(Demuxed::NewLink)
            }
            Err(Error::IoError(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                // A complete Matroska segment of unknown size also ends with this error.
                self.is_truncated |= self.file_type != FileType::Matroska;
                Ok(Demuxed::End)
            }
            Err(Error::DecodeError(_)) if self.is_truncated => Ok(Demuxed::End),
            Err(error) => Err(to_io_error(error)),
        }
    }

    /// Fails with `UnexpectedEof` at the end of a truncated file.
    fn read_track_packet(&mut self) -> Result<Option<Packet>, Error> {
        match &mut self.demuxer {
            Demuxer::Adts(reader) => Ok(reader.read_packet()?),
            Demuxer::Mpeg(reader) => Ok(reader.read_packet()?),
            Demuxer::Symphonia(reader) => loop {
                match reader.next_packet()? {
                    Some(packet) if packet.track_id != self.track.id => {}
                    packet => return Ok(packet),
                }
            },
        }
    }
}

fn probe_format(
    file: &File,
    file_type: FileType,
    inspection: &Inspection,
) -> io::Result<Box<dyn FormatReader>> {
    let source = PatchedSource::new(file, inspection)?;
    let stream = MediaSourceStream::new(Box::new(source), Default::default());
    let probe = symphonia::default::get_probe();
    probe
        .probe(&Hint::new(), stream, Default::default(), Default::default())
        .map_err(|error| match error {
            _ if file_type == FileType::Unknown => create_no_format_error(file_type),
            Error::Unsupported(_) if file_type == FileType::ElementaryStream => {
                create_no_format_error(file_type)
            }
            Error::DecodeError(_) if inspection.is_truncated => io::Error::other(TRUNCATED_HEADER),
            error => to_io_error(error),
        })
}

fn create_no_format_error(file_type: FileType) -> io::Error {
    io::Error::other(match file_type {
        FileType::ElementaryStream => {
            "the file has no valid MP3 or AAC frame: it is truncated, or in another format"
        }
        _ => "not a WAV, FLAC, MP3, Ogg, M4A or other supported audio file",
    })
}

fn to_io_error(error: Error) -> io::Error {
    match error {
        Error::IoError(error) => error,
        Error::Unsupported(feature) => {
            io::Error::other(format!("the file uses an unsupported feature ({feature})"))
        }
        error => io::Error::other(format!("the file is corrupt ({error})")),
    }
}
