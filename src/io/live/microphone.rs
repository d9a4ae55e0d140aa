//! Capture from one input device, without cancellation.

use std::thread;
use std::time::{Duration, Instant};

use super::path::{DropoutCounter, InputConsumer, create_input_ring, to_mono};
use super::session::READ_POLL_INTERVAL;
use super::system::{Device, Stream, System};
use crate::{Error, Result};

/// Short enough for a caller to keep a display and Ctrl-C alive.
const READ_TIMEOUT: Duration = Duration::from_millis(100);

/// An open input, mixed to mono at its own rate.
pub struct Microphone {
    name: String,
    id: String,
    rate: u32,
    consumer: InputConsumer,
    stream: Stream,
    system: System,
    last_check_time: Instant,
}

impl Microphone {
    /// Opens the input with `name` in its name, or the default one.
    pub fn open(name: Option<&str>) -> Result<Self> {
        let mut system = System::connect()?;
        let device_list = system.list_devices()?;
        let device = match name {
            Some(name) => device_list.find_input(name)?,
            None => device_list.default_input()?,
        };
        let name = device.name.clone();
        let id = device.id.clone();
        let rate = device.create_port()?.rate();
        let (stream, consumer) = start_stream(device, rate)?;
        Ok(Self {
            name,
            id,
            rate,
            consumer,
            stream,
            system,
            last_check_time: Instant::now(),
        })
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The sample rate in Hz.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// Waits up to 0.1 s for audio, and returns the number of `samples` written, which may be zero. It fails
    /// once the device is disconnected. Up to 2 s of unread audio is buffered.
    pub fn read(&mut self, samples: &mut [f32]) -> Result<usize> {
        let start_time = Instant::now();
        if start_time - self.last_check_time >= Stream::CHECK_INTERVAL {
            self.last_check_time = start_time;
            if !self
                .stream
                .is_healthy(&self.id, self.system.list_attached_devices()?.as_ref())
            {
                let device_list = self.system.list_devices()?;
                let lost = || Error::Device(format!("lost the microphone ({})", self.name));
                (self.stream, self.consumer) = start_stream(
                    device_list.get(&self.id, false).ok_or_else(lost)?,
                    self.rate,
                )?;
            }
        }
        while self.consumer.buffered_s() == 0.0 && start_time.elapsed() < READ_TIMEOUT {
            thread::sleep(READ_POLL_INTERVAL);
        }
        let mut count = 0;
        self.consumer
            .read(samples.len() as f64 / f64::from(self.rate), |frames| {
                for (sample, frame) in samples[count..].iter_mut().zip(frames) {
                    *sample = to_mono(*frame);
                    count += 1;
                }
            });
        Ok(count)
    }
}

fn start_stream(device: &Device, rate: u32) -> Result<(Stream, InputConsumer)> {
    let port = device.create_port()?;
    let (capture, consumer) = create_input_ring(port.rate(), rate, DropoutCounter::default());
    let stream = Stream::open_input(port, capture);
    stream.wait_until_running(&device.name)?;
    Ok((stream, consumer))
}
