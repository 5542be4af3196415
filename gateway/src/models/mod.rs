//! Fetches the models that run on this machine, once, into the models folder.

mod hub;

use crate::startup::Source;
use anyhow::{Context, Result, anyhow, bail, ensure};
use hub::Hub;
use maestro_config::{CarrierSettings, Channels, Env, Loaded, Project, VoiceSettings};
use maestro_core::Agent;
use maestro_voice::{LocalModel, Precision, WHISPER_SOURCES, convert_whisper};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;
use tokio::process::Command;

const SILERO_PACKAGE: &str = "silero-vad==6.3";
const PACKAGED_SILERO: &str = "/usr/share/maestro/silero_vad.onnx";
const SCRATCH: &str = ".partial-";
/// No download takes this long, so an older scratch folder is that of a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);
const PYTHON_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Model {
    Local(LocalModel),
    /// The sentence embeddings of the `builtin` provider.
    Embeddings,
}

impl Model {
    pub fn path(&self, env: &Env) -> PathBuf {
        match self {
            Self::Local(model) => model.path(env),
            Self::Embeddings => env.models_dir().join(maestro_core::EMBEDDING_MODEL),
        }
    }

    /// All that the project needs to serve `channels`.
    pub fn for_project(project: &Project, channels: &Channels) -> Result<Vec<Self>> {
        let mut needs = Vec::from_iter(Agent::needs_embedding_model(project).then_some(Self::Embeddings));
        for channel in &channels.voice {
            needs.extend(Self::for_voice(&channel.voice, &project.env)?);
            if matches!(channel.carrier, CarrierSettings::Microphone(_)) {
                needs.push(Self::Local(LocalModel::for_waking(&channel.voice, &project.env)?));
            }
        }
        let is_first = |(at, model): &(usize, &Self)| !needs[..*at].contains(model);
        Ok(needs.iter().enumerate().filter(is_first).map(|(_, model)| model.clone()).collect())
    }

    pub fn for_voice(voice: &VoiceSettings, env: &Env) -> Result<Vec<Self>> {
        let engines = voice.asr.iter().chain(&voice.tts);
        let models = engines.map(|engine| LocalModel::of(engine, env)).collect::<Result<Vec<_>, _>>()?;
        Ok(models.into_iter().flatten().chain([LocalModel::Silero]).map(Self::Local).collect())
    }
}

/// Fetches a project's models, or else the default ones, and returns their folder. Here Silero is not optional,
/// since it was asked for.
pub async fn pull(dir: Option<&Path>) -> Result<PathBuf> {
    let speech = [LocalModel::default_whisper(), LocalModel::default_piper(), LocalModel::Silero];
    let (needs, env) = match dir {
        None => ([Model::Embeddings].into_iter().chain(speech.map(Model::Local)).collect(), Env::default()),
        Some(dir) => {
            let Loaded { project, diagnostics } =
                Source { dir: dir.into(), integrations: None }.load().await?;
            ensure!(!diagnostics.has_errors(), "the project has errors; `maestro check` lists them");
            (Model::for_project(&project, &project.integrations.channels)?, project.env)
        }
    };
    for model in &needs {
        fetch(model, &env).await.map_err(|error| with_fix(error, &env))?;
    }
    Ok(env.models_dir())
}

fn with_fix(error: anyhow::Error, env: &Env) -> anyhow::Error {
    let (cause, folder) = (format!("{error:#}"), env.models_dir());
    let folder = folder.display();
    // The converter gives its cause as text.
    if ["No space left", "quota exceeded"].iter().any(|full| cause.contains(full)) {
        anyhow!(
            "{cause}; free some space, or set MAESTRO_MODELS_DIR to a folder on another disk than {folder}"
        )
    } else if error.downcast_ref::<reqwest::Error>().is_some_and(|error| !error.is_status()) {
        anyhow!("{cause}; try again, or run `maestro models pull` elsewhere and copy its folder to {folder}")
    } else {
        error
    }
}

/// Fetches those of `needs` that are missing. Uses the network only then.
pub async fn ensure(needs: &[Model], env: &Env) -> Result<()> {
    for model in needs {
        match fetch(model, env).await {
            Err(error) if *model == Model::Local(LocalModel::Silero) => {
                tracing::warn!("going on without Silero: {error:#}");
            }
            fetched => fetched.map_err(|error| with_fix(error, env))?,
        }
    }
    Ok(())
}

async fn fetch(model: &Model, env: &Env) -> Result<()> {
    let (hub, path) = (Hub::new(env), model.path(env));
    let Model::Local(model) = model else {
        let repository = "Xenova/all-MiniLM-L6-v2";
        hub.fetch(repository, "vocab.txt", &path.join("vocab.txt")).await?;
        return hub.fetch(repository, "onnx/model_quantized.onnx", &path.join("model.onnx")).await;
    };
    match model {
        LocalModel::Piper(voice) => fetch_piper(&hub, voice, &path).await,
        _ if path.exists() => Ok(()),
        LocalModel::Whisper(size) => fetch_whisper(&hub, size, &path).await,
        LocalModel::Silero if Path::new(PACKAGED_SILERO).exists() => {
            let scratch = scratch_beside(&path)?;
            let copy = scratch.path().join("copy");
            Ok(std::fs::copy(PACKAGED_SILERO, &copy).and_then(|_| std::fs::rename(copy, path))?)
        }
        LocalModel::Silero => match hub.fetch("onnx-community/silero-vad", "onnx/model.onnx", &path).await {
            Ok(()) => Ok(()),
            Err(first) => {
                unpack_silero(&path).await.with_context(|| format!("{first:#}; nor {SILERO_PACKAGE}"))
            }
        },
        LocalModel::File(_) => bail!("there is no model at {}", path.display()),
    }
}

async fn fetch_piper(hub: &Hub, voice: &str, path: &Path) -> Result<()> {
    let [locale, speaker, quality] = voice.split('-').collect::<Vec<_>>()[..] else {
        bail!("`{voice}` is not a Piper voice; they are named like en_US-ljspeech-medium");
    };
    let language = locale.split('_').next().unwrap_or(locale);
    let (repository, file) =
        ("rhasspy/piper-voices", format!("{language}/{locale}/{speaker}/{quality}/{voice}.onnx"));
    hub.fetch(repository, &format!("{file}.json"), &path.with_added_extension("json")).await?;
    hub.fetch(repository, &file, path).await
}

async fn fetch_whisper(hub: &Hub, size: &str, path: &Path) -> Result<()> {
    let scratch = scratch_beside(path)?;
    for file in WHISPER_SOURCES {
        hub.fetch(&format!("openai/whisper-{size}"), file, &scratch.path().join(file)).await?;
    }
    eprintln!("Quantizing Whisper {size}");
    let (path, precision) = (path.to_owned(), Precision::for_size(size));
    let convert = move || {
        let converted = scratch.path().join("converted");
        convert_whisper(scratch.path(), &converted, precision)?;
        Ok(std::fs::rename(converted, path)?)
    };
    tokio::task::spawn_blocking(convert).await?
}

/// Silero's makers ship the model in their Python package. Nothing in the package is run.
async fn unpack_silero(path: &Path) -> Result<()> {
    eprintln!("Fetching Silero from the Python package {SILERO_PACKAGE}");
    let scratch = scratch_beside(path)?;
    let folder = scratch.path();
    // Without retries, so that a machine with no network is not kept from starting.
    python(folder, ["pip", "download", "--no-deps", "--only-binary=:all:", "--retries=0", SILERO_PACKAGE])
        .await?;
    let wheel = folder.read_dir()?.next().context("pip saved nothing")??.file_name();
    python(folder, [OsStr::new("zipfile"), OsStr::new("--extract"), &wheel, OsStr::new(".")]).await?;
    let model = folder.join("silero_vad/data/silero_vad.onnx");
    hub::verify("silero-vad/silero_vad.onnx", &model)?;
    Ok(std::fs::rename(model, path)?)
}

async fn python(folder: &Path, module: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    let mut command = Command::new("python3");
    command.arg("-m").args(module).current_dir(folder).kill_on_drop(true);
    let output =
        tokio::time::timeout(PYTHON_DEADLINE, command.output()).await.context("python3 took too long")?;
    let output = output.context("cannot run python3")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("")
    );
    Ok(())
}

/// A file is made in here and then renamed, so that half of one never passes for whole.
fn scratch_beside(path: &Path) -> Result<TempDir> {
    let folder = path.parent().context("a model's path has a folder")?;
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|at| at.elapsed().ok());
        if entry.file_name().to_string_lossy().starts_with(SCRATCH) && age > Some(ABANDONED_AFTER) {
            _ = std::fs::remove_dir_all(entry.path());
        }
    }
    let scratch = std::fs::create_dir_all(folder).and_then(|()| TempDir::with_prefix_in(SCRATCH, folder));
    scratch.with_context(|| format!("cannot write to {}; set MAESTRO_MODELS_DIR", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_with_the_fix() {
        let full = std::fs::write("/dev/full", "model").context("cannot fetch a/b").unwrap_err();
        let error = with_fix(full, &Env::default()).to_string();
        assert!(error.contains("No space left") && error.contains("set MAESTRO_MODELS_DIR"), "{error}");
    }
}
