//! A wait-free ring buffer with one writer and one random-access reader.
//!
//! The writer overwrites the oldest samples, because after a capture stall only the newest can still
//! echo. It grows the buffer for queued audio. The reader owns the grown storage and the writer holds
//! a weak reference, so only [`RingReader::reset`] frees memory.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use ringbuf::traits::{Consumer, Producer};
use ringbuf::{Cons, HeapRb, Prod};

/// Covers the longest delay, the filter length, and one second of render audio ahead.
const BASE_CAPACITY_S: usize = 5;
/// The capacity at least doubles with each growth, and this many doublings hold the longest queue.
const MAX_GROWTH_COUNT: usize = 7;

/// Bit patterns of `f32` samples, one channel after the other.
type Storage = Box<[AtomicU32]>;
type StorageQueue = Arc<HeapRb<Arc<Storage>>>;

/// Positions and counters that the two threads exchange. Positions count samples at the capture rate.
#[derive(Default)]
pub struct Markers {
    /// The position that corresponds to the newest capture sample. The reader sets it.
    pub capture_position: AtomicI64,
    pub last_chunk_start: AtomicI64,
    /// Start of the latest contiguous run of queued audio.
    pub queued_run_start: AtomicI64,
    /// Earlier audio was queued, and later audio arrived as it was played.
    pub queued_end: AtomicI64,
    /// The audio that the latest `clear` retained. Playback may have stopped anywhere in it.
    pub cleared_start: AtomicI64,
    pub cleared_end: AtomicI64,
    pub max_chunk_samples: AtomicUsize,
    pub invalid_sample_count: AtomicU64,
}

struct Shared {
    base_storage: Storage,
    channel_count: usize,
    start: AtomicI64,
    end: AtomicI64,
    markers: Markers,
}

impl Shared {
    fn load_range(&self) -> Range<i64> {
        self.start.load(Relaxed)..self.end.load(Acquire)
    }

    /// Returns the cells of `channel` in the `grown` storage, or else in the base storage.
    fn get_channel<'a>(&'a self, grown: Option<&'a Storage>, channel: usize) -> &'a [AtomicU32] {
        let storage = grown.unwrap_or(&self.base_storage);
        let capacity = storage.len() / self.channel_count;
        &storage[channel * capacity..][..capacity]
    }
}

pub fn create_ring_buffer(sample_rate: u32, channel_count: usize) -> (RingWriter, RingReader) {
    let shared = Arc::new(Shared {
        base_storage: allocate_storage(BASE_CAPACITY_S * sample_rate as usize * channel_count),
        channel_count,
        start: AtomicI64::new(0),
        end: AtomicI64::new(0),
        markers: Markers::default(),
    });
    let queue = Arc::new(HeapRb::new(MAX_GROWTH_COUNT));
    let writer = RingWriter {
        shared: shared.clone(),
        grown: Weak::new(),
        sender: Prod::new(queue.clone()),
    };
    let reader = RingReader {
        shared,
        grown: Vec::with_capacity(MAX_GROWTH_COUNT),
        receiver: Cons::new(queue),
        reset_position: i64::MIN,
        muted: 0..0,
    };
    (writer, reader)
}

pub struct RingWriter {
    shared: Arc<Shared>,
    grown: Weak<Storage>,
    sender: Prod<StorageQueue>,
}

impl RingWriter {
    pub fn markers(&self) -> &Markers {
        &self.shared.markers
    }

    /// The position after the last published sample.
    pub fn end(&self) -> i64 {
        self.shared.end.load(Relaxed)
    }

    /// Writes at most the base capacity. The reader sees it after [`set_end`](Self::set_end).
    pub fn write(&mut self, channel: usize, position: i64, mut samples: &[f32]) {
        let grown = self.grown.upgrade();
        let cells = self.shared.get_channel(grown.as_deref(), channel);
        self.discard_before(position + samples.len() as i64 - cells.len() as i64);
        for run in split_at_wrap(cells, position, samples.len()) {
            for (cell, sample) in run
                .iter()
                .zip(samples.split_off(..run.len()).unwrap_or_default())
            {
                cell.store(sample.to_bits(), Relaxed);
            }
        }
    }

    /// Publishes the samples before `position`, and discards any after it.
    pub fn set_end(&mut self, position: i64) {
        self.shared
            .start
            .store(self.shared.start.load(Relaxed).min(position), Relaxed);
        self.shared.end.store(position, Release);
    }

    /// Appends silence up to `position`.
    pub fn pad_to(&mut self, position: i64) {
        let end = self.end();
        if position <= end {
            return;
        }
        let grown = self.grown.upgrade();
        for channel in 0..self.shared.channel_count {
            let cells = self.shared.get_channel(grown.as_deref(), channel);
            self.discard_before(position - cells.len() as i64);
            let count = cells.len().min((position - end) as usize);
            for cell in split_at_wrap(cells, end, count).into_iter().flatten() {
                cell.store(0, Relaxed);
            }
        }
        self.set_end(position);
    }

    /// Grows the capacity of each channel to at least `sample_count`. It may allocate.
    pub fn reserve(&mut self, sample_count: usize) {
        let shared = &*self.shared;
        let previous = self.grown.upgrade();
        let previous_capacity = shared.get_channel(previous.as_deref(), 0).len();
        if sample_count <= previous_capacity {
            return;
        }
        let capacity =
            previous_capacity * sample_count.div_ceil(previous_capacity).next_power_of_two();
        let storage = Arc::new(allocate_storage(capacity * shared.channel_count));
        let end = self.end();
        self.discard_before(end - previous_capacity as i64);
        let start = shared.load_range().start;
        for channel in 0..shared.channel_count {
            let list_cells = |grown| {
                let cells = shared.get_channel(grown, channel);
                split_at_wrap(cells, start, (end - start) as usize)
                    .into_iter()
                    .flatten()
            };
            for (source, target) in list_cells(previous.as_deref()).zip(list_cells(Some(&storage)))
            {
                target.store(source.load(Relaxed), Relaxed);
            }
        }
        self.grown = Arc::downgrade(&storage);
        // The queue can fill only after the reader has been dropped.
        _ = self.sender.try_push(storage);
    }

    fn discard_before(&self, position: i64) {
        self.shared
            .start
            .store(self.shared.start.load(Relaxed).max(position), Relaxed);
    }
}

pub struct RingReader {
    shared: Arc<Shared>,
    /// The last one is in use. The others are kept so that reading never frees.
    grown: Vec<Arc<Storage>>,
    receiver: Cons<StorageQueue>,
    reset_position: i64,
    /// Positions that read as silence, because they were not played.
    muted: Range<i64>,
}

impl RingReader {
    pub fn markers(&self) -> &Markers {
        &self.shared.markers
    }

    /// Returns the positions that are stored. All others read as silence.
    pub fn load_range(&self) -> Range<i64> {
        let range = self.shared.load_range();
        range.start.max(self.reset_position)..range.end
    }

    pub fn muted(&self) -> &Range<i64> {
        &self.muted
    }

    /// Replaces the positions that read as silence.
    pub fn set_muted(&mut self, positions: Range<i64>) {
        self.muted = positions;
    }

    pub fn read(&mut self, channel: usize, position: i64, output: &mut [f32]) {
        // The writer sends new storage before it publishes samples in it.
        let range = self.load_range();
        self.receive_storage();
        let length = output.len() as i64;
        let to_indices = |positions: &Range<i64>| {
            let start = (positions.start - position).clamp(0, length) as usize;
            start..((positions.end - position).clamp(0, length) as usize).max(start)
        };
        let stored = to_indices(&range);
        output[..stored.start].fill(0.0);
        output[stored.end..].fill(0.0);
        let mut remaining = &mut output[stored.clone()];
        let cells = self
            .shared
            .get_channel(self.grown.last().map(|storage| &**storage), channel);
        for run in split_at_wrap(cells, position + stored.start as i64, remaining.len()) {
            let samples = remaining.split_off_mut(..run.len()).unwrap_or_default();
            for (sample, cell) in samples.iter_mut().zip(run) {
                *sample = f32::from_bits(cell.load(Relaxed));
            }
        }
        // Audio that was written after the `clear` replaces the muted audio.
        let muted_end = self.muted.end.min(self.markers().cleared_end.load(Relaxed));
        output[to_indices(&(self.muted.start..muted_end))].fill(0.0);
    }

    /// Discards all samples and frees the grown storage. It waits for a write that is in progress,
    /// so that the writer never frees.
    pub fn reset(&mut self) {
        self.receive_storage();
        for mut storage in self.grown.drain(..) {
            while let Err(shared_storage) = Arc::try_unwrap(storage) {
                storage = shared_storage;
                std::thread::yield_now();
            }
        }
        self.reset_position = self.shared.load_range().end;
        self.markers().invalid_sample_count.store(0, Relaxed);
    }

    fn receive_storage(&mut self) {
        while let Some(storage) = self.receiver.try_pop() {
            self.grown.push(storage);
        }
    }
}

fn allocate_storage(cell_count: usize) -> Storage {
    std::iter::repeat_with(AtomicU32::default)
        .take(cell_count)
        .collect()
}

/// Returns `count` cells from `position`, as the runs before and after the wrap-around.
fn split_at_wrap(cells: &[AtomicU32], position: i64, count: usize) -> [&[AtomicU32]; 2] {
    let (wrapped, first) = cells.split_at(position.rem_euclid(cells.len() as i64) as usize);
    let wrapped_count = count.saturating_sub(first.len()).min(wrapped.len());
    [&first[..count.min(first.len())], &wrapped[..wrapped_count]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_newest_samples_through_wraps_padding_truncation_growth_and_resets() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut writer, mut reader) = create_ring_buffer(20, 2);
        let mut expected = Vec::new();
        let mut valid_from = 0;
        for step in 1..1000 {
            let end = expected.len();
            if step % 200 == 0 {
                reader.reset();
                valid_from = end;
            } else if step % 7 == 0 {
                expected.resize(end + rng.usize(..300), 0.0);
                writer.pad_to(expected.len() as i64);
            } else if step % 31 == 0 {
                expected.truncate(end.saturating_sub(rng.usize(..400)).max(valid_from));
                writer.set_end(expected.len() as i64);
                valid_from = expected.len();
            } else {
                expected.resize(end + rng.usize(..100), rng.f32());
                writer.write(1, end as i64, &expected[end..]);
                writer.set_end(expected.len() as i64);
            }
            writer.reserve(step % 200 * 4);

            let range = reader.load_range();
            assert!(range.end - range.start >= (expected.len() - valid_from).min(100) as i64);
            let position = range.end - rng.i64(0..900);
            let mut output = [1.0; 500];
            reader.read(1, position, &mut output);
            for (position, sample) in (position..).zip(output) {
                let is_stored = range.contains(&position);
                assert_eq!(
                    sample,
                    if is_stored {
                        expected[position as usize]
                    } else {
                        0.0
                    }
                );
            }
        }
    }

    #[test]
    fn reset_frees_grown_storage() {
        let (mut writer, mut reader) = create_ring_buffer(20, 1);
        writer.reserve(1000);
        assert_eq!(writer.grown.strong_count(), 1);
        reader.reset();
        assert_eq!(writer.grown.strong_count(), 0);
    }
}
