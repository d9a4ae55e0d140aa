//! A temporary working directory in which tests run the `adaline` binary.
#![allow(dead_code)] // each test binary uses a part

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use adaline::io::audio::{self, AudioBuffer, Encoding, Format};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_adaline");
pub const FORMAT: Format = Format {
    rate: 16_000,
    channels: 1,
    encoding: Encoding::I16,
};

pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns the path of `name`, after creating its parent directories.
    pub fn prepare_path(&self, name: &str) -> PathBuf {
        let path = self.get_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write_bytes(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.prepare_path(name), bytes).unwrap();
    }

    pub fn read_bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.get_path(name)).unwrap()
    }

    pub fn write_audio(&self, name: &str, format: Format, samples: &[f32]) {
        audio::write(self.prepare_path(name), format, samples).unwrap();
    }

    pub fn read_audio(&self, name: &str) -> AudioBuffer {
        audio::read(self.get_path(name)).unwrap()
    }

    /// Returns the sorted names in `directory`.
    pub fn list_names(&self, directory: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.get_path(directory))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn create_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }

    /// Starts the binary with space-separated `arguments` and piped standard streams.
    pub fn spawn(&self, arguments: &str) -> Child {
        self.create_command(BINARY)
            .args(arguments.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.spawn(arguments).wait_with_output().unwrap()
    }

    /// Asserts exit status 0 and returns the standard output.
    #[track_caller]
    pub fn run_successfully(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn run_json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.run_successfully(&format!("{arguments} --json"))).unwrap()
    }
}

/// Asserts exit status 1 and a one-line error message that contains `cause`.
#[track_caller]
pub fn assert_failure(output: &Output, cause: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(message.contains(cause), "{message}");
}
