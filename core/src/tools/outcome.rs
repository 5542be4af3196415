//! Whether what a tool returned is a success.

use crate::event::ToolOutcome;
use serde_json::{Value, json};

/// Some 16,000 tokens, which every later request of the conversation would carry.
const MAX_RESULT_BYTES: usize = 64 << 10;
const KEPT_BYTES: usize = 4 << 10;

/// A result that is too large keeps its verdict, because the tool has had its effect.
pub fn judge(value: Value) -> ToolOutcome {
    let failed = !value["error"].is_null() || value["ok"] == false;
    let text = value.to_string();
    let value = if text.len() > MAX_RESULT_BYTES {
        let note = format!("The result has {} bytes, over the limit of {MAX_RESULT_BYTES}.", text.len());
        tracing::warn!("a tool's result was cut short. {note}");
        json!({"ok": !failed, "truncated": note, "start": text[..text.floor_char_boundary(KEPT_BYTES)]})
    } else {
        value
    };
    if failed { ToolOutcome::Failed(value) } else { ToolOutcome::Succeeded(value) }
}
