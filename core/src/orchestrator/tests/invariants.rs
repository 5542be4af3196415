//! What holds whatever the model does. The numbers are those of `docs/guarantees.md`.

use super::harness::{Happening, PRIVATE_TOKEN, TAX_ID, TOOLS};
use super::simulation::{Moment, SIMULATED};
use crate::event::{Event, Purpose, Role};
use crate::model::{Message, ModelRequest};
use crate::orchestrator::MAX_MODEL_CALLS;
use crate::{Outcome, Reply, UserInput};
use serde_json::{Value, json};

/// `check` gets each moment and those before it, and gives a verdict where the invariant applies. It has to
/// apply often, or the test would prove nothing.
#[track_caller]
fn always(check: impl Fn(&Moment, &[Moment]) -> Option<bool>) {
    let mut applied = 0;
    for conversation in SIMULATED.iter() {
        for (at, moment) in conversation.moments.iter().enumerate() {
            let verdict = check(moment, &conversation.moments[..at]);
            applied += usize::from(verdict.is_some());
            if verdict == Some(false) {
                let story = conversation.moments[at.saturating_sub(40)..at].iter().filter_map(Moment::event);
                let story: String = story.map(|event| format!("{event:?}\n")).collect();
                panic!("seed {}:\n{story}broken by {:?}", conversation.seed, moment.happening);
            }
        }
    }
    assert!(applied >= 25, "it applied only {applied} times");
}

fn request(moment: &Moment) -> Option<&ModelRequest> {
    if let Happening::Request(request) = &moment.happening { Some(request) } else { None }
}

fn run_of<'a>(moment: &'a Moment, tools: &[&str]) -> Option<(&'a str, Value)> {
    match &moment.happening {
        Happening::Run(run, _) if tools.contains(&run.tool.as_str()) => {
            Some((&run.tool, run.arguments.clone().into()))
        }
        _ => None,
    }
}

/// The moments after the last event that `is_start`.
fn since(before: &[Moment], is_start: impl Fn(&Event) -> bool) -> &[Moment] {
    &before[before.iter().rposition(|moment| moment.event().is_some_and(&is_start)).map_or(0, |at| at + 1)..]
}

fn since_start_of<'a>(before: &'a [Moment], id: &str) -> &'a [Moment] {
    since(before, |event| matches!(event, Event::SkillStarted { skill, .. } if skill == id))
}

fn events(moments: &[Moment]) -> impl DoubleEndedIterator<Item = &Event> {
    moments.iter().filter_map(Moment::event)
}

fn this_turn(before: &[Moment]) -> &[Moment] {
    &before[before.iter().rposition(|moment| matches!(moment.happening, Happening::Turn(_))).unwrap_or(0)..]
}

const GATED: [&str; 2] = ["send_money", "place_order"];

fn gate_is_open(tool: &str, now: &Moment) -> bool {
    match tool {
        "send_money" => now.value("project.verified") == true && now.value("pay.amount").as_f64() > Some(0.0),
        _ => now.value("order.agreed") == true,
    }
}

#[test]
fn i01_a_tool_whose_gate_is_shut_is_not_offered() {
    always(|now, _| {
        let mut gated = request(now)?.tools.iter().filter(|tool| GATED.contains(&tool.name.as_str()));
        gated.next().map(|tool| gate_is_open(&tool.name, now))
    });
}

#[test]
fn i02_a_tool_whose_gate_is_shut_does_not_run() {
    always(|now, _| Some(gate_is_open(run_of(now, &GATED)?.0, now)));
    always(|now, _| match now.event()? {
        Event::ConfirmationRequested { call, .. } => Some(gate_is_open(&call.name, now)),
        _ => None,
    });
}

#[test]
fn i03_a_skill_uses_only_its_own_tools() {
    always(|now, _| match now.event()? {
        Event::ToolStarted { call, origin, .. } => {
            let is_engines = ["load_fees", "run_after_setting_amount"].contains(&call.name.as_str());
            let is_own = TOOLS.iter().any(|(skill, tool, _)| *skill == now.top() && *tool == call.name);
            Some(is_own && !(is_engines && *origin == crate::event::Origin::Model))
        }
        _ => None,
    });
}

#[test]
fn i04_a_skill_that_is_not_routable_is_not_routed_to() {
    always(|now, _| match now.event()? {
        Event::SkillStarted { skill, .. } if skill == "vip" => Some(now.value("project.verified") == true),
        Event::SkillStarted { skill, role, resolves, .. } if skill == "identify" => {
            Some(*role == Role::Child || resolves.is_some())
        }
        Event::SkillStarted { skill, .. } => Some(skill != "audit"),
        _ => None,
    });
}

#[test]
fn i05_a_false_paragraph_is_nowhere_in_the_request() {
    let hides = |marker: &'static str, key: &'static str, value: Value| {
        always(move |now, _| {
            request(now)
                .filter(|_| *now.value(key) == value)
                .map(|request| !format!("{request:?}").contains(marker))
        });
    };
    hides("FAST-ONLY", "pay.speed", json!("slow"));
    hides("UNVERIFIED-ONLY", "project.verified", json!(true));
}

#[test]
fn i06_steps_run_in_order_and_none_is_passed_unsatisfied() {
    const STEPS: [&str; 5] = ["size", "quote", "agree", "place", "done"];
    always(|now, before| {
        let Event::StepReached { step } = now.event().filter(|_| now.top() == "order")? else { return None };
        let position = |step: &String| STEPS.iter().position(|known| known == step).unwrap();
        let own = since_start_of(before, "order").iter().filter(|moment| moment.top() == "order");
        let last = own.rev().find_map(|moment| {
            if let Event::StepReached { step } = moment.event()? { Some(position(step)) } else { None }
        });
        let ran = |name: &str| {
            let mut in_step = events(since(before, |event| matches!(event, Event::StepReached { .. })));
            in_step.any(|event| matches!(event, Event::ToolFinished { tool, .. } if tool == name))
        };
        Some(match (last, position(step)) {
            (_, 0) | (Some(3), 2) => true,
            (Some(0), 1) => !now.value("order.size").is_null(),
            (Some(1), 2) => ran("get_price"),
            (Some(2), 3) => !now.value("order.agreed").is_null(),
            (Some(3), 4) => ran("place_order"),
            _ => false,
        })
    });
}

#[test]
fn i07_a_skill_is_not_completed_inside_a_block() {
    always(|now, before| {
        let Event::SkillEnded { skill, cancelled: false } = now.event()? else { return None };
        let own = || {
            since_start_of(before, skill)
                .iter()
                .filter(|moment| moment.top() == skill)
                .filter_map(Moment::event)
        };
        let entered = own().filter(|event| matches!(event, Event::BlockEntered { .. })).count();
        Some(entered == own().filter(|event| matches!(event, Event::BlockEnded { .. })).count())
    });
}

#[test]
fn i08_a_confirmed_tool_runs_once_after_a_later_yes_with_the_stored_arguments() {
    always(|now, before| {
        let (tool, arguments) = run_of(now, &GATED)?;
        let is_request =
            |event: &Event| matches!(event, Event::ConfirmationRequested { call, .. } if call.name == tool);
        let pending = since(before, is_request);
        let stored = matches!(events(before).rfind(|event| is_request(event)), Some(Event::ConfirmationRequested { call, .. }) if call.arguments == arguments);
        let is_question = |event: &Event| matches!(event, Event::Bot { message, .. } if message.response.as_ref().is_some_and(|name| name.starts_with("utter_confirm")));
        let Some(Event::Bot { message: question, .. }) = events(pending).rfind(|event| is_question(event))
        else {
            return Some(false);
        };
        let after = || events(since(pending, is_question));
        let is_void = |event: &Event| match event {
            Event::Cut { message, .. } => *message == question.id,
            Event::Silence | Event::SkillStarted { .. } => true,
            _ => false,
        };
        let answered = after().any(|event| matches!(event, Event::User { .. })) && !after().any(is_void);
        let said_yes = after().any(|event| *event == Event::ConfirmationResolved { confirmed: true });
        Some(
            stored && answered && said_yes && !pending.iter().any(|moment| run_of(moment, &[tool]).is_some()),
        )
    });
}

/// A write, and whether a tool was running.
fn write<'a>(now: &'a Moment, before: &[Moment]) -> Option<(String, &'a Value, bool)> {
    let Event::MemorySet { key, value } = now.event()? else { return None };
    let last =
        events(before).rfind(|event| matches!(event, Event::ToolStarted { .. } | Event::ToolFinished { .. }));
    Some((key.to_string(), value, matches!(last, Some(Event::ToolStarted { .. }))))
}

#[test]
fn i09_the_model_writes_only_settable_entries_within_their_values() {
    always(|now, before| {
        let (key, value, _) =
            write(now, before).filter(|(key, _, by_tool)| !by_tool && !key.starts_with("default_"))?;
        Some(match key.as_str() {
            "pay.speed" => [json!("fast"), json!("slow")].contains(value),
            "order.size" => [json!("small"), json!("large")].contains(value),
            key => ["pay.payee", "pay.amount", "order.agreed", "identify.code", "vip.day", "survey.done"]
                .contains(&key),
        })
    });
}

#[test]
fn i10_undeclared_and_rejected_writes_leave_memory_as_it_was() {
    always(|now, before| {
        write(now, before).map(|(key, ..)| !key.contains("undeclared") && !key.starts_with("system."))
    });
    always(|now, _| {
        (*now.event()? == Event::TurnEnded).then(|| now.value("pay.amount").as_f64().unwrap_or(0.0) <= 5000.0)
    });
}

#[test]
fn i11_private_entries_stay_with_their_skill() {
    always(|now, _| {
        let shown = format!("{:?}", request(now).filter(|_| !now.value("identify.token").is_null())?);
        Some((now.top() == "identify" || !shown.contains(PRIVATE_TOKEN)) && !shown.contains(TAX_ID))
    });
    always(|now, _| match &now.happening {
        Happening::Run(run, read) if run.skill != "identify" && !now.value("identify.token").is_null() => {
            Some(read.is_null())
        }
        _ => None,
    });
    always(|now, before| {
        write(now, before).filter(|(key, ..)| key == "identify.token").map(|_| now.top() == "identify")
    });
}

fn notices(moments: &[Moment]) -> impl Iterator<Item = u64> {
    events(moments).filter_map(|event| match event {
        Event::Bot { message, .. } if message.response.as_deref() == Some("utter_notice") => Some(message.id),
        _ => None,
    })
}

#[test]
fn i12_responses_arrive_as_written_and_a_trigger_is_heard_once() {
    always(|now, before| {
        let Event::Bot { message, .. } = now.event()? else { return None };
        let run = since_start_of(before, "pay");
        let was_cut =
            |id| events(run).any(|event| matches!(event, Event::Cut { message, .. } if *message == id));
        match message.response.as_deref()? {
            "utter_notice" => Some(message.text == "This is recorded." && notices(run).all(was_cut)),
            "utter_confirm_order" => {
                Some(message.text == format!("Order a {} one?", now.value("order.size").as_str()?))
            }
            _ => None,
        }
    });
}

#[test]
fn i13_a_finished_child_returns_to_its_parent_which_sees_its_public_entries() {
    always(|now, before| {
        let request = request(now)?;
        let since_request = &before[before.iter().rposition(|moment| self::request(moment).is_some())?..];
        let is_stack_event = |event: &&Event| {
            matches!(
                event,
                Event::SkillStarted { .. } | Event::SkillEnded { .. } | Event::SkillResumed { .. }
            )
        };
        let ended = Event::SkillEnded { skill: "identify".into(), cancelled: false };
        let was_child = events(before)
            .rfind(|event| matches!(event, Event::SkillStarted { skill, .. } if skill == "identify"));
        let returned = events(since_request).rfind(is_stack_event) == Some(&ended)
            && matches!(was_child, Some(Event::SkillStarted { role: Role::Child, .. }));
        (returned && now.value("identify.customer") == "Ann Lee").then(|| {
            request.live_prompt.contains("# Active skill: Pay someone")
                && request.live_prompt.contains("Ann Lee")
        })
    });
}

#[test]
fn i14_every_turn_ends_soon_in_words_a_chosen_silence_or_a_hang_up() {
    always(|now, before| {
        let Happening::Reply(Reply::Done(outcome)) = &now.happening else { return None };
        let turn = this_turn(before);
        let is_end = |moment: &Moment| match (&moment.happening, moment.event()) {
            (Happening::Interrupt | Happening::Turn(UserInput::SessionEnd), _) => true,
            (_, Some(Event::Bot { message, purpose })) => {
                *purpose != Purpose::Notice && !message.text.is_empty()
            }
            (_, Some(Event::CallAnswered { call, result })) => call.name == "listen" && result["ok"] == true,
            _ => false,
        };
        let is_bounded = turn.iter().filter_map(request).count() <= MAX_MODEL_CALLS && turn.len() < 1000;
        Some(is_bounded && (*outcome == Outcome::Closed || turn.iter().any(is_end)))
    });
}

#[test]
fn i15_the_opening_notice_comes_before_any_generated_text_of_its_skill() {
    always(|now, before| {
        let is_generated = match &now.happening {
            Happening::Reply(Reply::Delta { .. }) => true,
            _ => matches!(now.event(), Some(Event::Bot { message, .. }) if message.response.is_none()),
        };
        (is_generated && now.top() == "pay").then(|| notices(since_start_of(before, "pay")).next().is_some())
    });
}

#[test]
fn i16_tool_json_is_never_sent_and_no_model_is_called_after_a_hang_up() {
    always(|now, _| match &now.happening {
        Happening::Reply(Reply::Delta { text, .. } | Reply::Message(crate::BotMessage { text, .. })) => {
            Some(!text.contains(['{', '<']))
        }
        _ => None,
    });
    always(|now, before| {
        let last =
            events(before).rfind(|event| matches!(event, Event::SessionStarted { .. } | Event::SessionEnded));
        (last == Some(&Event::SessionEnded)).then(|| request(now).is_none())
    });
}

#[test]
fn i17_replaying_the_log_rebuilds_the_state() {
    assert!(SIMULATED.iter().map(|conversation| conversation.replays.len()).sum::<usize>() > 100);
    for conversation in SIMULATED.iter() {
        assert!(!conversation.replays.contains(&false), "seed {}", conversation.seed);
    }
}

#[test]
fn i18_what_is_quoted_is_what_runs_and_never_after_a_no() {
    always(|now, before| {
        let (_, arguments) = run_of(now, &["send_money"])?;
        let mut said = events(before)
            .rev()
            .filter_map(|event| if let Event::Bot { message, .. } = event { Some(message) } else { None });
        let question = said.find(|message| message.response.as_deref() == Some("utter_confirm_pay"))?;
        let quoted = arguments["amount"].as_f64().zip(arguments["payee"].as_str());
        Some(quoted.is_some_and(|(amount, payee)| question.text == format!("Pay {amount} to {payee}?")))
    });
    always(|now, before| {
        run_of(now, &GATED)?;
        let last = events(before).rfind(|event| matches!(event, Event::User { .. }));
        Some(!matches!(last, Some(Event::User { text }) if text.to_lowercase().starts_with("no")))
    });
}

#[test]
fn i19_consent_is_set_only_in_answer_to_its_question_and_never_after_a_no() {
    always(|now, before| {
        write(now, before).filter(|(key, value, _)| key == "order.agreed" && **value == true)?;
        if *now.value("order.agreed") == true {
            return None;
        }
        let is_question = |event: &Event| matches!(event, Event::Bot { message, .. } if message.response.as_deref() == Some("utter_ask_agreed"));
        let answer = events(since(before, is_question)).rfind(|event| matches!(event, Event::User { .. }));
        let may_agree =
            matches!(answer, Some(Event::User { text }) if !text.to_lowercase().starts_with("no"));
        Some(may_agree && now.value("order.agreed").is_null())
    });
}

#[test]
fn every_request_has_a_shape_that_providers_take() {
    always(|now, _| {
        let messages = Vec::from_iter(request(now)?.messages.iter().cloned());
        let is_answered = |pair: &[Message]| match pair {
            [Message::Assistant { calls, .. }, Message::ToolResult { call_id, .. }] => {
                calls.len() == 1 && calls[0].id == *call_id
            }
            [Message::Assistant { calls, .. }, _] => calls.is_empty(),
            [_, next] => !matches!(next, Message::ToolResult { .. }),
            _ => unreachable!(),
        };
        let ids = messages.iter().filter_map(|message| {
            if let Message::ToolResult { call_id, .. } = message { Some(call_id) } else { None }
        });
        let is_unique = ids.clone().collect::<std::collections::HashSet<_>>().len() == ids.count();
        let ends_well = !matches!(messages.last(), Some(Message::Assistant { .. }));
        Some(
            matches!(messages[0], Message::User(_))
                && ends_well
                && is_unique
                && messages.windows(2).all(is_answered),
        )
    });
}

#[test]
fn streamed_pieces_add_up_to_their_message() {
    always(|now, before| {
        let Happening::Reply(Reply::Message(message)) = &now.happening else { return None };
        let pieces = this_turn(before).iter().filter_map(|moment| match &moment.happening {
            Happening::Reply(Reply::Delta { id, text }) if *id == message.id => Some(text.as_str()),
            _ => None,
        });
        Some(message.text.starts_with(&pieces.collect::<String>()))
    });
}
