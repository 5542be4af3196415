use super::{INTEGRATIONS, SKILL_FILE, Sample, key, skill_text};
use crate::{Availability, Prose, ProsePart, built_in};
use std::path::PathBuf;

fn shown(prose: &Prose) -> String {
    let part = |part: &ProsePart| match part {
        ProsePart::Text(text) => text.clone(),
        ProsePart::Memory(key) => format!("<{key}>"),
        ProsePart::Block(id) => format!("<block {id}>"),
        ProsePart::Skill(id) => format!("<skill {id}>"),
    };
    prose.0.iter().map(part).collect()
}

#[test]
fn frontmatter_is_read() {
    let frontmatter = "\
examples: [renew my book]
complete_when: {condition: session.renew.book, criteria: [The date was given.]}
import_tools: [list_loans, mcp/shelf:find]
tool_constraints:
  - renew_book:
      requires: session.renew.book
      requires_confirmation: {enabled: true, utter_for_confirmation: utter_ask_book}
      on_success: utter_done
      bind: {who: session.project.reader}
  - list_loans: {requires_confirmation: {enabled: false}}
  - complete: {requires: session.renew.weeks}
utter:
  - utter_ask_book:
      on: activate
  - utter_done: {when: session.renew.weeks > 1}
";
    let project = Sample::skill(frontmatter, "Help.")
        .with(
            "integrations.yml",
            format!("{INTEGRATIONS}mcp_servers: [{{name: shelf, url: 'http://localhost'}}]"),
        )
        .project();
    let skill = &project.skills["renew"];
    assert_eq!((skill.name.as_str(), skill.description.as_str()), ("Renew", "Extend a loan."));
    assert_eq!(skill.examples, ["renew my book"]);
    assert_eq!(skill.complete_when.as_ref().unwrap().to_string(), "session.renew.book");
    assert_eq!(skill.completion_criteria, ["The date was given."]);
    let imports: Vec<_> =
        skill.imports.iter().map(|import| (&*import.name, import.mcp_server.as_deref())).collect();
    assert_eq!(imports, [("list_loans", None), ("find", Some("shelf"))]);
    assert_eq!(skill.constraints.keys().collect::<Vec<_>>(), ["renew_book", "list_loans", "complete_skill"]);
    let renew = &skill.constraints["renew_book"];
    assert_eq!(renew.confirmation.as_ref().unwrap().question.as_deref(), Some("utter_ask_book"));
    assert_eq!(
        (renew.on_success.as_deref(), &renew.bind["who"]),
        (Some("utter_done"), &key("project.reader"))
    );
    assert_eq!((renew.at.line, renew.at.column), (8, 5));
    assert!(skill.constraints["list_loans"].confirmation.is_none());
    let triggers: Vec<_> =
        skill.triggers.iter().map(|trigger| (&*trigger.response, trigger.when.is_some())).collect();
    assert_eq!(triggers, [("utter_ask_book", false), ("utter_done", true)]);
}

#[test]
fn availability_has_several_spellings() {
    let cases = [
        ("", Availability::Routable),
        ("hidden: yes\n", Availability::Hidden),
        ("llm_invokable: false\n", Availability::Hidden),
        ("routing: {engine_managed: true}\n", Availability::EngineManaged),
        ("disabled: true\nhidden: true\n", Availability::Disabled),
    ];
    for (frontmatter, expected) in cases {
        assert_eq!(Sample::skill(frontmatter, "Help.").project().skills["renew"].availability, expected);
    }
}

#[test]
fn a_gate_cannot_be_lost_to_a_slip() {
    let frontmatter = "\
tool_constraints:
  - a: {require: session.renew.book}
  - b:
    requires: session.renew.book
  - c: {requires_confirmation: {utter_for_confirmation: utter_done}}
  - c: {on_failure: utter_dne}
  - hangup: {requires_confirmation: true}
  - d: {block_only: true}
utter: [{utter_done: {on: activated}}]
import_tools: [mcp/shelf:find]
precondition: known
requirs: session.renew.book
";
    Sample::skill(frontmatter, "Help.").finds(&[
        "error skill.failed_to_load skills/renew/skill.md:5 | did you mean `requires`?",
        "error skill.failed_to_load skills/renew/skill.md:7 | indent it further",
        "error skill.failed_to_load skills/renew/skill.md:9 | twice",
        "error response.unknown skills/renew/skill.md:9 | did you mean `utter_done`?",
        "error skill.failed_to_load skills/renew/skill.md:10 | only `requires`",
        "warning tools.never_run skills/renew/skill.md:11",
        "error skill.failed_to_load skills/renew/skill.md:12 | did you mean `activate`?",
        "error tools.unknown_mcp_server skills/renew/skill.md:13",
        "error skill.unknown_precondition skills/renew/skill.md:14",
        "error skill.failed_to_load skills/renew/skill.md:15 | did you mean `requires`?",
    ]);
}

#[test]
fn a_confirmation_is_on_unless_it_is_turned_off() {
    for (written, is_on) in [("{utter_for_confirmation: utter_done}", true), ("{enabled: false}", false)] {
        let frontmatter = format!("tool_constraints: [renew: {{requires_confirmation: {written}}}]\n");
        let project = Sample::skill(&frontmatter, "Help.").project();
        assert_eq!(project.skills["renew"].constraints["renew"].confirmation.is_some(), is_on);
    }
}

#[test]
fn a_parameter_that_was_meant_as_an_entry_is_not_passed_as_text() {
    let block = |parameters| {
        let step = format!("{{id: a, execute_tool: t, parameters: {{{parameters}}}}}");
        Sample::skill("", &format!(":::ordered_block id=main\nsteps: [{step}]\n:::\n"))
    };
    for meant in ["book: book", "a: '{book}'", "a: '{{ session.renew.book }}'", "a: renew.book"] {
        block(meant).finds(&["error skill.failed_to_load skills/renew/skill.md:6 | `session.renew.book`"]);
    }
    block("kind: book, file: a.txt, shape: '{}'").project();
}

#[test]
fn prose_is_cut_into_paragraphs_and_tokens() {
    let body = "\
Use `@skill.other`, then @block.pick. Write to desk@skill.org or @example.com.
Call @tool.set_memory for {book}: @memory.project.reader.

if: session.renew.standing == 'overdue'
Mention the fee.
:::ordered_block id=pick
steps: [{id: a, instructions: Try @skill.third and @skill.other.}]
:::
Close.";
    let project = Sample::skill("", body)
        .with("skills/other/skill.md", skill_text("", "Help."))
        .with("skills/third/skill.md", skill_text("", "Help."))
        .project();
    let skill = &project.skills["renew"];
    let first = "Use `<skill other>`, then <block pick>. Write to desk@skill.org or @example.com.\n\
                 Call set_fields for {book}: <project.reader>.";
    let texts: Vec<_> = skill.prose.iter().map(|paragraph| shown(&paragraph.text)).collect();
    assert_eq!(texts, [first, "Mention the fee.", "Close."]);
    let scoped: Vec<_> = skill.prose.iter().map(|paragraph| paragraph.condition.is_some()).collect();
    assert_eq!(scoped, [false, true, false]);
    assert_eq!(skill.children, ["other", "third"]);
    assert!(skill.entry_block().is_none() && skill.needs_generative_model());
}

#[test]
fn faults_in_prose_are_named() {
    let body = "\
@skill.pay_fe
@block.pick
@memory.book
@memory.system.channel
else: this
  if: session.renew.book
Read session.renew.book aloud.
Run the `pay_fee` skill. Then call pay_fee.

if: session.renew.book
Do these:

1. First.

if: session.renew.book

:::ordered_block id=main
steps: [{id: a, action: utter_done}]
:::
";
    Sample::skill("", body).with("skills/pay_fee/skill.md", skill_text("", "Help.")).finds(&[
        "error skill.unknown_skill skills/renew/skill.md:5 | did you mean `pay_fee`?",
        "error block.unknown_block skills/renew/skill.md:6",
        "error prose.invalid_memory_token skills/renew/skill.md:7",
        "error prose.invalid_memory_token skills/renew/skill.md:8 | `system`",
        "error prose.else skills/renew/skill.md:9",
        "warning prose.misplaced_if skills/renew/skill.md:10",
        "warning prose.bare_reference skills/renew/skill.md:11 | `@memory.renew.book`",
        "warning prose.unmarked_skill skills/renew/skill.md:12 | `@skill.pay_fee`",
        "warning prose.list_outside_if skills/renew/skill.md:17",
        "warning prose.empty_if skills/renew/skill.md:19",
        "warning block.never_entered skills/renew/skill.md:21 | `@block.main`",
    ]);
}

#[test]
fn a_skill_that_cannot_be_read_is_one_error_and_keeps_its_name() {
    let delimiter = "error skill.markdown.invalid_frontmatter_delimiter skills/renew/skill.md:1";
    let cases = [
        ("name: Renew\n---\nHelp.".into(), delimiter),
        ("---\nname: Renew\nHelp.".into(), delimiter),
        (skill_text("hidden: a: b\n", "Help."), "error yaml.syntax skills/renew/skill.md:4"),
        (skill_text("", "\n"), "error skill.empty_body skills/renew/skill.md:4"),
        (skill_text("", ":::ordered_block id=a\nsteps: []"), "error block.unclosed skills/renew/skill.md:5"),
        (skill_text("", "@block.a\n:::ordered_block\n:::"), "error block.missing_id skills/renew/skill.md:6"),
    ];
    for (text, finding) in cases {
        Sample::skill("", "")
            .with(SKILL_FILE, text)
            .with("skills/other/skill.md", skill_text("", "Use @skill.renew and @memory.renew.book."))
            .finds(&[finding]);
    }
}

#[test]
fn built_in_skills_need_no_generative_model() {
    let project = Sample::new().project();
    assert_eq!(project.skills.len(), built_in::ALL.len());
    for skill in built_in::ALL.map(|id| &project.skills[id]) {
        assert!(
            skill.bundled && skill.entry_block().is_some() && !skill.needs_generative_model(),
            "{}",
            skill.id
        );
        assert_eq!(skill.availability, Availability::EngineManaged);
    }
    assert_eq!(project.skills[built_in::COMPLETED].settable, [key("default_completed.wants_to_continue")]);
}

#[test]
fn an_override_keeps_the_built_in_entries_that_it_does_not_redeclare() {
    let folder = "skills/builtin_continue_interrupted";
    let memory = "schema: {public: {wants_to_resume: {type: bool, description: Ours.}}}";
    let project = Sample::new()
        .with(
            &format!("{folder}/skill.md"),
            skill_text("", "@memory.builtin_continue_interrupted.interrupted_task_name"),
        )
        .with(&format!("{folder}/memory.yml"), memory)
        .project();
    let skill = &project.skills[built_in::CONTINUE_INTERRUPTED];
    assert_eq!((skill.bundled, skill.availability), (false, Availability::EngineManaged));
    assert_eq!(shown(&skill.prose[0].text), "<default_continue_interrupted.interrupted_task_name>");
    assert_eq!(
        project.resolve_entry(&skill.id, "wants_to_resume").unwrap().1.description.as_deref(),
        Some("Ours.")
    );
}

#[test]
fn the_builtin_model_names_the_skills_that_it_rules_out() {
    let block = |step| skill_text("", &format!(":::ordered_block id=main\nsteps:\n- {{id: a, {step}}}\n:::"));
    Sample::skill("", "Help.")
        .with("integrations.yml", "llm: {provider: builtin}\nchannels: {}\n")
        .with("skills/a/skill.md", block("instructions: Chat."))
        .with("skills/b/skill.md", block("collect: reader"))
        .with("skills/c/skill.md", block("collect: reader, utterance: utter_ask_book"))
        .finds(&[
            "warning skill.needs_generative_model skills/a/skill.md:7 | `instructions`",
            "warning skill.needs_generative_model skills/b/skill.md:7 | no `utterance`",
            "warning skill.needs_generative_model skills/renew/skill.md:5 | prose",
        ]);
}

#[test]
fn files_are_discovered_by_their_place() {
    let files = [
        "hooks.py",
        "references/deep/a.md",
        "references/c.pdf",
        "skills/.hidden/skill.md",
        "skills/__pycache__/x.pyc",
        "skills/loose.md",
        "skills/renew/references/b.md",
        "skills/renew/tools.py",
        "skills/renew/tools/more.py",
        "skills/upper/SKILLS.md",
        "tools/__init__.py",
        "tools/shared.py",
    ];
    let sample = files.iter().fold(Sample::skill("", "Help."), |sample, file| sample.with(file, "Text."));
    let sample =
        sample.with("references/blank.md", " \n").with("skills/project/skill.md", skill_text("", "Help."));
    std::os::unix::fs::symlink("..", sample.0.path().join("references/deep/cycle")).unwrap();
    let project = sample.finds(&[
        "warning file.not_read references/c.pdf:1",
        "warning file.not_read skills/loose.md:1 | skills/loose/skill.md",
        "error skill.invalid_id skills/project/skill.md:1",
        "error skill.missing_file skills/upper/skill.md:1",
    ]);
    let references: Vec<_> = project.references.iter().map(|reference| reference.path.clone()).collect();
    assert_eq!(references, [files[1], files[6]].map(PathBuf::from));
    assert_eq!(project.skills["renew"].tool_files, [files[7], files[8]].map(PathBuf::from));
    assert_eq!(
        (project.shared_tool_files, project.hooks_file),
        (vec![files[11].into()], Some(files[0].into()))
    );
}
