//! The manual's links, examples and command lines are those of this build.

use maestro_tests::Project;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// The first keys by which an example is known as a part of `integrations.yml`.
const SETTINGS: [&str; 9] = [
    "llm",
    "channels",
    "transfers",
    "webhooks",
    "mcp_servers",
    "tracing",
    "store",
    "trusted_proxies",
    "python",
];

fn pages() -> Vec<(PathBuf, String)> {
    let files = ["", "docs", "docs/channels"]
        .into_iter()
        .flat_map(|it| Path::new(CHECKOUT).join(it).read_dir().unwrap());
    let pages =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn keys(example: &str) -> Vec<&str> {
    let lines = example.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| Some(line.split_once(':')?.0)).collect()
}

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(CHECKOUT).join("docs").join(name)).unwrap()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{}: {link}", path.display());
        }
    }
}

#[test]
fn every_example_of_integrations_loads_without_an_error_or_an_unknown_key() {
    let handoff = "---\nname: Hand over\ndescription: Reach a person.\n---\n\nSay so.\n";
    let (project, mut count) = (Project::small("").with("skills/human_handoff/skill.md", handoff), 0);
    let file = project.path().join("integrations.yml");
    for (path, page) in pages() {
        for example in blocks(&page, "yaml") {
            let keys = keys(example);
            if keys.first().is_some_and(|key| SETTINGS.contains(key)) {
                let model = if keys.contains(&"llm") { "" } else { "llm: {provider: builtin}\n" };
                std::fs::write(&file, format!("{example}{model}")).unwrap();
                let found = maestro_config::Project::load(project.path(), None).diagnostics;
                let is_sound = !found.has_errors() && found.iter().all(|it| it.code != "config.unknown_key");
                assert!(is_sound, "{}:\n{}", path.display(), found.render(project.path()));
                count += 1;
            }
        }
    }
    assert!(count > 20, "{count}");
}

#[test]
fn the_guides_excerpts_are_from_the_travel_example() {
    let (mut folders, mut files) = (vec![Path::new(CHECKOUT).join("examples/travel")], String::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|item| item.unwrap().path()) {
            match path.extension().and_then(|it| it.to_str()) {
                Some("md" | "yml" | "py") => files += &std::fs::read_to_string(path).unwrap(),
                _ => folders.extend(path.is_dir().then_some(path)),
            }
        }
    }
    let guide = page("guide.md");
    let (_, levels) = guide.split_once("## From prose").unwrap();
    let excerpts =
        Vec::from_iter(["markdown", "yaml", "python"].into_iter().flat_map(|it| blocks(levels, it)));
    assert!(excerpts.len() >= 10, "{excerpts:?}");
    for excerpt in excerpts {
        assert!(files.contains(excerpt), "{excerpt}");
    }
}

/// The file that an example is, or is a part of, and that file's text.
fn in_its_file(example: &str) -> (&'static str, String) {
    const SKILL: &str = "skills/renew_loan/skill.md";
    let skill =
        |frontmatter: &str, body: &str| format!("---\nname: N\ndescription: D\n{frontmatter}---\n{body}");
    match keys(example)[0] {
        "name" => (SKILL, example.into()),
        "utter" | "import_tools" => (SKILL, skill(example, "Help.")),
        "" => (SKILL, skill("", example)),
        "  - id" => (SKILL, skill("", &format!(":::ordered_block id=main\nsteps:\n{example}:::"))),
        "agent" => ("agent.yml", example.into()),
        "nlg" => (
            "endpoints.yml",
            format!("{example}model_groups: [{{id: wording, models: [provider: builtin]}}]"),
        ),
        "reader_id" => ("memory.yml", example.into()),
        "schema" => ("skills/renew_loan/memory.yml", example.into()),
        "responses" => ("skills/renew_loan/responses.yml", example.into()),
        "fixtures" => ("tests/e2e/example.yml", example.into()),
        "scenario" => ("eval/scenarios/example.yml", example.into()),
        "simulation" => ("eval/conftest.yml", example.into()),
        _ => panic!("no file is known for:\n{example}"),
    }
}

#[test]
fn every_example_of_another_file_lacks_nothing_but_the_names_that_it_uses() {
    let undefined = ["response.unknown", "memory.undeclared_entry", "tools.unknown_mcp_server"];
    for (path, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("guide.md")) {
        let examples = blocks(&page, "yaml").chain(blocks(&page, "markdown"));
        for (file, text) in examples.filter(|it| !SETTINGS.contains(&keys(it)[0])).map(in_its_file) {
            let project = match path.ends_with("testing.md") {
                true => Project::copy_of("examples/bank"),
                false => Project::small("llm: {provider: openai, model: m}\nchannels: {rest: {}}")
                    .with("skills/renew_loan/skill.md", "---\nname: N\ndescription: D\n---\nHelp."),
            };
            let project = project.with(file, &text);
            let loaded = maestro_config::Project::load(project.path(), None);
            for found in [maestro_config::Suite::load(&loaded.project).1, loaded.diagnostics] {
                let is_sound = found.iter().all(|it| undefined.contains(&it.code));
                assert!(is_sound, "{}:\n{}", path.display(), found.render(project.path()));
            }
        }
    }
}

#[tokio::test]
async fn the_examples_of_a_tool_and_a_hook_pass_check() {
    let page = page("tools.md");
    let [tool, hook] = Vec::from_iter(blocks(&page, "python"))[..] else { panic!("an example has no file") };
    let project = Project::small("llm: {provider: openai, model: m}\nchannels: {rest: {}}")
        .with("skills/talk/tools.py", &format!("{tool}\n@tool\ndef bare():\n    'Needs no brackets.'\n"))
        .with("memory.yml", "table: {type: int}")
        .with("hooks.py", hook);
    assert_eq!(project.maestro(&["check"], "").await.succeeded(), "0 errors, 0 warnings\n");
}

#[tokio::test]
async fn the_example_of_a_catalog_skill_passes_check_and_its_test() {
    let page = page("catalog.md");
    let [code, test] = Vec::from_iter(blocks(&page, "python"))[..] else { panic!("an example has no file") };
    let client = "[[secrets]]\nname = 'tide_client_id'\n[[secrets]]\nname = 'tide_client_secret'\n";
    let project = Project::for_catalog("llm: {provider: openai, model: m}\nchannels: {rest: {}}")
        .with("skills/catalog/tides/skill.toml", &String::from_iter(blocks(&page, "toml").chain([client])))
        .with("skills/catalog/tides/tides.py", code)
        .with("test_tides.py", test);
    project.maestro(&["check"], "").await.succeeded();
    project.maestro(&["python", "-m", "pytest", "test_tides.py"], "").await.succeeded();
}

#[tokio::test]
async fn every_command_line_names_a_command_and_options_that_exist() {
    let (pages, project) = (pages(), Project::empty());
    let lines = pages.iter().flat_map(|(_, page)| blocks(page, "sh")).flat_map(str::lines);
    let commands = lines.filter_map(|line| {
        line.split(['#', '|', '&'])
            .find_map(|part| part.trim().trim_start_matches("target/release/").strip_prefix("maestro "))
    });
    let commands = BTreeSet::from_iter(commands);
    assert!(commands.len() > 15, "{commands:?}");
    for command in commands.into_iter().filter(|command| !command.starts_with("python")) {
        let words = Vec::from_iter(command.split_whitespace());
        let names = if ["store", "secrets", "skills", "models"].contains(&words[0]) {
            &words[..2]
        } else {
            &words[..1]
        };
        let help = project.maestro(&[names, &["--help"]].concat(), "").await.succeeded();
        for option in words.iter().filter(|word| word.starts_with("--")) {
            assert!(help.split([' ', '\n']).any(|word| word == *option), "{command}");
        }
    }
}
