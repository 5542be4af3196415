//! Ordered blocks and their steps.

use super::markdown::RawBlock;
use super::{Context, prose};
use crate::load::memory::read_value;
use crate::load::yaml::{Field, Fields};
use crate::{Block, Branch, Dtmf, MemoryKey, Parameter, Step, StepKind, Target, built_in};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

const END: &str = "END";
const KINDS: [&str; 10] = [
    "collect",
    "instructions",
    "action",
    "utter",
    "execute_tool",
    "set_memory",
    "call",
    "link",
    "transfer",
    "noop",
];

pub fn read(id: &str, raw: &RawBlock, context: &Context) -> Block {
    let fields = raw.body.root().fields();
    let (name, description) = (fields.get("name").text(), fields.get("description").text());
    let list = fields.get("steps").required("list the block's steps under `steps:`");
    let items = list.list();
    if list.is_list() && items.is_empty() {
        list.error("the block has no steps", "add a step, or remove the block");
    }
    let ids: IndexSet<&str> = items.iter().filter_map(|item| item.child("id").spelling()).collect();
    let mut steps = IndexMap::new();
    for item in items {
        let fields = item.strict_fields();
        let id_field = fields.get("id");
        let id = id_field.required("give each step an `id`").text();
        let kind = read_kind(item, &fields, id.as_deref() == Some(END), context).unwrap_or(StepKind::Noop);
        let next = fields.get("next");
        if next.is_written() && matches!(kind, StepKind::Link(_) | StepKind::End) {
            next.key_error(
                "nothing follows this step",
                "remove `next`; to come back from a `link`, use `call`",
            );
        }
        let step = Step { kind, next: read_next(next, &ids, context), at: item.at() };
        if let Some(id) = id
            && steps.insert(id.clone(), step).is_some()
        {
            let message = format!("this block already has a step `{id}`");
            id_field.coded("block.duplicate_step").error(message, "rename one of the two");
        }
    }
    Block { id: id.into(), description: description.or(name), steps }
}

/// `None` after an error.
fn read_kind(item: Field, fields: &Fields, is_end: bool, context: &Context) -> Option<StepKind> {
    let description = fields.get("description").text();
    let written: Vec<_> =
        KINDS.map(|key| fields.get(key)).into_iter().filter(|key| key.is_written()).collect();
    let field = match written[..] {
        [] if is_end => return Some(StepKind::End),
        [field] if !is_end => field,
        _ => {
            report_unclear_kind(item, fields, &written);
            return None;
        }
    };
    Some(match field.name {
        "instructions" => StepKind::Instructions {
            text: prose::read_instructions(field, context),
            complete_when: context.scope.condition(fields.get("complete_when")),
        },
        "collect" => read_collect(field, fields, description, context)?,
        "execute_tool" => {
            let parameters = fields.get("parameters").entries().into_iter();
            let parameters =
                parameters.map(|field| (field.name.into(), read_parameter(field, context))).collect();
            StepKind::ExecuteTool { tool: field.filled().text()?, parameters }
        }
        "set_memory" => {
            let writes = field.filled().listed_entries().into_iter();
            StepKind::SetMemory(writes.filter_map(|field| read_write(field, context)).collect())
        }
        "call" => StepKind::Call(read_target(field, context)?),
        "link" => StepKind::Link(read_target(field, context)?),
        "transfer" => StepKind::Transfer(read_destination(field, context)?),
        "noop" => {
            field.parse("`noop: true`", |text| crate::memory::parse_bool(text)?.then_some(StepKind::Noop))?
        }
        _ => match field.spelling() {
            Some("action_listen") => StepKind::Listen,
            Some("action_hangup") => StepKind::Hangup,
            _ => StepKind::Say(context.response(field)?),
        },
    })
}

fn report_unclear_kind(item: Field, fields: &Fields, written: &[Field]) {
    // Which other keys belong here depends on the kind, so they get no report of their own.
    let rest = fields.take_rest();
    match written {
        [] if item.is_unreadable() => {}
        [] => match rest.iter().find(|key| crate::did_you_mean(key.name, KINDS).is_some()) {
            Some(misspelled) => fields.report_unknown(*misspelled),
            None => item.error("this step does nothing", format!("add one of: {}", KINDS.join(", "))),
        },
        [only] => only.key_error("the step `END` only ends the block", "give this step another id"),
        [first, second, ..] => {
            let is_question = (first.name, second.name) == ("collect", "utter");
            let fix =
                if is_question { "name the question with `utterance`" } else { "split it into two steps" };
            second
                .key_error(format!("a step cannot have both {} and {}", first.label(), second.label()), fix);
        }
    }
}

fn read_destination(field: Field, context: &Context) -> Option<String> {
    let name = field.filled().text()?;
    if let Some(known) = context.transfers.filter(|known| !known.contains(&name.as_str())) {
        let fix = field.report().suggest(
            &name,
            known.iter().copied(),
            "add it under `transfers` in integrations.yml",
        );
        field.error(format!("there is no destination `{name}`"), fix);
    }
    Some(name)
}

fn read_collect(
    field: Field,
    fields: &Fields,
    description: Option<String>,
    context: &Context,
) -> Option<StepKind> {
    let utterance = context.response(fields.get("utterance"));
    let ask_before_filling = fields.get("ask_before_filling").bool().unwrap_or(false);
    let dtmf = read_dtmf(fields.get("dtmf"));
    let key = context.scope.writable(&field.filled().text()?, &field.at())?;
    let utterance = utterance.or_else(|| {
        let usual = format!("utter_ask_{}", key.entry());
        (context.responses.contains(&usual) || context.responses.is_incomplete()).then(|| {
            context.responses.check_use(&usual, &field.at(), context.scope);
            usual
        })
    });
    Some(StepKind::Collect { key, utterance, description, ask_before_filling, dtmf })
}

fn read_dtmf(field: Field) -> Option<Dtmf> {
    let fields = field.strict_fields();
    let (length, finish) = (fields.get("length"), fields.get("finish_on_key"));
    if field.is_map() && !length.is_set() && !finish.is_written() {
        field.key_error("nothing ends the keyed answer", "add `length: <digits>` or `finish_on_key: \"#\"`");
    }
    // Unquoted, `#` starts a comment and leaves the key empty.
    let finish =
        if finish.is_written() { finish.required("put quotes around the key: \"#\"") } else { finish };
    let keypad =
        |text: &str| text.parse().ok().filter(|key: &char| key.is_ascii_digit() || "#*".contains(*key));
    let dtmf = Dtmf {
        length: length.count(1..=64),
        finish_on_key: finish.parse("one key of the keypad, in quotes, such as \"#\"", keypad),
        allow_audio_input: fields.get("allow_audio_input").bool().unwrap_or(true),
    };
    (dtmf.length.is_some() || dtmf.finish_on_key.is_some()).then_some(dtmf)
}

fn read_parameter(field: Field, context: &Context) -> Parameter {
    if let Some(key) = entry_meant_by(field, context) {
        let message = format!("{} would get this text itself, not the value of `{key}`", field.label());
        field.error(message, format!("write `session.{key}`"));
    }
    match memory_reference(field).and_then(|name| context.scope.readable(name, &field.at())) {
        Some(key) => Parameter::Memory(key),
        None => Parameter::Literal(field.json()),
    }
}

/// The entry that a literal was surely meant to name: `{entry}`, `skill.entry`, or `entry: entry`.
fn entry_meant_by<'a>(field: Field, context: &'a Context) -> Option<&'a MemoryKey> {
    let text = field.spelling().filter(|_| memory_reference(field).is_none())?.trim();
    let name = text.trim_start_matches(['$', '{', ' ']).trim_end_matches(['}', ' ']);
    context.scope.find(name).filter(|_| text.ends_with('}') || name.contains('.') || name == field.name)
}

fn read_write(field: Field, context: &Context) -> Option<(MemoryKey, Value)> {
    let key = context.scope.writable(field.name, &field.key_at())?;
    if memory_reference(field).is_some() {
        field.error("`set_memory` writes literals, and cannot copy an entry", "copy it in a tool");
        return None;
    }
    let value = read_value(field, context.scope.entry(&key))?;
    Some((key, value))
}

/// The scalar, if it is meant as a reference, well formed or not.
fn memory_reference(field: Field<'_>) -> Option<&str> {
    let text = field.spelling()?.trim().trim_start_matches('@');
    let is_reference = (text.starts_with("session.") || text.starts_with("memory.")) && !text.contains(' ');
    is_reference.then_some(text)
}

/// A block of this skill, else a skill, else `<skill>__<block>`.
fn read_target(field: Field, context: &Context) -> Option<Target> {
    let name = field.filled().text()?;
    let skills = &context.scope.names.skills;
    let block_of = |skill: &str, block: &str| {
        let skill = built_in::canonical(skill);
        let exists = skills.get(skill)?.as_ref().is_none_or(|blocks| blocks.iter().any(|id| id == block));
        exists.then(|| Target { skill: skill.into(), block: Some(block.into()) })
    };
    let whole_skill = || {
        let (skill, _) = skills.get_key_value(built_in::canonical(&name))?;
        Some(Target { skill: skill.clone(), block: None })
    };
    let compiled =
        || name.match_indices("__").find_map(|(index, _)| block_of(&name[..index], &name[index + 2..]));
    block_of(context.id, &name).or_else(whole_skill).or_else(compiled).or_else(|| {
        let candidates = skills[context.id].iter().flatten().chain(skills.keys()).map(String::as_str);
        let otherwise = "name a block of this skill, a skill, or `<skill>__<block>`";
        let fix = field.report().suggest(&name, candidates, otherwise);
        field.coded("block.unknown_target").error(format!("there is no block or skill `{name}`"), fix);
        None
    })
}

fn read_next(next: Field, ids: &IndexSet<&str>, context: &Context) -> Vec<Branch> {
    if !next.is_list() {
        return Vec::from_iter(read_jump(next.filled(), ids).map(|then| Branch { condition: None, then }));
    }
    let mut branches = Vec::new();
    let mut closed = false;
    for item in next.list() {
        if closed {
            let message = "this branch is never taken, since one above it has no condition";
            item.warn("block.unreachable_branch", message, "move the `else` to the end");
        }
        let fields = item.strict_fields();
        let (condition, then, otherwise) = (fields.get("if"), fields.get("then"), fields.get("else"));
        if otherwise.is_written() && (condition.is_written() || then.is_written()) {
            otherwise.key_error("`else` is a branch of its own", "start it with a dash: `- else: <step>`");
            continue;
        }
        closed |= item.is_map() && !condition.is_written();
        let target = if otherwise.is_written() { otherwise } else { then };
        let condition = context.scope.condition(condition);
        if let Some(then) = read_jump(target.required("name the step to go to, or END"), ids) {
            branches.push(Branch { condition, then });
        }
    }
    branches
}

/// `Some(None)` is `END`.
fn read_jump(field: Field, ids: &IndexSet<&str>) -> Option<Option<String>> {
    let id = field.text()?;
    if id == END {
        return Some(None);
    }
    if !ids.contains(id.as_str()) {
        let fix = field.report().suggest(
            &id,
            ids.iter().copied().chain([END]),
            "name a step of this block, or END",
        );
        field.coded("block.unknown_step").error(format!("this block has no step `{id}`"), fix);
        return None;
    }
    Some(Some(id))
}
