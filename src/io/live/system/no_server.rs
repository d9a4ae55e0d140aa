//! Replaces `pulse` on systems that have no such server.

use std::any::Any;
use std::collections::HashSet;

use crate::Result;

pub enum Server {}

impl Server {
    pub fn connect() -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn list_devices(&mut self) -> Result<Vec<(super::DeviceInfo, Endpoint)>> {
        match *self {}
    }

    pub fn set_default_source(&mut self, _previous_default: &str) -> Result<()> {
        match *self {}
    }

    pub fn list_attached_devices(&mut self) -> Result<HashSet<String>> {
        match *self {}
    }

    pub fn publish_microphone(&mut self, _rate: u32) -> Result<()> {
        match *self {}
    }

    pub fn mute_microphone(&mut self, _mute: bool) -> Result<()> {
        match *self {}
    }

    pub fn remove_stale_modules(&mut self) -> Result<()> {
        match *self {}
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub rate: u32,
    never: std::convert::Infallible,
}

impl Endpoint {
    pub fn channels(&self) -> usize {
        match self.never {}
    }

    pub fn record(&self, _callback: impl FnMut(&[f32])) -> Result<Box<dyn Any>> {
        match self.never {}
    }

    pub fn play(&self, _buffer_ms: u32, _callback: impl FnMut(&mut [f32])) -> Result<Box<dyn Any>> {
        match self.never {}
    }
}
