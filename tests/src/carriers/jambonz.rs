//! jambonz: it follows verbs.

use super::handset::{Cue, End, Handset, Link, Wire, json, linear, text};
use super::{BOT_PHONE, Call, unix_time};
use crate::http;
use hmac::{Hmac, KeyInit, Mac};
use maestro_voice::audio::Format;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

/// Signed `age` seconds ago. `fields` add to the call's own, or replace them.
pub fn request(call: &Call, url: &str, fields: &[(&str, &str)], age: u64) -> RequestBuilder {
    let mut body = json!({"call_sid": call.id, "from": call.from, "to": BOT_PHONE, "direction": "inbound",
        "call_status": "in-progress", "sip_status": 200});
    fields.iter().for_each(|&(name, value)| body[name] = value.into());
    let time = unix_time() - age;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(call.secret.as_bytes()).unwrap();
    let signature = hex::encode(mac.chain_update(format!("{time}.{body}")).finalize().into_bytes());
    http().post(call.proxied(url)).json(&body).header("jambonz-signature", format!("t={time},v1={signature}"))
}

async fn ask(call: &Call, handset: &Handset, url: &str, fields: &[(&str, &str)]) -> Result<Value, u16> {
    let verbs: Value = serde_json::from_str(&handset.ask(request(call, url, fields, 0)).await?).unwrap();
    Ok(verbs[0].clone())
}

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let mut verb = ask(call, handset, &call.webhook_url(), &[("call_status", "trying")]).await?;
    loop {
        let field = if verb["verb"] == "listen" {
            ("call_status", if listen(call, handset, &verb).await? { "completed" } else { "in-progress" })
        } else if verb["verb"] == "dial" {
            let target = &verb["target"][0];
            let address = &target[if target["type"] == "sip" { "sipUri" } else { "number" }];
            handset.note(|seen| seen.dialled = address.as_str().map(String::from));
            if call.desk_answers {
                let say = ask(call, handset, verb["confirmHook"].as_str().unwrap(), &[("call_sid", "desk")])
                    .await?;
                handset.note(|seen| seen.summary = say["text"].as_str().map(String::from));
            }
            ("dial_call_status", if call.desk_answers { "completed" } else { "no-answer" })
        } else {
            break;
        };
        let Some(hook) = verb["actionHook"].as_str() else { break };
        verb = ask(call, handset, hook, &[field]).await?;
    }
    let status = call.webhook_url().replace("stream/webhook", "stream/call_status");
    let status = request(call, &status, &[("call_status", "completed")], 0).send().await.unwrap().status();
    assert_eq!(status, 200);
    Ok(())
}

/// Returns whether the caller hung up.
async fn listen(call: &Call, handset: &mut Handset, verb: &Value) -> Result<bool, u16> {
    let both_ways = json!({"enabled": true, "streaming": true, "sampleRate": verb["sampleRate"]});
    assert!(verb["bidirectionalAudio"] == both_ways && verb["passDtmf"] == true, "{verb}");
    // The client refuses an answer that does not name the subprotocol.
    let subprotocol = [("sec-websocket-protocol", "audio.jambonz.org")];
    let mut link = Link::open(call, verb["url"].as_str().unwrap(), &subprotocol).await?;
    let mut first = json!({"sampleRate": verb["sampleRate"], "mixType": "mono", "callSid": call.id});
    first.as_object_mut().unwrap().extend(verb["metadata"].as_object().unwrap().clone());
    link.send(text(first)).await;
    let end = handset.talk(&mut link, &mut Listen(linear(&verb["sampleRate"]))).await;
    assert_ne!(end, End::Closed, "only `disconnect` ends the verb");
    link.close().await;
    Ok(end == End::HungUp)
}

struct Listen(Format);

impl Wire for Listen {
    fn format(&self) -> Format {
        self.0
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        Message::binary(audio)
    }

    fn key(&mut self, key: char) -> Message {
        text(json!({"event": "dtmf", "dtmf": key, "duration": "1600"}))
    }

    fn read(&mut self, frame: Message) -> Cue {
        if frame.is_binary() {
            return Cue::Play(frame.into_data().into());
        }
        let frame = json(&frame);
        match frame["type"].as_str().unwrap() {
            "killAudio" => Cue::Clear,
            "disconnect" => Cue::Release,
            other => panic!("`{other}` is not a command that jambonz can be trusted with"),
        }
    }
}
