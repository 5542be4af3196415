//! The speed of text turns, Python tools and `check`. Run it with `make bench-text`.

use maestro_config::{Loaded, Project as Config};
use maestro_core::model::{ToolCall, Usage};
use maestro_core::orchestrator::{Command, Input, Job, Orchestrator};
use maestro_core::tools::{Invocation, Tools};
use maestro_core::{ConversationId, Medium, UserInput, event::ToolOutcome};
use maestro_tests::{Answer, Model, Project, script};
use serde_json::{Map, json};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Each turn does a whole task of examples/travel.
const QUESTION: &str = "Is flight TN105 on time today?";
const REPLIES: &str = r#"
    model: activate flight_status {"flight_number": "TN105"}
    model: get_status {"flight_number": "TN105"}
    model: It leaves 50 minutes late, and the desk closes at the usual time. | complete_skill"#;
const UNLIMITED: &str =
    "channels: {rest: {}}\nlimits: {messages_per_sender: 100000/s, requests_per_address: 100000/s}";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = Model::start().await;
    let project =
        Project::copy_of("examples/travel").with("integrations.yml", &model.integrations(UNLIMITED));
    let Loaded { project: config, mut diagnostics } = Config::load(project.path(), None);
    let config = Arc::new(config);
    let tools = Tools::start(&config, &mut diagnostics).await;
    assert!(!diagnostics.has_errors());
    let id = ConversationId { channel: "rest".into(), sender: "ann".into() };

    orchestrator(Orchestrator::new(config, tools.catalog().clone(), &id, Medium::Text, &[]));
    python_tool(&tools, &id).await;
    tools.shutdown().await;
    rest(&project, &model).await;
    check(&model).await;
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    println!("{what:<42} p50 {:>8.3} ms   p99 {:>8.3} ms   of {}", at(50), at(99), times.len());
}

fn orchestrator(mut orchestrator: Orchestrator) {
    let replies = script::answers(REPLIES);
    for turn in 1..=10_000 {
        if [10, 100, 1000, 10_000].contains(&turn) {
            let times = (0..2000).map(|_| timed_turn(&mut orchestrator.clone(), &replies));
            report(&format!("orchestrator, turn {turn}"), times.collect());
        }
        timed_turn(&mut orchestrator, &replies);
    }
}

/// The model and the tool answer at once.
fn timed_turn(orchestrator: &mut Orchestrator, replies: &[Answer]) -> Duration {
    let (mut replies, began) = (replies.iter(), Instant::now());
    orchestrator.handle(Input::Turn(UserInput::Text(QUESTION.into()).into()), 0);
    while let Some(job) =
        orchestrator.take_commands().into_iter().find(|command| matches!(command, Command::Start(_)))
    {
        let Command::Start(Job::CallModel { .. }) = job else {
            let result = json!({"status": "delayed", "planned": "18:40", "delay_minutes": 50});
            orchestrator.tool_writes("status", "delayed".into()).unwrap();
            orchestrator.handle(Input::ToolDone(ToolOutcome::Succeeded(result)), 0);
            continue;
        };
        let Some(Answer::Reply { text, calls }) = replies.next().cloned() else {
            panic!("one call too many")
        };
        let id = format!("call_{}", orchestrator.state().next_seq);
        let calls = calls.into_iter().map(|(name, arguments)| ToolCall {
            id: id.clone(),
            name,
            arguments,
            extra: Map::new(),
        });
        orchestrator.handle(Input::ModelText(text), 0);
        orchestrator.handle(Input::ModelDone { calls: calls.collect(), usage: Usage::default() }, 0);
    }
    assert_eq!(replies.len(), 0);
    began.elapsed()
}

async fn python_tool(tools: &Tools, id: &ConversationId) {
    let mut times = Vec::new();
    for _ in 0..2100 {
        let arguments = Map::from_iter([("destination".into(), "Lisbon".into())]);
        let call = Invocation { skill: "search_flights".into(), tool: "list_flights".into(), arguments };
        let ((context, _requests), began) = (tokio::sync::mpsc::channel(1), Instant::now());
        assert!(matches!(tools.run(id, call, context).await, ToolOutcome::Succeeded(_)));
        times.push(began.elapsed());
    }
    report("warm Python tool call", times.split_off(100));
}

async fn rest(project: &Project, model: &Model) {
    let daemon = project.run().await;
    let turn = async |sender: &str| {
        model.will(script::answers(REPLIES));
        let began = Instant::now();
        let said = daemon.say(sender, QUESTION).await;
        let took = began.elapsed();
        assert!(said.contains("50 minutes late") && model.take_requests().len() == 3);
        took
    };
    let (mut early, mut long) = (Vec::new(), Vec::new());
    for sender in 0..40 {
        for number in 1..=12 {
            let took = turn(&sender.to_string()).await;
            early.extend((number >= 8).then_some(took));
        }
    }
    for _ in 0..1100 {
        long.push(turn("long").await);
    }
    report("REST, turns 8 to 12", early);
    report("REST, turns 101 to 300", long[100..300].to_vec());
    report("REST, turns 901 to 1100", long.split_off(900));
}

/// Each skill has prose, a scoped paragraph, a block, memory and responses.
async fn check(model: &Model) {
    let mut project = Project::small(&model.integrations(UNLIMITED));
    for number in 1..500 {
        let skill = format!(
            "---\nname: Task {number}\ndescription: Take an order of kind {number}.\n\
             utter: [utter_notice_{number}: {{on: activate}}]\n---\nGreet the user, then go through @block.order.\n\n\
             if: session.task_{number}.size == \"large\"\nSay that it takes a day longer.\n\n\
             :::ordered_block id=order\nsteps:\n  - {{id: size, collect: size}}\n  - {{id: count, collect: count}}\n  \
             - {{id: done, action: utter_done_{number}}}\n:::\n"
        );
        let memory = "schema:\n  public:\n    size: {type: categorical, enum_values: [small, large]}\n    count: {type: int}\n";
        let responses = format!(
            "responses:\n  utter_notice_{number}: [Orders are final.]\n  utter_done_{number}: ['{{count}} of size {{size}}.']\n"
        );
        for (file, text) in [("skill.md", &*skill), ("memory.yml", memory), ("responses.yml", &responses)] {
            project = project.with(&format!("skills/task_{number}/{file}"), text);
        }
    }
    let mut times = Vec::new();
    for _ in 0..10 {
        let began = Instant::now();
        assert!(project.maestro(&["check"], "").await.succeeded().contains("0 errors, 0 warnings"));
        times.push(began.elapsed());
    }
    report("maestro check, 500 skills", times);
}
