//! Keeps a session's streams open. Five times a second it closes those that have failed, and opens
//! those whose device is there.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::port::{OUTPUT_BUFFER_MS, PLAYBACK_BUFFER_MS};
use super::routes::{Route, StreamKind};
use super::{Device, DeviceList, Routes, Stream, System, VIRTUAL_SINK, VIRTUAL_SOURCE};
use crate::echo::Config;
use crate::io::live::Event;
use crate::io::live::path::{
    DropoutCounters, Link, Playout, SavedState, create_input_ring, create_output_ring,
};
use crate::io::live::player::Player;
use crate::io::live::sync::lock;
use crate::io::live::worker::Worker;
use crate::{Error, Result};

/// Longer than the timeout of a request to the server.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
/// Without a server, listing devices is slow, so only one check in this many does it.
const CHECKS_PER_LISTING: u32 = 5;
/// This many output dropouts within a minute show that the machine needs a longer buffer, up to a limit.
const MAX_DROPOUTS_PER_MINUTE: u64 = 3;
const MAX_BUFFER_MS: u32 = 80;

/// The supervisor's thread. Dropping this closes the streams and removes the virtual microphone.
pub struct Supervisor {
    keep_running: Option<Sender<()>>,
    stopped: Receiver<()>,
}

impl Supervisor {
    /// Opens every route, and fails unless audio flows on all.
    pub fn start(routes: Routes, context: StreamContext, events: Sender<Event>) -> Result<Self> {
        let Routes {
            system,
            routes,
            is_virtual,
            sets_default,
        } = routes;
        let slots = routes
            .into_iter()
            .map(|route| Slot {
                route,
                stream: None,
                is_reported: false,
            })
            .collect();
        let mut monitor = DeviceMonitor {
            slots,
            system: Some(system),
            is_virtual,
            sets_default,
            is_muted: None,
            devices: String::new(),
            output_buffer_ms: OUTPUT_BUFFER_MS,
            minute: (Instant::now(), 0),
            context,
            events,
        };
        monitor.open_all()?;

        let (keep_running, kept_running) = bounded::<()>(0);
        let (is_running, stopped) = bounded::<()>(0);
        thread::spawn(move || {
            let mut checks = 0;
            while kept_running.recv_timeout(Stream::CHECK_INTERVAL)
                == Err(RecvTimeoutError::Timeout)
            {
                checks = (checks + 1) % CHECKS_PER_LISTING;
                monitor.check(checks == 0);
            }
            drop(monitor);
            drop(is_running);
        });
        Ok(Self {
            keep_running: Some(keep_running),
            stopped,
        })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.keep_running = None;
        _ = self.stopped.recv_timeout(STOP_TIMEOUT);
    }
}

/// What new streams are connected to.
pub struct StreamContext {
    pub config: Config,
    pub counters: DropoutCounters,
    pub worker: Worker,
    pub player: Option<Arc<Mutex<Player>>>,
    pub remember: Option<PathBuf>,
}

impl StreamContext {
    fn open(
        &self,
        stream_kind: StreamKind,
        device: &Device,
        output_buffer_ms: u32,
    ) -> Result<Stream> {
        let Self {
            config,
            counters,
            worker,
            player,
            ..
        } = self;
        let port = device.create_port()?;
        let reference = |device_rate| {
            let (capture, consumer) =
                create_input_ring(device_rate, config.speaker_rate, counters.speaker.clone());
            worker.connect(Link::Speaker(Box::new(consumer)));
            capture
        };
        let rate = port.rate();
        Ok(match stream_kind {
            StreamKind::Microphone => {
                let (capture, consumer) =
                    create_input_ring(rate, config.microphone_rate, counters.microphone.clone());
                worker.connect(Link::Microphone(Box::new(consumer)));
                Stream::open_input(port, capture.with_reader(worker.thread.clone()))
            }
            StreamKind::Loopback | StreamKind::Reference => {
                Stream::open_input(port, reference(rate))
            }
            StreamKind::Playback => {
                let (producer, render) =
                    create_output_ring(rate, counters.speaker.clone(), Some(reference(rate)));
                if let Some(player) = player {
                    lock(player).connect(producer);
                }
                Stream::open_output(port, render, PLAYBACK_BUFFER_MS)
            }
            StreamKind::Output => {
                let (producer, render) = create_output_ring(rate, counters.output.clone(), None);
                let playout =
                    Playout::new(config.microphone_rate, producer, counters.output.clone());
                worker.connect(Link::Output(Box::new(playout)));
                Stream::open_output(port, render, output_buffer_ms)
            }
        })
    }
}

struct Slot {
    route: Route,
    /// The stream, and the id of the device that it was opened on.
    stream: Option<(Stream, String)>,
    /// Whether the last event reported it as connected.
    is_reported: bool,
}

struct DeviceMonitor {
    /// Dropped before `system`, which removes the virtual microphone.
    slots: Vec<Slot>,
    /// `None` while the server is disconnected.
    system: Option<System>,
    is_virtual: bool,
    sets_default: bool,
    is_muted: Option<bool>,
    /// The microphone and speaker whose echo path state the engine has.
    devices: String,
    output_buffer_ms: u32,
    /// When this minute began, and the count of output dropouts then.
    minute: (Instant, u64),
    context: StreamContext,
    events: Sender<Event>,
}

impl DeviceMonitor {
    fn open_all(&mut self) -> Result<()> {
        let device_list = self.list_devices()?;
        self.swap_saved_state();
        for Slot { route, stream, .. } in &mut self.slots {
            let vanished = || {
                Error::Device(format!(
                    "\"{}\" vanished while it was being opened",
                    route.name
                ))
            };
            let device = route.find_device(&device_list).ok_or_else(vanished)?;
            *stream = Some((
                self.context
                    .open(route.stream_kind, device, self.output_buffer_ms)?,
                device.id.clone(),
            ));
        }
        for Slot { route, stream, .. } in &self.slots {
            stream
                .iter()
                .try_for_each(|(stream, _)| stream.wait_until_running(&route.name))?;
        }
        self.send_events();
        Ok(())
    }

    fn check(&mut self, may_be_slow: bool) {
        if self.system.is_none() {
            // Only a server can go away, and ALSA is no substitute for it.
            self.system = System::connect()
                .ok()
                .filter(|system| system.server.is_some());
        }
        match self.system.as_mut().map(System::list_attached_devices) {
            Some(Ok(attached)) => {
                self.close_unhealthy(attached.as_ref());
                if attached.is_some() {
                    self.grow_failing_output_buffer();
                }
                if (attached.is_some() || may_be_slow)
                    && let Ok(device_list) = self.list_devices()
                {
                    self.update_streams(&device_list);
                    self.swap_saved_state();
                }
            }
            _ => {
                self.slots.iter_mut().for_each(|slot| slot.stream = None);
                self.system = None;
                self.is_muted = None;
            }
        }
        self.send_events();
        if let Some(player) = &self.context.player {
            lock(player).refill();
        }
    }

    /// Loads the echo path state of the current devices into the engine, and saves that of the previous ones.
    fn swap_saved_state(&mut self) {
        let StreamContext {
            config,
            worker,
            remember,
            ..
        } = &self.context;
        let devices = format!("{}\n{}", self.slots[0].route.id, self.slots[1].route.id);
        worker.free_retired();
        if remember.is_some()
            && devices != self.devices
            && let Some(saved_state) = SavedState::load(remember.as_deref(), &devices, config)
        {
            worker.connect(Link::SavedState(Box::new(saved_state)));
            self.devices = devices;
        }
    }

    /// The devices, with the virtual microphone among them if the session has one.
    fn list_devices(&mut self) -> Result<DeviceList> {
        let system = self
            .system
            .as_mut()
            .ok_or_else(|| Error::Device("the sound server is disconnected".into()))?;
        let mut device_list = system.list_devices()?;
        let is_published = device_list
            .get(VIRTUAL_SINK, true)
            .and(device_list.get(VIRTUAL_SOURCE, false))
            .is_some();
        if let Some(server) = system
            .server
            .as_mut()
            .filter(|_| self.is_virtual && !(is_published && self.is_muted.is_some()))
        {
            server.publish_microphone(self.context.config.microphone_rate)?;
            if self.sets_default {
                let default = device_list
                    .default_input()
                    .ok()
                    .filter(|device| !device.is_own());
                server.set_default_source(
                    default.map_or(&self.slots[0].route.id, |device| &device.id),
                )?;
            }
            device_list = system.list_devices()?;
            self.is_muted = None;
        }
        // With no other output left, the server plays every program into ours. They must not reach the call.
        let must_mute = is_feed_default(&device_list);
        if let Some(server) = system
            .server
            .as_mut()
            .filter(|_| self.is_virtual && self.is_muted != Some(must_mute))
        {
            server.mute_microphone(must_mute)?;
            self.is_muted = Some(must_mute);
        }
        Ok(device_list)
    }

    fn close_unhealthy(&mut self, attached: Option<&HashSet<String>>) {
        for slot in &mut self.slots {
            slot.stream
                .take_if(|(stream, id)| !stream.is_healthy(id, attached));
        }
    }

    /// Closes an output that keeps dropping out, so that it is reopened with a longer buffer.
    fn grow_failing_output_buffer(&mut self) {
        let dropouts = self.context.counters.output.loss().dropouts;
        let is_failing = dropouts - self.minute.1 >= MAX_DROPOUTS_PER_MINUTE;
        if is_failing && self.output_buffer_ms < MAX_BUFFER_MS {
            self.output_buffer_ms *= 2;
            self.slots
                .iter_mut()
                .filter(|slot| slot.route.stream_kind == StreamKind::Output)
                .for_each(|slot| slot.stream = None);
        }
        if is_failing || self.minute.0.elapsed().as_secs() >= 60 {
            self.minute = (Instant::now(), dropouts);
        }
    }

    /// Opens and closes streams to match `device_list`.
    fn update_streams(&mut self, device_list: &DeviceList) {
        let output = self
            .slots
            .iter()
            .find(|slot| slot.route.stream_kind == StreamKind::Output)
            .map(|slot| slot.route.id.clone());
        for Slot {
            route,
            stream,
            is_reported,
        } in &mut self.slots
        {
            if route.follow_default(device_list, output.as_deref()) {
                *stream = None;
                *is_reported = false;
            }
            // The virtual microphone is muted then.
            let is_blocked = route.stream_kind == StreamKind::Output && self.is_muted == Some(true);
            match route.find_device(device_list).filter(|_| !is_blocked) {
                None => *stream = None,
                Some(device) if stream.is_none() => {
                    *stream = self
                        .context
                        .open(route.stream_kind, device, self.output_buffer_ms)
                        .ok()
                        .map(|stream| (stream, device.id.clone()));
                }
                Some(_) => {}
            }
        }
    }

    /// Sends one event for each change of a connection.
    fn send_events(&mut self) {
        for Slot {
            route,
            stream,
            is_reported,
        } in &mut self.slots
        {
            let is_connected = stream
                .as_ref()
                .is_some_and(|(stream, _)| *is_reported || stream.is_running());
            if std::mem::replace(is_reported, is_connected) != is_connected {
                let event = if is_connected {
                    Event::Connected
                } else {
                    Event::Lost
                };
                _ = self
                    .events
                    .try_send(event(route.role(), route.name.clone()));
            }
        }
    }
}

fn is_feed_default(device_list: &DeviceList) -> bool {
    device_list
        .get(VIRTUAL_SINK, true)
        .is_some_and(|sink| sink.is_default)
}
