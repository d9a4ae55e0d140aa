//! Saves, restores and clears the run-time state of a filter. Each filter lists its state once, in
//! [`Stateful::visit_state`].
//!
//! A saved state is a version byte, the visited values in order, and a CRC-32 of both. Users store it in pickles, so
//! a change to the visited values needs a new version, and a reader for the old one.

use bytemuck::{Pod, cast_slice_mut};

use crate::{Error, Result};

const FORMAT_VERSION: u8 = 1;

/// Reads or overwrites each value of a state.
pub(crate) struct StateVisitor<'a>(&'a mut dyn FnMut(&mut [u8]));

impl StateVisitor<'_> {
    pub fn visit_slice<T: Pod>(&mut self, values: &mut [T]) {
        self.0(cast_slice_mut(values));
    }

    pub fn visit_value<T: Pod>(&mut self, value: &mut T) {
        self.visit_slice(std::slice::from_mut(value));
    }

    pub fn visit_flag(&mut self, flag: &mut bool) {
        let mut byte = u8::from(*flag);
        self.visit_value(&mut byte);
        *flag = byte != 0;
    }

    /// Visits a count or an index, and limits it to `max_count`.
    pub fn visit_count(&mut self, count: &mut usize, max_count: usize) {
        let mut stored = *count as u32;
        self.visit_value(&mut stored);
        *count = max_count.min(stored as usize);
    }
}

pub(crate) trait Stateful: Clone {
    /// Visits everything that processing changes and that later outputs depend on.
    fn visit_state(&mut self, visitor: &mut StateVisitor);

    /// Sets every visited value to zero, without allocating.
    fn clear_state(&mut self) {
        self.visit_state(&mut StateVisitor(&mut |bytes| bytes.fill(0)));
    }

    fn encode_state(&self) -> Vec<u8> {
        let mut state = vec![FORMAT_VERSION];
        self.clone().visit_state(&mut StateVisitor(&mut |bytes| {
            state.extend_from_slice(bytes)
        }));
        state.extend(crc32fast::hash(&state).to_le_bytes());
        state
    }

    /// Leaves the filter unchanged if it fails.
    fn decode_state(&mut self, state: &[u8]) -> Result<()> {
        let create_error = |cause: &str| Error::Invalid(format!("invalid filter state: {cause}"));
        let (content, _) = state
            .split_last_chunk()
            .filter(|(content, checksum)| crc32fast::hash(content).to_le_bytes() == **checksum)
            .ok_or_else(|| create_error("checksum mismatch"))?;
        let mut remaining = content
            .strip_prefix(&[FORMAT_VERSION])
            .ok_or_else(|| create_error("unsupported format version"))?;
        let mut expected_length = 0;
        self.visit_state(&mut StateVisitor(&mut |bytes| {
            expected_length += bytes.len()
        }));
        if remaining.len() != expected_length {
            return Err(create_error(&format!(
                "{} bytes of values, expected {expected_length} for this length, rule and sample type",
                remaining.len()
            )));
        }
        self.visit_state(&mut StateVisitor(&mut |bytes| {
            bytes.copy_from_slice(&remaining[..bytes.len()]);
            remaining = &remaining[bytes.len()..];
        }));
        Ok(())
    }
}
