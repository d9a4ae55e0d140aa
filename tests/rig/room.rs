//! A private sound server whose speaker leaks into its microphone.
//!
//! ```text
//! speaker (default output) → delay → low-pass → room → microphone (default input)
//! ```
//!
//! Whatever is played on `room` is a talker. PulseAudio needs Debian's pulseaudio, pulseaudio-utils,
//! ladspa-sdk and libasound2-plugins; PipeWire needs pipewire, pipewire-pulse and wireplumber too.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use adaline::io::audio::{self, Encoding, Format};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    PulseAudio,
    PipeWire,
}

impl Server {
    /// PulseAudio, unless `ADALINE_TEST_PIPEWIRE` is set.
    pub fn for_tests() -> Self {
        std::env::var_os("ADALINE_TEST_PIPEWIRE").map_or(Self::PulseAudio, |_| Self::PipeWire)
    }
}

/// A child process that is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())),
        )
    }

    pub fn send_signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn wait(&mut self) -> bool {
        wait_until("a process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn sleep_s(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds));
}

pub fn wait_until(condition: &str, mut is_done: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !is_done() {
        assert!(
            start_time.elapsed().as_secs() < 30,
            "timeout waiting for {condition}"
        );
        sleep_s(0.02);
    }
}

pub struct Room {
    pub server: Server,
    pub rate: u32,
    delay_s: f64,
    pub processes: Vec<Process>,
    /// Hides the server from `adaline`, which then gets only an ALSA device that leads to it.
    pub is_alsa_only: bool,
    directory: TempDir,
}

impl Room {
    pub fn new(server: Server, rate: u32, delay_s: f64) -> Self {
        let mut room = Self {
            server,
            rate,
            delay_s,
            processes: Vec::new(),
            is_alsa_only: false,
            directory: TempDir::new().unwrap(),
        };
        room.start_server();
        room
    }

    pub fn with_defaults() -> Self {
        Self::new(Server::for_tests(), 48_000, 0.02)
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// A command that can reach this server and no other.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let directory = self.directory.path();
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
            .current_dir(directory)
            .env("HOME", directory)
            .env("XDG_RUNTIME_DIR", directory);
        command.env(
            "PULSE_SERVER",
            format!("unix:{}", self.get_path("pulse/native").display()),
        );
        for bus in ["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"] {
            command.env(
                bus,
                format!("unix:path={}", self.get_path("no-bus").display()),
            );
        }
        command.stdin(Stdio::null());
        command
    }

    /// Runs `pactl` and returns what it printed.
    pub fn run_pactl(&self, arguments: &str) -> String {
        let output = self
            .create_command("pactl")
            .args(arguments.split(' '))
            .output()
            .expect("pactl is installed");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    pub fn has_virtual_microphone(&self) -> bool {
        self.run_pactl("list short sources").contains("adaline")
    }

    /// Unloads the module with `text` in its arguments.
    pub fn unload(&self, text: &str) {
        let modules = self.run_pactl("list short modules");
        let module = modules
            .lines()
            .find(|line| line.contains(text))
            .expect("the module is loaded");
        self.run_pactl(&format!(
            "unload-module {}",
            module.split('\t').next().unwrap()
        ));
    }

    pub fn plug_in_microphone(&self) {
        self.run_pactl("load-module module-remap-source source_name=microphone master=room.monitor channels=1 channel_map=mono source_properties=device.description=Microphone");
    }

    pub fn unplug_microphone(&self) {
        self.unload("source_name=microphone");
    }

    pub fn plug_in_speaker(&mut self) {
        match self.server {
            Server::PulseAudio => {
                let filter = format!("plugin=delay label=delay_5s control={},1", self.delay_s);
                self.run_pactl(&format!("load-module module-ladspa-sink sink_name=speaker sink_master=air {filter} sink_properties=device.description=Speaker"));
            }
            Server::PipeWire => {
                let configuration =
                    include_str!("speaker.conf").replace("DELAY", &self.delay_s.to_string());
                fs::write(self.get_path("speaker.conf"), configuration).unwrap();
                self.start_daemon(
                    "pipewire",
                    &["-c", self.get_path("speaker.conf").to_str().unwrap()],
                );
            }
        }
        wait_until("the speaker", || {
            self.run_pactl("list short sinks").contains("speaker")
        });
    }

    pub fn unplug_speaker(&mut self) {
        match self.server {
            Server::PulseAudio => self.unload("sink_name=speaker"),
            Server::PipeWire => drop(self.processes.pop()),
        }
    }

    /// Starts the server, ending any that runs.
    pub fn start_server(&mut self) {
        self.processes.clear();
        fs::create_dir_all(self.get_path("pulse")).unwrap();
        match self.server {
            Server::PulseAudio => {
                let socket = format!(
                    "module-native-protocol-unix socket={}",
                    self.get_path("pulse/native").display()
                );
                self.start_daemon(
                    "pulseaudio",
                    &[
                        "-n",
                        "--exit-idle-time=-1",
                        "--use-pid-file=no",
                        "--disable-shm",
                        "-L",
                        &socket,
                    ],
                );
            }
            Server::PipeWire => self.start_pipewire(),
        }
        wait_until("the server", || !self.run_pactl("info").is_empty());
        let format = format!(
            "rate={} channels=1 channel_map=mono format=float32le",
            self.rate
        );
        self.run_pactl(&format!(
            "load-module module-null-sink sink_name=room {format} norewinds=1"
        ));
        if self.server == Server::PulseAudio {
            self.run_pactl("load-module module-ladspa-sink sink_name=air sink_master=room plugin=filter label=lpf control=3000");
        }
        self.plug_in_speaker();
        self.plug_in_microphone();
        wait_until("the defaults", || {
            self.run_pactl("set-default-sink speaker");
            self.run_pactl("set-default-source microphone");
            self.run_pactl("get-default-sink") == "speaker"
                && self.run_pactl("get-default-source") == "microphone"
        });
    }

    fn start_pipewire(&mut self) {
        // These replace the session manager's own files of the same names, so that it leaves hardware alone.
        let manager = "load_module('metadata') device_defaults.enable()";
        let clock = format!(
            "context.properties = {{ default.clock.rate = {} support.dbus = false }}",
            self.rate
        );
        for (name, text) in [
            ("wireplumber/main.lua.d/90-enable-all.lua", manager),
            ("wireplumber/bluetooth.lua.d/90-enable-all.lua", ""),
            ("pipewire/pipewire.conf.d/clock.conf", &clock),
        ] {
            let path = self.get_path(".config").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.start_daemon("pipewire", &[]);
        wait_until("PipeWire", || self.get_path("pipewire-0").exists());
        self.start_daemon("wireplumber", &[]);
        self.start_daemon("pipewire-pulse", &[]);
    }

    pub fn start_daemon(&mut self, program: &str, arguments: &[&str]) {
        self.processes.push(Process::spawn(
            self.create_command(program)
                .args(arguments)
                .stderr(Stdio::null()),
        ));
    }

    /// Saves `samples` as a WAV file at the room's rate.
    pub fn save(&self, name: &str, samples: &[f32]) {
        audio::write(
            self.get_path(name),
            Format {
                encoding: Encoding::F32,
                ..Format::mono(self.rate)
            },
            samples,
        )
        .unwrap();
    }

    /// Has another program play `samples` on `device`.
    pub fn play(&self, device: &str, samples: &[f32]) -> Process {
        let name = format!("{device}.wav");
        self.save(&name, samples);
        Process::spawn(
            self.create_command("paplay")
                .args(["--latency-msec=200", "-d", device, &name])
                .stderr(Stdio::null()),
        )
    }

    /// Has another program record `device`, as raw floats on its standard output.
    pub fn record(&self, device: &str, output: impl Into<Stdio>) -> Process {
        self.record_with_latency(device, 20, output)
    }

    pub fn record_with_latency(
        &self,
        device: &str,
        latency_ms: u32,
        output: impl Into<Stdio>,
    ) -> Process {
        let format = format!(
            "--raw --format=float32le --channels=1 --rate={} --latency-msec={latency_ms}",
            self.rate
        );
        Process::spawn(
            self.create_command("parec")
                .args(format.split(' '))
                .args(["-d", device])
                .stdout(output),
        )
    }

    /// Starts `adaline` with these arguments.
    pub fn start_adaline(&self, arguments: &str) -> Run {
        let [output, errors] =
            [(); 2].map(|()| NamedTempFile::new_in(self.directory.path()).unwrap());
        let mut command = self.create_command(env!("CARGO_BIN_EXE_adaline"));
        if self.is_alsa_only {
            let device = format!(
                "pcm.default {{ type pulse server \"unix:{}\" }}",
                self.get_path("pulse/native").display()
            );
            fs::write(self.get_path("alsa.conf"), device).unwrap();
            command
                .env("ALSA_CONFIG_PATH", self.get_path("alsa.conf"))
                .env_remove("PULSE_SERVER")
                .env_remove("XDG_RUNTIME_DIR");
        }
        command
            .args(arguments.split_whitespace())
            .stdout(output.reopen().unwrap())
            .stderr(errors.reopen().unwrap());
        Run {
            process: Process::spawn(&mut command),
            output,
            errors,
        }
    }

    /// Starts `adaline live`, and waits until its devices are open.
    pub fn start_live(&self, arguments: &str) -> Run {
        let run = self.start_adaline(&format!("live {arguments}"));
        run.wait_for("speaker: ", 1);
        run
    }

    /// `mic.wav`, `speaker.wav` and `clean.wav` from `directory`.
    pub fn read_recording(&self, directory: &str) -> [Vec<f32>; 3] {
        ["mic.wav", "speaker.wav", "clean.wav"].map(|name| {
            audio::read(self.get_path(directory).join(name))
                .unwrap()
                .mono()
        })
    }
}

/// A running `adaline`.
pub struct Run {
    pub process: Process,
    output: NamedTempFile,
    errors: NamedTempFile,
}

impl Run {
    pub fn read_stdout(&self) -> Vec<u8> {
        fs::read(self.output.path()).unwrap()
    }

    pub fn read_stderr(&self) -> String {
        fs::read_to_string(self.errors.path()).unwrap()
    }

    /// Waits until `text` has been printed `count` times.
    pub fn wait_for(&self, text: &str, count: usize) {
        wait_until(text, || {
            let errors = self.read_stderr();
            assert!(!errors.contains("adaline: "), "{errors}");
            errors.matches(text).count() >= count
        });
    }

    /// Presses Ctrl-C and expects success.
    pub fn interrupt(&mut self) {
        self.process.send_signal("INT");
        assert!(self.process.wait(), "{}", self.read_stderr());
    }

    /// Expects failure, and returns the one line that says why.
    pub fn expect_failure(mut self) -> String {
        assert!(!self.process.wait());
        assert_eq!(
            self.read_stderr().lines().count(),
            1,
            "{}",
            self.read_stderr()
        );
        self.read_stderr()
    }

    /// What `--json` has printed.
    pub fn read_reports(&self) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read_stdout())
            .into_iter()
            .map_while(Result::ok)
            .collect()
    }
}

/// Reads raw floats to the end.
pub fn read_floats(mut source: impl Read) -> Vec<f32> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).unwrap();
    bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(f32::from_le_bytes)
        .collect()
}
