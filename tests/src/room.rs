//! A room made of PulseAudio's virtual devices. Its microphone hears all that is played, the agent included.

use crate::daemon::relay;
use crate::{Project, Voice, in_time};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::watch;

/// Longer than the agent's pauses on a busy machine, in blocks of 20 ms.
const QUIET_BLOCKS: u32 = 60;
const AUDIBLE: u16 = 600;

pub struct Room {
    folder: TempDir,
    server: Option<Child>,
}

impl Room {
    /// Its devices are `default` and `desk`.
    pub async fn open() -> Self {
        let mut room = Self { folder: TempDir::new().unwrap(), server: None };
        let devices =
            "pcm.!default { type pulse }\npcm.desk { type pulse\nhint.description \"On the desk\" }\n";
        std::fs::write(room.folder.path().join("asound.conf"), devices).unwrap();
        room.plug_in().await;
        room
    }

    pub async fn plug_in(&mut self) {
        let socket = self.folder.path().join("socket");
        _ = std::fs::remove_file(&socket);
        let mut server = self.command("pulseaudio");
        server.args([
            "-n",
            "--daemonize=no",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            "--disable-shm=yes",
        ]);
        // Without `norewinds` both directions stall for two seconds at the start.
        server.args(["-L", "module-null-sink sink_name=room norewinds=1", "-L"]);
        server.arg(format!("module-native-protocol-unix socket={} auth-anonymous=1", socket.display()));
        self.server = Some(server.stderr(Stdio::null()).spawn().expect("pulseaudio is installed"));
        in_time("PulseAudio", async {
            while !self.command("pactl").arg("info").output().await.unwrap().status.success() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        })
        .await;
    }

    pub async fn unplug(&mut self) {
        self.server.take().unwrap().kill().await.unwrap();
    }

    fn variables(&self) -> [(&str, String); 3] {
        let folder = self.folder.path().display();
        [
            ("XDG_RUNTIME_DIR", folder.to_string()),
            ("PULSE_SERVER", format!("unix:{folder}/socket")),
            ("ALSA_CONFIG_PATH", format!("{folder}/asound.conf")),
        ]
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.variables()).env("HOME", self.folder.path()).kill_on_drop(true);
        command
    }

    pub fn holding(&self, project: Project) -> Project {
        self.variables().iter().fold(project, |project, (name, value)| project.with_env(name, value))
    }

    pub async fn play(&self, file: &Path) {
        let mut play = self.command("paplay");
        assert!(
            in_time("a sound", play.arg("--latency-msec=100").arg(file).status()).await.unwrap().success()
        );
    }

    pub async fn say(&self, text: &str) {
        let file = self.folder.path().join("said.wav");
        Voice::Flite("rms").record(text, &file).await;
        self.play(&file).await;
    }

    /// Waits for the agent to be audible, and then for `quiet_blocks` of quiet.
    async fn listen(&self, quiet_blocks: u32) {
        let mut record = self.command("parec");
        record.args([
            "-d",
            "room.monitor",
            "--latency-msec=40",
            "--format=s16le",
            "--rate=8000",
            "--channels=1",
        ]);
        let mut record = record.stdout(Stdio::piped()).spawn().unwrap();
        let (mut heard, mut block, mut quiet) = (record.stdout.take().unwrap(), [0; 320], None);
        in_time("the agent to speak", async {
            while quiet != Some(quiet_blocks) {
                heard.read_exact(&mut block).await.unwrap();
                let is_loud =
                    block.as_chunks().0.iter().any(|it| i16::from_le_bytes(*it).unsigned_abs() > AUDIBLE);
                quiet = if is_loud { Some(0) } else { quiet.map(|blocks| blocks + 1) };
            }
        })
        .await;
    }

    pub async fn hear_out(&self) {
        self.listen(QUIET_BLOCKS).await;
    }
}

/// A running `maestro talk`. If the test has failed, what it printed is shown.
pub struct Talk {
    pub process: Child,
    printed: watch::Receiver<String>,
    seen: usize,
}

impl Project {
    pub fn talk(&self, arguments: &[&str]) -> Talk {
        let mut process = self.spawn(&[&["talk"], arguments].concat());
        let (writer, printed) = watch::channel(String::new());
        tokio::spawn(relay(process.stdout.take().unwrap(), writer.clone()));
        tokio::spawn(relay(process.stderr.take().unwrap(), writer));
        Talk { process, printed, seen: 0 }
    }
}

impl Talk {
    /// Looks only past what was last waited for.
    pub async fn wait_for(&mut self, text: &str) {
        let seen = self.seen;
        let printed = in_time(text, self.printed.wait_for(|printed| printed[seen..].contains(text))).await;
        self.seen += printed.expect("it is still running")[seen..].find(text).unwrap() + text.len();
    }

    pub fn printed(&self) -> String {
        self.printed.borrow().clone()
    }

    /// What it took for the person's turns.
    pub fn turns(&self) -> Vec<String> {
        self.printed().lines().filter_map(|line| Some(line.strip_prefix("you> ")?.to_lowercase())).collect()
    }

    pub async fn press_enter(&mut self) {
        self.process.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("`maestro talk` printed:\n{}", self.printed());
        }
    }
}
