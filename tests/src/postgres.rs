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
    options: Vec<String>,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut postgres = Self { server: None, folder, options: Vec::new() };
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

    /// From now on it takes only TLS, at 127.0.0.1. Gives the port, and the file of its private CA.
    pub async fn require_tls(&mut self) -> (u16, PathBuf) {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        for rest in [
            "-subj /CN=authority -out ca.pem -keyout ca.key",
            "-subj /CN=server -out data/server.crt -keyout data/server.key -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
        ] {
            let arguments = request.split(' ').chain(rest.split_whitespace());
            let made = self.command("openssl").args(arguments).output().await.unwrap();
            assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        }
        self.crash().await;
        std::fs::write(self.folder.path().join("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n")
            .unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.options = ["-l", "-h", "127.0.0.1", "-p", &port.to_string()].map(String::from).into();
        self.resume().await;
        (port, self.folder.path().join("ca.pem"))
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
        command
            .args(["-D", "data", "-h", "", "-k"])
            .arg(self.folder.path())
            .args(&self.options)
            .stderr(Stdio::piped());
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
