//! Posts each session's transcript and outcome once it is over, until the receiver has taken it.
//! The headers are those of the Standard Webhooks specification.

use crate::open::{OpenError, credential};
use crate::secret;
use base64::prelude::*;
use maestro_config::{Project, Webhook};
use maestro_core::Agent;
use maestro_core::event::Event;
use maestro_core::inspect::{Ending, ending, transcript};
use maestro_core::model::http;
use maestro_core::store::{Due, StoreError};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

const POLL: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(10);
/// After a crash, a post that was under way is made again this much later.
const LEASE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const POSTS_AT_ONCE: usize = 8;

pub struct EndWebhook {
    agent: Agent,
    client: reqwest::Client,
    url: url::Url,
    key: Vec<u8>,
}

impl EndWebhook {
    pub fn new(agent: Agent, settings: &Webhook) -> Result<Self, OpenError> {
        let env = &agent.project().env;
        let (url, client) = crate::open::service(&settings.url, env)?;
        let secret = credential(&settings.secret, env)?;
        let unfit = |_| OpenError::Setting {
            at: settings.secret.at.clone(),
            problem: "what follows `whsec_` must be base64",
        };
        let key = secret
            .strip_prefix("whsec_")
            .map(|key| BASE64_STANDARD.decode(key))
            .transpose()
            .map_err(unfit)?;
        Ok(Self { agent, client, url, key: key.unwrap_or(secret.into()) })
    }

    pub async fn serve(self) {
        let (webhook, places) = (Arc::new(self), Arc::new(Semaphore::new(POSTS_AT_ONCE)));
        while let Ok(place) = places.clone().acquire_owned().await {
            let due = webhook.agent.store().take_due_report(LEASE).await;
            let Some(due) = due.inspect_err(log).unwrap_or_default() else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            let webhook = webhook.clone();
            tokio::spawn(async move {
                _ = webhook.deliver(due).await.inspect_err(log);
                drop(place);
            });
        }
    }

    async fn deliver(&self, due: Due) -> Result<(), StoreError> {
        let Err(reason) = self.post(&due).await else {
            return self.agent.store().finish_report(due.id).await;
        };
        let pause = Duration::from_secs(2u64.saturating_pow(due.attempts - 1)).min(LONGEST_PAUSE);
        tracing::warn!(
            "the conversation_ended webhook was not taken, and is tried again in {pause:?}: {reason}"
        );
        self.agent.store().retry_report(due.id, pause).await
    }

    async fn post(&self, due: &Due) -> Result<(), String> {
        let first = due.log.first().map(|record| (record.seq, record.at));
        let id = format!("msg_{}", secret::fingerprint(&format!("{:?} {first:?}", due.conversation)));
        let (body, timestamp) =
            (report(due, self.agent.project()).to_string(), jiff::Timestamp::now().as_second());
        let signature = secret::sign(&self.key, &[format!("{id}.{timestamp}.{body}").as_bytes()]);
        let request = (self.client.post(self.url.clone()).timeout(DEADLINE).body(body))
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        let status = request.send().await.map_err(http::describe)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }
}

fn log(error: &StoreError) {
    tracing::error!("the conversation_ended webhook cannot use the store: {error}");
}

fn report(due: &Due, project: &Project) -> Value {
    let events = || due.log.iter().map(|record| &record.event);
    let destination = events().rev().find_map(|event| match event {
        Event::TransferStarted { destination } => Some(destination),
        _ => None,
    });
    let ending = ending(&due.log);
    let destination = destination.filter(|_| ending == Some(Ending::Transferred));
    let outcome = ending.map_or(json!(if due.is_replaced { "restarted" } else { "expired" }), |it| json!(it));
    let authored = |skill: &String| project.skills.get(skill).is_none_or(|skill| !skill.bundled);
    let skills = events().filter_map(|event| match event {
        Event::SkillEnded { skill, cancelled } if authored(skill) => {
            Some(json!({"id": skill, "completed": !cancelled}))
        }
        _ => None,
    });
    let call = events().filter_map(|event| match event {
        Event::MemorySet { key, value } if key.namespace() == maestro_config::SYSTEM_NAMESPACE => {
            Some((key.entry(), value.clone()))
        }
        _ => None,
    });
    json!({
        "type": "conversation.ended",
        "channel": due.conversation.channel,
        "sender_id": due.conversation.sender,
        "started_at": due.log.first().map(|record| record.at),
        "ended_at": due.log.last().map(|record| record.at),
        "outcome": outcome,
        "transferred_to": destination,
        "call": Value::from_iter(call),
        "skills": Value::from_iter(skills),
        "transcript": transcript(&due.log, project),
    })
}
