//! Calls over every carrier, on the stand-ins for Deepgram and the model.

mod conformance;
mod deploys;
mod outbound;
mod particulars;
mod recording;
mod timeline;

use crate::turns::opening;
use maestro_tests::carriers::{Call, Carrier};
use maestro_tests::{Daemon, Model, Project, SpeechVendors};
use serde_json::Value;
use std::time::Duration;

const GREETING: &str = "Your code please";
const GOODBYE: &str = "Goodbye for now";
const ANNOUNCEMENT: &str = "Please hold on";
const APOLOGY: &str = "Nobody is there";
const GREET: &str = "{id: greet, action: utter_greet}";
const ASK: &str = "{id: ask, collect: code, utterance: utter_greet}";
const PART: &str = "{id: bye, action: utter_bye}, {id: end, action: action_hangup}";

/// A daemon with every carrier on.
struct Centre {
    project: Project,
    daemon: Daemon,
    model: Model,
    deepgram: SpeechVendors,
}

impl Centre {
    /// `steps` are those of each call's opening.
    async fn open(steps: &str) -> Self {
        Self::open_with(steps, GREETING, "", |project| project).await
    }

    /// `shared` goes among each channel's keys.
    async fn open_with(
        steps: &str,
        greeting: &str,
        shared: &str,
        edit: impl FnOnce(Project) -> Project,
    ) -> Self {
        let (model, deepgram) = (Model::start().await, SpeechVendors::start(Duration::ZERO).await);
        let shared = format!("{}, silence_timeout: 600, {shared}", deepgram.settings("deepgram"));
        let channels = Carrier::ALL.map(|carrier| carrier.settings(16_000, &shared)).concat();
        let rest = "transfers: {desk: {to: '${DESK:-+15555550123}'}}\nlimits: {calls_per_caller: 100/min}";
        let responses = [
            ("greet", greeting),
            ("bye", GOODBYE),
            ("call_transfer", ANNOUNCEMENT),
            ("call_transfer_failed", APOLOGY),
        ];
        let responses =
            responses.map(|(name, text)| format!("  utter_{name}: [{{text: {text}}}]\n")).concat();
        let (file, skill) = opening(steps);
        let code = "schema:\n  public:\n    code: {type: text, digits: 4, pii: true}\n";
        let project = Project::small(&model.integrations(&format!("channels:\n{channels}{rest}")))
            .with("responses.yml", &format!("responses:\n{responses}"))
            .with("memory.yml", "user_phone: {type: text, seed: true}\norder: {type: text, seed: true}\n")
            .with("skills/default_session_start/memory.yml", code)
            .with(file, &skill);
        let project = edit(project);
        Self { daemon: project.run().await, project, model, deepgram }
    }

    /// Runs `test` over every carrier at once.
    async fn each(&self, test: impl AsyncFn(Call)) {
        let run = async |carrier: Carrier| test(carrier.call(&self.daemon).await).await;
        futures_util::future::join_all(Carrier::ALL.map(run)).await;
    }

    /// Waits for the call to end, and gives its conversation's events.
    async fn events(&self, call: &Call) -> Vec<Value> {
        self.daemon.wait_for_log(&format!("a call ended call_id=\"{}\"", call.id)).await;
        let sql = format!(
            "SELECT record FROM events JOIN conversations ON id = conversation \
             WHERE channel = '{}' AND sender = '{}' ORDER BY seq",
            call.carrier.name(),
            call.id
        );
        self.project.query("maestro.db", &sql).iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }
}

fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == name).collect()
}

fn time_to_say(texts: &[&str]) -> Duration {
    SpeechVendors::PACE * texts.concat().len() as u32
}
