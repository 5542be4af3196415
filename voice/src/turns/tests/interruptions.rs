//! The caller speaks while the bot has the floor.

use super::*;

const QUESTION: &str = "Shall I block the card that you have just named?";

#[test]
fn real_words_stop_the_bot_at_once_and_only_what_was_heard_is_kept() {
    for words in ["wait", "stop", "no that is wrong"] {
        let mut call = Call::saying(STORY, Answer::Anything);
        call.wait(1100);
        call.speak(400, words);
        call.give(Event::Synthesized(vec![0; 8000].into()));
        call.wait(5000);
        assert_eq!(call.time_of(Action::Clear), Some(1140));
        assert_eq!(call.played.last().unwrap().0, 1139);
        assert_eq!(call.told(), [cut(1, "Your order left"), propose(words), Action::Commit]);
    }
}

#[test]
fn the_bot_goes_on_after_a_cough_a_murmur_or_its_echo() {
    for (ms, words) in [(300, ""), (400, "Mm-hmm."), (400, "yes"), (400, "OK, I see"), (200, "order left")] {
        let mut call = Call::saying(STORY, Answer::Confirmation);
        call.wait(1100);
        call.speak(ms, words);
        call.wait(6000);
        assert_eq!(call.told(), [], "{words}");
        assert!(call.has_played_all_of(STORY) && (1..=700).contains(&call.longest_hole()), "{words}");
    }
}

#[test]
fn over_an_echo_one_stray_word_is_not_enough() {
    for (words, interrupts) in
        [("yeah left", false), ("older", false), ("left wait", true), ("one moment", true)]
    {
        let mut call = Call::saying(STORY, Answer::Anything);
        call.wait(1100);
        call.speak(500, words);
        call.give(Event::Activity(Activity::OverEcho));
        call.wait(1000);
        assert_eq!(!call.told().is_empty(), interrupts, "{words}");
    }
}

#[test]
fn a_slow_recognizer_does_not_lengthen_the_stop_and_its_words_still_count() {
    let mut call = Call::saying(STORY, Answer::Anything);
    call.recognizes = false;
    call.wait(1100);
    call.speak(400, "");
    call.wait(900);
    assert!((1..=700).contains(&call.longest_hole()));
    call.give(settled("wait"));
    assert!(matches!(call.told()[..], [Action::Cut { id: 1, .. }, Action::Submit(Input::Speech(_))]));
}

#[test]
fn a_line_with_false_alarms_has_to_show_more() {
    let mut call = Call::saying(&STORY.repeat(3), Answer::Anything);
    for _ in 0..6 {
        call.wait(1000);
        call.speak(120, "");
    }
    assert_eq!(call.actions().filter(|(_, action)| **action == Action::Clear).count(), 2);
    call.wait(1000);
    call.speak(900, "let me speak");
    call.wait(300);
    assert_eq!(call.told().last(), Some(&propose("let me speak")));
}

#[test]
fn a_yes_counts_only_over_the_end_of_the_question() {
    let length = ENGINE_DELAY + QUESTION.len() as u64 * PACE;
    for (before_end, told) in [(450, vec![propose("yes"), Action::Commit]), (1000, vec![])] {
        let mut call = Call::saying(QUESTION, Answer::Confirmation);
        call.wait(length - before_end);
        call.speak(300, "yes");
        call.wait(3000);
        assert_eq!(call.told(), told);
    }
}

#[test]
fn the_echo_of_a_last_word_is_no_answer_but_the_same_word_said_later_is() {
    let question = "Was it stolen or lost?";
    let mut call = Call::saying(question, Answer::Choice(vec!["lost".into()]));
    call.wait(ENGINE_DELAY + question.len() as u64 * PACE - 200);
    call.speak(300, "lost");
    call.wait(400);
    assert_eq!(call.told(), []);
    call.speak(300, "lost");
    call.wait(400);
    assert_eq!(call.told(), [propose("lost"), Action::Commit]);
}

#[test]
fn a_cough_between_question_and_answer_does_not_lose_the_answer() {
    let mut call = Call::awaiting(Answer::Anything);
    call.speak(800, "where is it");
    call.wait(700);
    call.speak(300, "");
    call.reply(STORY, Answer::Anything);
    call.wait(6000);
    assert_eq!(call.told(), [propose("where is it"), Action::Commit]);
    assert!(call.has_played_all_of(STORY));
}

#[test]
fn words_during_a_tool_are_kept_until_its_turn_is_over() {
    let mut call = Call::awaiting(Answer::Confirmation);
    call.speak(300, "yes");
    call.wait(1500);
    call.speak(800, "make it eight");
    call.wait(3000);
    assert_eq!(call.told(), [propose("yes"), Action::Commit, Action::Interrupt]);
    call.reply("Booked for seven.", Answer::Anything);
    call.wait(1000);
    assert_eq!(call.told()[3..], [cut(2, ""), Action::Submit(Input::Speech("make it eight".into()))]);
    assert!(call.played.is_empty());
}

#[test]
fn a_message_that_is_cut_while_it_is_generated_is_reported_once() {
    let mut call = Call::begin(POLICY, TWILIO);
    call.give(Event::Delta { id: 1, text: "Here it is. And then".into() });
    call.wait(2000);
    call.speak(500, "never mind");
    call.wait(300);
    call.reply("Here it is. And then some.", Answer::Anything);
    assert_eq!(call.told(), [Action::Interrupt, cut(1, "Here it is. "), propose("never mind")]);
}

#[test]
fn settings_and_messages_can_forbid_an_interruption() {
    for (policy, is_interruptible) in [
        (POLICY, false),
        (Policy { interruptions: false, ..POLICY }, true),
        (Policy { min_words: Some(3), ..POLICY }, true),
    ] {
        let mut call = Call::begin(policy, TWILIO);
        call.message(STORY, is_interruptible);
        call.done(Answer::Anything);
        call.wait(1000);
        call.speak(600, "hold on");
        call.wait(5000);
        assert!(call.told().is_empty() && call.has_played_all_of(STORY) && call.longest_hole() == 0);
    }
}

#[test]
fn enough_words_in_a_partial_transcript_interrupt() {
    let mut call = Call::begin(Policy { min_words: Some(3), ..POLICY }, TWILIO);
    call.reply(STORY, Answer::Anything);
    call.wait(1000);
    call.speak(900, "");
    call.give(Event::Transcript { text: "hold on now".into(), is_settled: false });
    assert_eq!(call.time_of(Action::Clear), Some(1900));
}

#[test]
fn a_key_interrupts() {
    let mut call = Call::saying(STORY, digits(1));
    call.wait(1140);
    call.give(Event::Key('2'));
    assert_eq!(call.told(), [cut(1, "Your order left"), Action::Submit(Input::Keypad("2".into()))]);
}

#[test]
fn what_a_caller_who_left_did_not_hear_is_cut_before_the_end() {
    let mut call = Call::begin(POLICY, TWILIO);
    call.message(STORY, true);
    call.wait(1140);
    call.give(Event::CallerLeft);
    assert_eq!(call.time_of(Action::HangUp), None);
    call.reply("Anything else?", Answer::Anything);
    assert_eq!(call.told(), [Action::Interrupt, cut(1, "Your order left"), cut(2, "")]);
    assert_eq!(call.time_of(Action::HangUp), Some(1140));
}

#[test]
fn a_murmured_yes_that_is_transcribed_late_does_not_become_consent() {
    let mut call = Call::saying(QUESTION, Answer::Confirmation);
    call.recognizes = false;
    call.wait(1000);
    call.speak(300, "yes");
    call.wait(4000);
    assert!(call.has_played_all_of(QUESTION));
    call.recognizes = true;
    call.speak(300, "");
    call.wait(2000);
    assert_eq!(call.told(), []);
    call.speak(300, "yes");
    call.wait(2000);
    assert_eq!(call.told(), [propose("yes"), Action::Commit]);
}
