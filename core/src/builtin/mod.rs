//! Understanding without a generative model: embeddings route, rules read answers, and references are quoted.
//! When it is unsure, it asks.

pub(crate) mod answers;
mod fields;
pub(crate) mod numbers;
mod router;

pub(crate) use numbers::digit_of;
pub(crate) use router::Router;

use crate::Awaited;
use crate::event::SkillRequest;
use crate::phrases::{contains_any, opens_with, words};
use crate::references::{Passage, References};
use serde_json::{Map, Value};

/// Below this similarity a skill is no match.
const MATCH: f32 = 0.50;
/// With no task under way, a question about so weak a match still helps more than "say it another way".
const WORTH_ASKING: f32 = 0.35;
/// Below this, a match is put to the user first: requests that are only near a skill's subject reach it.
const SURE: f32 = 0.60;
/// The lead that the best skill needs over the next.
const MARGIN: f32 = 0.05;
/// What a sentence needs to count as a new request although it holds the awaited answer.
const OVERRIDING: f32 = 0.70;
const PASSAGE_MATCH: f32 = 0.45;
/// The lead that a passage needs over a skill that matches too. Sharing a subject, such as savings, gives less.
const PASSAGE_LEAD: f32 = 0.10;
/// Below this, a message has nothing to do with the agent.
const OFF_TOPIC: f32 = 0.15;

const CANCELS: &[&str] = &[
    "cancel",
    "cancel that",
    "cancel it",
    "stop",
    "never mind",
    "nevermind",
    "forget it",
    "forget about it",
    "actually",
];
const GOODBYES: &[&str] = &["bye", "goodbye", "good bye", "hang up", "have a nice day", "see you"];
const GREETINGS: &[&str] =
    &["hello", "hi", "hey", "hi there", "hello there", "good morning", "good afternoon", "good evening"];
const HELPS: &[&str] = &["help", "what can you do", "how can you help", "what are my options"];
const REPEATS: &[&str] = &[
    "what",
    "sorry",
    "pardon",
    "repeat",
    "repeat that",
    "say that again",
    "can you repeat that",
    "come again",
];
const QUESTION_OPENERS: &[&str] = &[
    "what",
    "what's",
    "when",
    "where",
    "why",
    "who",
    "how",
    "which",
    "can i",
    "can you",
    "could you",
    "do you",
    "is there",
    "are you",
];
const REQUEST_OPENERS: &[&str] =
    &["i want", "i'd like", "i would like", "i need", "actually", "wait", "first", "instead"];

/// What there is to decide.
#[derive(Debug, Clone, Default)]
pub struct Situation {
    pub text: String,
    /// The question of the pending confirmation.
    pub confirming: Option<String>,
    /// The entry that the current step collects.
    pub asked: Option<Field>,
    /// The user has heard the question or confirmation.
    pub question_heard: bool,
    /// The active skill's other settable entries.
    pub other_fields: Vec<Field>,
    pub in_task: bool,
    /// The skills that `activate` takes.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub kind: Awaited,
    pub value: Option<Value>,
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub id: String,
    /// What the request itself may fill.
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    Activate(SkillRequest),
    /// Ask whether this skill is meant.
    Suggest(SkillRequest),
    Fill(Map<String, Value>),
    Confirm(bool),
    Cancel,
    Quote(String),
    Greet,
    Help,
    Goodbye,
    AskAgain,
    OffTopic,
    /// A question that the references do not answer.
    NoAnswer,
    Unsure,
}

/// Without a router, only answers to the pending question are understood.
pub(crate) async fn decide(
    situation: &Situation,
    router: Option<&Router>,
    references: &References,
) -> Decision {
    let said = words(&situation.text);
    if let Some(decision) = by_phrase(situation, &said) {
        return decision;
    }
    let answer = by_value(situation, &said);
    let (opening, rest) = answers::opening_answer(&said);
    let opens = |openers: &[&str]| openers.iter().any(|opener| opens_with(rest, opener).is_some());
    let asks = situation.text.contains('?') || opens(QUESTION_OPENERS);
    let free_text = situation.asked.as_ref().filter(|field| field.kind == Awaited::Anything && !asks);
    let free_text = free_text
        .filter(|_| situation.question_heard)
        .map(|field| fill(field, fields::free_text(&situation.text)));
    let needs_no_routing = if answer.is_some() {
        !asks && rest.len() <= 3
    } else {
        free_text.is_some() && !opens(REQUEST_OPENERS)
    };
    let request = match router.filter(|_| !needs_no_routing) {
        Some(router) => by_meaning(situation, rest, asks, router, references).await,
        None => None,
    };
    let answer = answer.filter(|_| !asks);
    let decision = match request {
        Some((request, score)) if answer.is_none() && free_text.is_none() || score >= OVERRIDING => {
            Some(request)
        }
        _ => answer.or(free_text),
    };
    match decision {
        None | Some(Decision::OffTopic) if opening == Some(false) && situation.confirming.is_some() => {
            Decision::Confirm(false)
        }
        Some(Decision::OffTopic) if situation.in_task => Decision::Unsure,
        None if asks && rest.len() > 3 => Decision::NoAnswer,
        decision => decision.unwrap_or(Decision::Unsure),
    }
}

fn fill(field: &Field, value: impl Into<Value>) -> Decision {
    Decision::Fill(Map::from_iter([(field.name.clone(), value.into())]))
}

fn yes_or_no(situation: &Situation, yes: bool) -> Option<Decision> {
    let asked = situation.asked.as_ref().filter(|field| field.kind == Awaited::YesOrNo);
    match (situation.confirming.is_some(), asked) {
        (false, None) => None,
        _ if yes && !situation.question_heard => Some(Decision::AskAgain),
        (true, _) => Some(Decision::Confirm(yes)),
        (false, Some(field)) => Some(fill(field, yes)),
    }
}

/// Whole messages that mean the same in any project.
fn by_phrase(situation: &Situation, said: &[String]) -> Option<Decision> {
    if let Some((field, value)) =
        situation.asked.as_ref().and_then(|field| Some((field, field.kind.bare_answer(&situation.text)?)))
    {
        return value.as_bool().map_or_else(|| Some(fill(field, value)), |yes| yes_or_no(situation, yes));
    }
    let (opening, rest) = answers::opening_answer(said);
    let is_idle = !situation.in_task && situation.confirming.is_none();
    if let Some(yes) = answers::bare_yes_or_no(&situation.text) {
        yes_or_no(situation, yes).or(is_idle.then_some(if yes { Decision::Greet } else { Decision::Goodbye }))
    } else if answers::only(rest, GOODBYES) {
        Some(Decision::Goodbye)
    } else if answers::only(rest, CANCELS) && rest != ["actually"] && opening != Some(true) {
        match situation.in_task && situation.confirming.is_none() {
            true => Some(Decision::Cancel),
            false => yes_or_no(situation, false).or(Some(Decision::Greet)),
        }
    } else if answers::only(said, REPEATS) {
        Some(Decision::AskAgain)
    } else if answers::only(answers::after(said, GREETINGS), HELPS) {
        Some(Decision::Help)
    } else {
        (answers::only(said, GREETINGS) || !said.is_empty() && answers::after(said, &[]).is_empty())
            .then_some(Decision::Greet)
    }
}

/// An answer inside a longer sentence, or a correction.
fn by_value(situation: &Situation, said: &[String]) -> Option<Decision> {
    let (opening, rest) = answers::opening_answer(said);
    let known: Vec<_> = situation.asked.iter().chain(&situation.other_fields).cloned().collect();
    let mut values = fields::mentioned(&situation.text, rest, &known, situation.asked.as_ref());
    // An earlier answer changes only if the user says that it should.
    let corrects = situation.confirming.is_some()
        || opening == Some(false)
        || contains_any(rest, &["actually", "instead", "make it", "make that", "i meant", "change"]);
    values.retain(|name, value| {
        let earlier = known.iter().find(|field| field.name == *name).and_then(|field| field.value.as_ref());
        earlier.is_none_or(|earlier| {
            corrects && earlier != value && earlier.as_f64().is_none_or(|n| Some(n) != value.as_f64())
        })
    });
    if !values.is_empty() {
        return Some(Decision::Fill(values));
    }
    // "Yes, block it" adds nothing to "Shall I block the card?".
    let question = words(situation.confirming.as_deref()?);
    let mut question = question.iter();
    let is_echo = rest.iter().all(|word| {
        ["it", "that", "this", "so", "do", "my", "the", "now", "please", "thanks"].contains(&word.as_str())
            || question.any(|asked| asked == word)
    });
    (opening == Some(true) && is_echo).then(|| yes_or_no(situation, true))?
}

/// The request or question that a message makes, with its similarity.
async fn by_meaning(
    situation: &Situation,
    said: &[String],
    asks: bool,
    router: &Router,
    references: &References,
) -> Option<(Decision, f32)> {
    let message =
        router.embedder.embed(&situation.text).await.inspect_err(|reason| tracing::warn!(reason)).ok()?;
    let ranking = router.rank(&message);
    let score_at = |rank: usize| ranking.get(rank).map_or(0.0, |(_, score)| *score);
    let (best, passage) = (score_at(0), references.closest(&message));
    let nearest_passage = passage.map(|(passage, score)| (&passage.heading, score));
    tracing::debug!(skills = ?&ranking[..ranking.len().min(3)], ?nearest_passage, "similarities");
    match passage {
        Some((passage, score))
            if score >= PASSAGE_MATCH
                && score > best
                && (best < MATCH || asks && score > best + PASSAGE_LEAD) =>
        {
            return Some((Decision::Quote(quotation(passage, said)), score));
        }
        _ if best.max(passage.map_or(0.0, |(_, score)| score)) < OFF_TOPIC && said.len() > 2 => {
            return Some((Decision::OffTopic, 0.0));
        }
        _ => {}
    }
    let candidate = situation
        .candidates
        .iter()
        .find(|candidate| ranking.first().is_some_and(|(id, _)| *id == candidate.id));
    let is_idle = !situation.in_task && situation.asked.is_none() && situation.confirming.is_none();
    let candidate = candidate.filter(|_| best >= if is_idle { WORTH_ASKING } else { MATCH })?;
    let fields = fields::mentioned(&situation.text, said, &candidate.fields, None);
    let request = SkillRequest { skill: candidate.id.clone(), block: None, fields };
    // "Don't block my card" is as close to the skill as the request itself.
    let may_refuse = answers::is_negated(said) || router.reverses(&candidate.id, &situation.text);
    let is_sure = best >= SURE && best - score_at(1) >= MARGIN && !may_refuse;
    Some((if is_sure { Decision::Activate(request) } else { Decision::Suggest(request) }, best))
}

/// The passage's paragraph that shares the most words with the question, without a question that it repeats.
fn quotation(passage: &Passage, question: &[String]) -> String {
    let shared = |paragraph: &&str| {
        let its = words(paragraph);
        question.iter().filter(|word| word.len() > 3 && its.contains(word)).count()
    };
    let paragraph = passage.text.rsplit("\n\n").max_by_key(shared).unwrap_or_default();
    let answer = paragraph.split_once("?\n").map_or(paragraph, |(_, answer)| answer.trim_start_matches("A:"));
    answer.split_whitespace().collect::<Vec<_>>().join(" ")
}
