//! A group of models behind one request.

use super::endpoint::Endpoint;
use super::race::Race;
use super::{ModelError, ModelEvent, ModelRequest, ToolCall, Usage, embeddings};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use maestro_config::{Env, MissingVariable, ModelSettings, Setting};
use maestro_providers::{Failure, Identity, Lineup, Provider, Route, Service};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// How long a model may be silent before the next one is asked too.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_IN_CALLS: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Models {
    /// One for each endpoint, and then one for `builtin` if the group ends in it.
    pub(super) lineup: Lineup,
    pub(super) endpoints: Arc<[Arc<Endpoint>]>,
    pub(super) patience: Duration,
}

impl Models {
    /// Makes no request. Where a group comes to `builtin` a reply fails, and the orchestrator's rules take over.
    pub fn new(group: &[ModelSettings], env: &Env) -> Result<Self, MissingVariable> {
        let resolve = |setting: &Option<Setting>| setting.as_ref().map(|it| it.resolve(env)).transpose();
        let (mut lineup, mut endpoints) = (Vec::new(), Vec::new());
        for settings in group {
            let is_builtin = settings.provider == maestro_config::Provider::Builtin;
            lineup.push(Provider::shared(Identity {
                kind: Service::Model,
                name: if is_builtin { "builtin".into() } else { settings.model.resolve(env)? },
                address: format!("{:?} {:?}", settings.provider, resolve(&settings.api_base)?),
                key: resolve(&settings.api_key)?,
                limits: settings.limits,
            }));
            if is_builtin {
                break;
            }
            endpoints.push(Arc::new(Endpoint::new(settings, env)?));
        }
        Ok(Self { lineup: lineup.into(), endpoints: endpoints.into(), patience: PATIENCE })
    }

    /// The same models, for somebody who waits on a line.
    pub fn in_call(&self) -> Self {
        Self { patience: PATIENCE_IN_CALLS, ..self.clone() }
    }

    /// Whether a request that may be thrown away should wait.
    pub fn is_near_limit(&self) -> bool {
        self.lineup.iter().find(|provider| provider.is_up()).is_some_and(|first| first.is_near_limit())
    }

    /// Ends with `Done` or an error, within the models' timeouts. Dropping it cancels the request.
    pub fn reply(&self, request: ModelRequest) -> BoxStream<'static, Result<ModelEvent, ModelError>> {
        if self.endpoints.is_empty() {
            return stream::iter([Err(no_model())]).boxed();
        }
        let next = async |mut race: Race| Ok(race.next().await?.map(|event| (event, race)));
        stream::try_unfold(Race::new(self.clone(), request), next).boxed()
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
                ModelEvent::Restart => text.clear(),
                ModelEvent::Done { calls, usage } => return Ok((text, calls, usage)),
            }
        }
    }

    /// One vector for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        // Vectors of different models cannot be compared, so only other routes to the first one stand in.
        let model = &self.endpoints.first().ok_or_else(no_model)?.model;
        let members = self.lineup.iter().cloned().zip(self.endpoints.iter());
        let (lineup, endpoints): (Vec<_>, Vec<_>) = members.filter(|(_, it)| it.model == *model).unzip();
        let (mut route, mut vectors) = (Route::new(lineup.into()), Vec::with_capacity(texts.len()));
        for batch in texts.chunks(embeddings::BATCH) {
            loop {
                let endpoint = endpoints[route.position()];
                match embed_batch(route.provider(), endpoint, batch).await {
                    Ok(batch) => break vectors.extend(batch),
                    Err(failure) => {
                        let pause = pause_after(&mut route, &failure);
                        sleep(pause.ok_or_else(|| endpoint.error(&failure.reason))?).await;
                    }
                }
            }
            route.succeeded();
        }
        Ok(vectors)
    }
}

async fn embed_batch(
    provider: &Provider,
    endpoint: &Arc<Endpoint>,
    texts: &[String],
) -> Result<Vec<Vec<f32>>, Failure> {
    let _permit = provider.admit()?;
    let vectors = timeout(endpoint.timeout, embeddings::request(endpoint.clone(), texts)).await;
    vectors.map_err(|_| Failure::over_timeout(endpoint.timeout))?
}

/// A model's timeout is all the time that it gets, so it is not tried again after that.
pub(super) fn pause_after(route: &mut Route, failure: &Failure) -> Option<Duration> {
    let failed = route.position();
    let pause = route.failed(failure)?;
    (failure.kind != maestro_providers::Kind::TimedOut || route.position() != failed).then_some(pause)
}

pub(super) fn no_model() -> ModelError {
    ModelError("no remote model is available".into())
}
