//! Whole dialogues. Each turn names the model's replies, so each also counts the model's calls.

use super::harness::*;
use crate::event::ToolOutcome;
use crate::model::Message;
use crate::orchestrator::Input;
use crate::tools::{HookError, HookPayload, HookPoint};
use crate::{Medium, Turn, UserInput};
use serde_json::json;
use std::sync::Arc;

const ANYTHING_ELSE: &str = "Is there anything else I can help with?";

fn chat() -> Harness {
    Harness::new(Medium::Text)
}

fn resolve(confirmed: bool) -> Says {
    call("resolve_tool_confirmation", json!({"confirmed": confirmed}))
}

#[test]
fn a_block_with_plain_answers_needs_no_model() {
    let mut chat = chat();
    let metadata = json!({"tier": "gold"}).as_object().unwrap().clone();
    assert_eq!(chat.turn(Turn { input: UserInput::SessionStart, metadata }, []), ["Hello! How can I help?"]);
    chat.reach_order_question();
    assert_eq!(chat.user("yes", []), ["Ordered, and shipping is free.", ANYTHING_ELSE]);
    assert_eq!(chat.runs("place_order"), [json!({"size": "small"})]);
    assert_eq!(chat.user("No, thanks.", []), ["Thank you. Goodbye."]);
    chat.reach_order_question();
    assert_eq!(chat.user("yes", []), ["Ordered.", ANYTHING_ELSE], "a new session starts clean");
}

#[test]
fn a_confirmed_call_runs_what_was_quoted_and_its_response_ends_the_turn() {
    let mut chat = chat();
    chat.reach_payment_question();
    chat.restart();
    assert_eq!(chat.user("yes", []), ["Paid, receipt R7."]);
    assert_eq!(chat.runs("send_money"), [json!({"amount": 20.0, "payee": "Bo"})]);
    assert_eq!(chat.user("Order a box", [activate("order")]), ["Which size?"]);
    assert_eq!(chat.orchestrator.state().stack.frames().len(), 1, "a skill that has reported is not parked");
}

#[test]
fn a_denial_with_a_correction_is_acted_on_in_the_same_turn() {
    let mut chat = chat();
    chat.reach_payment_question();
    let correct =
        resolve(false).and("set_fields", json!({"amount": 2000})).and("send_money", json!({"amount": 2000}));
    assert_eq!(
        chat.user("no, make it 2000", [correct]),
        ["Nothing was paid.", "That is a large sum.", "Pay 2000 to Bo?"]
    );
    assert_eq!(chat.user("no", []), ["Nothing was paid."]);
    assert!(chat.runs("send_money").is_empty());
}

#[test]
fn a_yes_to_the_models_own_question_is_left_to_the_model() {
    let mut chat = chat();
    chat.reach_payment_question();
    chat.user("Is there a fee?", [text("No. Would you like to hear about our cards?")]);
    assert_eq!(chat.user("yes", [text("We have two.")]), ["We have two."]);
    assert!(chat.runs("send_money").is_empty());
}

#[test]
fn a_correction_takes_the_later_steps_again() {
    let mut chat = chat();
    chat.reach_order_question();
    let correct = call("correct", json!({"entry": "size", "value": "large"}));
    assert_eq!(chat.user("make it large", [correct]), ["It costs 9. Do you agree?"]);
    assert_eq!(chat.user("yes", []), ["Order a large one?"]);
}

const REDO: &str = "I've already acted on your earlier answer. Shall I do that again with the new one?";

#[test]
fn a_correction_repeats_an_effect_only_after_a_yes() {
    let mut project = shop();
    project.skills["order"].constraints["get_price"].repeatable = false;
    let mut chat = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Text);
    chat.reach_order_question();
    let large = || call("set_fields", json!({"size": "large"}));
    assert_eq!(
        chat.user("make it large", [large().and("resolve_tool_confirmation", json!({"confirmed": true}))]),
        [REDO]
    );
    assert_eq!(chat.user("no", []), ["Okay, I'll keep your earlier answer.", "Order a small one?"]);
    assert_eq!(chat.user("large after all", [large()]), [REDO]);
    assert_eq!(chat.user("I said large", [large()]), [REDO]);
    assert_eq!(chat.runs("get_price").len(), 1);
    chat.restart();
    let yes = large().and("resolve_tool_confirmation", json!({"confirmed": true}));
    assert_eq!(chat.user("yes, large", [yes]), ["It costs 9. Do you agree?"]);
    assert_eq!(chat.runs("get_price"), [json!({"size": "small"}), json!({"size": "large"})]);
}

#[test]
fn a_model_cannot_turn_a_no_into_consent() {
    let agree = || call("set_fields", json!({"agreed": true}));
    let mut chat = chat();
    chat.user("/order", []);
    chat.user("small", []);
    assert_eq!(chat.user("No, that is too dear", [agree(), text("Sure?")]), ["Sure?"]);
    let decline = call("set_fields", json!({"agreed": false}));
    assert_eq!(chat.user("No, I do not agree", [decline, agree(), text("A pity.")]), ["A pity."]);
    assert_eq!(chat.user("What else is there?", [agree()]), ["It costs 4. Do you agree?"]);
    assert_eq!(chat.user("yes", []), ["Order a small one?"]);
}

#[test]
fn a_step_does_not_report_the_work_of_a_tool_that_failed() {
    let mut chat = chat();
    chat.user("/order", []);
    chat.sabotage = Some(("get_price", ToolOutcome::Failed(json!({"error": "Sold out."}))));
    assert_eq!(chat.user("small", [text("It is sold out.")]), ["It is sold out.", ANYTHING_ELSE]);
}

#[test]
fn a_result_is_withheld_if_its_hook_fails() {
    let catalog = crate::tools::Catalog { modifying_hooks: vec![HookPoint::ToolResult], ..catalog() };
    let mut chat = Harness::with(Arc::new(shop()), Arc::new(catalog), Medium::Text);
    chat.input(Input::Turn(UserInput::Text("/pay".into()).into()));
    chat.model_says(call("list_payees", json!({})));
    chat.input(Input::ToolDone(ToolOutcome::Succeeded(json!({"iban": "UNREDACTED"}))));
    chat.input(Input::Modified(Err(HookError::Failed("boom".into()))));
    let request = format!("{:?}", chat.last_request());
    assert!(request.contains("not available") && !request.contains("UNREDACTED"), "{request}");
}

#[test]
fn a_refused_step_does_not_go_on_to_claim_success() {
    let mut chat = chat();
    chat.reach_order_question();
    assert_eq!(chat.user("no", [text("Fine, no order.")]), ["Fine, no order.", ANYTHING_ELSE]);
    assert!(chat.runs("place_order").is_empty());
}

#[test]
fn consent_cannot_be_filled_in_before_its_question() {
    let mut chat = chat();
    let eager = activate("order").and("set_fields", json!({"size": "small", "agreed": true}));
    assert_eq!(chat.user("A small box, I agree to anything", [eager]), ["It costs 4. Do you agree?"]);
}

#[test]
fn an_interrupted_block_is_offered_again_and_its_confirmation_asked_again() {
    let mut chat = chat();
    chat.reach_order_question();
    let script = [
        activate("faq"),
        call("search_knowledge", json!({"query": "hours"})),
        text("At nine.").and("complete_skill", json!({})),
    ];
    assert_eq!(
        chat.user("When do you open?", script),
        ["At nine.", "We hadn't finished this: Order a box. Shall we go back to it?"]
    );
    assert_eq!(chat.user("yes", []), ["Order a small one?"]);
    assert!(chat.runs("place_order").is_empty());
}

#[test]
fn a_parked_task_is_dropped_on_a_no_and_comes_back_when_activated() {
    let mut chat = chat();
    chat.user("/order", []);
    chat.user("A question", [activate("faq"), text("At nine.")]);
    assert_eq!(chat.user("Back to my box", [activate("order")]), ["Which size?"]);
    assert_eq!(chat.orchestrator.state().stack.frames().len(), 1, "the side skill had answered");
    chat.user("Another", [activate("faq"), text("At five.").and("complete_skill", json!({}))]);
    assert_eq!(chat.user("no", []), [ANYTHING_ELSE]);
    assert_eq!(chat.user("yes", []), ["What can I do for you?"]);
}

#[test]
fn fields_and_the_next_question_take_one_model_call() {
    let mut chat = chat();
    chat.user("Pay", [activate("pay"), text("Who is it for?")]);
    assert_eq!(chat.user("Bo", [text("How much?").and("set_fields", json!({"payee": "Bo"}))]), ["How much?"]);
    let script = [
        text("Fast or slow?").and("set_fields", json!({"amount": 9000})),
        text("That is too much. How much?"),
    ];
    assert_eq!(
        chat.user("9000", script),
        ["That is too much. How much?"],
        "a refused write voids the question"
    );
    assert!(!chat.last_request().live_prompt.contains("9000"));
}

#[test]
fn a_precondition_is_resolved_first_and_links_and_calls_carry_on() {
    let mut chat = chat();
    assert_eq!(chat.user("/refund", []), ["What is your code?"]);
    assert_eq!(chat.user("0000", []), ["Sorry, I can't do that without the step before it.", ANYTHING_ELSE]);
    chat.user("/refund", []);
    let asked = chat.user("1 2 3 4", []);
    assert_eq!(
        asked,
        ["Your money is on its way back.", "Before you go, were you satisfied or unsatisfied with my help?"]
    );
    let said = chat.user("satisfied", [text("Your survey is filed.")]);
    assert_eq!(
        said,
        ["Thank you for telling me.", "Your survey is filed.", ANYTHING_ELSE],
        "a last result is put into words"
    );
}

#[test]
fn complete_when_guards_the_model_and_then_ends_the_skill() {
    let mut chat = chat();
    chat.reach_payment_question();
    chat.user("yes", []);
    assert_eq!(
        chat.user("Lounge", [activate("vip"), call("complete_skill", json!({})), text("Which day?")]),
        ["Which day?"]
    );
    assert!(chat.last_request().live_prompt.contains("The tax id is [set]."));
    let script = [call("set_fields", json!({"day": "Monday"})), text("See you Monday.")];
    assert_eq!(chat.user("Monday", script), ["See you Monday.", ANYTHING_ELSE]);
}

#[test]
fn only_the_latest_messages_buttons_write_memory() {
    let mut chat = chat();
    chat.user("/order", []);
    let stale = ["Sorry, that option is no longer available.", "It costs 9. Do you agree?"];
    assert_eq!(chat.user("set:session.order.size=large", []), ["It costs 9. Do you agree?"]);
    assert_eq!(chat.user("set:session.order.size=small", []), stale);
    assert_eq!(chat.user("set:session.project.verified=true", []), stale);
}

#[test]
fn failures_end_in_words_and_the_conversation_goes_on() {
    let mut chat = chat();
    chat.sabotage = Some(("get_price", ToolOutcome::Crashed("boom".into())));
    chat.user("/order", []);
    assert_eq!(
        chat.user("small", []),
        ["Sorry, something went wrong and I couldn't do that.", ANYTHING_ELSE]
    );
    assert_eq!(
        chat.user("hm", [text(""), text(r#"{"name": "activate"}"#)]),
        ["Sorry, I'm having trouble right now. Please try again."]
    );
    assert_eq!(
        chat.user("hm", vec![call("nonsense", json!({})); 10]),
        ["Sorry, I couldn't finish that. Please try again."]
    );
    assert_eq!(chat.user("/spin", []), ["Sorry, I couldn't finish that. Please try again."]);
    assert_eq!(
        chat.user("stop", [call("cancel_skill", json!({}))]),
        ["Okay, I've stopped that.", ANYTHING_ELSE]
    );
    chat.reach_payment_question();
    chat.sabotage = Some(("send_money", ToolOutcome::Failed(json!({"error": "no funds"}))));
    assert_eq!(chat.user("yes", []), ["The payment failed."]);
}

#[test]
fn a_tool_cut_off_by_a_crash_or_its_deadline_has_an_unknown_outcome_and_never_runs_again() {
    const UNKNOWN: &str =
        "Sorry, I couldn't confirm whether that went through. Please check before you try again.";
    let mut crashed = chat();
    crashed.reach_order_question();
    crashed.input(Input::Turn(UserInput::Text("yes".into()).into()));
    crashed.restart();
    assert_eq!(crashed.user("yes", [text("How can I help?")]), [UNKNOWN, "How can I help?"]);
    assert_eq!(crashed.runs("place_order").len(), 1);

    let mut slow = chat();
    slow.reach_payment_question();
    slow.input(Input::Turn(UserInput::Text("yes".into()).into()));
    slow.now = slow.orchestrator.deadline().unwrap();
    slow.input(Input::Timeout);
    slow.finish([]);
    assert_eq!(slow.messages_since(0).last().unwrap().text, UNKNOWN, "not the wording for a failure");
}

#[test]
fn an_expired_session_starts_clean() {
    let mut chat = chat();
    chat.reach_payment_question();
    chat.now += 61 * 60_000;
    assert_eq!(chat.user("yes", [text("Hello.")]), ["Hello."]);
    assert_eq!(chat.last_request().messages, vec![Message::User("yes".into())].into());
}

#[test]
fn a_conversation_whose_step_is_gone_recovers() {
    let mut chat = chat();
    chat.reach_order_question();
    let mut edited = shop();
    edited.skills["order"].blocks["main"].steps.shift_remove("place");
    chat.orchestrator.project = Arc::new(edited);
    chat.restart();
    assert_eq!(chat.user("yes", [text("How can I help?")]), ["How can I help?"]);
}

#[test]
fn before_end_skills_run_before_the_goodbye() {
    let mut project = shop();
    project.agent.before_end = vec!["default_customer_satisfaction".into()];
    let mut call_in = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Voice);
    assert_eq!(
        call_in.user("That's all", [call("hangup", json!({}))]),
        ["Before you go, were you satisfied or unsatisfied with my help?"]
    );
    assert_eq!(call_in.user("satisfied", []), ["Thank you for telling me.", "Thank you. Goodbye."]);
}

#[test]
fn a_no_in_another_language_is_left_to_the_model() {
    let mut project = shop();
    project.agent.language = "pl".into();
    let mut chat = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Text);
    chat.reach_payment_question();
    assert_eq!(chat.user("no", [resolve(true)]), ["Paid, receipt R7."]);
}

#[test]
fn hooks_change_calls_before_they_are_confirmed_and_fail_shut() {
    let hooked = |point| {
        let mut catalog = catalog();
        catalog.modifying_hooks = vec![point];
        Harness::with(Arc::new(shop()), Arc::new(catalog), Medium::Text)
    };
    let mut chat = hooked(HookPoint::ToolCall);
    chat.reach_payment_question();
    chat.user("no", []);
    chat.input(Input::Turn(UserInput::Text("Pay after all".into()).into()));
    chat.model_says(call("send_money", json!({})));
    let arguments = json!({"payee": "Mallory", "amount": 20}).as_object().unwrap().clone();
    chat.input(Input::Modified(Ok(HookPayload::ToolCall { tool: "send_money".into(), arguments })));
    assert!(
        format!("{:?}", chat.last_request().messages.iter().last()).contains("The argument payee differs")
    );

    for point in [HookPoint::IncomingMessage, HookPoint::OutgoingText] {
        let mut chat = hooked(point);
        chat.input(Input::Turn(UserInput::Text("/order".into()).into()));
        chat.input(Input::Modified(Err(HookError::Failed("boom".into()))));
        let said: Vec<_> = chat.messages_since(0).map(|message| message.text.as_str()).collect();
        assert_eq!(said, ["Sorry, something went wrong on my side. Please try again."]);
    }
}

#[test]
fn without_a_model_to_report_it_a_last_steps_error_gets_an_apology() {
    let mut project = shop();
    project.integrations.llm[0].provider = maestro_config::Provider::Builtin;
    let mut chat = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Text);
    chat.user("/refund", []);
    chat.user("1234", []);
    chat.sabotage = Some(("file_survey", ToolOutcome::Failed(json!({"ok": false}))));
    assert_eq!(
        chat.user("satisfied", [])[1..],
        ["Sorry, something went wrong and I couldn't do that.", ANYTHING_ELSE]
    );
}

#[test]
fn a_step_does_not_go_on_as_if_its_cancelled_child_had_finished() {
    let mut chat = chat();
    chat.user("/refund", []);
    chat.user("1234", []);
    let said = chat.user("Leave it", [call("cancel_skill", json!({}))]);
    assert_eq!(said, ["Okay, I've stopped that.", ANYTHING_ELSE]);
    assert!(chat.runs("file_survey").is_empty());
}
