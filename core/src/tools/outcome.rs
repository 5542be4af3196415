//! Whether what a tool returned is a success.

use crate::event::ToolOutcome;
use crate::vault::redact_json;
use serde_json::{Value, json};

/// Some 16,000 tokens, which every later request of the conversation would carry.
const MAX_RESULT_BYTES: usize = 64 << 10;
const KEPT_BYTES: usize = 4 << 10;
/// Half of what the log's parser takes, which leaves room for the event around it.
const MAX_DEPTH: usize = 64;

/// A result that is too large keeps its verdict, because the tool has had its effect.
pub fn judge(mut value: Value) -> ToolOutcome {
    redact_json(&mut value);
    let failed = !value["error"].is_null() || value["ok"] == false;
    let text = value.to_string();
    let note = if text.len() > MAX_RESULT_BYTES {
        Some(format!("The result has {} bytes, over the limit of {MAX_RESULT_BYTES}.", text.len()))
    } else {
        (depth(&value) > MAX_DEPTH).then(|| format!("The result is nested over {MAX_DEPTH} deep."))
    };
    if let Some(note) = note {
        tracing::warn!("a tool's result was cut short. {note}");
        value =
            json!({"ok": !failed, "truncated": note, "start": text[..text.floor_char_boundary(KEPT_BYTES)]});
    }
    if failed { ToolOutcome::Failed(value) } else { ToolOutcome::Succeeded(value) }
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |depth| depth + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_too_deep_to_be_read_back_from_the_log_is_kept_as_text() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(judge(nested(MAX_DEPTH)), ToolOutcome::Succeeded(nested(MAX_DEPTH)));
        let ToolOutcome::Succeeded(kept) = judge(nested(127)) else { panic!("the verdict was lost") };
        assert_eq!(kept["start"], nested(127).to_string());
    }
}
