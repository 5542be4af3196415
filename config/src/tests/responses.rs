use super::{Sample, key, skill_text};
use crate::{ButtonSpec, Template, TemplatePart, parse_set_payload};

fn shown(template: &Template) -> String {
    let part = |part: &TemplatePart| match part {
        TemplatePart::Text(text) => text.clone(),
        TemplatePart::Entry(key) => format!("<{key}>"),
        TemplatePart::Bare(name) => format!("<?{name}>"),
    };
    template.0.iter().map(part).collect()
}

#[test]
fn variants_placeholders_and_buttons_are_read() {
    let responses = r#"responses:
  utter_loans:
    - text: >
        Hi {reader}, {memory.renew.book}
        {a b} {} {"k": 1} {
      metadata: {rephrase: true, allow_interruptions: false}
      buttons:
        - title: 1.10
        - {title: Two, payload: "set:session.renew.weeks=2"}
        - source: list_loans
    - text: Late.
      condition: session.renew.standing == "overdue"
"#;
    let project = Sample::skill("", "Help.").with("skills/renew/responses.yml", responses).project();
    let response = &project.responses["utter_loans"];
    let [late, usual] = &response.variants[..] else { panic!("{response:?}") };
    assert!(!response.built_in && project.responses["utter_please_wait"].built_in);
    assert!(late.condition.is_some() && late.interruptible && !late.rephrase);
    assert!(usual.condition.is_none() && !usual.interruptible && usual.rephrase);
    assert_eq!(shown(&usual.text), r#"Hi <?reader>, <renew.book> {a b} {} {"k": 1} {"#);
    let buttons = usual.buttons.iter().map(|button| match button {
        ButtonSpec::Fixed { title, payload } => format!("{} {}", shown(title), shown(payload)),
        ButtonSpec::FromTool(tool) => tool.clone(),
    });
    assert_eq!(buttons.collect::<Vec<_>>(), ["1.10 1.10", "Two set:session.renew.weeks=2", "list_loans"]);
}

#[test]
fn set_payloads_parse() {
    assert_eq!(parse_set_payload("set:session.renew.book=a=b"), Some((key("renew.book"), "a=b")));
    assert_eq!(
        parse_set_payload("set:memory.builtin_completed.x=no"),
        Some((key("default_completed.x"), "no"))
    );
    for payload in ["set:book=a", "set:session.renew.book", "session.renew.book=a", "set:session.a.b.c=1"] {
        assert_eq!(parse_set_payload(payload), None, "{payload}");
    }
}

#[test]
fn faults_are_named() {
    let responses = r#"responses:
  a: []
  b: [{text: " "}]
  c: [{text: x, condition: session.renew.book}]
  d: [{text: x, channel: slack}, y]
  e: ["{session.renew.bok}"]
  f: [{text: x, buttons: [{title: x, payload: "set:session.renew.weeks=many"}]}]
  g: [{text: x, buttons: [{title: x, payload: "set:weeks=2"}]}]
  h: [one, two]
"#;
    Sample::skill("", "Help.").with("responses.yml", responses).finds(&[
        "error response.empty responses.yml:2",
        "error response.empty responses.yml:3",
        "error response.default_variant responses.yml:4 | 0 variants without",
        "error response.invalid responses.yml:5 | session.system.channel",
        "error memory.undeclared_entry responses.yml:6 | did you mean `book`?",
        "error response.invalid_set_payload responses.yml:7 | a whole number",
        "error response.invalid_set_payload responses.yml:8 | malformed",
        "warning response.unused_variant responses.yml:9",
    ]);
}

#[test]
fn a_skill_keeps_its_own_wording_and_changes_no_others() {
    let sample = Sample::skill("", "Help.")
        .with("skills/renew/responses.yml", "responses:\n  utter_sure: [Renew?]\n  utter_done: [Over.]\n")
        .with("skills/return/skill.md", skill_text("", "Help."))
        .with("skills/return/responses.yml", "responses:\n  utter_sure: [Return?]\n");
    let project = sample.project();
    let said = |skill, name: &str| shown(&project.responses[name].variants_in(skill)[0].text);
    assert_eq!([said("renew", "utter_done"), said("return", "utter_done")], ["Over.", "Done."]);
    assert_eq!([said("renew", "utter_sure"), said("return", "utter_sure")], ["Renew?", "Return?"]);
    sample
        .with("skills/third/skill.md", skill_text("utter: [{utter_sure: {on: activate}}]\n", "Help."))
        .finds(&["error response.ambiguous skills/third/skill.md:4 | `renew` and `return`"]);
}

#[test]
fn a_response_is_checked_for_the_skill_that_sends_it() {
    let utter = "utter: [{utter_done: {on: activate}}]\n";
    Sample::skill(utter, "Help.")
        .with("responses.yml", "responses:\n  utter_done: ['{book} {session.renew.standing}']\n")
        .with("skills/other/skill.md", skill_text(utter, "Help."))
        .finds(&[
            "warning response.unknown_placeholder responses.yml:2 | `{book}` | `other`",
            "error memory.unreadable_entry skills/other/skill.md:4 | `renew.standing` is private",
        ]);
}

#[test]
fn a_broken_file_does_not_make_its_responses_unknown() {
    Sample::skill("utter: [{utter_done: {on: activate}}]\n", "Help.")
        .with("responses.yml", "utter_done: [Done.]\n")
        .finds(&["error response.invalid responses.yml:1 | under a `responses:` line"]);
}
