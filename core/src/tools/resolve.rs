//! Works out which tools each skill has.

use super::mcp::Listing;
use super::python::{FoundTool, ImportError, Inventory, Launcher, StartFailure};
use crate::model::ToolSpec;
use indexmap::IndexMap;
use maestro_config::{Diagnostics, Location, Project, Skill, ToolImport, did_you_mean};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Python {
        file: &'a Path,
        tool: &'a FoundTool,
    },
    /// Without a `spec` where the server has not been asked.
    Mcp {
        server: &'a str,
        spec: Option<&'a ToolSpec>,
    },
}

pub struct SkillTools<'a> {
    pub skill: &'a Skill,
    pub tools: IndexMap<&'a str, Source<'a>>,
    /// False if one of its files failed to import, so that a name may be missing for that reason alone.
    pub complete: bool,
}

pub struct Resolved<'a> {
    pub skills: Vec<SkillTools<'a>>,
    pub shared: IndexMap<&'a str, Source<'a>>,
}

impl Source<'_> {
    pub fn parameters(&self) -> Option<&serde_json::Value> {
        match self {
            Self::Python { tool, .. } => Some(&tool.parameters),
            Self::Mcp { spec, .. } => spec.map(|spec| &spec.parameters),
        }
    }
}

pub fn resolve<'a>(
    project: &'a Project,
    inventory: &'a Inventory,
    listings: &'a HashMap<String, Listing>,
    diagnostics: &mut Diagnostics,
) -> Resolved<'a> {
    let (shared, shared_complete) = gather(&project.shared_tool_files, inventory);
    let mut skills = Vec::new();
    for skill in project.skills.values() {
        let (mut tools, complete) = gather(&skill.tool_files, inventory);
        for import in &skill.imports {
            let name = import.name.as_str();
            let source = match &import.mcp_server {
                Some(server) => Some(from_server(import, server, listings.get(server), diagnostics)),
                None => tools.get(name).or(shared.get(name)).copied(),
            };
            match source {
                Some(source) if tools.contains_key(name) && import.mcp_server.is_some() => {
                    let message = format!("the skill `{}` has two tools named `{name}`", skill.id);
                    diagnostics.error(
                        "tools.duplicate_tool",
                        &import.at,
                        message,
                        "Rename or remove one of them.",
                    );
                    tools.insert(name, source);
                }
                Some(source) => _ = tools.insert(name, source),
                None if !shared_complete || !complete => {}
                None => {
                    let fix = suggest(name, shared.keys().copied()).unwrap_or_else(|| {
                        format!("Define `{name}` with @tool in the project's tools/ folder.")
                    });
                    let message = format!("no shared tool is named `{name}`");
                    diagnostics.error("tools.unresolved_tool", &import.at, message, fix);
                }
            }
        }
        skills.push(SkillTools { skill, tools, complete });
    }
    Resolved { skills, shared }
}

pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    did_you_mean(name, known).map(|meant| format!("Did you mean `{meant}`?"))
}

/// The tools of `files`, where a later file wins, and whether every file was imported.
fn gather<'a>(files: &'a [PathBuf], inventory: &'a Inventory) -> (IndexMap<&'a str, Source<'a>>, bool) {
    let (mut tools, mut complete) = (IndexMap::new(), true);
    for file in files {
        let imported = inventory.files.get(file).filter(|imported| imported.error.is_none());
        complete &= imported.is_some();
        for tool in imported.iter().flat_map(|imported| &imported.tools) {
            tools.insert(tool.name.as_str(), Source::Python { file, tool });
        }
    }
    (tools, complete)
}

fn from_server<'a>(
    import: &ToolImport,
    server: &'a str,
    listing: Option<&'a Listing>,
    diagnostics: &mut Diagnostics,
) -> Source<'a> {
    let spec = listing.and_then(|listing| listing.get(&import.name));
    if let (Some(listing), None) = (listing, spec) {
        let names = || listing.keys().map(String::as_str);
        let fix = suggest(&import.name, names())
            .unwrap_or_else(|| format!("It offers: {}.", Vec::from_iter(names().take(30)).join(", ")));
        let message = format!("the MCP server `{server}` has no tool named `{}`", import.name);
        diagnostics.error("tools.unresolved_tool", &import.at, message, fix);
    }
    Source::Mcp { server, spec }
}

pub fn report_start_failure(launcher: &Launcher, failure: StartFailure, diagnostics: &mut Diagnostics) {
    let StartFailure { file, reason } = failure;
    match file {
        Some(file) => diagnostics.error(
            "tools.import_failed",
            &Location::start_of(file),
            format!("Python did not get through importing this file: {reason}"),
            "Move slow or fatal work from the top level of the file into its tools.",
        ),
        None => diagnostics.error(
            "tools.python_unavailable",
            &Location::start_of(launcher.files[0].clone()),
            format!("this file needs Python, and `{}` does not run: {reason}", launcher.interpreter().display()),
            "Install Python 3.9 or later. Maestro uses the project's .venv, else MAESTRO_PYTHON, else python3.",
        ),
    }
}

pub fn report_import_errors(launcher: &Launcher, inventory: &Inventory, diagnostics: &mut Diagnostics) {
    let mut reported: Vec<&ImportError> = Vec::new();
    for error in launcher.files.iter().filter_map(|file| inventory.files.get(file)?.error.as_ref()) {
        // A broken library fails every file that imports it in the same way.
        if reported.contains(&error) {
            continue;
        }
        reported.push(error);
        let fix = match error.module.as_deref().and_then(|module| module.split('.').next()) {
            Some("rasa") => {
                "Maestro provides only the part of `rasa` that is listed in docs/tools.md.".to_owned()
            }
            Some(package) if error.module_is_missing => format!(
                "Install the package that provides `{package}` for `{}`, or into a .venv in the project.",
                launcher.interpreter().display()
            ),
            _ => "Correct the Python at this line.".to_owned(),
        };
        diagnostics.error(
            "tools.import_failed",
            &error.at.location(),
            launcher.secrets.hide(&error.message),
            fix,
        );
    }
}
