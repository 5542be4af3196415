//! What it costs to wait for a speaker.

use crate::bank;
use maestro_tests::Room;
use std::time::Instant;
use tokio::process::Command;

pub async fn run() {
    let room = Room::open().await;
    let integrations = "llm: {provider: builtin}\nchannels: {microphone: {wake_phrase: hello computer}}\n";
    let project = room.holding(bank()).with("integrations.yml", integrations);
    let hum = project.path().join("hum.wav");
    let mut sox = Command::new("sox");
    sox.args(["-R", "-n", "-b", "16"]).arg(&hum).args(["synth", "30", "pinknoise", "vol", "0.01"]);
    assert!(sox.status().await.unwrap().success());
    let daemon = project.run().await;
    let (began, before) = (Instant::now(), daemon.cpu());
    room.play(&hum).await;
    let share = 100.0 * (daemon.cpu() - before).div_duration_f64(began.elapsed());
    println!(
        "Listening: {share:.1}% of a core, {:.0} MiB, and {:.0} MiB in Python",
        daemon.peak_mebibytes(),
        daemon.workers_mebibytes()
    );
}
