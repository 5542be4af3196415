//! `maestro chat`

use crate::startup::{Source, start_agent};
use anyhow::Result;
use maestro_core::event::{Event, Record};
use maestro_core::orchestrator::Orchestrator;
use maestro_core::{
    Agent, Awaited, BotMessage, Button, Conversation, ConversationId, MAX_MESSAGE_BYTES, Medium, Outcome,
    Reply, UserInput,
};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use std::io::{IsTerminal, Write, stdin, stdout};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Start afresh, even if the last conversation is still open
    #[arg(long)]
    new: bool,
}

pub async fn run(Arguments { source, new }: Arguments) -> Result<()> {
    let agent = start_agent(source.load().await?, false).await?;
    let result = converse(&agent, new).await;
    agent.shutdown().await;
    result
}

async fn converse(agent: &Agent, afresh: bool) -> Result<()> {
    let id = ConversationId { channel: "chat".into(), sender: "terminal".into() };
    let log = agent.session_log(&id).await?;
    let left_at = last_message_if_open(&log).filter(|_| !afresh);
    let conversation = agent.conversation(id.clone(), Medium::StreamedText);
    let mut editor = stdin().is_terminal().then(DefaultEditor::new).transpose()?;
    let mut numbered = match left_at {
        Some(message) => {
            eprintln!("(Going on with the open conversation. /session_start begins a new one.)");
            writeln!(stdout(), "bot> {}", printable(&message.text))?;
            let replayed =
                Orchestrator::new(agent.project().clone(), Arc::default(), &id, Medium::StreamedText, &log);
            show_buttons(message.buttons.clone(), &replayed.awaited())?
        }
        None => take_turn(&conversation, UserInput::SessionStart).await?,
    };
    while let Some(line) = tokio::task::block_in_place(|| read_line(&mut editor))? {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.len() > MAX_MESSAGE_BYTES {
            eprintln!("(That was not sent: it is over {MAX_MESSAGE_BYTES} bytes.)");
        } else if !line.is_empty() {
            let picked = numbered.iter().zip(1..).find(|(_, number)| line == number.to_string());
            let text = picked.map_or(line, |(button, _)| &button.payload);
            numbered = take_turn(&conversation, UserInput::Text(text.into())).await?;
        }
    }
    Ok(())
}

fn last_message_if_open(log: &[Record]) -> Option<&BotMessage> {
    log.iter().rev().find_map(|record| match &record.event {
        Event::Bot { message, .. } => Some(Some(message)),
        Event::SessionEnded => Some(None),
        _ => None,
    })?
}

/// `None` at the end of the input.
fn read_line(editor: &mut Option<DefaultEditor>) -> Result<Option<String>> {
    let Some(editor) = editor else { return Ok(stdin().lines().next().transpose()?) };
    match editor.readline("you> ") {
        Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
        line => {
            let line = line?;
            editor.add_history_entry(&line)?;
            Ok(Some(line))
        }
    }
}

/// Shows the replies as they come, and returns the buttons that a number now picks.
async fn take_turn(conversation: &Conversation, input: UserInput) -> Result<Vec<Button>> {
    let mut replies = conversation.submit(input.into())?;
    let (mut shown, mut buttons) = (0, Vec::new());
    while let Some(reply) = replies.next().await {
        let label = if shown == 0 { "bot> " } else { "" };
        match reply {
            Reply::Delta { text, .. } if text.is_empty() => {}
            Reply::Delta { text, .. } => {
                write!(stdout(), "{label}{}", printable(&text))?;
                stdout().flush()?;
                shown += text.len();
            }
            Reply::Message(message) => {
                writeln!(stdout(), "{label}{}", printable(message.text.get(shown..).unwrap_or_default()))?;
                (shown, buttons) = (0, message.buttons);
            }
            Reply::Done(Outcome::Awaiting { answer, .. }) => return show_buttons(buttons, &answer),
            Reply::Done(Outcome::Transfer { .. }) => unreachable!("only calls are transferred"),
            Reply::Done(Outcome::Closed) => eprintln!("(The conversation is over. Type to begin another.)"),
        }
    }
    Ok(Vec::new())
}

/// Returns those that it numbered. The others are picked by their titles.
fn show_buttons(buttons: Vec<Button>, awaited: &Awaited) -> Result<Vec<Button>> {
    let is_numbered = can_number(&buttons, awaited);
    for (button, number) in buttons.iter().zip(1..) {
        let bullet = if is_numbered { format!("{number}.") } else { "-".into() };
        writeln!(stdout(), "     {bullet} {}", printable(&button.title))?;
    }
    Ok(if is_numbered { buttons } else { Vec::new() })
}

/// Whether a typed number could mean nothing but a button's place.
fn can_number(buttons: &[Button], awaited: &Awaited) -> bool {
    let is_wordy = |text: &String| !text.contains(|character: char| character.is_numeric());
    let takes_no_number = match awaited {
        Awaited::Confirmation | Awaited::YesOrNo => true,
        Awaited::Choice(choices) => choices.iter().all(is_wordy),
        // A menu of skills, as opposed to suggestions for an answer that could be any text.
        Awaited::Anything => buttons.iter().all(|button| button.payload.starts_with('/')),
        Awaited::Number | Awaited::Digits(_) | Awaited::Keypad { .. } => false,
    };
    takes_no_number && buttons.iter().all(|button| is_wordy(&button.title))
}

/// A model's or a tool's text must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buttons_are_numbered_only_where_a_number_is_no_answer() {
        let choice = |choice: &str| Awaited::Choice(vec![choice.into()]);
        for (title, payload, awaited, expected) in [
            ("Yes", "yes", Awaited::Confirmation, true),
            ("Savings", "savings", choice("savings"), true),
            ("Block a card", "/block_card", Awaited::Anything, true),
            ("Best", "best", choice("5"), false),
            ("2 nights", "short", choice("short"), false),
            ("All of it", "all", Awaited::Number, false),
            ("The usual", "usual", Awaited::Anything, false),
        ] {
            let buttons = [Button { title: title.into(), payload: payload.into() }];
            assert_eq!(can_number(&buttons, &awaited), expected, "{title}");
        }
    }
}
