//! A typed reader of a TOML table that reports what is wrong and carries on.

use crate::load::report::Report;
use crate::{Env, Location, Setting};
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub const INVALID: &str = "catalog.invalid_manifest";

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: &'a Path,
    pub text: &'a str,
    pub env: &'a Env,
    pub report: &'a Report,
}

/// When it is dropped it reports every key that nobody asked for.
pub struct Table<'a> {
    source: Source<'a>,
    entries: &'a DeTable<'a>,
    start: usize,
    known: RefCell<Vec<&'static str>>,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    source: Source<'a>,
    pub key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Source<'a> {
    pub fn parse(self) -> Option<DeTable<'a>> {
        let report = |error: toml::de::Error| {
            let at = self.locate(error.span().map_or(0, |span| span.start));
            let message = format!("this is not valid TOML: {}", error.message());
            let fix = "write each `key = \"value\"` once, on a line of its own, with straight quotes";
            self.report.error(INVALID, &at, message, fix);
        };
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(report).ok()
    }

    pub fn table(self, entries: &'a DeTable<'a>, start: usize) -> Table<'a> {
        Table { source: self, entries, start, known: RefCell::default() }
    }

    fn locate(self, offset: usize) -> Location {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Location { file: self.file.into(), line: before.matches('\n').count() + 1, column }
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &'static str) -> Option<Item<'a>> {
        self.known.borrow_mut().push(key);
        self.entries.get(key).map(|value| Item { source: self.source, key, value })
    }

    pub fn required(&self, key: &'static str, example: &str) -> Option<Item<'a>> {
        self.get(key).or_else(|| {
            let (at, fix) =
                (self.source.locate(self.start), format!("add a line such as `{key} = \"{example}\"`"));
            self.source.report.error(INVALID, &at, format!("`{key}` is missing"), fix);
            None
        })
    }

    pub fn text(&self, key: &'static str) -> Option<String> {
        self.get(key)?.text()
    }

    pub fn list(&self, key: &'static str) -> Vec<Item<'a>> {
        self.get(key).map(Item::list).unwrap_or_default()
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let (known, report) = (self.known.borrow(), self.source.report);
        for key in self.entries.keys().filter(|key| !known.contains(&&**key.get_ref())) {
            let otherwise =
                format!("remove it, or move it to its own table; the keys here are: {}", known.join(", "));
            let fix = report.suggest(key.get_ref(), known.iter().copied(), otherwise);
            let message = format!("unknown key `{}`", key.get_ref().escape_debug());
            // A limit that is misspelled, or written under a secret, would be no limit.
            report.error(INVALID, &self.source.locate(key.span().start), message, fix);
        }
    }
}

impl<'a> Item<'a> {
    pub fn at(self) -> Location {
        self.source.locate(self.value.span().start)
    }

    /// Always `None`.
    pub fn refuse<T>(self, problem: &str, fix: impl Into<String>) -> Option<T> {
        self.source.report.error(INVALID, &self.at(), format!("`{}` {problem}", self.key), fix);
        None
    }

    pub fn text(self) -> Option<String> {
        let text = self.value.get_ref().as_str().map(|text| text.trim().to_owned());
        text.or_else(|| self.refuse("must be text", "put it in double quotes"))
    }

    /// Text with its `${VAR}` references replaced.
    pub fn expanded(self) -> Option<String> {
        let report = |missing: crate::MissingVariable| {
            let message = format!("`{}` needs {}, which is not set", self.key, missing.name);
            self.source.report.error(crate::MISSING_VARIABLE, &self.at(), message, missing.fix());
        };
        Setting::new(self.text()?, self.at()).resolve(self.source.env).map_err(report).ok()
    }

    pub fn bool(self) -> Option<bool> {
        self.value
            .get_ref()
            .as_bool()
            .or_else(|| self.refuse("must be true or false", "write it without quotes"))
    }

    pub fn count(self, range: RangeInclusive<usize>) -> Option<usize> {
        let number = self.value.get_ref().as_integer();
        let count = number.and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
        count.filter(|count| range.contains(count)).or_else(|| {
            let problem = format!("must be a whole number from {} to {}", range.start(), range.end());
            self.refuse(&problem, "write such a number, without quotes")
        })
    }

    /// A lone value is a list of one.
    pub fn list(self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    pub fn table(self) -> Option<Table<'a>> {
        Some(self.source.table(self.entries()?, self.value.span().start))
    }

    /// Of a table whose keys are free.
    pub fn members(self) -> Vec<Self> {
        self.entries()
            .into_iter()
            .flatten()
            .map(|(key, value)| Self { key: key.get_ref(), value, ..self })
            .collect()
    }

    fn entries(self) -> Option<&'a DeTable<'a>> {
        let entries = self.value.get_ref().as_table();
        entries
            .or_else(|| self.refuse("must be a table", "put its keys under a heading such as `[[secrets]]`"))
    }
}
