//! The manual's links, settings and command lines are those of this build.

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
            let keys = Vec::from_iter(example.lines().filter_map(|line| Some(line.split_once(':')?.0)));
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
