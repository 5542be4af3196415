//! What is open to the model right now. The prompt shows it, and each call is checked against it.

use super::Orchestrator;
use super::confirmation::question_for;
use super::turn_state::Owed;
use crate::Medium;
use crate::event::Role;
use crate::state::Frame;
use maestro_config::{
    Availability, MemoryKey, Paragraph, Prose, ProsePart, Skill, StepKind, built_in, framework::*,
};

/// What the model is being asked to do, in enough detail to tell whether that has changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Focus {
    /// Each running skill, with its step.
    place: Vec<String>,
    confirming: bool,
    paragraphs: Vec<usize>,
    tools: Vec<String>,
}

impl Focus {
    fn has_news_since(&self, earlier: &Self) -> bool {
        self.place != earlier.place
            || self.confirming && !earlier.confirming
            || self.paragraphs.iter().any(|paragraph| !earlier.paragraphs.contains(paragraph))
            || self.tools.iter().any(|tool| !earlier.tools.contains(tool))
    }
}

/// What an `activate` would do.
pub enum Destination {
    Running,
    Block(String),
    Parked(String),
    Child(String),
    Task(String),
}

impl Orchestrator {
    pub(super) fn focus(&self) -> Focus {
        let Some(frame) = self.top() else { return Focus::default() };
        let mut place = vec![frame.skill.clone()];
        place
            .extend(frame.blocks.iter().flat_map(|position| [position.block.clone(), position.step.clone()]));
        Focus {
            place,
            confirming: frame.confirmation.is_some(),
            paragraphs: self.visible_paragraphs().map(|(at, ..)| at).collect(),
            tools: self.offered_tools().map(|tool| tool.spec.name.clone()).collect(),
        }
    }

    /// Whether the model would see instructions or tools that it has not seen.
    pub(super) fn has_news(&self) -> bool {
        self.turn.seen.as_ref().is_some_and(|seen| self.focus().has_news_since(seen))
    }

    /// Whether an earlier call of the batch has led to another step than the model was shown.
    pub(super) fn has_moved(&self) -> bool {
        self.turn.seen.as_ref().is_some_and(|seen| seen.place != self.focus().place)
    }

    /// All has been said, for as long as nothing new comes up.
    pub(super) fn settle(&mut self) {
        self.turn.settled = Some(self.focus());
    }

    /// Whether it is for the model to move the top skill on.
    pub(super) fn needs_words(&self) -> bool {
        let (Some(frame), Some(skill)) = (self.top(), self.active_skill(&self.project)) else { return false };
        let is_scripted = match (&frame.confirmation, self.step_kind(&self.project)) {
            (Some(pending), _) => question_for(skill, &pending.call.name).is_some(),
            (None, Some(StepKind::Collect { utterance, .. })) => utterance.is_some(),
            _ => false,
        };
        !is_scripted && self.turn.settled.as_ref().is_none_or(|settled| self.focus().has_news_since(settled))
    }

    /// Whether the top skill is in its prose and its `complete_when` holds.
    pub(super) fn is_complete(&self) -> bool {
        let done = self.active_skill(&self.project).and_then(|skill| skill.complete_when.as_ref());
        self.top().is_some_and(|frame| frame.blocks.is_empty()) && done.is_some_and(|done| self.holds(done))
    }

    /// The prose that the model may see: each paragraph with its place, and whether its condition is undecided.
    pub(super) fn visible_paragraphs(&self) -> impl Iterator<Item = (usize, &Paragraph, bool)> {
        let in_prose = self.top().is_some_and(|frame| frame.has_prose && frame.blocks.is_empty());
        self.active_skill(&self.project).filter(|_| in_prose).into_iter().flat_map(move |skill| {
            skill.prose.iter().enumerate().filter_map(move |(at, paragraph)| {
                let Some(condition) = &paragraph.condition else { return Some((at, paragraph, false)) };
                let settable = |key: &MemoryKey| skill.settable.contains(key);
                match condition.decide(&self.state.values.view(&self.project), &settable) {
                    Ok(Some(false)) | Err(_) => None,
                    Ok(decided) => Some((at, paragraph, decided.is_none())),
                }
            })
        })
    }

    /// The visible prose, or the current step's instructions.
    fn instructions(&self) -> impl Iterator<Item = &ProsePart> {
        let of_step = match self.step_kind(&self.project) {
            Some(StepKind::Instructions { text, .. }) => Some(text),
            _ => None,
        };
        let texts = self.visible_paragraphs().map(|(_, paragraph, _)| &paragraph.text).chain(of_step);
        texts.flat_map(|Prose(parts)| parts)
    }

    /// Whether a sentence follows the last one that names `tool`, so that the model may have more to do.
    pub(super) fn instructions_go_on_after(&self, tool: &str) -> bool {
        let pieces = self
            .instructions()
            .map(|part| if let ProsePart::Text(text) = part { text.as_str() } else { "@" });
        let text = pieces.collect::<Vec<_>>().join(" ");
        let Some((_, after)) = text.rsplit_once(tool) else { return false };
        let mut sentences = after.split(['.', '!', '?']);
        sentences.next().is_some_and(|rest| rest.contains('@') || rest.contains("then "))
            || sentences.any(|sentence| !sentence.trim().is_empty())
    }

    pub(super) fn may_start(&self, skill: &str) -> bool {
        let startable =
            |skill: &Skill| skill.availability != Availability::Disabled && self.allows(&skill.requires);
        self.project.skills.get(skill).is_some_and(startable) && self.state.stack.find(skill).is_none()
    }

    pub(super) fn is_routable(&self, skill: &Skill) -> bool {
        skill.availability == Availability::Routable && self.allows(&skill.requires)
    }

    /// The active skill's blocks that the model may enter: those that its instructions now name, and in prose
    /// those that nothing names.
    pub(super) fn open_blocks(&self) -> Vec<&str> {
        let (Some(frame), Some(skill)) = (self.top(), self.active_skill(&self.project)) else {
            return Vec::new();
        };
        if frame.confirmation.is_some() || frame.parked || self.turn.finishing {
            return Vec::new();
        }
        let names = |part: &ProsePart, id: &str| matches!(part, ProsePart::Block(block) if block == id);
        let is_named_anywhere = |id: &str| {
            let mut steps = skill.blocks.values().flat_map(|block| block.steps.values());
            skill.prose.iter().flat_map(|paragraph| &paragraph.text.0).any(|part| names(part, id))
                || steps.any(|step| match &step.kind {
                    StepKind::Call(to) | StepKind::Link(to) => {
                        to.skill == skill.id && to.block.as_deref() == Some(id)
                    }
                    StepKind::Instructions { text, .. } => text.0.iter().any(|part| names(part, id)),
                    _ => false,
                })
        };
        let in_prose = frame.has_prose && frame.blocks.is_empty();
        let ids = skill
            .blocks
            .keys()
            .map(String::as_str)
            .filter(|id| frame.blocks.iter().all(|at| at.block != *id));
        ids.filter(|id| self.instructions().any(|part| names(part, id)) || in_prose && !is_named_anywhere(id))
            .collect()
    }

    /// Skills that `activate` would start or bring back.
    pub(super) fn open_skills(&self) -> impl Iterator<Item = (&Skill, Destination)> {
        let skills =
            self.project.skills.values().filter_map(|skill| Some((skill, self.skill_destination(skill)?)));
        skills.filter(|(_, destination)| !matches!(destination, Destination::Running))
    }

    pub(super) fn destination(&self, target: &str) -> Option<Destination> {
        let target = target.trim().trim_start_matches("@block.").trim_start_matches("@skill.");
        if let Some(frame) = self.top() {
            let block =
                target.strip_prefix(&frame.skill).and_then(|rest| rest.strip_prefix("__")).unwrap_or(target);
            if frame.blocks.iter().any(|position| position.block == block) {
                return Some(Destination::Running);
            }
            if self.open_blocks().contains(&block) {
                return Some(Destination::Block(block.into()));
            }
        }
        self.skill_destination(self.project.skills.get(target)?)
    }

    fn skill_destination(&self, skill: &Skill) -> Option<Destination> {
        let id = || skill.id.clone();
        let is_child = self
            .active_skill(&self.project)
            .is_some_and(|active| active.children.contains(&skill.id))
            && self.instructions().any(|part| matches!(part, ProsePart::Skill(named) if *named == skill.id));
        if let Some(frame) = self.state.stack.find(&skill.id) {
            let is_live = |top: &Frame| {
                !top.parked && self.state.stack.task().iter().any(|live| live.skill == skill.id)
            };
            return match self.top().is_some_and(is_live) {
                true => Some(Destination::Running),
                // Resumed, it would lead back to the other task that it was started for.
                false if is_child && (frame.role == Role::Child || frame.resolves.is_some()) => {
                    self.allows(&skill.requires).then(|| Destination::Child(id()))
                }
                false => (frame.role != Role::Engine && self.allows(&skill.requires))
                    .then(|| Destination::Parked(id())),
            };
        }
        if is_child {
            return self.may_start(&skill.id).then(|| Destination::Child(id()));
        }
        self.is_routable(skill).then(|| Destination::Task(id()))
    }

    /// The entries that `set_fields` takes now.
    pub(super) fn open_fields(&self) -> impl Iterator<Item = &MemoryKey> {
        let skill = self.active_skill(&self.project).filter(|_| !self.turn.finishing);
        skill
            .into_iter()
            .flat_map(move |skill| skill.settable.iter().filter(move |key| self.may_fill(skill, key)))
    }

    /// Why a framework tool is not on offer, if it is not.
    pub(super) fn framework_gate(&self, tool: &str) -> Result<(), &'static str> {
        let (frame, skill) = (self.top(), self.active_skill(&self.project));
        if skill.is_some_and(|skill| !self.gate_is_open(skill, tool)) {
            return Err("That tool is not available now.");
        }
        let has_references = !self.project.references.is_empty();
        let (open, reason) = match tool {
            ACTIVATE => (true, ""),
            SET_FIELDS => {
                (skill.is_some_and(|skill| !skill.settable.is_empty()), "There is nothing to set now.")
            }
            CORRECT => {
                (self.open_fields().any(|key| self.value(key).is_some()), "There is no answer to correct.")
            }
            COMPLETE_STEP => {
                let open_ended = matches!(
                    self.step_kind(&self.project),
                    Some(StepKind::Instructions { complete_when: None, .. })
                );
                (
                    open_ended && frame.is_some_and(|frame| frame.confirmation.is_none()),
                    "This step ends by itself.",
                )
            }
            COMPLETE_SKILL => return self.completion_gate(),
            CANCEL_SKILL => {
                // The opener is the engine's, and may be what identifies the user.
                (
                    frame.is_some_and(|frame| frame.skill != built_in::SESSION_START),
                    "There is no skill to cancel.",
                )
            }
            RESOLVE_CONFIRMATION => (
                frame.is_some_and(|frame| frame.confirmation.is_some()),
                "Nothing is waiting for confirmation.",
            ),
            SEARCH_KNOWLEDGE => (has_references, "There is nothing to search."),
            CANNOT_HELP => {
                let has_looked = !has_references || self.turn.searched || self.turn.by_rule;
                (
                    has_looked && self.may_start(built_in::UNSUPPORTED_REQUEST),
                    "Search the knowledge base first.",
                )
            }
            LISTEN => (
                self.turn.calls.is_empty() && self.turn.owed == Owed::Nothing,
                "listen must be the only call.",
            ),
            HANGUP => (self.medium == Medium::Voice, "This is not a call."),
            _ => (false, "There is no such tool."),
        };
        if open { Ok(()) } else { Err(reason) }
    }

    fn completion_gate(&self) -> Result<(), &'static str> {
        let (Some(frame), Some(skill)) = (self.top(), self.active_skill(&self.project)) else {
            return Err("No skill is active.");
        };
        if !frame.blocks.is_empty() {
            Err("The steps of the current block have to be finished first.")
        } else if frame.parked {
            Err("The skill is parked. Activate it first.")
        } else if frame.has_prose && !self.allows(&skill.complete_when) {
            Err("The skill's goal has not been reached yet.")
        } else {
            Ok(())
        }
    }
}
