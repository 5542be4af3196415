use super::{Sample, key, skill_text};
use serde_json::{Value, json};

const ENTRIES: &str = "\
text: {type: str}
bool: {type: bool}
int: {type: int}
float: {type: float}
list: {type: list}
json: {type: json}
tier: {type: categorical, enum_values: [Gold, yes, no, 1.10]}
stars: {type: int, enum_values: [1, 2]}
pin: {type: text, digits: 4}
";

#[test]
fn values_convert_when_nothing_is_lost() {
    let project = Sample::new().with("memory.yml", ENTRIES).project();
    let coerce = |name: &str, value: Value| project.resolve_entry("", name).unwrap().1.coerce(value);
    let converted = json!([
        ["text", 12, "12"], ["text", "", ""], ["text", null, null],
        ["bool", "Yes", true], ["bool", "false", false], ["bool", 0, false], ["bool", "", null],
        ["int", " 3", 3], ["int", 3.0, 3], ["int", "-3.0", -3], ["int", "", null],
        ["float", 3, 3.0], ["float", "2.5", 2.5],
        ["list", "[1]", [1]], ["json", {"a": 1}, {"a": 1}],
        ["tier", "gOLD ", "Gold"], ["tier", "no", "no"], ["tier", "1.10", "1.10"], ["tier", "", null],
        ["stars", "2", 2],
        ["pin", "01 2-3", "0123"], ["pin", 1234, "1234"], ["pin", "", null],
    ]);
    for case in converted.as_array().unwrap() {
        assert_eq!(coerce(case[0].as_str().unwrap(), case[1].clone()).as_ref(), Ok(&case[2]), "{case}");
    }
    let refused = json!([
        ["text", [1], "expected text"],
        ["bool", "maybe", "expected true or false"],
        ["int", 3.5, "expected a whole number"],
        ["int", true, "expected a whole number"],
        ["int", "1,000", "expected a whole number"],
        ["int", 1e30, "expected a whole number"],
        ["float", "NaN", "expected a number"],
        ["float", 9007199254740993_i64, "expected a number"],
        ["list", "a", "expected a list"],
        ["stars", 3, "expected one of: 1, 2"],
        ["tier", "tin", "expected one of: Gold, yes, no, 1.10"],
        ["pin", "12345", "expected exactly 4 digits"],
        ["pin", "12a4", "expected exactly 4 digits"],
        ["pin", 123, "expected exactly 4 digits"],
        ["pin", -1234, "expected exactly 4 digits"],
    ]);
    for case in refused.as_array().unwrap() {
        assert_eq!(coerce(case[0].as_str().unwrap(), case[1].clone()).unwrap_err(), case[2], "{case}");
    }
}

#[test]
fn text_keeps_its_spelling_and_flags_read_as_booleans() {
    let memory = "\
zip: {type: text, initial_value: 0123, pii: yes, llm_settable: on}
release: {type: text, initial_value: 1.10, seed: true}
known: {type: bool, initial_value: no, seed: true, mutable: true}
fixed: {type: any, mutable: false}
";
    let project = Sample::new().with("memory.yml", memory).project();
    let entries = ["zip", "release", "known", "fixed"].map(|name| project.resolve_entry("", name).unwrap().1);
    let initial = entries.map(|entry| entry.initial_value.clone());
    assert_eq!(initial, [Some(json!("0123")), Some(json!("1.10")), Some(json!(false)), None]);
    assert_eq!(entries.map(|entry| entry.write_once), [false, true, false, true]);
    assert!(entries[0].pii && entries[0].llm_settable && !entries[1].llm_settable);
}

#[test]
fn every_fault_of_a_file_comes_in_one_run() {
    let memory = "\
a: {type: txt}
b: {type: categorical}
c: {type: int, initial_value: many}
d: {type: int, digits: 4}
e: {type: text, llm_setable: true}
f: {type: text, anonymization: {}}
g.h: {type: text}
i: text
";
    Sample::new().with("memory.yml", memory).finds(&[
        "error memory.invalid memory.yml:1 | did you mean `text`?",
        "error memory.missing_enum_values memory.yml:2",
        "error memory.invalid_value memory.yml:3 | a whole number",
        "error memory.invalid memory.yml:4 | is for text",
        "warning config.unknown_key memory.yml:5 | did you mean `llm_settable`?",
        "warning config.unsupported memory.yml:6 | not supported by this version",
        "error memory.invalid memory.yml:7 | cannot name an entry",
        "error memory.invalid memory.yml:8 | must be a map",
    ]);
}

#[test]
fn a_broken_schema_does_not_make_its_entries_undeclared() {
    let cases = [
        ("book: {type: text}\n", "error memory.invalid skills/renew/memory.yml:1 | under `schema:`"),
        (
            "schema:\n  pubic:\n    book: {type: text}\n",
            "error memory.invalid skills/renew/memory.yml:2 | `public`?",
        ),
        ("schema:\n\tpublic:\n", "error yaml.syntax skills/renew/memory.yml:2 | not tabs"),
    ];
    for (memory, finding) in cases {
        Sample::skill("requires: session.renew.book\n", "Use @memory.renew.book.")
            .with("skills/renew/memory.yml", memory)
            .finds(&[finding]);
    }
}

fn with_other_skill(body: &str) -> Sample {
    let memory = "\
schema: {public: {reader: {type: int}, note: {type: text, llm_settable: true}}}
access: {deny_read: [session.renew.weeks], deny_write: [project.mood]}
";
    Sample::skill("", "Help.")
        .with("memory.yml", "reader: {type: text}\nmood: {type: text, llm_settable: true}\n")
        .with("skills/other/skill.md", skill_text("", body))
        .with("skills/other/memory.yml", memory)
}

#[test]
fn visibility_and_access_decide_who_reads_and_writes() {
    let project = with_other_skill("Help.").project();
    let resolve = |skill, name| project.resolve_entry(skill, name).map(|(key, _)| key.to_string());
    assert_eq!(resolve("other", "reader").unwrap(), "other.reader");
    assert_eq!(resolve("other", "project.reader").unwrap(), "project.reader");
    assert_eq!(resolve("renew", "reader").unwrap(), "project.reader");
    assert_eq!(resolve("other", "book"), None);

    let keys =
        ["renew.book", "renew.standing", "renew.weeks", "project.mood", "system.channel", "project.nope"];
    let keys = keys.map(key);
    assert_eq!(
        keys.each_ref().map(|key| project.can_read("renew", key)),
        [true, true, true, true, true, false]
    );
    assert_eq!(
        keys.each_ref().map(|key| project.can_read("other", key)),
        [true, false, false, true, true, false]
    );
    assert_eq!(
        keys.each_ref().map(|key| project.can_write("renew", key)),
        [true, true, true, true, false, false]
    );
    assert_eq!(keys.each_ref().map(|key| project.can_write("other", key)), [false; 6]);
    assert_eq!(project.skills["renew"].settable, ["renew.book", "project.mood"].map(key));
    assert_eq!(project.skills["other"].settable, [key("other.note")]);
}

#[test]
fn forbidden_reads_and_writes_are_errors() {
    let body = "\
@block.main @memory.renew.standing
@memory.renew.weeks
:::ordered_block id=main
steps:
  - {id: a, collect: mood}
  - {id: b, set_memory: {renew.book: x}}
:::
";
    with_other_skill(body).finds(&[
        "error memory.unreadable_entry skills/other/skill.md:5 | is private",
        "error memory.unreadable_entry skills/other/skill.md:6 | deny_read",
        "error memory.unwritable_entry skills/other/skill.md:9 | deny_write",
        "error memory.unwritable_entry skills/other/skill.md:10 | cannot be written",
    ]);
}
