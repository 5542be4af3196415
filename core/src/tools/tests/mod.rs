//! Tools in real Python workers and on a real MCP server.

mod checks;
mod hooks;
mod mcp;
mod surface;
mod workers;

use super::*;
use crate::ConversationId;
use crate::event::ToolOutcome::{self, Crashed, Failed, Succeeded, Unknown};
use maestro_config::{Diagnostics, Project};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const IMPORTS: &str = "from __future__ import annotations; import asyncio, os, sys, time; \
    from rasa.calm_v2.tools.decorator import ToolContext, tool; from rasa.mantle.tools.result import ToolResult";
const INTEGRATIONS: &str = "llm: {provider: openai, model: m}\nchannels: {}\n";
const TOOLS: &str = "skills/shop/tools.py";

/// A project with the skill `shop`. Each Python file gets `IMPORTS` at the start of its first line.
fn project(files: &[(&str, &str)]) -> (TempDir, Arc<Project>) {
    let folder = tempfile::tempdir().unwrap();
    let defaults = [
        ("agent.yml", "agent: {id: test, persona: Helpful.}"),
        ("integrations.yml", INTEGRATIONS),
        ("skills/shop/skill.md", &skill("")),
    ];
    for (path, content) in defaults.iter().chain(files) {
        let imports = if path.ends_with(".py") { IMPORTS } else { "" };
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{imports}{content}")).unwrap();
    }
    let loaded = Project::load(folder.path(), None);
    assert!(!loaded.diagnostics.has_errors(), "{:#?}", loaded.diagnostics);
    (folder, Arc::new(loaded.project))
}

/// `front_matter` starts on line 4.
fn skill(front_matter: &str) -> String {
    format!("---\nname: Shop\ndescription: Sells things.\n{front_matter}\n---\nHelp the customer.\n")
}

fn conversation(sender: &str) -> ConversationId {
    ConversationId { channel: "rest".into(), sender: sender.into() }
}

struct Fixture {
    folder: TempDir,
    tools: Tools,
}

/// A tool call, with the conversation's end of its context.
struct Running {
    outcome: JoinHandle<ToolOutcome>,
    sent: mpsc::Receiver<String>,
}

impl Fixture {
    async fn start(files: &[(&str, &str)]) -> Self {
        let (folder, project) = project(files);
        let mut diagnostics = Diagnostics::default();
        let tools = Tools::start(&project, &mut diagnostics).await;
        assert!(!diagnostics.has_errors(), "{diagnostics:#?}");
        Self { folder, tools }
    }

    fn begin(&self, sender: &str, tool: &str, arguments: Value) -> Running {
        let ((context, requests), (said, sent)) = (mpsc::channel(1), mpsc::channel(16));
        let arguments = serde_json::from_value(arguments).unwrap();
        let invocation = Invocation { skill: "shop".into(), tool: tool.into(), arguments };
        let (tools, conversation) = (self.tools.clone(), conversation(sender));
        tokio::spawn(answer(requests, said));
        Running {
            outcome: tokio::spawn(async move { tools.run(&conversation, invocation, context).await }),
            sent,
        }
    }

    async fn run(&self, sender: &str, tool: &str, arguments: Value) -> ToolOutcome {
        self.begin(sender, tool, arguments).outcome.await.unwrap()
    }

    async fn value(&self, sender: &str, tool: &str) -> Value {
        match self.run(sender, tool, json!({})).await {
            Succeeded(value) => value,
            other => panic!("{other:?}"),
        }
    }
}

async fn answer(mut requests: mpsc::Receiver<ContextRequest>, said: mpsc::Sender<String>) {
    let mut memory = HashMap::new();
    while let Some(request) = requests.recv().await {
        match request {
            ContextRequest::Get { name, answer } => {
                _ = answer.send(memory.get(&name).cloned().unwrap_or_default())
            }
            ContextRequest::Set { name, answer, .. } if name == "locked" => {
                _ = answer.send(Err("refused".into()))
            }
            ContextRequest::Set { name, value, answer } => {
                memory.insert(name, value);
                _ = answer.send(Ok(()));
            }
            ContextRequest::Send { text } => _ = said.send(text).await,
            ContextRequest::Transfer { answer, .. } => _ = answer.send(Ok(())),
            ContextRequest::IsCancelled { answer } => _ = answer.send(false),
            ContextRequest::Events { answer } => _ = answer.send(log()),
        }
    }
}

fn log() -> Vec<Record> {
    let message = crate::BotMessage {
        id: serde_json::from_value(json!(1)).unwrap(),
        text: "Shall I pay?".into(),
        buttons: Vec::new(),
        response: None,
        interruptible: true,
        fixed: false,
    };
    let log = json!([
        {"seq": 0, "at": 1500, "event": "bot", "message": message, "purpose": "question"},
        {"seq": 1, "at": 1500, "event": "cut", "message": message.id, "heard": 5},
        {"seq": 2, "at": 1500, "event": "user", "text": "yes"},
        {"seq": 3, "at": 1500, "event": "memory_set", "key": "shop.agreed", "value": true},
    ]);
    serde_json::from_value(log).unwrap()
}

/// One line for each diagnostic.
fn report(diagnostics: &Diagnostics) -> Vec<String> {
    let line = |found: &maestro_config::Diagnostic| {
        let (file, line) = (found.at.file.display(), found.at.line);
        format!("{:?} {} {file}:{line} {} | {}", found.severity, found.code, found.message, found.fix)
    };
    diagnostics.iter().map(line).collect()
}

/// Each expected finding is given as fragments of its line, separated by `..`.
#[track_caller]
fn assert_findings(found: &[String], expected: &[&str]) {
    for expected in expected {
        let matches = |line: &String| expected.split("..").all(|fragment| line.contains(fragment));
        assert!(found.iter().any(matches), "{expected} is not in {found:#?}");
    }
    assert_eq!(found.len(), expected.len(), "{found:#?}");
}
