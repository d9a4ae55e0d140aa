//! Discontinuities of the render delay buffer, which change the echo delays that are read from it.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RenderEvent {
    /// Buffering has added `delta_samples` to every delay.
    Shifted { delta_samples: f64 },
    /// The offset between the two signals has added `delta_samples` to every delay. Echo paths may
    /// have left the search range.
    Rebased { delta_samples: f64 },
    /// The buffer has been refilled from another position.
    Refilled(RefillReason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefillReason {
    /// The refill has added exactly `delta_samples` to every delay.
    DelayTrimmed { delta_samples: f64 },
    /// Playout had jumped. Confirmed delays have changed by about `delta_samples`, and
    /// `echo_delay` is the new delay if it was measured.
    PlayoutJumped {
        delta_samples: f64,
        echo_delay: Option<f64>,
    },
    /// Playout had continued without an echo.
    EchoEnded,
}
