//! Rigs for live audio, shared by its tests and its benchmark: a real sound server with a room in it, and
//! simulated devices on a simulated clock.
#![allow(dead_code)] // each binary uses a part

#[cfg(all(target_os = "linux", feature = "cli"))]
pub mod room;
#[cfg(all(target_os = "linux", feature = "cli"))]
pub mod scenes;
pub mod simulation;
