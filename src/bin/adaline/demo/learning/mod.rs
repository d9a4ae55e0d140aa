//! Demonstrations of the offline trainers.

mod activations;
mod images;
mod paraboloid;
mod slabs;
mod t_c;
mod xor;

use super::Demo;

pub const DEMOS: &[Demo] = &[
    Demo {
        name: "paraboloid",
        about: "The MSE surface, with the trajectories of steepest descent, LMS and conjugate gradient",
        run: paraboloid::run,
    },
    Demo {
        name: "activations",
        about: "The tanh and logistic activations, and their derivatives",
        run: activations::run,
    },
    Demo {
        name: "xor",
        about: "Decision regions on XOR of an Adaline, a Madaline and a multilayer perceptron",
        run: xor::run,
    },
    Demo {
        name: "t-c",
        about: "A 3 × 3 convolution classifies T and C under translation and rotation",
        run: t_c::run,
    },
    Demo {
        name: "slabs",
        about: "A translation-invariant Madaline classifies patterns at unseen shifts",
        run: slabs::run,
    },
];
