//! Estimates that several stages need, each computed once: the noise floor, signal activity, echo
//! presence, the echo tail, and evidence of near-end speech.

pub mod interval;
pub mod near_end;
mod noise_floor;
pub mod state;
