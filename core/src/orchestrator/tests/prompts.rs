//! The assembled requests. Their snapshots are kept in the docs.

use super::harness::*;
use crate::Medium;
use crate::model::{Message, ModelRequest};
use crate::state::BYTES_PER_TOKEN;
use std::sync::Arc;

fn shown(request: &ModelRequest) -> String {
    let tools =
        request.tools.iter().map(|tool| format!("{}: {} {}\n", tool.name, tool.description, tool.parameters));
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => format!("user: {text}\n"),
        Message::Assistant { text, calls } => {
            let calls: String =
                calls.iter().map(|call| format!("{}({})", call.name, call.arguments)).collect();
            format!("assistant: {text}{calls}\n")
        }
        Message::ToolResult { content, .. } => format!("tool: {content}\n"),
    });
    let (tools, messages) = (String::from_iter(tools), String::from_iter(messages));
    format!(
        "{}\n\n{}\n\n--- tools\n{tools}\n--- messages\n{messages}",
        request.stable_prompt, request.live_prompt
    )
}

#[track_caller]
fn assert_documented(request: &ModelRequest) {
    // The time is shown in the machine's zone.
    let request = shown(request);
    let (before, after) = request.split_once("# Now\n").unwrap();
    let snapshot =
        format!("```text\n{before}# Now\n(the date and time)\n{}```", after.split_once('\n').unwrap().1);
    assert!(
        include_str!("../../../../docs/prompts.md").contains(&snapshot),
        "docs/prompts.md lacks:\n{snapshot}"
    );
}

#[test]
fn routing_on_a_call() {
    let mut call_in = Harness::new(Medium::Voice);
    call_in.user("Hello", [text("Hello.")]);
    assert_documented(call_in.last_request());
}

#[test]
fn a_skill_with_a_pending_confirmation() {
    let mut chat = Harness::new(Medium::Text);
    chat.reach_payment_question();
    chat.user("Is there a fee?", [text("No.")]);
    assert_documented(chat.last_request());
}

#[test]
fn old_turns_go_whole_and_seldom() {
    let mut project = shop();
    project.integrations.max_prompt_tokens = 3000;
    let mut chat = Harness::with(Arc::new(project), Arc::new(catalog()), Medium::Text);
    let mut first_messages = Vec::new();
    for turn in 0..200 {
        chat.user(
            &format!("Question {turn}"),
            [call("search_knowledge", serde_json::json!({"query": "q"})), text("Nine.")],
        );
        let request = chat.last_request();
        assert!(shown(request).len() <= 3000 * BYTES_PER_TOKEN);
        let messages = Vec::from_iter(request.messages.iter().cloned());
        assert!(matches!(&messages[0], Message::User(text) if text.starts_with("Question")));
        assert!(messages.contains(&Message::User(format!("Question {turn}"))));
        first_messages.push(messages[0].clone());
    }
    first_messages.dedup();
    assert!((10..30).contains(&first_messages.len()), "the prefix changed {} times", first_messages.len());
}
