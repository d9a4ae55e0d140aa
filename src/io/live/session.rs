//! The public interface of a running session.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use ringbuf::HeapCons;
use ringbuf::traits::{Consumer, Observer};

use super::path::{DropoutCounters, Engine, Link, ReaderTap, RecordingTap, SavedState};
use super::player::Player;
use super::recorder::{self, Recorder};
use super::sync::lock;
use super::system::{Routes, StreamContext, Supervisor};
use super::worker::Worker;
use super::{Event, Options, Report};
use crate::Result;

/// The interval at which `read` polls for audio. Waking it from the worker would need a lock there.
pub(super) const READ_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Maximum number of unread events.
const EVENT_QUEUE_LENGTH: usize = 64;

/// Echo cancellation running on a microphone and a speaker, until it is stopped or dropped. Threads may
/// share it.
///
/// ```no_run
/// use adaline::io::live::{Live, Options};
///
/// let live = Live::start(&Options::agent(24_000, 16_000))?;
/// live.play(&[0.0; 24_000]);
/// let mut clean = [0.0; 160];
/// while live.queued_s() > 0.0 {
///     live.read(&mut clean);
/// }
/// # Ok::<(), adaline::Error>(())
/// ```
pub struct Live {
    worker: Worker,
    player: Option<Arc<Mutex<Player>>>,
    clean: Option<Mutex<HeapCons<f32>>>,
    events: Receiver<Event>,
    report: Mutex<Report>,
    threads: Mutex<Threads>,
}

#[derive(Default)]
struct Threads {
    worker: Option<JoinHandle<()>>,
    supervisor: Option<Supervisor>,
    /// An empty state, swapped for the engine's on `stop`.
    saved_state: Option<SavedState>,
    recorder: Option<JoinHandle<Result<()>>>,
}

impl Live {
    /// Opens the devices, and returns once audio flows through all of them.
    pub fn start(options: &Options) -> Result<Self> {
        options.check()?;
        options
            .record
            .as_deref()
            .map(recorder::get_output_paths)
            .transpose()?;
        let (routes, config) = Routes::choose(options)?;
        let counters = DropoutCounters::default();
        let mut engine = Engine::new(&config, counters.clone())?;
        let latency_samples = engine.latency_samples();
        let clean = options.read_rate.map(|rate| {
            let (tap, ring) = ReaderTap::new(config.microphone_rate, rate, counters.reader.clone());
            engine.connect(Link::Reader(Box::new(tap)));
            Mutex::new(ring)
        });

        let (worker, handle) = Worker::spawn(engine);
        let player = options
            .playback
            .map(|format| Arc::new(Mutex::new(Player::new(format))));
        let (event_sender, events) = bounded(EVENT_QUEUE_LENGTH);
        let recording_counter = counters.recording.clone();
        let config = &config;
        let context = StreamContext {
            config: config.clone(),
            counters,
            worker: worker.clone(),
            player: player.clone(),
            remember: options.remember.clone(),
        };
        // From here on, dropping `live` undoes whatever has been started.
        let threads = Mutex::new(Threads {
            worker: Some(handle),
            saved_state: SavedState::load(None, "", config),
            ..Threads::default()
        });
        let live = Self {
            worker,
            player,
            clean,
            events,
            report: Mutex::default(),
            threads,
        };
        lock(&live.threads).supervisor =
            Some(Supervisor::start(routes, context, event_sender.clone())?);

        if let Some(directory) = &options.record {
            let (tap, rings) = RecordingTap::new(config, recording_counter);
            let recorder = Recorder::create(directory, config, latency_samples, rings)?;
            live.worker.connect(Link::Recording(Box::new(tap)));
            lock(&live.threads).recorder = Some(recorder.spawn(event_sender));
        }
        Ok(live)
    }

    /// Queues interleaved audio of any length for the speaker, and returns at once.
    ///
    /// # Panics
    /// If [`Options::playback`] was not set.
    pub fn play(&self, samples: &[f32]) {
        lock(
            self.player
                .as_ref()
                .expect("`Options::playback` must be set to play"),
        )
        .play(samples);
    }

    /// Drops all that is queued for the speaker, as when the user interrupts.
    pub fn stop_playing(&self) {
        if let Some(player) = &self.player {
            lock(player).clear();
        }
    }

    /// The length of the audio that is still queued for the speaker.
    pub fn queued_s(&self) -> f64 {
        self.player
            .as_ref()
            .map_or(0.0, |player| lock(player).queued_s())
    }

    /// Waits for enough of the clean mono signal to fill `samples`, and returns the count, which is short
    /// only after [`stop`](Self::stop). An absent microphone gives silence. Up to 10 s of unread
    /// audio is buffered.
    ///
    /// # Panics
    /// If [`Options::read_rate`] was not set.
    pub fn read(&self, samples: &mut [f32]) -> usize {
        let mut ring = lock(
            self.clean
                .as_ref()
                .expect("`Options::read_rate` must be set to read"),
        );
        let mut count = 0;
        loop {
            let is_running = ring.write_is_held();
            count += ring.pop_slice(&mut samples[count..]);
            if count == samples.len() || !is_running {
                return count;
            }
            thread::sleep(READ_POLL_INTERVAL);
        }
    }

    /// The latest statistics.
    pub fn report(&self) -> Report {
        let mut report = lock(&self.report);
        *report = self.worker.report().unwrap_or(*report);
        *report
    }

    /// Returns the events since the last call, without blocking.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.events.try_iter()
    }

    /// Closes the devices, removes the virtual microphone, completes the recording and returns the last
    /// statistics. It fails only if the recording did.
    pub fn stop(&self) -> Result<Report> {
        let mut threads = lock(&self.threads);
        let Threads {
            worker,
            supervisor,
            saved_state,
            recorder,
        } = std::mem::take(&mut *threads);
        if let Some(handle) = worker {
            saved_state.into_iter().for_each(|saved_state| {
                self.worker.connect(Link::SavedState(Box::new(saved_state)))
            });
            self.worker.finish();
            _ = handle.join();
            self.worker.free_retired();
        }
        drop(supervisor);
        self.stop_playing();
        if let Some(handle) = recorder {
            handle.thread().unpark();
            handle
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(self.report())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.stop();
    }
}
