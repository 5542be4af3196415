//! Carriers that stall, hurry, flood or stop listening.

use crate::turns::{Shop, hear, opening};
use crate::twilio::{stream, ticket};
use base64::prelude::*;
use maestro_tests::{Socket, sentence};
use maestro_voice::audio::Format;
use serde_json::{Value, json};

async fn connect(shop: &Shop) -> Socket {
    stream(&shop.daemon, "CA1", json!({"token": ticket(&shop.daemon, "CA1").await})).await
}

fn media(audio: &[u8]) -> Value {
    json!({"event": "media", "media": {"payload": BASE64_STANDARD.encode(audio)}})
}

#[tokio::test]
async fn a_burst_of_odd_frames_and_then_a_gap_is_a_turn() {
    let shop = Shop::open("deepgram", "", "Hi.", &[]).await;
    shop.deepgram.will_hear(&["Where is my order?"]);
    let mut socket = connect(&shop).await;
    while socket.next().await.unwrap()["event"] != "mark" {}
    let audio = [vec![Format::TELEPHONE.silence(); 16_000], sentence().encoded(Format::TELEPHONE)].concat();
    let (mut rest, mut sizes) = (&audio[..], [1, 0, 37, 159, 161, 3001].into_iter().cycle());
    while !rest.is_empty() {
        let size = sizes.next().unwrap().min(rest.len());
        socket.send(media(rest.split_off(..size).unwrap())).await;
    }
    shop.request_with("Where is my order?").await;
    shop.deepgram.wait_until_asked_for("listening").await;
}

#[tokio::test]
async fn a_goodbye_whose_marks_never_come_back_still_ends_the_call() {
    let (file, skill) = opening("{id: bye, action: utter_greet}, {id: end, action: action_hangup}");
    let shop = Shop::open("deepgram", "", "We are closed.", &[(file, &skill)]).await;
    let frames = connect(&shop).await.rest().await;
    assert_eq!(frames.last().unwrap()["event"], "mark");
}

#[tokio::test]
async fn a_peer_that_floods_and_never_reads_holds_no_memory_and_stalls_no_other_call() {
    let shop = Shop::open("deepgram", "", "Hi.", &[]).await;
    shop.deepgram.will_hear(&["Where is my order?"]);
    let mut caller = shop.call().await;
    hear(&mut caller).await;
    let (mut flooder, before) = (connect(&shop).await, shop.daemon.peak_mebibytes());
    let frame = media(&sentence().encoded(Format::TELEPHONE).repeat(8)).to_string();
    let flood = async {
        // An hour and a half of speech, in 40 MiB.
        for _ in 0..512 {
            flooder.send_bad(frame.as_str()).await;
        }
    };
    let converse = async {
        caller.say(&sentence()).await.unwrap();
        hear(&mut caller).await;
    };
    tokio::join!(flood, converse);
    assert!(shop.daemon.peak_mebibytes() < before + 15.0);
}
