//! Deepgram's voice, against a stand-in.

use super::*;
use crate::testing::provider::{Connection, Provider, open, quietly};
use serde_json::json;

async fn start() -> (Provider, Voices, Connection) {
    let (provider, engine) = Provider::start("deepgram").await;
    let mut tts = open(vec![engine.clone()], vec![engine]).1;
    let aura = quietly(|cx| tts.poll(cx), provider.accept()).await;
    (provider, tts, aura)
}

async fn next(tts: &mut Voices) -> Event {
    std::future::poll_fn(|cx| tts.poll(cx)).await
}

async fn ask(tts: &mut Voices, aura: &mut Connection, text: &str, is_fixed: bool) {
    tts.say(text.into(), is_fixed);
    let part = async {
        assert_eq!(aura.expect("Speak").await["text"], text);
        aura.expect("Flush").await;
    };
    quietly(|cx| tts.poll(cx), part).await;
}

async fn assert_spoken(tts: &mut Voices, expected: &[u8]) {
    assert!(matches!(next(tts).await, Event::Synthesized(audio) if audio == expected));
    assert!(matches!(next(tts).await, Event::SynthesisDone));
}

async fn speak(tts: &mut Voices, aura: &mut Connection, text: &str, is_fixed: bool) {
    ask(tts, aura, text, is_fixed).await;
    aura.send_audio(text.as_bytes()).await;
    aura.send(json!({"type": "Flushed"})).await;
    assert_spoken(tts, text.as_bytes()).await;
}

#[tokio::test]
async fn only_fixed_wording_is_remembered() {
    let (_provider, mut tts, mut aura) = start().await;
    assert_eq!(aura.path_and_query, "/v1/speak?model=aura-2-thalia-en&encoding=mulaw&sample_rate=8000");
    speak(&mut tts, &mut aura, "Hello.", false).await;
    speak(&mut tts, &mut aura, "Hello.", true).await;
    tts.say("Hello.".into(), true);
    assert_spoken(&mut tts, b"Hello.").await;
}

#[tokio::test]
async fn late_audio_of_a_cancelled_text_is_thrown_away() {
    let (_provider, mut tts, mut aura) = start().await;
    ask(&mut tts, &mut aura, "Old.", true).await;
    tts.cancel();
    quietly(|cx| tts.poll(cx), aura.expect("Clear")).await;
    ask(&mut tts, &mut aura, "New.", true).await;
    for (audio, notice) in [(b"old", "Flushed"), (b"old", "Cleared"), (b"new", "Flushed")] {
        aura.send_audio(audio).await;
        aura.send(json!({"type": notice})).await;
    }
    assert_spoken(&mut tts, b"new").await;
}

#[tokio::test]
async fn silence_or_an_error_is_a_failure_and_brings_a_fresh_connection() {
    let (provider, mut tts, mut aura) = start().await;
    ask(&mut tts, &mut aura, "Hello.", true).await;
    for answer in [json!({"type": "Metadata"}), json!({"err_code": "NO_CREDIT", "err_msg": "Pay"})] {
        aura.send(answer).await;
        assert!(matches!(next(&mut tts).await, Event::SynthesisFailed));
        tts.say("Hello.".into(), true);
        aura = quietly(|cx| tts.poll(cx), provider.accept()).await;
    }
    aura.send_audio(b"Hello.").await;
    aura.send(json!({"type": "Flushed"})).await;
    assert_spoken(&mut tts, b"Hello.").await;
}

#[tokio::test]
async fn a_connection_is_replaced_when_it_is_closed_idle_or_has_had_its_flushes() {
    let (provider, mut tts, idle) = start().await;
    drop(idle);
    for _ in 0..2 {
        let mut aura = quietly(|cx| tts.poll(cx), provider.accept()).await;
        for _ in 0..15 {
            speak(&mut tts, &mut aura, "Hello.", false).await;
        }
    }
}
