//! `maestro doctor`. Where `check` reads a project, this tries it on this machine, with its keys and the network.

use super::check::{Arguments, Format};
use crate::models::Model;
use crate::variables;
use anyhow::{Context, Result, bail, ensure};
use maestro_config::{CarrierSettings, Env, Loaded, MicrophoneSettings, ModelSettings, Project, Provider};
use maestro_config::{Setting, Severity, VoiceSettings};
use maestro_core::model::{Message, ModelRequest, Models};
use maestro_core::store::Store;
use maestro_core::tools::Tools;
use maestro_voice::device::{self, Controls, Heard, SoundCard};
use maestro_voice::{Abilities, Action, Engines, Event, Line, LocalModel};
use serde::Serialize;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::block_in_place;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(20);
/// For a recognizer to connect, or to say why it cannot.
const LISTEN_FOR: Duration = Duration::from_secs(2);

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// What was found, or the cause and the fix.
    message: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &'static str, outcome: Result<String>) -> bool {
        let ok = outcome.is_ok();
        self.0.push(Check { name, ok, message: outcome.unwrap_or_else(|error| format!("{error:#}")) });
        ok
    }
}

pub async fn run(Arguments { source, format }: Arguments) -> Result<ExitCode> {
    let mut checks = Checks::default();
    match source.load().await {
        Ok(loaded) => examine(loaded, &mut checks).await,
        Err(error) => _ = checks.add("project", Err(error)),
    }
    let (Checks(checks), mut out) = (checks, std::io::stdout());
    let ok = checks.iter().all(|check| check.ok);
    match format {
        Format::Json => writeln!(out, "{:#}", serde_json::json!({"ok": ok, "checks": checks}))?,
        Format::Text => checks.iter().try_for_each(|Check { name, ok, message }| {
            writeln!(out, "{:4}  {name:9}  {message}", if *ok { "ok" } else { "FAIL" })
        })?,
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(Loaded { project, diagnostics }: Loaded, checks: &mut Checks) {
    let (env, project) = (project.env.clone(), Arc::new(project));
    if !checks.add("project", first_error(&diagnostics).map(|()| project.root.display().to_string())) {
        return;
    }
    let missing = variables::missing(&project, true);
    let has_keys = missing.is_empty() && checks.add("keys", Ok("every variable is set".into()));
    missing.into_iter().for_each(|variable| _ = checks.add("keys", Err(variable.into())));
    checks.add("tools", tools(&project, has_keys).await);
    checks.add("store", store(&project).await);
    let has_models = checks.add("models", local_models(&project));
    // Each of these would only repeat a missing key.
    for model in
        project.integrations.llm.iter().filter(|model| has_keys && model.provider != Provider::Builtin)
    {
        checks.add("llm", ask(model, &env).await);
    }
    let voice = &project.integrations.channels.voice;
    for (at, channel) in voice.iter().enumerate().filter(|_| has_keys) {
        if has_models && !voice[..at].iter().any(|earlier| earlier.voice.is_like(&channel.voice)) {
            checks.add("speech", speak(&channel.voice, &env).await);
        }
        if let CarrierSettings::Microphone(settings) = &channel.carrier {
            checks.add("devices", listen(settings, &env).await);
        }
    }
}

fn first_error(diagnostics: &maestro_config::Diagnostics) -> Result<()> {
    let Some(error) = diagnostics.iter().find(|finding| finding.severity == Severity::Error) else {
        return Ok(());
    };
    bail!("{}:{}: {}; {}", error.at.file.display(), error.at.line, error.message, error.fix)
}

/// Starting them also connects to the MCP servers.
async fn tools(project: &Arc<Project>, has_keys: bool) -> Result<String> {
    let mut diagnostics = Default::default();
    if has_keys {
        Tools::start(project, &mut diagnostics).await.shutdown().await;
    } else {
        Tools::check(project, &mut diagnostics).await;
    }
    first_error(&diagnostics).map(|()| "the project's Python, if it has any, loads".into())
}

async fn store(project: &Project) -> Result<String> {
    let folder = project.data_dir();
    timeout(DEADLINE, Store::for_project(project)).await.context("the store does not answer")??;
    let write = || {
        std::fs::create_dir_all(&folder)?;
        tempfile::tempfile_in(&folder)?.write_all(&[0; 1 << 20])
    };
    let fix = "free some space, or set MAESTRO_DATA_DIR";
    write().map_err(|error| anyhow::anyhow!("cannot write to {}: {error}; {fix}", folder.display()))?;
    Ok(format!("it opens, and {} has room", folder.display()))
}

fn local_models(project: &Project) -> Result<String> {
    let env = &project.env;
    for model in Model::for_project(project, &project.integrations.channels)? {
        let path = model.path(env);
        // Without Silero, the built-in detector serves.
        let is_optional = model == Model::Local(LocalModel::Silero);
        ensure!(is_optional || path.exists(), "{} is missing; run `maestro models pull DIR`", path.display());
        if model == Model::Embeddings {
            maestro_core::check_embedding_model(env).map_err(anyhow::Error::msg)?;
        }
    }
    Ok(format!("all that it needs are in {}", env.models_dir().display()))
}

async fn ask(settings: &ModelSettings, env: &Env) -> Result<String> {
    let messages = vec![Message::User("Say OK.".into())].into();
    let model = Models::new(std::slice::from_ref(settings), env)?;
    model.whole_reply(ModelRequest { messages, ..ModelRequest::default() }).await?;
    Ok(format!("{} answers", settings.model.resolve(env)?))
}

/// Opens a line as a call would, and has it say a word.
async fn speak(settings: &VoiceSettings, env: &Env) -> Result<String> {
    let engines = block_in_place(|| Engines::load(settings, env))?;
    let mut line =
        Line::open(&engines, maestro_voice::audio::Format::TELEPHONE, Abilities { clear: true, mark: false });
    line.handle(Event::Message(maestro_voice::Message {
        id: 0,
        text: "Hello.".into(),
        is_interruptible: true,
        is_fixed: false,
    }));
    let mut until_audio = async || loop {
        line.work().await;
        if matches!(line.next_action(), Some(Action::Play(_))) {
            break;
        }
    };
    let spoke = timeout(DEADLINE, until_audio()).await.is_ok();
    _ = timeout(LISTEN_FOR, async {
        loop {
            until_audio().await
        }
    })
    .await;
    let speech =
        maestro_providers::health().into_iter().filter(|it| it.kind != maestro_providers::Service::Model);
    let reasons: Vec<_> = speech.filter_map(|it| Some(format!("{}: {}", it.name, it.last_reason?))).collect();
    ensure!(reasons.is_empty(), reasons.join("; "));
    let has_failed = engines.counters().synthesis_failures.load(std::sync::atomic::Ordering::Relaxed) > 0;
    ensure!(spoke && !has_failed, "the voice says nothing; `--log debug` shows why");
    Ok(engines.to_string())
}

async fn listen(settings: &MicrophoneSettings, env: &Env) -> Result<String> {
    let resolve = |name: &Option<Setting>| name.as_ref().map(|name| name.resolve(env)).transpose();
    let devices = device::Settings {
        input: resolve(&settings.input)?,
        output: resolve(&settings.output)?,
        cancels_echo: true,
    };
    let controls = Arc::<Controls>::default();
    let mut card = block_in_place(|| SoundCard::open(devices, controls.clone()))?;
    for _ in 0..20 {
        let is_alive = matches!(timeout(DEADLINE, card.next()).await, Ok(Some(Heard::Audio(_))));
        ensure!(is_alive, "the devices open and then stop; choose others from `maestro talk --list-devices`");
    }
    Ok(format!("both open, and the microphone peaks at {:.0} dBFS", controls.take_level()))
}
