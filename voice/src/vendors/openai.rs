//! OpenAI's transcription and speech requests, which many servers also take.

use super::settings::{BEARER, Settings};
use crate::audio::{Encoding, Format};
use crate::link::Poster;
use crate::{Error, asr, tts};
use reqwest::multipart::{Form, Part};
use serde_json::json;
use std::sync::Arc;

pub fn recognizer(settings: Settings) -> Result<asr::Engine, Error> {
    let poster = poster(settings, "/audio/transcriptions")?;
    let (model, language, terms) = (settings.model("")?, settings.primary_language(), settings.key_terms());
    let mut fields = if model.starts_with("gpt-transcribe") {
        let keywords = terms.into_iter().map(|term| ("keywords[]", term.into()));
        keywords.chain([("languages[]", language)]).collect()
    } else {
        vec![("language", language), ("prompt", terms.join(", "))]
    };
    fields.extend([("model", model), ("response_format", "json".into())]);
    Ok(asr::Engine::Upload(Arc::new(move |wav| {
        let given = fields.iter().filter(|(_, value)| !value.is_empty()).cloned();
        let form = given.fold(Form::new(), |form, (name, value)| form.text(name, value));
        let file = Part::bytes(wav).file_name("turn.wav").mime_str("audio/wav").expect("it is a media type");
        poster.post().multipart(form.part("file", file))
    })))
}

pub fn voice(settings: Settings) -> Result<tts::Engine, Error> {
    let poster = poster(settings, "/audio/speech")?;
    // A WAV header tells the rate, which differs from server to server.
    let container = settings.option("response_format").as_str().unwrap_or("wav");
    let mut body = json!({"model": settings.model("")?, "voice": settings.voice("alloy")?, "response_format": container});
    if !settings.option("speed").is_null() {
        body["speed"] = settings.option("speed").clone();
    }
    let rate = settings.option("sample_rate").as_u64().map_or(24_000, |rate| rate as u32);
    Ok(tts::Engine::Http(Arc::new(move |text, _| {
        let mut body = body.clone();
        body["input"] = text.into();
        (poster.post().json(&body), Format { encoding: Encoding::Linear16, rate })
    })))
}

/// `endpoint` is the API's base or the whole URL.
fn poster(settings: Settings, path: &str) -> Result<Poster, Error> {
    let mut url = settings.url("http", "api.openai.com", "/v1")?;
    url.set_path(&format!("{}{path}", url.path().trim_end_matches('/').trim_end_matches(path)));
    settings.poster(url, BEARER)
}
