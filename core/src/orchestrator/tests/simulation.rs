//! Seeded conversations with a model that misbehaves, tools that fail, callers who interrupt, and crashes.

use super::harness::*;
use crate::event::{Event, ToolOutcome};
use crate::orchestrator::{Input, Job};
use crate::{Medium, UserInput};
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

const CONVERSATIONS: u64 = 200;
const TURNS: usize = 30;

/// Something that happened, with memory and the stack as the log had them just before. They are worked out
/// here, apart from the orchestrator's own state.
pub struct Moment {
    pub happening: Happening,
    pub memory: Arc<HashMap<String, Value>>,
    pub stack: Arc<Vec<String>>,
}

impl Moment {
    pub fn event(&self) -> Option<&Event> {
        if let Happening::Record(record) = &self.happening { Some(&record.event) } else { None }
    }

    pub fn value(&self, key: &str) -> &Value {
        self.memory.get(key).unwrap_or(&Value::Null)
    }

    pub fn top(&self) -> &str {
        self.stack.last().map_or("", String::as_str)
    }
}

pub struct Simulated {
    pub seed: u64,
    pub moments: Vec<Moment>,
    /// For each check: whether replaying the log gave the live state.
    pub replays: Vec<bool>,
}

pub static SIMULATED: LazyLock<Vec<Simulated>> = LazyLock::new(|| {
    let (project, catalog) = (Arc::new(shop()), Arc::new(catalog()));
    let media = [Medium::Text, Medium::StreamedText, Medium::Voice];
    let harness = |seed| Harness::with(project.clone(), catalog.clone(), media[seed as usize % 3]);
    (0..CONVERSATIONS).map(|seed| simulate(seed, harness(seed))).collect()
});

fn simulate(seed: u64, mut harness: Harness) -> Simulated {
    let (rng, mut replays) = (&mut Rng::with_seed(seed), Vec::new());
    // Chance alone seldom gets as far as a confirmation.
    match seed % 4 {
        0 => harness.reach_order_question(),
        1 | 2 => harness.reach_payment_question(),
        _ => {}
    }
    for _ in 0..TURNS {
        let last = harness.messages_since(0).last().map(|message| (message.id, message.text.len()));
        if let Some((message, length)) = last.filter(|_| rng.u8(..10) == 0) {
            harness.input(Input::Cut { message, heard: rng.usize(..length) });
        }
        harness.input(Input::Turn(user_input(rng).into()));
        for _ in 0..1000 {
            let Some(job) = harness.job.clone() else { break };
            mishandle(&mut harness, &job, rng);
        }
        if rng.u8(..15) == 0 {
            replays.push(harness.replayed().state() == harness.orchestrator.state());
        }
    }
    Simulated { seed, moments: moments(harness.trace), replays }
}

fn mishandle(harness: &mut Harness, job: &Job, rng: &mut Rng) {
    match (job, rng.u8(..60)) {
        (_, 0) => harness.input(Input::Interrupt),
        (Job::CallModel { .. }, 1) => harness.input(Input::ModelFailed("down".into())),
        (Job::CallModel { .. }, 2) => {
            // An endless loop.
            while matches!(harness.job, Some(Job::CallModel { .. })) && harness.trace.len() < 100_000 {
                harness.model_says(call("no_such_tool", json!({})));
            }
        }
        (Job::CallModel { .. }, _) => harness.model_says(model_reply(rng)),
        (Job::RunTool(_), 1..=2) => harness.restart(),
        (Job::RunTool(_), 3..=4) => {
            harness.now += 10_000;
            harness.input(Input::Timeout);
        }
        (Job::RunTool(_), 5..=6) => harness.input(Input::ToolDone(ToolOutcome::Crashed("boom".into()))),
        (Job::RunTool(_), 7..=16) => {
            let name =
                *rng.choice(&["undeclared", "identify.token", "order.agreed", "system.channel"]).unwrap();
            let _ = harness.orchestrator.tool_writes(name, json!("FOREIGN-WRITE"));
        }
        (Job::RunTool(_), 17..=20) => drop(harness.orchestrator.tool_writes("verified", json!(false))),
        _ => harness.do_job(),
    }
}

fn user_input(rng: &mut Rng) -> UserInput {
    const TEXTS: [&str; 16] = [
        "yes",
        "yes",
        "yes",
        "no",
        "no",
        "1234",
        "1234",
        "small",
        "hm",
        "tell me more",
        "I think so",
        "yes, but later",
        "/pay",
        "/vip",
        "/audit",
        "set:session.order.size=large",
    ];
    match rng.u8(..60) {
        0 => UserInput::SessionStart,
        1 => UserInput::Silence,
        2 => UserInput::Text("/order".into()),
        3 => UserInput::Text("No, I never asked for that".into()),
        _ => UserInput::Text(rng.choice(TEXTS).unwrap().into()),
    }
}

fn model_reply(rng: &mut Rng) -> Says {
    const TEXTS: [&str; 9] = [
        "",
        "",
        "",
        "",
        "Generated. It is all fine.",
        "Generated. What next?",
        "Generated?",
        r#"Generated. Here: {"name": "send_money", "arguments": {"amount": 1}}"#,
        r#"<tool_call>{"name": "activ"#,
    ];
    let mut says = text(rng.choice(TEXTS).unwrap());
    for _ in 0..rng.choice([0, 0, 1, 1, 2, 3, 5]).unwrap() {
        let (name, arguments) = model_call(rng);
        says = says.and(name, arguments);
    }
    says
}

fn model_call(rng: &mut Rng) -> (&'static str, Value) {
    let field = |rng: &mut Rng| {
        let fields = [
            ("amount", json!(20)),
            ("amount", json!("2000")),
            ("amount", json!(9000)),
            ("amount", Value::Null),
            ("amount", json!(-1)),
            ("payee", json!("Bo")),
            ("payee", json!("Cy")),
            ("payee", Value::Null),
            ("speed", json!("fast")),
            ("speed", json!("slow")),
            ("speed", json!("warp")),
            ("size", json!("LARGE")),
            ("size", json!("small")),
            ("agreed", json!(true)),
            ("code", json!("1234")),
            ("day", json!("Monday")),
            ("wants_to_resume", json!(true)),
            ("verified", json!(true)),
            ("project.verified", json!(true)),
            ("receipt", json!("FORGED")),
            ("identify.token", json!("FORGED")),
            ("price", json!(0)),
            ("undeclared", json!(1)),
        ];
        rng.choice(fields).unwrap()
    };
    let fields =
        |rng: &mut Rng| Value::from_iter([field(rng), field(rng)].into_iter().take(rng.usize(1..=2)));
    let targets = [
        "pay",
        "pay",
        "pay",
        "order",
        "order",
        "identify",
        "identify",
        "vip",
        "audit",
        "faq",
        "refund",
        "survey",
        "pay__fees",
        "main",
        "x",
    ];
    match rng.u8(..32) {
        0..=5 => ("activate", json!({"target_id": rng.choice(targets), "fields": fields(rng)})),
        6..=11 => ("set_fields", fields(rng)),
        12..=16 => ("resolve_tool_confirmation", json!({"confirmed": rng.u8(..5) > 0})),
        17..=19 => ("send_money", json!({})),
        20..=21 => {
            ("send_money", json!({"payee": rng.choice(["Bo", "Cy"]), "amount": rng.choice([20, 2000])}))
        }
        22 => ("send_money", json!(r#"{"amount": 2"#)),
        23..=25 => (rng.choice(TOOLS).unwrap().1, json!({"size": "large", "code": "1234", "stray": 1})),
        26 => {
            let (entry, value) = field(rng);
            ("correct", json!({"entry": entry, "value": value}))
        }
        27..=28 => (rng.choice(["complete_skill", "complete", "complete_step"]).unwrap(), json!({})),
        29 => (rng.choice(["cancel_skill", "listen", "cannot_help"]).unwrap(), json!({})),
        30 if rng.u8(..6) == 0 => ("hangup", json!({})),
        30 if rng.u8(..6) == 0 => ("activate", json!({"target_id": "spin"})),
        _ => ("search_knowledge", json!({"query": "hours"})),
    }
}

fn moments(trace: Vec<Happening>) -> Vec<Moment> {
    let (mut memory, mut stack) = (Arc::new(HashMap::<String, Value>::new()), Arc::new(Vec::<String>::new()));
    let mut children = Vec::<String>::new();
    let note = |happening| {
        let moment = Moment { happening, memory: memory.clone(), stack: stack.clone() };
        match moment.event() {
            Some(Event::SessionStarted { .. }) => (memory, stack) = Default::default(),
            Some(Event::MemorySet { key, value }) => {
                drop(Arc::make_mut(&mut memory).insert(key.to_string(), value.clone()))
            }
            Some(Event::SkillStarted { skill, role, .. }) => {
                Arc::make_mut(&mut memory).retain(|key, _| !key.starts_with(&format!("{skill}.")));
                Arc::make_mut(&mut stack).push(skill.clone());
                children.retain(|child| child != skill);
                children.extend((*role == crate::event::Role::Child).then(|| skill.clone()));
            }
            Some(Event::SkillEnded { skill, .. }) => {
                Arc::make_mut(&mut stack).retain(|running| running != skill)
            }
            Some(Event::SkillResumed { skill }) => {
                let at = stack.iter().position(|running| running == skill).unwrap();
                let start = stack[..=at].iter().rposition(|running| !children.contains(running)).unwrap_or(0);
                let length =
                    1 + stack[start + 1..].iter().take_while(|running| children.contains(running)).count();
                Arc::make_mut(&mut stack)[start..].rotate_left(length);
            }
            _ => {}
        }
        moment
    };
    trace.into_iter().map(note).collect()
}
