//! Starting a Python process, and making sure that it ends.

use super::protocol::{FromWorker, Inventory, MAX_MESSAGE_BYTES};
use crate::catalog::SkillSecrets;
use crate::vault::{KEY_VARIABLE, hide_variables, redact};
use futures_util::StreamExt;
use maestro_config::Project;
use serde_json::{Map, Value, json};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

/// For each file. Some load a machine-learning model.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_LOG_LINE_BYTES: usize = 8 << 10;
/// A line is redacted whole before it is split for the log, or a split could hide a secret from the search.
const MAX_PRINTED_LINE_BYTES: u64 = 8 << 20;

macro_rules! sources {
    ($($package:literal: [$($module:literal),*]),*) => {
        &[$($((
            concat!($package, ".", $module),
            include_str!(concat!("../../../python/", $package, "/", $module, ".py")),
        )),*),*]
    };
}

const SOURCES: &[(&str, &str)] = sources!(
    "maestro_runtime": [
        "__init__", "api", "catalog", "discovery", "events", "hooks", "link", "schema", "script", "surface", "worker"
    ],
    "maestro_skills": ["__init__", "daemon", "declare", "registry", "secrets", "testing", "transport"]
);

/// `-c` puts the working directory first on the path, where a project's `queue.py` would replace Python's.
const BOOTSTRAP: &str =
    "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop('MAESTRO_BOOTSTRAP'))";

/// The project's Python with the `rasa.*` modules in place. Add a script, or `-m` and a module.
pub fn python_command(project: &Project) -> std::process::Command {
    command(project, "script")
}

fn interpreter(project: &Project) -> PathBuf {
    let own = project.root.join(".venv/bin/python");
    // A broken link is reported, since another Python would lack the project's packages.
    if own.symlink_metadata().is_ok() {
        return own;
    }
    match project.env.get("MAESTRO_PYTHON") {
        Some(path) if path.contains('/') => std::path::absolute(&path).unwrap_or(path.into()),
        name => name.as_deref().unwrap_or("python3").into(),
    }
}

fn command(project: &Project, entry: &str) -> std::process::Command {
    let sources =
        SOURCES.iter().map(|&(name, source)| (name.trim_end_matches(".__init__").to_owned(), source.into()));
    let mut command = std::process::Command::new(interpreter(project));
    command
        .args(["-u", "-X", "utf8", "-c", BOOTSTRAP, entry])
        .current_dir(&project.root)
        .envs(project.env.additions())
        .env("MAESTRO_BOOTSTRAP", include_str!("../../../python/bootstrap.py"))
        .env("MAESTRO_RUNTIME", Value::from(Map::from_iter(sources)).to_string())
        .envs(std::env::current_exe().map(|binary| ("MAESTRO_BINARY", binary)));
    command
}

pub struct Launcher {
    pub project: Arc<Project>,
    /// In the order of import.
    pub files: Vec<PathBuf>,
}

pub struct StartFailure {
    /// What was being imported, if Python got that far.
    pub file: Option<PathBuf>,
    pub reason: String,
}

/// A worker that has imported the project. Dropping it kills it and whatever it started.
pub struct Process {
    pub messages: FramedRead<OwnedReadHalf, LinesCodec>,
    pub input: OwnedWriteHalf,
    pub child: Child,
    last_output: JoinHandle<String>,
    _lifeline: Child,
}

impl Launcher {
    pub fn new(project: &Arc<Project>) -> Self {
        let mut launcher = Self::for_catalog(project);
        let own = project.skills.values().flat_map(|skill| &skill.tool_files);
        launcher
            .files
            .extend(project.shared_tool_files.iter().chain(own).chain(&project.hooks_file).cloned());
        launcher
    }

    /// Imports the catalog skills alone.
    pub fn for_catalog(project: &Arc<Project>) -> Self {
        hide_variables(&project.env);
        SkillSecrets::hide_given(project);
        Self {
            project: project.clone(),
            files: project.catalog.values().map(|skill| skill.file.clone()).collect(),
        }
    }

    pub fn interpreter(&self) -> PathBuf {
        interpreter(&self.project)
    }

    pub async fn launch(&self) -> Result<(Process, Inventory), StartFailure> {
        let mut file = None;
        let mut process =
            self.spawn().map_err(|error| StartFailure { file: None, reason: error.to_string() })?;
        let hello = format!("{}\n", self.hello());
        // If this fails the process has ended, and reading says why.
        _ = timeout(IMPORT_TIMEOUT, process.input.write_all(hello.as_bytes())).await;
        let reason = loop {
            let line = tokio::select! {
                biased;
                line = timeout(IMPORT_TIMEOUT, process.messages.next()) => line,
                _ = process.child.wait() => Ok(None),
            };
            match line.map(|line| serde_json::from_str(&line?.ok()?).ok()) {
                Ok(Some(FromWorker::Importing { file: next })) => file = Some(next),
                Ok(Some(FromWorker::Ready(inventory))) => return Ok((process, inventory)),
                Ok(_) => break process.obituary().await,
                Err(_) => break format!("it did not finish within {IMPORT_TIMEOUT:?}"),
            }
        };
        Err(StartFailure { file, reason })
    }

    fn hello(&self) -> Value {
        let catalog = self.project.catalog.values().map(|skill| {
            let (file, folder) = (skill.file.to_string_lossy(), skill.folder.to_string_lossy());
            let class_at =
                json!({"file": skill.class_at.file.to_string_lossy(), "line": skill.class_at.line});
            (file, json!({"name": skill.name, "folder": folder, "class": skill.class, "class_at": class_at}))
        });
        let files = self.files.iter().map(|file| file.to_string_lossy());
        json!({"files": Vec::from_iter(files), "catalog": Value::from_iter(catalog)})
    }

    fn spawn(&self) -> std::io::Result<Process> {
        // This shell leads a process group of its own, which a terminal's Ctrl-C does not reach, and kills that
        // group when our end of its input closes: on a drop, or however the daemon dies. Python could not do
        // that for itself while a tool holds the interpreter's lock.
        let lifeline = Command::new("/bin/sh")
            .args(["-c", "read _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let group = lifeline.id().expect("it has not been waited for").cast_signed();
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (output, printed) = std::io::pipe()?;
        let child = Command::from(command(&self.project, "worker"))
            .env_remove(KEY_VARIABLE)
            .process_group(group)
            .stdin(OwnedFd::from(theirs))
            .stdout(printed.try_clone()?)
            .stderr(printed)
            .kill_on_drop(true)
            .spawn()?;
        ours.set_nonblocking(true)?;
        let (messages, input) = UnixStream::from_std(ours)?.into_split();
        Ok(Process {
            messages: FramedRead::new(messages, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES)),
            input,
            child,
            last_output: tokio::spawn(log(pipe::Receiver::from_owned_fd(output.into())?)),
            _lifeline: lifeline,
        })
    }
}

impl Process {
    /// How a process that stopped talking ended, with its last words.
    async fn obituary(mut self) -> String {
        let ended = async { (self.child.wait().await, self.last_output.await) };
        match timeout(Duration::from_secs(2), ended).await {
            Ok((Ok(status), Ok(output))) => format!("it ended ({status}) {output}").trim_end().to_owned(),
            _ => "it stopped answering".into(),
        }
    }
}

/// Logs what the process prints, and returns the last line.
async fn log(output: pipe::Receiver) -> String {
    let (mut output, mut line, mut last) = (BufReader::new(output), Vec::new(), String::new());
    while let Ok(1..) = (&mut output).take(MAX_PRINTED_LINE_BYTES).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&line);
        for piece in redact(text.trim_end()).as_bytes().chunks(MAX_LOG_LINE_BYTES) {
            last = String::from_utf8_lossy(piece).into();
            tracing::info!(target: "python", "{last}");
        }
        line.clear();
    }
    last
}
