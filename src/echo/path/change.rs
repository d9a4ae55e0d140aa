//! Commands from the delay controller to the linear filter. They are the only feedback into it.

/// `path` is an index into the controller's echo paths, which already reflect the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathChange {
    /// Reinitialize the filters of `path`. With `is_call_start`, the echo was present in all of the
    /// buffered capture signal; otherwise only since its onset.
    Restart {
        path: usize,
        is_call_start: bool,
    },
    /// Initialize the first path from the checkpoint.
    LoadCheckpoint,
    /// The delays have jumped. Undo the adaptation since the checkpoint, and reread the render history.
    DelayJump,
    /// Undo the adaptation since the checkpoint.
    RevertToCheckpoint,
    /// The render buffer has been refilled. Reread the render history.
    RenderRefill,
    /// Remove the filters of `path`.
    Remove {
        path: usize,
    },
    SaveCheckpoint,
}
