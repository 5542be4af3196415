//! Each voice channel's own keys.

use super::read_address;
use crate::load::yaml::{Field, Fields};
use crate::{BasicAuth, CarrierSettings, MicrophoneSettings, OutboundCalls, Setting};

const AUDIOSOCKET_PORT: u16 = 9092;
const RATES: [(&str, u32); 4] = [("8000", 8000), ("16000", 16_000), ("24000", 24_000), ("48000", 48_000)];

/// `None` if the channel carries no calls.
pub fn read(channel: Field, fields: &Fields) -> Option<CarrierSettings> {
    // Without speech keys, the short names are channels on which the carrier does the speech.
    let has_speech = ["asr", "tts"].iter().any(|key| channel.child(key).is_written());
    let name = match channel.name {
        "jambonz" if has_speech => "jambonz_stream",
        "audiocodes" if has_speech => "audiocodes_stream",
        name => name,
    };
    let setting = |key| fields.get(key).setting();
    let sample_rate = |default| fields.get("sample_rate").choice(&RATES).unwrap_or(default);
    Some(match name {
        "twilio_media_streams" => CarrierSettings::Twilio {
            auth_token: setting("auth_token"),
            basic_auth: read_basic_auth(fields),
            outbound: read_outbound(fields).map(Box::new),
        },
        "jambonz_stream" => CarrierSettings::Jambonz {
            webhook_secret: setting("webhook_secret"),
            basic_auth: read_basic_auth(fields),
            sample_rate: sample_rate(8000),
        },
        "audiocodes_stream" => CarrierSettings::AudioCodes { token: setting("token") },
        "genesys" => CarrierSettings::Genesys {
            api_key: (fields.get("api_key").required("give the Audio Connector's API key").setting())
                .unwrap_or_else(|| Setting::new("", channel.at())),
            client_secret: setting("client_secret"),
        },
        "audiosocket" => CarrierSettings::AudioSocket {
            host: setting("host").unwrap_or_else(|| Setting::new("127.0.0.1", channel.at())),
            port: fields.get("port").count(0..=u16::MAX.into()).map_or(AUDIOSOCKET_PORT, |port| port as u16),
        },
        "browser_audio" => CarrierSettings::Browser {
            token: setting("token"),
            sample_rate: sample_rate(48_000),
            sender_header: fields.get("external_sender_id_header").text(),
        },
        "microphone" => read_microphone(fields),
        _ => return None,
    })
}

pub fn read_microphone(fields: &Fields) -> CarrierSettings {
    let wake_phrase = fields.get("wake_phrase");
    CarrierSettings::Microphone(MicrophoneSettings {
        input: fields.get("input").setting(),
        output: fields.get("output").setting(),
        wake_phrase: wake_phrase.parse(MicrophoneSettings::WAKE_PHRASE, MicrophoneSettings::wake_phrase),
        echo_cancellation: fields.get("echo_cancellation").bool().unwrap_or(true),
        begins_at_once: false,
    })
}

fn read_basic_auth(fields: &Fields) -> BasicAuth {
    let [username, password] = both_or_neither(fields, ["username", "password"]);
    username.zip(password)
}

fn read_outbound(fields: &Fields) -> Option<OutboundCalls> {
    let [account_sid, from_number] = both_or_neither(fields, ["account_sid", "from_number"]);
    let api_base = read_address(fields.get("api_base"), &["https", "http"]);
    let (account_sid, from_number) = account_sid.zip(from_number)?;
    let api_base = api_base.unwrap_or_else(|| Setting::new("https://api.twilio.com", account_sid.at.clone()));
    Some(OutboundCalls { account_sid, from_number, api_base })
}

fn both_or_neither(fields: &Fields, keys: [&'static str; 2]) -> [Option<Setting>; 2] {
    let mut pair = keys.map(|key| fields.get(key));
    if pair.iter().any(|field| field.is_written()) {
        let fix = format!("give both `{}` and `{}`, or neither", keys[0], keys[1]);
        pair = pair.map(|field| field.required(&fix));
    }
    pair.map(Field::setting)
}
