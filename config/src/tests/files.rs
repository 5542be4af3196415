use super::{AGENT, INTEGRATIONS, SKILL_FILE, SKILL_MEMORY, Sample, skill_text};
use crate::Project;
use serde_json::json;

/// A valid project that uses most of the format.
fn project_files() -> Vec<(&'static str, String)> {
    let frontmatter = "tool_constraints:\n  - renew_book:\n      requires: session.renew.weeks >= 1\n";
    let body = "\
Use @block.pick for @memory.renew.book.

if: session.renew.standing in ['overdue']
Mention the fee, café included.

:::ordered_block id=pick
steps:
  - id: ask
    collect: book
    next: [{if: not session.renew.book, then: ask}, {else: talk}]
  - id: talk
    instructions: |
      Talk about it.
      Be brief.
:::
";
    let responses =
        "responses:\n  utter_ask_book:\n    - text: >\n        Which book,\n        for {weeks} weeks?\n";
    vec![
        ("agent.yml", format!("{AGENT}  id: library\n")),
        ("integrations.yml", format!("{INTEGRATIONS}limits:\n  concurrent_calls: ${{LIBRARY_CALLS}}\n")),
        (".env", "LIBRARY_CALLS=3\n".into()),
        ("responses.yml", responses.into()),
        ("skills/renew/memory.yml", SKILL_MEMORY.into()),
        (SKILL_FILE, skill_text(frontmatter, body)),
        ("references/hours.md", "# Hours\n\nNine to five.\n".into()),
    ]
}

fn saved_as(change: impl Fn(&str) -> String) -> Sample {
    project_files().iter().fold(Sample::new(), |sample, (path, text)| sample.with(path, change(text)))
}

#[test]
fn files_as_editors_save_them_read_as_clean_ones() {
    // All but the folder and the positions.
    let contents = |sample: Sample| {
        let project = Project { root: Default::default(), ..sample.project() };
        let text = format!("{project:#?}");
        text.lines().filter(|line| !line.contains("line: ") && !line.contains("Setting(")).collect::<String>()
    };
    let clean = contents(saved_as(str::to_owned));
    let changes: [fn(&str) -> String; 8] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.replace('\n', " \t\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\n{text}"),
        |text| text.trim_end().into(),
        |text| text.replace('é', "e\u{301}"),
        |text| {
            let pasted = text.replace("  ", "\u{a0} ").replace("- ", "-\u{a0}").replace("# ", "#\u{a0}");
            pasted.replace("id: ", "id:\u{a0}").replace("text: >", "text:\u{a0}>")
        },
    ];
    for change in changes {
        assert!(contents(saved_as(change)) == clean, "{:?}", change("a\nb\n"));
    }
}

#[test]
fn no_damage_makes_the_loader_panic_or_give_a_finding_without_a_fix() {
    let pieces: Vec<_> =
        "\n|  |: |- |{|}|[|'|\"|@|${|*a|&a |é|:::|---|if:|.|#|\t|!|<<: |>".split('|').collect();
    let files = project_files();
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = saved_as(str::to_owned);
    let mut refused = 0;
    for _ in 0..400 {
        let (path, original) = random.choice(&files).unwrap();
        let mut damaged: Vec<char> = original.chars().collect();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..damaged.len());
            let end = damaged.len().min(start + random.usize(..6));
            damaged.splice(start..end, random.choice(&pieces).unwrap().chars());
        }
        sample = sample.with(path, String::from_iter(damaged));
        let loaded = sample.load();
        let rendered = loaded.diagnostics.render(&loaded.project.root);
        for finding in loaded.diagnostics.iter() {
            let place = format!("{}:{}:", finding.at.file.display(), finding.at.line);
            assert!(!finding.fix.is_empty() && rendered.contains(&place), "{finding:?}\n{rendered}");
        }
        assert!(loaded.diagnostics.has_errors() || !loaded.project.integrations.llm.is_empty());
        refused += usize::from(loaded.diagnostics.has_errors());
        sample = sample.with(path, original);
    }
    assert!(refused > 100, "only {refused} were refused");
}

#[test]
fn anchors_and_merge_keys_work() {
    let memory = "a: &base {type: int, pii: true}\nb:\n  type: text\n  <<: *base\nc: *base\n";
    let project = Sample::new().with("memory.yml", memory).project();
    let entries = ["b", "c"].map(|name| project.resolve_entry("", name).unwrap().1);
    assert_eq!(entries.map(|entry| format!("{:?} {}", entry.kind, entry.pii)), ["Text true", "Int true"]);
}

#[test]
fn faulty_and_oversized_files_are_refused_with_their_cause() {
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let chain: String = (1..99).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    let cases: [(Vec<u8>, &str); 13] = [
        (bomb.into(), "error yaml.too_large memory.yml:7 | 200000 values"),
        (format!("a0: &a0 x\n{chain}").into(), "error yaml.too_deep memory.yml:65 | 64 levels"),
        ("[".repeat(100_000).into(), "error yaml.too_deep memory.yml:1"),
        ("- ".repeat(100_000).into(), "error yaml.too_deep memory.yml:1"),
        ("#".repeat((2 << 20) + 1).into(), "error file.too_large memory.yml:1 | 2 MiB"),
        (b"a: {type: text}\nb: caf\xe9".into(), "error file.not_utf8 memory.yml:2"),
        (b"a\0:\0".into(), "error file.not_utf8 memory.yml:1"),
        ("a: {type: text}\na: {type: int}".into(), "error yaml.duplicate_key memory.yml:2"),
        (
            "a: {type: text}\n---\nb: {type: int}".into(),
            "error yaml.syntax memory.yml:3 | second YAML document",
        ),
        ("a: &a [*a]".into(), "error yaml.syntax memory.yml:1 | its own anchor"),
        ("a: {b:\u{a0}[1]}".into(), "error yaml.syntax memory.yml:1 | no-break spaces"),
        ("a: \u{1b}[32mb".into(), "error yaml.syntax memory.yml:1 | control character"),
        ("```yaml\na: 1\n```".into(), "error yaml.syntax memory.yml:1 | code fence"),
    ];
    for (contents, finding) in cases {
        Sample::new().with("memory.yml", contents).finds(&[finding]);
    }
    Sample::new().with("memory.yaml", "").finds(&["error file.misnamed memory.yaml:1 | memory.yml"]);
}

#[test]
fn a_folder_that_is_no_project_is_one_error() {
    let sample = Sample(tempfile::tempdir().unwrap());
    sample.finds(&["error file.missing agent.yml:1 | maestro init"]);
    sample.with("agent.yml", AGENT).finds(&["error file.missing integrations.yml:1"]);
}

#[test]
fn a_finding_shows_its_place_its_line_and_its_fix() {
    let sample = Sample::new().with("agent.yml", format!("{AGENT}  langauge: fr\n"));
    let diagnostics = sample.load().diagnostics;
    let expected = "\
warning[config.unknown_key]: unknown key `langauge`
 --> agent.yml:3:3
  |
3 |   langauge: fr
  |   ^^^^^^^^
  |
  = help: did you mean `language`?

";
    assert_eq!(diagnostics.render(sample.0.path()), expected);
    let finding = json!({"severity": "warning", "code": "config.unknown_key", "file": "agent.yml", "line": 3,
                         "column": 3, "message": "unknown key `langauge`", "fix": "did you mean `language`?"});
    assert_eq!(serde_json::to_value(&diagnostics).unwrap(), json!([finding]));
}

#[test]
fn a_variable_has_the_value_that_was_typed() {
    for (typed, value) in [
        ("pa$word$1", "pa$word$1"),
        (" two words  # a note", "two words"),
        ("#a#b=c", "#a#b=c"),
        (" # a note", ""),
        (r"C:\new\it's", r"C:\new\it's"),
        (r#"{"a": 1}"#, r#"{"a": 1}"#),
        (r#""a\n\"b\" #$c\d" # a note"#, "a\n\"b\" #$c\\d"),
        ("'${FIRST}\n# kept'", "${FIRST}\n# kept"),
        ("${FIRST}/${NOT_SET:-two}", "one/two"),
        ("${NOT_SET}", ""),
    ] {
        let text = format!("# A note\n\n  export FIRST = one\nTYPED={typed}\nLAST=end");
        let env = Sample::new().with(".env", text).project().env;
        assert_eq!(env.get("TYPED").unwrap_or_default(), value, "{typed}");
        assert_eq!(env.get("LAST").unwrap(), "end", "{typed}");
    }
    let extended = Sample::new().with(".env", "SEARCHED=lib:${SEARCHED}");
    assert_eq!(extended.finds(&["warning env.unset_variable .env:1"]).env.get("SEARCHED").unwrap(), "lib:");
}

#[test]
fn a_misspelt_or_misplaced_guard_is_an_error() {
    Sample::skill("tool_constraint: []\nrequires_confirmation: true\nauthor: Ann\n", "Help.")
        .with("memory.yml", "pin: {type: text, PII: true}\ncard: {type: text, private: true}\n")
        .finds(&[
            "error memory.invalid memory.yml:1 | did you mean `pii`?",
            "error memory.invalid memory.yml:2",
            "error skill.failed_to_load skills/renew/skill.md:4 | did you mean `tool_constraints`?",
            "error skill.failed_to_load skills/renew/skill.md:5",
            "warning config.unknown_key skills/renew/skill.md:6",
        ]);
}

#[test]
fn no_secret_is_shown() {
    let integrations = "\
llm: {provider: openai, model: x, api_key_env: sk-hush}
channels: {rest: {tokn: hush, token:hush, public: hush}}
store: {url: 'mysql://user:hush@localhost'}
";
    let sample = Sample::new()
        .with("integrations.yml", integrations)
        .with("agent.yml", format!("{AGENT}api_key: hush\n"))
        .with(".env", "FINE=hush\nF\nLONG='hush\nhush'\n\nGAP=a${hush}\nOPEN=\"hush\n");
    let project = sample.finds(&[
        "error env.invalid_line .env:2",
        "warning env.unset_variable .env:6 | gap",
        "error env.invalid_line .env:7 | close any quote",
        "warning config.unknown_key agent.yml:3",
        "error config.invalid_llm integrations.yml:1 | name of a variable",
        "warning config.unknown_key integrations.yml:2 | did you mean `token`?",
        "warning config.unknown_key integrations.yml:2 | space after the colon",
        "error config.invalid_value integrations.yml:2 | true or false",
        "error config.invalid_value integrations.yml:3",
    ]);
    let shown = sample.load().diagnostics.render(&project.root) + &format!("{project:?}");
    assert!(!shown.contains("hush"), "{shown}");
}
