//! Starts a project's tools and sends each call to where its tool lives.

use super::python::{Ending, Inventory, Job, Launcher, Pool, Process};
use super::resolve::{self, Resolved, Source};
use super::{Catalog, ContextRequest, HookError, HookPayload, HookPoint, Invocation, Tool};
use super::{checks, mcp, operations, outcome};
use crate::ConversationId;
use crate::catalog::{Operation, OperationError, Registry};
use crate::event::ToolOutcome;
use crate::model::ToolSpec;
use crate::vault::{redact, redact_json, redact_reason};
use maestro_config::{Diagnostics, Project};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

/// Long enough to move off a blocked worker and then call a moderation service.
const HOOK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FEEDBACK_CHARS: usize = 10_000;
const MAX_PENDING_OBSERVATIONS: u32 = 2048;
/// How long a shutdown waits for `on_*` hooks that are under way.
const OBSERVER_DRAIN: Duration = Duration::from_secs(2);
/// An operation keeps its own deadline, and gives a better reason than its conversation could.
const OPERATION_GRACE: Duration = Duration::from_secs(1);
pub const WORKER_LOST: &str = "its Python worker died";

/// Python workers and MCP clients.
#[derive(Clone)]
pub struct Tools(Arc<Inner>);

struct Inner {
    catalog: Arc<Catalog>,
    /// By skill and tool.
    routes: HashMap<(String, String), Route>,
    /// Absent in a project without Python.
    pool: Option<Pool>,
    observed: Vec<HookPoint>,
    observations: Arc<Semaphore>,
    registry: Registry,
    /// How many operations have been called outside any conversation.
    direct_calls: AtomicU64,
}

enum Route {
    Python(PathBuf),
    Mcp(Arc<mcp::Server>),
    Operation(Arc<Operation>),
}

impl Inner {
    fn new(registry: Registry, pool: Option<Pool>) -> Self {
        Self {
            catalog: Arc::default(),
            routes: HashMap::new(),
            pool,
            observed: Vec::new(),
            observations: Arc::new(Semaphore::new(MAX_PENDING_OBSERVATIONS as usize)),
            registry,
            direct_calls: AtomicU64::new(0),
        }
    }
}

impl Tools {
    /// Imports the project's Python and reports what is wrong with its tools. Needs no network or key.
    pub async fn check(project: &Arc<Project>, diagnostics: &mut Diagnostics) {
        let (_, inventory) = import(&Launcher::new(project), diagnostics).await;
        let listings = HashMap::new();
        let resolved = resolve::resolve(project, &inventory, &listings, diagnostics);
        checks::check(project, &resolved, diagnostics);
    }

    /// As `check`, but also lists the MCP servers' tools, and keeps the workers running. Use the result only
    /// if `diagnostics` then holds no error.
    pub async fn start(project: &Arc<Project>, diagnostics: &mut Diagnostics) -> Self {
        let launcher = Launcher::new(project);
        let (first, inventory) = import(&launcher, diagnostics).await;
        let (servers, listings) = mcp::connect_all(project, diagnostics).await;
        let resolved = resolve::resolve(project, &inventory, &listings, diagnostics);
        checks::check(project, &resolved, diagnostics);
        let registry = Registry::new(project, |file| inventory.operations(file));
        let (mut catalog, routes) = index(project, &resolved, &servers, &registry);
        catalog.modifying_hooks = inventory.modifiers;
        let pool = match first.filter(|_| !diagnostics.has_errors()) {
            Some(first) => Some(Pool::start(launcher, first, project.integrations.python_workers).await),
            None => None,
        };
        let (catalog, observed) = (Arc::new(catalog), inventory.observers);
        Self(Arc::new(Inner { catalog, routes, observed, ..Inner::new(registry, pool) }))
    }

    /// As `start`, but for [`Self::call_operation`] and [`Self::registry`] alone: one worker, and no MCP server.
    pub async fn start_catalog(project: &Arc<Project>, diagnostics: &mut Diagnostics) -> Self {
        let launcher = Launcher::for_catalog(project);
        let (first, inventory) = import(&launcher, diagnostics).await;
        let pool = match first.filter(|_| !diagnostics.has_errors()) {
            Some(first) => Some(Pool::start(launcher, first, 1).await),
            None => None,
        };
        Self(Arc::new(Inner::new(Registry::new(project, |file| inventory.operations(file)), pool)))
    }

    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// Runs a catalog skill's operation outside any conversation, within the skill's limits and deadline.
    pub async fn call_operation(
        &self,
        skill: &str,
        id: &str,
        input: &Map<String, Value>,
    ) -> Result<Value, OperationError> {
        // A sender of its own lets each call go to the worker with the least to do.
        let caller = ConversationId {
            channel: "api".into(),
            sender: self.0.direct_calls.fetch_add(1, Relaxed).to_string(),
        };
        let result =
            operations::run(&self.0.registry, self.0.pool.as_ref(), &caller, (skill, id), input).await;
        self.release(&caller);
        result
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.0.catalog
    }

    /// Runs a tool once. It has no deadline of its own: dropping the future cancels the tool. Every request
    /// is in `context` before the outcome is returned.
    pub async fn run(
        &self,
        conversation: &ConversationId,
        invocation: Invocation,
        context: mpsc::Sender<ContextRequest>,
    ) -> ToolOutcome {
        let Invocation { skill, tool: name, mut arguments } = invocation;
        if let Some(tool) = self.0.catalog.skills.get(&skill).and_then(|tools| tools.get(&name)) {
            arguments.retain(|argument, _| checks::takes(&tool.spec.parameters, argument));
        }
        match (self.0.routes.get(&(skill, name.clone())), &self.0.pool) {
            (Some(Route::Mcp(server)), _) => server.call(&name, arguments).await,
            (Some(Route::Operation(operation)), pool) => {
                let name = (&*operation.skill, &*operation.id);
                operations::as_outcome(
                    operations::run(&self.0.registry, pool.as_ref(), conversation, name, &arguments).await,
                )
            }
            (Some(Route::Python(file)), Some(pool)) => {
                let call = pool.submit(conversation, Job::Tool { file, name: &name, arguments: &arguments });
                match call.finish(Some(&context)).await {
                    Ending::Returned(value) => outcome::judge(value),
                    Ending::Raised(reason) | Ending::Retry(reason) | Ending::NotStarted(reason) => {
                        ToolOutcome::Crashed(redact_reason(&reason))
                    }
                    Ending::Lost => ToolOutcome::Unknown(WORKER_LOST.into()),
                }
            }
            _ => ToolOutcome::Crashed(format!("this skill has no tool named `{name}`")),
        }
    }

    /// Passes `payload` through the point's `modify_*` hooks, within a deadline. The result is of the same
    /// variant. Without such hooks it comes straight back.
    pub async fn modify(
        &self,
        conversation: &ConversationId,
        payload: HookPayload,
    ) -> Result<HookPayload, HookError> {
        let point = payload.point();
        if !self.0.catalog.modifying_hooks.contains(&point) {
            return Ok(payload);
        }
        let pool = self.0.pool.as_ref().ok_or_else(|| HookError::Failed("Python is not running".into()))?;
        let call = pool.submit(conversation, Job::Modify { point, fields: payload.fields() });
        match timeout(HOOK_TIMEOUT, call.finish(None)).await {
            Ok(Ending::Returned(mut fields)) => {
                // A hook may be what gives a tool its credential.
                if point != HookPoint::ToolCall {
                    redact_json(&mut fields);
                }
                payload.updated(fields).map_err(HookError::Failed)
            }
            Ok(Ending::Retry(feedback)) => {
                Err(HookError::Retry(redact(&feedback).chars().take(MAX_FEEDBACK_CHARS).collect()))
            }
            Ok(Ending::Raised(reason) | Ending::NotStarted(reason)) => {
                Err(HookError::Failed(redact_reason(&reason)))
            }
            Ok(Ending::Lost) => Err(HookError::Failed(WORKER_LOST.into())),
            Err(_) => Err(HookError::Failed(format!("it did not finish within {HOOK_TIMEOUT:?}"))),
        }
    }

    /// Whether the project has any `on_*` hook.
    pub fn has_observers(&self) -> bool {
        !self.0.observed.is_empty()
    }

    /// Hands `payload` to the point's `on_*` hooks, without waiting for them.
    pub fn observe(&self, conversation: &ConversationId, payload: HookPayload) {
        let point = payload.point();
        let Some(pool) = self.0.pool.as_ref().filter(|_| self.0.observed.contains(&point)) else { return };
        let Ok(permit) = self.0.observations.clone().try_acquire_owned() else {
            return tracing::warn!("the on_* hooks are too far behind, so one for {point:?} is skipped");
        };
        let call = pool.submit(conversation, Job::Observe { point, fields: payload.fields() });
        tokio::spawn(async move {
            if !matches!(timeout(HOOK_TIMEOUT, call.finish(None)).await, Ok(Ending::Returned(_))) {
                tracing::warn!("an on_* hook for {point:?} did not finish");
            }
            drop(permit);
        });
    }

    /// The conversation's session is over, so it need not stay on its worker.
    pub fn release(&self, conversation: &ConversationId) {
        if let Some(pool) = &self.0.pool {
            pool.release(conversation);
        }
    }

    pub async fn shutdown(&self) {
        if let Some(pool) = &self.0.pool {
            _ = timeout(OBSERVER_DRAIN, self.0.observations.acquire_many(MAX_PENDING_OBSERVATIONS)).await;
            pool.shutdown().await;
        }
    }
}

async fn import(launcher: &Launcher, diagnostics: &mut Diagnostics) -> (Option<Process>, Inventory) {
    if launcher.files.is_empty() {
        return Default::default();
    }
    match launcher.launch().await {
        Ok((process, inventory)) => {
            resolve::report_import_errors(launcher, &inventory, diagnostics);
            (Some(process), inventory)
        }
        Err(failure) => {
            resolve::report_start_failure(launcher, failure, diagnostics);
            Default::default()
        }
    }
}

fn index(
    project: &Project,
    resolved: &Resolved,
    servers: &HashMap<String, Arc<mcp::Server>>,
    registry: &Registry,
) -> (Catalog, HashMap<(String, String), Route>) {
    let (mut catalog, mut routes) = (Catalog::default(), HashMap::new());
    let operations = registry.skills.values().flat_map(|skill| skill.operations.values());
    catalog.operations = operations.map(|operation| (operation.name(), operation.clone())).collect();
    for owner in &resolved.skills {
        let tools = catalog.skills.entry(owner.skill.id.clone()).or_default();
        for (&name, source) in &owner.tools {
            let (spec, timeout, route) = match *source {
                Source::Python { file, tool } => {
                    let (description, parameters) = (tool.description.clone(), tool.parameters.clone());
                    (
                        ToolSpec { name: name.into(), description, parameters },
                        None,
                        Route::Python(file.into()),
                    )
                }
                Source::Mcp { server, spec: Some(spec) } => {
                    (spec.clone(), servers[server].tool_timeout, Route::Mcp(servers[server].clone()))
                }
                Source::Operation { manifest, operation } => {
                    let description =
                        format!("{} {}", manifest.description, operation.description).trim().into();
                    let spec = ToolSpec {
                        name: name.into(),
                        description,
                        parameters: operation.input_schema.clone(),
                    };
                    let timeout = registry.skills[&manifest.name].timeout + OPERATION_GRACE;
                    (spec, Some(timeout), Route::Operation(catalog.operations[name].clone()))
                }
                Source::Mcp { spec: None, .. } => continue,
            };
            let timeout = timeout.unwrap_or(project.agent.tool_timeout);
            tools.insert(name.into(), Tool { spec: Arc::new(spec), timeout });
            routes.insert((owner.skill.id.clone(), name.into()), route);
        }
    }
    (catalog, routes)
}
