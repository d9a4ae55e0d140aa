//! Trained models and their forward passes. Inputs and outputs are matrices with one row per example.

pub(crate) mod activation;
mod class;
#[cfg(feature = "train")]
pub(crate) mod dense;
mod layer;
mod madaline;
#[cfg(feature = "train")]
mod model;
#[cfg(feature = "train")]
mod multilayer;
mod scaling;
mod shape;
mod slabs;
#[cfg(feature = "train")]
mod window;

pub use activation::Activation;
pub use class::select_class;
pub use layer::Layer;
pub use madaline::Madaline;
#[cfg(feature = "train")]
pub use model::Model;
#[cfg(feature = "train")]
pub(crate) use multilayer::ForwardBuffers;
#[cfg(feature = "train")]
pub use multilayer::{Design, Network, Output};
pub use scaling::Scaling;
pub(crate) use shape::check_dimension;
pub use slabs::{InvariantMadaline, Slab};
#[cfg(feature = "train")]
pub use window::Window;
