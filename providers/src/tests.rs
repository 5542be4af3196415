use super::*;
use maestro_config::{ProviderLimits, Rate};
use std::time::Duration;

fn provider(name: &str, limits: ProviderLimits) -> std::sync::Arc<Provider> {
    let key = Some("secret".into());
    Provider::shared(Identity { kind: Service::Tts, name: name.into(), address: String::new(), key, limits })
}

fn lineup(test: &str) -> Lineup {
    (0..3).map(|at| provider(&format!("{test} {at}"), ProviderLimits::default())).collect()
}

fn tries(mut route: Route, failure: &Failure) -> Vec<usize> {
    let first = route.position();
    let rest = std::iter::from_fn(|| route.failed(failure).map(|_| route.position()));
    [first].into_iter().chain(rest).collect()
}

#[test]
fn each_kind_of_failure_is_retried_as_it_deserves() {
    let cases: [(_, &[usize]); 4] = [
        (Failure::of_status(503, ""), &[0, 0, 1, 1, 2, 2, 2, 2]),
        (Failure::of_status(429, ""), &[0, 1, 2, 2, 2, 2]),
        (Failure::timed_out("mute"), &[0, 1, 2, 2]),
        (Failure::of_status(401, ""), &[0, 1, 2]),
    ];
    for (failure, expected) in cases {
        assert_eq!(tries(Route::new(lineup(&failure.reason)), &failure), expected, "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_repeated_outages_have_a_provider_skipped_and_one_probe_brings_it_back() {
    let lineup = lineup("skipping");
    let first = || Route::new(lineup.clone()).position();
    for status in [401, 429, 400, 429, 503, 503] {
        lineup.iter().for_each(|provider| provider.failed(&Failure::of_status(status, "secret\nkey")));
        assert_eq!(first(), 0);
    }
    lineup.iter().for_each(|provider| provider.failed(&Failure::of_status(500, "secret\nkey")));
    assert_eq!(first(), 2, "the last is always tried");
    let seen = health().into_iter().find(|health| health.name == "skipping 0").unwrap();
    assert_eq!((seen.is_up, seen.failures), (false, 7));
    assert_eq!(seen.last_reason.unwrap(), "HTTP 500: [key] key");

    tokio::time::advance(Duration::from_secs(10)).await;
    let mut probe = Route::new(lineup.clone());
    assert_eq!([probe.position(), first(), first()], [0, 1, 2]);
    probe.succeeded();
    assert_eq!([first(), first()], [0, 0]);
}

#[test]
fn a_call_that_moved_on_can_come_back_when_its_fallback_fails() {
    let mut route = Route::new(lineup("back"));
    route.failed(&Failure::lasting("no"));
    route.succeeded();
    assert_eq!(tries(route, &Failure::lasting("no")), [1, 0, 2]);
}

#[test]
fn the_last_fifth_of_a_limit_is_kept_from_early_work_and_is_shared_by_like_entries() {
    let requests = Some(Rate { count: 10.try_into().unwrap(), per: Duration::from_secs(36_000) });
    let none = ProviderLimits::default();
    for limits in [ProviderLimits { requests, ..none }, ProviderLimits { concurrent: Some(10), ..none }] {
        let (one, twin) = (provider("limited", limits), provider("limited", limits));
        let mut permits = Vec::new();
        for taken in 0..10 {
            assert_eq!(twin.is_near_limit(), taken >= 8, "{taken} of {limits:?}");
            permits.push(one.admit().unwrap());
        }
        assert!(matches!(twin.admit().err().unwrap().kind, Kind::Declined(_)));
        permits.pop();
        assert_eq!(twin.admit().is_ok(), limits.concurrent.is_some());
    }
}
