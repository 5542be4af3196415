//! A log as sessions, turns and steps.

use super::Privacy;
use super::waterfall::{self, Span};
use crate::catalog::OperationKind;
use crate::event::{Ask, Consumption, Event, Purpose, Record, Role, ToolOutcome, VoiceTiming};
use crate::model::Usage;
use crate::tools::Catalog;
use crate::{Button, MessageId};
use serde::Serialize;
use serde_json::Value;

/// Times are milliseconds since the Unix epoch.
#[derive(Debug, Serialize)]
pub struct Session {
    pub seq: u64,
    pub started_at: i64,
    pub metadata: Value,
    pub ending: Option<Ending>,
    pub usage: Consumption,
    pub turns: Vec<Turn>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Transferred,
    UserLeft,
    Closed,
}

#[derive(Debug, Default, Serialize)]
pub struct Turn {
    pub seq: u64,
    pub started_at: i64,
    /// `None` while it runs, or if a crash cut it short.
    pub ended_at: Option<i64>,
    /// On a call, from the caller's last sound to the reply's first. In text, to the first words.
    pub latency_ms: Option<i64>,
    pub steps: Vec<Step>,
    pub spans: Vec<Span>,
    #[serde(skip)]
    pub(super) voice: Option<VoiceTiming>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub seq: u64,
    pub at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<i64>,
    #[serde(flatten)]
    pub what: What,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum What {
    User {
        text: String,
        keyed: bool,
    },
    Silence,
    Bot {
        id: MessageId,
        text: String,
        /// Only if it was cut off: the part that was heard.
        heard: Option<String>,
        /// `None` for generated text.
        response: Option<String>,
        is_filler: bool,
        by_operator: bool,
        buttons: Vec<Button>,
    },
    Model {
        usage: Usage,
        first_text_ms: Option<i64>,
        has_prompt: bool,
        /// Why it gave no whole reply.
        problem: Option<String>,
    },
    /// The engine answered it itself: a framework tool, a refusal, or a pause for confirmation.
    Call {
        tool: String,
        input: Value,
        output: Value,
    },
    Tool(ToolRun),
    SkillOp {
        operation: String,
        operation_kind: OperationKind,
        #[serde(flatten)]
        run: ToolRun,
    },
    Memory {
        key: String,
        value: Value,
    },
    Skill {
        skill: String,
        change: &'static str,
        role: Option<Role>,
    },
    Step {
        step: String,
    },
    Confirmation {
        confirmed: bool,
    },
    Transfer {
        destination: String,
        connected: Option<bool>,
    },
    End {
        user_left: bool,
    },
}

#[derive(Debug, Serialize)]
pub struct ToolRun {
    pub tool: String,
    pub input: Value,
    pub output: Value,
    pub status: &'static str,
}

struct Builder<'a> {
    log: &'a [Record],
    catalog: &'a Catalog,
    privacy: &'a Privacy,
    turns: Vec<Turn>,
}

pub fn timeline(log: &[Record], catalog: &Catalog, privacy: &Privacy) -> Vec<Session> {
    let session = |log: &[Record]| {
        let mut builder = Builder { log, catalog, privacy, turns: Vec::new() };
        (0..log.len()).for_each(|index| builder.take(index));
        builder.turns.iter_mut().for_each(waterfall::draw);
        let metadata = match &log[0].event {
            Event::SessionStarted { metadata } => privacy.json(&metadata.clone().into()),
            _ => Value::Object(Default::default()),
        };
        let (seq, started_at, usage) = (log[0].seq, log[0].at, Consumption::of(log));
        Session { seq, started_at, metadata, ending: ending(log), usage, turns: builder.turns }
    };
    log.chunk_by(|_, next| !next.starts_session()).map(session).collect()
}

/// Of one session. `None` unless it is over.
pub fn ending(log: &[Record]) -> Option<Ending> {
    let has = |event: Event| log.iter().any(|record| record.event == event);
    let endings = [
        (Event::TransferEnded { connected: true }, Ending::Transferred),
        (Event::UserLeft, Ending::UserLeft),
        (Event::SessionEnded, Ending::Closed),
    ];
    endings.into_iter().find_map(|(event, ending)| has(event).then_some(ending))
}

impl What {
    pub fn tool_run(&self) -> Option<&ToolRun> {
        if let Self::Tool(run) | Self::SkillOp { run, .. } = self { Some(run) } else { None }
    }
}

impl Builder<'_> {
    fn take(&mut self, index: usize) {
        let (log, privacy) = (self.log, self.privacy);
        let Record { seq, at, event } = &log[index];
        if !event.follows_its_turn() && self.turns.last().is_none_or(|turn| turn.ended_at.is_some()) {
            self.turns.push(Turn { seq: *seq, started_at: *at, ..Turn::default() });
        }
        let follows = |marker: Event| index > 0 && log[index - 1].event == marker;
        let skill = |skill: &String, change, role| What::Skill { skill: skill.clone(), change, role };
        let what = match event {
            Event::User { text } => {
                What::User { text: privacy.utterance(*seq, text), keyed: follows(Event::Keyed) }
            }
            Event::Silence => What::Silence,
            Event::Bot { message, purpose } => What::Bot {
                id: message.id,
                text: privacy.text(&message.text),
                heard: None,
                response: message.response.clone(),
                is_filler: *purpose == Purpose::Filler,
                by_operator: follows(Event::Announced),
                buttons: Vec::from_iter(message.buttons.iter().map(|button| Button {
                    title: privacy.text(&button.title),
                    payload: privacy.text(&button.payload),
                })),
            },
            Event::ModelCalled { usage, ask } => return self.add_model(&log[index], *usage, ask, None),
            Event::ModelStopped { reason, ask } => {
                return self.add_model(&log[index], Usage::default(), ask, Some(privacy.text(reason)));
            }
            Event::CallAnswered { call, result } => What::Call {
                tool: call.name.clone(),
                input: privacy.json(&call.arguments),
                output: privacy.json(result),
            },
            Event::ToolStarted { call, .. } => {
                let (tool, input) = (call.name.clone(), privacy.json(&call.arguments));
                let run = ToolRun { tool, input, output: Value::Null, status: "running" };
                match self.catalog.operations.get(&call.name) {
                    Some(operation) => What::SkillOp {
                        operation: operation.id.clone(),
                        operation_kind: operation.kind,
                        run: ToolRun { tool: operation.skill.clone(), ..run },
                    },
                    None => What::Tool(run),
                }
            }
            Event::MemorySet { key, value } => {
                What::Memory { key: key.to_string(), value: privacy.field(key.entry(), value) }
            }
            Event::SkillStarted { skill: id, role, .. } => skill(id, "started", Some(*role)),
            Event::SkillResumed { skill: id } => skill(id, "resumed", None),
            Event::SkillEnded { skill: id, cancelled } => {
                skill(id, if *cancelled { "cancelled" } else { "completed" }, None)
            }
            Event::StepReached { step } => What::Step { step: step.clone() },
            Event::ConfirmationResolved { confirmed } => What::Confirmation { confirmed: *confirmed },
            Event::TransferStarted { destination } => {
                What::Transfer { destination: destination.clone(), connected: None }
            }
            Event::SessionEnded => What::End { user_left: follows(Event::UserLeft) },
            _ => return self.amend(index).unwrap_or_default(),
        };
        self.add(Step { seq: *seq, at: *at, duration_ms: None, what });
    }

    fn add(&mut self, step: Step) {
        self.turns.last_mut().expect("its event opened one").steps.push(step);
    }

    fn add_model(&mut self, ended: &Record, usage: Usage, ask: &Option<Box<Ask>>, problem: Option<String>) {
        let at = ask.as_ref().map_or(ended.at, |ask| ask.at);
        let first_text_ms = ask.as_ref().and_then(|ask| Some(ask.first_text_at? - at));
        let what = What::Model { usage, first_text_ms, has_prompt: ask.is_some(), problem };
        self.add(Step { seq: ended.seq, at, duration_ms: Some(ended.at - at), what });
    }

    /// For events that complete an earlier step or turn.
    fn amend(&mut self, index: usize) -> Option<()> {
        let Record { at, event, .. } = &self.log[index];
        match event {
            Event::TurnEnded => self.turns.last_mut()?.ended_at = Some(*at),
            Event::Answered(timing) => self.turns.last_mut()?.voice = Some(*timing),
            _ => {}
        }
        let mut steps = self.turns.iter_mut().rev().flat_map(|turn| turn.steps.iter_mut().rev());
        match event {
            Event::Cut { message, heard: length } => {
                let step = steps.find(|step| matches!(step.what, What::Bot { id, .. } if id == *message))?;
                let said = &self.log[(step.seq - self.log[0].seq) as usize].event;
                if let (What::Bot { heard, .. }, Event::Bot { message, .. }) = (&mut step.what, said) {
                    *heard =
                        (*length < message.text.len()).then(|| self.privacy.start_of(&message.text, *length));
                }
            }
            Event::ToolFinished { outcome, .. } => {
                let step = steps.find(|step| step.what.tool_run().is_some())?;
                // An outcome that a later turn records says nothing of how long the tool ran.
                step.duration_ms = (!matches!(outcome, ToolOutcome::Unknown(_))).then_some(at - step.at);
                if let What::Tool(run) | What::SkillOp { run, .. } = &mut step.what {
                    (run.output, run.status) = (self.privacy.json(&outcome.as_result()), outcome.status());
                }
            }
            Event::TransferEnded { connected: result } => {
                *steps.find_map(|step| match &mut step.what {
                    What::Transfer { connected, .. } => Some(connected),
                    _ => None,
                })? = Some(*result);
            }
            _ => {}
        }
        Some(())
    }
}
