//! Chooses the decoder for an open file or pipe, and joins concatenated files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::compressed::Decoder;
use super::concatenation::find_parts;
use super::format::Format;
use super::messages::{TRUNCATED_HEADER, check_single_track};
use super::metadata::Metadata;
use super::signature::{FileType, SIGNATURE_SIZE, identify_file_type};
use super::wav::{self, WavReader};
use crate::Encoding;
use crate::atomic_file::describe_io_error;

/// The number of frames decoded at a time into a temporary file.
const CHUNK_FRAMES: usize = 8192;

pub struct Source {
    /// The format of the input. A temporary file may store its samples in another encoding.
    pub format: Format,
    pub stream: Stream,
}

pub enum Stream {
    Wav(Box<WavReader>),
    Compressed(Box<Decoder>),
}

impl Source {
    /// `track_number` counts the audio tracks from 1.
    pub fn open(file: File, track_number: Option<usize>) -> io::Result<Self> {
        Self::open_file_or_pipe(file, track_number).map_err(describe_early_end)
    }

    /// Fills `samples` unless the audio ends first, and returns the sample count.
    pub fn read(&mut self, samples: &mut [f32]) -> io::Result<usize> {
        match &mut self.stream {
            Stream::Wav(wav) => wav.read(samples),
            Stream::Compressed(decoder) => decoder.read(samples),
        }
    }

    pub fn get_metadata(&self) -> Metadata {
        match &self.stream {
            Stream::Wav(wav) => wav.metadata.clone(),
            Stream::Compressed(_) => Metadata::default(),
        }
    }

    pub fn describe_defects(&self) -> Option<String> {
        match &self.stream {
            Stream::Wav(wav) => wav.warning.clone(),
            Stream::Compressed(decoder) => decoder.describe_defects(),
        }
    }

    /// Decodes a pipe or a compressed file to a temporary file.
    pub fn into_seekable(mut self) -> io::Result<Self> {
        let encoding = match &self.stream {
            Stream::Wav(wav) if !wav.is_pipe() => return Ok(self),
            Stream::Compressed(decoder) if decoder.is_lossy() => Encoding::F32,
            _ => self.format.encoding,
        };
        let mut decoded = DecodedFile::create(&self, encoding)?;
        decoded.append_samples(&mut self)?;
        decoded.into_source(self.describe_defects())
    }

    fn open_file_or_pipe(mut file: File, track_number: Option<usize>) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            let signature = read_signature(&file)?;
            match identify_file_type(&signature)? {
                FileType::Wav => {
                    check_single_track(track_number)?;
                    let header = wav::read_header(&mut file, &signature)?.ok_or_else(|| {
                        io::Error::other("ADPCM WAV can be read from a file, but not from a pipe")
                    })?;
                    return WavReader::new(file, header).map(Self::from_wav);
                }
                // A pipe may be endless, so unrecognized data is rejected before the copy.
                FileType::Unknown => {
                    return Err(io::Error::other(
                        "not an audio file; raw samples need a WAV header",
                    ));
                }
                // A container such as MP4 may store its index at the end.
                _ => file = copy_to_temp_file(signature.chain(file))?,
            }
        }
        match &find_parts(&file)?[..] {
            [_] => Self::open_single_file(file, track_number),
            parts => Self::join_parts(&file, parts, track_number),
        }
    }

    fn open_single_file(mut file: File, track_number: Option<usize>) -> io::Result<Self> {
        file.rewind()?;
        let signature = read_signature(&file)?;
        let file_type = identify_file_type(&signature)?;
        if file_type == FileType::Wav {
            check_single_track(track_number)?;
            if let Some(header) = wav::read_header(&mut file, &signature)? {
                return WavReader::new(file, header).map(Self::from_wav);
            }
        }
        let decoder = Decoder::open(file, file_type, track_number)?;
        Ok(Self {
            format: decoder.format,
            stream: Stream::Compressed(Box::new(decoder)),
        })
    }

    /// Decodes the concatenated `parts` of `file` to one temporary file. The metadata is that of the first.
    fn join_parts(
        mut file: &File,
        parts: &[Range<u64>],
        track_number: Option<usize>,
    ) -> io::Result<Self> {
        let mut joined: Option<DecodedFile> = None;
        let mut warning = None;
        for (part, number) in parts.iter().zip(1..) {
            let name = format!("concatenated file {number} of {}", parts.len());
            let mut append_part = || -> io::Result<Option<String>> {
                file.seek(SeekFrom::Start(part.start))?;
                let copy = copy_to_temp_file(file.take(part.end - part.start))?;
                let mut source =
                    Self::open_single_file(copy, track_number).map_err(describe_early_end)?;
                let joined = match &mut joined {
                    Some(joined) => joined,
                    None => joined.insert(DecodedFile::create(&source, Encoding::F32)?),
                };
                joined.append_samples(&mut source)?;
                Ok(source.describe_defects())
            };
            let defects = append_part().map_err(|error| {
                io::Error::other(format!("{name}: {}", describe_io_error(&error)))
            })?;
            warning = warning.or(defects.map(|defects| format!("{name}: {defects}")));
        }
        joined
            .ok_or(io::ErrorKind::UnexpectedEof)?
            .into_source(warning)
    }

    fn from_wav(wav: WavReader) -> Self {
        Self {
            format: wav.format,
            stream: Stream::Wav(Box::new(wav)),
        }
    }
}

/// A headerless temporary file of decoded samples.
struct DecodedFile {
    file: File,
    format: Format,
    storage_encoding: Encoding,
    metadata: Metadata,
    frame_count: u64,
}

impl DecodedFile {
    /// Creates an empty file with the format and metadata of `source`.
    fn create(source: &Source, storage_encoding: Encoding) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().map_err(describe_temp_file_error)?,
            format: source.format,
            storage_encoding,
            metadata: source.get_metadata(),
            frame_count: 0,
        })
    }

    /// Appends the rest of `source`. Fails unless it has this file's format.
    fn append_samples(&mut self, source: &mut Source) -> io::Result<()> {
        if source.format != self.format {
            let describe_format = |format: Format| {
                format!(
                    "{} ch at {} Hz ({:?})",
                    format.channels, format.rate, format.encoding
                )
            };
            return Err(io::Error::other(format!(
                "the format changes at {:.1} s from {} to {}",
                self.format.frames_to_seconds(self.frame_count),
                describe_format(self.format),
                describe_format(source.format),
            )));
        }
        let mut samples = vec![0.0; CHUNK_FRAMES * self.format.channels];
        let mut bytes = Vec::new();
        while let count @ 1.. = source.read(&mut samples)? {
            bytes.clear();
            self.storage_encoding.encode(&samples[..count], &mut bytes);
            self.file
                .write_all(&bytes)
                .map_err(describe_temp_file_error)?;
            self.frame_count += (count / self.format.channels) as u64;
        }
        Ok(())
    }

    fn into_source(self, warning: Option<String>) -> io::Result<Source> {
        let storage_format = Format {
            encoding: self.storage_encoding,
            ..self.format
        };
        let mut wav = WavReader::from_raw_samples(self.file, storage_format, self.frame_count);
        wav.seek(0)?;
        wav.metadata = self.metadata;
        wav.warning = warning;
        Ok(Source {
            format: self.format,
            stream: Stream::Wav(Box::new(wav)),
        })
    }
}

fn read_signature(file: &File) -> io::Result<Vec<u8>> {
    let mut signature = Vec::new();
    file.take(SIGNATURE_SIZE).read_to_end(&mut signature)?;
    Ok(signature)
}

fn copy_to_temp_file(mut source: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile().map_err(describe_temp_file_error)?;
    io::copy(&mut source, &mut file)?;
    Ok(file)
}

fn describe_early_end(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other(TRUNCATED_HEADER),
        _ => error,
    }
}

fn describe_temp_file_error(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot write a temporary file in {}: {}",
        std::env::temp_dir().display(),
        describe_io_error(&error)
    ))
}
