//! OpenAI's transcription and speech.

use super::SpeechVendors;
use super::ears::{Ears, Kind};
use super::session::{Checked, require};
use axum::extract::{DefaultBodyLimit, Multipart, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use maestro_voice::audio::{Encoding, Format};
use serde_json::{Value, json};

const BEARER: (&str, &str) = ("authorization", "Bearer ");

pub fn routes() -> Router<SpeechVendors> {
    let transcriptions = post(transcribe).layer(DefaultBodyLimit::max(25 << 20));
    Router::new().route("/v1/audio/transcriptions", transcriptions).route("/v1/audio/speech", post(speak))
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"error": {"message": message, "type": code, "param": null, "code": code}})))
        .into_response()
}

async fn serve(
    vendors: &SpeechVendors,
    headers: &HeaderMap,
    work: impl Future<Output = Checked<Response>>,
) -> Response {
    if let Err(reason) = vendors.check_key(headers, BEARER) {
        return error(StatusCode::UNAUTHORIZED, "invalid_api_key", &reason);
    }
    work.await.unwrap_or_else(|breach| {
        vendors.note(&breach);
        error(StatusCode::BAD_REQUEST, "invalid_request_error", &breach)
    })
}

async fn transcribe(
    State(vendors): State<SpeechVendors>,
    headers: HeaderMap,
    mut form: Multipart,
) -> Response {
    let due = vendors.due();
    let work = async {
        let (mut file, mut model, mut has_lists) = (None, None, None);
        while let Ok(Some(field)) = form.next_field().await {
            let name = field.name().unwrap_or_default().to_owned();
            let is_wav = field.file_name().is_some_and(|name| name.ends_with(".wav"));
            // A client that gives up on its upload breaks no rule.
            let Ok(bytes) = field.bytes().await else { return Ok(StatusCode::BAD_REQUEST.into_response()) };
            match name.as_str() {
                "file" if is_wav => file = Some(bytes),
                "model" => model = Some(bytes),
                "language" | "languages[]" => {
                    require(bytes.len() == 2, "a language has two letters")?;
                    vendors.state().language = Some(String::from_utf8_lossy(&bytes).into());
                    has_lists = Some(name == "languages[]");
                }
                "prompt" | "keywords[]" => {
                    vendors.state().key_terms = vec![String::from_utf8_lossy(&bytes).into()]
                }
                "response_format" => require(bytes == "json", "only JSON is offered")?,
                _ => return Err(format!("`{name}` is not a field, or not a WAV file")),
            }
        }
        let (file, model) = file.zip(model).ok_or("`file` or `model` is missing")?;
        let takes_lists = model == "gpt-transcribe";
        require(has_lists.is_none_or(|has| has == takes_lists), "`languages` is for gpt-transcribe alone")?;
        let wav = hound::WavReader::new(&file[..]).map_err(|error| error.to_string())?;
        let format = Format { encoding: Encoding::Linear16, rate: wav.spec().sample_rate };
        let mut ears = Ears::new(vendors.clone(), format, u64::MAX);
        let mut reports = ears.hear(wav.into_inner());
        reports.retain(|report| report.kind == Kind::Ended);
        let phrases: Vec<_> = reports.into_iter().map(|report| report.words).chain([ears.words]).collect();
        tokio::time::sleep_until(due).await;
        Ok(Json(json!({"text": phrases.join(" ").trim()})).into_response())
    };
    serve(&vendors, &headers, work).await
}

async fn speak(
    State(vendors): State<SpeechVendors>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let work = async {
        let field = |key: &str| request[key].as_str().ok_or(format!("`{key}` is missing"));
        let (input, container) =
            (field("model").and(field("voice")).and(field("input"))?, field("response_format")?);
        require(input.len() <= 4096 && ["wav", "pcm"].contains(&container), "too long, or compressed")?;
        let no_credit = error(StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", SpeechVendors::NO_CREDIT);
        let format = Format { encoding: Encoding::Linear16, rate: 24_000 };
        Ok(vendors.speak_by_http((input, format), container == "wav", no_credit).await)
    };
    serve(&vendors, &headers, work).await
}
