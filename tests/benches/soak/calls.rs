//! Calls by the hundred and the thousand, over Twilio unless it says otherwise.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use maestro_tests::carriers::{Call, Carrier};
use maestro_tests::{Daemon, Model, Project, SpeechVendors, in_time, sentence};
use reqwest::Method;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const GREETING: &str = "Hello, how can I help you?";
const TURNS: usize = 4;

async fn centre(carriers: &[Carrier], most_calls: usize) -> Project {
    let (model, deepgram) = (Model::start().await, SpeechVendors::start(Duration::from_millis(100)).await);
    deepgram.will_hear(&["Where is my order now?"]);
    let channels = carriers.iter().map(|carrier| carrier.settings(8000, &deepgram.settings("deepgram")));
    let limits =
        format!("calls_per_caller: 10000/s, requests_per_address: 10000/s, concurrent_calls: {most_calls}");
    Project::small(
        &model.integrations(&format!("channels:\n{}limits: {{{limits}}}", String::from_iter(channels))),
    )
    .with("responses.yml", &format!("responses:\n  utter_greet:\n    - text: {GREETING}\n"))
    .with_admin_token()
}

/// Gives the wait for each reply, or `None` for a busy signal. It panics if the call is dropped.
async fn converse(call: Call, after: Duration) -> Option<Vec<Duration>> {
    sleep(after).await;
    let (mut phone, mut waits) = (call.dial(), Vec::new());
    if !phone.is_answered().await {
        let seen = phone.end().await;
        assert!(seen.answers.concat().contains(r#"<Reject reason="busy""#), "{seen:?}");
        return None;
    }
    let mut heard = SpeechVendors::PACE * GREETING.len() as u32;
    for _ in 0..TURNS {
        phone.hear(heard).await;
        let ends_at = Instant::now() + sentence().duration();
        phone.say(sentence());
        phone.hear(heard + Duration::from_millis(1)).await;
        waits.push(ends_at.elapsed());
        heard += SpeechVendors::PACE * Model::UNSCRIPTED.len() as u32;
    }
    phone.hear(heard).await;
    phone.hang_up().await;
    Some(waits)
}

async fn offer(daemon: &Daemon, count: u32, within: Duration) -> Vec<Option<Vec<Duration>>> {
    let call = async |number| {
        tokio::spawn(converse(Carrier::Twilio.call(daemon).await, within * number / count)).await
    };
    join_all((0..count).map(call)).await.into_iter().map(Result::unwrap).collect()
}

async fn gauge(daemon: &Daemon, name: &str) -> u64 {
    daemon.metric(name).await.expect(name) as u64
}

pub async fn restart() {
    let project = centre(&[Carrier::Twilio], 400).await;
    let old = project.run_with(&["--share-port"]).await;
    let deploy = async {
        while gauge(&old, "calls").await < 200 {
            sleep(Duration::from_millis(50)).await;
        }
        let new =
            project.run_with(&["--share-port", "--port", old.address.rsplit(':').next().unwrap()]).await;
        old.signal("TERM").await;
        new
    };
    let (first, more, _new) = tokio::join!(
        offer(&old, 200, Duration::from_secs(3)),
        offer(&old, 150, Duration::from_secs(8)),
        deploy
    );
    let log = old.wait_for_log("stopped").await;
    let in_hand = log.split(" calls=").nth(1).unwrap().lines().next().unwrap();
    assert!(first.iter().chain(&more).all(Option::is_some) && old.exit_code().await == Some(0));
    println!(
        "{in_hand} calls in hand at SIGTERM; all 350 that came before, during and after had their {TURNS} turns"
    );
}

pub async fn overload() {
    let project = centre(&[Carrier::Twilio], 200).await;
    for offered in [200, 400] {
        let calls = offer(&project.run().await, offered, Duration::from_secs(4)).await;
        let busy = calls.iter().filter(|call| call.is_none()).count();
        let mut waits: Vec<_> = calls.into_iter().flatten().flatten().collect();
        waits.sort();
        let [p50, p95] = [50, 95].map(|percent| waits[waits.len() * percent / 100]);
        println!(
            "{offered} offered to 200 lines: {busy} busy signals; replies after {p50:.0?} p50, {p95:.0?} p95"
        );
        assert_eq!(busy, offered as usize - 200);
    }
}

/// The daemon's CPU at 300 calls, alone and while it is watched as the console and Prometheus do.
pub async fn watched() {
    let project = centre(&[Carrier::Twilio], 400).await;
    for is_watched in [false, true].repeat(3) {
        let daemon = project.run().await;
        let watch = async {
            let mut events = daemon.admin_request(Method::GET, "/api/events").send().await.unwrap();
            let poll = async {
                loop {
                    daemon.metric("calls").await;
                    daemon.read("overview").await;
                    let latest = daemon.read("conversations").await["conversations"][0]["id"].take();
                    if let Some(id) = latest.as_str() {
                        daemon.read(&format!("conversations/{id}")).await;
                    }
                    sleep(Duration::from_secs(3)).await;
                }
            };
            tokio::join!(poll, async { while events.chunk().await.unwrap().is_some() {} });
        };
        let before = daemon.cpu();
        tokio::select! {
            _ = offer(&daemon, 300, Duration::from_secs(4)) => {}
            () = watch, if is_watched => panic!("the event stream ended"),
        }
        println!("{}: {:.2?} of CPU", if is_watched { "watched" } else { "alone" }, daemon.cpu() - before);
    }
}

/// Over every carrier. The calls end in the greeting, the caller's words or the reply.
pub async fn leaks() {
    let daemon = &centre(&Carrier::ALL, 400).await;
    let daemon = &daemon.run().await;
    let call = async |number: usize| {
        let mut call = Carrier::ALL[number / 2 % Carrier::ALL.len()].call(daemon).await;
        call.offered_format = "raw/mulaw";
        let mut phone = call.dial();
        phone.hear(Duration::from_millis(1)).await;
        phone.say(sentence());
        let longest = if number.is_multiple_of(7) { 3000 } else { 300 };
        sleep(Duration::from_millis(fastrand::u64(..longest))).await;
        if number.is_multiple_of(2) { phone.vanish() } else { drop(phone.hang_up().await) }
    };
    let process = |file: &str| format!("/proc/{}/{file}", daemon.id());
    let held = async || {
        let (calls, tasks) = (gauge(daemon, "calls").await, gauge(daemon, "tasks").await);
        [calls, tasks, std::fs::read_dir(process("fd")).unwrap().count() as u64]
    };
    let idle = held().await;
    let mut levels = Vec::new();
    for numbers in [0..1000, 1000..10_000] {
        let count = numbers.end;
        stream::iter(numbers).for_each_concurrent(100, call).await;
        // Connections that are kept for the next request close after a while.
        let settle = async {
            while held().await.iter().zip(idle).any(|(now, before)| *now > before) {
                sleep(Duration::from_millis(500)).await;
            }
        };
        in_time("everything to be let go", settle).await;
        let status = std::fs::read_to_string(process("status")).unwrap();
        let kibibytes: f64 =
            status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        println!(
            "after {count} calls: slots, tasks and descriptors {:?} (idle {idle:?}); {:.1} MiB",
            held().await,
            kibibytes / 1024.0
        );
        levels.push(kibibytes);
    }
    assert!(levels[1] <= 1.1 * levels[0], "memory grew by over 10%");
}
