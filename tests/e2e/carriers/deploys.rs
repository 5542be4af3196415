//! Calls during a reload, a drain, and a spread over several nodes.

use super::{ANNOUNCEMENT, APOLOGY, ASK, Centre, GOODBYE, GREET, GREETING, PART, named, time_to_say};
use crate::reload::edit;
use futures_util::future::join_all;
use maestro_tests::carriers::{Call, Carrier, Phone};
use maestro_tests::{Postgres, Project};

const STOPPING: &str = "Sorry, I have to end this call for maintenance.";

async fn greeted(call: &Call) -> Phone {
    let mut phone = call.dial();
    phone.hear(time_to_say(&[GREETING])).await;
    phone
}

async fn one_on_each_carrier(centre: &Centre) -> Vec<Phone> {
    join_all(Carrier::ALL.map(async |carrier| greeted(&carrier.call(&centre.daemon).await).await)).await
}

async fn finish(phone: Phone, words: &[&str]) {
    phone.press("4072#");
    let seen = phone.end().await;
    assert_eq!(seen.sound + seen.unplayed, time_to_say(&[GREETING]) + time_to_say(words));
}

fn adding(line: String) -> impl FnOnce(Project) -> Project {
    move |project| {
        edit(&project, "integrations.yml", "transfers:", &format!("{line}\ntransfers:"));
        project
    }
}

#[tokio::test]
async fn calls_keep_the_version_that_they_began_with() {
    let centre = Centre::open(&format!("{ASK}, {PART}")).await;
    let old = one_on_each_carrier(&centre).await;
    edit(&centre.project, "responses.yml", GOODBYE, "Bye");
    centre.daemon.reload().await;
    let new = one_on_each_carrier(&centre).await;
    let calls =
        old.into_iter().map(|phone| (phone, GOODBYE)).chain(new.into_iter().map(|phone| (phone, "Bye")));
    join_all(calls.map(async |(phone, goodbye)| finish(phone, &[goodbye]).await)).await;
}

#[tokio::test]
async fn calls_in_hand_finish_during_a_drain_while_new_ones_are_refused() {
    let centre = Centre::open(&format!("{ASK}, {PART}")).await;
    let phones = one_on_each_carrier(&centre).await;
    centre.daemon.signal("TERM").await;
    centre.daemon.wait_for_log("calls=6").await;
    assert_eq!(centre.daemon.status_of("/readyz").await, 503);
    assert_eq!(Carrier::Twilio.call(&centre.daemon).await.dial().end().await.refusal, Some(503));
    join_all(phones.into_iter().map(|phone| finish(phone, &[GOODBYE]))).await;
    assert_eq!(centre.daemon.exit_code().await, Some(0));
}

#[tokio::test]
async fn callers_left_at_the_deadline_are_told_before_the_call_ends() {
    let centre =
        Centre::open_with(GREET, GREETING, "", |project| project.with_env("MAESTRO_DRAIN", "0")).await;
    let phones = one_on_each_carrier(&centre).await;
    centre.daemon.signal("TERM").await;
    for seen in join_all(phones.into_iter().map(Phone::end)).await {
        assert!(seen.sound >= time_to_say(&[GREETING, STOPPING]) && seen.released_at.is_some(), "{seen:?}");
    }
    assert_eq!(centre.daemon.exit_code().await, Some(0));
    let events = centre.project.query("maestro.db", "SELECT record FROM events").concat();
    assert_eq!([STOPPING, "session_ended", "user_left"].map(|it| events.matches(it).count()), [6, 6, 0]);
}

#[tokio::test]
async fn a_call_that_reaches_the_longest_length_is_told_so() {
    let shorten = |project: Project| {
        edit(&project, "integrations.yml", "limits: {", "limits: {call_length: 1s, ");
        project
    };
    let centre = Centre::open_with(GREET, GREETING, "", shorten).await;
    let call = Carrier::Twilio.call(&centre.daemon).await;
    call.dial().end().await;
    let events = centre.events(&call).await;
    assert_eq!(named(&events, "bot").last().unwrap()["message"]["response"], "utter_call_too_long");
}

#[tokio::test]
async fn the_next_daemon_takes_the_port_while_the_last_finishes_its_calls() {
    let centre = Centre::open(&format!("{ASK}, {{id: pass, transfer: desk}}, {PART}")).await;
    let old = centre.project.run_with(&["--share-port"]).await;
    let calls = join_all([(); 2].map(|()| Carrier::Twilio.call(&old))).await;
    let phone = greeted(&Call { desk_answers: false, ..calls[0].clone() }).await;
    let port = old.address.rsplit(':').next().unwrap();
    let new = centre.project.run_with(&["--share-port", "--port", port]).await;
    old.signal("TERM").await;
    old.wait_for_log("left the port").await;
    let _next = greeted(&calls[1]).await;
    new.wait_for_log(&calls[1].id).await;
    finish(phone, &[ANNOUNCEMENT, APOLOGY, GOODBYE]).await;
    assert_eq!(old.exit_code().await, Some(0));
}

#[tokio::test]
async fn each_request_of_a_call_may_reach_another_node() {
    let postgres = Postgres::start().await;
    let steps = format!("{ASK}, {{id: pass, transfer: desk}}, {PART}");
    let centre = Centre::open_with(&steps, GREETING, "", adding(postgres.setting())).await;
    let other = centre.project.run().await;
    let cases = [Carrier::Twilio, Carrier::Jambonz].map(|carrier| [(carrier, true), (carrier, false)]);
    let test = async |&(carrier, desk_answers): &(Carrier, bool)| {
        let call = Call { desk_answers, ..carrier.call(&centre.daemon).await }
            .spread_over(&[&centre.daemon, &other]);
        let words = if desk_answers { &[ANNOUNCEMENT][..] } else { &[ANNOUNCEMENT, APOLOGY, GOODBYE] };
        finish(greeted(&call).await, words).await;
        other.wait_for_log(&format!("a call ended call_id=\"{}\"", call.id)).await;
    };
    join_all(cases.as_flattened().iter().map(test)).await;
    let count = async |text: &str| {
        postgres.query(&format!("SELECT count(*) FROM events WHERE record LIKE '%{text}%'")).await
    };
    let counts =
        join_all(["session_started", "session_ended", "user_left", "metadata%5555550100"].map(count)).await;
    assert_eq!(counts, ["4", "4", "0", "4"]);
}
