//! The messages between the daemon and a worker. The other end is `maestro_runtime`.

use crate::catalog::{Need, Operation};
use crate::tools::HookPoint;
use maestro_config::Location;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub const MAX_MESSAGE_BYTES: usize = 8 << 20;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Job<'a> {
    Tool { file: &'a Path, name: &'a str, arguments: &'a Map<String, Value> },
    Operation { skill: &'a str, operation: &'a str, input: &'a Map<String, Value> },
    Modify { point: HookPoint, fields: Value },
    Observe { point: HookPoint, fields: Value },
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum FromWorker {
    Importing { file: PathBuf },
    Ready(Inventory),
    Ask { call: u64, ask: u64, question: Question },
    Done { call: u64, ending: Ending },
    Pong,
}

#[derive(Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub enum Question {
    /// Whether the call is still this worker's to run.
    Start,
    Get {
        name: String,
    },
    Set {
        name: String,
        value: Value,
    },
    Send {
        text: String,
    },
    Transfer {
        destination: String,
    },
    IsCancelled,
    Events,
    #[serde(untagged)]
    Catalog(Need),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Returned(Value),
    Raised(String),
    /// It raised `RetryModel`.
    Retry(String),
    /// No worker could take it.
    NotStarted(String),
    /// Its worker died after starting it.
    Lost,
}

/// What importing the project's files gave.
#[derive(Default, Deserialize)]
pub struct Inventory {
    pub files: HashMap<PathBuf, ImportedFile>,
    pub modifiers: Vec<HookPoint>,
    pub observers: Vec<HookPoint>,
}

impl Inventory {
    pub fn operations(&self, file: &Path) -> &[Operation] {
        self.files.get(file).map_or(&[], |imported| &imported.operations)
    }
}

#[derive(Deserialize)]
pub struct ImportedFile {
    pub tools: Vec<FoundTool>,
    /// If it is a catalog skill's module.
    #[serde(default)]
    pub operations: Vec<Operation>,
    pub error: Option<ImportError>,
}

#[derive(Deserialize)]
pub struct FoundTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub at: Place,
    /// The memory keys that its source spells out, each with its line.
    pub writes: Vec<(String, usize)>,
}

#[derive(Deserialize, PartialEq)]
pub struct ImportError {
    pub at: Place,
    pub message: String,
    /// The module that a failed `import` named.
    pub module: Option<String>,
    pub module_is_missing: bool,
    /// Set where a catalog skill's class breaks the SDK's contract.
    pub fix: Option<String>,
}

#[derive(Deserialize, PartialEq)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
}

impl Place {
    pub fn location(&self) -> Location {
        Location { file: self.file.clone(), line: self.line, column: 1 }
    }
}
