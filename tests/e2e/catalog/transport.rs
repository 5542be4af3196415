//! Every address here is that of a server which the test has started on loopback.

use super::NO_MODEL;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::future::join_all;
use maestro_tests::{Project, assert_contains, serve};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CODE: &str = r#"
class Ask(BaseModel):
    path: str
    method: str = "GET"

@skill(name="tides")
class Tides:
    plain = HttpTransport(auth=[Basic("user", "password"), ApiKey("password", header="X-Tide")], retries=2)
    limited = HttpTransport(rate=Rate(50, per=0.5))

    @operation()
    async def ask(self, input: Ask) -> str:
        return (await self.plain.request(input.method, input.path)).text

    @operation()
    async def paced(self, input: Ask) -> str:
        return (await self.limited.get(input.path)).text
"#;

fn tides(url: &str, manifest: &str) -> Project {
    let manifest =
        format!("api_base = '{url}'\n{manifest}\nsecrets = [{{name = 'user'}}, {{name = 'password'}}]");
    Project::for_catalog(NO_MODEL)
        .with_tides(&manifest, CODE)
        .with_env("USER", "Aladdin")
        .with_env("PASSWORD", "open sesame")
}

fn echo() -> Router {
    let echo = async |headers: HeaderMap, body: String| {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
        Json(json!([header("authorization"), header("x-own"), body]))
    };
    let onward = async |Query(query): Query<HashMap<String, String>>| Redirect::temporary(&query["to"]);
    Router::new()
        .route("/", any(echo))
        .route("/go", any(onward))
        .route("/loop", get(async || Redirect::temporary("/loop")))
        .route("/large", get(async || "x".repeat(5 << 20)))
}

#[tokio::test]
async fn http_keeps_to_allowed_hosts_and_a_credential_to_its_own() {
    let [home, other, closed] = [serve(echo()).await, serve(echo()).await, serve(echo()).await];
    let project = Project::for_catalog(NO_MODEL).with_env("HTTP_BEARER_TOKEN", "token-of-home");
    project.maestro(&["skills", "add", "http"], "").await.succeeded();
    let refused =
        project.maestro(&["skills", "call", "http.request", &json!({"url": home}).to_string()], "").await;
    assert_contains(&refused.failed(1), "add it to `allow_hosts` in skills/catalog/http/skill.toml");
    let file = "skills/catalog/http/skill.toml";
    let manifest = (std::fs::read_to_string(project.path().join(file)).unwrap())
        .replace("allow_hosts = []", &format!("allow_hosts = ['{home}', '{other}']"))
        .replace("\nhosts = []", &format!("\nhosts = ['{home}']"));
    let project = project.with(file, &manifest);
    let daemon = project.run().await;
    let request = async |url: &str, mut input: Value| {
        input["url"] = url.into();
        daemon.operate("http.request", input).await.1
    };
    let own = || json!({"headers": {"X-Own": "mine"}});
    let post = || json!({"method": "POST", "json_body": {"a": 1}});
    assert_eq!(
        request(&home, post()).await["output"]["body"],
        json!(["Bearer [secret]", null, "{\"a\": 1}"])
    );
    assert_eq!(request(&other, own()).await["output"]["body"], json!([null, "mine", ""]));
    assert_eq!(
        request(&format!("{home}/go?to=/"), own()).await["output"]["body"],
        json!(["Bearer [secret]", "mine", ""])
    );
    let away = format!("{home}/go?to={other}");
    assert_eq!(request(&away, own()).await["output"]["body"], json!([null, null, ""]));
    assert_eq!(request(&away, post()).await["output"]["status"], 307);
    for (url, input, reason) in [
        (format!("{home}/go?to={closed}"), own(), "allow_hosts"),
        (closed.replace("127.0.0.1", "localhost"), own(), "allow_hosts"),
        (format!("{home}/loop"), own(), "redirected over 5 times"),
        (format!("{home}/large"), own(), "over the limit of 4 MiB"),
        (home.clone(), json!({"headers": {"X-Own": "a\r\nX-Other: b"}}), "control character"),
        (home.clone(), json!({"headers": {"Host": "localhost"}}), "cannot set a header"),
    ] {
        assert_contains(request(&url, input).await["message"].as_str().unwrap(), reason);
    }
}

#[tokio::test]
async fn only_what_is_safe_is_repeated() {
    let hits = Arc::new(AtomicUsize::new(0));
    let counter = hits.clone();
    let refuse_once = async move |Path((status, wait)): Path<(u16, String)>, headers: HeaderMap| {
        assert_eq!(
            [&headers["authorization"], &headers["x-tide"]],
            ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "open sesame"]
        );
        match counter.fetch_add(1, SeqCst) {
            0 if status == 0 => std::future::pending().await,
            0 => (StatusCode::from_u16(status).unwrap(), [("retry-after", wait)]).into_response(),
            _ => "done".into_response(),
        }
    };
    let project =
        tides(&serve(Router::new().route("/{status}/{wait}", any(refuse_once))).await, "timeout = 5");
    let daemon = project.run().await;
    for (method, path, answer, sent, least_wait) in [
        ("GET", "503/0", 200, 2, 0),
        ("POST", "429/1", 200, 2, 1),
        ("GET", "429/3600", 502, 1, 0),
        ("GET", "404/0", 502, 1, 0),
        ("POST", "500/0", 502, 1, 0),
        ("POST", "504/0", 504, 1, 0),
        ("POST", "0/0", 504, 1, 4),
    ] {
        let began = Instant::now();
        let (status, body) = daemon.operate("tides.ask", json!({"method": method, "path": path})).await;
        assert_eq!((status, hits.swap(0, SeqCst)), (answer, sent), "{method} {path}: {body}");
        assert!(began.elapsed().as_secs() >= least_wait);
    }
}

#[tokio::test]
async fn two_hundred_calls_keep_to_the_cap_and_the_rate() {
    let (open, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let slow = async move || {
        noted.lock().unwrap().push((Instant::now(), open.fetch_add(1, SeqCst) + 1));
        tokio::time::sleep(Duration::from_millis(10)).await;
        open.fetch_sub(1, SeqCst);
    };
    let project = tides(&serve(Router::new().route("/", get(slow))).await, "concurrency = 4\ntimeout = 60");
    let daemon = project.run().await;
    let began = Instant::now();
    join_all((0..200).map(|_| daemon.output_of("tides.paced", json!({"path": "/"})))).await;
    let seen = seen.lock().unwrap();
    assert_eq!(seen.len(), 200);
    assert!((2..=4).contains(&seen.iter().map(|(_, open)| *open).max().unwrap()));
    // A loaded machine can delay an arrival but cannot hasten one, so each is measured from the start.
    for (index, (at, _)) in seen.iter().enumerate() {
        assert!(*at - began >= Duration::from_millis(500) * (index as u32 / 50), "{index}");
    }
}
