//! AudioCodes' gateway.

use super::handset::{Cue, End, Handset, Link, Wire, decoded, encoded, json, linear, text};
use super::{BOT_PHONE, Call};
use maestro_voice::audio::Format;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let mut wire = Gateway { call: call.clone(), play_stream: None, used: Vec::new(), order: Value::Null };
    let offer = json!({"supportedMediaFormats": ["wav/lpcm16", call.offered_format], "caller": call.from});
    let mut link = wire.connect("session.initiate", offer).await?;
    let parameters = json!({"caller": call.from, "callee": BOT_PHONE});
    link.send(wire.activity(json!({"type": "event", "name": "start", "parameters": parameters}))).await;
    link.send(wire.frame("userStream.start", json!({}))).await;
    loop {
        match handset.talk(&mut link, &mut wire).await {
            End::Closed => panic!("the gateway takes a bare close for a fault, and connects again"),
            End::Broken => {
                drop(link);
                wire.play_stream = None;
                link = wire.connect("session.resume", json!({})).await?;
            }
            End::Released if wire.order["name"] == "transfer" => {
                let parameters = &wire.order["activityParams"];
                assert_eq!(parameters["transferNotifications"], true);
                let target = parameters["transferTarget"].as_str().unwrap();
                let header = parameters["transferSipHeaders"][0]["value"].as_str().unwrap();
                assert!(target.contains(':') && header.chars().all(|c| c.is_ascii_graphic()));
                let summary =
                    url::form_urlencoded::parse(header.as_bytes()).next().map(|(text, _)| text.into());
                handset.note(|seen| seen.dialled = Some(target.trim_start_matches("tel:").into()));
                handset.note(|seen| seen.summary = summary.filter(|_| call.desk_answers));
                let value = json!({"status": if call.desk_answers { "answered" } else { "failed" }});
                link.send(wire.activity(json!({"type": "event", "name": "transferStatus", "value": value})))
                    .await;
                if call.desk_answers {
                    link.send(wire.frame("session.end", json!({}))).await;
                    assert_eq!(link.next().await, None, "nothing may end a call that has been handed over");
                    return Ok(());
                }
            }
            End::Released | End::HungUp => break,
        }
    }
    link.send(wire.frame("session.end", json!({"reasonCode": "client-disconnected"}))).await;
    link.close().await;
    Ok(())
}

struct Gateway {
    call: Call,
    play_stream: Option<Value>,
    used: Vec<Value>,
    /// The bot's last activity.
    order: Value,
}

impl Gateway {
    async fn connect(&self, kind: &str, fields: Value) -> Result<Link, u16> {
        let bearer = format!("Bearer {}", self.call.secret);
        let mut link = Link::open(&self.call, &self.call.socket_url(), &[("authorization", &bearer)]).await?;
        link.send(self.frame(kind, fields)).await;
        let accepted = json!({"type": "session.accepted", "mediaFormat": self.call.offered_format});
        assert_eq!(link.next_json().await, accepted);
        Ok(link)
    }

    fn frame(&self, kind: &str, mut fields: Value) -> Message {
        (fields["type"], fields["conversationId"]) = (kind.into(), self.call.id.as_str().into());
        text(fields)
    }

    fn activity(&self, activity: Value) -> Message {
        self.frame("activities", json!({"activities": [activity]}))
    }
}

impl Wire for Gateway {
    fn format(&self) -> Format {
        if self.call.offered_format == "raw/mulaw" { Format::TELEPHONE } else { linear(&json!(16_000)) }
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        self.frame("userStream.chunk", json!({"audioChunk": encoded(audio)}))
    }

    fn key(&mut self, key: char) -> Message {
        self.activity(json!({"type": "event", "name": "dtmf", "value": key}))
    }

    fn read(&mut self, frame: Message) -> Cue {
        let frame = json(&frame);
        let id = &frame["streamId"];
        match frame["type"].as_str().unwrap() {
            "userStream.started" => {}
            "playStream.start" => {
                assert!(self.play_stream.replace(id.clone()).is_none() && !self.used.contains(id));
                assert_eq!(frame["mediaFormat"], self.call.offered_format);
                self.used.push(id.clone());
            }
            "playStream.chunk" => {
                assert_eq!(self.play_stream.as_ref(), Some(id));
                return Cue::Play(decoded(&frame["audioChunk"]));
            }
            "playStream.stop" => assert_eq!(self.play_stream.take().as_ref(), Some(id)),
            "activities" => {
                self.order = frame["activities"][0].clone();
                assert!(["hangup", "transfer"].contains(&self.order["name"].as_str().unwrap()));
                assert_eq!(self.play_stream, None);
                return Cue::Release;
            }
            other => panic!("AudioCodes has no `{other}`"),
        }
        Cue::Nothing
    }
}
