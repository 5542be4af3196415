use std::fmt::Display;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    MissingVariable(#[from] maestro_config::MissingVariable),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot load {}: {cause}; replace it, or delete it and run `maestro models pull`", path.display())]
    Model { path: PathBuf, cause: String },
    #[error("{0}")]
    Setting(String),
    #[error("{engine}: {cause}")]
    Engine { engine: &'static str, cause: String },
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn model(path: &Path, cause: impl Display) -> Self {
        Self::Model { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn engine(engine: &'static str, cause: impl Display) -> Self {
        Self::Engine { engine, cause: cause.to_string() }
    }
}
