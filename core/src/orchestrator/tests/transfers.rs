//! Handing a call to a person.

use super::harness::*;
use crate::orchestrator::Input;
use crate::{Medium, Outcome, Reply, Turn, UserInput};
use maestro_config::{Destination, Location, Setting, StepKind};
use serde_json::json;
use std::sync::Arc;

const HOLD: &str = "Please hold while I connect you.";
const FAILED: &str = "Sorry, I couldn't connect you to anyone.";

/// The desk follows the skill `pay`, and the order's `quote` step transfers there too.
fn with_desk(medium: Medium) -> Harness {
    let mut project = shop();
    let desk = Destination {
        to: Setting::new("+15550123", Location::default()),
        after_skill: Some("pay".into()),
        on_outage: true,
    };
    project.integrations.transfers.insert("desk".into(), desk);
    project.skills["order"].blocks["main"].steps["quote"].kind = StepKind::Transfer("desk".into());
    Harness::with(Arc::new(project), Arc::new(catalog()), medium)
}

fn summary(call_in: &Harness) -> Option<&str> {
    match call_in.trace.last() {
        Some(Happening::Reply(Reply::Done(Outcome::Transfer { destination, summary })))
            if destination == "desk" =>
        {
            Some(summary)
        }
        _ => None,
    }
}

#[test]
fn a_step_transfers_and_the_block_goes_on_only_if_that_fails() {
    let mut call_in = with_desk(Medium::Voice);
    call_in.user("/order", []);
    assert_eq!(call_in.user("small", []), [HOLD]);
    assert_eq!(summary(&call_in), Some("The caller asked for: Order a box. size: small."));
    assert!(!call_in.messages_since(0).last().unwrap().interruptible);
    call_in.restart();
    assert_eq!(
        call_in.turn(UserInput::TransferEnded { connected: false }, []),
        [FAILED, "It costs . Do you agree?"]
    );

    let mut chat = with_desk(Medium::Text);
    chat.user("/order", []);
    assert_eq!(chat.user("small", [])[0], FAILED);
}

#[test]
fn the_end_of_the_named_skill_transfers_with_a_summary_that_keeps_secrets() {
    let mut call_in = with_desk(Medium::Voice);
    call_in.reach_payment_question();
    assert_eq!(call_in.user("yes", [call("complete_skill", json!({}))]), ["Paid, receipt R7.", HOLD]);
    let expected = "The caller asked for: Pay someone. payee: Bo. amount: 20. receipt: R7. verified: true.";
    assert_eq!(summary(&call_in), Some(expected));
    assert!(call_in.turn(UserInput::TransferEnded { connected: true }, []).is_empty());
    assert!(matches!(call_in.trace.last(), Some(Happening::Reply(Reply::Done(Outcome::Closed)))));
}

#[test]
fn not_after_a_no_or_a_cancellation() {
    for ending in [
        call("resolve_tool_confirmation", json!({"confirmed": false})).and("complete_skill", json!({})),
        call("cancel_skill", json!({})),
    ] {
        let mut call_in = with_desk(Medium::Voice);
        call_in.reach_payment_question();
        assert!(!call_in.user("I would rather not", [ending]).contains(&HOLD.into()));
    }
}

#[test]
fn a_tool_transfers_only_to_a_listed_destination() {
    let mut call_in = with_desk(Medium::Voice);
    call_in.reach_payment_question();
    call_in.input(Input::Turn(UserInput::Speech("yes".into()).into()));
    assert!(call_in.orchestrator.tool_transfers("+15550999").is_err());
    call_in.orchestrator.tool_transfers("desk").unwrap();
    call_in.finish([]);
    assert!(summary(&call_in).is_some());
}

#[test]
fn only_a_carrier_is_believed_about_the_caller() {
    for (medium, expected) in [(Medium::Voice, json!("+15550100")), (Medium::Text, json!(null))] {
        let mut call_in = Harness::new(medium);
        let metadata = json!({"user_phone": "+15550100"}).as_object().unwrap().clone();
        call_in.turn(Turn { input: UserInput::SessionStart, metadata }, []);
        call_in.user("/order", []);
        call_in.input(Input::Turn(UserInput::Text("small".into()).into()));
        assert_eq!(call_in.orchestrator.tool_reads("system.user_phone"), expected);
    }
}
