//! Advances many streams in one call, for a server.

use crate::echo::microphone_half::MicrophoneHalf;

/// Cancels the echo in one chunk of each stream, in place. Each item is an
/// [`EchoCanceller`](crate::EchoCanceller) or a [`MicrophoneHalf`], and its capture samples. The output
/// equals that of [`process`](MicrophoneHalf::process) on each stream alone. The streams may differ in
/// format and chunk length. It never allocates, locks or panics.
///
/// ```
/// use adaline::EchoCanceller;
///
/// let mut cancellers = [EchoCanceller::new(16_000)?, EchoCanceller::new(16_000)?];
/// let mut microphones = [[0.0; 160]; 2];
/// for canceller in &mut cancellers {
///     canceller.play(&[0.0; 160]);
/// }
/// adaline::echo::process_batch(cancellers.iter_mut().zip(&mut microphones));
/// # Ok::<(), adaline::Error>(())
/// ```
pub fn process_batch(
    streams: impl IntoIterator<Item = (impl AsMut<MicrophoneHalf>, impl AsMut<[f32]>)>,
) {
    for (mut canceller, mut samples) in streams {
        canceller.as_mut().process(samples.as_mut());
    }
}
