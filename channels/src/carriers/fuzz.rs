//! What `make fuzz` reaches inside the crate.

use super::stream::{Codec, Outbox};
use super::webhook::Dialect;
use super::{audiocodes, audiosocket, browser, genesys, jambonz};
use crate::call::Outbound;
use crate::twilio::Twilio;
use axum::extract::ws::Message;
use maestro_voice::audio::Format;

/// Each line of `input` is one of the carrier's frames, or one of the headers of Genesys's signature.
pub fn frames(carrier: &str, input: &[u8]) {
    let format = Format::TELEPHONE;
    match carrier {
        "twilio" => converse(Twilio { auth_token: None }.codec(), input),
        "jambonz" => converse(jambonz::Jambonz { webhook_secret: None, format }.codec(), input),
        "audiocodes" => converse(audiocodes::Session::default(), input),
        "browser" => converse(browser::Page { format, admit_message: Box::new(|| Ok(())) }, input),
        "genesys" => {
            converse(genesys::Session::new(), input);
            forge_signature(input);
        }
        "audiosocket" => {
            let mut unread = Vec::new();
            for piece in input.chunks(7) {
                unread.extend(piece);
                while let Ok(Some(_)) = audiosocket::read_frame(&mut unread, &mut Vec::new()) {}
            }
        }
        other => panic!("there is no carrier `{other}`"),
    }
}

/// Whatever the carrier has sent, our own text frames must be JSON.
fn converse(mut codec: impl Codec, input: &[u8]) {
    let mut out = Outbox::new();
    for frame in input.split(|&byte| byte == b'\n') {
        let read = match str::from_utf8(frame) {
            Ok(text) => codec.read_text(text, &mut Vec::new(), &mut out),
            Err(_) => codec.read_binary(frame, &mut Vec::new()),
        };
        if read.is_err() {
            break;
        }
        while codec.read_on().is_some() {}
        for message in [Outbound::Audio(&[0; 16]), Outbound::Mark(1), Outbound::Clear] {
            codec.write(message, &mut out);
        }
        codec.wake(&mut out);
    }
    for frame in out.into_iter().chain(codec.farewell()) {
        if let Message::Text(text) = frame {
            serde_json::from_str::<serde::de::IgnoredAny>(&text).expect(&text);
        }
    }
}

fn forge_signature(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let headers = text.lines().filter_map(|line| line.split_once(": "));
    let request =
        headers.fold(axum::http::Request::builder(), |request, (name, value)| request.header(name, value));
    if let (Ok(request), Some(verifier)) = (request.body(()), genesys::Verifier::new("dW5rbm93bg==")) {
        assert!(verifier.check(&request.into_parts().0, "wss://bot.example.com/", 1_700_000_000).is_err());
    }
}
