//! Runs programs that we did not write: vendors' SDKs and clients.

use crate::{in_time, test_python};
use tokio::process::Command;

/// Gives what the code printed.
pub async fn python(code: &str, arguments: &[&str]) -> String {
    output(test_python().args(["-c", code]).args(arguments)).await
}

/// `script` is in `tests/js/`, and fails by throwing.
pub async fn node(script: &str, arguments: &[&str]) -> String {
    output(Command::new("node").arg(format!("{}/js/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments))
        .await
}

async fn output(command: &mut Command) -> String {
    let output = in_time("a program to finish", command.kill_on_drop(true).output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}
