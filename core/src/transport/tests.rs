//! The address rule, as a pure function and with a fake resolver whose every answer is our own server on loopback.

use super::*;
use crate::catalog::Registry;
use crate::vault::Vault;
use axum::extract::Path;
use axum::response::Redirect;
use axum::routing::get;
use futures_util::FutureExt;
use maestro_config::Project;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn only_global_addresses_are_public() {
    let closed = "0.0.0.0 10.1.2.3 100.64.0.1 127.8.8.8 169.254.169.254 168.63.129.16 172.31.255.255 192.168.0.1 \
        198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
        64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1";
    let open = "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 2001:4860::1 ::ffff:8.8.8.8 64:ff9b::808:808";
    for (addresses, expected) in [(closed, false), (open, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn pauses_double_up_to_a_minute_and_dates_are_understood() {
    for (repeats, longest) in [(0, 250), (3, 2000), (8, 60_000), (u32::MAX, 60_000)] {
        assert!((longest * 3 / 4..=longest).contains(&backoff(repeats).as_millis()), "{repeats}");
    }
    let asked = |text: &str| http::retry_after(&HeaderMap::from_iter([header("retry-after", text).unwrap()]));
    assert_eq!(asked("7"), Some(Duration::from_secs(7)));
    assert!(asked("Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > LONGEST_PAUSE);
    assert_eq!([asked("Sun, 06 Nov 1994 08:49:37 GMT"), asked("-1"), asked("NaN")], [None; 3]);
}

fn with_web_skill(keys: &str) -> (tempfile::TempDir, Arc<Project>) {
    let folder = tempfile::tempdir().unwrap();
    let skill = folder.path().join("skills/catalog/web");
    std::fs::create_dir_all(&skill).unwrap();
    std::fs::write(skill.join("web.py"), "").unwrap();
    let manifest = format!("name = 'web'\nversion = '1'\nclass = 'web.Web'\n{keys}");
    std::fs::write(skill.join("skill.toml"), manifest).unwrap();
    let project = Arc::new(Project::load(folder.path(), None).project);
    (folder, project)
}

#[tokio::test]
async fn a_reload_grants_no_new_turns_or_places_and_ends_a_rate_that_was_changed() {
    let url = Url::parse("https://reloaded.test").unwrap();
    let passes_after_reload = |count: u32| {
        let rates = Rates::default();
        rates.declare(&url, rates::Rate { count: count.try_into().unwrap(), per: 3600.0 }).unwrap();
        rates.wait(&url).now_or_never().is_some()
    };
    assert_eq!([2, 2, 2, 3].map(passes_after_reload), [true, true, false, true]);

    let (_folder, project) = with_web_skill("concurrency = 1");
    let versions = [(); 2].map(|()| Registry::new(&project, |_| &[]));
    let admit = async |version: usize| versions[version].skills["web"].admit(Instant::now()).await;
    let place = admit(0).await.unwrap();
    assert!(admit(1).await.is_err());
    drop(place);
    assert!(admit(1).await.is_ok());
}

#[tokio::test]
async fn a_private_address_is_refused_after_dns_and_after_a_redirect() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, reached) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let (port, counter) = (address.port(), reached.clone());
    let onward = async move |Path(host): Path<String>| Redirect::temporary(&format!("http://{host}:{port}/"));
    let server = axum::Router::new()
        .route("/", get(async move || _ = counter.fetch_add(1, SeqCst)))
        .route("/to/{host}", get(onward));
    tokio::spawn(axum::serve(listener, server).into_future());

    let (_folder, project) = with_web_skill("allow_hosts = ['localhost', 'other.test:1']");
    let secrets = SkillSecrets::new(&project, &project.catalog["web"], &Arc::new(Vault::new(&project)));
    let lookup: Lookup = Arc::new(move |_| Box::pin(async move { Ok(vec![address]) }));
    let transport = Transport { lookup, ..Transport::default() };
    let fetch = async |host: &str, path: &str| {
        let request = json!({
            "method": "GET", "url": format!("http://{host}:{port}/{path}"), "params": [], "headers": {},
            "content": "", "auth": [], "timeout": 30, "retries": 0, "idempotent": true,
        });
        let deadline = Instant::now() + Duration::from_secs(30);
        let answer = transport.send(&serde_json::from_value(request).unwrap(), &secrets, deadline).await;
        answer.map(|response| response.status.as_u16()).map_err(|failure| failure.reason)
    };

    for host in [
        "shop.test",
        "other.test",
        "localhost.shop.test",
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        for refusal in [fetch(host, "").await, fetch("localhost", &format!("to/{host}")).await] {
            assert!(refusal.as_ref().unwrap_err().contains("add it to `allow_hosts`"), "{host}: {refusal:?}");
        }
    }
    assert_eq!(reached.load(SeqCst), 0);
    assert_eq!(fetch("localhost", "to/localhost").await, Ok(200));
    assert_eq!(reached.load(SeqCst), 1);
}
