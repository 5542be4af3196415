//! A project in a temporary folder, and the commands run in it.

use crate::in_time;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// Nothing else is passed on, so a developer's own keys change no result.
const INHERITED: [&str; 5] = ["PATH", "HOME", "XDG_CACHE_HOME", "MAESTRO_MODELS_DIR", "MAESTRO_PYTHON"];

pub struct Project {
    folder: TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The Python that has the packages of `requirements-test.txt`.
pub fn test_python() -> Command {
    Command::new(Path::new(CHECKOUT).join("target/test-venv/bin/python"))
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    /// An agent with one prose skill and no tools, and this as its `integrations.yml`.
    pub fn small(integrations: &str) -> Self {
        Self::empty()
            .with("agent.yml", "agent:\n  id: small\n  persona: You are brief.\n")
            .with("skills/talk/skill.md", "---\nname: Talk\ndescription: Make small talk.\n---\n\nChat.\n")
            .with("integrations.yml", integrations)
    }

    /// A relative path starts at the checkout, as in `examples/bank`.
    pub fn copy_of(folder: impl AsRef<Path>) -> Self {
        let project = Self::empty();
        copy(&Path::new(CHECKOUT).join(folder), project.path());
        project
    }

    /// Adds or replaces a file.
    pub fn with(self, file: &str, text: &str) -> Self {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Starts `maestro` in the project's folder, with all three streams piped. Dropping the child kills it.
    pub fn spawn(&self, arguments: &[&str]) -> Child {
        let inherited = std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|kept| name == kept));
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.path()).env_clear().envs(inherited).envs(self.env.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command.spawn().expect("`make test` builds the binary first")
    }

    /// Runs a command to its end, with `input` on its standard input.
    pub async fn maestro(&self, arguments: &[&str], input: &str) -> Output {
        let mut child = self.spawn(arguments);
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = in_time("a command to end", child.wait_with_output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output { code: output.status.code(), stdout, stderr }
    }

    /// The first column of each row, from a SQLite file in the data folder.
    pub fn query(&self, file: &str, sql: &str) -> Vec<String> {
        let database = rusqlite::Connection::open(self.path().join(".maestro").join(file)).unwrap();
        let mut statement = database.prepare(sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }
}

impl Output {
    /// Its standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Its standard error.
    #[track_caller]
    pub fn failed(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Cargo puts it in the folder of the profile, and the tests somewhere below.
fn binary() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.ancestors().map(|folder| folder.join("maestro")).find(|it| it.is_file()).expect("`maestro` is built")
}

/// Leaves out what a run in place has left.
fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.file_name() {
            name if [".maestro", ".env", ".venv", "__pycache__"].iter().any(|left| name == *left) => {}
            name if entry.path().is_dir() => copy(&entry.path(), &to.join(name)),
            name => _ = std::fs::copy(entry.path(), to.join(name)).unwrap(),
        }
    }
}
