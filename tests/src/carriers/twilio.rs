//! Twilio: it follows TwiML.

use super::handset::{Cue, End, Handset, Link, Wire, decoded, encoded, json, text};
use super::{BOT_PHONE, Call};
use crate::http;
use hmac::{Hmac, KeyInit, Mac};
use maestro_channels::secret::random_token;
use maestro_voice::audio::Format;
use quick_xml::escape::unescape;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tokio_tungstenite::tungstenite::Message;

/// Signed. `fields` add to the call's own, or replace them.
pub fn request(call: &Call, url: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let mut form = BTreeMap::from([("CallSid", call.id.as_str()), ("CallStatus", "in-progress")]);
    form.extend(match call.answer_url {
        None => vec![("Direction", "inbound"), ("From", &call.from), ("To", BOT_PHONE)],
        Some(_) => vec![("Direction", "outbound-api"), ("From", BOT_PHONE), ("To", &call.from)],
    });
    form.extend(call.answer_url.as_ref().map(|_| ("AnsweredBy", "machine_start")));
    form.extend(fields.iter().copied());
    let signed = form.iter().fold(url.to_owned(), |signed, (name, value)| signed + name + value);
    let mac = Hmac::<sha1::Sha1>::new_from_slice(call.secret.as_bytes()).unwrap().chain_update(signed);
    http()
        .post(call.proxied(url))
        .form(&form)
        .header("x-twilio-signature", encoded(mac.finalize().into_bytes()))
}

fn attribute(twiml: &str, tag: &str, name: &str) -> Option<String> {
    let tag = twiml.split_once(&format!("<{tag}"))?.1.split('>').next()?;
    Some(unescape(tag.split_once(&format!(" {name}=\""))?.1.split('"').next()?).unwrap().into())
}

fn content(twiml: &str, tag: &str) -> Option<String> {
    Some(unescape(twiml.split_once(&format!("<{tag}"))?.1.split(['>', '<']).nth(1)?).unwrap().into())
}

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let first = call.answer_url.clone().unwrap_or(call.webhook_url());
    let mut twiml = handset.ask(request(call, &first, &[])).await?;
    loop {
        let (action, fields) = if let Some(url) = attribute(&twiml, "Stream", "url") {
            let token = attribute(&twiml, "Parameter", "value").unwrap();
            let status = if stream(call, handset, &url, &token).await? { "completed" } else { "in-progress" };
            (attribute(&twiml, "Connect", "action"), [("CallStatus", status)])
        } else if let Some(noun) = ["Number", "Sip"].into_iter().find(|noun| content(&twiml, noun).is_some())
        {
            handset.note(|seen| seen.dialled = content(&twiml, noun));
            if call.desk_answers {
                let whisper =
                    request(call, &attribute(&twiml, noun, "url").unwrap(), &[("CallSid", "CAdesk")]);
                let whisper = handset.ask(whisper).await?;
                handset.note(|seen| seen.summary = content(&whisper, "Say"));
            }
            let status = if call.desk_answers { "completed" } else { "busy" };
            (attribute(&twiml, "Dial", "action"), [("DialCallStatus", status)])
        } else {
            return Ok(());
        };
        let Some(action) = action else { return Ok(()) };
        twiml = handset.ask(request(call, &action, &fields)).await?;
    }
}

/// Returns whether the caller hung up.
async fn stream(call: &Call, handset: &mut Handset, url: &str, token: &str) -> Result<bool, u16> {
    let mut link = Link::open(call, url, &[]).await?;
    let mut wire = MediaStream { sid: format!("MZ{}", random_token()), sequence: 0 };
    link.send(text(json!({"event": "connected", "protocol": "Call", "version": "1.0.0"}))).await;
    let start = json!({"streamSid": wire.sid, "callSid": call.id, "customParameters": {"token": token}});
    link.send(wire.frame("start", start)).await;
    let has_hung_up = handset.talk(&mut link, &mut wire).await == End::HungUp;
    link.send(wire.frame("stop", json!({"callSid": call.id}))).await;
    link.close().await;
    Ok(has_hung_up)
}

struct MediaStream {
    sid: String,
    sequence: u64,
}

impl MediaStream {
    fn frame(&mut self, event: &str, body: Value) -> Message {
        self.sequence += 1;
        let sequence = self.sequence.to_string();
        text(json!({"event": event, "sequenceNumber": sequence, event: body, "streamSid": self.sid}))
    }
}

impl Wire for MediaStream {
    fn format(&self) -> Format {
        Format::TELEPHONE
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        let [chunk, timestamp] = [self.sequence, self.sequence * 20].map(|number| number.to_string());
        self.frame(
            "media",
            json!({"track": "inbound", "chunk": chunk, "timestamp": timestamp, "payload": encoded(audio)}),
        )
    }

    fn key(&mut self, key: char) -> Message {
        self.frame("dtmf", json!({"track": "inbound_track", "digit": key}))
    }

    fn read(&mut self, frame: Message) -> Cue {
        let frame = json(&frame);
        assert_eq!(frame["streamSid"], self.sid);
        match frame["event"].as_str().unwrap() {
            "media" => Cue::Play(decoded(&frame["media"]["payload"])),
            "mark" => Cue::Mark(frame["mark"].clone()),
            "clear" => Cue::Clear,
            other => panic!("Twilio has no `{other}`"),
        }
    }

    fn reached(&mut self, mark: Value, _: bool) -> Option<Message> {
        Some(self.frame("mark", mark))
    }
}
