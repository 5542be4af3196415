//! One model or speech engine, as every conversation of the process sees it.

use crate::limits::Limits;
use crate::{Failure, Kind, Permit};
use maestro_config::ProviderLimits;
use parking_lot::Mutex;
use serde::Serialize;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::Instant;

/// Outages in a row, after which everybody passes the provider over.
const SKIP_AFTER: u32 = 3;
/// How often one request is let through to a skipped provider.
const PROBE_EVERY: Duration = Duration::from_secs(10);
const MAX_REASON_CHARS: usize = 500;

/// Health and limits outlive a reload, and hold across the channels that name the same provider.
static IN_USE: Mutex<Vec<Weak<Provider>>> = Mutex::new(Vec::new());

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Asr,
    Tts,
    Model,
}

/// Entries that agree in all of this are one provider.
#[derive(PartialEq)]
pub struct Identity {
    pub kind: Service,
    pub name: String,
    pub address: String,
    pub key: Option<String>,
    pub limits: ProviderLimits,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Health {
    pub kind: Service,
    /// An engine's name or a model's. A later namesake of the same kind gets `#2` and so on.
    pub name: String,
    /// False while it is skipped.
    pub is_up: bool,
    /// Of any kind, since the start.
    pub failures: u64,
    /// Without the key.
    pub last_reason: Option<String>,
}

pub struct Provider {
    identity: Identity,
    label: String,
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outages: u32,
    /// Set while it is skipped.
    probe_at: Option<Instant>,
    failures: u64,
    last_reason: Option<String>,
}

/// Of every provider that the process uses.
pub fn health() -> Vec<Health> {
    IN_USE.lock().iter().filter_map(Weak::upgrade).map(|provider| provider.health()).collect()
}

impl Provider {
    pub fn shared(identity: Identity) -> Arc<Self> {
        let mut in_use = IN_USE.lock();
        in_use.retain(|provider| provider.strong_count() > 0);
        let peers: Vec<_> =
            in_use.iter().filter_map(Weak::upgrade).filter(|it| it.identity.kind == identity.kind).collect();
        if let Some(same) = peers.iter().find(|peer| peer.identity == identity) {
            return same.clone();
        }
        let (mut label, mut number) = (identity.name.clone(), 1);
        while peers.iter().any(|peer| peer.label == label) {
            number += 1;
            label = format!("{} #{number}", identity.name);
        }
        let limits = Limits::new(identity.limits);
        let provider = Arc::new(Self { identity, label, limits, state: Mutex::default() });
        in_use.push(Arc::downgrade(&provider));
        provider
    }

    /// Counts one request or stream against its limits.
    pub fn admit(&self) -> Result<Permit, Failure> {
        self.limits.admit()
    }

    /// Work that may be thrown away should then wait.
    pub fn is_near_limit(&self) -> bool {
        self.limits.is_near()
    }

    /// How long it may be silent, if the project says so.
    pub fn patience(&self) -> Option<Duration> {
        self.identity.limits.patience
    }

    pub fn health(&self) -> Health {
        let state = self.state.lock();
        Health {
            kind: self.identity.kind,
            name: self.label.clone(),
            is_up: state.probe_at.is_none(),
            failures: state.failures,
            last_reason: state.last_reason.clone(),
        }
    }

    pub fn succeeded(&self) {
        let mut state = self.state.lock();
        state.outages = 0;
        if state.probe_at.take().is_some() {
            tracing::info!("{self} is back");
        }
    }

    pub fn failed(&self, failure: &Failure) {
        let (reason, mut state) = (self.redact(&failure.reason), self.state.lock());
        tracing::warn!("{self} failed: {reason}");
        (state.failures, state.last_reason) = (state.failures + 1, Some(reason));
        // A refusal may concern one request alone, and costs the next caller no time.
        if matches!(failure.kind, Kind::Passing(_) | Kind::TimedOut) {
            state.outages = state.outages.saturating_add(1);
            if state.outages >= SKIP_AFTER && state.probe_at.replace(Instant::now() + PROBE_EVERY).is_none() {
                tracing::warn!("{self} is skipped, where another can serve, until it answers again");
            }
        }
    }

    /// The provider's words, on one short line that is safe to log.
    pub fn redact(&self, reason: &str) -> String {
        let key = self.identity.key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let reason = key.map_or_else(|| reason.to_owned(), |key| reason.replace(key, "[key]"));
        reason.trim().chars().take(MAX_REASON_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }

    pub fn is_up(&self) -> bool {
        self.state.lock().probe_at.is_none()
    }

    /// Whether it is up, or else the asker is to be its probe.
    pub(crate) fn may_try(&self) -> bool {
        let Some(probe_at) = &mut self.state.lock().probe_at else { return true };
        let is_due = *probe_at <= Instant::now();
        if is_due {
            *probe_at = Instant::now() + PROBE_EVERY;
        }
        is_due
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.identity.kind {
            Service::Asr => "recognizer",
            Service::Tts => "voice",
            Service::Model => "model",
        };
        write!(f, "{kind} {}", self.label)
    }
}
