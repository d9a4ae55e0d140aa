//! The Python package. It converts arguments and releases the GIL; the `adaline` crate does all processing.
//! `adaline/_adaline.pyi` gives its types.

mod audio;
mod beamformer;
mod canceller;
mod convert;
mod filters;
mod models;
mod recording;
mod signals;
mod stats;
mod training;

#[pyo3::pymodule]
mod _adaline {
    #[pymodule_export]
    use crate::beamformer::Beamformer;
    #[pymodule_export]
    use crate::canceller::{EchoCanceller, process_batch};
    #[pymodule_export]
    use crate::convert::DivergedError;
    #[pymodule_export]
    use crate::filters::{Adaline, AdaptiveFilter, Predictor, stable_step_size};
    #[pymodule_export]
    use crate::models::{Model, Suppressor};
    #[pymodule_export]
    use crate::recording::{cancel, crosstalk, denoise};
    #[pymodule_export]
    use crate::signals::{SavedFilter, remove_tones, reproduce};
    #[pymodule_export]
    use crate::stats::Stats;
    #[pymodule_export]
    use crate::training::_train;

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

// Python aligns an object to 16 bytes at most.
const _: () = {
    use {beamformer::*, canceller::*, filters::*, models::*, signals::*, stats::*};
    assert!(
        align_of::<(
            EchoCanceller,
            Stats,
            Adaline,
            Beamformer,
            FilterBase,
            AdaptiveFilter,
            Predictor,
            Model,
            SavedFilter,
            Suppressor
        )>() <= 16
    );
};
