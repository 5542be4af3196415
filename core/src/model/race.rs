//! One request's way through a group. A model that fails is replaced, and one that is silent is raced against
//! the next: whichever speaks first goes on.

use super::group::{no_model, pause_after};
use super::reply::Reply;
use super::seam::Seam;
use super::{ModelError, ModelEvent, ModelRequest, Models};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use maestro_providers::{Failure, Permit, Route};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// `builtin` cannot follow prose, so a model before it is waited for this many times longer.
const BEFORE_BUILTIN: u32 = 3;

struct Runner {
    reply: Reply,
    _permit: Permit,
}

type Step = Result<(Option<ModelEvent>, Runner), Failure>;

pub struct Race {
    models: Models,
    request: Arc<ModelRequest>,
    route: Route,
    /// Each gives its model's position and next event.
    steps: FuturesUnordered<BoxFuture<'static, (usize, Step)>>,
    running: Vec<usize>,
    /// Signs of life that are no event, such as reasoning or the pieces of a call.
    pulse: Arc<Notify>,
    /// The model whose text has been passed on.
    speaker: Option<usize>,
    seam: Seam,
    errors: BTreeMap<usize, String>,
    is_done: bool,
}

impl Race {
    pub fn new(models: Models, request: ModelRequest) -> Self {
        let mut race = Self {
            route: Route::new(models.lineup.clone()),
            models,
            request: Arc::new(request),
            steps: FuturesUnordered::new(),
            running: Vec::new(),
            pulse: Arc::default(),
            speaker: None,
            seam: Seam::default(),
            errors: BTreeMap::new(),
            is_done: false,
        };
        race.enter(Duration::ZERO);
        race
    }

    pub async fn next(&mut self) -> Result<Option<ModelEvent>, ModelError> {
        loop {
            if let Some(event) = self.seam.pop() {
                return Ok(Some(event));
            } else if self.running.is_empty() {
                return if self.is_done { Ok(None) } else { Err(self.error()) };
            }
            let (is_at_builtin, patience) = (self.is_at_builtin(), self.patience());
            tokio::select! {
                biased;
                Some((position, step)) = self.steps.next() => match step {
                    Ok((event, runner)) => self.lead(position, event, runner),
                    Err(failure) => self.drop_out(position, &failure),
                },
                () = self.pulse.notified() => {}
                () = sleep(patience), if is_at_builtin || self.route.has_spare() => {
                    if is_at_builtin {
                        self.outrun(self.route.position());
                    } else if self.route.advance() {
                        self.enter(Duration::ZERO);
                    }
                }
            }
        }
    }

    fn error(&self) -> ModelError {
        let errors: Vec<_> = self.errors.values().map(String::as_str).collect();
        if errors.is_empty() { no_model() } else { ModelError(errors.join("; ")) }
    }

    fn is_at_builtin(&self) -> bool {
        self.route.position() == self.models.endpoints.len()
    }

    fn patience(&self) -> Duration {
        let latest = self.running.last().and_then(|&at| self.models.lineup[at].patience());
        let patience = latest.unwrap_or(self.models.patience);
        match self.speaker {
            _ if self.is_at_builtin() => patience * BEFORE_BUILTIN,
            // Tokens follow each other much sooner than the first one comes.
            Some(_) if self.running.len() == 1 => patience / 2,
            _ => patience,
        }
    }

    /// Asks the model that the route has come to.
    fn enter(&mut self, pause: Duration) {
        let position = self.route.position();
        let Some(endpoint) = self.models.endpoints.get(position).cloned() else { return };
        let (provider, mut request, pulse) =
            (self.route.provider().clone(), self.request.clone(), self.pulse.clone());
        if let Some(instruction) = self.seam.instruction() {
            Arc::make_mut(&mut request).live_prompt += &instruction;
        }
        let first_step = async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            let (_permit, deadline) = (provider.admit()?, Instant::now() + endpoint.timeout);
            let mut reply = Reply::request(endpoint, &request, deadline).await?;
            reply.pulse = pulse;
            Runner { reply, _permit }.step().await
        };
        self.run(position, first_step);
    }

    fn run(&mut self, position: usize, step: impl Future<Output = Step> + Send + 'static) {
        self.running.push(position);
        self.steps.push(Box::pin(async move { (position, step.await) }));
    }

    fn lead(&mut self, position: usize, event: Option<ModelEvent>, runner: Runner) {
        self.outrun(position);
        // Those that it beat may yet be needed.
        if position != self.route.position() {
            self.route.return_to(position);
        }
        if self.speaker.replace(position) != Some(position) {
            self.seam.begin_again();
        }
        if let Some(ModelEvent::Text(_)) = event {
            self.run(position, runner.step());
        } else {
            self.is_done = true;
            self.route.succeeded();
        }
        event.into_iter().for_each(|event| self.seam.push(event));
    }

    /// Ends every request. Those that had a head start on the winner have stalled.
    fn outrun(&mut self, winner: usize) {
        self.steps.clear();
        for position in std::mem::take(&mut self.running).into_iter().filter(|&at| at < winner) {
            let stall = Failure::timed_out("it was silent until the next model took over");
            self.models.lineup[position].failed(&stall);
            self.note(position, &stall);
        }
    }

    fn drop_out(&mut self, position: usize, failure: &Failure) {
        self.running.retain(|&at| at != position);
        self.speaker.take_if(|speaker| *speaker == position);
        self.note(position, failure);
        if position != self.route.position() {
            self.models.lineup[position].failed(failure);
        } else if let Some(pause) = pause_after(&mut self.route, failure) {
            self.enter(pause);
        }
    }

    fn note(&mut self, position: usize, failure: &Failure) {
        self.errors.insert(position, self.models.endpoints[position].error(&failure.reason).0);
    }
}

impl Runner {
    async fn step(mut self) -> Step {
        Ok((self.reply.next().await?, self))
    }
}
