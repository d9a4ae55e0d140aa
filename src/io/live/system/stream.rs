//! One stream, kept on a thread of its own: starting one can block until audio flows, and dropping one
//! whose device is gone can block for ever.

use std::any::Any;
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::port::Port;
use crate::io::live::path::{InputProducer, OutputConsumer};
use crate::io::live::worker::now_s;
use crate::{Error, Result};

/// Bluetooth devices take seconds to start.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// Checks without a callback before a stream counts as failed. They are counted and not timed, because a stall
/// of this program stops the callbacks too.
const MAX_IDLE_CHECKS: u32 = 5;
const MAX_IDLE_CHECKS_AT_START: u32 = 25;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

/// State that a stream's callbacks share with its owner.
#[derive(Default)]
struct Health {
    callbacks: AtomicU64,
    failure: OnceLock<String>,
}

impl Health {
    /// Returns the function that each callback calls last.
    fn create_callback_counter(self: &Arc<Self>) -> impl Fn() + Send + 'static {
        let health = self.clone();
        move || _ = health.callbacks.fetch_add(1, Relaxed)
    }

    fn create_failure_callback(self: &Arc<Self>) -> impl Fn(String) + Send + 'static {
        let health = self.clone();
        move |cause| _ = health.failure.set(cause)
    }
}

/// A stream that is starting or running. Dropping it closes it.
pub struct Stream {
    health: Arc<Health>,
    /// Its thread closes the stream when this is dropped, and drops the other's sender when it has.
    keep_open: Option<Sender<()>>,
    closed: Receiver<()>,
    checked_callbacks: u64,
    idle_checks: u32,
    was_attached: bool,
}

impl Stream {
    /// The interval at which to call [`is_healthy`](Self::is_healthy).
    pub const CHECK_INTERVAL: Duration = Duration::from_millis(200);

    /// Starts recording an input, or what an output plays.
    pub fn open_input(port: Port, mut capture: InputProducer) -> Self {
        Self::spawn(move |health| {
            let count = health.create_callback_counter();
            let channels = port.channels();
            match port {
                Port::Native(native) => native
                    .record(capture, count, health.create_failure_callback())
                    .map_err(describe_error),
                Port::Server(endpoint) => endpoint
                    .record(move |samples| {
                        capture.write(samples, channels, now_s());
                        count();
                    })
                    .map_err(describe_error),
            }
        })
    }

    /// Starts playing. A server buffers `buffer_ms`; other systems choose well by themselves.
    pub(super) fn open_output(port: Port, mut render: OutputConsumer, buffer_ms: u32) -> Self {
        Self::spawn(move |health| {
            let count = health.create_callback_counter();
            let channels = port.channels();
            match port {
                Port::Native(native) => native
                    .play(render, count, health.create_failure_callback())
                    .map_err(describe_error),
                Port::Server(endpoint) => endpoint
                    .play(buffer_ms, move |samples| {
                        render.fill(samples, channels, now_s());
                        count();
                    })
                    .map_err(describe_error),
            }
        })
    }

    fn spawn(
        open: impl FnOnce(&Arc<Health>) -> Result<Box<dyn Any>, String> + Send + 'static,
    ) -> Self {
        let health = Arc::<Health>::default();
        let (keep_open, kept_open) = bounded::<()>(0);
        let (is_open, closed) = bounded::<()>(0);
        let shared = health.clone();
        thread::spawn(move || {
            match open(&shared) {
                Ok(_stream) => _ = kept_open.recv(),
                Err(cause) => _ = shared.failure.set(cause),
            }
            drop(is_open);
        });
        Self {
            health,
            keep_open: Some(keep_open),
            closed,
            checked_callbacks: 0,
            idle_checks: 0,
            was_attached: false,
        }
    }

    /// Whether audio is flowing. A playback stream's first callback only fills its buffer.
    pub(super) fn is_running(&self) -> bool {
        self.health.callbacks.load(Relaxed) > 1
    }

    /// Waits until audio flows on the device called `name`.
    pub fn wait_until_running(&self, name: &str) -> Result<()> {
        let start_time = Instant::now();
        while !self.is_running() {
            if let Some(error) = self.health.failure.get() {
                return Err(Error::Device(format!("cannot open \"{name}\": {error}")));
            }
            if start_time.elapsed() > START_TIMEOUT {
                return Err(Error::Device(format!(
                    "\"{name}\" opened, but its callback does not run"
                )));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Whether it still runs on the device `id`. A server ends a stream when its device vanishes, and the list of
    /// `attached` devices shows that soonest.
    pub fn is_healthy(&mut self, id: &str, attached: Option<&HashSet<String>>) -> bool {
        let callbacks = self.health.callbacks.load(Relaxed);
        self.idle_checks = if callbacks == self.checked_callbacks {
            self.idle_checks + 1
        } else {
            0
        };
        self.checked_callbacks = callbacks;
        let is_attached = attached.is_some_and(|attached| attached.contains(id));
        let has_ended = std::mem::replace(&mut self.was_attached, is_attached) && !is_attached;
        let max_idle_checks = if self.is_running() {
            MAX_IDLE_CHECKS
        } else {
            MAX_IDLE_CHECKS_AT_START
        };

        self.health.failure.get().is_none() && self.idle_checks < max_idle_checks && !has_ended
    }
}

fn describe_error(error: impl ToString) -> String {
    error.to_string()
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.keep_open = None;
        _ = self.closed.recv_timeout(CLOSE_TIMEOUT);
    }
}
