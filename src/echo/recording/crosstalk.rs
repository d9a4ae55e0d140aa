//! Removes crosstalk (bleed) between microphones in one room. Each track goes through the canceller
//! once for each other microphone.
//!
//! Any track predicts every talker in another, so a plain canceller would also remove the own talker.
//! A path therefore adapts only while its talker is active, and a reference is muted while only other
//! talkers are active, since subtracting it would add their speech.

use crate::echo::config::Mode;
use crate::echo::recording::findings::Findings;
use crate::echo::recording::gated_track::GatedTrack;
use crate::echo::recording::offline::cancel_offline;
use crate::echo::recording::options::Options;
use crate::echo::recording::talker_activity::{ActiveTalker, TalkerActivity};
use crate::echo::recording::temp_file_track::TempFileTrack;
use crate::echo::recording::track::{Cleaned, Format, Sink, Track};
use crate::{Error, Result};

/// A set of close microphones in one room, one for each talker, and their talker activity.
#[doc(alias("crosstalk", "bleed"))]
pub struct Table<'a> {
    microphones: &'a [&'a dyn Track],
    options: Options,
    /// For each microphone, against each other microphone in order.
    activities: Vec<Vec<TalkerActivity>>,
}

impl<'a> Table<'a> {
    /// The maximum number of microphones. The cost grows with the number of pairs.
    pub const MAX_MICROPHONES: usize = 16;

    /// Aligns `microphones`, which may start up to `max_offset_s` apart, and measures talker activity.
    pub fn new(microphones: &'a [&'a dyn Track], max_offset_s: f64) -> Result<Self> {
        let count = microphones.len();
        if !(2..=Self::MAX_MICROPHONES).contains(&count) {
            return Err(Error::Invalid(format!(
                "crosstalk takes 2 to {} microphones, not {count}",
                Self::MAX_MICROPHONES
            )));
        }
        let options = Options {
            mode: Mode::Linear,
            max_offset_s,
            ..Options::default()
        };
        for &track in microphones {
            options.create_config(Format::of(track), Format::of(track))?;
        }
        let measure_pairs = |own| {
            list_others(own, count)
                .map(|other| {
                    TalkerActivity::measure(microphones[own], microphones[other], max_offset_s)
                })
                .collect()
        };
        Ok(Self {
            microphones,
            options,
            activities: (0..count).map(measure_pairs).collect::<Result<_>>()?,
        })
    }

    /// Writes microphone `index` without the other talkers to `sink`, by linear subtraction. Returns the
    /// findings for each other microphone, in order.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn clean(&self, index: usize, sink: &mut Sink) -> Result<Vec<Findings>> {
        let own = self.microphones[index];
        let count = self.microphones.len();
        let mut findings = Vec::new();
        let mut previous_output: Option<TempFileTrack> = None;
        let mut position = 0;
        let mut original = Vec::new();
        for (other, activity) in list_others(index, count).zip(&self.activities[index]) {
            let is_last_pass = findings.len() + 2 == count;
            let mut output = (!is_last_pass)
                .then(|| TempFileTrack::new(own))
                .transpose()?;
            let input = previous_output.as_ref().map_or(own, |track| track);
            let mut write_output = |cleaned: Cleaned| {
                if let Some(track) = &mut output {
                    return track.write(cleaned.clean);
                }
                original.resize(cleaned.clean.len(), 0.0);
                own.read(position, &mut original)?;
                position += (cleaned.clean.len() / own.channels()) as u64;
                sink(Cleaned {
                    microphone: &original,
                    ..cleaned
                })
            };
            findings.push(cancel_offline(
                input,
                &self.create_reference(other),
                &self.options,
                Some(activity),
                &mut write_output,
            )?);
            previous_output = output;
        }
        Ok(findings)
    }

    /// Returns microphone `index`, muted in the chunks that hold only other talkers.
    fn create_reference(&self, index: usize) -> GatedTrack<'a> {
        let activities = &self.activities[index];
        let is_other_alone = |chunk| {
            activities
                .iter()
                .any(|activity| activity.get_talker(chunk) == ActiveTalker::OtherAlone)
        };
        // A talker may start at the very end of a chunk.
        let muted_chunks = (0..activities[0].chunk_count())
            .map(|chunk| is_other_alone(chunk) && is_other_alone(chunk + 1));
        GatedTrack::new(self.microphones[index], muted_chunks.collect())
    }
}

fn list_others(own: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).filter(move |&other| other != own)
}
