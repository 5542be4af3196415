//! Small projects, written to temporary folders and loaded as a user's would be.

mod agent;
mod blocks;
mod conditions;
mod files;
mod integrations;
mod memory;
mod responses;
mod skills;

use crate::{Diagnostic, Loaded, MemoryKey, Project};
use std::fs;
use tempfile::TempDir;

const AGENT: &str = "agent:\n  persona: You help at a library.\n";
const INTEGRATIONS: &str = "llm: {provider: openai, model: small}\nchannels: {rest: }\n";
const SKILL_FILE: &str = "skills/renew/skill.md";
const SKILL_MEMORY: &str = "\
schema:
  public:
    book: {type: text, llm_settable: true}
    weeks: {type: int}
  private:
    standing: {type: categorical, enum_values: [good, overdue]}
";

/// A valid project with no skills, to which a test adds files.
struct Sample(TempDir);

impl Sample {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("agent.yml", AGENT).with("integrations.yml", INTEGRATIONS)
    }

    /// With the skill `renew`. `frontmatter` starts on line 4, and an empty one puts `body` on line 5.
    fn skill(frontmatter: &str, body: &str) -> Self {
        Self::new()
            .with(SKILL_FILE, skill_text(frontmatter, body))
            .with("skills/renew/memory.yml", SKILL_MEMORY)
            .with("memory.yml", "reader: {type: text}\n")
            .with("responses.yml", "responses:\n  utter_done: [Done.]\n  utter_ask_book: [Which book?]\n")
    }

    fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn load(&self) -> Loaded {
        Project::load(self.0.path(), None)
    }

    /// The project, which must have no finding at all.
    #[track_caller]
    fn project(&self) -> Project {
        self.finds(&[])
    }

    /// Asserts all the findings, in order. Each is `<severity> <code> <file>:<line>`, then after each ` | ` some
    /// words of its message or fix.
    #[track_caller]
    fn finds(&self, expected: &[&str]) -> Project {
        let Loaded { project, diagnostics } = self.load();
        let rendered = diagnostics.render(&project.root);
        let heads: Vec<_> = expected.iter().map(|finding| finding.split(" | ").next().unwrap()).collect();
        assert_eq!(diagnostics.iter().map(head).collect::<Vec<_>>(), heads, "{rendered}");
        for (found, expected) in diagnostics.iter().zip(expected) {
            for words in expected.split(" | ").skip(1) {
                assert!(
                    found.message.contains(words) || found.fix.contains(words),
                    "no {words:?} in {found:?}"
                );
            }
        }
        project
    }
}

fn head(found: &Diagnostic) -> String {
    let severity = format!("{:?}", found.severity).to_lowercase();
    format!("{severity} {} {}:{}", found.code, found.at.file.display(), found.at.line)
}

fn skill_text(frontmatter: &str, body: &str) -> String {
    format!("---\nname: Renew\ndescription: Extend a loan.\n{frontmatter}---\n{body}")
}

fn key(name: &str) -> MemoryKey {
    MemoryKey::from_qualified(name).unwrap()
}
