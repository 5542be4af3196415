//! Runs a project's tests, each in a conversation, a store and Python workers of its own.

mod assertions;
pub mod report;
mod roles;

use crate::startup::Source;
use anyhow::{Context, Result, ensure};
use maestro_config::{Case, Exchange, Expectation, Loaded, Suite, UserPart};
use maestro_core::event::{Event, Record};
use maestro_core::store::Store;
use maestro_core::tools::Tools;
use maestro_core::{Agent, ConversationId, EmbeddingCache, Medium, Reply, Turn, UserInput};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A simulated user who has not finished by then is going in circles.
const MAX_SIMULATED_TURNS: usize = 20;

pub struct Verdict {
    /// Empty if the case passed.
    pub failures: Vec<String>,
    pub transcript: String,
    pub took: Duration,
}

pub async fn run(source: &Source, suite: &Suite, case: &Case, embeddings: &EmbeddingCache) -> Verdict {
    let began = Instant::now();
    let mut log = Vec::new();
    let failures = async {
        let agent = start(source, case, embeddings).await?;
        let failures = Player { agent: &agent, suite, log: &mut log }.play(case).await;
        agent.shutdown().await;
        failures
    };
    let failures = failures.await.unwrap_or_else(|error| vec![format!("{error:#}")]);
    Verdict { failures, transcript: report::transcript(&log), took: began.elapsed() }
}

async fn start(source: &Source, case: &Case, embeddings: &EmbeddingCache) -> Result<Agent> {
    let Loaded { mut project, mut diagnostics } = source.load().await?;
    ensure!(!diagnostics.has_errors(), "the project changed while its tests ran");
    for (key, value) in &case.initial_values {
        project.memory.entry(key.clone()).and_modify(|entry| entry.initial_value = Some(value.clone()));
    }
    // One conversation stays on one worker, unless a hook has to get past a tool that blocks it.
    if project.hooks_file.is_none() {
        project.integrations.python_workers = 1;
    }
    let project = Arc::new(project);
    let tools = Tools::start(&project, &mut diagnostics).await;
    ensure!(!diagnostics.has_errors(), diagnostics.render(&project.root));
    Ok(Agent::start(project, tools, Store::in_memory().await?, embeddings.clone()).await?)
}

struct Player<'a> {
    agent: &'a Agent,
    suite: &'a Suite,
    log: &'a mut Vec<Record>,
}

impl Player<'_> {
    /// Stops at the first exchange that fails, since the later ones assume it.
    async fn play(mut self, case: &Case) -> Result<Vec<String>> {
        for exchange in &case.exchanges {
            let start = self.log.len();
            match &exchange.user {
                UserPart::Message(text) => drop(self.send(UserInput::Text(text.clone()), exchange).await?),
                UserPart::Simulated(part) => self.simulate(part, exchange).await?,
            }
            let failures = self.check(exchange, start).await?;
            if !failures.is_empty() {
                return Ok(failures);
            }
        }
        Ok(Vec::new())
    }

    /// Returns whether the session is still open.
    async fn send(&mut self, input: UserInput, exchange: &Exchange) -> Result<bool> {
        let id = ConversationId { channel: "test".into(), sender: "test".into() };
        let turn = Turn { input, metadata: exchange.metadata.clone() };
        let mut replies = self.agent.conversation(id.clone(), Medium::Text).submit(turn)?;
        while !matches!(replies.next().await.context("the turn could not be stored")?, Reply::Done(_)) {}
        let (seen, session) = (self.log.len() as u64, self.agent.session_log(&id).await?);
        let is_open = !session.iter().any(|record| record.event == Event::SessionEnded);
        self.log.extend(session.into_iter().filter(|record| record.seq >= seen));
        Ok(is_open)
    }

    async fn simulate(&mut self, part: &str, exchange: &Exchange) -> Result<()> {
        let model = roles::model(&self.suite.simulator, self.agent.project(), "simulation")?;
        let mut is_open = self.send(UserInput::SessionStart, exchange).await?;
        for turn in 0.. {
            ensure!(turn < MAX_SIMULATED_TURNS, "the simulated user had not finished after {turn} turns");
            let text = if is_open { roles::next_message(&model, part, self.log).await? } else { None };
            let Some(text) = text else { break };
            is_open = self.send(UserInput::Text(text), exchange).await?;
        }
        Ok(())
    }

    async fn check(&self, exchange: &Exchange, start: usize) -> Result<Vec<String>> {
        let mut failures = Vec::new();
        for assertion in &exchange.assertions {
            let events = &self.log[start..];
            let failure = match &assertion.expects {
                Expectation::Sequence(occurrences) => assertions::in_order(occurrences, events),
                Expectation::Never(occurrence) => assertions::never(occurrence, events),
                Expectation::Criterion(criterion) => {
                    let model = roles::model(&self.suite.judge, self.agent.project(), "evaluation")?;
                    roles::judge(&model, criterion, &report::transcript(self.log)).await?
                }
            };
            failures.extend(
                failure.map(|failure| {
                    format!("{}:{}: {failure}", assertion.at.file.display(), assertion.at.line)
                }),
            );
        }
        Ok(failures)
    }
}
