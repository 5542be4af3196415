//! Responses and prose, filled in from memory.

use super::Orchestrator;
use super::speech::Draft;
use crate::Button;
use crate::event::Purpose;
use crate::state::MASK;
use maestro_config::{
    ButtonSpec, EntryType, MemoryKey, PROJECT_NAMESPACE, Prose, ProsePart, Template, TemplatePart, Variant,
};
use serde_json::Value;
use std::borrow::Cow;

/// Of one memory value in the prompt.
const MAX_SHOWN_BYTES: usize = 4000;

impl Orchestrator {
    pub(super) fn variant(&self, response: &str) -> Option<&Variant> {
        let variants = self.project.responses.get(response)?.variants_in(self.reader());
        variants.iter().find(|variant| self.allows(&variant.condition))
    }

    /// `None` if the text comes out blank. `locals` fill bare placeholders that name no entry.
    pub(super) fn draft(&self, response: &str, purpose: Purpose, locals: &[(&str, &str)]) -> Option<Draft> {
        let variant = self.variant(response)?;
        let text = self.fill(&variant.text, locals);
        // A reworded confirmation question might no longer say what will run.
        let confirms =
            purpose == Purpose::Question && self.top().is_some_and(|frame| frame.confirmation.is_some());
        let rephrase = variant.rephrase && !confirms && self.is_generative();
        (!text.trim().is_empty()).then(|| Draft {
            buttons: variant.buttons.iter().flat_map(|spec| self.buttons(spec)).collect(),
            response: Some(response.into()),
            interruptible: variant.interruptible,
            fixed: !rephrase && self.quoted(&variant.text).is_empty(),
            rephrase,
            ..Draft::new(text, purpose)
        })
    }

    pub(super) fn quoted(&self, Template(parts): &Template) -> Vec<MemoryKey> {
        parts.iter().filter_map(|part| self.entry_of(part)).cloned().collect()
    }

    fn entry_of<'a>(&'a self, part: &'a TemplatePart) -> Option<&'a MemoryKey> {
        match part {
            TemplatePart::Text(_) => None,
            TemplatePart::Entry(key) => Some(key),
            TemplatePart::Bare(name) => Some(self.project.resolve_entry(self.reader(), name)?.0),
        }
    }

    /// The skill whose view of memory applies.
    fn reader(&self) -> &str {
        self.top().map_or(PROJECT_NAMESPACE, |frame| &frame.skill)
    }

    pub(super) fn readable(&self, key: &MemoryKey) -> Option<&Value> {
        self.value(key).filter(|_| self.project.can_read(self.reader(), key))
    }

    fn fill(&self, Template(parts): &Template, locals: &[(&str, &str)]) -> String {
        let fill = |part| match (part, self.entry_of(part)) {
            (_, Some(key)) => self.readable(key).map_or(Cow::Borrowed(""), |value| self.quote(key, value)),
            (TemplatePart::Bare(name), None) => {
                let local = locals.iter().find(|(local, _)| local == name);
                local.map_or_else(|| format!("{{{name}}}").into(), |(_, text)| (*text).to_owned().into())
            }
            (TemplatePart::Text(text), None) => text.into(),
            (TemplatePart::Entry(_), None) => "".into(),
        };
        parts.iter().map(fill).collect()
    }

    fn quote<'a>(&self, key: &MemoryKey, value: &'a Value) -> Cow<'a, str> {
        match value {
            Value::Array(items) if self.project.memory[key].kind == EntryType::List => {
                items.iter().map(plain).collect::<Vec<_>>().join(", ").into()
            }
            other => plain(other),
        }
    }

    fn buttons(&self, spec: &ButtonSpec) -> Vec<Button> {
        match spec {
            ButtonSpec::Fixed { title, payload } => {
                vec![Button { title: self.fill(title, &[]), payload: self.fill(payload, &[]) }]
            }
            ButtonSpec::FromTool(tool) => {
                let result =
                    self.state.results.get(tool).map(|result| result.get("buttons").unwrap_or(result));
                let button = |item: &Value| {
                    let title = plain(item.get("title").unwrap_or(item)).into_owned();
                    Button {
                        payload: item.get("payload").map_or_else(|| title.clone(), |p| plain(p).into()),
                        title,
                    }
                };
                result.and_then(Value::as_array).into_iter().flatten().map(button).collect()
            }
        }
    }

    /// An entry's value as the model may see it.
    pub(super) fn shown(&self, key: &MemoryKey) -> Option<Cow<'_, str>> {
        let value = self.readable(key)?;
        if self.project.memory[key].pii {
            return Some(MASK.into());
        }
        // As JSON, so that a value with line breaks cannot pose as part of the prompt.
        let text = value.to_string();
        if text.len() <= MAX_SHOWN_BYTES {
            return Some(text.into());
        }
        tracing::warn!(%key, bytes = text.len(), limit = MAX_SHOWN_BYTES, "a memory value is cut short in the prompt");
        Some(
            format!(
                "{} [cut here; {} bytes in all]",
                &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)],
                text.len()
            )
            .into(),
        )
    }

    pub(super) fn prose(&self, Prose(parts): &Prose) -> String {
        let render = |part: &ProsePart| match part {
            ProsePart::Text(text) => text.clone(),
            ProsePart::Memory(key) => match self.shown(key) {
                Some(shown) => {
                    shown.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(&shown).into()
                }
                None => format!("@memory.{key}"),
            },
            ProsePart::Block(block) => format!("activate({}__{block})", self.reader()),
            ProsePart::Skill(skill) => format!("activate({skill})"),
        };
        parts.iter().map(render).collect()
    }
}

/// A value as it reads in a sentence: text without quotes, and 50 rather than 50.0.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string().into(),
        other => other.to_string().into(),
    }
}
