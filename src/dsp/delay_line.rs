//! A tapped delay line: the most recent samples of a signal,
//! always available as one contiguous slice.

/// Holds the last `length` samples, oldest first. It is initialized to zeros.
#[derive(Clone, Debug)]
pub struct DelayLine<T = f32> {
    /// The current samples are `buffer[end − length..end]`. They are copied to the start when `buffer` is full.
    buffer: Vec<T>,
    length: usize,
    end: usize,
}

impl<T: Copy + Default> DelayLine<T> {
    /// Creates a delay line of `length` zeros.
    pub fn new(length: usize) -> Self {
        Self {
            buffer: vec![T::default(); length + length / 2 + 1024 / size_of::<T>()],
            length,
            end: length,
        }
    }

    /// Appends `samples`, and drops the same number of oldest samples.
    #[inline]
    pub fn extend(&mut self, samples: &[T]) {
        let samples = &samples[samples.len().saturating_sub(self.length)..];
        self.advance(samples.len()).copy_from_slice(samples);
    }

    /// Drops the oldest `count` samples, at most the length of the delay line, and returns the slice of new
    /// samples for the caller to fill.
    #[inline]
    pub fn advance(&mut self, count: usize) -> &mut [T] {
        let count = count.min(self.length);
        if self.end + count > self.buffer.len() {
            let retained_count = self.length - count;
            self.buffer
                .copy_within(self.end - retained_count..self.end, 0);
            self.end = retained_count;
        }
        self.end += count;
        &mut self.buffer[self.end - count..self.end]
    }

    /// Returns all samples, oldest first.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        &self.buffer[self.end - self.length..self.end]
    }

    /// Returns all samples mutably, oldest first.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.buffer[self.end - self.length..self.end]
    }

    /// Returns the newest `count` samples, oldest first. Panics if `count` exceeds the length.
    #[inline]
    pub fn latest(&self, count: usize) -> &[T] {
        &self.as_slice()[self.length - count..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_latest_samples_for_any_chunk_length() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut delay_line = DelayLine::new(400);
        let mut expected = vec![0; 400];
        for _ in 0..300 {
            let chunk: Vec<u32> = (0..rng.usize(..500)).map(|_| rng.u32(..)).collect();
            delay_line.extend(&chunk);
            expected.extend(chunk);
            assert_eq!(delay_line.as_slice(), &expected[expected.len() - 400..]);
        }
    }
}
