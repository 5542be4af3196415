//! Catalog skills: typed operations in Python, whose secrets, limits and HTTP are the daemon's.

mod describe;
mod oauth;
mod secrets;

pub use secrets::{SecretSource, SkillSecrets};

use crate::transport::{Request, Transport};
use crate::vault::{Vault, redact_json, redact_reason};
use indexmap::IndexMap;
use maestro_config::{Manifest, Project};
use oauth::Pending;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// Calls that may wait for one skill.
const MAX_QUEUE: usize = 10_000;

/// Each skill's places, by its folder and their number. Calls that began before a reload go on beside later ones.
static PLACES: Mutex<Vec<(PathBuf, usize, Weak<Semaphore>)>> = Mutex::new(Vec::new());

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Operation {
    /// The catalog skill's name.
    #[serde(default)]
    pub skill: String,
    pub id: String,
    pub kind: OperationKind,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Tool,
    /// It calls a language model.
    Llm,
}

/// None of them holds a secret's value.
#[derive(Debug, thiserror::Error)]
pub enum OperationError {
    #[error("{0}")]
    NotFound(String),
    /// What is wrong with each field.
    #[error("invalid input: {}", Vec::from_iter(.0.iter().map(|(field, problem)| format!("{field}: {problem}"))).join("; "))]
    Invalid(IndexMap<String, String>),
    #[error("{0}")]
    MissingSecret(String),
    /// It was never started.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Failed(String),
    /// It may have had its effect.
    #[error("{0}")]
    Unknown(String),
}

/// How an operation ended in its worker.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    /// As JSON text.
    Output(String),
    Invalid(IndexMap<String, String>),
    Failed(String),
    Unknown(String),
}

/// What a running operation asks of the daemon.
#[derive(Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub(crate) enum Need {
    Secret { name: String },
    Oauth { name: String, refused: Option<String> },
    // Read later, so that an author's mistake in it is an error of the call and not of the worker.
    Http { request: Value },
}

pub struct Registry {
    pub skills: IndexMap<String, CatalogSkill>,
    vault: Arc<Vault>,
    transport: Transport,
}

pub struct CatalogSkill {
    pub secrets: SkillSecrets,
    /// By id.
    pub operations: IndexMap<String, Arc<Operation>>,
    pub timeout: Duration,
    running: Arc<Semaphore>,
    queue: Semaphore,
}

impl Operation {
    /// As skills, hooks and the event log spell it.
    pub fn name(&self) -> String {
        format!("{}.{}", self.skill, self.id)
    }
}

impl Registry {
    /// `operations` gives those that Python found in a skill's file.
    pub(crate) fn new<'a>(project: &Arc<Project>, operations: impl Fn(&Path) -> &'a [Operation]) -> Self {
        let vault = Arc::new(Vault::new(project));
        let skills = project.catalog.iter().map(|(name, manifest)| {
            let named = |found: &Operation| {
                (found.id.clone(), Arc::new(Operation { skill: name.clone(), ..found.clone() }))
            };
            let skill = CatalogSkill {
                secrets: SkillSecrets::new(project, manifest, &vault),
                operations: operations(&manifest.file).iter().map(named).collect(),
                timeout: manifest.timeout.unwrap_or(project.agent.tool_timeout),
                running: places(project, manifest),
                queue: Semaphore::new(MAX_QUEUE),
            };
            (name.clone(), skill)
        });
        Self { skills: skills.collect(), vault, transport: Transport::default() }
    }

    pub fn skill(&self, name: &str) -> Result<&CatalogSkill, OperationError> {
        find(&self.skills, name, "catalog skill")
    }

    /// Takes the provider's callback, with its `code` or its `error`. Returns the name of the skill that is connected.
    pub async fn finish_connect(&self, state: &str, code: Result<&str, &str>) -> Result<String, String> {
        let pending = Pending::take(&self.vault, state).await?;
        let code = code.map_err(|error| format!("the provider answered {error:?}"))?;
        let skill = self.skill(&pending.skill).map_err(|error| error.to_string())?;
        skill.secrets.finish_connect(&pending, code).await.map(|()| pending.skill)
    }

    pub(crate) async fn provide(
        &self,
        skill: &CatalogSkill,
        need: Need,
        deadline: Instant,
    ) -> Result<Value, String> {
        match need {
            Need::Secret { name } => skill.secrets.get(&name).await.map(Value::from),
            Need::Oauth { name, refused } => Ok(json!(skill.secrets.oauth(&name, refused.as_deref()).await?)),
            Need::Http { request } => {
                let request: Request = serde_json::from_value(request)
                    .map_err(|error| format!("HttpTransport was given a bad setting: {error}"))?;
                let answer = self.transport.send(&request, &skill.secrets, deadline).await;
                Ok(answer.map_or_else(|failure| json!(failure), |response| response.to_json()))
            }
        }
    }
}

impl CatalogSkill {
    pub fn operation(&self, id: &str) -> Result<&Arc<Operation>, OperationError> {
        find(&self.operations, id, "operation")
    }

    /// Waits, in order of arrival, for one of the skill's places.
    pub(crate) async fn admit(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, OperationError> {
        let manifest = &self.secrets.manifest;
        let busy = |why: &str| {
            let (name, places) = (&manifest.name, manifest.concurrency);
            OperationError::Busy(format!("it was not started: `{name}` runs {places} at a time, and {why}"))
        };
        let _waiting = self.queue.try_acquire().map_err(|_| busy("its queue is full"))?;
        let place = timeout_at(deadline, self.running.clone().acquire_owned()).await;
        place.ok().and_then(Result::ok).ok_or_else(|| busy("no place came free before the deadline"))
    }

    pub(crate) fn conclude(&self, report: Report) -> Result<Value, OperationError> {
        let is_missing = |reason: &str| {
            self.secrets
                .manifest
                .secrets
                .iter()
                .any(|secret| reason.starts_with(&format!("the secret `{}` is not set", secret.name)))
        };
        Err(match report {
            Report::Output(text) => match serde_json::from_str(&text) {
                Ok(mut output) => {
                    redact_json(&mut output);
                    return Ok(output);
                }
                Err(error) => {
                    OperationError::Unknown(format!("it ran, but its output cannot be read: {error}"))
                }
            },
            Report::Invalid(fields) => OperationError::Invalid(
                fields
                    .iter()
                    .map(|(field, problem)| (redact_reason(field), redact_reason(problem)))
                    .collect(),
            ),
            Report::Failed(reason) if is_missing(&reason) => {
                OperationError::MissingSecret(redact_reason(&reason))
            }
            Report::Failed(reason) => OperationError::Failed(redact_reason(&reason)),
            Report::Unknown(reason) => OperationError::Unknown(redact_reason(&reason)),
        })
    }
}

fn places(project: &Project, manifest: &Manifest) -> Arc<Semaphore> {
    let (folder, count) = (project.root.join(&manifest.folder), manifest.concurrency);
    let mut all = PLACES.lock();
    all.retain(|(.., places)| places.strong_count() > 0);
    let same = all.iter().find(|(at, number, _)| *at == folder && *number == count);
    same.and_then(|(.., places)| places.upgrade()).unwrap_or_else(|| {
        let places = Arc::new(Semaphore::new(count));
        all.push((folder, count, Arc::downgrade(&places)));
        places
    })
}

fn find<'a, T>(all: &'a IndexMap<String, T>, name: &str, noun: &str) -> Result<&'a T, OperationError> {
    all.get(name).ok_or_else(|| {
        let known = if all.is_empty() {
            "none".into()
        } else {
            Vec::from_iter(all.keys().map(String::as_str)).join(", ")
        };
        OperationError::NotFound(format!("no {noun} is named `{name}`; there are: {known}"))
    })
}
