//! Plays the driver's part, and notes all that happens.

use crate::builtin::Decision;
use crate::event::{Record, ToolOutcome};
use crate::model::{ModelRequest, ToolCall, ToolSpec, Usage};
use crate::orchestrator::{Command, Input, Job, Orchestrator, Time};
use crate::references::Passage;
use crate::tools::{Catalog, Invocation, Tool};
use crate::{BotMessage, ConversationId, Medium, Reply, Turn, UserInput};
use maestro_config::Project;
use serde_json::{Map, Value, json};
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Each argument's name and type.
type Arguments = &'static [(&'static str, &'static str)];

/// Each tool's skill, name and arguments.
pub const TOOLS: [(&str, &str, Arguments); 8] = [
    ("pay", "send_money", &[("payee", "string"), ("amount", "number")]),
    ("pay", "list_payees", &[]),
    ("pay", "load_fees", &[]),
    ("pay", "run_after_setting_amount", &[]),
    ("identify", "check_code", &[("code", "string")]),
    ("order", "get_price", &[("size", "string")]),
    ("order", "place_order", &[("size", "string")]),
    ("survey", "file_survey", &[]),
];
pub const PRIVATE_TOKEN: &str = "PRIVATE-TOKEN";
pub const TAX_ID: &str = "PII-TAX-ID";

pub fn shop() -> Project {
    let loaded =
        Project::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/orchestrator/tests/shop"), None);
    assert!(!loaded.diagnostics.has_errors(), "{}", loaded.diagnostics.render(&loaded.project.root));
    loaded.project
}

pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    for (skill, name, arguments) in TOOLS {
        let properties: Map<_, _> =
            arguments.iter().map(|(name, kind)| (name.to_string(), json!({"type": kind}))).collect();
        let parameters = json!({"type": "object", "properties": properties});
        let spec = Arc::new(ToolSpec { name: name.into(), description: format!("Does {name}."), parameters });
        catalog
            .skills
            .entry(skill.into())
            .or_default()
            .insert(name.into(), Tool { spec, timeout: Duration::from_secs(10) });
    }
    catalog
}

#[derive(Debug, Clone)]
pub enum Happening {
    Turn(UserInput),
    Interrupt,
    Record(Record),
    Request(ModelRequest),
    /// With what the tool got when it asked for another skill's private entry.
    Run(Invocation, Value),
    Reply(Reply),
}

#[derive(Debug, Clone, Default)]
pub struct Says {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

pub fn text(text: &str) -> Says {
    Says { text: text.into(), calls: Vec::new() }
}

pub fn call(name: &str, arguments: Value) -> Says {
    Says::default().and(name, arguments)
}

pub fn activate(target: &str) -> Says {
    call("activate", json!({"target_id": target}))
}

impl Says {
    pub fn and(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push(ToolCall { id: "call_1".into(), name: name.into(), arguments, extra: Map::new() });
        self
    }
}

pub struct Harness {
    pub orchestrator: Orchestrator,
    pub trace: Vec<Happening>,
    pub now: Time,
    /// The next run of this tool ends so.
    pub sabotage: Option<(&'static str, ToolOutcome)>,
    pub job: Option<Job>,
    medium: Medium,
}

impl Harness {
    pub fn new(medium: Medium) -> Self {
        Self::with(Arc::new(shop()), Arc::new(catalog()), medium)
    }

    pub fn with(project: Arc<Project>, catalog: Arc<Catalog>, medium: Medium) -> Self {
        let orchestrator = Orchestrator::new(project, catalog, &Self::id(), medium, &[]);
        Self { orchestrator, trace: Vec::new(), now: 1_800_000_000_000, sabotage: None, job: None, medium }
    }

    fn id() -> ConversationId {
        ConversationId { channel: "test".into(), sender: "ann".into() }
    }

    pub fn log(&self) -> Vec<Record> {
        self.trace
            .iter()
            .filter_map(|it| if let Happening::Record(record) = it { Some(record.clone()) } else { None })
            .collect()
    }

    /// What a restart would give: the log, through its stored form, and nothing else.
    pub fn replayed(&self) -> Orchestrator {
        let log: Vec<Record> = serde_json::from_str(&serde_json::to_string(&self.log()).unwrap()).unwrap();
        let Orchestrator { project, catalog, .. } = &self.orchestrator;
        Orchestrator::new(project.clone(), catalog.clone(), &Self::id(), self.medium, &log)
    }

    pub fn restart(&mut self) {
        (self.orchestrator, self.job) = (self.replayed(), None);
    }

    pub fn input(&mut self, input: Input) {
        match &input {
            Input::Turn(turn) => self.trace.push(Happening::Turn(turn.input.clone())),
            Input::Interrupt => self.trace.push(Happening::Interrupt),
            Input::Cut { .. } | Input::Commit | Input::Timeout | Input::ModelText(_) | Input::ToolSaid(_) => {
            }
            _ => self.job = None,
        }
        self.orchestrator.handle(input, self.now);
        for command in self.orchestrator.take_commands() {
            match command {
                Command::Record(record) => self.trace.push(Happening::Record(record)),
                Command::Reply(reply) => self.trace.push(Happening::Reply(reply)),
                Command::CancelJob => self.job = None,
                Command::Observe(_) => {}
                Command::Start(job) => {
                    self.trace.extend(match &job {
                        Job::CallModel { request, .. } => Some(Happening::Request(request.clone())),
                        Job::RunTool(run) => {
                            Some(Happening::Run(run.clone(), self.orchestrator.tool_reads("identify.token")))
                        }
                        _ => None,
                    });
                    self.job = Some(job);
                }
            }
        }
    }

    pub fn model_says(&mut self, Says { text, calls }: Says) {
        text.split_inclusive(' ').for_each(|piece| self.input(Input::ModelText(piece.into())));
        self.input(Input::ModelDone { calls, usage: Usage::default() });
    }

    /// Does the job under way. Models are the caller's to play.
    pub fn do_job(&mut self) {
        let input = match self.job.clone().expect("a job is under way") {
            Job::RunTool(invocation) => Input::ToolDone(self.run(&invocation)),
            Job::Search(_) => {
                Input::Found(Ok(vec![Passage { text: "We open at nine.".into(), ..Passage::default() }]))
            }
            Job::Understand(_) => Input::Understood(Decision::Unsure),
            Job::Rephrase(_) => Input::Rephrased(Some("Your money is on its way back.".into())),
            Job::Modify(payload) => Input::Modified(Ok(payload)),
            Job::CallModel { request, .. } => panic!("the model was not expected to be asked:\n{request:#?}"),
        };
        self.input(input);
    }

    fn run(&mut self, Invocation { tool, arguments, .. }: &Invocation) -> ToolOutcome {
        if let Some((_, outcome)) = self.sabotage.take_if(|(target, _)| target == tool) {
            return outcome;
        }
        let writes = match tool.as_str() {
            "check_code" if arguments.get("code") == Some(&json!("1234")) => {
                json!({"verified": true, "customer": "Ann Lee", "token": PRIVATE_TOKEN, "tax_id": TAX_ID})
            }
            "send_money" => json!({"receipt": "R7"}),
            "get_price" => {
                json!({"price": if arguments.get("size") == Some(&json!("large")) { 9 } else { 4 }})
            }
            "run_after_setting_amount" if self.orchestrator.tool_reads("amount").as_f64() > Some(5000.0) => {
                return ToolOutcome::Failed(json!({"error": "Over the limit."}));
            }
            _ => json!({}),
        };
        for (name, value) in writes.as_object().unwrap() {
            self.orchestrator.tool_writes(name, value.clone()).unwrap();
        }
        ToolOutcome::Succeeded(json!({"done": tool}))
    }

    /// Runs a turn in which the model is asked exactly once for each of `script`. Gives the messages.
    #[track_caller]
    pub fn turn(&mut self, turn: impl Into<Turn>, script: impl IntoIterator<Item = Says>) -> Vec<String> {
        let start = self.trace.len();
        self.input(Input::Turn(turn.into()));
        self.finish(script);
        self.messages_since(start).map(|message| message.text.clone()).collect()
    }

    #[track_caller]
    pub fn finish(&mut self, script: impl IntoIterator<Item = Says>) {
        let mut script: VecDeque<_> = script.into_iter().collect();
        while let Some(job) = &self.job {
            match script.pop_front_if(|_| matches!(job, Job::CallModel { .. })) {
                Some(says) => self.model_says(says),
                None => self.do_job(),
            }
        }
        assert!(script.is_empty(), "the model was not asked for {script:?}");
        assert!(matches!(self.trace.last(), Some(Happening::Reply(Reply::Done(_)))));
    }

    #[track_caller]
    pub fn user(&mut self, text: &str, script: impl IntoIterator<Item = Says>) -> Vec<String> {
        self.turn(UserInput::Text(text.into()), script)
    }

    pub fn messages_since(&self, start: usize) -> impl DoubleEndedIterator<Item = &BotMessage> {
        self.trace[start..].iter().filter_map(|it| {
            if let Happening::Reply(Reply::Message(message)) = it { Some(message) } else { None }
        })
    }

    pub fn last_request(&self) -> &ModelRequest {
        self.trace
            .iter()
            .rev()
            .find_map(|it| if let Happening::Request(request) = it { Some(request) } else { None })
            .unwrap()
    }

    /// The arguments of each run of `tool`.
    pub fn runs(&self, tool: &str) -> Vec<Value> {
        let runs =
            self.trace.iter().filter_map(|it| if let Happening::Run(run, _) = it { Some(run) } else { None });
        runs.filter(|run| run.tool == tool).map(|run| run.arguments.clone().into()).collect()
    }

    /// Up to the question "Pay 20 to Bo?".
    pub fn reach_payment_question(&mut self) {
        let start = call("activate", json!({"target_id": "pay", "fields": {"payee": "Bo", "amount": "20"}}));
        assert_eq!(
            self.user("Pay Bo 20", [start, activate("identify")]),
            ["This is recorded.", "What is your code?"]
        );
        assert_eq!(self.user("1234", [call("send_money", json!({}))]), ["Pay 20 to Bo?"]);
    }

    /// Up to the question "Order a small one?".
    pub fn reach_order_question(&mut self) {
        assert_eq!(self.user("/order", []), ["Which size?"]);
        assert_eq!(self.user("the small one", []), ["It costs 4. Do you agree?"]);
        assert_eq!(self.user("Yes please", []), ["Order a small one?"]);
    }
}
