//! Typed tasks through a real llama-server, in the JSON-schema mode. It fails if a wrong tool runs, or none does.

use crate::requests::{self, Request};
use crate::{bank, log_with};
use maestro_tests::{Daemon, Project, http};
use serde_json::json;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::process::Command;

const TASKS: usize = 20;
const MOST_TURNS: usize = 6;
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(server: &str, model: &str) {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = Command::new(server);
    server.args([
        "--model",
        model,
        "--port",
        &port,
        "--ctx-size",
        "4096",
        "--parallel",
        "1",
        "--flash-attn",
        "off",
    ]);
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    while !http()
        .get(format!("http://127.0.0.1:{port}/health"))
        .send()
        .await
        .is_ok_and(|it| it.status() == 200)
    {
        assert!(server.try_wait().unwrap().is_none(), "llama-server ended");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let llm = format!(
        "provider: self-hosted, model: local, tool_calls: schema, timeout: 300, api_base: 'http://127.0.0.1:{port}/v1'"
    );
    let project = bank().with("integrations.yml", &format!("llm: {{{llm}}}\nchannels: {{rest: {{}}}}\n"));
    let (daemon, began) = (project.run().await, Instant::now());
    daemon.wait_for_log("the model has read the prompt").await;
    println!("Warming took {:.1?}", began.elapsed());
    let (tasks, mut outcomes, mut delays) = (requests::tasks(), Vec::new(), Vec::new());
    for (number, request) in tasks.iter().take(TASKS).enumerate() {
        outcomes.push((request, converse(&project, &daemon, request, number, &mut delays).await));
    }
    delays.sort();
    println!("A first message took {:.1?} at the median", delays[delays.len() / 2]);
    assert_eq!(requests::report(&outcomes), 0);
    assert!(outcomes.iter().any(|(_, verdict)| *verdict == Some(true)));
}

async fn converse(
    project: &Project,
    daemon: &Daemon,
    request: &Request,
    number: usize,
    delays: &mut Vec<Duration>,
) -> Option<bool> {
    let (marker, mut text, mut log) = (format!("request-{number}."), request.text.to_owned(), Vec::new());
    for turn in 0..MOST_TURNS {
        let (message, began) =
            (json!({"sender": marker, "message": text, "metadata": {"marker": marker}}), Instant::now());
        daemon
            .rest("", "")
            .json(&message)
            .timeout(PATIENCE)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        delays.extend((turn == 0).then(|| began.elapsed()));
        log = log_with(project, &marker);
        let last = &log.iter().rfind(|record| record["event"] == "bot").unwrap()["message"];
        match request.answer(last["response"].as_str().unwrap_or_default(), last["text"].as_str().unwrap()) {
            Some(answer) if request.verdict(&log).is_none() && answer != request.text => text = answer,
            _ => break,
        }
    }
    let verdict = request.verdict(&log);
    if verdict != request.skill.map(|_| true) {
        println!("{}", requests::dialogue(&log));
    }
    verdict
}
