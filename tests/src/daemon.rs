//! A running `maestro run`.

use crate::{PATIENCE, Project, Socket, in_time};
use maestro_channels::twilio::caller::Dial;
use maestro_stand_ins::Usage;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use std::sync::LazyLock;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

const READY: &str = "ready, listening on http";

/// Dropping it kills the process. If the test has failed, its log is printed.
pub struct Daemon {
    process: Child,
    log: watch::Receiver<String>,
    /// Such as `127.0.0.1:40123`.
    pub address: String,
}

/// It keeps no connection, so tests on different runtimes can share it.
pub fn http() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        maestro_core::model::http::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .connect_timeout(PATIENCE)
            .timeout(PATIENCE)
            .build()
            .unwrap()
    });
    &CLIENT
}

pub(crate) async fn relay(stream: impl AsyncRead + Unpin, writer: watch::Sender<String>) {
    let mut lines = BufReader::new(stream).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        writer.send_modify(|printed| printed.extend([&line, "\n"]));
    }
}

impl Project {
    /// Serves the project on a free port, and returns once it is ready.
    pub async fn run(&self) -> Daemon {
        self.run_with(&[]).await
    }

    pub async fn run_with(&self, arguments: &[&str]) -> Daemon {
        let any_port: &[&str] = if arguments.contains(&"--port") { &[] } else { &["--port", "0"] };
        let mut process = self.spawn(&[&["run"], any_port, arguments].concat());
        let (writer, log) = watch::channel(String::new());
        tokio::spawn(relay(process.stderr.take().unwrap(), writer));
        let mut daemon = Daemon { process, log, address: String::new() };
        let log = daemon.wait_for_log(READY).await;
        let (_, address) = log.split_once(READY).unwrap().1.split_once("://").unwrap();
        daemon.address = address.split(['\n', '"']).next().unwrap().into();
        daemon
    }
}

impl Daemon {
    /// Returns the log so far.
    pub async fn wait_for_log(&self, text: &str) -> String {
        let mut log = self.log.clone();
        let found = in_time(text, log.wait_for(|log| log.contains(text))).await;
        found.unwrap_or_else(|_| panic!("the daemon ended without logging `{text}`")).clone()
    }

    pub async fn reload(&self) {
        self.logged_after_hangup("reloaded").await;
    }

    /// Sends SIGHUP, and returns what is logged from then until `text`.
    pub async fn logged_after_hangup(&self, text: &str) -> String {
        let (mut log, before) = (self.log.clone(), self.log.borrow().len());
        self.signal("HUP").await;
        in_time(text, log.wait_for(|log| log[before..].contains(text))).await.unwrap()[before..].into()
    }

    /// By SIGKILL. [`Project::run`] starts it again on the same store.
    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }

    /// `name` is such as `TERM`.
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    pub async fn exit_code(mut self) -> Option<i32> {
        in_time("the daemon to end", self.process.wait()).await.unwrap().code()
    }

    pub fn id(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub fn peak_mebibytes(&self) -> f64 {
        Usage::of(self.id()).expect("Linux tells it").peak_mebibytes
    }

    /// The ids of its Python workers.
    pub fn workers(&self) -> Vec<u32> {
        let mut pgrep = std::process::Command::new("pgrep");
        let workers = pgrep.args(["--parent", &self.id().to_string()]).output().unwrap().stdout;
        String::from_utf8(workers).unwrap().lines().map(|id| id.parse().unwrap()).collect()
    }

    /// Their peaks, added up.
    pub fn workers_mebibytes(&self) -> f64 {
        self.workers().into_iter().filter_map(Usage::of).map(|it| it.peak_mebibytes).sum()
    }

    pub fn cpu(&self) -> std::time::Duration {
        Usage::of(self.id()).expect("Linux tells it").cpu
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub async fn status_of(&self, path: &str) -> u16 {
        http().get(self.url(path)).send().await.unwrap().status().as_u16()
    }

    /// A REST message, to be added to and sent.
    pub fn rest(&self, sender: &str, message: &str) -> RequestBuilder {
        http().post(self.url("/webhooks/rest/webhook")).json(&json!({"sender": sender, "message": message}))
    }

    /// One turn over REST. Returns the replies' texts, one a line.
    pub async fn say(&self, sender: &str, message: &str) -> String {
        let response = self.rest(sender, message).send().await.unwrap().error_for_status().unwrap();
        let replies: Vec<Value> = response.json().await.unwrap();
        replies.iter().map(|reply| reply["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
    }

    /// A chat socket on which nothing has been sent.
    pub async fn socket(&self) -> Socket {
        self.socket_at("/webhooks/websocket/websocket", &[]).await.unwrap()
    }

    /// The error is the status of the refusal.
    pub async fn socket_at(&self, path: &str, headers: &[(&str, &str)]) -> Result<Socket, u16> {
        Socket::open(&format!("ws://{}{path}", self.address), headers).await
    }

    pub fn dial(&self, auth_token: Option<&str>) -> Dial {
        Dial::new(&self.address, auth_token.map(String::from)).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", *self.log.borrow());
        }
    }
}
