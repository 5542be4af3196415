//! `recording: true`.

use super::{ASK, Centre, GOODBYE, GREET, GREETING, time_to_say};
use maestro_tests::carriers::{Call, Carrier};
use maestro_tests::{Model, sentence};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

/// How much sound there is on the caller's channel, and on the agent's.
async fn recorded(centre: &Centre, call: &Call) -> [Duration; 2] {
    centre.events(call).await;
    let folder = centre.project.path().join(".maestro/recordings");
    let mut files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|file| file.to_string_lossy().ends_with(&format!("{}.wav", call.id))).unwrap();
    assert_eq!(
        [&folder, &file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    let mut wav = hound::WavReader::open(file).unwrap();
    let (spec, samples) = (wav.spec(), wav.samples::<i16>().collect::<Result<Vec<_>, _>>().unwrap());
    assert_eq!(spec.channels, 2);
    let sounding = |channel| samples.iter().skip(channel).step_by(2).filter(|&&sample| sample != 0).count();
    [0, 1].map(|channel| Duration::from_secs(1) * sounding(channel) as u32 / spec.sample_rate)
}

#[tokio::test]
async fn a_recording_holds_both_sides_of_an_interruption() {
    let story = ["There is one more thing"; 40].join(" ");
    let centre = Centre::open_with(GREET, &story, "recording: true", |project| project).await;
    centre.deepgram.will_hear(&["Wait, where is my order?"]);
    let call = Carrier::Jambonz.call(&centre.daemon).await;
    let mut phone = call.dial();
    phone.hear(time_to_say(&["There is one more"])).await;
    phone.say(sentence());
    centre.deepgram.wait_until_asked_for(Model::UNSCRIPTED).await;
    phone.hear(phone.seen().sound + time_to_say(&["Go on"])).await;
    let seen = phone.hang_up().await;
    let [caller, agent] = recorded(&centre, &call).await;
    assert!(seen.was_cleared && caller > sentence().duration().mul_f32(0.9), "{caller:?}");
    assert!(!agent.is_zero() && agent < time_to_say(&[&story]), "{agent:?}");
}

#[tokio::test]
async fn a_private_answer_and_the_reply_to_it_are_blank_and_the_rest_is_not() {
    let steps = format!("{ASK}, {{id: bye, action: utter_bye}}");
    let centre = Centre::open_with(&steps, GREETING, "recording: true", |project| project).await;
    centre.deepgram.will_hear(&["Four zero seven two."]);
    let record = async |goes_on: bool| {
        let call = Carrier::Twilio.call(&centre.daemon).await;
        let mut phone = call.dial();
        phone.hear(time_to_say(&[GREETING])).await;
        phone.say(sentence());
        phone.hear(time_to_say(&[GREETING, if goes_on { GOODBYE } else { "Good" }])).await;
        if goes_on {
            phone.say(sentence());
            phone.hear(time_to_say(&[GREETING, GOODBYE, Model::UNSCRIPTED])).await;
        }
        phone.hang_up().await;
        recorded(&centre, &call).await
    };
    let ([private_caller, private_agent], [caller, agent]) = tokio::join!(record(false), record(true));
    assert!(private_caller.is_zero() && private_agent < time_to_say(&[GREETING]), "{private_agent:?}");
    assert!(!caller.is_zero() && caller <= sentence().duration() && !agent.is_zero(), "{caller:?} {agent:?}");
}
