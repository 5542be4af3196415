//! Finds the skills of a project and reads their files, resolving no name yet.

use super::markdown::{self, Markdown};
use crate::load::built_in::{BundledSkill, FOLDER, SKILLS};
use crate::load::files::{Files, has_extension};
use crate::load::report::Report;
use crate::load::yaml::Document;
use crate::memory::is_name;
use crate::{CATALOG_FOLDER, Location, PROJECT_NAMESPACE, SYSTEM_NAMESPACE, built_in};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct SkillFolder<'a> {
    pub id: String,
    pub path: PathBuf,
    pub bundled: bool,
    /// `None` if `skill.md` could not be read, which has been reported.
    pub markdown: Option<Markdown<'a>>,
    pub memory: Document<'a>,
    pub responses: Option<Document<'a>>,
    pub tool_files: Vec<PathBuf>,
}

/// The project's skills and the built-in ones that it does not replace, sorted by id.
pub fn discover<'a>(files: &Files<'a>) -> Vec<SkillFolder<'a>> {
    let mut skills = BTreeMap::<String, SkillFolder>::new();
    let paths = files.list(Path::new("skills")).into_iter().filter(|path| path != Path::new(CATALOG_FOLDER));
    for skill in paths.filter_map(|path| read(files, path)) {
        if let Some(twin) = skills.get(&skill.id) {
            let message = format!("this skill and {} replace the same built-in skill", twin.path.display());
            let at = Location::start_of(skill.path.join("skill.md"));
            files.report.error("skill.duplicate_id", &at, message, "keep one of the two");
        }
        skills.insert(skill.id.clone(), skill);
    }
    for skill in &SKILLS {
        skills.entry(skill.id.into()).or_insert_with(|| bundled(skill, files.report));
    }
    skills.into_values().collect()
}

pub fn bundled_memory<'a>(skill: &BundledSkill, report: &'a Report) -> Document<'a> {
    let file = Path::new(FOLDER).join(skill.id).join("memory.yml");
    Document::parse(Some(skill.memory), &file, 1, "memory.invalid", report)
}

fn bundled<'a>(skill: &BundledSkill, report: &'a Report) -> SkillFolder<'a> {
    let path = Path::new(FOLDER).join(skill.id);
    SkillFolder {
        id: skill.id.into(),
        bundled: true,
        markdown: markdown::split(skill.markdown, &path.join("skill.md"), report),
        memory: bundled_memory(skill, report),
        responses: None,
        tool_files: Vec::new(),
        path,
    }
}

fn read<'a>(files: &Files<'a>, path: PathBuf) -> Option<SkillFolder<'a>> {
    let report = files.report;
    let name = path.file_name()?.to_string_lossy().into_owned();
    let file = path.join("skill.md");
    if !files.is_folder(&path) {
        if has_extension(&path, "md") && !name.eq_ignore_ascii_case("README.md") {
            let fix = format!("move it to {}", path.with_extension("").join("skill.md").display());
            report.warning(
                "file.not_read",
                &Location::start_of(&path),
                "a skill needs a folder of its own",
                fix,
            );
        }
        return None;
    }
    let text = if files.has(&file) {
        files.text(&file)
    } else {
        let contents = files.list(&path);
        let at = Location::start_of(&file);
        if files.has(path.join("skill.toml")) {
            let (at, fix) = (
                Location::start_of(path.join("skill.toml")),
                format!("move its folder into {CATALOG_FOLDER}/"),
            );
            report.warning("file.not_read", &at, "a catalog skill is not read here", fix);
            return None;
        }
        if !contents.iter().any(|item| has_extension(item, "md") || has_extension(item, "yml")) {
            // Python leaves caches behind, and packages of shared code.
            if !name.starts_with('_') && contents.iter().any(|item| !item.ends_with("__pycache__")) {
                let message = format!("{} has no skill.md, so it is not a skill", path.display());
                report.warning(
                    "file.not_read",
                    &at,
                    message,
                    "add skill.md, or move the folder out of skills/",
                );
            }
            return None;
        }
        let message = format!("{} has no skill.md", path.display());
        report.error("skill.missing_file", &at, message, "add it, with its name in lower case");
        None
    };
    if !is_name(&name) || [PROJECT_NAMESPACE, SYSTEM_NAMESPACE].contains(&name.as_str()) {
        let fix = "rename the folder, using letters, digits, `_` and `-`; `project` and `system` are taken";
        report.error(
            "skill.invalid_id",
            &Location::start_of(file),
            format!("`{name}` cannot be a skill's id"),
            fix,
        );
        return None;
    }
    let mut tool_files = Vec::from_iter(Some(path.join("tools.py")).filter(|module| files.has(module)));
    tool_files.extend(files.python_modules(&path.join("tools")));
    Some(SkillFolder {
        id: built_in::canonical(&name).into(),
        bundled: false,
        markdown: text.and_then(|text| markdown::split(&text, &file, report)),
        memory: files.optional_yaml(&path.join("memory.yml"), "memory.invalid"),
        responses: Some(files.optional_yaml(&path.join("responses.yml"), "response.invalid")),
        tool_files,
        path,
    })
}
