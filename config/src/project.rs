//! A whole project, as every other crate sees it.

use crate::{
    AgentSettings, Diagnostics, Entry, Env, Integrations, Manifest, MemoryKey, PROJECT_NAMESPACE, Response,
    Skill,
};
use indexmap::IndexMap;
use std::path::PathBuf;

/// Every name in a `Project` resolves, except those of tools, which only Python can list.
#[derive(Debug)]
pub struct Project {
    /// Absolute.
    pub root: PathBuf,
    pub env: Env,
    pub agent: AgentSettings,
    pub integrations: Integrations,
    /// Every declared entry: those of the project, of each skill and of `system`.
    pub memory: IndexMap<MemoryKey, Entry>,
    /// The project's responses over the built-in ones.
    pub responses: IndexMap<String, Response>,
    /// By id, sorted. Includes the built-in skills that the project does not replace.
    pub skills: IndexMap<String, Skill>,
    /// The catalog skills, by name.
    pub catalog: IndexMap<String, Manifest>,
    pub references: Vec<Reference>,
    /// `tools/*.py`, relative to the root.
    pub shared_tool_files: Vec<PathBuf>,
    /// `hooks.py`, relative to the root.
    pub hooks_file: Option<PathBuf>,
}

/// One Markdown file of knowledge.
#[derive(Debug, Clone)]
pub struct Reference {
    /// Relative to the root.
    pub path: PathBuf,
    pub text: String,
}

/// What reading a project gave.
#[derive(Debug)]
pub struct Loaded {
    /// As much as could be read, so that later checks can add their findings. It may be run only if
    /// `diagnostics` holds no error.
    pub project: Project,
    pub diagnostics: Diagnostics,
}

impl Project {
    pub fn recordings_dir(&self) -> PathBuf {
        self.data_dir().join("recordings")
    }

    pub fn data_dir(&self) -> PathBuf {
        // systemd separates several state directories with colons.
        let of_systemd = || std::env::split_paths(&self.env.get("STATE_DIRECTORY")?).next();
        let chosen = self.env.get("MAESTRO_DATA_DIR").map(PathBuf::from).or_else(of_systemd);
        chosen.unwrap_or_else(|| self.root.join(".maestro"))
    }

    /// The entry that `name` means to a skill: `<namespace>.<entry>`, or a bare name, which is looked up in
    /// the skill and then in project memory. Says nothing about who may read or write it.
    pub fn resolve_entry(&self, skill: &str, name: &str) -> Option<(&MemoryKey, &Entry)> {
        find_entry(&self.memory, skill, name)
    }

    /// The names by which a session's metadata fills entries.
    pub fn seeds(&self) -> impl Iterator<Item = &str> {
        self.memory.iter().filter(|(_, entry)| entry.seed).map(|(key, _)| key.entry())
    }

    pub fn is_seed(&self, name: &str) -> bool {
        self.seeds().any(|seed| seed == name)
    }

    /// Whether a skill's conditions and responses may read an entry: visibility and `access`.
    pub fn can_read(&self, skill: &str, key: &MemoryKey) -> bool {
        self.memory.get(key).is_some_and(|entry| !entry.private || key.namespace() == skill)
            && self.skills.get(skill).is_none_or(|skill| !skill.deny_read.contains(key))
    }

    /// Whether a skill's tools and steps may write an entry: its own and the project's, less `access`.
    pub fn can_write(&self, skill: &str, key: &MemoryKey) -> bool {
        self.memory.contains_key(key)
            && [skill, PROJECT_NAMESPACE].contains(&key.namespace())
            && self.skills.get(skill).is_none_or(|skill| !skill.deny_write.contains(key))
    }
}

pub(crate) fn find_entry<'a>(
    memory: &'a IndexMap<MemoryKey, Entry>,
    skill: &str,
    name: &str,
) -> Option<(&'a MemoryKey, &'a Entry)> {
    if name.contains('.') {
        let key = MemoryKey::from_reference(name).or_else(|| MemoryKey::from_qualified(name))?;
        return memory.get_key_value(&key);
    }
    let within = |namespace| memory.get_key_value(&MemoryKey::new(namespace, name));
    within(skill).or_else(|| within(PROJECT_NAMESPACE))
}
