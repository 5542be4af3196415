//! The project's folder: its files as clean text, and its listings.

use super::report::Report;
use super::yaml::{Document, NO_BREAK_SPACE};
use crate::{Location, Reference};
use regex::Regex;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use unicode_normalization::UnicodeNormalization;

const MAX_FILE_MIB: u64 = 2;
const MAX_REFERENCE_MIB: u64 = 16;

/// The start of a line in which spaces are syntax: its indentation, its list and heading marks, and its key.
static LAYOUT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[\s#-]*(?:[\w.-]+(?::|\s+=)\s+)?").expect("the pattern is valid"));

/// Paths go in and come out relative to `root`.
pub struct Files<'a> {
    pub root: &'a Path,
    pub report: &'a Report,
}

impl<'a> Files<'a> {
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub fn is_folder(&self, path: impl AsRef<Path>) -> bool {
        self.root.join(path).is_dir()
    }

    /// `None`, with a report, if the file cannot be read.
    pub fn text(&self, path: &Path) -> Option<String> {
        self.text_within(path, MAX_FILE_MIB)
    }

    /// A file that is absent reads as an empty one.
    pub fn optional_yaml(&self, path: &Path, code: &'static str) -> Document<'a> {
        if self.has(path) || self.has(path.with_extension("yaml")) {
            return self.yaml(path, code);
        }
        Document::parse(Some(""), path, 1, code, self.report)
    }

    pub fn yaml(&self, path: &Path, code: &'static str) -> Document<'a> {
        let misnamed = path.with_extension("yaml");
        let text = if !self.has(path) && self.has(&misnamed) {
            let (message, fix) =
                ("only the `.yml` spelling is read", format!("rename it to {}", path.display()));
            self.report.error("file.misnamed", &Location::start_of(misnamed), message, fix);
            None
        } else {
            self.text(path)
        };
        Document::parse(text.as_deref(), path, 1, code, self.report)
    }

    /// What a folder holds, sorted, without hidden names. An absent folder is empty.
    pub fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let names = fs::read_dir(self.root.join(folder))
            .and_then(|items| items.map(|item| Ok(item?.file_name())).collect::<io::Result<Vec<_>>>());
        let mut names = names.unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                self.unreadable(folder, &error);
            }
            Vec::new()
        });
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        names.into_iter().map(|name| folder.join(name)).collect()
    }

    pub fn python_modules(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths = self.list(folder);
        paths.retain(|path| has_extension(path, "py") && !path.ends_with("__init__.py"));
        paths
    }

    /// Every file at any depth under `folders`, sorted.
    pub fn walk(&self, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut found = Vec::new();
        // Links may form a cycle.
        let mut visited = HashSet::new();
        while let Some(folder) = folders.pop() {
            let paths = self.list(&folder);
            if !paths.is_empty() && visited.insert(self.root.join(&folder).canonicalize().ok()) {
                for path in paths {
                    if self.is_folder(&path) { folders.push(path) } else { found.push(path) }
                }
            }
        }
        found.sort();
        found
    }

    /// Every Markdown file that is not blank, at any depth under `folders`.
    pub fn references(&self, folders: Vec<PathBuf>) -> Vec<Reference> {
        let mut references = Vec::new();
        for path in self.walk(folders) {
            if has_extension(&path, "md") {
                let text = self.text_within(&path, MAX_REFERENCE_MIB).unwrap_or_default();
                if !text.trim().is_empty() {
                    references.push(Reference { path, text: text.trim().into() });
                }
            } else {
                let (message, fix) = ("only Markdown files are searched", "convert it to a `.md` file");
                self.report.warning("file.not_read", &Location::start_of(path), message, fix);
            }
        }
        references
    }

    fn text_within(&self, path: &Path, mebibytes: u64) -> Option<String> {
        let limit = mebibytes << 20;
        let bytes = read_at_most(&self.root.join(path), limit + 1);
        let bytes = bytes.inspect_err(|error| self.unreadable(path, error)).ok()?;
        if bytes.len() as u64 > limit {
            let message = format!("the file is larger than the limit of {mebibytes} MiB");
            self.report.error("file.too_large", &Location::start_of(path), message, "split it or shorten it");
            return None;
        }
        // A NUL is valid UTF-8, but only UTF-16 and binary files have them.
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = text.split_once('\0').map_or(text, |(before, _)| before);
        if text.len() < bytes.len() {
            let at = Location { line: text.matches('\n').count() + 1, ..Location::start_of(path) };
            self.report.error("file.not_utf8", &at, "the file is not UTF-8 text", "save it as UTF-8");
            return None;
        }
        let text = clean(text);
        // "é" has two spellings, and users type the composed one. A credential has to keep its bytes.
        Some(if holds_wording(path) { text.nfc().collect() } else { text })
    }

    fn unreadable(&self, path: &Path, error: &io::Error) {
        let at = Location::start_of(path);
        if error.kind() == io::ErrorKind::NotFound {
            self.report.error("file.missing", &at, format!("{} does not exist", path.display()), "create it");
        } else {
            let message = format!("cannot read {}: {error}", path.display());
            self.report.error("file.unreadable", &at, message, "check what it is and who may read it");
        }
    }
}

fn holds_wording(path: &Path) -> bool {
    has_extension(path, "md")
        || ["agent.yml", "memory.yml", "responses.yml"].iter().any(|name| path.ends_with(name))
        || ["tests", "eval/scenarios"].iter().any(|folder| path.starts_with(folder))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

/// The start of a file, with the lines that the loader saw, for quoting in a report.
pub(crate) fn peek(path: &Path) -> Option<String> {
    Some(clean(str::from_utf8(&read_at_most(path, MAX_FILE_MIB << 20).ok()?).ok()?))
}

pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Without a byte-order mark, trailing spaces or a layout of no-break spaces, and with every line ended by `\n`.
fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len() + 1);
    for line in text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')) {
        let line = line.trim_end();
        let layout = line.contains(NO_BREAK_SPACE).then(|| LAYOUT.find(line)).flatten();
        let (layout, rest) = line.split_at(layout.map_or(0, |layout| layout.end()));
        cleaned.push_str(&layout.replace(NO_BREAK_SPACE, " "));
        cleaned.push_str(rest);
        cleaned.push('\n');
    }
    cleaned
}
