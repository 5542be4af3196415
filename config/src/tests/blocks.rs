use super::{Sample, key, skill_text};
use crate::{Dtmf, Parameter, StepKind};
use serde_json::{Value, json};

/// The steps start on line 7.
fn with_steps(steps: &str) -> Sample {
    Sample::skill("", &format!(":::ordered_block id=main\nsteps:\n{steps}:::\n"))
}

#[test]
fn every_kind_of_step_is_read() {
    let steps = r##"
- {id: load, execute_tool: list_loans, parameters: {who: session.project.reader, limit: 3, code: 007}}
- {id: book, collect: book}
- {id: weeks, collect: weeks, ask_before_filling: yes, dtmf: {finish_on_key: "#", allow_audio_input: no}}
- {id: set, set_memory: {reader: 0123, weeks: "2", standing: GOOD, book: null}}
- {id: chat, instructions: Talk., complete_when: session.renew.book}
- {id: say, action: utter_done}
- {id: listen, action: action_listen}
- {id: bye, action: action_hangup}
- {id: END}
"##;
    let project = with_steps(steps).project();
    let skill = &project.skills["renew"];
    let kind = |id: &str| &skill.entry_block().unwrap().steps[id].kind;

    let StepKind::ExecuteTool { tool, parameters } = kind("load") else { panic!() };
    assert_eq!(tool, "list_loans");
    assert!(matches!(&parameters["who"], Parameter::Memory(entry) if *entry == key("project.reader")));
    assert!(matches!(&parameters["limit"], Parameter::Literal(value) if *value == 3));
    assert!(matches!(&parameters["code"], Parameter::Literal(value) if *value == "007"));

    let StepKind::Collect { utterance, ask_before_filling: false, dtmf: None, .. } = kind("book") else {
        panic!()
    };
    assert_eq!(utterance.as_deref(), Some("utter_ask_book"));
    let StepKind::Collect { utterance: None, ask_before_filling: true, dtmf, .. } = kind("weeks") else {
        panic!()
    };
    assert_eq!(*dtmf, Some(Dtmf { length: None, finish_on_key: Some('#'), allow_audio_input: false }));
    assert_eq!(skill.settable, ["renew.book", "renew.weeks"].map(key));

    let StepKind::SetMemory(writes) = kind("set") else { panic!() };
    let writes: Value = writes.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
    assert_eq!(
        writes,
        json!({"project.reader": "0123", "renew.weeks": 2, "renew.standing": "good", "renew.book": null})
    );

    assert!(matches!(kind("chat"), StepKind::Instructions { complete_when: Some(_), .. }));
    assert!(matches!(kind("say"), StepKind::Say(name) if name == "utter_done"));
    assert!(matches!(
        [kind("listen"), kind("bye"), kind("END")],
        [StepKind::Listen, StepKind::Hangup, StepKind::End]
    ));
}

#[test]
fn branches_and_targets_resolve() {
    let body = "\
:::ordered_block id=other
steps: [{id: a, action: utter_done}]
:::
:::ordered_block id=\"main\"
steps:
  - id: 1
    noop: true
    next:
      - {if: session.renew.book, then: 3}
      - else: END
  - {id: 2, call: other, next: 1}
  - {id: 3, call: third, next: [{then: 4}]}
  - {id: 4, link: third__side}
:::
";
    let block = |id| format!(":::ordered_block id={id}\nsteps: [{{id: a, action: utter_done}}]\n:::\n");
    let project = Sample::skill("", body)
        .with("skills/other/skill.md", skill_text("", "Help."))
        .with("skills/third/skill.md", skill_text("", &(block("first") + &block("side"))))
        .project();
    assert_eq!(project.skills["third"].entry_block().unwrap().id, "first");
    let steps = || project.skills["renew"].entry_block().unwrap().steps.values();
    let branches = steps()
        .flat_map(|step| &step.next)
        .map(|branch| (branch.condition.is_some(), branch.then.as_deref()));
    assert_eq!(
        branches.collect::<Vec<_>>(),
        [(true, Some("3")), (false, None), (false, Some("1")), (false, Some("4"))]
    );
    let targets = steps().filter_map(|step| match &step.kind {
        StepKind::Call(target) | StepKind::Link(target) => {
            Some((target.skill.as_str(), target.block.as_deref()))
        }
        _ => None,
    });
    assert_eq!(
        targets.collect::<Vec<_>>(),
        [("renew", Some("other")), ("third", None), ("third", Some("side"))]
    );
}

#[test]
fn each_faulty_step_is_one_finding() {
    let steps = "\
- {id: first, colect: book, utterance: utter_ask_book}
- {id: b, collect: book, utter: utter_ask_book}
- {id: c, collect: bok, utterance: utter_ask_book}
- {id: d, action: utter_done, next: frist}
- {id: d, action: utter_done, next: first}
- {id: e, call: nowhere}
- {id: f, link: renew, next: b}
- {id: g, set_memory: {weeks: soon}}
- {id: h, execute_tool: t, parameters: {who: session.project.raeder}}
- {id: i, action: utter_done, complete_when: session.renew.book}
- {action: utter_done}
- {id: j}
- {id: k, transfer: desk}
- {id: l, noop: true, next: [{else: b}, {if: session.renew.book, then: c}]}
- id: m
  collect: book
  dtmf:
    finish_on_key: #
- id: n
  instructions: |

    Talk.
    Then use @skill.nothing.
";
    let sample = with_steps(steps);
    sample.finds(&[
        "error skill.failed_to_load skills/renew/skill.md:7 | did you mean `collect`?",
        "error skill.failed_to_load skills/renew/skill.md:8 | with `utterance`",
        "error memory.undeclared_entry skills/renew/skill.md:9 | did you mean `book`?",
        "error block.unknown_step skills/renew/skill.md:10 | did you mean `first`?",
        "error block.duplicate_step skills/renew/skill.md:11",
        "error block.unknown_target skills/renew/skill.md:12",
        "error skill.failed_to_load skills/renew/skill.md:13 | nothing follows",
        "error memory.invalid_value skills/renew/skill.md:14 | a whole number",
        "error memory.undeclared_entry skills/renew/skill.md:15 | did you mean `reader`?",
        "error skill.failed_to_load skills/renew/skill.md:16 | unknown key `complete_when`",
        "error skill.failed_to_load skills/renew/skill.md:17 | `id` is missing",
        "error skill.failed_to_load skills/renew/skill.md:18 | does nothing",
        "error skill.failed_to_load skills/renew/skill.md:19 | there is no destination `desk`",
        "warning block.unreachable_branch skills/renew/skill.md:20",
        "error skill.failed_to_load skills/renew/skill.md:24 | put quotes",
        "error skill.unknown_skill skills/renew/skill.md:29",
    ]);
    assert_eq!(sample.load().diagnostics.iter().last().unwrap().at.column, 14);
}

#[test]
fn a_block_needs_steps_and_an_id_of_its_own() {
    Sample::skill("", ":::ordered_block id=main\nsteps: []\n:::\n:::ordered_block id=main\n:::\n").finds(&[
        "error skill.failed_to_load skills/renew/skill.md:6 | no steps",
        "error block.duplicate_id skills/renew/skill.md:8",
    ]);
}
