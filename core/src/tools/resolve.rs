//! Works out which tools each skill has.

use super::mcp::Listing;
use super::python::{FoundTool, ImportError, Inventory, Launcher, StartFailure};
use crate::catalog::Operation;
use crate::model::ToolSpec;
use crate::vault::redact_reason;
use indexmap::IndexMap;
use maestro_config::{
    CATALOG_FOLDER, Diagnostics, Location, Manifest, Project, Skill, ToolImport, did_you_mean,
};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Python {
        file: &'a Path,
        tool: &'a FoundTool,
    },
    Operation {
        manifest: &'a Manifest,
        operation: &'a Operation,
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
            Self::Operation { operation, .. } => Some(&operation.input_schema),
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
                None if name.contains('.') => {
                    tools.extend(
                        from_catalog(import, project, inventory, diagnostics).map(|source| (name, source)),
                    );
                    continue;
                }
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

fn from_catalog<'a>(
    import: &ToolImport,
    project: &'a Project,
    inventory: &'a Inventory,
    diagnostics: &mut Diagnostics,
) -> Option<Source<'a>> {
    let (skill, id) = import.name.split_once('.')?;
    let (message, fix) = match project.catalog.get(skill) {
        Some(manifest) => {
            // Without any, its class is broken, which has been reported.
            let operations = Some(inventory.operations(&manifest.file)).filter(|found| !found.is_empty())?;
            if let Some(operation) = operations.iter().find(|operation| operation.id == id) {
                return Some(Source::Operation { manifest, operation });
            }
            let ids = Vec::from_iter(operations.iter().map(|operation| operation.id.as_str()));
            let fix = suggest(id, ids.clone()).unwrap_or_else(|| format!("It has: {}.", ids.join(", ")));
            (format!("the catalog skill `{skill}` has no operation `{id}`"), fix)
        }
        None if diagnostics
            .iter()
            .any(|found| found.at.file.starts_with(Path::new(CATALOG_FOLDER).join(skill)))
            && diagnostics.has_errors() =>
        {
            return None;
        }
        None => {
            let fix = suggest(skill, project.catalog.keys().map(String::as_str)).unwrap_or_else(|| {
                format!("Add a shipped one with `maestro skills add {skill}`, or start one with `maestro skills new {skill}`.")
            });
            (format!("no catalog skill is named `{skill}`"), fix)
        }
    };
    diagnostics.error("tools.unresolved_tool", &import.at, message, fix);
    None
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
    for file in &launcher.files {
        let Some(error) = inventory.files.get(file).and_then(|imported| imported.error.as_ref()) else {
            continue;
        };
        // A broken library fails every file that imports it in the same way.
        if reported.contains(&error) {
            continue;
        }
        reported.push(error);
        if let Some(fix) = &error.fix {
            diagnostics.error(
                "catalog.invalid_class",
                &error.at.location(),
                redact_reason(&error.message),
                fix,
            );
            continue;
        }
        let manifest = launcher.project.catalog.values().find(|manifest| manifest.file == *file);
        let fix = match error.module.as_deref().and_then(|module| module.split('.').next()) {
            Some("rasa") => {
                "Maestro provides only the part of `rasa` that is listed in docs/tools.md.".to_owned()
            }
            Some(package)
                if error.module_is_missing
                    && let Some(manifest) = manifest
                    && !package.starts_with('_') =>
            {
                format!(
                    "`{}` needs it. In the project's folder, run: {}",
                    manifest.name,
                    install_command(launcher, manifest, package)
                )
            }
            Some(package) if error.module_is_missing => format!(
                "Install the package that provides `{package}` for `{}`, or into a .venv in the project.",
                launcher.interpreter().display()
            ),
            _ if ["tool", "ToolContext", "ToolResult"]
                .iter()
                .any(|name| error.message.starts_with(&format!("NameError: name '{name}'"))) =>
            {
                "Start the file with `from rasa.mantle.tools.decorator import ToolContext, tool` \
                 and `from rasa.mantle.tools.result import ToolResult`."
                    .to_owned()
            }
            _ => "Correct the Python at this line.".to_owned(),
        };
        diagnostics.error("tools.import_failed", &error.at.location(), redact_reason(&error.message), fix);
    }
}

/// A module's name is only a guess at its package's, so the manifest's list is preferred.
fn install_command(launcher: &Launcher, manifest: &Manifest, module: &str) -> String {
    let mut packages = Vec::from_iter(manifest.requires.iter().map(String::as_str));
    if packages.is_empty() && module != "pydantic" {
        packages.push(module);
    }
    let quoted = |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let install = format!(
        "-m pip install {}",
        Vec::from_iter(packages.into_iter().chain(["pydantic>=2"]).map(quoted)).join(" ")
    );
    match &*launcher.interpreter().to_string_lossy() {
        // Distributions forbid pip to change the system's Python.
        "python3" => format!("python3 -m venv --system-site-packages .venv && .venv/bin/python {install}"),
        interpreter => format!("{} {install}", quoted(interpreter)),
    }
}
