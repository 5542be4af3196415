//! Reads a project's folder. Names are gathered first and resolved second, so the order of files never matters.

mod agent;
mod built_in;
mod catalog;
mod credentials;
mod dotenv;
mod files;
mod integrations;
mod lints;
mod memory;
mod report;
mod responses;
mod scope;
mod skill;
mod suite;
mod yaml;

pub(crate) use files::peek;

use crate::{Loaded, Location, Project};
use files::Files;
use memory::Schema;
use report::Report;
use responses::Responses;
use scope::{Names, Scope};
use skill::SkillFolder;
use std::path::{Path, PathBuf};
use yaml::Document;

const AGENT: &str = "agent.yml";
const INTEGRATIONS: &str = "integrations.yml";
const INVALID: &str = "config.invalid_value";

impl Project {
    /// Reads the project in `root`; `integrations` replaces its `integrations.yml`.
    pub fn load(root: &Path, integrations: Option<&Path>) -> Loaded {
        Self::load_with_vault(root, integrations, Vec::new())
    }

    /// As `load`, where variables may also come from `vault`, a list of names and values.
    pub fn load_with_vault(root: &Path, integrations: Option<&Path>, vault: Vec<(String, String)>) -> Loaded {
        let root = absolute(root);
        let integrations = integrations.map_or_else(|| INTEGRATIONS.into(), absolute);
        let report = Report::default();
        let project = read(
            &Files { root: &root, report: &report },
            integrations.strip_prefix(&root).unwrap_or(&integrations),
            vault,
        );
        let mut diagnostics = report.finish();
        if ![AGENT, "agent.yaml", INTEGRATIONS].iter().any(|file| root.join(file).exists()) {
            // One finding says it all.
            diagnostics = Default::default();
            let message = format!("{} is not an agent project: it has no {AGENT}", root.display());
            let fix = match root.ancestors().find(|folder| folder.join(AGENT).exists()) {
                Some(project) => format!("give the project's folder, which is {}", project.display()),
                None => "give the project's folder, or create one with `maestro init DIR`".into(),
            };
            diagnostics.error("file.missing", &Location::start_of(AGENT), message, fix);
        }
        Loaded { project, diagnostics }
    }
}

fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

fn read(files: &Files, integrations_file: &Path, vault: Vec<(String, String)>) -> Project {
    let report = files.report;
    let folder_name = files.root.file_name().unwrap_or_default().to_string_lossy();
    let env = dotenv::read(files);
    let credentials = credentials::read(&env, report);
    let env = env.with_secrets(credentials, vault);
    let agent_file = files.yaml(Path::new(AGENT), INVALID);
    let integrations_file = files.yaml(integrations_file, INVALID).with_variables(&env);
    let endpoints_file = files.optional_yaml(Path::new("endpoints.yml"), INVALID).with_variables(&env);
    let folders = skill::discover(files);
    report_unread_files(files);

    let block_ids = |folder: &SkillFolder| Some(folder.markdown.as_ref()?.blocks.keys().cloned().collect());
    let names = Names {
        report,
        memory: read_memory(files, &folders),
        skills: folders.iter().map(|folder| (folder.id.clone(), block_ids(folder))).collect(),
        agent: agent::values(agent_file.root(), &folder_name),
    };
    let (agent, choices) = agent::read(agent_file.root(), &folder_name, &names);
    let skill_ids: Vec<_> = folders.iter().map(|folder| folder.id.as_str()).collect();
    let integrations = integrations::read(
        integrations_file.root(),
        endpoints_file.root(),
        &choices,
        &agent.language,
        &skill_ids,
        &env,
    );

    let scopes: Vec<_> = (folders.iter())
        .map(|folder| Scope::new(&names, Some(&folder.id)).with_access(folder.memory.root().child("access")))
        .collect();
    let responses = read_responses(files, &names, &folders, &scopes);
    let preconditions: Vec<_> = agent.preconditions.keys().map(String::as_str).collect();
    let mcp_servers: Vec<_> = integrations.mcp_servers.iter().map(|server| server.name.as_str()).collect();
    let transfers = integrations_file.root().child("transfers").entries();
    let transfers: Vec<_> = transfers.iter().map(|destination| destination.name).collect();
    let skills = folders.iter().zip(&scopes).map(|(folder, scope)| {
        let context = skill::Context {
            id: &folder.id,
            scope,
            responses: &responses,
            preconditions: (!agent_file.root().is_unreadable()).then_some(&preconditions),
            mcp_servers: (!integrations_file.root().is_unreadable()).then_some(&mcp_servers),
            transfers: (!integrations_file.root().is_unreadable()).then_some(&transfers),
        };
        (folder.id.clone(), skill::read(folder, &context))
    });
    let skills = skills.collect();

    let authored = folders.iter().filter(|folder| !folder.bundled).map(|folder| folder.path.as_path());
    let reference_folders = authored.chain([Path::new("")]).map(|folder| folder.join("references"));
    let project = Project {
        root: files.root.into(),
        env: env.clone(),
        agent,
        integrations,
        memory: names.memory.entries,
        responses: responses.finish(),
        skills,
        catalog: catalog::read(files, &env),
        references: files.references(reference_folders.collect()),
        shared_tool_files: files.python_modules(Path::new("tools")),
        hooks_file: Some("hooks.py".into()).filter(|file: &PathBuf| files.has(file)),
    };
    lints::run(&project, &folders, report);
    project
}

fn read_memory(files: &Files, folders: &[SkillFolder]) -> Schema {
    let mut schema = Schema::default();
    schema.add_project(files.optional_yaml(Path::new("memory.yml"), "memory.invalid").root());
    schema.add_system();
    // The engine reads and writes these entries, so an override keeps them.
    for bundled in &built_in::SKILLS {
        schema.add_skill(bundled.id, skill::bundled_memory(bundled, files.report).root());
    }
    for folder in folders.iter().filter(|folder| !folder.bundled) {
        schema.add_skill(&folder.id, folder.memory.root());
    }
    schema
}

fn read_responses(files: &Files, names: &Names, folders: &[SkillFolder], scopes: &[Scope]) -> Responses {
    let (file, code) = (Path::new("responses.yml"), "response.invalid");
    let bundled_file = Path::new(built_in::FOLDER).join(file);
    let bundled = Document::parse(Some(built_in::RESPONSES), &bundled_file, 1, code, files.report);
    let project_scope = Scope::new(names, None);
    let mut responses = Responses::default();
    responses.add(bundled.root(), &project_scope, true);
    responses.add(files.optional_yaml(file, code).root(), &project_scope, false);
    for (folder, scope) in folders.iter().zip(scopes) {
        if let Some(document) = &folder.responses {
            responses.add(document.root(), scope, false);
        }
    }
    responses
}

fn report_unread_files(files: &Files) {
    let unread = [
        (
            "credentials.yml",
            "credentials.yml is not read",
            "move its channels to `channels` in integrations.yml",
        ),
        (
            "addons",
            "addons are not supported by this version",
            "put the knowledge in references/ as Markdown",
        ),
        (
            "tools.py",
            "tools.py is read only in a skill's folder",
            "move it into tools/, and use `import_tools`",
        ),
    ];
    for (path, message, fix) in unread.into_iter().filter(|(path, ..)| files.has(path)) {
        files.report.warning("file.not_read", &Location::start_of(path), message, fix);
    }
}
