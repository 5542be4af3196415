//! An engine fails, and the caller is never left in silence.

use super::*;

fn assert_apologized_and_left(call: &Call) {
    let apology: Vec<u8> = Clip::decoded(Format::TELEPHONE, APOLOGY).encoded(Format::TELEPHONE);
    let audio = call
        .actions()
        .filter_map(|(_, action)| if let Action::Play(audio) = action { Some(audio) } else { None });
    assert!(audio.flatten().copied().collect::<Vec<_>>().ends_with(&apology));
    assert!(call.time_of(Action::HangUp).unwrap() >= call.played.last().unwrap().0);
}

#[test]
fn a_voice_that_dies_is_continued_from_the_first_clause_that_it_did_not_finish() {
    let mut call = Call::begin(POLICY, TWILIO);
    call.reply("Good news. Your order left our warehouse. It should reach you soon.", Answer::Anything);
    call.synthesizes = false;
    call.wait(200);
    call.give(Event::Synthesized(vec![0; 28_000].into()));
    call.synthesizes = true;
    call.give(Event::SynthesisFailed);
    call.wait(9000);
    let rest = "Your order left our warehouse. It should reach you soon.";
    assert_eq!(call.said(), ["Good news.", rest, "It should reach you soon."]);
    assert_eq!(call.told(), []);
}

#[test]
fn a_voices_timings_say_which_words_were_heard() {
    let mut call = Call::begin(POLICY, TWILIO);
    call.synthesizes = false;
    call.reply("Well, your order left us.", Answer::Anything);
    let ends = [("Well", 1800), ("your", 1950), ("order", 2900), ("left", 2950), ("us", 3000)];
    call.give(Event::Timed(ends.map(|(word, end)| Timing::new(word, Duration::from_millis(end))).into()));
    call.give(Event::Synthesized(vec![0; 24_000].into()));
    call.give(Event::SynthesisDone);
    call.wait(2700);
    call.give(Event::CallerLeft);
    assert_eq!(call.told(), [cut(1, "Well, your")]);
}

#[test]
fn near_a_limit_a_turn_is_begun_only_once_it_is_sure() {
    let mut call = Call::awaiting(Answer::Anything);
    call.turns.adapt(true, true);
    call.speak(800, "Where is it");
    call.wait(2000);
    assert_eq!(call.told(), [Action::Submit(Input::Speech("Where is it".into()))]);
}

#[test]
fn nothing_that_a_mute_voice_left_unspoken_counts_as_heard() {
    let mut call = Call::begin(POLICY, TWILIO);
    call.synthesizes = false;
    call.reply(STORY, Answer::Anything);
    call.give(Event::SynthesisDone);
    call.give(Event::NoVoiceLeft);
    call.wait(10_000);
    assert_eq!(call.told(), [cut(1, "")]);
    assert_apologized_and_left(&call);
}

#[test]
fn a_bot_that_cannot_hear_or_think_says_so_and_leaves() {
    let mut deaf = Call::awaiting(Answer::Anything);
    deaf.give(Event::RecognitionFailed { is_lasting: true });
    let mut refused = Call::begin(POLICY, TWILIO);
    refused.give(Event::Refused);
    for mut call in [deaf, refused] {
        call.wait(10_000);
        assert_apologized_and_left(&call);
    }
}

#[test]
fn lost_words_are_asked_for_once() {
    let mut call = Call::awaiting(Answer::Anything);
    call.recognizes = false;
    call.speak(800, "");
    call.wait(20_000);
    assert!(call.said()[1].contains("say it again") && call.time_of(Action::HangUp).is_none());
    call.speak(800, "");
    call.give(Event::RecognitionFailed { is_lasting: false });
    call.wait(10_000);
    assert_apologized_and_left(&call);
}

#[test]
fn noises_that_were_not_transcribed_while_the_bot_spoke_do_not_end_the_call() {
    let mut call = Call::saying(STORY, Answer::Anything);
    call.recognizes = false;
    for _ in 0..2 {
        call.wait(1000);
        call.speak(300, "");
        call.wait(200);
        call.give(Event::RecognitionFailed { is_lasting: false });
    }
    call.wait(6000);
    assert!(call.has_played_all_of(STORY) && call.told().is_empty());
    call.speak(800, "");
    call.give(Event::RecognitionFailed { is_lasting: false });
    assert!(call.said().iter().any(|text| text.contains("say it again")));
}

#[tokio::test]
async fn the_stored_apology_says_what_it_should() {
    let heard =
        crate::testing::whisper().transcribe(Clip::decoded(Format::TELEPHONE, APOLOGY), "").await.unwrap();
    let said = "Sorry, we are having technical trouble. Please call again later.";
    assert!(crate::testing::word_errors(said, &heard) <= 1, "{heard}");
    let first = Clip::decoded(Format::TELEPHONE, &APOLOGY[..APOLOGY_FIRST_SENTENCE]);
    let heard = crate::testing::whisper().transcribe(first, "").await.unwrap();
    assert!(crate::testing::word_errors("Sorry, we are having technical trouble.", &heard) <= 1, "{heard}");
}
