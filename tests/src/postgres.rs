//! A PostgreSQL server of the test's own, on a socket in a temporary folder.

use crate::in_time;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;
use std::process::Stdio;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// It refuses to run as root.
const NOBODY: u32 = 65_534;

/// Dropping it ends the server.
pub struct Postgres {
    server: Option<Child>,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut postgres = Self { server: None, folder };
        let arguments =
            ["--pgdata=data", "--username=maestro", "--no-sync", "--no-locale", "--encoding=UTF8"];
        let made = postgres.command("initdb").args(arguments).output().await.unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        postgres.resume().await;
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://maestro@/postgres?host={}", self.folder.path().display())
    }

    /// Its line in `integrations.yml`.
    pub fn setting(&self) -> String {
        format!("store: {{url: '{}'}}", self.url())
    }

    /// The rows, one a line.
    pub async fn query(&self, sql: &str) -> String {
        let output = self.command("psql").args(["-XAtc", sql, &self.url()]).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Without a checkpoint or a word to its clients, as in a crash.
    pub async fn crash(&mut self) {
        self.quit();
        in_time("PostgreSQL to end", self.server.take().unwrap().wait()).await.unwrap();
    }

    pub async fn resume(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-h", "", "-k"]).arg(self.folder.path()).stderr(Stdio::piped());
        let mut log =
            BufReader::new(self.server.insert(command.spawn().unwrap()).stderr.take().unwrap()).lines();
        let ready = async {
            while !log.next_line().await.unwrap().expect("PostgreSQL ended").contains("ready to accept") {}
        };
        in_time("PostgreSQL to start", ready).await;
        tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    }

    fn quit(&self) {
        if let Some(id) = self.server.as_ref().and_then(Child::id) {
            _ = std::process::Command::new("sh").args(["-c", &format!("kill -s QUIT {id}")]).status();
        }
    }

    /// Debian keeps the server's programs off the path.
    fn command(&self, program: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let of_debian =
            versions.map(|version| version.path().join("bin").join(program)).filter(|it| it.exists());
        let (mut command, owner) = (
            Command::new(of_debian.max().unwrap_or(PathBuf::from(program))),
            self.folder.path().metadata().unwrap(),
        );
        command.current_dir(self.folder.path()).uid(owner.uid()).gid(owner.gid()).env("LC_ALL", "C");
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.quit();
    }
}
