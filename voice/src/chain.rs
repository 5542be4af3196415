//! A channel's recognizers or voices, in the order in which they are tried.

use crate::{Error, Seat};
use maestro_config::{Env, Setting, SpeechEngine};
use maestro_providers::{Failure, Identity, Lineup, Provider, Route, Service};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// With another engine waiting, this keeps the dead air under two seconds.
const PATIENCE_WITH_SPARE: Duration = Duration::from_secs(1);

pub struct Chain<Engine> {
    pub lineup: Lineup,
    pub engines: Vec<Engine>,
}

impl<Engine> Chain<Engine> {
    pub fn load(
        kind: Service,
        entries: &[SpeechEngine],
        env: &Env,
        load: impl Fn(&SpeechEngine) -> Result<Engine, Error>,
    ) -> Result<Arc<Self>, Error> {
        let resolve = |setting: &Option<Setting>| setting.as_ref().map(|it| it.resolve(env)).transpose();
        let provider = |entry: &SpeechEngine| {
            let place =
                (resolve(&entry.endpoint)?, entry.options.get("speech_region"), resolve(&entry.model)?);
            Ok(Provider::shared(Identity {
                kind,
                name: entry.name.clone(),
                address: format!("{place:?}"),
                key: resolve(&entry.api_key)?,
                limits: entry.limits,
            }))
        };
        let lineup = entries.iter().map(provider).collect::<Result<_, Error>>()?;
        Ok(Arc::new(Self { lineup, engines: entries.iter().map(load).collect::<Result<_, _>>()? }))
    }
}

/// How long the route's engine may be silent, if there is a reason to wait less than the engine's own time.
pub fn patience(route: &Route) -> Option<Duration> {
    route.provider().patience().or(route.has_spare().then_some(PATIENCE_WITH_SPARE))
}

/// A call's claim on the local engines, which its recognizer and its voice share.
#[derive(Clone)]
pub struct Seating(Option<Arc<OnceLock<Seat>>>);

impl Seating {
    /// A call that begins on a local engine got its seat when it was admitted.
    pub fn new(is_seated: bool) -> Self {
        Self((!is_seated).then(Arc::default))
    }

    pub fn claim(&self) -> Result<(), Failure> {
        if let Some(place) = self.0.as_ref().filter(|place| place.get().is_none()) {
            let seat =
                Seat::take().ok_or_else(|| Failure::lasting("this machine carries all the calls it can"))?;
            let _ = place.set(seat);
        }
        Ok(())
    }
}
