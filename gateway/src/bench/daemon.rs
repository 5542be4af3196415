//! The daemon under test. It is a process of its own, so that its costs can be told from the callers'.

use super::Turns;
use crate::commands::READY;
use anyhow::{Context, Result, bail};
use maestro_stand_ins::Usage;
use std::process::Stdio;
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// Long enough to fetch Silero.
const START_DEADLINE: Duration = Duration::from_secs(120);

const PROJECT: [(&str, &str); 2] = [
    ("agent.yml", "agent:\n  id: bench\n  persona: You answer a shop's phone.\n"),
    ("skills/orders/skill.md", "---\nname: Orders\ndescription: Say where an order is.\n---\n\nBe brief.\n"),
];
/// An opening that asks one closed question again and again.
const CHOICES: [(&str, &str); 3] = [
    (
        "skills/default_session_start/skill.md",
        "---\nname: Sizes\ndescription: Take sizes.\n---\n\n:::ordered_block id=main\nsteps:\n\
         - {id: ask, collect: size, ask_before_filling: true, next: ask}\n:::\n",
    ),
    (
        "skills/default_session_start/memory.yml",
        "schema:\n  public:\n    size: {type: categorical, enum_values: [small, large]}\n",
    ),
    ("responses.yml", "responses:\n  utter_ask_size:\n    - text: Which size next?\n"),
];

/// Dropping it ends the process.
pub struct Daemon {
    pub address: String,
    process: Child,
    _project: TempDir,
}

impl Daemon {
    pub async fn start(integrations: &str, turns: Turns) -> Result<Self> {
        let project = TempDir::new()?;
        let choices = CHOICES.into_iter().filter(|_| turns == Turns::Choices);
        for (file, text) in PROJECT.into_iter().chain(choices).chain([("integrations.yml", integrations)]) {
            let path = project.path().join(file);
            std::fs::create_dir_all(path.parent().expect("it is in the project"))?;
            std::fs::write(path, text)?;
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--port", "0", "--log", "info", "--log-format", "text"]).arg(project.path());
        command
            .env("MAESTRO_DATA_DIR", project.path().join("data"))
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut process = command.spawn()?;
        let mut log = BufReader::new(process.stderr.take().expect("it is piped")).lines();
        let relay = |line: &str| {
            if !line.contains(" INFO ") {
                eprintln!("{line}");
            }
        };
        let address = loop {
            let line =
                timeout(START_DEADLINE, log.next_line()).await.context("the daemon did not start")??;
            let Some(line) = line else { bail!("the daemon ended as it started") };
            match line.split_once(READY) {
                Some((_, address)) => break address.to_owned(),
                None => relay(&line),
            }
        };
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                relay(&line);
            }
        });
        Ok(Self { address, process, _project: project })
    }

    pub fn usage(&self) -> Option<Usage> {
        Usage::of(self.process.id()?)
    }
}
