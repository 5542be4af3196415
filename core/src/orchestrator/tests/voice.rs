//! What differs on a call: fillers, interruptions, what was heard, and silence.

use super::harness::*;
use crate::model::Message;
use crate::orchestrator::Input;
use crate::{Awaited, Medium, Outcome, Reply, UserInput};
use serde_json::json;

fn phone() -> Harness {
    Harness::new(Medium::Voice)
}

/// The caller heard only `heard` bytes of the latest message that starts so.
fn cut(call: &mut Harness, start: &str, heard: usize) {
    let message = call.messages_since(0).rfind(|message| message.text.starts_with(start)).unwrap().id;
    call.input(Input::Cut { message, heard });
}

fn outcome(call: &Harness) -> &Outcome {
    match call.trace.last() {
        Some(Happening::Reply(Reply::Done(outcome))) => outcome,
        other => panic!("the turn is not over: {other:?}"),
    }
}

#[test]
fn a_yes_to_a_question_that_was_cut_off_is_not_consent() {
    let mut call_in = phone();
    call_in.reach_payment_question();
    assert_eq!(outcome(&call_in), &Outcome::Awaiting { answer: Awaited::Confirmation, is_private: false });
    cut(&mut call_in, "Pay 20", 6);
    assert_eq!(call_in.user("yes", []), ["Pay 20 to Bo?"]);
    cut(&mut call_in, "Pay 20", 6);
    assert_eq!(
        call_in.user("yes, quickly", [call("resolve_tool_confirmation", json!({"confirmed": true}))]),
        ["Pay 20 to Bo?"]
    );
    assert!(call_in.runs("send_money").is_empty());
    assert!(
        call_in.last_request().messages.iter().any(|message| *message
            == Message::Assistant { text: "Pay 20 [interrupted]".into(), calls: Vec::new() })
    );
    assert_eq!(call_in.user("yes", []), ["Paid, receipt R7."]);
}

#[test]
fn a_value_may_be_given_over_its_question() {
    let mut call_in = phone();
    call_in.user("/refund", []);
    assert_eq!(outcome(&call_in), &Outcome::Awaiting { answer: Awaited::Digits(4), is_private: true });
    cut(&mut call_in, "What is your code", 7);
    call_in.turn(UserInput::Keypad("1234".into()), []);
    assert_eq!(call_in.runs("check_code"), [json!({"code": "1234"})]);
}

#[test]
fn a_notice_that_was_cut_off_is_said_again() {
    let mut call_in = phone();
    call_in.user("Pay", [activate("pay"), text("Who is it for?")]);
    cut(&mut call_in, "This is recorded", 7);
    cut(&mut call_in, "Who", 0);
    assert_eq!(call_in.user("Bo", [text("How much?")]), ["This is recorded.", "How much?"]);
    assert!(!format!("{:?}", call_in.last_request().messages).contains("Who is it for"));
}

#[test]
fn speech_during_a_tool_loses_neither_the_result_nor_its_wording() {
    let mut call_in = phone();
    call_in.reach_payment_question();
    call_in.input(Input::Turn(UserInput::Speech("yes".into()).into()));
    call_in.input(Input::Interrupt);
    assert!(call_in.orchestrator.is_interrupted());
    call_in.finish([]);
    cut(&mut call_in, "Paid", 0);
    assert_eq!(call_in.user("Hello?", [text("I'm here.")]), ["Paid, receipt R7.", "I'm here."]);
    assert_eq!(call_in.runs("send_money").len(), 1);
}

#[test]
fn one_filler_a_turn_and_never_ahead_of_a_notice() {
    let mut call_in = phone();
    let script = [text("One moment.").and("activate", json!({"target_id": "pay"})), text("Who is it for?")];
    assert_eq!(call_in.user("Pay", script), ["This is recorded.", "Who is it for?"]);
    let looks = || text("Let me look.").and("list_payees", json!({}));
    assert_eq!(
        call_in.user("Who can I pay?", [looks(), looks(), text("Only Bo.")]),
        ["Let me look.", "Only Bo."]
    );
    let mut chat = Harness::new(Medium::StreamedText);
    chat.user("Pay", [activate("pay"), text("Who is it for?")]);
    assert_eq!(chat.user("Who can I pay?", [looks(), text("Only Bo.")]), ["Only Bo."]);
}

#[test]
fn a_slow_tool_gets_a_holding_line() {
    let mut call_in = phone();
    call_in.reach_order_question();
    let start = call_in.trace.len();
    call_in.input(Input::Turn(UserInput::Speech("yes".into()).into()));
    call_in.now = call_in.orchestrator.deadline().unwrap();
    call_in.input(Input::Timeout);
    call_in.finish([]);
    let said: Vec<_> = call_in.messages_since(start).map(|message| message.text.as_str()).collect();
    assert_eq!(said[..2], ["One moment, please.", "Ordered."]);
}

#[test]
fn silence_gets_two_check_ins_whose_yes_confirms_nothing() {
    let mut call_in = phone();
    call_in.reach_order_question();
    assert_eq!(call_in.turn(UserInput::Silence, []), ["Are you still there?"]);
    assert_eq!(call_in.user("yes", []), ["Order a small one?"]);
    for expected in ["Are you still there?", "Are you still there?", "Thank you. Goodbye."] {
        assert_eq!(call_in.turn(UserInput::Silence, []), [expected]);
    }
    assert!(call_in.turn(UserInput::Speech("wait".into()), []).is_empty());
    assert_eq!(outcome(&call_in), &Outcome::Closed);
}

#[test]
fn a_transcript_is_never_a_command() {
    let mut call_in = phone();
    assert_eq!(call_in.turn(UserInput::Speech("/order".into()), [text("Pardon?")]), ["Pardon?"]);
}

#[test]
fn the_wait_for_a_commit_does_not_count_against_a_tool() {
    let mut call_in = phone();
    call_in.reach_order_question();
    call_in.input(Input::Turn(UserInput::Speech("yes".into()).into()));
    let deadline = call_in.orchestrator.deadline().unwrap();
    call_in.now += 900;
    call_in.input(Input::Commit);
    assert_eq!(call_in.orchestrator.deadline(), Some(deadline + 900));
}
