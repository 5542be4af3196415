//! `maestro skills`

use super::{ProjectArguments, init};
use crate::api::parse_object;
use anyhow::{Context, Result, anyhow, ensure};
use include_dir::{Dir, include_dir};
use maestro_config::{CATALOG_FOLDER, Loaded, is_catalog_name};
use maestro_core::tools::Tools;
use serde_json::json;
use std::io::{Read, Write};
use std::sync::Arc;

static SHIPPED: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalog");
static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalog-template");

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    project: ProjectArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the project's catalog skills, with their operations and secrets
    List {
        /// Print what `GET /api/catalog` answers
        #[arg(long)]
        json: bool,
    },
    /// Copy a shipped skill into the project: gmail, http or web-research
    Add { name: String },
    /// Start a skill of your own, with a test
    New { name: String },
    /// Run one operation, and print its output
    Call {
        /// Such as `gmail.list_inbox`
        operation: String,
        /// A JSON object, or `-` to read it from standard input
        #[arg(default_value = "{}")]
        input: String,
    },
}

pub async fn run(Arguments { action, project }: Arguments) -> Result<()> {
    match action {
        Action::List { json } => list(&start(&project).await?, json).await,
        Action::Add { name } => {
            let unknown =
                || format!("no shipped skill is named `{name}`; there are: {}", shipped().join(", "));
            write(&project, &name, SHIPPED.get_dir(&name).with_context(unknown)?, str::to_owned)?;
            match start(&project).await {
                Ok(tools) => list(&tools, false).await?,
                Err(error) => eprintln!("warning: `{name}` was added, but cannot run yet: {error:#}"),
            }
            Ok(())
        }
        Action::New { name } => {
            ensure!(
                is_catalog_name(&name),
                "a skill's name has only ASCII letters, digits, `_` and `-`, and starts with a letter"
            );
            let words = name.split(['-', '_']).filter(|word| !word.is_empty());
            let class = String::from_iter(words.map(|word| word[..1].to_uppercase() + &word[1..])) + "Skill";
            let rename = |text: &str| {
                text.replace("my-skill", &name)
                    .replace("my_skill", &name.replace('-', "_"))
                    .replace("MySkill", &class)
            };
            write(&project, &name, &TEMPLATE, rename)?;
            println!("Run its test with `maestro python -m pytest {CATALOG_FOLDER}/{name}`.");
            Ok(())
        }
        Action::Call { operation, input } => {
            let (skill, id) = operation.split_once('.').context("name the operation as `<skill>.<id>`")?;
            let mut input = input.into_bytes();
            if input == b"-" {
                input.clear();
                std::io::stdin().read_to_end(&mut input)?;
            }
            let input = parse_object(&input).map_err(|reason| anyhow!(reason))?;
            let output = start(&project).await?.call_operation(skill, id, &input).await?;
            Ok(writeln!(std::io::stdout(), "{output:#}")?)
        }
    }
}

fn shipped() -> Vec<String> {
    SHIPPED.dirs().map(|folder| folder.path().display().to_string()).collect()
}

async fn start(project: &ProjectArguments) -> Result<Tools> {
    let Loaded { project, mut diagnostics } = project.source().load().await?;
    let project = Arc::new(project);
    let tools = Tools::start_catalog(&project, &mut diagnostics).await;
    if diagnostics.has_errors() {
        eprint!("{}", diagnostics.render(&project.root));
        anyhow::bail!("the errors above must be put right first");
    }
    Ok(tools)
}

fn write(
    project: &ProjectArguments,
    name: &str,
    source: &'static Dir,
    rename: impl Fn(&str) -> String,
) -> Result<()> {
    ensure!(
        project.dir.join("agent.yml").exists(),
        "this is not an agent project: it has no agent.yml; give --dir, or create one with `maestro init DIR`"
    );
    let folder = project.dir.join(CATALOG_FOLDER).join(name);
    ensure!(folder.symlink_metadata().is_err(), "nothing was written, since {} exists", folder.display());
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot write {}", folder.display()))?;
    for file in init::files(source) {
        let path = folder.join(rename(&file.path().strip_prefix(source.path())?.to_string_lossy()));
        let text = rename(file.contents_utf8().context("a shipped file is not text")?);
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("Wrote {}. A skill.md uses it with `import_tools: [{name}.<operation>]`.", folder.display());
    Ok(())
}

async fn list(tools: &Tools, as_json: bool) -> Result<()> {
    let (registry, mut out) = (tools.registry(), std::io::stdout());
    let skills = registry.describe().await?;
    if as_json {
        return Ok(writeln!(out, "{:#}", json!({"skills": skills}))?);
    }
    for (skill, live) in skills.iter().zip(registry.skills.values()) {
        writeln!(out, "{} {}  {}", skill.name, skill.version, skill.description)?;
        for view in &skill.operations {
            writeln!(out, "  {}  {}", view.name, view.operation.description)?;
        }
        for secret in &skill.secrets {
            match (secret.configured, secret.optional) {
                (true, _) => writeln!(out, "  the secret `{}` is set", secret.name),
                (false, true) => writeln!(out, "  the optional secret `{}` is not set", secret.name),
                (false, false) => writeln!(out, "  {}", live.secrets.missing(secret.name)),
            }?;
        }
    }
    let others = Vec::from_iter(shipped().into_iter().filter(|name| !registry.skills.contains_key(name)));
    if !others.is_empty() {
        writeln!(out, "`maestro skills add NAME` can add: {}", others.join(", "))?;
    }
    Ok(())
}
