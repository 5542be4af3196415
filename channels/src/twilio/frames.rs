//! Media Streams frames, in either direction. Those that carry audio are read without a copy.

use base64::prelude::*;
use serde::Deserialize;
use std::borrow::Cow;

/// Flat, since serde would buffer a tagged enum's every field.
#[derive(Deserialize)]
pub struct Frame<'a> {
    pub event: Kind,
    #[serde(borrow)]
    pub media: Option<Media<'a>>,
    pub mark: Option<Mark>,
    pub dtmf: Option<Dtmf>,
    pub start: Option<Box<Start>>,
}

#[derive(Deserialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Start,
    Media,
    Mark,
    Dtmf,
    Clear,
    Stop,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Media<'a> {
    #[serde(borrow)]
    payload: Cow<'a, str>,
}

#[derive(Deserialize)]
pub struct Mark {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Dtmf {
    pub digit: char,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub stream_sid: String,
    pub call_sid: String,
    #[serde(default)]
    pub custom_parameters: Parameters,
}

#[derive(Deserialize, Default)]
pub struct Parameters {
    #[serde(default)]
    pub token: String,
}

impl Media<'_> {
    /// Appends to `audio`.
    pub fn decode(&self, audio: &mut Vec<u8>) -> Option<()> {
        BASE64_STANDARD.decode_vec(&*self.payload, audio).ok()
    }
}
