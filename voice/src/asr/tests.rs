//! Deepgram's recognizers, against a stand-in.

use super::*;
use crate::testing::provider::{Connection, Provider, open, quietly};
use serde_json::{Value, json};

async fn start(name: &str) -> (Provider, Relay) {
    let (provider, mut engine) = Provider::start(name).await;
    engine.options.insert("endpointing".into(), 250.into());
    let voice = maestro_config::SpeechEngine { name: "deepgram".into(), ..engine.clone() };
    (provider, open(vec![engine], vec![voice]).0)
}

/// Says a second of `byte` and pauses.
fn say(asr: &mut Relay, byte: u8) {
    asr.cue(Cue::Speech);
    (0..50).for_each(|_| asr.hear(&[byte; 160], false));
    asr.cue(Cue::Finalize(crate::detect::PAUSE));
}

async fn accept_until(provider: &Provider, asr: &mut Relay, request: &str) -> Connection {
    let part = async {
        let mut connection = provider.accept().await;
        connection.expect(request).await;
        connection
    };
    quietly(|cx| asr.poll(cx), part).await
}

async fn transcript(asr: &mut Relay) -> (String, bool) {
    match std::future::poll_fn(|cx| asr.poll(cx)).await {
        Event::Transcript { text, is_settled } => (text, is_settled),
        other => panic!("{other:?}"),
    }
}

fn results(text: &str, until: f64, flags: &[&str]) -> Value {
    let mut results = json!({"type": "Results", "start": 0.0, "duration": until,
        "channel": {"alternatives": [{"transcript": text}]}});
    flags.iter().for_each(|flag| results[flag] = true.into());
    results
}

fn turn_info(event: &str, text: &str, until: f64) -> Value {
    json!({"type": "TurnInfo", "event": event, "transcript": text, "audio_window_end": until})
}

const FORCED: &[&str] = &["is_final", "from_finalize"];

#[tokio::test]
async fn nova_gets_phone_audio_as_it_is_and_its_pieces_add_up() {
    let (provider, mut asr) = start("deepgram").await;
    say(&mut asr, 1);
    let mut nova = accept_until(&provider, &mut asr, "Finalize").await;
    let query = "model=nova-3&language=en&interim_results=true&endpointing=250&smart_format=true";
    assert_eq!(nova.path_and_query, format!("/v1/listen?{query}&encoding=mulaw&sample_rate=8000"));
    assert_eq!(nova.audio, [1; 8000]);

    say(&mut asr, 2);
    quietly(|cx| asr.poll(cx), nova.expect("Finalize")).await;
    nova.send(json!({"type": "SpeechStarted", "channel": [0, 1]})).await;
    nova.send(results("Too", 0.5, &[])).await;
    nova.send(results("Two", 1.0, FORCED)).await;
    nova.send(results("tickets.", 2.0, FORCED)).await;
    for (text, is_settled) in [("Too", false), ("Two", false), ("Two tickets.", true)] {
        assert_eq!(transcript(&mut asr).await, (text.into(), is_settled));
    }
}

#[tokio::test]
async fn a_dropped_connection_is_replaced_and_a_mute_one_leaves_its_unread_audio_to_the_next() {
    let ((first, one), (second, other)) =
        (Provider::start("deepgram").await, Provider::start("deepgram").await);
    let mut asr = open(vec![one.clone(), other], vec![one]).0;
    say(&mut asr, 1);
    let mut dropped = accept_until(&first, &mut asr, "Finalize").await;
    dropped.send(results("Two", 1.0, FORCED)).await;
    transcript(&mut asr).await;
    drop(dropped);
    say(&mut asr, 2);
    let mut mute = accept_until(&first, &mut asr, "Finalize").await;
    mute.send(results("tick", 0.5, &[])).await;
    assert_eq!(transcript(&mut asr).await, ("Two tick".into(), false));
    let mut working = accept_until(&second, &mut asr, "Finalize").await;
    assert!(mute.audio == [2; 8000] && working.audio == [2; 8000]);
    working.send(results("tickets.", 1.0, &["is_final"])).await;
    assert_eq!(transcript(&mut asr).await, ("Two tickets.".into(), true));
}

#[tokio::test]
async fn a_wrong_key_fails_at_once_and_an_outage_after_four_attempts() {
    for (status, attempts) in [(401, 1), (503, 4)] {
        let (provider, mut asr) = start("deepgram").await;
        for _ in 0..attempts {
            quietly(|cx| asr.poll(cx), provider.refuse(status)).await;
        }
        let event = std::future::poll_fn(|cx| asr.poll(cx)).await;
        assert!(matches!(event, Event::RecognitionFailed { is_lasting: true }));
    }
}

#[tokio::test]
async fn flux_is_forced_when_it_hesitates_and_its_eager_words_are_used_once() {
    let (provider, mut asr) = start("deepgram_flux").await;
    say(&mut asr, 1);
    let mut flux = accept_until(&provider, &mut asr, "ForceEndTurn").await;
    let query = "model=flux-general-en&eager_eot_threshold=0.5&encoding=mulaw&sample_rate=8000";
    assert_eq!(flux.path_and_query, format!("/v2/listen?{query}"));
    flux.send(turn_info("EagerEndOfTurn", "Two tickets", 1.0)).await;
    assert_eq!(transcript(&mut asr).await, ("Two tickets".into(), true));

    asr.cue(Cue::NextTurn);
    flux.send(turn_info("TurnResumed", "Two tickets, please", 1.0)).await;
    flux.send(turn_info("EndOfTurn", "Two tickets, please.", 1.0)).await;
    assert_eq!(transcript(&mut asr).await, ("please".into(), false));
    assert_eq!(transcript(&mut asr).await, ("please.".into(), true));
}

#[tokio::test]
async fn a_sound_in_which_flux_finds_no_words_is_settled_without_an_end_of_turn() {
    let (provider, mut asr) = start("deepgram_flux").await;
    say(&mut asr, 1);
    asr.hear(&[0xff; 4000], true);
    let mut flux = quietly(|cx| asr.poll(cx), provider.accept()).await;
    quietly(|cx| asr.poll(cx), flux.expect("ForceEndTurn")).await;
    for (text, until) in [("", 1.0), ("", 1.4), ("Later", 1.5)] {
        flux.send(turn_info("Update", text, until)).await;
    }
    assert_eq!(transcript(&mut asr).await, (String::new(), true));
}
