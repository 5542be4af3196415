//! Log lines. Each names its conversation, and none shows a secret or a private value.

use maestro_core::inspect::{CONVERSATION, mask_for_log};
use serde_json::{Map, Value};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
    /// With a priority and without the time. The default under systemd
    Journal,
}

pub fn start(level: LevelFilter, format: Option<Format>) {
    // At finer levels, libraries log headers and frames, secrets included.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_targets([("maestro", level), ("python", level)]);
    let format = format.unwrap_or(if is_journal() { Format::Journal } else { Format::Text });
    let lines =
        tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr).event_format(format);
    tracing_subscriber::registry().with(lines).with(targets).init();
}

/// The variable is inherited even where the stream is not, so the two are compared.
fn is_journal() -> bool {
    let stderr = std::io::stderr().as_fd().try_clone_to_owned().map(std::fs::File::from);
    let ours = stderr.and_then(|file| file.metadata()).map(|it| format!("{}:{}", it.dev(), it.ino()));
    ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Format
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let (level, time) = (*event.metadata().level(), format!("{:.6}", jiff::Timestamp::now()));
        let conversation = CONVERSATION.try_with(ToString::to_string).ok();
        let text = || -> Result<String, std::fmt::Error> {
            let mut text = String::new();
            context.format_fields(Writer::new(&mut text), event)?;
            let named = conversation.as_ref().map(|id| format!(" conversation={id:?}"));
            Ok(mask_for_log(&text) + &named.unwrap_or_default())
        };
        match self {
            Self::Text => writeln!(out, "{time} {level:>5} {}", text()?),
            Self::Journal => {
                let priority = match level {
                    Level::ERROR => 3,
                    Level::WARN => 4,
                    Level::INFO => 6,
                    _ => 7,
                };
                // Each line has its own, so that no text can choose its priority.
                text()?.lines().try_for_each(|line| writeln!(out, "<{priority}>{line}"))
            }
            Self::Json => {
                let mut line =
                    Map::from_iter([("time".into(), time.into()), ("level".into(), level.as_str().into())]);
                event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
                    // Strings come quoted, and numbers and booleans as JSON has them.
                    let masked = mask_for_log(&format!("{value:?}"));
                    let typed = serde_json::from_str(&masked).ok().filter(|_| field.name() != "message");
                    line.insert(field.name().into(), typed.unwrap_or(masked.into()));
                });
                line.extend(conversation.map(|id| ("conversation".into(), id.into())));
                writeln!(out, "{}", Value::from(line))
            }
        }
    }
}
