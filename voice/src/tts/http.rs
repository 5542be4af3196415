//! A voice that answers each text with a streamed body.

use super::remote::{Packet, Transport};
use crate::audio::Format;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use maestro_providers::{Failure, Kind};
use reqwest::RequestBuilder;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

const COMPRESSED: [&str; 8] = ["mpeg", "mp3", "mp4", "aac", "ogg", "opus", "flac", "webm"];

/// From a text and the call's format to the request, and the format that it asks for.
pub type Request = Arc<dyn Fn(&str, Format) -> (RequestBuilder, Format) + Send + Sync>;

type Packets = BoxStream<'static, Result<Packet, Failure>>;

pub struct Http {
    request: Request,
    format: Format,
    packets: Option<Packets>,
}

impl Http {
    pub fn new(request: Request, format: Format) -> Self {
        Self { request, format, packets: None }
    }
}

async fn answer(request: RequestBuilder, asked: Format) -> Result<Packets, Failure> {
    let response = request.send().await?;
    let kind = response.headers().get("content-type").and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_lowercase();
    if !response.status().is_success() {
        return Err(Failure::from_response(response).await);
    } else if ["text/", "json", "xml"].iter().any(|text| kind.contains(text)) {
        return Err(Failure { kind: Kind::Lasting, ..Failure::from_response(response).await });
    } else if COMPRESSED.iter().any(|name| kind.contains(name)) {
        return Err(Failure::lasting(format!("it sent {kind}, and not raw or WAV audio")));
    }
    let rate = kind.split(';').find_map(|parameter| parameter.trim().strip_prefix("rate=")?.parse().ok());
    let format =
        rate.filter(|rate| super::decoder::RATES.contains(rate)).map(|rate| Format { rate, ..asked });
    let audio = response.bytes_stream().map(|audio| Ok(Packet { audio: audio?, ..Packet::default() }));
    let [first, last] =
        [Packet { format, ..Packet::default() }, Packet { is_last: true, ..Packet::default() }]
            .map(|packet| stream::iter([Ok(packet)]));
    Ok(first.chain(audio).chain(last).boxed())
}

impl Transport for Http {
    /// Some servers make the whole text's audio before they send any.
    const DEADLINE: Duration = Duration::from_secs(5);

    fn say(&mut self, text: &str) -> Format {
        let (request, asked) = (self.request)(text, self.format);
        self.packets = Some(stream::once(answer(request, asked)).try_flatten().boxed());
        asked
    }

    fn cancel(&mut self) {
        self.packets = None;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Packet, Failure>> {
        let Some(packets) = &mut self.packets else { return Poll::Pending };
        let packet = ready!(packets.poll_next_unpin(cx));
        if !matches!(packet, Some(Ok(Packet { is_last: false, .. }))) {
            self.packets = None;
        }
        packet.map_or(Poll::Pending, Poll::Ready)
    }
}
