//! One streamed reply from one model: its server-sent events, deadlines and size.

use super::Failure;
use super::endpoint::{Api, Endpoint};
use super::reasoning::ReasoningFilter;
use super::{ModelEvent, ModelRequest, ToolCall, Usage, anthropic, openai, responses, schema_mode};
use maestro_config::Provider;
use reqwest::Response;
use serde_json::{Map, Value};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, LinesCodec};

/// A token costs some 300 bytes on the wire, so this leaves room for 50,000 tokens of reasoning.
const MAX_STREAM_BYTES: usize = 16 << 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;
const MAX_CALLS: usize = 128;
/// A model may be silent for a third of its timeout, and always for this long.
const MIN_SILENCE: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// What a provider's events add up to.
#[derive(Default)]
pub struct Draft {
    /// Not yet passed on.
    pub text: String,
    pub calls: Vec<PartialCall>,
    /// Anthropic's thinking blocks, which go back with the calls.
    pub thinking: Vec<Map<String, Value>>,
    pub usage: Usage,
    pub stop: Option<Stop>,
    /// The stream's last event has come.
    pub ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Complete,
    OutOfTokens,
    Filtered,
}

#[derive(Default)]
pub struct PartialCall {
    pub index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub extra: Map<String, Value>,
}

pub struct Reply {
    pub endpoint: Arc<Endpoint>,
    /// Notified of each of the provider's events.
    pub pulse: Arc<Notify>,
    api: Api,
    /// `None` once `Done` has been given.
    events: Option<Events>,
    draft: Draft,
    filter: ReasoningFilter,
    schema: Option<schema_mode::Reader>,
    text_bytes: usize,
    deadline: Instant,
}

impl Reply {
    pub async fn request(
        endpoint: Arc<Endpoint>,
        request: &ModelRequest,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let schema = endpoint.calls_by_schema.then(Default::default);
        let (api, response) = in_time(&endpoint, deadline, ask(&endpoint, request)).await?;
        let events = Some(Events::new(response));
        Ok(Self {
            endpoint,
            pulse: Arc::default(),
            api,
            events,
            draft: Draft::default(),
            filter: Default::default(),
            schema,
            text_bytes: 0,
            deadline,
        })
    }

    pub async fn next(&mut self) -> Result<Option<ModelEvent>, Failure> {
        let Some(events) = &mut self.events else { return Ok(None) };
        while !self.draft.ended {
            match in_time(&self.endpoint, self.deadline, events.next()).await? {
                Some(event) if self.api == Api::Messages => anthropic::read(&event, &mut self.draft)?,
                Some(event) if self.api == Api::Responses => responses::read(&event, &mut self.draft)?,
                Some(event) => openai::read(&event, &mut self.draft)?,
                None if self.draft.stop.is_some() => self.draft.ended = true,
                None => return Err(Failure::passing("the stream of events ended before the reply did")),
            }
            self.pulse.notify_one();
            let mut text = self.filter.push(&std::mem::take(&mut self.draft.text));
            if let Some(schema) = &mut self.schema {
                text = schema.push(&text);
            }
            self.text_bytes += text.len();
            let calls = &self.draft.calls;
            if self.text_bytes > MAX_TEXT_BYTES
                || self.schema.as_ref().is_some_and(|schema| schema.held() > MAX_ARGUMENT_BYTES)
                || calls.len() > MAX_CALLS
                || calls.iter().any(|call| call.arguments.len() > MAX_ARGUMENT_BYTES)
            {
                return Err(too_large());
            }
            if !text.is_empty() {
                return Ok(Some(ModelEvent::Text(text)));
            }
        }
        if self.schema.take().is_some_and(|schema| !schema.finish(&mut self.draft)) {
            return Err(Failure::lasting(
                "the server did not keep to `response_format`; try `tool_calls: native`",
            ));
        }
        if let Some(rest) = self.filter.finish() {
            self.text_bytes += rest.len();
            return Ok(Some(ModelEvent::Text(rest)));
        }
        if let Some(Events { mut response, .. }) = self.events.take() {
            // A connection is reused only if its body was read to the end.
            tokio::spawn(timeout(
                DRAIN_TIMEOUT,
                async move { while let Ok(Some(_)) = response.chunk().await {} },
            ));
        }
        self.done().map(Some)
    }

    fn done(&mut self) -> Result<ModelEvent, Failure> {
        let Draft { calls, usage, stop, .. } = &mut self.draft;
        calls.retain(|call| !call.name.is_empty());
        // Text that stops short is still of use. A call that may lack an argument is not.
        let unusable = !calls.is_empty() || self.text_bytes == 0;
        match stop {
            Some(Stop::OutOfTokens) if unusable => {
                Err(Failure::lasting("it ran out of tokens; raise max_tokens"))
            }
            Some(Stop::Filtered) if unusable => {
                Err(Failure::lasting("the provider's filter stopped the reply"))
            }
            _ => {
                let calls = calls.drain(..).enumerate();
                let calls = calls.map(|(position, call)| call.finish(position, self.endpoint.provider));
                Ok(ModelEvent::Done { calls: calls.collect(), usage: *usage })
            }
        }
    }
}

async fn ask(endpoint: &Endpoint, request: &ModelRequest) -> Result<(Api, Response), Failure> {
    loop {
        let api = endpoint.api();
        let body = match api {
            Api::Messages => anthropic::body(endpoint, request)?,
            Api::Responses => responses::body(endpoint, request)?,
            _ if endpoint.calls_by_schema => schema_mode::body(endpoint, request)?,
            _ => openai::body(endpoint, request)?,
        };
        let failure = match endpoint.post(api, body).await {
            Ok(response) => return Ok((api, response)),
            Err(failure) => failure,
        };
        if responses::is_asked_for(&failure) {
            endpoint.move_to_responses();
        }
        if endpoint.api() == api {
            return Err(failure);
        }
    }
}

impl PartialCall {
    fn finish(self, position: usize, provider: Provider) -> ToolCall {
        let arguments = match serde_json::from_str(&self.arguments) {
            Ok(Value::Object(arguments)) => Value::Object(arguments),
            _ if matches!(self.arguments.trim(), "" | "null") => Value::Object(Map::new()),
            _ => Value::String(self.arguments),
        };
        let id = if self.id.is_empty() { format!("call{position:05}") } else { self.id };
        let mut extra = Map::new();
        if !self.extra.is_empty() {
            extra.insert(extra_key(provider).into(), self.extra.into());
        }
        ToolCall { id, name: self.name, arguments, extra }
    }
}

impl ToolCall {
    /// What this provider attached to the call. Another one in the group would refuse it.
    pub(super) fn extra_from(&self, provider: Provider) -> Option<&Map<String, Value>> {
        self.extra.get(extra_key(provider))?.as_object()
    }
}

fn extra_key(provider: Provider) -> &'static str {
    match provider {
        Provider::Anthropic => "anthropic",
        Provider::Gemini => "gemini",
        Provider::Mistral => "mistral",
        Provider::OpenAi | Provider::Azure => "openai",
        Provider::SelfHosted | Provider::Ollama | Provider::Builtin => "self-hosted",
    }
}

fn too_large() -> Failure {
    Failure::lasting("the reply is over the size limit")
}

async fn in_time<T>(
    endpoint: &Endpoint,
    deadline: Instant,
    step: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silence = MIN_SILENCE.max(endpoint.timeout / 3);
    let stalled = Instant::now() + silence;
    timeout_at(deadline.min(stalled), step).await.unwrap_or_else(|_| {
        Err(match stalled < deadline {
            true => Failure::timed_out(format!("it sent nothing for {silence:.0?}")),
            false => Failure::over_timeout(endpoint.timeout),
        })
    })
}

/// The data of each server-sent event.
struct Events {
    response: Response,
    buffer: BytesMut,
    lines: LinesCodec,
    received: usize,
    closed: bool,
}

impl Events {
    fn new(response: Response) -> Self {
        Self { response, buffer: BytesMut::new(), lines: LinesCodec::new(), received: 0, closed: false }
    }

    async fn next(&mut self) -> Result<Option<String>, Failure> {
        let mut data = String::new();
        loop {
            match self
                .lines
                .decode(&mut self.buffer)
                .map_err(|_| Failure::lasting("the answer is not UTF-8"))?
            {
                Some(line) if line.is_empty() && !data.is_empty() => return Ok(Some(data)),
                Some(line) => data.extend(line.strip_prefix("data:").map(str::trim)),
                None if self.closed => return Ok(None),
                None => self.receive().await?,
            }
        }
    }

    async fn receive(&mut self) -> Result<(), Failure> {
        let chunk = self.response.chunk().await?;
        self.closed = chunk.is_none();
        // Some servers do not end their last event.
        let chunk = chunk.as_deref().unwrap_or(b"\n\n");
        self.received += chunk.len();
        self.buffer.extend_from_slice(chunk);
        if self.received > MAX_STREAM_BYTES { Err(too_large()) } else { Ok(()) }
    }
}
