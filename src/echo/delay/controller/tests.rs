//! Every transition of the delay controller, against a mock verifier.

use super::*;
use crate::dsp::gcc_phat::Peak;
use crate::echo::delay::candidate::DelayCandidate;
use crate::echo::delay::causality::Causality;
use crate::echo::delay::estimate::LockStatus;
use crate::echo::delay::search::Detection;
use crate::echo::path::verifier::WeightSource;
use crate::echo::render::event::RefillReason;

use crate::echo::path::verifier::DelayScore;
use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, delay_signal, generate_noise};

#[derive(Default)]
struct MockVerifier {
    coherence: f32,
    is_gain_out_of_range: bool,
    checkpoint: Option<EchoPathDelay>,
}

impl PathVerifier for MockVerifier {
    fn score_delay(
        &mut self,
        _: &[EchoPathDelay],
        delta_samples: f64,
        _: WeightSource,
    ) -> DelayScore {
        DelayScore {
            delta_samples,
            coherence: self.coherence,
            error_ratio: 1.0 - self.coherence,
        }
    }

    fn measure_coherence(&mut self) -> f32 {
        0.0
    }

    fn is_gain_out_of_range(&mut self, _: usize, _: &EchoPathDelay) -> bool {
        self.is_gain_out_of_range
    }

    fn find_direct_offset(&mut self, _: usize) -> f64 {
        208.0
    }

    fn get_checkpoint_delay(&self) -> Option<EchoPathDelay> {
        self.checkpoint
    }
}

struct Fixture {
    controller: DelayController,
    render: RenderDelayBuffer,
    verifier: MockVerifier,
}

impl Fixture {
    fn new() -> Self {
        Self {
            controller: DelayController::new(),
            render: RenderDelayBuffer::new(1, BLOCK_SIZE, 0),
            verifier: MockVerifier::default(),
        }
    }

    /// Creates a controller that is locked at a delay of 1,600 samples.
    fn locked() -> Self {
        let mut fixture = Self::new();
        fixture.run_echo(1600, 20, ConvergenceState::Inactive);
        fixture.run_echo(1600, 60, ConvergenceState::Converged);
        assert_eq!(fixture.take_estimate().status, LockStatus::Locked);
        fixture
    }

    /// Runs `block_count` blocks of noise and its echo, and returns the path changes.
    fn run_echo(
        &mut self,
        delay_samples: usize,
        block_count: usize,
        convergence: ConvergenceState,
    ) -> Vec<PathChange> {
        let render = generate_noise((block_count + 1) * BLOCK_SIZE, block_count as u64);
        let frames = compute_spectra(&render)
            .into_iter()
            .zip(compute_spectra(&delay_signal(&render, delay_samples, 0.5)));
        let mut linear = LinearOutput {
            convergence,
            ..LinearOutput::new(BLOCK_SIZE)
        };
        let mut errors = compute_spectra(&generate_noise(render.len(), 1000)).into_iter();
        let run_frame = |(render_spectrum, capture): (Vec<_>, Vec<_>)| {
            linear.error = errors.next().unwrap();
            let input = DelayInput {
                render: &self.render,
                render_spectrum: &render_spectrum,
                capture: &capture,
                is_capture_active: true,
                is_render_informative: true,
                linear: &linear,
                mode: AdaptationMode::Adapt,
            };
            self.controller.advance(true, BLOCK_SIZE);
            self.controller.update(&input, &mut self.verifier)
        };
        frames.filter_map(run_frame).collect()
    }

    fn detect(&mut self, detection: Detection) -> Option<PathChange> {
        self.controller
            .handle_detection(detection, &self.render, &mut self.verifier)
    }

    fn detect_wide_peak(&mut self, lag_blocks: f64, age_blocks: u32) -> Option<PathChange> {
        let peak = Peak {
            blocks: lag_blocks,
            ..Peak::default()
        };
        self.detect(Detection::Wide {
            candidate: DelayCandidate {
                peak,
                is_repeated: true,
                significant_count: age_blocks / 4,
            },
            age_blocks,
        })
    }

    fn send_event(&mut self, event: RenderEvent) -> Option<PathChange> {
        self.controller
            .handle_render_event(event, &self.render, &mut self.verifier)
    }

    fn take_estimate(&mut self) -> DelayEstimate {
        self.controller.take_estimate(&self.render)
    }

    #[track_caller]
    fn assert_delays(&self, expected: &[f64]) {
        let delays: Vec<_> = self
            .controller
            .paths()
            .iter()
            .map(|path| path.echo_delay().round())
            .collect();
        assert_eq!(delays, expected);
    }
}

#[test]
fn starts_path_at_first_echo_and_saves_checkpoints_while_cancelling() {
    let mut fixture = Fixture::new();
    let changes = fixture.run_echo(1237, 20, ConvergenceState::Inactive);
    assert_eq!(
        changes,
        [PathChange::Restart {
            path: 0,
            is_call_start: true
        }]
    );
    fixture.assert_delays(&[1237.0]);
    assert_eq!(
        fixture
            .take_estimate()
            .mismatch
            .map(|mismatch| mismatch.cause),
        Some(Cause::Searching)
    );
    assert_eq!(
        fixture.run_echo(1237, 120, ConvergenceState::Converged),
        [PathChange::SaveCheckpoint; 2]
    );
    assert_eq!(fixture.take_estimate().lag_blocks, Some(7));
}

#[test]
fn follows_delay_jump_only_if_verified() {
    let mismatch = ConvergenceState::Mismatched(EchoEvidence::Possible);
    let mut fixture = Fixture::locked();
    assert_eq!(fixture.run_echo(2000, 25, mismatch), []);
    assert_eq!(fixture.take_estimate().status, LockStatus::Lost);
    fixture.verifier.coherence = 0.9;
    assert_eq!(
        fixture.detect_wide_peak(14.5, 8),
        Some(PathChange::DelayJump)
    );
    fixture.assert_delays(&[2320.0]);
    assert_eq!(fixture.take_estimate().status, LockStatus::Locked);
}

#[test]
fn replaces_mismatched_path_from_checkpoint_only_if_it_cancels() {
    for (coherence, expected) in [
        (0.99, PathChange::LoadCheckpoint),
        (
            0.5,
            PathChange::Restart {
                path: 0,
                is_call_start: false,
            },
        ),
    ] {
        let mut fixture = Fixture::locked();
        fixture.controller.convergence = ConvergenceState::Mismatched(EchoEvidence::Possible);
        fixture.verifier = MockVerifier {
            coherence,
            checkpoint: fixture.controller.paths.first(),
            ..MockVerifier::default()
        };
        assert_eq!(fixture.detect_wide_peak(50.0, 40), Some(expected));
        fixture.assert_delays(&[8000.0]);
    }
}

#[test]
fn adds_second_loudspeaker_and_removes_it_when_it_fades() {
    let mut fixture = Fixture::locked();
    assert_eq!(fixture.detect_wide_peak(40.0, 4), None);
    assert_eq!(
        fixture.detect_wide_peak(40.0, 8),
        Some(PathChange::Restart {
            path: 1,
            is_call_start: false
        })
    );
    fixture.assert_delays(&[1600.0, 6400.0]);
    let mut output = LinearOutput::new(BLOCK_SIZE);
    output.paths[0].energy = 1.0;
    fixture
        .controller
        .paths
        .track_delays(&output, &fixture.render);
    assert_eq!(
        fixture.run_echo(1600, 50, ConvergenceState::Converged),
        [PathChange::Remove { path: 1 }]
    );
}

#[test]
fn restarts_filter_whose_gain_is_out_of_range() {
    let mut fixture = Fixture::locked();
    fixture.controller.convergence = ConvergenceState::DoubleTalk;
    fixture.verifier.is_gain_out_of_range = true;
    assert_eq!(
        fixture.detect_wide_peak(10.0, 8),
        Some(PathChange::Restart {
            path: 0,
            is_call_start: false
        })
    );
    assert_eq!(
        fixture
            .take_estimate()
            .mismatch
            .map(|mismatch| mismatch.cause),
        Some(Cause::PathChanged)
    );
}

#[test]
fn releases_absent_echo_and_restarts_at_onset() {
    let mut fixture = Fixture::locked();
    fixture.run_echo(
        20_000,
        70,
        ConvergenceState::Mismatched(EchoEvidence::Absent),
    );
    assert_eq!(fixture.take_estimate().status, LockStatus::Ended);
    fixture.assert_delays(&[]);
    assert!(
        fixture
            .detect(Detection::Onset { lag_blocks: 5.0 })
            .is_some()
    );
    assert_eq!(fixture.take_estimate().status, LockStatus::Tentative);
}

#[test]
fn restarts_path_with_measured_drift() {
    let mut fixture = Fixture::locked();
    assert!(
        fixture
            .detect(Detection::Drifting {
                lag_blocks: 11.0,
                drift: 8e-3
            })
            .is_some()
    );
    assert_eq!(
        fixture.take_estimate().echo.map(|echo| echo.drift),
        Some(8e-3)
    );
}

#[test]
fn early_echo_releases_a_lock_and_returned_speech_does_not() {
    let cases = [
        (Fixture::new(), Causality::Reversed, LockStatus::Reversed),
        (Fixture::locked(), Causality::Missing, LockStatus::Locked),
        (Fixture::locked(), Causality::Echo, LockStatus::Early),
    ];
    for (mut fixture, causality, expected) in cases {
        fixture.detect(Detection::NonCausal {
            lag_blocks: -3.0,
            causality,
        });
        assert_eq!(fixture.take_estimate().status, expected);
    }
}

#[test]
fn saved_path_is_reverted_until_it_cancels() {
    let mut fixture = Fixture::new();
    let path = EchoPathDelay::new(1600.0, 0.0, &fixture.render);
    assert_eq!(
        fixture.controller.load_saved_path(path, &fixture.render),
        Some(PathChange::LoadCheckpoint)
    );
    // The capture signal is silent for the first 10 blocks.
    assert_eq!(
        fixture.run_echo(1760, 5, ConvergenceState::DoubleTalk),
        [PathChange::RevertToCheckpoint; 5]
    );
    assert_eq!(fixture.take_estimate().status, LockStatus::Searching);
    fixture.run_echo(1600, 12, ConvergenceState::Converged);
    assert_eq!(fixture.take_estimate().status, LockStatus::Tentative);
}

#[test]
fn render_events_move_or_release_paths() {
    let mut fixture = Fixture::locked();
    assert_eq!(
        fixture.send_event(RenderEvent::Shifted {
            delta_samples: 100.0
        }),
        None
    );
    assert_eq!(
        fixture.send_event(RenderEvent::Rebased {
            delta_samples: 100.0
        }),
        None
    );
    let trimmed = RefillReason::DelayTrimmed {
        delta_samples: -50.0,
    };
    assert_eq!(
        fixture.send_event(RenderEvent::Refilled(trimmed)),
        Some(PathChange::RenderRefill)
    );
    let jumped = RefillReason::PlayoutJumped {
        delta_samples: 250.0,
        echo_delay: Some(2000.0),
    };
    assert_eq!(
        fixture.send_event(RenderEvent::Refilled(jumped)),
        Some(PathChange::DelayJump)
    );
    fixture.assert_delays(&[2000.0]);

    fixture.send_event(RenderEvent::Rebased {
        delta_samples: -5000.0,
    });
    assert_eq!(fixture.take_estimate().status, LockStatus::Searching);
    fixture.send_event(RenderEvent::Refilled(jumped));
    fixture.assert_delays(&[2000.0]);
    fixture.send_event(RenderEvent::Refilled(RefillReason::EchoEnded));
    assert_eq!(fixture.take_estimate().status, LockStatus::Ended);
}
