//! Whole calls to the daemon while its providers fail.

use futures_util::future::join_all;
use maestro_channels::twilio::caller::{Caller, NoSpeech, Speech};
use maestro_core::Service;
use maestro_core::event::{Consumption, Event};
use maestro_stand_ins::{Fault, Fuse, SpeechVendors};
use maestro_tests::outage::{Outage, logs_by_caller};
use maestro_tests::{
    Answer, Daemon, Model, PATIENCE, Project, assert_contains, in_time, real_time, sentence, transcribe,
};
use std::time::Duration;

const NUMBER: &str = "+15555550100";

fn project(llm: &str, engines: &str, rest: &str) -> Project {
    Project::small(&format!(
        "{llm}\nchannels: {{twilio_media_streams: {{{engines}, silence_timeout: 600}}}}\n{rest}"
    ))
    .with("responses.yml", "responses:\n  utter_greet:\n    - text: Welcome to the shop.\n")
}

async fn stand_ins() -> (Model, SpeechVendors) {
    let vendors = SpeechVendors::start(Duration::ZERO).await;
    vendors.will_hear(&["Where is my order?"]);
    (Model::start().await, vendors)
}

async fn call(daemon: &Daemon) -> Caller {
    daemon.dial(None).call(NUMBER).await.unwrap()
}

async fn hear(caller: &mut Caller) -> Result<Speech, NoSpeech> {
    caller.listen(PATIENCE, Duration::from_secs(1)).await
}

async fn log_when(project: &Project, has_come: impl Fn(&Event) -> bool) -> Vec<maestro_core::event::Record> {
    let poll = async {
        loop {
            match logs_by_caller(project).remove(NUMBER) {
                Some(log) if log.iter().any(|record| has_come(&record.event)) => return log,
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    in_time("an event to be stored", poll).await
}

#[tokio::test]
async fn calls_outlive_a_first_provider_of_any_kind_that_is_killed_or_frozen() {
    let outages = [Service::Asr, Service::Tts, Service::Model].map(|service| {
        [false, true].map(|freezes| Outage { service, freezes, engine: "deepgram", calls: 2 })
    });
    for report in join_all(outages.as_flattened().iter().map(Outage::run)).await {
        assert!(report.is_flawless(), "{report}");
    }
}

#[tokio::test]
async fn the_local_engines_take_over_and_the_log_has_the_reasons_but_no_key() {
    let (_turn, (model, vendors)) = (real_time().await, stand_ins().await);
    vendors.will_fail([Fault::NoCredit]);
    let deaf = SpeechVendors::engine("deepgram", vendors.address).replace(SpeechVendors::KEY, "wrong-key");
    let broke = SpeechVendors::engine("cartesia", vendors.address);
    let engines =
        format!("asr: [{{{deaf}}}, {{name: whisper}}], tts: [{{{broke}, patience: 120}}, {{name: piper}}]");
    let project = project(&model.integrations(""), &engines, "");
    let daemon = project.run().await;
    let mut caller = call(&daemon).await;
    assert_contains(&transcribe(hear(&mut caller).await.unwrap().audio).await, "welcome");
    caller.say(&sentence()).await.unwrap();
    model.wait_for_requests(1).await;
    assert_contains(&model.requests()[0].to_string().to_lowercase(), "my order");

    let log = daemon.wait_for_log("voice cartesia failed: HTTP 402").await;
    assert_contains(&log, SpeechVendors::NO_CREDIT);
    assert_contains(&log, "recognizer deepgram failed: HTTP 401: Invalid credentials: Token [key]");
    assert!(!log.contains("wrong-key") && vendors.refused_keys() == 1);
}

#[tokio::test]
async fn with_no_voice_left_the_caller_hears_the_apology_and_is_transferred_or_let_go() {
    let meet = async |transfers: &str| {
        let (model, vendors) = stand_ins().await;
        let fuse = Fuse::before(vendors.address).await;
        fuse.kill();
        let [asr, tts] = [vendors.address, fuse.address].map(|at| SpeechVendors::engine("deepgram", at));
        let project = project(&model.integrations(""), &format!("asr: {{{asr}}}, tts: {{{tts}}}"), transfers);
        let daemon = project.run().await;
        let mut caller = call(&daemon).await;
        let apology = caller.listen(PATIENCE, PATIENCE).await.unwrap().audio;
        let is_end = |event: &Event| matches!(event, Event::TransferStarted { .. } | Event::SessionEnded);
        let log = log_when(&project, is_end).await;
        assert!(log.iter().any(|record| matches!(record.event, Event::Cut { heard: 0, .. })));
        (
            apology.duration() > Duration::from_secs(3),
            log.into_iter().map(|it| it.event).find(is_end).unwrap(),
        )
    };
    let (let_go, transferred) =
        tokio::join!(meet(""), meet("transfers: {desk: {to: '+15550123', on_outage: true}}"));
    assert_eq!(let_go, (true, Event::SessionEnded));
    assert_eq!(transferred.1, Event::TransferStarted { destination: "desk".into() });
}

#[tokio::test]
async fn a_slow_model_brings_a_holding_line_and_a_dead_one_ends_the_call_on_the_second_try() {
    let (model, vendors) = stand_ins().await;
    let project = project(&model.integrations(""), &vendors.settings("deepgram"), "");
    let daemon = project.run().await;
    let mut caller = call(&daemon).await;
    hear(&mut caller).await.unwrap();
    model.hold(true);
    caller.say(&sentence()).await.unwrap();
    vendors.wait_until_asked_for("One moment").await;
    model.hold(false);
    for said in ["listening", "try again"] {
        vendors.wait_until_asked_for(said).await;
        hear(&mut caller).await.unwrap();
        model.will(vec![Answer::Failure(401); 9]);
        caller.say(&sentence()).await.unwrap();
    }
    vendors.wait_until_asked_for("technical trouble").await;
    while hear(&mut caller).await.is_ok() {}
}

#[tokio::test]
async fn a_conversations_log_adds_up_to_what_the_providers_were_given() {
    let (model, vendors) = stand_ins().await;
    let engines =
        vendors.settings_with_voice("azure", "elevenlabs").replace("api_key", "patience: 120, api_key");
    let project = project(&model.integrations(""), &engines, "");
    let daemon = project.run().await;
    let (began, mut caller) = (std::time::Instant::now(), call(&daemon).await);
    hear(&mut caller).await.unwrap();
    caller.say(&sentence()).await.unwrap();
    vendors.wait_until_asked_for("listening").await;
    hear(&mut caller).await.unwrap();
    caller.hang_up().await;
    let used = Consumption::of(&log_when(&project, |event| *event == Event::SessionEnded).await);
    assert_eq!(used.characters, vendors.spoken().concat().len() as u64);
    assert!((4.0..2.0 * began.elapsed().as_secs_f64()).contains(&used.audio_seconds), "{used:?}");
    assert!(used.prompt_tokens > 0 && used.completion_tokens > 0, "{used:?}");
}
