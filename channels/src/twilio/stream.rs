//! The media stream's codec.

use super::frames::{Frame, Kind};
use crate::call::{Inbound, Outbound};
use crate::carriers::is_id;
use crate::carriers::stream::{self, Codec, Decoded, Malformed, Outbox};
use axum::extract::ws::Message;
use maestro_voice::Abilities;
use maestro_voice::audio::Format;

#[derive(Default)]
pub struct MediaStream {
    sid: String,
    /// The call's id and the token, from the `start` frame.
    pub credentials: Option<(String, String)>,
}

impl Codec for MediaStream {
    const ABILITIES: Abilities = Abilities { clear: true, mark: true };

    fn format(&self) -> Format {
        Format::TELEPHONE
    }

    fn read_text(&mut self, text: &str, audio: &mut Vec<u8>, _: &mut Outbox) -> Decoded {
        let frame: Frame = stream::parse(text)?;
        Ok(match frame.event {
            Kind::Media => {
                frame.media.and_then(|media| media.decode(audio)).ok_or(Malformed)?;
                Some(Inbound::Audio)
            }
            Kind::Mark => frame.mark.ok_or(Malformed)?.name.parse().ok().map(Inbound::Mark),
            Kind::Dtmf => Some(Inbound::Key(frame.dtmf.ok_or(Malformed)?.digit)),
            Kind::Stop => Some(Inbound::Stop),
            Kind::Start if self.sid.is_empty() => {
                let start = frame.start.filter(|start| is_id(&start.stream_sid)).ok_or(Malformed)?;
                self.sid = start.stream_sid;
                self.credentials = Some((start.call_sid, start.custom_parameters.token));
                None
            }
            Kind::Start | Kind::Clear | Kind::Other => None,
        })
    }

    fn write(&mut self, message: Outbound<'_>, out: &mut Outbox) {
        let sid = &self.sid;
        out.push_back(match message {
            Outbound::Audio(audio) => {
                let before = [r#"{"event":"media","streamSid":""#, sid, r#"","media":{"payload":""#];
                stream::base64_frame(&before, audio, r#""}}"#)
            }
            Outbound::Mark(mark) => {
                Message::text(format!(r#"{{"event":"mark","streamSid":"{sid}","mark":{{"name":"{mark}"}}}}"#))
            }
            Outbound::Clear => Message::text(format!(r#"{{"event":"clear","streamSid":"{sid}"}}"#)),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn frames_are_read_however_their_json_is_spelled() {
        let mut audio = Vec::new();
        let decode = |text, audio: &mut _| MediaStream::default().read_text(text, audio, &mut Outbox::new());
        for (text, expected) in [
            (r#"{"media":{"chunk":"1","payload":"\/\/8="},"event":"media"}"#, Ok(Some(Inbound::Audio))),
            (r#"{"event":"dtmf","dtmf":{"track":"inbound_track","digit":"*"}}"#, Ok(Some(Inbound::Key('*')))),
            (r#"{"event":"mark","mark":{"name":"7"}}"#, Ok(Some(Inbound::Mark(7)))),
            (r#"{"event":"mark","mark":{"name":"not ours"}}"#, Ok(None)),
            (r#"{"event":"invented later"}"#, Ok(None)),
            (r#"{"event":"stop","stop":{}}"#, Ok(Some(Inbound::Stop))),
            (r#"{"event":"media"}"#, Err(Malformed)),
            ("{}", Err(Malformed)),
        ] {
            assert_eq!(decode(text, &mut audio), expected, "{text}");
        }
        assert_eq!(audio, [0xff, 0xff]);
        assert_eq!(decode(r#"{"event":"media","media":{"payload":"!"}}"#, &mut audio), Err(Malformed));
    }

    #[test]
    fn frames_are_written_in_twilios_shapes() {
        let written = |message| {
            let mut out = Outbox::new();
            MediaStream { sid: "MZ1".into(), credentials: None }.write(message, &mut out);
            serde_json::from_str::<Value>(out[0].to_text().unwrap()).unwrap()
        };
        let media = json!({"event": "media", "streamSid": "MZ1", "media": {"payload": "//8="}});
        assert_eq!(written(Outbound::Audio(&[0xff, 0xff])), media);
        assert_eq!(
            written(Outbound::Mark(7)),
            json!({"event": "mark", "streamSid": "MZ1", "mark": {"name": "7"}})
        );
        assert_eq!(written(Outbound::Clear), json!({"event": "clear", "streamSid": "MZ1"}));
    }
}
