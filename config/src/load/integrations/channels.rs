//! `channels:`.

use super::speech::{self, Direction};
use super::{Context, carriers, chat_channels, read_address};
use crate::load::yaml::{Field, Fields};
use crate::{CarrierSettings, Channels, Setting, TextChannel, VoiceChannel, VoiceSettings};
use std::mem::discriminant;
use std::time::Duration;

const DEFAULT_SILENCE_TIMEOUT: Duration = Duration::from_secs(7);
const SUPPORTED: [&str; 12] = [
    "rest",
    "websocket",
    "socketio",
    "slack",
    "browser_audio",
    "twilio_media_streams",
    "jambonz_stream",
    "audiocodes_stream",
    "genesys",
    "audiosocket",
    "microphone",
    "inspector",
];

pub fn read(section: Field, context: &Context) -> Channels {
    if !section.is_written() && !section.is_unreadable() {
        let message = "there is no `channels` section, so the daemon would serve nobody";
        section.warn("config.no_channels", message, "add `channels: {rest: {}}`");
    }
    let mut channels = Channels::default();
    for field in section.entries() {
        let Some(fields) = enabled(field) else { continue };
        match field.name {
            "rest" => channels.rest = Some(read_text_channel(&fields)),
            "websocket" => channels.websocket = Some(read_text_channel(&fields)),
            "socketio" => channels.socketio = Some(chat_channels::read_socketio(&fields)),
            "slack" => channels.slack = chat_channels::read_slack(&fields),
            "inspector" => channels.inspector = Some(read_inspector(field, &fields, context)),
            _ if let Some(carrier) = carriers::read(field, &fields) => {
                if channels.voice.iter().any(|other| discriminant(&other.carrier) == discriminant(&carrier)) {
                    field
                        .key_error("this channel is on already, under its other name", "keep one of the two");
                }
                channels.voice.push(read_voice_channel(
                    carrier,
                    &fields,
                    [context.choices.asr, context.choices.tts, section.child("inspector")],
                    context,
                ));
            }
            name => {
                fields.take_rest();
                let otherwise = format!("remove it; the channels are: {}", SUPPORTED.join(", "));
                let message = format!("the channel {} is not supported by this version", field.label());
                field.warn("config.unsupported", message, field.report().suggest(name, SUPPORTED, otherwise));
            }
        }
    }
    if channels.voice.is_empty() && channels.inspector.is_none() && !section.is_unreadable() {
        [context.choices.asr, context.choices.tts]
            .iter()
            .for_each(|group| group.unused("no voice channel is on"));
    }
    let (nothing, unwritten) = (section.without_value(), section.without_value().fields());
    let microphone = carriers::read_microphone(&unwritten);
    channels.spare_microphone = Some(read_voice_channel(microphone, &unwritten, [nothing; 3], context));
    channels
}

/// Its settings, if it is on. A bare name is on.
fn enabled(channel: Field<'_>) -> Option<Fields<'_>> {
    if channel.spelling().is_some() {
        // `rest: true`, which holds no keys.
        return channel.bool()?.then(|| channel.without_value().fields());
    }
    let fields = channel.fields();
    if fields.get("enabled").bool() == Some(false) {
        fields.take_rest();
        return None;
    }
    Some(fields)
}

fn read_server_url(fields: &Fields) -> Option<Setting> {
    read_address(fields.get("server_url"), &["", "https", "http", "wss", "ws"])
}

pub fn read_text_channel(fields: &Fields) -> TextChannel {
    TextChannel {
        token: fields.get("token").setting(),
        public: fields.get("public").bool().unwrap_or(false),
        server_url: read_server_url(fields),
        client_seeds: fields.get("client_seeds").texts(),
    }
}

/// Where a channel that names no engine finds one: the agent's groups for `asr` and `tts`, and `inspector`.
type Defaults<'a> = [Field<'a>; 3];

fn read_voice_channel<'a>(
    carrier: CarrierSettings,
    fields: &Fields<'a>,
    defaults: Defaults<'a>,
    context: &Context<'a>,
) -> VoiceChannel {
    fields.unsupported(&["background_audio"]);
    VoiceChannel {
        carrier,
        recording: fields.get("recording").bool().unwrap_or(false),
        public: fields.get("public").bool().unwrap_or(false),
        server_url: read_server_url(fields),
        voice: read_voice(fields, defaults, context),
    }
}

/// Only the console talks through it, so an engine that we lack gives way to a local one and stops no start.
fn read_inspector<'a>(channel: Field<'a>, fields: &Fields<'a>, context: &Context<'a>) -> VoiceSettings {
    fields.unsupported(&["pause_after_filler", "pause_between_messages"]);
    let nothing = channel.without_value();
    // Other channels may use a group that this one overrides.
    let group = |key, group| if channel.child(key).is_set() { nothing } else { group };
    let defaults = [group("asr", context.choices.asr), group("tts", context.choices.tts), nothing];
    channel.report().leniently(|| read_voice(fields, defaults, context))
}

fn read_voice<'a>(
    fields: &Fields<'a>,
    [asr, tts, inspector]: Defaults<'a>,
    context: &Context<'a>,
) -> VoiceSettings {
    let engine = |key, group, direction| {
        speech::choose(fields.get(key), group, inspector.child(key), direction, context)
    };
    let interruptions = fields.get("interruptions");
    let (enabled, min_words) = if interruptions.is_map() {
        let fields = interruptions.fields();
        (fields.get("enabled").bool(), fields.get("min_words").count(0..=100))
    } else {
        (interruptions.bool(), None)
    };
    VoiceSettings {
        asr: engine("asr", asr, Direction::Recognition),
        tts: engine("tts", tts, Direction::Synthesis),
        interruptions: enabled.unwrap_or(true),
        min_words: min_words.or(context.choices.min_words),
        silence_timeout: fields.get("silence_timeout").duration().unwrap_or(DEFAULT_SILENCE_TIMEOUT),
    }
}
