//! The console, in Chromium. The steps are in `tests/js/console.mjs`.

use axum::extract::Query;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use maestro_tests::{
    ADMIN_TOKEN, Answer, Daemon, Model, Project, SpeechVendors, Voice, assert_contains, node, serve,
};
use maestro_voice::audio::Clip;
use serde_json::json;
use std::collections::HashMap;

const MARKUP: &str = r#"<img src=x onerror="throw 1">"#;

async fn browse(daemon: &Daemon, scenario: &str, more: &[&str]) -> String {
    node("console.mjs", &[&[scenario, &daemon.url(""), ADMIN_TOKEN], more].concat()).await
}

#[tokio::test]
async fn a_chat_by_keyboard_shows_its_state_and_becomes_a_test_that_passes() {
    let gated = "---\nname: Statement\ndescription: Post a statement.\nrequires: session.project.verified\n---\n\n\
                 :::ordered_block id=main\nsteps: [{id: say, action: utter_greet}]\n:::\n";
    let project = (Project::copy_of("examples/bank").with_admin_token())
        .with("integrations.yml", "llm: {provider: builtin}\nchannels: {rest: {}}")
        .with("skills/statement/skill.md", gated);
    let saved = browse(&project.run().await, "chat", &[]).await;

    let tests = project.path().join("tests/e2e").read_dir().unwrap().map(|file| file.unwrap().path());
    tests.filter(|file| !file.ends_with(&saved)).for_each(|file| std::fs::remove_file(file).unwrap());
    assert_contains(&project.maestro(&["test"], "").await.succeeded(), "1 passed");
}

#[tokio::test]
async fn a_timeline_shows_each_step_and_keeps_markup_as_text() {
    let code = r#"
class Words(BaseModel):
    text: str

@skill(name="tides", version="0.1.0")
class Tides:
    @operation(id="echo", kind="tool", description="Echoes.")
    async def echo(self, input: Words) -> Words:
        return input

    @operation(id="explain", kind="llm", description="Explains.")
    async def explain(self, input: Words) -> Words:
        return input
"#;
    let model = Model::start().await;
    let skill =
        "---\nname: Talk\ndescription: Tides.\nimport_tools: [tides.echo, tides.explain]\n---\n\nChat.\n";
    let project = (Project::for_catalog(&model.integrations("channels: {rest: {}}")).with_tides("", code))
        .with("skills/talk/skill.md", skill);
    let daemon = project.run().await;
    for sender in 0..52 {
        daemon.say(&format!("other{sender}"), "Hello").await;
    }
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("tides__echo", json!({"text": MARKUP})),
        Answer::call("tides__explain", json!({"text": MARKUP})),
        Answer::text(&format!("High water. {MARKUP}")),
    ]);
    daemon.say(MARKUP, MARKUP).await;
    browse(&daemon, "timeline", &[]).await;
    assert_eq!(daemon.admin(reqwest::Method::GET, "/api/conversations/rest:other0", json!({})).await.0, 200);

    let _project = project.with("agent.yml", "agent:\n  id: small\n  persona: You are wordy.\n");
    daemon.reload().await;
    browse(&daemon, "changedPrompt", &[]).await;
}

#[tokio::test]
async fn a_catalog_skill_is_given_its_secrets_connected_and_tested() {
    let code = r#"
from typing import Literal

class Forecast(BaseModel):
    harbour: str
    days: int = Field(1, le=14)
    unit: Literal["metres", "feet"] | None = None
    marks: list[str] = []
    offsets: dict[str, int] = {}
    spring: bool = False

@skill(name="tides", version="0.1.0")
class Tides:
    secrets: Secrets

    @operation(id="forecast", kind="tool", description="High and low water.")
    async def forecast(self, input: Forecast) -> Forecast:
        assert (await self.secrets.require_oauth("account"))["access_token"] == "the-granted-token"
        return input
"#;
    let consent = async |Query(asked): Query<HashMap<String, String>>| {
        assert_eq!(asked["client_id"], "the-client-of-the-test");
        Redirect::to(&format!("{}?code=granted&state={}", asked["redirect_uri"], asked["state"]))
    };
    let grant = async || {
        Json(json!({"access_token": "the-granted-token", "refresh_token": "again", "expires_in": 3600}))
    };
    let provider = serve(Router::new().route("/authorize", get(consent)).route("/token", post(grant))).await;
    let manifest = format!(
        "[[secrets]]\nname = 'client_id'\n[[secrets]]\nname = 'account'\nkind = 'oauth2'\n[secrets.oauth]\n\
         authorize_url = '{provider}/authorize'\ntoken_url = '{provider}/token'\nclient_id = 'client_id'"
    );
    let project = Project::for_catalog(&Model::start().await.integrations("channels: {rest: {}}"))
        .with_tides(&manifest, code);
    let daemon = project.run().await;
    browse(&daemon, "catalog", &[]).await;

    let connect = daemon.admin_request(reqwest::Method::POST, "/api/catalog/tides/secrets/account/connect");
    let proxied = connect.header("x-forwarded-proto", "https").header("x-forwarded-host", "bot.test, inner");
    assert_contains(&proxied.send().await.unwrap().text().await.unwrap(), "https://bot.test/oauth/callback");
}

#[tokio::test]
async fn a_spoken_turn_shows_what_was_heard_its_waterfall_and_its_recording() {
    let (model, deepgram) = (Model::start().await, SpeechVendors::start(std::time::Duration::ZERO).await);
    deepgram.will_hear(&["Tell me about the tides."; 20]);
    model.will(vec![
        Answer::text(&format!(
            "{}The end.",
            "The water comes in and goes out again. ".repeat(12)
        ));
        20
    ]);
    let engines = format!("silence_timeout: 600, {}", deepgram.settings("deepgram"));
    let channel =
        format!("channels:\n  inspector: {{{engines}}}\n  browser_audio: {{recording: true, {engines}}}");
    let project = (Project::small(&model.integrations(&channel)).with_admin_token())
        .with("responses.yml", "responses: {utter_greet: [Hi.]}");
    let microphone = project.path().join("microphone.wav");
    Voice::Piper.record("Tell me about the tides.", &microphone).await;
    let mut clip = Clip::read_wav(&microphone).unwrap();
    clip.samples.splice(..0, vec![0; 3 * clip.rate as usize]);
    clip.write_wav(&microphone).unwrap();

    browse(&project.run().await, "talk", &[microphone.to_str().unwrap()]).await;
    assert_contains(&deepgram.spoken().concat(), "The water comes in");
}
