//! The echo path state for one pair of devices, as passed between a file and the engine.

use std::path::{Path, PathBuf};

use crate::atomic_file::AtomicFile;
use crate::echo::saved_state::{deserialize_checkpoints, serialize_checkpoints};
use crate::echo::{Config, EchoPathCheckpoint};

/// The engine swaps `checkpoints` and `file` with its own. Dropping the value saves `checkpoints` to `file`.
pub struct SavedState {
    pub checkpoints: Vec<EchoPathCheckpoint>,
    pub file: Option<PathBuf>,
    config: Config,
}

impl SavedState {
    /// Loads the state for `devices` from `directory`. An invalid file gives a cold start.
    pub fn load(directory: Option<&Path>, devices: &str, config: &Config) -> Option<Self> {
        let name = format!("{:08x}.state", crc32fast::hash(devices.as_bytes()));
        let file = directory.map(|directory| directory.join(name));
        let saved = file.as_ref().and_then(|file| std::fs::read(file).ok());
        let checkpoints = deserialize_checkpoints(saved.as_deref(), config)
            .or_else(|_| deserialize_checkpoints(None, config))
            .ok()?;
        Some(Self {
            checkpoints,
            file,
            config: config.clone(),
        })
    }

    fn save(&self, file: &Path) -> Option<()> {
        std::fs::create_dir_all(file.parent()?).ok()?;
        let mut atomic_file = AtomicFile::create(file).ok()?;
        std::io::Write::write_all(
            atomic_file.file(),
            &serialize_checkpoints(self.checkpoints.iter(), 0.0, &self.config),
        )
        .ok()?;
        atomic_file.commit().ok()
    }
}

impl Drop for SavedState {
    fn drop(&mut self) {
        if let Some(file) = self
            .file
            .as_ref()
            .filter(|_| self.checkpoints[0].delay.is_some())
        {
            self.save(file);
        }
    }
}
