//! The options that assign input channels to the capture (microphone) and render (speaker) signals.

use adaline::io::audio::Reader;
use adaline::{Error, Result};

#[derive(clap::Args, Debug)]
pub struct ChannelArgs {
    /// Microphone channels, numbered from 1 [default: all that are not speaker channels]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    mic_channels: Vec<usize>,
    /// Speaker channels, numbered from 1 [default: all that are not microphone channels]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    speaker_channels: Vec<usize>,
}

/// Zero-based channel indices.
pub struct ChannelSelection {
    /// Channels of the first input.
    pub capture: Vec<usize>,
    /// Channels of the last input. If empty, the render signal is silence.
    pub render: Vec<usize>,
}

impl ChannelArgs {
    pub fn is_specified(&self) -> bool {
        !self.mic_channels.is_empty() || !self.speaker_channels.is_empty()
    }

    /// Applies the options to one reader with both signals, or to a capture reader and a render reader.
    pub fn select_channels(&self, readers: &[Reader]) -> Result<ChannelSelection> {
        let [reader] = readers else {
            return Ok(ChannelSelection {
                capture: resolve_indices(&readers[0], &self.mic_channels, &[])?,
                render: resolve_indices(&readers[1], &self.speaker_channels, &[])?,
            });
        };
        let capture = resolve_indices(reader, &self.mic_channels, &self.speaker_channels)?;
        let render = resolve_indices(reader, &self.speaker_channels, &self.mic_channels)?;
        let has_overlap = capture.iter().any(|channel| render.contains(channel));
        if has_overlap || capture.is_empty() || render.is_empty() {
            return Err(Error::file(
                reader.path(),
                "give the speaker file too, or select separate channels of this file with --mic-channels and \
                 --speaker-channels",
            ));
        }
        Ok(ChannelSelection { capture, render })
    }
}

/// Converts the one-based `requested` channels to indices. If it is empty, selects all channels but `excluded`.
fn resolve_indices(reader: &Reader, requested: &[usize], excluded: &[usize]) -> Result<Vec<usize>> {
    let channel_count = reader.format().channels;
    let available = 1..=channel_count;
    if let Some(invalid) = requested.iter().find(|number| !available.contains(number)) {
        return Err(Error::file(
            reader.path(),
            format!("there is no channel {invalid}; expected 1 to {channel_count}"),
        ));
    }
    let numbers = if requested.is_empty() {
        available
            .filter(|number| !excluded.contains(number))
            .collect()
    } else {
        requested.to_vec()
    };
    Ok(numbers.iter().map(|number| number - 1).collect())
}
