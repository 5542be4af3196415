//! What every channel shares. A reload makes a new hub, which inherits whatever must outlast it.

use crate::limits::Limiter;
use axum::http::Extensions;
use maestro_core::Agent;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Hub {
    /// The version that the channels were opened for. Calls keep it to their end.
    pub agent: Agent,
    pub limiter: Arc<Limiter>,
    /// Open sockets and calls, which outlive the requests that began them.
    pub sockets: TaskTracker,
    /// From then on, no new work is taken.
    pub stopping: CancellationToken,
    /// From then on, callers are told that their call must end.
    pub dismissing: CancellationToken,
    /// From then on, calls are ended without a word.
    pub hanging_up: CancellationToken,
    /// From then on, another hub has taken over, or the daemon is stopping.
    pub retired: CancellationToken,
    on_duty: CancellationToken,
    pub latest: Latest,
    kept: Arc<Mutex<Extensions>>,
    /// Those of this version's chat channels, which replace `admitting` once it is on duty.
    admissions: Mutex<Admissions>,
    admitting: Arc<Mutex<Admissions>>,
}

/// By a channel's name and the terms on which it admits clients: what closes their sockets.
type Admissions = HashMap<(&'static str, String), CancellationToken>;

/// The version that serves now. Text turns run by it, even on a socket that is older.
#[derive(Clone)]
pub struct Latest(Arc<Mutex<(Agent, Arc<Limiter>)>>);

impl Latest {
    pub fn agent(&self) -> Agent {
        self.0.lock().0.clone()
    }

    pub fn limiter(&self) -> Arc<Limiter> {
        self.0.lock().1.clone()
    }
}

impl Hub {
    pub fn new(agent: Agent) -> Self {
        let (sockets, dismissing, hanging_up, on_duty, kept, admissions, admitting) = Default::default();
        let (stopping, limiter) =
            (CancellationToken::new(), Arc::new(Limiter::new(&agent.project().integrations.limits)));
        let (latest, retired) =
            (Latest(Mutex::new((agent.clone(), limiter.clone())).into()), stopping.child_token());
        Self {
            agent,
            limiter,
            sockets,
            stopping,
            dismissing,
            hanging_up,
            retired,
            on_duty,
            latest,
            kept,
            admissions,
            admitting,
        }
    }

    pub fn successor(&self, agent: Agent) -> Self {
        Self {
            limiter: self.limiter.with(&agent.project().integrations.limits),
            agent,
            sockets: self.sockets.clone(),
            stopping: self.stopping.clone(),
            dismissing: self.dismissing.clone(),
            hanging_up: self.hanging_up.clone(),
            retired: self.stopping.child_token(),
            on_duty: CancellationToken::new(),
            latest: self.latest.clone(),
            kept: self.kept.clone(),
            admissions: Mutex::default(),
            admitting: self.admitting.clone(),
        }
    }

    /// Every channel has opened, so this version is the one that serves.
    pub fn go_on_duty(&self) {
        *self.latest.0.lock() = (self.agent.clone(), self.limiter.clone());
        let admissions = self.admissions.lock().clone();
        let earlier = std::mem::replace(&mut *self.admitting.lock(), admissions.clone());
        earlier.iter().filter(|(terms, _)| !admissions.contains_key(terms)).for_each(|(_, it)| it.cancel());
        self.on_duty.cancel();
    }

    /// Cancelled once a version serves that lacks this channel, or admits its clients on other `terms`.
    pub fn revocation(&self, channel: &'static str, terms: String) -> CancellationToken {
        let key = (channel, terms);
        let revoked = self.admitting.lock().get(&key).cloned().unwrap_or_default();
        self.admissions.lock().insert(key, revoked.clone());
        revoked
    }

    /// Runs `work` while this version serves, and not at all if its channels fail to open.
    pub fn spawn_on_duty(&self, work: impl Future<Output = ()> + Send + 'static) {
        let on_duty = self.on_duty.clone();
        tokio::spawn(self.retired.clone().run_until_cancelled_owned(async move {
            on_duty.cancelled().await;
            work.await;
        }));
    }

    /// The daemon's one value of this type.
    pub fn kept<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.kept.lock().get_or_insert_default::<Arc<T>>().clone()
    }
}
