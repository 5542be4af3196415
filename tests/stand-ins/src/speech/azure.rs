//! Azure's two sockets, and its synthesis by REST.

use super::SpeechVendors;
use super::ears::{Ears, Kind, Report};
use super::session::{self, Checked, Outbox, Request, Session, close, require, route};
use super::voice::Part;
use axum::extract::State;
use axum::extract::ws::Message;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use maestro_voice::audio::{Encoding, Format};
use quick_xml::events::Event;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;

const SUBSCRIPTION: (&str, &str) = ("ocp-apim-subscription-key", "");
const TICKS_A_MS: u64 = 10_000;

pub fn routes() -> Router<SpeechVendors> {
    Router::new()
        .route("/speech/recognition/conversation/cognitiveservices/v1", route::<Azure<Recognition>>())
        .route("/stt/speech/universal/v2", route::<Azure<Recognition>>())
        .route("/tts/cognitiveservices/websocket/v1", route::<Azure<Synthesis>>())
        .route("/cognitiveservices/v1", post(speak))
}

struct Frame {
    path: String,
    id: String,
    body: Vec<u8>,
}

impl Frame {
    fn read(message: Message) -> Checked<Self> {
        let (is_text, bytes) = (matches!(message, Message::Text(_)), message.into_data());
        let parts = match is_text {
            true => {
                bytes.windows(4).position(|it| it == b"\r\n\r\n").map(|at| (&bytes[..at], &bytes[at + 4..]))
            }
            false => bytes
                .split_first_chunk()
                .and_then(|(n, rest)| rest.split_at_checked(u16::from_be_bytes(*n).into())),
        };
        let (head, body) = parts.ok_or("a frame has no headers")?;
        let head = String::from_utf8_lossy(head).to_lowercase();
        let headers: HashMap<_, _> = head.split("\r\n").filter_map(|line| line.split_once(':')).collect();
        let header =
            |name| headers.get(name).map(|value| value.trim().to_owned()).ok_or(format!("no {name}"));
        let (path, id) = (header("path")?, header("x-requestid")?);
        require(
            is_id(id.as_bytes()) && header("x-timestamp")?.ends_with('z'),
            "a malformed id or timestamp",
        )?;
        Ok(Self { path, id, body: body.into() })
    }

    fn json(&self) -> Checked<Value> {
        serde_json::from_slice(&self.body).map_err(|_| format!("{} is not JSON", self.path))
    }

    fn answer(&self, path: &str, body: Value) -> Message {
        let head =
            format!("X-RequestId:{}\r\nContent-Type:application/json; charset=utf-8\r\nPath:{path}", self.id);
        Message::text(format!("{head}\r\n\r\n{body}"))
    }
}

fn is_id(id: &[u8]) -> bool {
    id.len() == 32 && id.iter().all(u8::is_ascii_hexdigit)
}

trait Service: Default + Send + 'static {
    fn handle(&mut self, vendors: &SpeechVendors, frame: Frame, outbox: &mut Outbox) -> Checked;
}

struct Azure<S> {
    vendors: SpeechVendors,
    is_configured: bool,
    service: S,
}

impl<S: Service> Session for Azure<S> {
    const CREDENTIAL: (&str, &str) = SUBSCRIPTION;
    const IDLE_LIMIT: Duration = Duration::from_secs(180);

    fn begin(vendors: SpeechVendors, request: &Request) -> Checked<Self> {
        let id = request.headers.get("x-connectionid");
        require(id.is_some_and(|id| is_id(id.as_bytes())), "X-ConnectionId is missing")?;
        require(
            request.parameter("language").is_none_or(|it| it.contains('-')),
            "a language needs its country",
        )?;
        Ok(Self { vendors, is_configured: false, service: S::default() })
    }

    /// Its errors are bare statuses.
    fn refusal(status: StatusCode, _reason: &str) -> Response {
        status.into_response()
    }

    fn error(&self, reason: &str) -> Vec<Message> {
        vec![close(1007, reason)]
    }

    fn handle(&mut self, message: Message, outbox: &mut Outbox) -> Checked {
        let frame = Frame::read(message)?;
        if frame.path == "speech.config" {
            self.is_configured = frame.json()?["context"]["system"].is_object();
            return Ok(());
        }
        require(self.is_configured, "speech.config must come first")?;
        self.service.handle(&self.vendors, frame, outbox)
    }
}

#[derive(Default)]
struct Recognition {
    request: String,
    /// Until the request's audio has ended.
    ears: Option<Ears>,
}

impl Service for Recognition {
    fn handle(&mut self, vendors: &SpeechVendors, frame: Frame, outbox: &mut Outbox) -> Checked {
        let mut send = |path, body| outbox.push_back((vendors.due(), frame.answer(path, body)));
        match frame.path.as_str() {
            "speech.context" => {
                let context = frame.json()?;
                let items = context["dgi"]["groups"][0]["items"].as_array().into_iter().flatten();
                vendors.state().key_terms =
                    items.filter_map(|item| item["text"].as_str()).map(Into::into).collect();
            }
            "telemetry" => {}
            "audio" if frame.id != self.request => {
                require(self.ears.is_none(), "the last request's audio has not ended")?;
                self.ears = Some(Ears::new(vendors.clone(), wav_format(&frame.body)?, 300));
                self.request.clone_from(&frame.id);
                send("turn.start", json!({"context": {"serviceTag": "t"}}));
            }
            // Microsoft's SDK may end the audio twice.
            "audio" if frame.body.is_empty() => {
                if let Some(mut ears) = self.ears.take() {
                    result(ears.report(Kind::Forced)).into_iter().for_each(|(path, body)| send(path, body));
                    send("turn.end", json!({}));
                }
            }
            "audio" => {
                let reports = self.ears.as_mut().ok_or("audio after its end")?.hear(&frame.body);
                reports.into_iter().filter_map(result).for_each(|(path, body)| send(path, body));
            }
            other => return Err(format!("there is no path `{other}`")),
        }
        Ok(())
    }
}

fn wav_format(header: &[u8]) -> Checked<Format> {
    require(header.len() == 44 && header.starts_with(b"RIFF"), "audio must begin with a WAV header")?;
    let rate = u32::from_le_bytes(header[24..28].try_into().unwrap());
    match (header[20], header[22], header[34]) {
        (1, 1, 16) => Ok(Format { encoding: Encoding::Linear16, rate }),
        (7, 1, 8) => Ok(Format { encoding: Encoding::Mulaw, rate }),
        _ => Err("that kind of WAV is not offered".into()),
    }
}

/// It says nothing of audio that holds no words.
fn result(Report { kind, words, start, last_sound, .. }: Report) -> Option<(&'static str, Value)> {
    let (offset, duration) = (start * TICKS_A_MS, (last_sound - start) * TICKS_A_MS);
    match kind {
        _ if words.is_empty() => None,
        Kind::Eager => None,
        Kind::Update => {
            Some(("speech.hypothesis", json!({"Text": words, "Offset": offset, "Duration": duration})))
        }
        Kind::Ended | Kind::Forced => Some((
            "speech.phrase",
            json!({"RecognitionStatus": "Success", "DisplayText": words, "Offset": offset, "Duration": duration}),
        )),
    }
}

#[derive(Default)]
struct Synthesis {
    /// The request's id and audio settings.
    context: Option<(String, Value)>,
}

impl Service for Synthesis {
    fn handle(&mut self, vendors: &SpeechVendors, frame: Frame, outbox: &mut Outbox) -> Checked {
        require(outbox.is_empty(), "one request at a time")?;
        if frame.path == "synthesis.context" {
            self.context = Some((frame.id.clone(), frame.json()?["synthesis"]["audio"].clone()));
            return Ok(());
        }
        let context = self.context.take().filter(|(id, _)| *id == frame.id && frame.path == "ssml");
        let (_, settings) = context.ok_or("`ssml` must follow its `synthesis.context`")?;
        let format = output_format(settings["outputFormat"].as_str().unwrap_or_default())?;
        let wants_words = settings["metadataOptions"]["wordBoundaryEnabled"].to_string().contains("true");
        outbox
            .push_back((vendors.due(), frame.answer("turn.start", json!({"context": {"serviceTag": "t"}}))));
        outbox.push_back((vendors.due(), frame.answer("response", json!({"audio": {"streamId": "s"}}))));
        vendors.speak_into(outbox, (&text_of(&frame.body)?, format), |part| match part {
            Part::Audio(audio, _) => {
                let head = format!("X-RequestId:{}\r\nX-StreamId:s\r\nPath:audio\r\n", frame.id);
                vec![Message::binary([&(head.len() as u16).to_be_bytes(), head.as_bytes(), &audio].concat())]
            }
            Part::Word { text, start, end } if wants_words => {
                let [offset, duration] =
                    [start, end - start].map(|time| time.as_millis() as u64 * TICKS_A_MS);
                let word = json!({"Text": text, "Length": text.len(), "BoundaryType": "WordBoundary"});
                let data = json!({"Offset": offset, "Duration": duration, "text": word});
                vec![
                    frame.answer(
                        "audio.metadata",
                        json!({"Metadata": [{"Type": "WordBoundary", "Data": data}]}),
                    ),
                ]
            }
            Part::Done => vec![frame.answer("turn.end", json!({}))],
            Part::NoCredit => vec![close(1007, SpeechVendors::NO_CREDIT)],
            _ => Vec::new(),
        });
        Ok(())
    }
}

fn output_format(name: &str) -> Checked<Format> {
    let (rate, encoding) =
        name.strip_prefix("raw-").and_then(|it| it.split_once("khz-")).ok_or("not raw audio")?;
    let names = ["8bit-mono-mulaw", "16bit-mono-pcm"];
    session::format(encoding, &format!("{rate}000"), names, &[8000, 16_000, 24_000, 48_000])
}

/// The document must be well formed, and hold nothing but one voice's text.
fn text_of(ssml: &[u8]) -> Checked<String> {
    let (mut reader, mut elements, mut text) = (quick_xml::Reader::from_reader(ssml), 0, String::new());
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(_) | Event::Empty(_) => elements += 1,
            Event::Text(piece) => text += &piece,
            Event::GeneralRef(name) => text += &format!("&{};", &*name),
            Event::Eof => break,
            _ => {}
        }
    }
    require(elements == 2, "the SSML holds more than `speak` and `voice`")?;
    quick_xml::escape::unescape(&text).map(Into::into).map_err(|error| error.to_string())
}

async fn speak(State(vendors): State<SpeechVendors>, headers: HeaderMap, ssml: String) -> Response {
    if vendors.check_key(&headers, SUBSCRIPTION).is_err() {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_proper = !header("user-agent").is_empty() && header("content-type") == "application/ssml+xml";
    let format =
        require(is_proper, "a header is missing").and(output_format(header("x-microsoft-outputformat")));
    match format.and_then(|format| Ok((text_of(ssml.as_bytes())?, format))) {
        Ok((text, format)) => {
            vendors
                .speak_by_http((&text, format), false, (StatusCode::FORBIDDEN, SpeechVendors::NO_CREDIT))
                .await
        }
        Err(breach) => {
            vendors.note(&breach);
            StatusCode::BAD_REQUEST.into_response()
        }
    }
}
