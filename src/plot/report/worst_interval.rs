//! Finds the interval with the most residual echo. Failures are known only at the end of a recording,
//! so its audio is kept in a temporary file until then.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::Encoding;

/// The precision of the page's audio.
const ENCODING: Encoding = Encoding::I16;
/// An excerpt starts this long before its first failure.
const LEAD_IN_S: f64 = 1.0;

/// Returns the interval of at most `length_s` that overlaps `failures_s` longest. They are sorted.
pub fn find_worst_interval(
    failures_s: &[Range<f64>],
    length_s: f64,
    duration_s: f64,
) -> Option<Range<f64>> {
    let create_interval = |failure: &Range<f64>| {
        let start_s = (failure.start - LEAD_IN_S)
            .min(duration_s - length_s)
            .max(0.0);
        start_s..duration_s.min(start_s + length_s)
    };
    let measure_overlap_s = |interval: &Range<f64>| -> f64 {
        let first_index = failures_s.partition_point(|failure| failure.end <= interval.start);
        failures_s[first_index..]
            .iter()
            .take_while(|failure| failure.start < interval.end)
            .map(|failure| failure.end.min(interval.end) - failure.start.max(interval.start))
            .sum()
    };
    failures_s
        .iter()
        .map(create_interval)
        .max_by(|a, b| measure_overlap_s(a).total_cmp(&measure_overlap_s(b)))
}

/// The capture signal and the output, interleaved in a temporary file.
pub struct AudioArchive {
    /// A write error is kept until the audio is read.
    file: io::Result<BufWriter<File>>,
}

impl AudioArchive {
    pub fn new() -> Self {
        Self {
            file: tempfile::tempfile().map(BufWriter::new),
        }
    }

    /// Appends `samples`, in which the capture signal and the output alternate.
    pub fn append(&mut self, samples: &[f32]) {
        let mut bytes = Vec::new();
        ENCODING.encode(samples, &mut bytes);
        if let Ok(file) = &mut self.file
            && let Err(error) = file.write_all(&bytes)
        {
            self.file = Err(error);
        }
    }

    /// Returns the capture signal and the output in the range `frames`.
    pub fn read_frames(self, frames: Range<usize>) -> io::Result<[Vec<f32>; 2]> {
        let mut file = self.file?.into_inner()?;
        let frame_bytes = 2 * ENCODING.bytes();
        let mut bytes = vec![0; frames.len() * frame_bytes];
        file.seek(SeekFrom::Start(frames.start as u64 * frame_bytes as u64))?;
        file.read_exact(&mut bytes)?;
        let mut samples = vec![0.0; 2 * frames.len()];
        ENCODING.decode(&bytes, &mut samples);
        Ok([0, 1].map(|side| samples.iter().skip(side).step_by(2).copied().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_the_interval_with_most_failed_time() {
        let failures_s = [5.0..8.0, 50.0..52.0, 60.0..62.0, 99.0..100.0];
        assert_eq!(
            find_worst_interval(&failures_s, 20.0, 100.0),
            Some(49.0..69.0)
        );
        assert_eq!(
            find_worst_interval(&failures_s[3..], 20.0, 100.0),
            Some(80.0..100.0)
        );
        assert_eq!(
            find_worst_interval(&failures_s[..1], 20.0, 10.0),
            Some(0.0..10.0)
        );
        assert_eq!(find_worst_interval(&[], 20.0, 100.0), None);
    }

    #[test]
    fn reads_back_a_range_of_both_signals() {
        let mut archive = AudioArchive::new();
        archive.append(&[0.0, 0.0, 0.5, -0.5]);
        archive.append(&[0.25, -0.25, 0.0, 0.0]);
        assert_eq!(
            archive.read_frames(1..3).unwrap(),
            [[0.5, 0.25], [-0.5, -0.25]]
        );
    }
}
