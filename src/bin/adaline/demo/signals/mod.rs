//! The demonstrations of adaptive filters.

mod arrays;
mod equalizer;
mod filters;
mod synthesis;

use super::{Demo, Outcome};

pub const DEMOS: &[Demo] = &[
    Demo {
        name: "predict",
        about: "Linear prediction of speech with 32 taps",
        run: filters::predict_speech,
    },
    Demo {
        name: "hum",
        about: "Remove mains hum and a whistle by predicting them",
        run: filters::remove_hum,
    },
    Demo {
        name: "reproduce",
        about: "System identification of a room from speech",
        run: filters::identify_room,
    },
    Demo {
        name: "hybrid",
        about: "Line echo cancellation at 8 kHz, with the ERLE of four rules",
        run: filters::cancel_line_echo,
    },
    Demo {
        name: "equalizer",
        about: "Haykin's adaptive equalizer: measured and theoretical learning curves",
        run: equalizer::run,
    },
    Demo {
        name: "beamform",
        about: "MVDR beamforming of a moving talker, with a null on a fan",
        run: arrays::track_talker,
    },
    Demo {
        name: "antenna",
        about: "An adaptive antenna array with a pilot signal and three jammers",
        run: arrays::null_jammers,
    },
];
