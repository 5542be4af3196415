//! When a turn, an entry or a call is over.

use super::*;

#[test]
fn a_reply_is_prepared_early_and_played_only_after_the_commit() {
    let mut call = Call::awaiting(Answer::Anything);
    let ended = call.speak(800, "where is it");
    call.wait(250);
    assert_eq!(call.time_of(propose("where is it")), Some(ended + 200));
    call.message(STORY, true);
    call.wait(1000);
    assert_eq!(call.time_of(Action::Commit), Some(ended + 680));
    assert_eq!(call.played[0].0, ended + 680);
}

#[test]
fn pauses_inside_a_sentence_are_not_talked_over_and_waste_two_proposals_at_most() {
    let mut call = Call::awaiting(Answer::Anything);
    for words in ["I want", "to know", "where", "it is"] {
        call.speak(400, words);
        call.wait(250);
        if call.told().last().is_some_and(|action| matches!(action, Action::Propose(_))) {
            call.message("Too soon.", true);
        }
        call.wait(250);
    }
    call.wait(500);
    let whole = Action::Submit(Input::Speech("I want to know where it is".into()));
    assert_eq!(
        call.told(),
        [propose("I want"), Action::Abandon, propose("I want to know"), Action::Abandon, whole]
    );
    assert!(call.played.is_empty());
}

#[test]
fn the_wait_follows_what_is_awaited_and_what_was_said() {
    for (answer, words, wait) in [
        (Answer::YesOrNo, "yes", 300),
        (Answer::Choice(vec!["lost".into()]), "lost", 300),
        (digits(4), "12 34", 300),
        (Answer::Confirmation, "yes", 680),
        (Answer::YesOrNo, "not today", 680),
        (Answer::Number, "$500", 680),
        (Answer::Anything, "my card and", 1500),
        (Answer::Anything, "it is 555 010", 1500),
        (digits(4), "one two", 1500),
    ] {
        let mut call = Call::awaiting(answer);
        let ended = call.speak(400, words);
        call.wait(2000);
        assert_eq!(call.time_of(Action::Commit), Some(ended + wait), "{words}");
    }
}

#[test]
fn a_noisy_line_is_given_longer() {
    let mut call = Call::awaiting(Answer::Anything);
    let ended = call.speak(800, "where is it");
    call.due[0].1 = Event::Activity(Activity::Pause { masked: Duration::from_millis(200) });
    call.wait(1000);
    assert_eq!(call.time_of(Action::Commit), Some(ended + 880));
}

#[test]
fn a_number_read_in_groups_arrives_whole() {
    let mut call = Call::awaiting(digits(4));
    call.speak(600, "12");
    call.wait(1200);
    call.speak(600, "34");
    call.wait(400);
    assert_eq!(call.told(), [propose("12"), Action::Abandon, propose("12 34"), Action::Commit]);
}

#[test]
fn a_word_that_the_detector_missed_is_answered_as_soon() {
    let mut call = Call::awaiting(Answer::Anything);
    call.give(settled("sure"));
    call.wait(280);
    assert_eq!(call.told(), [propose("sure"), Action::Commit]);
}

#[test]
fn the_late_end_of_a_transcript_joins_its_turn() {
    let mut call = Call::awaiting(Answer::Anything);
    call.speak(800, "book a table");
    call.wait(400);
    call.give(settled("book a table for"));
    call.wait(300);
    call.message("For how many?", true);
    call.give(settled("two"));
    call.done(Answer::Anything);
    call.wait(500);
    let told = call.told();
    assert_eq!(
        told[..4],
        [propose("book a table"), Action::Abandon, propose("book a table for"), Action::Commit]
    );
    assert_eq!(told[4..], [Action::Interrupt, cut(2, ""), propose("book a table for two"), Action::Commit]);
    assert!(call.played.is_empty());
}

#[test]
fn noises_and_hesitations_make_no_turn_and_silence_is_reported() {
    let mut call = Call::awaiting(Answer::Anything);
    call.speak(300, "");
    call.wait(1000);
    let ended = call.speak(300, "Um...");
    call.wait(20_000);
    assert_eq!(call.told(), [Action::Submit(Input::Silence)]);
    assert_eq!(call.time_of(Action::Submit(Input::Silence)), Some(ended + 200 + 7000));
}

#[test]
fn keys_end_by_their_length_a_finish_key_or_a_gap() {
    let starred = Answer::Digits { length: None, finish_key: Some('*'), allows_speech: false };
    for (answer, keys, gap, entry) in [
        (digits(6), "123456#", 4000, "123456"),
        (digits(6), "123", 4000, "123"),
        (starred, "1#2*", 4000, "1#2"),
        (Answer::Anything, "42#", 100, "42"),
        (Answer::Anything, "7", 100, "7"),
    ] {
        let mut call = Call::awaiting(answer);
        for key in keys.chars() {
            call.give(Event::Key(key));
            call.speak(100, "beep");
            call.wait(gap);
        }
        call.wait(5000);
        assert_eq!(call.told()[0], Action::Submit(Input::Keypad(entry.into())));
        assert_eq!(call.told().iter().filter(|action| matches!(action, Action::Submit(_))).count(), 1);
    }
}

#[test]
fn speech_is_ignored_where_only_keys_are_allowed() {
    let mut call = Call::awaiting(Answer::Digits { length: Some(4), finish_key: None, allows_speech: false });
    call.speak(600, "12 34");
    call.give(settled("12 34"));
    call.wait(2000);
    assert_eq!(call.told(), []);
}

#[test]
fn the_hang_up_waits_for_the_goodbye_but_not_for_ever() {
    for (echoes_marks, wait) in [(true, 0), (false, 1000)] {
        let mut call = Call::begin(POLICY, TWILIO);
        call.echoes_marks = echoes_marks;
        call.message(STORY, true);
        call.give(Event::Closed);
        call.wait(1000);
        call.speak(500, "bye now");
        call.wait(10_000);
        assert!(call.has_played_all_of(STORY) && call.told().is_empty());
        assert_eq!(call.time_of(Action::HangUp), Some(call.played.last().unwrap().0 + 1 + wait));
    }
}

#[test]
fn a_caller_who_talked_over_the_last_turn_still_hears_its_result_and_goodbye() {
    let mut call = Call::awaiting(Answer::Confirmation);
    call.speak(300, "yes");
    call.wait(1500);
    call.speak(800, "that will be all");
    call.wait(1000);
    call.message("Booked.", true);
    call.message("Goodbye.", true);
    call.give(Event::Closed);
    call.wait(5000);
    assert_eq!(call.told(), [propose("yes"), Action::Commit, Action::Interrupt]);
    assert_eq!(call.said()[1..], ["Booked.", "Goodbye."]);
    assert!(call.has_played_all_of("Booked.Goodbye."));
    assert!(call.time_of(Action::HangUp).unwrap() > call.played.last().unwrap().0);
}

#[test]
fn an_english_hesitation_is_an_answer_in_another_language() {
    let mut call = Call::begin(Policy { is_english: false, ..POLICY }, TWILIO);
    call.reply("Quantos?", Answer::Anything);
    call.wait(2000);
    call.speak(300, "Um.");
    call.wait(2000);
    assert_eq!(call.told(), [propose("Um."), Action::Commit]);
}

#[test]
fn an_amount_that_the_stream_broke_is_spoken_as_one() {
    let mut call = Call::begin(POLICY, TWILIO);
    for text in ["That is $12.", "40", ". Any", "thing else?"] {
        call.give(Event::Delta { id: 1, text: text.into() });
        call.wait(200);
    }
    call.reply("That is $12.40. Anything else?", Answer::Anything);
    call.wait(5000);
    assert_eq!(call.said(), ["That is 12 dollars and 40 cents.", "Anything else?"]);
    assert_eq!(call.longest_hole(), 0);
}

#[test]
fn a_carrier_that_cannot_clear_is_fed_just_in_time() {
    let mut call = Call::begin(POLICY, Abilities { clear: false, mark: false });
    call.reply(STORY, Answer::Anything);
    while call.step(6000) {
        assert!(call.played.last().is_none_or(|(at, _)| *at <= call.now + 120));
    }
    assert!(call.has_played_all_of(STORY) && call.longest_hole() == 0);
}
