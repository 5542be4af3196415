//! One turn as one trace, with the attributes of OpenTelemetry's conventions and Langfuse's.

use maestro_core::ConversationId;
use maestro_core::inspect::{Turn, What};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status, span::SpanKind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const TYPE: &str = "langfuse.observation.type";
const INPUT: &str = "langfuse.observation.input";
const OUTPUT: &str = "langfuse.observation.output";

type Attributes = Vec<(&'static str, Value)>;

pub struct Trace<'a> {
    pub id: &'a ConversationId,
    pub turn: &'a Turn,
    pub model: &'a str,
    /// For every span, since Langfuse's filters look at each alone.
    pub shared: &'a [(&'static str, Value)],
    /// `None` unless content is captured. It gives the prompt of a model's step.
    pub prompt: Option<&'a dyn Fn(u64) -> Option<Value>>,
}

pub fn attributes(pairs: impl IntoIterator<Item = (&'static str, Value)>) -> Vec<KeyValue> {
    let attribute = |(key, value): (&str, Value)| {
        let value = match value {
            Value::Null => return None,
            Value::String(text) => any_value::Value::StringValue(text),
            other => other
                .as_i64()
                .map_or_else(|| any_value::Value::StringValue(other.to_string()), any_value::Value::IntValue),
        };
        Some(KeyValue {
            key: key.into(),
            value: Some(AnyValue { value: Some(value) }),
            ..KeyValue::default()
        })
    };
    pairs.into_iter().filter_map(attribute).collect()
}

impl Trace<'_> {
    pub fn spans(&self) -> Vec<Span> {
        let Turn { started_at, ended_at, latency_ms, steps, spans, .. } = self.turn;
        let said = |is_user| {
            let texts = steps.iter().filter_map(|step| match &step.what {
                What::User { text, .. } if is_user => Some(text.as_str()),
                What::Bot { text, heard, .. } if !is_user => Some(heard.as_ref().unwrap_or(text).as_str()),
                _ => None,
            });
            Value::from(Vec::from_iter(texts).join("\n"))
        };
        let start = spans.iter().map(|span| span.at).fold(*started_at, i64::min);
        let end = spans.iter().map(|span| span.at + span.duration_ms).chain(*ended_at).fold(start, i64::max);
        let own = vec![
            (TYPE, "agent".into()),
            ("maestro.latency_ms", json!(latency_ms)),
            (INPUT, said(true)),
            (OUTPUT, said(false)),
        ];
        let root = Span { kind: SpanKind::Server.into(), ..self.span(0, "turn", start, end, own, None) };
        let children = spans.iter().zip(1..).map(|(span, number)| {
            let (own, problem) = self.describe(span.seq, span.at);
            let child = self.span(number, &span.name, span.at, span.at + span.duration_ms, own, problem);
            Span { parent_span_id: root.span_id.clone(), ..child }
        });
        Vec::from_iter(children).into_iter().chain([root]).collect()
    }

    /// Also gives what went wrong.
    fn describe(&self, seq: Option<u64>, at: i64) -> (Attributes, Option<String>) {
        let Some(step) = self.turn.steps.iter().find(|step| Some(step.seq) == seq) else {
            return (vec![(TYPE, "span".into())], None);
        };
        if let What::Model { usage, first_text_ms, problem, .. } = &step.what {
            let later = self.turn.steps.iter().filter(|it| it.seq > step.seq);
            let reply = later.take_while(|it| !matches!(it.what, What::Model { .. })).filter_map(|it| {
                match &it.what {
                    What::Bot { text, response: None, .. } => Some(json!(text)),
                    What::Call { tool, input, .. } => Some(json!({"tool": tool, "input": input})),
                    other => other.tool_run().map(|run| json!({"tool": run.tool, "input": run.input})),
                }
            });
            let first_text = first_text_ms.and_then(|wait| jiff::Timestamp::from_millisecond(at + wait).ok());
            let own = vec![
                (TYPE, "generation".into()),
                ("gen_ai.operation.name", "chat".into()),
                ("gen_ai.request.model", self.model.into()),
                ("gen_ai.usage.input_tokens", usage.prompt_tokens.into()),
                ("gen_ai.usage.output_tokens", usage.completion_tokens.into()),
                ("langfuse.observation.model.name", self.model.into()),
                (
                    "langfuse.observation.usage_details",
                    json!({"input": usage.prompt_tokens, "output": usage.completion_tokens}),
                ),
                ("langfuse.observation.completion_start_time", json!(first_text)),
                (INPUT, json!(self.prompt.and_then(|prompt| prompt(step.seq)))),
                (OUTPUT, reply.collect()),
            ];
            return (own, problem.clone());
        }
        let Some(run) = step.what.tool_run() else { return Default::default() };
        let own = vec![
            (TYPE, "tool".into()),
            ("gen_ai.operation.name", "execute_tool".into()),
            ("gen_ai.tool.name", run.tool.as_str().into()),
            (INPUT, run.input.to_string().into()),
            (OUTPUT, run.output.to_string().into()),
        ];
        (own, (run.status != "succeeded").then(|| run.status.into()))
    }

    /// The ids follow from the turn, so one that is sent twice is still one trace.
    fn span(
        &self,
        number: u32,
        name: &str,
        start: i64,
        end: i64,
        own: Attributes,
        problem: Option<String>,
    ) -> Span {
        let trace = Sha256::digest(format!("{} {} {}", self.turn.seq, self.turn.started_at, self.id));
        let nanoseconds = |at: i64| at.cast_unsigned() * 1_000_000;
        let of_conversation = [
            ("session.id", self.id.to_string().into()),
            ("maestro.channel", self.id.channel.as_str().into()),
            ("user.id", self.id.sender.as_str().into()),
            ("langfuse.trace.name", "turn".into()),
        ];
        let own = own.into_iter().filter(|(key, _)| self.prompt.is_some() || ![INPUT, OUTPUT].contains(key));
        Span {
            trace_id: trace[..16].into(),
            span_id: Sha256::new().chain_update(trace).chain_update(number.to_le_bytes()).finalize()[..8]
                .into(),
            name: name.into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanoseconds(start),
            end_time_unix_nano: nanoseconds(end),
            attributes: attributes(self.shared.iter().cloned().chain(of_conversation).chain(own)),
            status: problem.map(|message| Status { message, code: StatusCode::Error.into() }),
            ..Span::default()
        }
    }
}
