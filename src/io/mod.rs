//! Files and devices: the only code that touches the outside.

pub mod audio;
#[cfg(feature = "live")]
pub mod live;
pub mod table;
