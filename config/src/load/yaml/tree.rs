//! YAML text to a tree that knows its positions and keeps every scalar as it was spelled.

use indexmap::IndexMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Tag};
use std::collections::HashMap;
use std::rc::Rc;

const MAX_DEPTH: usize = 64;
/// These two count what aliases expand to.
const MAX_VALUES: usize = 200_000;
const MAX_TEXT_MIB: usize = 8;

pub struct Node {
    pub at: Marker,
    pub kind: Kind,
    size: Size,
}

pub enum Kind {
    Scalar(String, ScalarStyle),
    List(Vec<Rc<Node>>),
    /// Each value with the position of its key.
    Map(IndexMap<String, (Marker, Rc<Node>)>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(text, ScalarStyle::Plain)
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }
}

#[derive(Clone, Copy)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

pub struct Problem {
    pub code: &'static str,
    pub at: Marker,
    pub message: String,
    pub fix: &'static str,
}

/// The tree, unless a problem stopped the parse, and every problem found.
pub fn parse(text: &str) -> (Option<Rc<Node>>, Vec<Problem>) {
    let events = Parser::new_from_str(text);
    let mut builder =
        Builder { lines: text.lines().collect(), events, anchors: HashMap::new(), problems: Vec::new() };
    let root = builder.document().map_err(|problem| builder.problems.push(problem)).ok();
    (root, builder.problems)
}

struct Builder<'a> {
    lines: Vec<&'a str>,
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    problems: Vec<Problem>,
}

impl Builder<'_> {
    fn document(&mut self) -> Result<Rc<Node>, Problem> {
        let root = self.node(0)?.unwrap_or_else(|| scalar(Marker::new(0, 1, 0), "", ScalarStyle::Plain));
        while let Some(extra) = self.node(0)? {
            if !extra.is_null() {
                return Err(invalid(
                    extra.at,
                    "a second YAML document starts here",
                    "remove the `---` above it",
                ));
            }
        }
        Ok(root)
    }

    /// `None` at the end of the enclosing list, map or file.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, Problem> {
        loop {
            let Some(next) = self.events.next_event() else { return Ok(None) };
            let (event, span) = next.map_err(|error| syntax_problem(&self.lines, &error))?;
            let at = span.start;
            if depth > MAX_DEPTH {
                return Err(too_deep(at));
            }
            let (node, anchor) = match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let style =
                        if is_text_tag(tag.as_deref(), at)? { ScalarStyle::DoubleQuoted } else { style };
                    let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
                        && !text.trim().is_empty();
                    (scalar(if is_block { self.first_text_below(at) } else { at }, &text, style), anchor)
                }
                Event::SequenceStart(anchor, _) => {
                    let (items, size) = self.children(at, depth)?;
                    (Rc::new(Node { at, kind: Kind::List(items), size }), anchor)
                }
                Event::MappingStart(anchor, _) => {
                    let (items, size) = self.children(at, depth)?;
                    (Rc::new(Node { at, kind: self.pair_up(&items)?, size }), anchor)
                }
                Event::Alias(anchor) => {
                    let circular =
                        || invalid(at, "this alias is inside its own anchor", "write the value out");
                    return self.anchors.get(&anchor).cloned().map(Some).ok_or_else(circular);
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
                _ => continue,
            };
            if anchor != 0 {
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
    }

    /// Where the text of a block scalar starts, given its `|` or `>`.
    fn first_text_below(&self, header: Marker) -> Marker {
        let first = (header.line()..self.lines.len()).find(|&index| !self.lines[index].is_empty());
        first
            .map_or(header, |index| Marker::new(0, index + 1, indentation(self.lines[index]).chars().count()))
    }

    fn children(&mut self, at: Marker, depth: usize) -> Result<(Vec<Rc<Node>>, Size), Problem> {
        let mut children = Vec::new();
        let mut size = Size { values: 1, bytes: 0, depth: 1 };
        while let Some(child) = self.node(depth + 1)? {
            size.values += child.size.values;
            size.bytes += child.size.bytes;
            size.depth = size.depth.max(child.size.depth + 1);
            if size.depth > MAX_DEPTH {
                return Err(too_deep(child.at));
            }
            if size.values > MAX_VALUES || size.bytes > MAX_TEXT_MIB << 20 {
                let message = format!(
                    "with its aliases expanded, this passes the limit of {MAX_VALUES} values or {MAX_TEXT_MIB} MiB"
                );
                return Err(Problem {
                    code: "yaml.too_large",
                    at,
                    message,
                    fix: "use fewer values or aliases",
                });
            }
            children.push(child);
        }
        Ok((children, size))
    }

    fn pair_up(&mut self, items: &[Rc<Node>]) -> Result<Kind, Problem> {
        let mut map = IndexMap::new();
        let mut merged = Vec::new();
        for [key, value] in items.as_chunks().0 {
            match (&key.kind, &value.kind) {
                (Kind::Scalar(name, ScalarStyle::Plain), Kind::List(maps)) if name == "<<" => {
                    merged.extend(maps)
                }
                (Kind::Scalar(name, ScalarStyle::Plain), _) if name == "<<" => merged.push(value),
                (Kind::Scalar(name, _), _) if map.contains_key(name) => self.problems.push(Problem {
                    code: "yaml.duplicate_key",
                    at: key.at,
                    message: format!("`{}` is given twice", super::shown_key(name)),
                    fix: "keep one of the two, or join them",
                }),
                (Kind::Scalar(name, _), _) => drop(map.insert(name.clone(), (key.at, value.clone()))),
                _ => return Err(invalid(key.at, "a key must be text", QUOTE_BRACES)),
            }
        }
        for source in merged {
            let Kind::Map(inherited) = &source.kind else {
                return Err(invalid(source.at, "`<<` merges only maps", "give it the alias of a map"));
            };
            for (name, value) in inherited {
                map.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(Kind::Map(map))
    }
}

pub const NO_BREAK_SPACE: char = '\u{a0}';
pub const RETYPE_SPACES: &str = "retype the no-break spaces here, which come from pasting, as plain ones";
const QUOTE_BRACES: &str =
    "put quotes around a value that starts with `{`, or that holds `${VAR}` inside `{ }`";

fn scalar(at: Marker, text: &str, style: ScalarStyle) -> Rc<Node> {
    let size = Size { values: 1, bytes: text.len(), depth: 0 };
    Rc::new(Node { at, kind: Kind::Scalar(text.into(), style), size })
}

fn is_text_tag(tag: Option<&Tag>, at: Marker) -> Result<bool, Problem> {
    match tag {
        None => Ok(false),
        Some(tag) if tag.is_yaml_core_schema() => Ok(tag.suffix == "str"),
        Some(_) => {
            Err(invalid(at, "`!` starts a YAML tag", "put quotes around the value; a condition says `not`"))
        }
    }
}

fn invalid(at: Marker, message: &str, fix: &'static str) -> Problem {
    Problem { code: "yaml.syntax", at, message: message.into(), fix }
}

fn too_deep(at: Marker) -> Problem {
    let message = format!("values nest deeper than the limit of {MAX_DEPTH} levels");
    Problem { code: "yaml.too_deep", at, message, fix: "flatten them" }
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn syntax_problem(lines: &[&str], error: &ScanError) -> Problem {
    let at = *error.marker();
    if error.info().contains("recursion limit") {
        return too_deep(at);
    }
    // The parser often notices a fault on the line after it.
    let [above, line] =
        [2, 1].map(|back| lines.get(at.line().wrapping_sub(back)).copied().unwrap_or_default());
    let fix = if line.contains(NO_BREAK_SPACE) || above.contains(NO_BREAK_SPACE) {
        RETYPE_SPACES
    } else if indentation(line).contains('\t') {
        "indent with spaces, not tabs"
    } else if line.contains(|character: char| character.is_control() && character != '\t') {
        "remove the control character, which may have been pasted from a terminal"
    } else if line.starts_with("```") {
        "remove the Markdown code fence"
    } else if line.contains("${") || line.contains(": {") {
        QUOTE_BRACES
    } else {
        "check the indentation, and put quotes around text that holds `: ` or starts with a symbol"
    };
    invalid(at, &format!("invalid YAML: {}", error.info()), fix)
}
