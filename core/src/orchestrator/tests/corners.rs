//! Dialogues through skills that the shop lacks, and through overrides of the built-in ones.

use super::harness::*;
use crate::builtin::{Decision, Situation};
use crate::event::SkillRequest;
use crate::inspect::{Privacy, mask_for_log, timeline};
use crate::orchestrator::{Input, Job, MAX_STEPS};
use crate::{Medium, Turn, UserInput};
use maestro_config::{Project, Provider};
use serde_json::{Map, json};
use std::sync::Arc;

const ANYTHING_ELSE: &str = "Is there anything else I can help with?";
const SAY_ONE: &str = "{id: say, action: utter_one}";

fn steps(frontmatter: &str, steps: &[&str]) -> String {
    let steps = steps.join(", ");
    format!(
        "---\nname: N\ndescription: D\n{frontmatter}\n---\n:::ordered_block id=main\nsteps: [{steps}]\n:::\n"
    )
}

fn project(skills: &[(&str, String)]) -> Project {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    let known = "{known: {satisfied_when: session.project.code, resolve_with: ask}}";
    write("agent.yml", &format!("agent: {{persona: P}}\norchestrator: {{preconditions: {known}}}"));
    write("integrations.yml", "llm: {provider: openai, model: m}\nchannels: {}");
    write("memory.yml", "code: {type: int}\nsecret: {type: text, pii: true, seed: true, mutable: true}");
    write("responses.yml", "responses: {utter_one: [One.], utter_two: [Two.], utter_ask_code: ['Code?']}");
    write("skills/ask/skill.md", &steps("", &["{id: ask, collect: code}"]));
    write("skills/one/skill.md", &steps("", &[SAY_ONE]));
    for (id, text) in skills {
        write(&format!("skills/{id}/skill.md"), text);
    }
    let loaded = Project::load(folder.path(), None);
    assert!(!loaded.diagnostics.has_errors(), "{}", loaded.diagnostics.render(folder.path()));
    loaded.project
}

fn chat(skills: &[(&str, String)]) -> Harness {
    Harness::with(Arc::new(project(skills)), Arc::new(catalog()), Medium::Text)
}

#[test]
fn a_step_that_repeats_its_tool_for_ever_is_stopped() {
    let mut chat = chat(&[("pay", steps("", &["{id: poll, execute_tool: load_fees, next: poll}"]))]);
    chat.input(Input::Turn(UserInput::Text("/pay".into()).into()));
    for _ in 0..MAX_STEPS {
        chat.do_job();
    }
    assert!(chat.job.is_none());
    assert_eq!(
        chat.messages_since(0).last().unwrap().text,
        "Sorry, I couldn't finish that. Please try again."
    );
}

#[test]
fn a_correction_asks_before_it_repeats_a_childs_effect() {
    let steps_of_parent = ["{id: a, collect: code}", "{id: b, call: pay}", "{id: c, instructions: Chat.}"];
    let pay = steps("", &["{id: pay, execute_tool: load_fees}"]);
    let mut chat = chat(&[("parent", steps("", &steps_of_parent)), ("pay", pay)]);
    chat.user("/parent", []);
    chat.user("7", [text("Paid.")]);
    assert!(chat.user("It was 8", [call("set_fields", json!({"code": 8}))])[0].contains("already acted"));
    assert_eq!(chat.runs("load_fees").len(), 1);
}

#[test]
fn a_failed_tool_is_followed_only_by_steps_that_can_tell() {
    let branch = "{id: b, noop: true, next: [{if: session.project.code, then: END}]}";
    for (rest, goes_on) in [(vec![SAY_ONE], false), (vec![], false), (vec![branch], true)] {
        let pay = steps("", &[&["{id: pay, execute_tool: send_money}"], &rest[..]].concat());
        let parent = steps("", &["{id: a, call: pay}", "{id: b, action: utter_two}"]);
        let mut chat = chat(&[("parent", parent), ("pay", pay)]);
        chat.sabotage = Some(("send_money", crate::event::ToolOutcome::Failed(json!({"ok": false}))));
        let said = chat.user("/parent", (!goes_on).then(|| text("It failed.")));
        assert_eq!(said, [if goes_on { "Two." } else { "It failed." }, ANYTHING_ELSE]);
    }
}

#[test]
fn a_failed_step_still_fires_its_trigger_and_leaves_prose_in_charge() {
    let block = steps("", &["{id: pay, execute_tool: send_money}", SAY_ONE]);
    let triggered = block.replacen("\n---", "utter: [utter_two: {when: session.project.code}]\n---", 1);
    let in_prose = format!("{block}\nUse @block.main. If it fails, offer a cheque.\n");
    let fail = |pay: String, script: Vec<Says>| {
        let mut chat = chat(&[("pay", pay)]);
        chat.input(Input::Turn(UserInput::Text("/pay".into()).into()));
        if matches!(chat.job, Some(Job::CallModel { .. })) {
            chat.model_says(activate("pay__main"));
        }
        chat.orchestrator.tool_writes("code", json!(51)).unwrap();
        chat.input(Input::ToolDone(crate::event::ToolOutcome::Failed(json!({"error": "No funds."}))));
        chat.finish(script);
        (Vec::from_iter(chat.messages_since(0).map(|message| message.text.clone())), chat)
    };
    assert_eq!(fail(triggered, vec![text("It failed.")]).0, ["Two.", "It failed.", ANYTHING_ELSE]);
    let (said, chat) = fail(in_prose, vec![text("A cheque?")]);
    assert_eq!(said, ["A cheque?"]);
    assert!(chat.last_request().live_prompt.contains("offer a cheque"));
}

#[test]
fn a_private_value_is_masked_while_its_correction_waits_and_after_a_no() {
    let pay =
        ["{id: a, collect: secret}", "{id: b, execute_tool: load_fees}", "{id: c, instructions: Chat.}"];
    let mut chat = chat(&[("pay", steps("", &pay))]);
    let set = |value| call("set_fields", json!({"secret": value}));
    chat.user("/pay", [text("Your word?")]);
    chat.user("Let me think, it is marmalade", [set("marmalade"), text("Thanks.")]);
    assert!(chat.user("Sorry, I meant porridge", [set("porridge")])[0].contains("already acted"));
    let shown = |chat: &Harness| {
        let (log, project) = (chat.log(), &chat.orchestrator.project);
        Privacy::keep_out_of_logs(&log, project);
        json!(timeline(&log, &catalog(), &Privacy::of(&log, project))).to_string()
    };
    assert!(!shown(&chat).contains("porridge") && !shown(&chat).contains("Sorry, I meant"));
    assert_eq!(mask_for_log("a model quoted porridge"), "a model quoted [private]");
    chat.user("no", [text("Fine.")]);
    assert!(shown(&chat).contains("keep your earlier answer") && !shown(&chat).contains("porridge"));
}

#[test]
fn a_projects_entry_gets_its_post_write_check() {
    let mut catalog = catalog();
    let check = catalog.skills["pay"]["run_after_setting_amount"].clone();
    catalog.skills.entry("ask".into()).or_default().insert("run_after_setting_code".into(), check);
    let mut chat = Harness::with(Arc::new(project(&[])), Arc::new(catalog), Medium::Text);
    chat.user("/ask", []);
    chat.sabotage = Some(("run_after_setting_code", crate::event::ToolOutcome::Failed(json!({"ok": false}))));
    assert_eq!(chat.user("7", [text("That code is wrong. Another?")]), ["That code is wrong. Another?"]);
    assert_eq!(chat.user("8", [call("set_fields", json!({"code": 8}))]), [ANYTHING_ELSE]);
}

#[test]
fn an_opener_that_listens_hears_the_message_that_opened_the_session() {
    let opener = steps("", &["{id: say, action: utter_two}", "{id: wait, action: action_listen}"]);
    let mut chat = chat(&[("default_session_start", opener)]);
    assert_eq!(chat.user("/one", []), ["Two.", "One.", ANYTHING_ELSE]);
}

#[test]
fn disabled_built_in_skills_never_start() {
    let disabled = steps("disabled: true", &["{id: say, action: utter_two}"]);
    let ids = ["builtin_session_start", "default_completed", "default_continue_interrupted"];
    let mut chat = chat(&ids.map(|id| (id, disabled.clone())));
    assert_eq!(chat.user("/one", []), ["One."]);
    chat.user("/ask", []);
    assert_eq!(chat.user("/one", []), ["One.", "Code?"]);
}

#[test]
fn a_wrap_up_that_links_on_after_a_no_is_not_asked_again() {
    let ask = "{id: ask, collect: wants_to_continue}";
    let mut chat = chat(&[("default_completed", steps("", &[ask, "{id: go, link: ask}"]))]);
    chat.user("/one", []);
    assert_eq!(chat.user("no", []), ["Code?"]);
    assert_eq!(chat.user("7", []), ["Thank you. Goodbye."]);
}

#[test]
fn a_task_takes_over_a_child_that_a_parked_task_stopped_in() {
    let skills = [
        ("first", steps("", &["{id: ask, call: ask}", SAY_ONE])),
        ("second", steps("", &["{id: ask, call: ask}", "{id: say, action: utter_two}"])),
        ("prose", "---\nname: N\ndescription: D\n---\nUse @skill.ask, then chat.".into()),
    ];
    let mut called = chat(&skills);
    called.user("/first", []);
    assert_eq!(called.user("/second", []), ["Code?"]);
    assert_eq!(called.user("7", []), ["Two.", ANYTHING_ELSE]);

    let mut named = chat(&skills);
    named.user("/first", []);
    assert_eq!(named.user("/prose", [activate("ask")]), ["Code?"]);
    assert_eq!(named.user("7", [text("Let us chat.")]), ["Let us chat."]);
}

#[test]
fn one_reply_cannot_complete_a_step_that_it_was_not_shown() {
    let both =
        steps("", &["{id: a, instructions: Say hello.}", "{id: b, instructions: Read the terms.}", SAY_ONE]);
    let twice = call("complete_step", json!({})).and("complete_step", json!({}));
    assert_eq!(chat(&[("terms", both)]).user("/terms", [twice, text("The terms.")]), ["The terms."]);
}

#[test]
fn a_pii_argument_is_masked_though_it_changes_type_and_the_tool_clears_its_entry() {
    let step = "{id: pay, execute_tool: send_money, parameters: {amount: session.project.secret}}";
    let mut chat = chat(&[("pay", steps("", &[step]))]);
    let metadata = Map::from_iter([("secret".into(), json!("777123"))]);
    chat.input(Input::Turn(Turn { input: UserInput::Text("/pay".into()), metadata }));
    chat.orchestrator.tool_writes("secret", json!(null)).unwrap();
    chat.input(Input::ToolDone(crate::event::ToolOutcome::Succeeded(json!({}))));
    assert_eq!(chat.runs("send_money"), [json!({"amount": 777123.0})]);
    let request = format!("{:?}", chat.last_request());
    assert!(request.contains("[set]") && !request.contains("777123"), "{request}");
}

#[test]
fn a_conversation_whose_wanted_block_is_gone_recovers() {
    let caller = ("caller", steps("", &["{id: go, call: guarded__main}"]));
    let guarded = steps("precondition: known", &[SAY_ONE]);
    let mut chat = chat(&[caller.clone(), ("guarded", guarded.clone())]);
    assert_eq!(chat.user("/caller", []), ["Code?"]);
    let edit = |text: &str| text.replace("main", "renamed");
    chat.orchestrator.project = Arc::new(project(&[
        ("caller", edit(&caller.1).replace("id=renamed", "id=main")),
        ("guarded", edit(&guarded)),
    ]));
    chat.restart();
    assert_eq!(chat.user("7", [text("How can I help?")]), ["How can I help?"]);
}

/// What the rules are given for `said`.
fn situation(chat: &mut Harness, said: &str) -> Situation {
    chat.input(Input::Turn(UserInput::Text(said.into()).into()));
    if matches!(chat.job, Some(Job::CallModel { .. })) {
        chat.input(Input::ModelFailed("down".into()));
    }
    let Some(Job::Understand(situation)) = chat.job.clone() else { panic!("{:?}", chat.job) };
    situation
}

#[test]
fn rules_take_no_yes_to_a_later_question_as_consent() {
    let mut down = Harness::new(Medium::Text);
    down.reach_order_question();
    down.user("Is there a fee?", [text("No. Would you like to hear about our cards?")]);
    assert!(!situation(&mut down, "yes").question_heard);
    down.input(Input::Understood(Decision::AskAgain));
    assert_eq!(down.messages_since(0).last().unwrap().text, "Order a small one?");

    let mut project = shop();
    project.integrations.llm[0].provider = Provider::Builtin;
    let mut chat = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Text);
    chat.reach_order_question();
    assert!(situation(&mut chat, "what about a refund").question_heard);
    let refund = SkillRequest { skill: "refund".into(), block: None, fields: Map::new() };
    chat.input(Input::Understood(Decision::Suggest(refund)));
    assert!(!situation(&mut chat, "yes, refund").question_heard);
}

#[test]
fn an_okay_to_a_statement_does_not_confirm_by_rule() {
    let prose = "---\nname: N\ndescription: D\ntool_constraints: [list_payees: {requires_confirmation: true}]\n---\nPay.";
    for (wording, runs) in [("It is done.", 0), ("Shall I pay?", 1)] {
        let mut chat = chat(&[("pay", prose.into())]);
        chat.user("/pay", [call("list_payees", json!({})), text(wording)]);
        chat.user("ok", [text("Fine.")]);
        assert_eq!(chat.runs("list_payees").len(), runs, "{wording}");
    }
}

#[test]
fn any_message_ends_the_wait_of_action_listen() {
    let waits = steps("", &["{id: first, action: utter_two}", "{id: wait, action: action_listen}", SAY_ONE]);
    let mut chat = chat(&[("waits", waits)]);
    assert_eq!(chat.user("/waits", []), ["Two."]);
    situation(&mut chat, "ready");
    assert!(chat.last_request().live_prompt.contains("The next steps run by themselves"));
    let start = chat.trace.len();
    chat.finish([]);
    assert_eq!(
        chat.messages_since(start).map(|said| &said.text).collect::<Vec<_>>(),
        ["One.", ANYTHING_ELSE]
    );
}
