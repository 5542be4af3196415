//! The figures of an edge box: `examples/bank` on the local models. See tests/edge.mk.

mod calls;
mod listening;
mod llama;
mod recognition;
mod requests;
mod routing;

use maestro_tests::Project;
use serde_json::Value;

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["calls", at_once, first, end] => {
            calls::run(at_once.parse().unwrap(), first.parse().unwrap()..end.parse().unwrap()).await;
        }
        ["listening"] => listening::run().await,
        ["llama", server, model] => llama::run(server, model).await,
        ["recognition", checkpoint, line] => recognition::run(checkpoint.as_ref(), line == "noisy").await,
        ["routing"] => routing::run().await,
        _ => panic!("tests/edge.mk shows the arguments"),
    }
}

fn bank() -> Project {
    Project::copy_of("examples/bank")
}

/// The log of the conversation in which `marker` stands.
fn log_with(project: &Project, marker: &str) -> Vec<Value> {
    let conversation = format!("SELECT conversation FROM events WHERE instr(record, '{marker}')");
    let query = format!("SELECT record FROM events WHERE conversation IN ({conversation}) ORDER BY seq");
    project.query("maestro.db", &query).iter().map(|record| serde_json::from_str(record).unwrap()).collect()
}
