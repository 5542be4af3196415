//! `asr:` and `tts:`.

use super::models::read_provider_limits;
use super::{Context, read_address, read_api_key};
use crate::SpeechEngine;
use crate::load::yaml::{Field, Fields};
use serde_json::{Map, Value};

const SCHEMES: [&str; 5] = ["", "wss", "ws", "https", "http"];

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Recognition,
    Synthesis,
}

impl Direction {
    /// The local one comes first.
    fn engines(self) -> &'static [&'static str] {
        match self {
            Self::Recognition => &["whisper", "deepgram", "deepgram_flux", "azure", "openai", "self-hosted"],
            Self::Synthesis => {
                &["piper", "deepgram", "cartesia", "azure", "elevenlabs", "rime", "openai", "self-hosted"]
            }
        }
    }
}

/// The channel's `own` engines, else those of the agent's `group`, else the inspector's, else the local one.
pub fn choose<'a>(
    own: Field<'a>,
    group: Field<'a>,
    inspector: Field<'a>,
    direction: Direction,
    context: &Context<'a>,
) -> Vec<SpeechEngine> {
    let in_place = |section: Field<'a>| {
        let entries = if section.is_list() { section.list() } else { vec![section] };
        if entries.is_empty() {
            section.error(format!("{} lists no engine", section.label()), "add one, or remove the key");
        }
        (entries, "name")
    };
    let (entries, name_key) = if own.is_set() {
        group.unused("the voice channel names its own");
        in_place(own)
    } else if group.is_set() {
        (context.groups.models(group), "provider")
    } else if inspector.is_set() {
        in_place(inspector)
    } else {
        Default::default()
    };
    let (local, mut engines) = (direction.engines()[0], Vec::<SpeechEngine>::new());
    for entry in entries {
        if engines.last().is_some_and(|engine| engine.name == local) {
            let message = format!("no engine after `{local}` is ever tried");
            entry.warn("config.unused_key", message, format!("put `{local}` last"));
        } else {
            engines.extend(read(entry, name_key, direction, context));
        }
    }
    if engines.is_empty() { vec![with_defaults(local, own, context)] } else { engines }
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
        limits: Default::default(),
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
    let model = either("model").or(fields.get("model_id"));
    let is_compatible = matches!(name, "openai" | "self-hosted");
    engine.model = if is_compatible { model.required("name the server's model") } else { model }.setting();
    match direction {
        Direction::Synthesis => {
            let voice = either("voice");
            engine.voice = lack_of_voice(&engine).map_or(voice, |fix| voice.required(fix)).setting();
        }
        Direction::Recognition => either("voice").unused("only synthesis has a voice"),
    }
    if name == direction.engines()[0] {
        return Some(engine);
    }
    let model = engine.model.as_ref().and_then(|model| model.resolve(context.env).ok());
    let is_flux = name == "deepgram" && model.is_some_and(|model| model.starts_with("flux-"));
    if direction == Direction::Recognition && is_flux {
        engine.name = "deepgram_flux".into();
    }
    let endpoint = match name {
        "azure" => fields.get("endpoint").or(fields.get("speech_endpoint")).or(fields.get("speech_host")),
        "openai" => fields.get("endpoint").or(fields.get("api_base")),
        "self-hosted" => fields.get("endpoint").or(fields.get("api_base")).required("add the server's URL"),
        _ => fields.get("endpoint"),
    };
    engine.endpoint = read_address(endpoint, &SCHEMES);
    engine.api_key = read_api_key(fields.get("api_key"), fields.get("api_key_env"), usual_key(name));
    engine.options = read_options(&fields, &engine.name, direction);
    engine.limits = read_provider_limits(&fields);
    Some(engine)
}

/// What to do, where no default voice would serve.
fn lack_of_voice(engine: &SpeechEngine) -> Option<&'static str> {
    match engine.name.as_str() {
        "elevenlabs" => Some("give the id of one of your voices; ElevenLabs has retired its default ones"),
        _ if engine.language.to_lowercase().starts_with("en") => None,
        "azure" => Some("name a voice of that language, such as de-DE-KatjaNeural"),
        "deepgram" if engine.model.is_none() => {
            Some("name a voice of that language, such as aura-2-julius-de")
        }
        "rime" => Some("name a speaker of that language"),
        _ => None,
    }
}

fn usual_key(name: &str) -> Option<&'static str> {
    Some(match name {
        "deepgram" | "deepgram_flux" => "DEEPGRAM_API_KEY",
        "azure" => "AZURE_SPEECH_API_KEY",
        "cartesia" => "CARTESIA_API_KEY",
        "elevenlabs" => "ELEVENLABS_API_KEY",
        "rime" => "RIME_API_KEY",
        "openai" => "OPENAI_API_KEY",
        _ => return None,
    })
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

fn read_options(fields: &Fields, name: &str, direction: Direction) -> Map<String, Value> {
    let milliseconds = |key| (key, Value::from(fields.get(key).count(0..=600_000)));
    let probability = |key| (key, Value::from(fields.get(key).number(0.0..=1.0)));
    let speed = |key| (key, Value::from(fields.get(key).number(0.25..=4.0)));
    let flag = |key| (key, Value::from(fields.get(key).bool()));
    let text = |key| (key, Value::from(fields.get(key).text()));
    let mut options = match (direction, name) {
        (_, "azure") => vec![text("speech_region")],
        (Direction::Recognition, "deepgram_flux") => {
            vec![
                probability("eot_threshold"),
                probability("eager_eot_threshold"),
                milliseconds("eot_timeout_ms"),
            ]
        }
        (Direction::Recognition, "deepgram") => {
            vec![milliseconds("endpointing"), milliseconds("utterance_end_ms"), flag("smart_format")]
        }
        (Direction::Synthesis, "deepgram") => vec![speed("speed")],
        (Direction::Synthesis, "cartesia") => vec![text("version")],
        (Direction::Synthesis, "rime") => {
            fields.get("segment").unused("replies are cut into clauses before Rime gets them");
            vec![speed("speed_alpha"), flag("no_text_normalization")]
        }
        (Direction::Synthesis, "openai" | "self-hosted") => vec![
            speed("speed"),
            (
                "response_format",
                fields.get("response_format").choice(&[("wav", "wav"), ("pcm", "pcm")]).into(),
            ),
            ("sample_rate", fields.get("sample_rate").count(8000..=48_000).into()),
        ],
        _ => Vec::new(),
    };
    if name.starts_with("deepgram") {
        options.push(flag("mip_opt_out"));
    }
    if direction == Direction::Recognition {
        let terms = fields.get("keyterm").or(fields.get("keyterms"));
        let terms = if terms.spelling().is_some() { Vec::from_iter(terms.text()) } else { terms.texts() };
        options.push(("keyterm", Some(terms).filter(|terms| !terms.is_empty()).into()));
    }
    fields.unsupported(&["reconnect", "keep_alive_interval", "timeout"]);
    options
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.into(), value))
        .collect()
}
