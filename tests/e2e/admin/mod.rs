//! The admin API, metrics, logs and traces.

mod access;
mod conversations;
mod privacy;
mod telemetry;

use maestro_tests::{Daemon, Project, python};
use serde_json::Value;

const PIN: &str = "4821";
const BLOCK: [&str; 3] = ["Block my debit card", "four eight two one", "yes"];

const VALIDATE: &str = r#"
import json, sys, jsonschema, openapi_spec_validator
description = json.load(open(sys.argv[1]))
openapi_spec_validator.validate(description)
for method, path, answer in json.loads(sys.argv[2]):
    schema = description["paths"]["/api/" + path][method]["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate(answer, {**schema, "components": description["components"]})
"#;

fn bank(rest: &str) -> Project {
    let integrations =
        format!("llm: {{provider: builtin}}\nchannels: {{rest: {{}}, websocket: {{}}}}\n{rest}");
    Project::copy_of("examples/bank").with("integrations.yml", &integrations).with_admin_token()
}

async fn say_all(daemon: &Daemon, sender: &str, texts: &[&str]) {
    for text in texts {
        daemon.say(sender, text).await;
    }
}

/// Each is a method, a path as the description has it, and an answer.
pub async fn assert_described(answers: &[(&str, &str, &Value)]) {
    let description = concat!(env!("CARGO_MANIFEST_DIR"), "/../gateway/src/api/openapi.json");
    python(VALIDATE, &[description, &serde_json::to_string(answers).unwrap()]).await;
}

pub fn steps<'a>(timeline: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = |value: &'a Value, key: &str| value[key].as_array().unwrap().iter();
    let turns = all(timeline, "sessions").flat_map(|session| all(session, "turns"));
    turns.flat_map(|turn| all(turn, "steps")).filter(|step| step["kind"] == kind).collect()
}
