//! Fetches the models that run on this machine, once, into the models folder.

mod hub;

use anyhow::{Context, Result, bail, ensure};
use hub::Hub;
use maestro_config::{Env, VoiceSettings};
use maestro_voice::{LocalModel, WHISPER_SOURCES, convert_whisper};
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;
use tokio::process::Command;

const SILERO_PACKAGE: &str = "silero-vad==6.3";
const PYTHON_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Model {
    Local(LocalModel),
    /// The sentence embeddings of the `builtin` provider.
    Embeddings,
}

impl Model {
    pub fn for_voice(voice: &VoiceSettings, env: &Env) -> Result<Vec<Self>> {
        let models =
            [LocalModel::of(&voice.asr, env)?, LocalModel::of(&voice.tts, env)?, Some(LocalModel::Silero)];
        Ok(models.into_iter().flatten().map(Self::Local).collect())
    }
}

/// Fetches every default model. Here Silero is not optional, since it was asked for.
pub async fn pull(env: &Env) -> Result<()> {
    let speech = [LocalModel::default_whisper(), LocalModel::default_piper(), LocalModel::Silero];
    for model in [Model::Embeddings].into_iter().chain(speech.map(Model::Local)) {
        fetch(&model, env).await?;
    }
    Ok(())
}

/// Fetches those of `needs` that are missing. Uses the network only then.
pub async fn ensure(needs: &[Model], env: &Env) -> Result<()> {
    for model in needs {
        match fetch(model, env).await {
            Err(error) if *model == Model::Local(LocalModel::Silero) => {
                tracing::warn!("going on without Silero: {error:#}");
            }
            fetched => fetched?,
        }
    }
    Ok(())
}

async fn fetch(model: &Model, env: &Env) -> Result<()> {
    let hub = Hub::new(env);
    let Model::Local(model) = model else {
        let (repository, folder) = ("Xenova/all-MiniLM-L6-v2", env.models_dir().join("all-MiniLM-L6-v2"));
        hub.fetch(repository, "vocab.txt", &folder.join("vocab.txt")).await?;
        return hub.fetch(repository, "onnx/model_quantized.onnx", &folder.join("model.onnx")).await;
    };
    let path = model.path(env);
    match model {
        LocalModel::Piper(voice) => fetch_piper(&hub, voice, &path).await,
        _ if path.exists() => Ok(()),
        LocalModel::Whisper(size) => fetch_whisper(&hub, size, &path).await,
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
    let path = path.to_owned();
    let convert = move || {
        let converted = scratch.path().join("converted");
        convert_whisper(scratch.path(), &converted)?;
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
    let scratch = std::fs::create_dir_all(folder).and_then(|()| TempDir::with_prefix_in(".partial-", folder));
    scratch.with_context(|| format!("cannot write to {}; set MAESTRO_MODELS_DIR", folder.display()))
}
