use super::{Sample, key};
use crate::condition::Expr;
use crate::{Condition, Memory, MemoryKey};
use serde_json::{Value, json};

impl Memory for Value {
    fn value(&self, key: &MemoryKey) -> Option<&Value> {
        self.get(key.entry())
    }
}

fn parse(source: &str) -> Result<Condition, String> {
    Condition::parse(source, &mut |name| Expr::Entry(MemoryKey::new("skill", name)))
}

fn memory() -> Value {
    json!({"word": "gold", "two": 2, "half": 2.5, "yes": true, "no": false, "zero": 0, "blank": "",
           "items": ["a", 1], "none": [], "map": {"k": 1}, "big": 9007199254740993_i64})
}

#[test]
fn conditions_follow_python() {
    let holding = [
        "word == 'gold'",
        "word != \"Gold\"",
        "two == 2.0 and two >= 2 and two < half and -1 < zero",
        "big != 9007199254740992",
        "unset == None and unset is null and unset != True and not unset and two is not None",
        "yes or no and no",
        "not two == 3",
        "not (zero or blank or none or no)",
        "'a' in items and 1.0 in items and 'b' not in items and 'ol' in word and 'k' in map",
        "word in ['silver', 'gold',]",
        "yes or unset > 1",
        "(yes and\n  two)\nor no",
        r#"'it\'s' == "it's""#,
    ];
    for source in holding {
        assert!(parse(source).unwrap().evaluate(&memory()).unwrap(), "{source}");
    }
    let failing = ["unset == 'a'", "unset == False", "two == '2'", "(yes or no) and no", "no and unset > 1"];
    for source in failing {
        assert!(!parse(source).unwrap().evaluate(&memory()).unwrap(), "{source}");
    }
}

#[test]
fn an_evaluation_error_spoils_the_whole_condition_and_quotes_no_value() {
    for source in ["unset >= 2", "not unset > 2", "word < 1 or yes", "word not in unset"] {
        let error = parse(source).unwrap().evaluate(&memory()).unwrap_err().to_string();
        assert!(error.contains(source) && !error.contains("gold"), "{error}");
    }
}

#[test]
fn only_a_string_test_of_an_unset_settable_entry_is_undecided() {
    let cases = [
        ("open == 'a'", None),
        ("'a' != open", None),
        ("open in ['a', 'b']", None),
        ("open == 'a' and yes", None),
        ("open == 'a' or unset > 1", None),
        ("open == 'a' and no", Some(false)),
        ("open == 'a' or yes", Some(true)),
        ("open == True", Some(false)),
        ("open != None", Some(false)),
        ("open", Some(false)),
        ("unset == 'a'", Some(false)),
        ("word == 'a'", Some(false)),
    ];
    for (source, expected) in cases {
        let decided = parse(source).unwrap().decide(&memory(), &|key| key.entry() != "unset");
        assert_eq!(decided.unwrap(), expected, "{source}");
    }
}

#[test]
fn a_malformed_condition_names_its_fault() {
    let deep = "(".repeat(100_000);
    let cases = [
        ("a = 1", "`==` does"),
        ("a && b", "`and`"),
        ("a == “x”", "curly quote"),
        ("a == 'x", "no closing '"),
        ("(a", "expected `)`"),
        ("a ==", "expected a value"),
        ("len(a)", "found `(`"),
        ("1 < a < 3", "found `<`"),
        ("a + 1", "`+`"),
        (&deep, "deeper than 32"),
    ];
    for (source, fault) in cases {
        let error = parse(source).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn references_resolve_in_both_dialects() {
    let requires = "requires: memory.renew.book and session.builtin_completed.wants_to_continue \
                    and agent.language == 'en' and not session.system.is_voice and session.renew.book\n";
    let project = Sample::skill(requires, "Help.").project();
    let condition = project.skills["renew"].requires.as_ref().unwrap();
    let keys = ["renew.book", "default_completed.wants_to_continue", "system.is_voice"].map(key);
    assert_eq!(condition.keys(), keys.each_ref());
    assert!(condition.evaluate(&json!({"book": "atlas", "wants_to_continue": true})).unwrap());
}

#[test]
fn a_faulty_gate_is_reported_once_and_stays_shut() {
    let cases = [
        ("not book", "condition.bare_name", "write `session.renew.book`"),
        ("not session.renew.bok", "memory.undeclared_entry", "did you mean `book`?"),
        ("not session.renw.boook", "memory.undeclared_entry", "did you mean `renew`?"),
        ("not session.renew.reader", "memory.undeclared_entry", "`session.project.reader`"),
        ("{book: atlas}", "condition.malformed", "is a string"),
        ("the user has a book", "condition.malformed", "found `user`"),
        ("", "condition.malformed", "`requires` is empty"),
    ];
    for (source, code, words) in cases {
        let project = Sample::skill(&format!("requires: {source}\n"), "Help.")
            .finds(&[&format!("error {code} skills/renew/skill.md:4 | {words}")]);
        assert!(!project.skills["renew"].requires.as_ref().unwrap().evaluate(&json!({})).unwrap());
    }
}

#[test]
fn a_test_that_can_never_hold_is_pointed_out() {
    Sample::skill("requires: session.renew.standing == 'Good' or session.renew.weeks == '2'\n", "Help.")
        .finds(&[
            "warning condition.never_equal skills/renew/skill.md:4 | compare it with \"good\"",
            "warning condition.never_equal skills/renew/skill.md:4 | compare it with 2",
        ]);
}
