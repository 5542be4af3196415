//! Log lines for journald, which adds the time itself and reads the priority from a prefix.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

pub struct Journal;

impl Journal {
    /// The variable is inherited even where the stream is not, so the two are compared.
    pub fn takes_stderr() -> bool {
        let stderr = std::io::stderr().as_fd().try_clone_to_owned().map(std::fs::File::from);
        let ours = stderr.and_then(|file| file.metadata()).map(|it| format!("{}:{}", it.dev(), it.ino()));
        ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours))
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Journal
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        // Each line has its own, so that no text can choose its priority.
        text.lines().try_for_each(|line| writeln!(out, "<{priority}>{line}"))
    }
}
