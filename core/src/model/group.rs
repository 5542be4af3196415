//! Retries, and falling back from one model to the next.

use super::endpoint::Endpoint;
use super::failure::{Failure, Kind};
use super::reply::Reply;
use super::{ModelError, ModelEvent, ModelRequest, ToolCall, Usage, embeddings};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use maestro_config::{Env, MissingVariable, ModelSettings};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// The pause before each retry. The first is short because its usual cause is a connection closed while idle.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
/// Somebody is waiting, so a longer `Retry-After` counts as a refusal.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(2);
/// How long a model that timed out goes to the back of its group.
const DEMOTION: Duration = Duration::from_secs(30);

/// A group of remote models, tried in order.
#[derive(Clone)]
pub struct Models {
    members: Arc<[Member]>,
}

struct Member {
    endpoint: Arc<Endpoint>,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Models {
    /// `group` holds no `builtin` entry. Makes no request.
    pub fn new(group: &[ModelSettings], env: &Env) -> Result<Self, MissingVariable> {
        let member = |settings| {
            Ok(Member { endpoint: Arc::new(Endpoint::new(settings, env)?), timed_out_at: Mutex::default() })
        };
        Ok(Self { members: group.iter().map(member).collect::<Result<_, _>>()? })
    }

    /// Ends with `Done` or an error, within the models' timeouts. Dropping it cancels the request.
    pub fn reply(&self, request: ModelRequest) -> BoxStream<'static, Result<ModelEvent, ModelError>> {
        let members = self.members.clone();
        let opened = async move {
            // Once the first event is out the user may have heard it, so only that much is ever retried.
            let (first, reply) = first_success(members.iter().collect(), |endpoint, deadline| {
                let request = &request;
                async move {
                    let mut reply = Reply::request(endpoint, request, deadline).await?;
                    Ok((reply.next().await?, reply))
                }
            })
            .await?;
            let rest = stream::try_unfold(reply, |mut reply| async move {
                let event = reply.next().await.map_err(|failure| reply.endpoint.error(&failure.reason))?;
                Ok(event.map(|event| (event, reply)))
            });
            Ok(stream::iter(first.map(Ok)).chain(rest))
        };
        stream::once(opened).try_flatten().boxed()
    }

    /// As `reply`, for when nothing is streamed.
    pub async fn whole_reply(
        &self,
        request: ModelRequest,
    ) -> Result<(String, Vec<ToolCall>, Usage), ModelError> {
        let (mut events, mut text) = (self.reply(request), String::new());
        loop {
            match events.try_next().await?.ok_or_else(|| ModelError("the reply broke off".into()))? {
                ModelEvent::Text(piece) => text += &piece,
                ModelEvent::Done { calls, usage } => return Ok((text, calls, usage)),
            }
        }
    }

    /// One vector for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        // Vectors of different models cannot be compared, so only other routes to the first one stand in.
        let model = self.members.first().map(|first| &first.endpoint.model);
        let members: Vec<_> =
            self.members.iter().filter(|member| Some(&member.endpoint.model) == model).collect();
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(embeddings::BATCH) {
            let embed = |endpoint, _| embeddings::request(endpoint, batch);
            vectors.extend(first_success(members.clone(), embed).await?);
        }
        Ok(vectors)
    }
}

async fn first_success<T, Attempt: Future<Output = Result<T, Failure>>>(
    mut members: Vec<&Member>,
    attempt: impl Fn(Arc<Endpoint>, Instant) -> Attempt,
) -> Result<T, ModelError> {
    members.sort_by_cached_key(|member| member.timed_out_at().is_some_and(|at| at.elapsed() < DEMOTION));
    let mut errors = Vec::new();
    for (position, member) in members.iter().enumerate() {
        let is_last = position + 1 == members.len();
        let pauses = if is_last { &RETRY_PAUSES[..] } else { &RETRY_PAUSES[..1] };
        let failure = match with_retries(&member.endpoint, pauses, &attempt).await {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        if failure.kind == Kind::TimedOut {
            *member.timed_out_at() = Some(Instant::now());
        }
        let error = member.endpoint.error(&failure.reason);
        if !is_last {
            tracing::warn!("{error}; trying the next model");
        }
        errors.push(error.0);
    }
    Err(ModelError(if errors.is_empty() {
        "no remote model is configured".into()
    } else {
        errors.join("; ")
    }))
}

async fn with_retries<T, Attempt: Future<Output = Result<T, Failure>>>(
    endpoint: &Arc<Endpoint>,
    pauses: &[Duration],
    attempt: &impl Fn(Arc<Endpoint>, Instant) -> Attempt,
) -> Result<T, Failure> {
    let deadline = Instant::now() + endpoint.timeout;
    let mut pauses = pauses.iter();
    loop {
        let failure = match timeout_at(deadline, attempt(endpoint.clone(), deadline)).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(failure)) => failure,
            Err(_) => return Err(Failure::over_timeout(endpoint.timeout)),
        };
        let (Kind::Passing(asked), Some(pause)) = (&failure.kind, pauses.next()) else { return Err(failure) };
        let pause = *asked.max(pause);
        if pause > MAX_RETRY_AFTER || Instant::now() + pause >= deadline {
            return Err(failure);
        }
        tracing::debug!("{}; trying again", endpoint.error(&failure.reason));
        sleep(pause).await;
    }
}

impl Member {
    fn timed_out_at(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.timed_out_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
