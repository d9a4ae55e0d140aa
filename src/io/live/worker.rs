//! The thread that runs the engine. Links go in and reports come out on bounded channels, without
//! blocking, so that it never takes a lock.

use std::sync::LazyLock;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::Report;
use super::path::{Engine, Link};
use super::priority::raise_priority;

const REPORT_INTERVAL_S: f64 = 0.05;
/// The microphone's callback wakes the worker when it has work. Without it, the worker wakes this often.
const MAX_SLEEP: Duration = Duration::from_millis(20);
const RENDER_POLL_INTERVAL: Duration = Duration::from_micros(500);
/// More than all the links of a session.
const QUEUE_LENGTH: usize = 16;

/// Seconds on the clock that callbacks and the worker share.
pub fn now_s() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

enum Command {
    Connect(Link),
    Finish,
}

/// A handle to the worker thread.
#[derive(Clone)]
pub struct Worker {
    pub thread: Thread,
    commands: Sender<Command>,
    retired: Receiver<Link>,
    reports: Receiver<Report>,
}

impl Worker {
    pub fn spawn(mut engine: Engine) -> (Self, JoinHandle<()>) {
        let (commands, command_receiver) = bounded(QUEUE_LENGTH);
        let (retire, retired) = bounded(2 * QUEUE_LENGTH);
        let (publish, reports) = bounded(2);
        let unread = reports.clone();
        let mut report_due_s = now_s();
        let handle = thread::spawn(move || {
            raise_priority();
            let report = |engine: &mut Engine| {
                if publish.is_full() {
                    _ = unread.try_recv();
                }
                _ = publish.try_send(engine.report());
            };
            loop {
                match command_receiver.try_recv() {
                    Ok(Command::Connect(link)) => {
                        _ = engine.connect(link).map(|old| retire.try_send(old))
                    }
                    Ok(Command::Finish) => break,
                    Err(_) if engine.step(now_s()) => {}
                    Err(_) if now_s() >= report_due_s => {
                        report(&mut engine);
                        report_due_s = now_s() + REPORT_INTERVAL_S;
                    }
                    Err(_) if engine.is_waiting() => thread::park_timeout(RENDER_POLL_INTERVAL),
                    Err(_) => thread::park_timeout(MAX_SLEEP),
                }
            }
            engine.finish();
            report(&mut engine);
        });
        (
            Self {
                thread: handle.thread().clone(),
                commands,
                retired,
                reports,
            },
            handle,
        )
    }

    /// Hands `link` to the engine, and frees those that it has finished with.
    pub fn connect(&self, link: Link) {
        self.free_retired();
        self.send_command(Command::Connect(link));
    }

    pub fn free_retired(&self) {
        self.retired.try_iter().for_each(drop);
    }

    /// Asks the thread to end.
    pub fn finish(&self) {
        self.send_command(Command::Finish);
    }

    /// The latest report, if there is a new one.
    pub fn report(&self) -> Option<Report> {
        self.reports.try_iter().last()
    }

    fn send_command(&self, command: Command) {
        _ = self.commands.send(command);
        self.thread.unpark();
    }
}
