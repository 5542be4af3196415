//! What the daemon adds to a catalog skill's operation, and whether its limits hold. Run it with `make bench-catalog`.

use axum::extract::Path;
use axum::routing::get;
use futures_util::future::join_all;
use maestro_tests::{ADMIN_TOKEN, Project, http, serve};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CALLS: usize = 2000;
const AT_ONCE: usize = 200;
const CAP: usize = 8;
const PER_SECOND: usize = 50;
const CODE: &str = r#"
class Ask(BaseModel):
    rows: int = 0

class Row(BaseModel):
    at: int
    text: str

@skill(name="tides")
class Tides:
    free = HttpTransport(auth=Bearer("tide_key"))
    limited = HttpTransport(auth=Bearer("tide_key"), rate=Rate(PER_SECOND, per=1))

    @operation()
    async def idle(self, input: Ask) -> list[Row]:
        return []

    @operation()
    async def fetch(self, input: Ask) -> list[Row]:
        return (await self.free.get(f"/rows/{input.rows}")).json()

    @operation()
    async def paced(self, input: Ask) -> int:
        return (await self.limited.get("/slow")).status
"#;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (open, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let slow = async move || {
        noted.lock().unwrap().push((Instant::now(), open.fetch_add(1, SeqCst) + 1));
        tokio::time::sleep(Duration::from_millis(20)).await;
        open.fetch_sub(1, SeqCst);
    };
    let row =
        json!({"at": 1_700_000_000, "text": "High water at Dover is 6.4 metres, a little above the mean."})
            .to_string();
    let rows = async move |Path(count): Path<usize>| format!("[{}]", vec![&*row; count].join(","));
    let url = serve(axum::Router::new().route("/slow", get(slow)).route("/rows/{count}", get(rows))).await;
    let project = Project::for_catalog(
        "llm: {provider: self-hosted, model: unused, api_base: 'http://127.0.0.1:1'}\nchannels: {rest: {}}",
    )
    .with_tides(
        &format!("api_base = '{url}'\nconcurrency = {CAP}\nsecrets = [{{name = 'tide_key'}}]"),
        &CODE.replace("PER_SECOND", &PER_SECOND.to_string()),
    );
    project.maestro(&["secrets", "set", "tide_key"], "a key from the vault").await.succeeded();
    let daemon = project.run().await;

    // That installs the TLS provider. Unlike it, this client keeps its connections.
    http();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let through = |id: &str, input: Value| {
        client
            .post(daemon.url(&format!("/api/catalog/tides/operations/{id}")))
            .bearer_auth(ADMIN_TOKEN)
            .json(&input)
    };
    let [p50, p99] = time(through("idle", json!({}))).await;
    println!("an operation that does nothing: p50 {p50:.2?}, p99 {p99:.2?}");
    for rows in [1, 100, 700] {
        let [direct, _] = time(client.get(format!("{url}/rows/{rows}"))).await;
        let [p50, p99] = time(through("fetch", json!({"rows": rows}))).await;
        println!(
            "one request for {rows} rows: p50 {p50:.2?}, p99 {p99:.2?}; the same request made directly: p50 {direct:.2?}"
        );
    }

    let began = Instant::now();
    let answers = join_all((0..AT_ONCE).map(|_| daemon.operate("tides.paced", json!({})))).await;
    let (answered, seen) =
        (answers.iter().filter(|(status, _)| *status == 200).count(), seen.lock().unwrap());
    let most_open = seen.iter().map(|(_, open)| *open).max().unwrap();
    let in_second =
        |start: &Instant| seen.iter().filter(|(at, _)| at >= start && (*at - *start).as_secs() == 0).count();
    let most_in_second = seen.iter().map(|(start, _)| in_second(start)).max().unwrap();
    println!(
        "{AT_ONCE} calls at once: {answered} answered in {:.2?}, at most {most_open} open (cap {CAP}), \
         at most {most_in_second} in any second (rate {PER_SECOND})",
        began.elapsed()
    );
    assert!(answered == AT_ONCE && most_open <= CAP && most_in_second <= PER_SECOND);
}

/// The median and the 99th percentile.
async fn time(request: reqwest::RequestBuilder) -> [Duration; 2] {
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let began = Instant::now();
        request.try_clone().unwrap().send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        times.push(began.elapsed());
    }
    times.sort();
    [50, 99].map(|p| times[CALLS * p / 100])
}
