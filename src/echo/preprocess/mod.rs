//! Input conditioning: invalid samples and DC offset.

pub mod dc_remover;
pub mod sanitize;
