//! Splits `skill.md` into frontmatter, paragraphs and blocks.

use crate::Location;
use crate::load::report::Report;
use crate::load::yaml::Document;
use crate::memory::is_name;
use indexmap::IndexMap;
use std::path::Path;

const CODE: &str = "skill.failed_to_load";

pub struct Markdown<'a> {
    pub frontmatter: Document<'a>,
    pub paragraphs: Vec<RawParagraph>,
    pub blocks: IndexMap<String, RawBlock<'a>>,
}

pub struct RawParagraph {
    pub text: String,
    pub at: Location,
}

pub struct RawBlock<'a> {
    pub body: Document<'a>,
    /// Of its opening fence.
    pub at: Location,
}

/// `None`, with a report, if its parts cannot be told apart.
pub fn split<'a>(text: &str, file: &Path, report: &'a Report) -> Option<Markdown<'a>> {
    let lines: Vec<&str> = text.lines().collect();
    let at = |index: usize| Location { line: index + 1, ..Location::start_of(file) };
    let yaml = |start: usize, end: usize| {
        Document::parse(Some(&(lines[start..end].join("\n") + "\n")), file, start + 1, CODE, report)
    };
    let find =
        |start: usize, wanted: fn(&str) -> bool| (start..lines.len()).find(|&index| wanted(lines[index]));

    let delimiter = "skill.markdown.invalid_frontmatter_delimiter";
    let opening = find(0, |line| !line.is_empty()).unwrap_or(0);
    if lines.get(opening).map(|line| line.trim_start()) != Some("---") {
        let fix = "start with a `---` line, then `name:` and `description:`, then another `---` line";
        report.error(delimiter, &at(opening), "the file does not start with frontmatter", fix);
        return None;
    }
    let Some(closing) = find(opening + 1, |line| line == "---") else {
        report.error(delimiter, &at(opening), "the frontmatter is never closed", "end it with a `---` line");
        return None;
    };

    let mut markdown =
        Markdown { frontmatter: yaml(opening + 1, closing), paragraphs: Vec::new(), blocks: IndexMap::new() };
    let mut blocks_are_named = true;
    let mut next = closing + 1;
    while let Some(start) = find(next, |line| !line.is_empty()) {
        let Some(attributes) = block_attributes(lines[start]) else {
            if is_fence(lines[start]) {
                let fix = "a block opens with `:::ordered_block id=<name>` and closes with `:::`";
                report.warning("prose.stray_fence", &at(start), "this fence is read as prose", fix);
            }
            next = find(start + 1, |line| line.is_empty() || is_fence(line)).unwrap_or(lines.len());
            markdown.paragraphs.push(RawParagraph { text: lines[start..next].join("\n"), at: at(start) });
            continue;
        };
        let Some(end) = find(start + 1, is_fence).filter(|&end| lines[end].trim_start() == ":::") else {
            report.error(
                "block.unclosed",
                &at(start),
                "this block is never closed",
                "end it with a `:::` line",
            );
            return None;
        };
        next = end + 1;
        match block_id(attributes) {
            None => {
                let fix = "write `:::ordered_block id=<name>`, and nothing else, on this line";
                report.error("block.missing_id", &at(start), "a block needs an id on its fence", fix);
                blocks_are_named = false;
            }
            Some(id) if markdown.blocks.contains_key(id) => {
                let message = format!("this skill already has a block `{id}`");
                report.error("block.duplicate_id", &at(start), message, "rename one of the two");
            }
            Some(id) => {
                markdown.blocks.insert(id.into(), RawBlock { body: yaml(start + 1, end), at: at(start) });
            }
        }
    }
    if blocks_are_named && markdown.paragraphs.is_empty() && markdown.blocks.is_empty() {
        let fix = "add instructions, an ordered block or both below the frontmatter";
        report.error("skill.empty_body", &at(closing), "the skill has no body", fix);
    }
    blocks_are_named.then_some(markdown)
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with(":::")
}

fn block_attributes(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix(":::")?.trim_start().strip_prefix("ordered_block")
}

fn block_id(attributes: &str) -> Option<&str> {
    let value = attributes.trim().strip_prefix("id")?.trim_start().strip_prefix('=')?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|id| is_name(id))
}
