//! The same calls over every carrier.

use super::{ANNOUNCEMENT, APOLOGY, ASK, Centre, GOODBYE, GREET, GREETING, PART, named, time_to_say};
use maestro_tests::carriers::{BOT_PHONE, Call, Carrier, Seen};
use maestro_tests::{Model, Project, assert_contains, node, python, sentence};
use serde_json::{Value, json};
use tokio::time::Instant;

/// Over a minute long.
const STORY: [&str; 30] = ["And then there was another thing to tell"; 30];
/// What a caller's name could be, if the carrier let it through.
const HOSTILE: &str = r#"</Say><Dial>"&+ Zoë"#;

#[track_caller]
fn assert_caller_left(call: &Call, events: &[Value]) {
    let counts = ["user_left", "session_ended"].map(|name| named(events, name).len());
    assert_eq!(counts, [1, 1], "{:?}", call.carrier);
}

/// A release that comes sooner than its words take to play has cut them off, however busy the machine is.
#[track_caller]
fn assert_heard_out(call: &Call, seen: &Seen, since: Instant, words: &[&str]) {
    let (length, carrier) = (time_to_say(words), call.carrier);
    assert_eq!(seen.sound + seen.unplayed, time_to_say(&[GREETING]) + length, "{carrier:?}");
    assert!(seen.released_at.unwrap() >= since + length.mul_f32(0.95), "{carrier:?}");
}

#[tokio::test]
async fn a_caller_is_greeted_is_answered_and_hangs_up() {
    let centre = Centre::open(GREET).await;
    centre.deepgram.will_hear(&["Where is my order?"]);
    centre
        .each(async |call| {
            let mut phone = call.dial();
            phone.hear(time_to_say(&[GREETING])).await;
            phone.say(sentence());
            let all = time_to_say(&[GREETING, Model::UNSCRIPTED]);
            phone.hear(all).await;
            assert_eq!(phone.hang_up().await.sound, all, "{:?}", call.carrier);

            let events = centre.events(&call).await;
            assert_caller_left(&call, &events);
            assert_contains(&json!(events).to_string(), "Where is my order?");
            let metadata = &events[0]["metadata"];
            let phones = match call.carrier {
                Carrier::AudioSocket | Carrier::Browser => json!([null, null]),
                _ => json!([call.from, BOT_PHONE]),
            };
            assert_eq!(json!([metadata["user_phone"], metadata["bot_phone"]]), phones, "{:?}", call.carrier);
            assert_eq!(metadata["call_id"], call.id);
        })
        .await;
}

#[tokio::test]
async fn a_caller_cuts_the_agent_off_and_then_the_line_drops() {
    let centre = Centre::open_with(GREET, &STORY.join(". "), "", |project| project).await;
    centre.deepgram.will_hear(&["Wait, where is my order?"]);
    centre
        .each(async |call| {
            let mut phone = call.dial();
            phone.hear(time_to_say(&["And then"])).await;
            phone.say(sentence());
            centre.model.wait_for_requests(Carrier::ALL.len()).await;
            phone.hear(phone.seen().sound + time_to_say(&["Go on"])).await;
            // We hold the audio of the other two.
            let holds_audio = !matches!(call.carrier, Carrier::AudioCodes | Carrier::AudioSocket);
            assert_eq!(phone.seen().was_cleared, holds_audio, "{:?}", call.carrier);
            phone.vanish();

            let events = centre.events(&call).await;
            assert_caller_left(&call, &events);
            assert_contains(&json!(events).to_string(), "Wait, where is my order?");
        })
        .await;
    for request in centre.model.requests() {
        let request = request["messages"].to_string();
        assert!(request.contains("[interrupted]") && request.matches("another thing").count() < STORY.len());
    }
}

#[tokio::test]
async fn keys_fill_an_entry_and_the_goodbye_is_heard_before_the_agent_hangs_up() {
    let centre = Centre::open(&format!("{ASK}, {PART}")).await;
    centre
        .each(async |call| {
            let mut phone = call.dial();
            phone.hear(time_to_say(&[GREETING])).await;
            let pressed_at = Instant::now();
            phone.press("4072#");
            assert_heard_out(&call, &phone.end().await, pressed_at, &[GOODBYE]);
            let events = centre.events(&call).await;
            assert!(named(&events, "memory_set").iter().any(|event| event["value"] == "4072"), "{events:?}");
            assert!(named(&events, "user_left").is_empty() && named(&events, "session_ended").len() == 1);
        })
        .await;
}

#[tokio::test]
async fn a_transfer_follows_its_announcement_and_one_that_fails_brings_the_caller_back() {
    let transfer = async |desk: &str, desk_answers: bool| {
        let steps = format!("{ASK}, {{id: pass, transfer: desk}}, {PART}");
        let centre = Centre::open_with(&steps, GREETING, "", |project| project.with_env("DESK", desk)).await;
        let test = async |mut call: Call| {
            (call.desk_answers, call.from) = (desk_answers, HOSTILE.into());
            let mut phone = call.dial();
            phone.hear(time_to_say(&[GREETING])).await;
            let pressed_at = Instant::now();
            phone.press("4072#");
            let (seen, carrier) = (phone.end().await, call.carrier);

            let can_transfer = !matches!(carrier, Carrier::AudioSocket | Carrier::Browser);
            // Its flow takes the call, whatever then becomes of it.
            let connects = can_transfer && desk_answers || carrier == Carrier::Genesys;
            let words = if connects { &[ANNOUNCEMENT][..] } else { &[ANNOUNCEMENT, APOLOGY, GOODBYE] };
            assert_heard_out(&call, &seen, pressed_at, words);
            assert_eq!(seen.dialled.as_deref(), can_transfer.then_some(desk), "{carrier:?}");
            assert_eq!(seen.summary, connects.then(|| format!("user phone: {HOSTILE}.")), "{carrier:?}");

            let events = centre.events(&call).await;
            let results: Vec<_> =
                named(&events, "transfer_ended").iter().map(|it| &it["connected"]).collect();
            assert_eq!(results, [connects], "{carrier:?}");
            assert!(named(&events, "session_started").len() == 1 && named(&events, "user_left").is_empty());
            check_with_the_vendors_parts(carrier, &seen.answers).await;
        };
        centre.each(test).await;
    };
    tokio::join!(transfer("+15555550123", true), transfer("sip:desk@example.com?a=1&b=2", false));
}

#[tokio::test]
async fn a_caller_who_leaves_during_the_announcement_is_not_transferred() {
    let long_announcement = |project: Project| {
        let responses = std::fs::read_to_string(project.path().join("responses.yml")).unwrap();
        project.with("responses.yml", &responses.replace(ANNOUNCEMENT, &STORY.join(". ")))
    };
    let steps = format!("{GREET}, {{id: pass, transfer: desk}}");
    let centre = Centre::open_with(&steps, GREETING, "", long_announcement).await;
    centre
        .each(async |call| {
            let mut phone = call.dial();
            phone.hear(time_to_say(&[GREETING, "And"])).await;
            assert_eq!(phone.hang_up().await.dialled, None, "{:?}", call.carrier);
            let events = centre.events(&call).await;
            assert_caller_left(&call, &events);
            assert_eq!(["transfer_started", "transfer_ended"].map(|name| named(&events, name).len()), [1, 0]);
        })
        .await;
}

/// Builds each document again with the SDK's classes, which know what may be nested and have no free names.
const REBUILD_TWIML: &str = r#"
import inspect, re, sys, xml.etree.ElementTree as tree
from twilio.twiml.voice_response import VoiceResponse

def rebuild(element, built):
    for child in element:
        add = getattr(built, child.tag.lower())
        options = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in child.items()}
        assert set(options) <= set(inspect.signature(add).parameters), options
        rebuild(child, add(*filter(None, [child.text]), **options))
    return built

for twiml in sys.argv[1:]:
    rebuilt = str(rebuild(tree.fromstring(twiml), VoiceResponse()))
    assert tree.canonicalize(rebuilt) == tree.canonicalize(twiml), twiml
print(len(sys.argv[1:]))
"#;

pub async fn check_with_the_vendors_parts(carrier: Carrier, answers: &[String]) {
    let answers: Vec<_> = answers.iter().map(String::as_str).collect();
    let checked = match carrier {
        Carrier::Twilio => python(REBUILD_TWIML, &answers).await,
        Carrier::Jambonz => node("jambonz.mjs", &answers).await,
        _ => return,
    };
    assert!(!answers.is_empty() && checked == answers.len().to_string());
}

#[tokio::test]
async fn a_forged_or_replayed_call_is_refused_and_the_log_names_the_check() {
    let centre = Centre::open(GREET).await;
    centre
        .each(async |call| {
            let (status, check, replay) = match call.carrier {
                Carrier::Twilio => (403, "the X-Twilio-Signature is not", Some("the webhook is a replay")),
                Carrier::Jambonz => (403, "the Jambonz-Signature is not", Some("the webhook is a replay")),
                Carrier::Genesys => (401, "the Signature is not", Some("the Signature is a replay")),
                Carrier::AudioCodes | Carrier::Browser => (401, "the token is not", None),
                // It has no credential, and `particulars` tests its address.
                Carrier::AudioSocket => return,
            };
            let refused = async |call: &Call, check| {
                assert_eq!(call.dial().end().await.refusal, Some(status), "{:?}", call.carrier);
                centre
                    .daemon
                    .wait_for_log(&format!("{} refused a request: {check}", call.carrier.name()))
                    .await
            };
            let mut forged = call.clone();
            forged.secret = "Zm9yZ2Vk".into();
            let log = refused(&forged, check).await;
            assert!(!log.contains(&call.secret) && !log.contains(&call.id), "{log}");

            let mut phone = call.dial();
            phone.hear(time_to_say(&["Your"])).await;
            phone.hang_up().await;
            centre.events(&call).await;
            if let Some(check) = replay {
                refused(&call, check).await;
            }
        })
        .await;
}
