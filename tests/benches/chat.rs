//! How many durable turns, and idle sockets, one core carries. Run it with `make bench-chat`.

use futures_util::future::join_all;
use maestro_tests::{Daemon, Project, texts};
use serde_json::json;
use std::time::{Duration, Instant};

const USERS: usize = 200;
const IDLE_SOCKETS: usize = 10_000;
const LENGTH: Duration = Duration::from_secs(5);
/// Each turn reads an answer, writes memory, and sends a response and the next question. The model is never asked.
const SKILL: &str = "---\nname: Count\ndescription: Count.\n---\n:::ordered_block id=main\nsteps:\n\
    - {id: ask, collect: amount, ask_before_filling: true}\n- {id: tell, action: utter_amount, next: ask}\n:::\n";
const ANSWER: &str = "That makes 42.\nHow many?";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let integrations = "llm: {provider: self-hosted, model: unused, api_base: 'http://127.0.0.1:1'}\n\
        channels: {rest: {}, websocket: {}}\nlimits: {messages_per_sender: 100000/s, requests_per_address: 1000000/s}";
    let project = (Project::small(integrations).with("skills/count/skill.md", SKILL))
        .with("memory.yml", "amount: {type: int}")
        .with(
            "responses.yml",
            "responses: {utter_ask_amount: ['How many?'], utter_amount: ['That makes {amount}.']}",
        );
    move_to_core("0");
    let (busy, idle) = (project.run().await, project.run().await);
    move_to_core("1");

    assert_eq!(busy.status_of("/readyz").await, 200);
    // Unlike that of the tests, it keeps its connections.
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let say = async |sender: usize, message: &str| {
        let request = client
            .post(busy.url("/webhooks/rest/webhook"))
            .json(&json!({"sender": sender, "message": message}));
        let replies: Vec<serde_json::Value> = request.send().await.unwrap().json().await.unwrap();
        replies.iter().map(|reply| reply["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
    };
    join_all((0..USERS).map(|user| say(user, "/count"))).await;
    report("REST", join_all((0..USERS).map(|user| repeat(async move || say(user, "forty two").await))).await);

    let sockets = open_sockets(&busy, USERS).await.into_iter();
    report(
        "web socket",
        join_all(sockets.map(|mut socket| repeat(async move || texts(&socket.say("forty two").await)))).await,
    );

    let _sockets = open_sockets(&idle, IDLE_SOCKETS).await;
    println!(
        "{IDLE_SOCKETS} idle sockets, each with a conversation: {:.0} MiB at the peak",
        idle.peak_mebibytes()
    );
}

/// A daemon stays on the core that it was started from.
fn move_to_core(core: &str) {
    let moved =
        std::process::Command::new("taskset").args(["-cp", core, &std::process::id().to_string()]).output();
    assert!(moved.expect("taskset is installed").status.success());
}

async fn open_sockets(daemon: &Daemon, count: usize) -> Vec<maestro_tests::Socket> {
    let mut sockets = Vec::new();
    while sockets.len() < count {
        let open = async |_| {
            let mut socket = daemon.socket().await;
            socket.say("/count").await;
            socket
        };
        sockets.extend(join_all((0..USERS).map(open)).await);
    }
    sockets
}

async fn repeat(mut turn: impl AsyncFnMut() -> String) -> Vec<Duration> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < LENGTH {
        let asked = Instant::now();
        assert_eq!(turn().await, ANSWER);
        times.push(asked.elapsed());
    }
    times
}

fn report(channel: &str, times: Vec<Vec<Duration>>) {
    let length = times.iter().map(|times| times.iter().sum::<Duration>()).max().unwrap();
    let mut times = times.concat();
    times.sort();
    let (rate, [p50, p99]) =
        (times.len() as f64 / length.as_secs_f64(), [50, 99].map(|p| times[times.len() * p / 100]));
    println!("{channel}: {rate:.0} turns a second from {USERS} users, p50 {p50:.1?}, p99 {p99:.1?}");
}
