//! Web clients: Socket.IO's own client, the widget in Chromium, and REST from a page.

use maestro_tests::{Answer, Model, Project, SpeechVendors, Voice, assert_contains, http, node};
use maestro_voice::audio::Clip;
use serde_json::{Value, json};

async fn restaurant(channel: &str) -> Project {
    let project = Project::empty();
    project.maestro(&["init", "."], "").await.succeeded();
    project.with("integrations.yml", &format!("llm: {{provider: builtin}}\nchannels:\n  socketio: {channel}"))
}

#[tokio::test]
async fn socket_io_works_over_polling_and_web_sockets() {
    let project = restaurant("{}").await;
    let daemon = project.run().await;
    node("socketio.mjs", &["plain", &daemon.url("")]).await;
}

#[tokio::test]
async fn socket_io_ties_a_persistent_session_to_its_token() {
    let settings = "{jwt_key: key, session_persistence: true, socketio_path: /chat/io/, namespace: shop, \
                    user_message_evt: asked, bot_message_evt: answered}";
    let seeds = "tier: {type: text, seed: true}\naccount: {type: text, seed: true}";
    let project = restaurant(settings).await.with_admin_token().with("memory.yml", seeds);
    let daemon = project.run().await;
    node("socketio.mjs", &["jwt", &daemon.url("")]).await;
    let listed = daemon.read("conversations?limit=1").await;
    let shown =
        daemon.read(&format!("conversations/{}", listed["conversations"][0]["id"].as_str().unwrap())).await;
    assert_eq!(shown["sessions"][0]["metadata"], json!({"user_id": "ann", "tier": "plain"}));
    let erased = daemon.api(reqwest::Method::DELETE, "people/ann", serde_json::Value::Null).await;
    assert_eq!(erased["deleted_conversations"], 1);
}

#[tokio::test]
async fn the_widget_chats_resumes_and_shows_markup_as_text() {
    let model = Model::start().await;
    model.will([Answer::text("<script>throw 2</script> is text.")]);
    let greeting =
        "responses: {utter_greet: [{text: Pick one., buttons: [{title: <b>Bold</b>, payload: bold}]}]}";
    let project = Project::small(&model.integrations("channels: {websocket: {token: t}}"))
        .with("responses.yml", greeting);
    let daemon = project.run().await;
    node("widget.mjs", &["chat", &daemon.url("")]).await;
}

#[tokio::test]
async fn rest_streams_each_message_as_it_comes_to_any_page_with_the_token() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {rest: {token: t}}"))
        .with("responses.yml", "responses: {utter_greet: [Hi.]}");
    let daemon = project.run().await;
    let url = daemon.url("/webhooks/rest/webhook?stream=true");
    let preflight = http().request(reqwest::Method::OPTIONS, &url).header("origin", "https://example.com");
    let preflight = preflight
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization");
    assert_eq!(preflight.send().await.unwrap().headers()["access-control-allow-headers"], "authorization");

    model.hold(true);
    let request = http().post(url).bearer_auth("t").header("origin", "https://example.com");
    let mut response = request.json(&json!({"sender": "ann", "message": "hello"})).send().await.unwrap();
    assert_eq!(response.headers()["access-control-allow-origin"], "*");
    assert_eq!(response.chunk().await.unwrap().unwrap(), "{\"recipient_id\":\"ann\",\"text\":\"Hi.\"}\n");
    model.hold(false);
    assert_eq!(response.json::<Value>().await.unwrap()["text"], Model::UNSCRIPTED);
}

#[tokio::test]
async fn the_widget_makes_a_call_with_the_browsers_microphone() {
    let (model, deepgram) = (Model::start().await, SpeechVendors::start(std::time::Duration::ZERO).await);
    deepgram.will_hear(&["That is all, thank you."]);
    model.will(vec![Answer::call("hangup", json!({})); 3]);
    let channel = format!(
        "channels:\n  browser_audio: {{token: t, silence_timeout: 600, {}}}",
        deepgram.settings("deepgram")
    );
    let project = Project::small(&model.integrations(&channel))
        .with("responses.yml", "responses: {utter_greet: [Hi.]}");
    let microphone = project.path().join("microphone.wav");
    Voice::Piper.record("That is all, thank you.", &microphone).await;
    let mut clip = Clip::read_wav(&microphone).unwrap();
    // Chromium plays it in a loop, so the words come after the greeting however long the call takes to begin.
    clip.samples.splice(..0, vec![0; 4 * clip.rate as usize]);
    clip.write_wav(&microphone).unwrap();

    let daemon = project.run().await;
    node("widget.mjs", &["voice", &daemon.url(""), microphone.to_str().unwrap()]).await;
    assert_contains(&model.requests()[0].to_string(), "That is all");
    assert_contains(&deepgram.spoken().concat(), "Goodbye");
}
