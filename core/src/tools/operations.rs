//! Runs a catalog skill's operation on a worker, for a conversation or for an operator.

use super::python::{Ending, Job, Pool};
use super::runner::WORKER_LOST;
use crate::ConversationId;
use crate::catalog::{OperationError, Registry, Report};
use crate::event::ToolOutcome;
use serde_json::{Map, Value};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// Waits end this long before the call's deadline, so that the caller learns why, and whether anything was sent.
const TIME_TO_REPORT: Duration = Duration::from_millis(100);

pub async fn run(
    registry: &Registry,
    pool: Option<&Pool>,
    conversation: &ConversationId,
    (skill_name, id): (&str, &str),
    input: &Map<String, Value>,
) -> Result<Value, OperationError> {
    let skill = registry.skill(skill_name)?;
    skill.operation(id)?;
    let pool = pool.ok_or_else(|| OperationError::Failed("Python is not running".into()))?;
    let deadline = Instant::now() + skill.timeout;
    let waits_end = deadline - TIME_TO_REPORT.min(skill.timeout / 10);
    let place = skill.admit(waits_end).await?;
    let call = pool.submit(conversation, Job::Operation { skill: skill_name, operation: id, input });
    let ending = call.finish_operation(place, |need| registry.provide(skill, need, waits_end));
    skill.conclude(match timeout_at(deadline, ending).await {
        Ok(Ending::Returned(report)) => serde_json::from_value(report)
            .unwrap_or_else(|_| Report::Failed("it raised a malformed error".into())),
        Ok(Ending::Raised(reason) | Ending::Retry(reason) | Ending::NotStarted(reason)) => {
            Report::Failed(reason)
        }
        Ok(Ending::Lost) => Report::Unknown(WORKER_LOST.into()),
        Err(_) => Report::Unknown(format!("it did not finish within {:?}", skill.timeout)),
    })
}

pub fn as_outcome(result: Result<Value, OperationError>) -> ToolOutcome {
    match result {
        Ok(output) => super::outcome::judge(output),
        Err(OperationError::Unknown(reason)) => ToolOutcome::Unknown(reason),
        Err(error) => ToolOutcome::Crashed(error.to_string()),
    }
}
