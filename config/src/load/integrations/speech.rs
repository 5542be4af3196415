//! `asr:` and `tts:`.

use super::{Context, read_address, read_api_key};
use crate::SpeechEngine;
use crate::load::yaml::{Field, Fields};
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Recognition,
    Synthesis,
}

impl Direction {
    /// The local one comes first.
    fn engines(self) -> &'static [&'static str] {
        match self {
            Self::Recognition => &["whisper", "deepgram", "deepgram_flux"],
            Self::Synthesis => &["piper", "deepgram"],
        }
    }
}

/// The channel's `own` engine, else that of the agent's `group`, else the inspector's, else the local one.
pub fn choose<'a>(
    own: Field<'a>,
    group: Field<'a>,
    inspector: Field<'a>,
    direction: Direction,
    context: &Context<'a>,
) -> SpeechEngine {
    let chosen = if own.is_set() {
        group.unused("the voice channel names its own");
        read(own, "name", direction, context)
    } else if group.is_set() {
        let models = context.groups.models(group);
        models.iter().skip(1).for_each(|model| model.unused("only a group's first speech engine is used"));
        models.first().and_then(|model| read(*model, "provider", direction, context))
    } else if inspector.is_set() {
        read(inspector, "name", direction, context)
    } else {
        None
    };
    chosen.unwrap_or_else(|| with_defaults(direction.engines()[0], own, context))
}

fn with_defaults(name: &str, field: Field, context: &Context) -> SpeechEngine {
    SpeechEngine {
        name: name.into(),
        language: context.language.into(),
        model: None,
        voice: None,
        endpoint: None,
        api_key: None,
        options: Map::new(),
        at: field.key_at(),
    }
}

fn read(
    section: Field,
    name_key: &'static str,
    direction: Direction,
    context: &Context,
) -> Option<SpeechEngine> {
    let fields = section.fields();
    let Some(name) = read_name(fields.get(name_key), direction) else {
        // Which keys make sense depends on the engine.
        fields.take_rest();
        return None;
    };
    let mut engine = with_defaults(name, section, context);
    let localized = for_language(fields.get("language_map"), context.language).fields();
    let either = |key| localized.get(key).or(fields.get(key));
    engine.language = either("language").text().unwrap_or(engine.language);
    engine.model = either("model").or(fields.get("model_id")).setting();
    match direction {
        Direction::Synthesis => engine.voice = either("voice").setting(),
        Direction::Recognition => either("voice").unused("only synthesis has a voice"),
    }
    if name == direction.engines()[0] {
        return Some(engine);
    }
    let model = engine.model.as_ref().and_then(|model| model.resolve(context.env).ok());
    if direction == Direction::Recognition && model.is_some_and(|model| model.starts_with("flux-")) {
        engine.name = "deepgram_flux".into();
    }
    engine.endpoint = read_address(fields.get("endpoint"), &["", "wss", "ws", "https", "http"]);
    engine.api_key = read_api_key(fields.get("api_key"), fields.get("api_key_env"), Some("DEEPGRAM_API_KEY"));
    engine.options = read_deepgram_options(&fields, &engine.name, direction);
    Some(engine)
}

fn read_name(field: Field, direction: Direction) -> Option<&'static str> {
    let engines = direction.engines();
    let fix = format!("use one of: {}", engines.join(", "));
    let field = field.coded("config.invalid_speech_engine").required(&fix);
    if field.spelling().is_some_and(|name| name.contains('.')) {
        field.error("a speech engine that is a Python class is not supported by this version", fix);
        return None;
    }
    field.choice(&engines.iter().map(|name| (*name, *name)).collect::<Vec<_>>())
}

/// The entry for `language` itself, else for its primary subtag, else for a sibling such as `en-GB` for `en-US`.
fn for_language<'a>(map: Field<'a>, language: &str) -> Field<'a> {
    let primary = |tag: &str| tag.split(['-', '_']).next().unwrap_or_default().to_lowercase();
    let entries = map.entries();
    let related = entries.iter().filter(|entry| primary(entry.name) == primary(language));
    let closest = related.min_by_key(|entry| (!entry.name.eq_ignore_ascii_case(language), entry.name.len()));
    closest.copied().unwrap_or_else(|| {
        if !entries.is_empty() {
            let message =
                format!("`language_map` lacks the agent's language, `{language}`, so defaults apply");
            map.warn("config.missing_language", message, format!("add an entry `{language}:`"));
        }
        map.without_value()
    })
}

fn read_deepgram_options(fields: &Fields, name: &str, direction: Direction) -> Map<String, Value> {
    let milliseconds = |key| (key, Value::from(fields.get(key).count(0..=600_000)));
    let probability = |key| (key, Value::from(fields.get(key).number(0.0..=1.0)));
    let keyterms =
        || ("keyterm", Some(fields.get("keyterm").texts()).filter(|terms| !terms.is_empty()).into());
    let options = match (direction, name) {
        (Direction::Synthesis, _) => Vec::new(),
        (Direction::Recognition, "deepgram_flux") => vec![
            probability("eot_threshold"),
            probability("eager_eot_threshold"),
            milliseconds("eot_timeout_ms"),
            keyterms(),
        ],
        (Direction::Recognition, _) => vec![
            milliseconds("endpointing"),
            milliseconds("utterance_end_ms"),
            ("smart_format", fields.get("smart_format").bool().into()),
            keyterms(),
        ],
    };
    fields.unsupported(&["reconnect", "keep_alive_interval", "timeout"]);
    options
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.into(), value))
        .collect()
}
