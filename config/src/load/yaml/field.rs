//! One place in a document, which may be empty, read as the type that the format wants there.

use super::tree::{Kind, Node};
use super::{Document, shown_key};
use crate::env::split_reference;
use crate::load::report::Report;
use crate::memory::parse_bool;
use crate::{Location, Setting};
use saphyr_parser::{Marker, ScalarStyle};
use serde_json::Value;
use std::ops::RangeInclusive;
use std::time::Duration;

/// Far beyond any use, and far short of overflowing a deadline.
const MAX_SECONDS: f64 = 3650.0 * 86_400.0;

/// Each getter gives `None` for an absent or null value, and also, with a report, for one of the wrong type.
/// Reports quote no value, since some are secrets.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Its key, or that of the list that it is in.
    pub name: &'a str,
    document: &'a Document<'a>,
    node: Option<&'a Node>,
    /// Of its key; for an absent field, of the map that lacks it.
    key_at: Marker,
    code: &'static str,
    /// It is absent because of an error above it, so its absence is not worth a report.
    excused: bool,
}

impl Document<'_> {
    pub fn root(&self) -> Field<'_> {
        let (node, key_at) = (self.root.as_deref(), Marker::new(0, 1, 0));
        Field { name: "", document: self, node, key_at, code: self.code, excused: node.is_none() }
    }
}

impl<'a> Field<'a> {
    /// Whether its key is there, even with no value.
    pub fn is_written(self) -> bool {
        self.node.is_some()
    }

    pub fn is_set(self) -> bool {
        self.kind().is_some()
    }

    pub fn is_map(self) -> bool {
        matches!(self.kind(), Some(Kind::Map(_)))
    }

    pub fn is_list(self) -> bool {
        matches!(self.kind(), Some(Kind::List(_)))
    }

    /// Whether a map is wanted here and an error hides what it was meant to hold.
    pub fn is_unreadable(self) -> bool {
        self.excused || (self.is_set() && !self.is_map())
    }

    /// Where a scalar is; for anything else, where its key is.
    pub fn at(self) -> Location {
        match (self.node, self.spelling()) {
            (Some(node), Some(_)) => self.document.locate(node.at),
            _ => self.key_at(),
        }
    }

    pub fn key_at(self) -> Location {
        self.document.locate(self.key_at)
    }

    /// Whether its text has the same lines as the file.
    pub fn is_literal_block(self) -> bool {
        matches!(self.kind(), Some(Kind::Scalar(_, ScalarStyle::Literal)))
    }

    pub fn report(self) -> &'a Report {
        self.document.report
    }

    /// Gives `code` to the errors found here and below.
    pub fn coded(self, code: &'static str) -> Self {
        Self { code, ..self }
    }

    /// The same place, as if nothing were written there.
    pub fn without_value(self) -> Self {
        Self { node: None, ..self }
    }

    pub fn error(self, message: impl Into<String>, fix: impl Into<String>) {
        self.report().error(self.code, &self.at(), message, fix);
    }

    pub fn key_error(self, message: impl Into<String>, fix: impl Into<String>) {
        self.report().error(self.code, &self.key_at(), message, fix);
    }

    pub fn warn(self, code: &'static str, message: impl Into<String>, fix: impl Into<String>) {
        self.report().warning(code, &self.key_at(), message, fix);
    }

    /// Reports a key, if it is there, that belongs to the format but that nothing acts on.
    pub fn unsupported(self) {
        if self.is_written() {
            let message = format!("{} is not supported by this version", self.label());
            self.warn("config.unsupported", message, "remove it; it has no effect");
        }
    }

    /// Reports a key, if it is there, that has no effect in this place.
    pub fn unused(self, reason: &str) {
        if self.is_written() {
            self.warn("config.unused_key", format!("{} has no effect: {reason}", self.label()), "remove it");
        }
    }

    /// This field if it is set, else the one that is another way to write it.
    pub fn or(self, other: Self) -> Self {
        if !self.is_set() {
            return if other.is_written() { other } else { self };
        }
        other.unused(&format!("{} on line {} wins", self.label(), self.key_at().line));
        self
    }

    pub fn required(self, fix: &str) -> Self {
        if self.excused || self.spelling().map_or(self.is_set(), |text| !text.trim().is_empty()) {
            return self;
        }
        let state = if self.is_written() { "empty" } else { "missing" };
        self.key_error(format!("{} is {state}", self.label()), fix);
        Self { node: None, excused: true, ..self }
    }

    /// For a key that may be left out but not left blank, such as a gate or a credential.
    pub fn filled(self) -> Self {
        if self.is_written() { self.required("give it a value, or remove it") } else { self }
    }

    /// A scalar as it is written, with no report if it is something else.
    pub fn spelling(self) -> Option<&'a str> {
        match self.kind()? {
            Kind::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// Trimmed, and with its variables expanded if the document has them.
    pub fn text(self) -> Option<String> {
        self.expand(self.raw_text()?.trim())
    }

    /// Text whose variables are expanded when it is used.
    pub fn setting(self) -> Option<Setting> {
        let raw = self.filled().raw_text()?.trim();
        if raw.match_indices("${").any(|(index, _)| split_reference(&raw[index + 2..]).is_none()) {
            self.error(
                format!("{} has a malformed variable", self.label()),
                "write `${NAME}` or `${NAME:-default}`",
            );
        }
        Some(Setting::new(raw, self.at()))
    }

    pub fn bool(self) -> Option<bool> {
        self.parse("true or false", parse_bool)
    }

    pub fn count(self, range: RangeInclusive<usize>) -> Option<usize> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(&expected, |text| text.replace('_', "").parse().ok().filter(|count| range.contains(count)))
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Option<f64> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.parse(&expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn duration(self) -> Option<Duration> {
        self.parse("a time above zero, such as `30` (seconds) or `500ms`", |text| {
            let (amount, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let unit = if unit.is_empty() { Duration::from_secs(1) } else { time_unit(unit)? };
            let seconds = amount.trim().parse::<f64>().ok()? * unit.as_secs_f64();
            (0.001..=MAX_SECONDS).contains(&seconds).then(|| Duration::from_secs_f64(seconds))
        })
    }

    pub fn parse<T>(self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.kind()?;
        let parsed = match self.spelling() {
            Some(text) => parse(&self.expand(text.trim())?),
            None => None,
        };
        if parsed.is_none() {
            self.error(format!("{} has the wrong kind of value", self.label()), format!("write {expected}"));
        }
        parsed
    }

    /// One of a fixed set of words.
    pub fn choice<T: Copy>(self, choices: &[(&'static str, T)]) -> Option<T> {
        let word = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
        if chosen.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let otherwise = format!("use one of: {}", names.join(", "));
            let message = format!("`{}: {}` is not supported by this version", self.name, shown_key(&word));
            self.error(message, self.report().suggest(&word, names, otherwise));
        }
        chosen.map(|(_, value)| *value)
    }

    /// Any value. Only `true`, `false` and numbers in JSON's spelling stop being text: `yes` and `0123` do not.
    pub fn json(self) -> Value {
        match self.kind() {
            None => Value::Null,
            Some(Kind::List(_)) => self.list().into_iter().map(Self::json).collect(),
            Some(Kind::Map(_)) => {
                self.entries().into_iter().map(|field| (field.name, field.json())).collect()
            }
            Some(Kind::Scalar(text, style)) => match self.expand(text) {
                None => Value::Null,
                Some(text) if *style != ScalarStyle::Plain => text.into(),
                Some(text) if text.eq_ignore_ascii_case("true") => true.into(),
                Some(text) if text.eq_ignore_ascii_case("false") => false.into(),
                Some(text) => text.parse().map_or_else(|_| text.into(), Value::Number),
            },
        }
    }

    pub fn list(self) -> Vec<Self> {
        match self.kind() {
            Some(Kind::List(items)) => {
                items.iter().map(|item| Self { node: Some(item), key_at: item.at, ..self }).collect()
            }
            Some(_) => {
                self.error(
                    format!("{} must be a list", self.label()),
                    "start each item on a new line with `- `",
                );
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    pub fn texts(self) -> Vec<String> {
        self.list().into_iter().filter_map(Self::text).collect()
    }

    /// A map whose keys are the user's own names.
    pub fn entries(self) -> Vec<Self> {
        match self.kind() {
            Some(Kind::Map(map)) => map.keys().map(|name| self.child(name)).collect(),
            Some(_) => {
                let fix = "write `key: value` lines, indented under it, with a space after each colon";
                self.error(format!("{} must be a map", self.label()), fix);
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    /// The entries of a map, or of each map in a list.
    pub fn listed_entries(self) -> Vec<Self> {
        if self.is_list() {
            self.list().into_iter().flat_map(Self::entries).collect()
        } else {
            self.entries()
        }
    }

    /// One value of a map, with no claim on its other keys.
    pub fn child(self, name: &'a str) -> Self {
        if let Some(Kind::Map(map)) = self.kind()
            && let Some((key_at, node)) = map.get(name)
        {
            return Self { name, node: Some(node), key_at: *key_at, ..self };
        }
        Self { name, node: None, excused: self.is_unreadable(), ..self }
    }

    pub fn label(self) -> String {
        if self.name.is_empty() { "the top level".into() } else { format!("`{}`", shown_key(self.name)) }
    }

    fn kind(self) -> Option<&'a Kind> {
        self.node.filter(|node| !node.is_null()).map(|node| &node.kind)
    }

    fn raw_text(self) -> Option<&'a str> {
        if self.is_map() {
            let fix = "put quotes around text that holds `: ` or starts with `{`";
            self.error(format!("{} must be text, not a map", self.label()), fix);
        } else if self.is_list() {
            let fix = "give one value, with quotes around it if it starts with `[` or `- `";
            self.error(format!("{} must be text, not a list", self.label()), fix);
        }
        self.spelling()
    }

    fn expand(self, text: &str) -> Option<String> {
        let Some(env) = self.document.env else { return Some(text.into()) };
        let report = |missing: crate::MissingVariable| {
            let message = format!("{} needs {}, which is not set", self.label(), missing.name);
            self.coded(crate::MISSING_VARIABLE).error(message, missing.fix());
        };
        Setting::new(text, self.at()).resolve(env).map_err(report).ok()
    }
}

pub fn time_unit(word: &str) -> Option<Duration> {
    Some(match word.to_ascii_lowercase().as_str() {
        "ms" => Duration::from_millis(1),
        "s" | "sec" | "second" | "seconds" => Duration::from_secs(1),
        "m" | "min" | "minute" | "minutes" => Duration::from_secs(60),
        "h" | "hour" | "hours" => Duration::from_secs(3_600),
        "d" | "day" | "days" => Duration::from_secs(86_400),
        _ => return None,
    })
}
