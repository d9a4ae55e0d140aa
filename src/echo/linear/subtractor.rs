//! The linear stage for one capture channel: filters each block, and applies path changes.

use std::ops::Range;

use crate::dsp::{Fft, History};
use crate::echo::config::Mode;
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::linear::convergence::{BlockEnergies, ConvergenceAnalyzer, ConvergenceState};
use crate::echo::linear::direct_path::{
    CATCH_UP_BLOCKS, DirectSound, count_blocks_since_onset, get_direct_partition,
};
use crate::echo::linear::filter::{CaptureBlock, PARTITION_COUNT, PathPrior};
use crate::echo::linear::filter_pair::FilterPair;
use crate::echo::linear::nonlinearity::Nonlinearity;
use crate::echo::linear::nonlinearity_estimator::NonlinearityEstimator;
use crate::echo::linear::output::LinearOutput;
use crate::echo::linear::render_history::{Direction, RenderHistory};
use crate::echo::linear::snapshot::FilterSnapshot;
use crate::echo::linear::verifier::{FilterVerifier, VerifierScratch};
use crate::echo::path::change::PathChange;
use crate::echo::path::delay::{EchoPathDelay, MAX_PATHS};
use crate::echo::path::drift::{EstimateTerm, TimingError};
use crate::echo::path::verifier::PathVerifier;
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::echo::stft::Stft;
use crate::kernel::Complex32x16;
use crate::kernel::level::{energy, peak, spectrum_energy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AdaptationMode {
    Adapt,
    /// Subtract the main filter's estimate without adapting.
    Freeze,
    /// Subtract nothing: playback has stopped, or the capture signal is muted.
    Bypass,
}

pub struct LinearInput<'a> {
    /// Two blocks of the capture signal, and their windowed spectrum.
    pub capture_frame: &'a [f32],
    pub capture_spectrum: &'a [Complex32x16],
    pub render: &'a RenderDelayBuffer,
    /// Empty if no echo is possible.
    pub paths: &'a [EchoPathDelay],
    pub mode: AdaptationMode,
}

pub struct Subtractor {
    render_history: RenderHistory,
    /// Pre-emphasized blocks.
    capture_history: History<f32>,
    filters: FilterPair,
    nonlinearity_estimator: NonlinearityEstimator,
    convergence: ConvergenceAnalyzer,
    verifier_scratch: VerifierScratch,
    checkpoint: EchoPathCheckpoint,
    /// False if the first path has been restarted since the checkpoint.
    descends_from_checkpoint: bool,
    /// The power gain of each path's direct sound when its filter was started.
    initial_gains: [f32; MAX_PATHS],
    /// Number of the latest blocks that were valid for adaptation.
    adaptable_blocks: usize,
    /// Ages of the buffered blocks that the main filter has yet to adapt to.
    catch_up_ages: Range<usize>,
}

impl Subtractor {
    pub fn new(render_channels: usize, direction: Direction, mode: Mode, fft: &Fft) -> Self {
        let row_count = match direction {
            Direction::Forward => PARTITION_COUNT + CATCH_UP_BLOCKS,
            Direction::Backward => PARTITION_COUNT,
        };
        Self {
            render_history: RenderHistory::new(
                render_channels,
                row_count,
                fft.width(),
                fft.block(),
                direction,
            ),
            capture_history: History::new(CATCH_UP_BLOCKS, fft.block()),
            filters: FilterPair::new(MAX_PATHS * render_channels, mode != Mode::Linear, fft),
            nonlinearity_estimator: NonlinearityEstimator::new(fft),
            convergence: ConvergenceAnalyzer::default(),
            verifier_scratch: VerifierScratch::new(render_channels, fft.block()),
            checkpoint: EchoPathCheckpoint::new(render_channels, fft),
            descends_from_checkpoint: false,
            initial_gains: [0.0; MAX_PATHS],
            adaptable_blocks: 0,
            catch_up_ages: 0..0,
        }
    }

    /// Subtracts the echo from one frame. It must be called for every frame.
    pub fn process(&mut self, input: &LinearInput, stft: &mut Stft, output: &mut LinearOutput) {
        self.buffer_block(input, stft.fft());
        let render = self.render_history.spectra();
        let samples = &input.capture_frame[input.render.block_size()..];
        let capture = CaptureBlock {
            samples,
            peak: peak(samples),
            emphasized: self.capture_history.row(0),
        };
        let is_forward = self.render_history.direction() == Direction::Forward;
        output.convergence = ConvergenceState::Inactive;
        match if input.paths.is_empty() {
            AdaptationMode::Bypass
        } else {
            input.mode
        } {
            AdaptationMode::Bypass => {
                self.filters.bypass(input.capture_frame);
                output.main_error.copy_from_slice(input.capture_spectrum);
                output.discard_estimate(input.capture_spectrum);
            }
            AdaptationMode::Freeze => {
                self.filters
                    .subtract_frozen(render, capture, stft, &mut output.main_error);
                output.error.copy_from_slice(&output.main_error);
                output.residual_psd.fill(Default::default());
            }
            AdaptationMode::Adapt => {
                // The shadow filter would only learn what the main filter is about to catch up on, and
                // a backward pass is reinitialized from the forward pass after a path change.
                let allows_shadow = self.catch_up_ages.is_empty()
                    && (is_forward || !self.filters.has_post_filter());
                self.filters.adapt(
                    render,
                    capture,
                    input.capture_spectrum,
                    allows_shadow,
                    stft,
                    output,
                );
                self.measure_paths(input, output);
                output.convergence = self.analyze_convergence(input, output);
            }
        }
        if is_forward && output.convergence.is_cancelling() {
            let model = self.nonlinearity_estimator.update(
                self.filters.main(),
                &self.render_history,
                stft.fft(),
            );
            self.render_history.set_nonlinearity(model);
        } else {
            self.nonlinearity_estimator.skip_block();
        }
    }

    pub fn create_verifier<'a>(
        &'a mut self,
        render: &'a RenderDelayBuffer,
        fft: &'a mut Fft,
    ) -> impl PathVerifier {
        FilterVerifier {
            filters: &self.filters.main().paths,
            initial_gains: &self.initial_gains,
            checkpoint: &self.checkpoint,
            descends_from_checkpoint: self.descends_from_checkpoint,
            capture: &self.capture_history,
            render_history: &self.render_history,
            render,
            scratch: &mut self.verifier_scratch,
            fft,
        }
    }

    pub fn apply_change(
        &mut self,
        change: PathChange,
        paths: &[EchoPathDelay],
        render: &RenderDelayBuffer,
        fft: &mut Fft,
    ) {
        match change {
            PathChange::Restart {
                path,
                is_call_start,
            } => {
                self.invalidate_path(path);
                self.reload_render(paths, render, fft);
                self.restart_path(path, get_direct_partition(&paths[path], fft.block()), fft);
                let block_count = if is_call_start {
                    CATCH_UP_BLOCKS
                } else {
                    count_blocks_since_onset(&self.capture_history)
                };
                self.catch_up_ages = 0..block_count;
                self.catch_up(fft);
            }
            PathChange::LoadCheckpoint => {
                let prior = PathPrior {
                    direct_gain: self.checkpoint.initial_gain,
                    direct_partition: get_direct_partition(&paths[0], fft.block()),
                };
                self.filters
                    .restart_shadow(self.render_history.get_input_range(0), prior);
                self.initial_gains[0] = prior.direct_gain;
                self.descends_from_checkpoint = true;
                self.apply_change(PathChange::DelayJump, paths, render, fft);
            }
            PathChange::DelayJump => {
                self.revert_to_checkpoint();
                self.reload_render(paths, render, fft);
                self.filters.clear_shadow();
            }
            PathChange::RevertToCheckpoint => self.revert_to_checkpoint(),
            PathChange::RenderRefill => self.reload_render(paths, render, fft),
            PathChange::Remove { path } => {
                self.filters
                    .remove_inputs(self.render_history.get_input_range(path));
                self.initial_gains[path..].rotate_left(1);
                self.invalidate_path(path);
                self.reload_render(paths, render, fft);
            }
            PathChange::SaveCheckpoint => self.save_checkpoint(paths[0]),
        }
    }

    pub fn checkpoint(&self) -> &EchoPathCheckpoint {
        &self.checkpoint
    }

    /// Exchanges the checkpoint for `other`, without allocating.
    pub fn swap_checkpoint(&mut self, other: &mut EchoPathCheckpoint) {
        std::mem::swap(&mut self.checkpoint, other);
        self.descends_from_checkpoint = false;
    }

    /// Stores the filters of the first `path_count` paths that a backward pass needs.
    pub fn store_snapshot(&self, path_count: usize, snapshot: &mut FilterSnapshot) {
        let input_count = self.render_history.get_input_range(path_count).start;
        snapshot.store(
            self.filters.list_paths(input_count),
            self.render_history.nonlinearity(),
        );
    }

    /// Initializes a backward pass from a forward `snapshot`. `paths` and `render` are time-reversed.
    pub fn load_reversed_snapshot(
        &mut self,
        snapshot: &FilterSnapshot,
        paths: &[EchoPathDelay],
        render: &RenderDelayBuffer,
        fft: &mut Fft,
    ) {
        let input_count = self.render_history.get_input_range(paths.len()).start;
        snapshot.load_reversed(self.filters.list_paths_mut(input_count), fft);
        self.render_history
            .set_nonlinearity(snapshot.nonlinearity());
        // The next `process` appends the newest block of `render`.
        self.render_history
            .reload(render, paths, render.block_size() as f64, fft);
    }

    /// See [`RenderHistory::rotate_phases`].
    pub fn delay_render_history(&mut self, path: usize, delay_blocks: f32, drift: f32) {
        self.render_history.rotate_phases(path, delay_blocks, drift);
    }

    fn buffer_block(&mut self, input: &LinearInput, fft: &mut Fft) {
        self.adaptable_blocks = match input.mode {
            AdaptationMode::Adapt => CATCH_UP_BLOCKS.min(self.adaptable_blocks + 1),
            AdaptationMode::Freeze | AdaptationMode::Bypass => 0,
        };
        self.render_history
            .pre_emphasis()
            .apply(input.capture_frame, self.capture_history.advance());
        self.render_history
            .push_block(input.render, input.paths, fft);
        if !self.catch_up_ages.is_empty() {
            self.catch_up_ages = self.catch_up_ages.start + 1..self.catch_up_ages.end + 1;
            self.catch_up(fft);
        }
    }

    /// Adapts the main filter to half of the buffered blocks, oldest first. Spreading the work over
    /// more blocks degrades near-end speech.
    fn catch_up(&mut self, fft: &mut Fft) {
        self.catch_up_ages.end = self.catch_up_ages.end.min(self.adaptable_blocks);
        for age in self.catch_up_ages.by_ref().rev().take(CATCH_UP_BLOCKS / 2) {
            self.filters.adapt_main(
                self.render_history.spectra(),
                age,
                self.capture_history.row(age),
                fft,
            );
        }
    }

    fn measure_paths(&self, input: &LinearInput, output: &mut LinearOutput) {
        let main = self.filters.main();
        for (index, measurement) in output.paths[..input.paths.len()].iter_mut().enumerate() {
            let filters = &main.paths[self.render_history.get_input_range(index)];
            measurement.energy = filters
                .iter()
                .map(|path| spectrum_energy(&path.output))
                .sum();
            // Windowed spectra measure more exactly, but they exist only for the sum of all paths.
            measurement.timing_error = if input.paths.len() == 1 {
                let terms = [(input.capture_spectrum, 1.0), (&output.main_error, -1.0)];
                TimingError::measure(
                    terms
                        .iter()
                        .map(|&(spectrum, gain)| EstimateTerm { spectrum, gain }),
                    1.0,
                    &output.main_error,
                )
            } else {
                TimingError::measure(
                    filters.iter().map(|path| EstimateTerm {
                        spectrum: &path.output,
                        gain: 1.0,
                    }),
                    0.5,
                    &main.spectrum,
                )
            };
        }
    }

    fn analyze_convergence(
        &mut self,
        input: &LinearInput,
        output: &LinearOutput,
    ) -> ConvergenceState {
        let block_size = input.render.block_size();
        let direct_partition = get_direct_partition(&input.paths[0], block_size);
        let energies = BlockEnergies {
            render: spectrum_energy(self.render_history.spectra()[0].row(direct_partition)),
            estimate: output.paths[..input.paths.len()]
                .iter()
                .map(|path| path.energy)
                .sum(),
            capture: 2.0 * block_size as f32 * energy(self.capture_history.row(0)),
        };
        self.convergence
            .update(input.capture_spectrum, &output.main_error, energies)
    }

    fn measure_gain(&self, path: usize, partition: usize, fft: &mut Fft) -> f32 {
        let inputs = self.render_history.get_input_range(path);
        let render = &self.render_history.spectra()[inputs.clone()];
        DirectSound::measure(
            &self.filters.main().paths[inputs],
            partition,
            render,
            &self.capture_history,
            fft,
        )
        .gain
    }

    fn restart_path(&mut self, path: usize, direct_partition: usize, fft: &mut Fft) {
        let prior = PathPrior {
            direct_gain: self.measure_gain(path, direct_partition, fft),
            direct_partition,
        };
        self.initial_gains[path] = prior.direct_gain;
        self.filters
            .restart_main(self.render_history.get_input_range(path), prior);
        self.filters
            .restart_shadow(self.render_history.get_input_range(path), prior);
        self.filters.clear_shadow();
    }

    /// The nonlinearity and the checkpoint belong to the first path.
    fn invalidate_path(&mut self, path: usize) {
        if path == 0 {
            self.nonlinearity_estimator.reset();
            self.render_history
                .set_nonlinearity(Nonlinearity::default());
            self.descends_from_checkpoint = false;
        }
    }

    fn reload_render(
        &mut self,
        paths: &[EchoPathDelay],
        render: &RenderDelayBuffer,
        fft: &mut Fft,
    ) {
        self.nonlinearity_estimator.skip_block();
        self.catch_up_ages = 0..0;
        self.render_history.reload(render, paths, 0.0, fft);
    }

    fn save_checkpoint(&mut self, delay: EchoPathDelay) {
        for (saved, filter) in self
            .checkpoint
            .filters
            .iter_mut()
            .zip(&self.filters.main().paths)
        {
            saved.copy_from(filter);
        }
        self.checkpoint.delay = Some(delay);
        self.checkpoint.nonlinearity = self.render_history.nonlinearity();
        self.checkpoint.initial_gain = self.initial_gains[0];
        self.descends_from_checkpoint = true;
    }

    fn revert_to_checkpoint(&mut self) {
        if self.descends_from_checkpoint {
            for (filter, saved) in self
                .filters
                .main_paths_mut()
                .iter_mut()
                .zip(&self.checkpoint.filters)
            {
                filter.copy_from(saved);
            }
            self.render_history
                .set_nonlinearity(self.checkpoint.nonlinearity);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::path::verifier::WeightSource;
    use crate::echo::test_signals::{BLOCK_SIZE, delay_signal, generate_noise};

    /// A subtractor on white noise, whose path is started at a delay of 1,000 samples after 40 blocks.
    struct Fixture {
        subtractor: Subtractor,
        stft: Stft,
        render: RenderDelayBuffer,
        paths: Vec<EchoPathDelay>,
        output: LinearOutput,
        signal: Vec<f32>,
        block_index: usize,
    }

    impl Fixture {
        fn new(create_echo: impl Fn(&[f32]) -> Vec<f32>) -> Self {
            let mut stft = Stft::new(BLOCK_SIZE);
            let mut fixture = Self {
                subtractor: Subtractor::new(1, Direction::Forward, Mode::Linear, stft.fft()),
                stft,
                render: RenderDelayBuffer::new(1, BLOCK_SIZE, 0),
                paths: Vec::new(),
                output: LinearOutput::new(BLOCK_SIZE),
                signal: generate_noise(400 * BLOCK_SIZE, 1),
                block_index: 1,
            };
            let capture = create_echo(&fixture.signal);
            fixture.measure_erle_db(&capture, 40, AdaptationMode::Adapt);
            fixture
                .paths
                .push(EchoPathDelay::new(1000.0, 0.0, &fixture.render));
            fixture.apply_change(PathChange::Restart {
                path: 0,
                is_call_start: true,
            });
            fixture.measure_erle_db(&capture, 200, AdaptationMode::Adapt);
            fixture
        }

        fn apply_change(&mut self, change: PathChange) {
            self.subtractor
                .apply_change(change, &self.paths, &self.render, self.stft.fft());
        }

        /// Processes `block_count` blocks, and returns the main filter's ERLE in the last.
        fn measure_erle_db(
            &mut self,
            capture: &[f32],
            block_count: usize,
            mode: AdaptationMode,
        ) -> f32 {
            let mut spectrum = self.stft.fft().create_spectrum();
            for _ in 0..block_count {
                let start = self.block_index * BLOCK_SIZE;
                self.block_index += 1;
                self.render.append(BLOCK_SIZE, |_, block| {
                    block.copy_from_slice(&self.signal[start..][..BLOCK_SIZE])
                });
                let capture_frame = &capture[start - BLOCK_SIZE..start + BLOCK_SIZE];
                self.stft.analyze(capture_frame, &mut spectrum);
                let input = LinearInput {
                    capture_frame,
                    capture_spectrum: &spectrum,
                    render: &self.render,
                    paths: &self.paths,
                    mode,
                };
                self.subtractor
                    .process(&input, &mut self.stft, &mut self.output);
            }
            10.0 * (spectrum_energy(&spectrum) / spectrum_energy(&self.output.main_error)).log10()
        }
    }

    fn create_echo(render: &[f32]) -> Vec<f32> {
        delay_signal(render, 1000, 0.5)
    }

    #[test]
    fn converges_and_honors_adaptation_mode() {
        let mut fixture = Fixture::new(create_echo);
        let capture = create_echo(&fixture.signal);
        assert_eq!(fixture.output.convergence, ConvergenceState::Converged);
        assert!(fixture.measure_erle_db(&capture, 2, AdaptationMode::Freeze) > 25.0);
        assert_eq!(
            fixture.measure_erle_db(&capture, 2, AdaptationMode::Bypass),
            0.0
        );
        assert_eq!(fixture.output.convergence, ConvergenceState::Inactive);
    }

    #[test]
    fn models_loudspeaker_saturation() {
        let create_distorted_echo = |render: &[f32]| -> Vec<f32> {
            create_echo(render)
                .iter()
                .map(|x| (40.0 * x).tanh() / 40.0)
                .collect()
        };
        let mut fixture = Fixture::new(create_distorted_echo);
        let capture = create_distorted_echo(&fixture.signal);
        // The best linear filter reaches 15 dB.
        assert!(fixture.measure_erle_db(&capture, 100, AdaptationMode::Adapt) > 21.0);
    }

    #[test]
    fn verifier_finds_delay_jump_and_checkpoint_restores_erle() {
        let mut fixture = Fixture::new(create_echo);
        fixture.apply_change(PathChange::SaveCheckpoint);
        let capture = delay_signal(&fixture.signal, 1307, 0.5);
        assert!(fixture.measure_erle_db(&capture, 12, AdaptationMode::Adapt) < 3.0);

        let mut verifier = fixture
            .subtractor
            .create_verifier(&fixture.render, fixture.stft.fft());
        let score = verifier.score_delay(&fixture.paths, 300.0, WeightSource::LastVerified);
        assert!(
            (score.delta_samples - 307.0).abs() < 0.1
                && score.coherence > 0.8
                && score.error_ratio < 0.15
        );
        assert!(verifier.measure_coherence() < 0.2);
        assert!((verifier.find_direct_offset(0) - fixture.paths[0].direct_offset).abs() < 0.5);
        drop(verifier);

        fixture.paths[0].read_delay += 307.0;
        fixture.apply_change(PathChange::DelayJump);
        assert!(fixture.measure_erle_db(&capture, 3, AdaptationMode::Freeze) > 25.0);
    }
}
