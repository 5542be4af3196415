//! One daemon with every channel, on stand-ins that answer at once; then its store.

use crate::{Column, inputs};
use maestro_tests::carriers::Carrier;
use maestro_tests::{
    ADMIN_TOKEN, Answer, Daemon, Model, Project, Receiver, SpeechVendors, assert_contains, http, in_time,
    node, sentence, texts,
};
use reqwest::Method;
use serde_json::{Value, json};
use std::iter::repeat_n;
use std::time::{Duration, Instant, UNIX_EPOCH};

const GREETING: &str = "Hi.";

struct Bench<'a> {
    column: &'a mut Column,
    scale: usize,
    model: Model,
    message: String,
    reply: String,
}

pub async fn all(column: &mut Column, scale: usize) {
    let (model, speech) = (Model::start().await, SpeechVendors::start(Duration::ZERO).await);
    speech.will_hear(&["Where is my order now?"]);
    let slack = Receiver::start("/chat.postMessage", |_| axum::Router::new()).await;
    let carriers = Carrier::ALL.map(|carrier| carrier.settings(8000, &speech.settings("deepgram"))).concat();
    let integrations = model.integrations(&format!(
        "channels:\n  rest: {{public: true}}\n  websocket: {{public: true}}\n  socketio: {{public: true}}\n  \
         slack: {{slack_token: xoxb-1, slack_signing_secret: secret, api_base: 'http://{}'}}\n{carriers}{}",
        slack.address,
        inputs::UNLIMITED
    ));
    let project = (inputs::project(scale, &integrations).with_admin_token())
        .with("responses.yml", &format!("responses: {{utter_greet: [{GREETING}]}}"));
    let (message, reply) = (inputs::prose(0, 2 * scale), inputs::prose(100, 6 * scale));
    let mut bench = Bench { column, scale, model, message, reply };

    let daemon = project.run().await;
    for _ in 0..6 {
        daemon.say("copied", "Is my parcel late?").await;
    }
    bench.text(&daemon, &slack).await;
    bench.calls(&daemon).await;
    daemon.kill().await;
    inputs::fill_store(&project, scale);
    bench.admin(&project).await;
    bench.column.command(&project, "store backup copy.db", 1).await;
    bench.column.command(&project, "store restore copy.db --replace", 1).await;
}

impl Column {
    async fn in_node(&mut self, arguments: &[&str]) {
        let times: Vec<(String, f64)> = serde_json::from_str(&node("timing.mjs", arguments).await).unwrap();
        for (what, millis) in times {
            self.add(&what, vec![Duration::from_secs_f64(millis / 1000.0)]);
        }
    }
}

impl Bench<'_> {
    fn script_replies(&self) {
        self.model.take_requests();
        self.model.will(repeat_n(Answer::text(&self.reply), 100));
    }

    async fn text(&mut self, daemon: &Daemon, slack: &Receiver) {
        self.script_replies();
        let Self { column, scale, model, message, reply } = self;
        let rest = async |run| daemon.say(&format!("rest {run}"), message).await;
        assert_contains(&column.time("REST: a greeting and a turn", 9, rest).await, reply);
        let socket = async |_| {
            let mut socket = daemon.socket().await;
            socket.start().await;
            texts(&socket.say(message).await)
        };
        assert_contains(&column.time("Web socket: the same", 9, socket).await, reply);
        let (mut seen, last_desk) = (0, format!("Desk {}", 99 + 6 * *scale));
        let post = async |run: usize| {
            let event = json!({"type": "message", "channel": format!("D{run}"), "channel_type": "im",
                "user": format!("U{run}"), "text": message, "ts": format!("1.{run}")});
            let body =
                json!({"type": "event_callback", "event_id": format!("Ev{run}"), "event": event}).to_string();
            let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
            let signature =
                maestro_channels::secret::sign("secret", &[format!("v0:{now}:{body}").as_bytes()]);
            let request = (http().post(daemon.url("/webhooks/slack/webhook")).body(body))
                .header("x-slack-request-timestamp", now)
                .header("x-slack-signature", format!("v0={}", hex::encode(signature)));
            request.send().await.unwrap().error_for_status().unwrap();
            // A long reply comes in several posts.
            while !slack.posts(seen + 1).await[seen].body.contains(&last_desk) {
                seen += 1;
            }
            seen += 1;
        };
        column.time("Slack: the same", 9, post).await;
        column.in_node(&["socketio", &daemon.url(""), message]).await;
        let search = async |run| {
            model.will([Answer::call("search_knowledge", json!({"query": message})), Answer::text("Found.")]);
            daemon.say(&format!("search {run}"), message).await;
            model.take_requests().pop().unwrap().to_string()
        };
        assert_contains(&column.time("REST: a turn that searches the references", 9, search).await, "Rule ");

        let mut times = Vec::new();
        for turn in 0..30 * *scale {
            model.take_requests();
            let began = Instant::now();
            daemon.say("long", &inputs::prose(turn, 2)).await;
            times.push(began.elapsed());
        }
        column.add("REST: the last turns of a long conversation", times.split_off(times.len() - 9));
    }

    async fn calls(&mut self, daemon: &Daemon) {
        let (greeting, tick) = (SpeechVendors::PACE * GREETING.len() as u32, Duration::from_millis(20));
        for carrier in Carrier::ALL {
            self.script_replies();
            let call = carrier.call(daemon).await;
            let mut phone = call.dial();
            phone.hear(greeting).await;
            let speech_ends = Instant::now() + sentence().duration();
            phone.say(sentence());
            phone.hear(greeting + tick).await;
            self.column.add(&format!("`{}`: voice to voice", carrier.name()), vec![speech_ends.elapsed()]);
            phone.hang_up().await;
        }
    }

    async fn admin(&mut self, project: &Project) {
        let daemon = project.run().await;
        let indexed = async |_| {
            let unindexed = "SELECT '' FROM conversations WHERE id >= 1000 AND id NOT IN (SELECT conversation FROM digests)";
            while !project.query("maestro.db", unindexed).is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        in_time("the index", self.column.time("Indexing a whole store for search", 1, indexed)).await;
        for (what, path) in [
            ("the project", "project"),
            ("the overview", "overview"),
            ("a search", "conversations?query=parcel"),
            ("the long conversation", "conversations/rest:long"),
            ("its state", "conversations/rest:long/state"),
            ("its export", "people/long"),
        ] {
            self.column.time(&format!("Admin API: {what}"), 9, async |_| daemon.read(path).await).await;
        }
        let save = async |_| daemon.api(Method::POST, "conversations/rest:long/test", json!({})).await;
        self.column.time("Admin API: saving it as a test", 1, save).await;
        self.column.in_node(&["console", &daemon.url(""), ADMIN_TOKEN]).await;
        let erase = async |_| daemon.api(Method::DELETE, "people/long", Value::Null).await;
        assert_eq!(
            self.column.time("Admin API: erasing a person", 1, erase).await["deleted_conversations"],
            1
        );
        daemon.kill().await;
    }
}
