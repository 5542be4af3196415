//! Verdicts for people and for CI.

use super::Verdict;
use maestro_config::Case;
use maestro_core::event::{Event, Record};
use quick_xml::escape::escape;

/// The conversation, with what the engine did between the messages.
pub fn transcript(log: &[Record]) -> String {
    let line = |record: &Record| {
        Some(match &record.event {
            Event::User { text } => format!("user: {text}"),
            Event::Bot { message, .. } => {
                format!(
                    "bot: {}{}",
                    message.text,
                    message.response.as_ref().map(|name| format!(" ({name})")).unwrap_or_default()
                )
            }
            Event::SkillStarted { skill, .. } => format!("  started {skill}"),
            Event::SkillEnded { skill, cancelled } => {
                format!("  {} {skill}", if *cancelled { "cancelled" } else { "completed" })
            }
            Event::MemorySet { key, value } => format!("  set {key} = {value}"),
            Event::ToolStarted { call, .. } => format!("  ran {}({})", call.name, call.arguments),
            Event::ToolFinished { outcome, .. } => format!("  got {}", outcome.as_result()),
            Event::CallAnswered { call, result } => {
                format!("  refused {}: {}", call.name, result.get("error")?)
            }
            _ => return None,
        })
    };
    log.iter().filter_map(line).map(|line| line + "\n").collect()
}

pub fn headline(case: &Case, verdict: &Verdict) -> String {
    let word = if verdict.failures.is_empty() { "pass" } else { "FAIL" };
    format!("{word}  {}  ({}:{})", case.name, case.at.file.display(), case.at.line)
}

pub fn details(verdict: &Verdict) -> String {
    let lines = verdict.failures.iter().map(String::as_str).chain(verdict.transcript.lines());
    lines.map(|line| format!("      {line}\n")).collect()
}

pub fn junit(results: &[(&Case, Verdict)]) -> String {
    // XML 1.0 has no way to write most control characters.
    let text = |text: &str| escape(text.replace(|c: char| c.is_control() && c != '\n', " ")).into_owned();
    let case = |(case, verdict): &(&Case, Verdict)| {
        let failure = verdict.failures.first().map(|first| {
            format!(r#"<failure message="{}">{}</failure>"#, text(first), text(&details(verdict)))
        });
        let (name, file, seconds) =
            (text(&case.name), text(&case.at.file.to_string_lossy()), verdict.took.as_secs_f64());
        format!(
            "<testcase name=\"{name}\" classname=\"{file}\" time=\"{seconds:.3}\">{}</testcase>\n",
            failure.unwrap_or_default()
        )
    };
    let (tests, failures) =
        (results.len(), results.iter().filter(|(_, verdict)| !verdict.failures.is_empty()).count());
    let cases: String = results.iter().map(case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
         <testsuite name=\"maestro\" tests=\"{tests}\" failures=\"{failures}\">\n{cases}</testsuite>\n</testsuites>\n"
    )
}
