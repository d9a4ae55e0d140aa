//! The training data: the recordings and impulse responses
//! from which calls are synthesized.

/// Non-empty mono signals at 16 kHz. Only `speech` is required; the other sources can be synthesized.
#[derive(Default)]
pub struct Corpus {
    /// Clean speech, one talker per signal.
    pub speech: Vec<Vec<f32>>,
    /// Room impulse responses.
    #[doc(alias = "impulse_responses")]
    pub rooms: Vec<Vec<f32>>,
    /// Background noise.
    pub noise: Vec<Vec<f32>>,
    /// Music for the render signal.
    pub music: Vec<Vec<f32>>,
    /// `[render, capture]` recordings of a real device during far-end single talk. Half of the calls take their echo
    /// from these.
    pub echoes: Vec<[Vec<f32>; 2]>,
}
