//! The native addon of the npm package. `lib/native.ts` declares its interface, and the rest of `lib`
//! validates arguments and allocates the output arrays.

pub mod audio;
pub mod canceller;
pub mod convert;
pub mod recording;
pub mod settings;
