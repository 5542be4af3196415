//! Notices when one of a project's files is saved.

use crate::startup::Source;
use anyhow::{Context, Result};
use notify::event::{CreateKind, ModifyKind, RemoveKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;

/// An editor or `git` changes several files in a row.
const SETTLE: Duration = Duration::from_millis(200);
const EXTENSIONS: [&str; 5] = ["yml", "yaml", "md", "py", "toml"];
/// Besides hidden ones. Tools write to `data/`.
const OTHER_FOLDERS: [&str; 6] = ["data", "tests", "venv", "node_modules", "__pycache__", "results"];

pub struct Saves {
    root: PathBuf,
    watcher: RecommendedWatcher,
    changed: mpsc::Receiver<()>,
}

impl Saves {
    pub fn watch(source: &Source) -> Result<Self> {
        let (sender, changed) = mpsc::channel(1);
        let notice = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| matters(&event)) {
                _ = sender.try_send(());
            }
        };
        let watcher = notify::recommended_watcher(notice)?;
        let mut saves = Self { root: source.dir.canonicalize()?, watcher, changed };
        saves.watch_folders().context("cannot watch the project's files")?;
        if let Some(file) = &source.integrations {
            let file = saves.root.join(file).canonicalize().or_else(|_| file.canonicalize())?;
            saves.watcher.watch(file.parent().unwrap_or(&file), RecursiveMode::NonRecursive)?;
        }
        Ok(saves)
    }

    pub async fn next(&mut self) {
        self.changed.recv().await;
        while let Ok(Some(())) = timeout(SETTLE, self.changed.recv()).await {}
        if let Err(error) = self.watch_folders() {
            tracing::warn!("some of the project's files are not watched: {error}");
        }
    }

    /// One at a time, since a virtual environment has more folders than the system lets a user watch.
    fn watch_folders(&mut self) -> Result<()> {
        self.watcher.watch(&self.root, RecursiveMode::NonRecursive)?;
        for entry in self.root.read_dir()? {
            let path = entry?.path();
            if path.is_dir() && is_projects(&path) {
                self.watcher.watch(&path, RecursiveMode::Recursive)?;
            }
        }
        Ok(())
    }
}

fn is_projects(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.') && !OTHER_FOLDERS.contains(&&*name)
}

fn matters(Event { kind, paths, .. }: &Event) -> bool {
    let is_read = |path: &PathBuf| {
        let is_source =
            EXTENSIONS.iter().any(|known| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known)));
        // A folder that is moved away can be told only by its name.
        let is_folder =
            matches!(kind, EventKind::Create(CreateKind::Folder) | EventKind::Remove(RemoveKind::Folder))
                || matches!(kind, EventKind::Modify(ModifyKind::Name(_))) && path.extension().is_none();
        path.ends_with(".env") || is_projects(path) && (is_source || is_folder)
    };
    // Loading the project reads every file.
    !kind.is_access() && paths.iter().any(is_read)
}
