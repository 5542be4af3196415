//! The example, on the real local models, blocks a card over every channel.

use maestro_tests::{PATIENCE, Project, Voice, assert_contains, in_time, real_time, texts, transcribe};
use maestro_voice::audio::{Clip, Format};
use serde_json::json;
use std::path::Path;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const QUESTION: &str = "Shall I block your debit card now?";
const BLOCKED: &str = "Your debit card ending in 7305 is now blocked.";

fn bank() -> Project {
    Project::copy_of("examples/bank")
}

fn text_only_bank() -> Project {
    bank().with("integrations.yml", "llm: {provider: builtin}\nchannels: {rest: {}, websocket: {}}\n")
}

fn stored(project: &Project) -> String {
    project.query("maestro.db", "SELECT record FROM events").join("\n")
}

#[track_caller]
fn assert_blocked_once(project: &Project) {
    assert_eq!(project.query("bank.sqlite", "SELECT what FROM orders"), ["block the debit card"]);
}

/// Piper is random, and slurs the odd take, so a take is kept only if one of `words` can be made out.
async fn record_clearly(text: &str, words: &[&str], file: &Path) {
    for _ in 0..5 {
        Voice::Piper.record(text, file).await;
        let by_phone =
            Clip::decoded(Format::TELEPHONE, &Clip::read_wav(file).unwrap().encoded(Format::TELEPHONE));
        let heard = transcribe(by_phone).await.replace(|character: char| !character.is_alphanumeric(), "");
        if words.iter().any(|word| heard.contains(word)) {
            return;
        }
    }
    panic!("no take of `{text}` was intelligible");
}

async fn block_a_card_by_phone(voice: Voice) {
    let _alone = real_time().await;
    let project = bank();
    let turns: [(_, _, &[_]); 3] = [
        ("request.wav", "I want to block my debit card.", &["blockmydebitcard"]),
        ("pin.wav", "My PIN is four, eight, two, one.", &["4821", "foureighttwoone"]),
        // Down a telephone line, Whisper makes out no more of eSpeak's consent than its first word.
        (
            "yes.wav",
            if matches!(voice, Voice::Espeak(_)) { "Yes." } else { "Yes, go ahead." },
            &["yesgoahead"],
        ),
    ];
    for (file, text, words) in turns {
        match voice {
            Voice::Piper => record_clearly(text, words, &project.path().join(file)).await,
            _ => voice.record(text, &project.path().join(file)).await,
        }
    }
    let daemon = project.run().await;
    let arguments =
        [&["call", &daemon.address, "--out", "heard.wav", "--wav"], &turns.map(|turn| turn.0)[..]];
    let printed = project.maestro(&arguments.concat(), "").await.succeeded();
    let saved = transcribe(Clip::read_wav(&project.path().join("heard.wav")).unwrap()).await;
    // Only the last answer has any of these, and Whisper may miss one.
    let tells_of_the_block =
        |text: &str| ["now blocked", "ending in", "7305"].iter().any(|part| text.contains(part));
    let answer = printed.split("you> yes.wav").nth(1).unwrap();
    assert!(
        tells_of_the_block(answer) && tells_of_the_block(&saved),
        "{printed}{saved}\n{}",
        stored(&project)
    );
    assert_blocked_once(&project);
}

#[tokio::test]
async fn by_phone_in_pipers_voice() {
    block_a_card_by_phone(Voice::Piper).await;
}

#[tokio::test]
async fn by_phone_in_flites_voice() {
    block_a_card_by_phone(Voice::Flite("rms")).await;
}

#[tokio::test]
async fn by_phone_in_espeaks_voice() {
    block_a_card_by_phone(Voice::Espeak("en-us")).await;
}

#[tokio::test]
async fn a_caller_talks_over_the_greeting_and_keys_the_pin() {
    let _alone = real_time().await;
    let greeting = format!("Welcome. {}", "Please note that our opening hours have changed. ".repeat(8));
    let project =
        bank().with("responses.yml", &format!("responses:\n  utter_greet:\n    - text: {greeting}\n"));
    let request = project.path().join("request.wav");
    Voice::Flite("slt").record("How much money is in my savings account?", &request).await;
    let daemon = project.run().await;
    let mut caller = daemon.dial(None).call("+15555550100").await.unwrap();
    caller.wait_for_speech(PATIENCE).await.unwrap();
    // A greeting of which nothing was heard would be said again.
    caller.say(&Clip { rate: 8000, samples: vec![0; 3 * 8000] }).await.unwrap();
    caller.say(&Clip::read_wav(&request).unwrap()).await.unwrap();
    assert!(caller.listen(PATIENCE, Duration::from_secs(1)).await.unwrap().was_cut);
    while !stored(&project).contains("utter_ask_pin") {
        caller.listen(PATIENCE, Duration::from_secs(1)).await.unwrap();
    }
    caller.press("4821").await.unwrap();
    while !stored(&project).contains("$8,300") {
        caller.listen(PATIENCE, Duration::ZERO).await.unwrap();
    }
    let cuts = project
        .query("maestro.db", "SELECT record ->> 'heard' || '' FROM events WHERE record ->> 'event' = 'cut'");
    assert!((1..greeting.len() / 2).contains(&cuts[0].parse().unwrap()), "{}", stored(&project));
}

#[tokio::test]
async fn over_rest_with_a_kill_before_the_confirmation() {
    let project = text_only_bank();
    let daemon = project.run().await;
    assert_contains(&daemon.say("ann", "I want to block my debit card").await, "PIN");
    assert_eq!(daemon.say("ann", "4821").await, QUESTION);
    daemon.kill().await;

    let daemon = project.run().await;
    assert!(!daemon.say("bob", "yes").await.contains(BLOCKED));
    assert_contains(&daemon.say("ann", "yes").await, BLOCKED);
    daemon.say("ann", "yes").await;
    assert_blocked_once(&project);
}

#[tokio::test]
async fn over_the_web_socket_with_a_kill_before_the_button() {
    let project = text_only_bank();
    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    let token = socket.start().await;
    assert_contains(&texts(&socket.say("I lost my card").await), "PIN");
    let buttons = socket.say("4821").await[0]["buttons"].clone();
    assert_eq!(buttons[0]["title"], "Debit");
    daemon.kill().await;

    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    let session = socket.resume(&token).await;
    let messages = session["messages"].as_array().unwrap();
    assert_eq!(messages[1], json!({"from": "user", "text": "I lost my card"}));
    assert_eq!(messages.last().unwrap()["buttons"], buttons);
    assert_eq!(texts(&socket.say(buttons[0]["payload"].as_str().unwrap()).await), QUESTION);
    assert_contains(&texts(&socket.say("yes").await), BLOCKED);
    assert_blocked_once(&project);
}

#[tokio::test]
async fn in_the_terminal_with_a_kill_before_the_confirmation() {
    let project = bank();
    let mut chat = project.spawn(&["chat"]);
    chat.stdin.as_mut().unwrap().write_all(b"I lost my card\r\n\n4821\n1\n").await.unwrap();
    let mut lines = BufReader::new(chat.stdout.take().unwrap()).lines();
    while !in_time("a line", lines.next_line()).await.unwrap().unwrap().contains(QUESTION) {}
    chat.kill().await.unwrap();

    let resumed = project.maestro(&["chat"], "1\n").await.succeeded();
    assert!(resumed.starts_with(&format!("bot> {QUESTION}\n     1. Yes\n")), "{resumed}");
    assert_contains(&resumed, BLOCKED);
    assert_blocked_once(&project);
    let afresh = project.maestro(&["chat", "--new"], "").await;
    assert_eq!((&*afresh.stdout, &*afresh.stderr), ("bot> Welcome to Harbor Bank. How can I help?\n", ""));
}
