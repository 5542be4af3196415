//! Matches a message to skills by meaning.

use super::answers::opening_answer;
use crate::embedder::{Embedder, centroid, similarity};
use crate::embeddings::{EmbeddingCache, Embeddings};
use crate::phrases::{contains_any, words};
use maestro_config::{Availability, Project, Skill};
use std::collections::HashMap;

/// They turn a request round, unless the skill itself is described with them.
const REVERSALS: &str = "cancel, stop, undo, reverse, avoid, skip, refuse, decline, forget, abort, scrap, ignore, \
    keep, leave, against, hold off, call off, changed my mind, rather than, instead of, nobody, no one, none, \
    nothing, nor, refrain, unnecessary, needless, anything but, last thing, \
    hardly, prevent, postpone, wait with, can't, cannot, couldn't, wouldn't, mustn't, needn't, haven't, hasn't, aren't, ain't";

/// After a "no" with no comma, these show that it answered the question before.
const OPENS_A_REQUEST: [&str; 7] = ["i", "i'd", "just", "please", "thanks", "but", "actually"];

/// One vector for each skill: the centroid of its description's clauses and its examples.
pub struct Router {
    pub embedder: Embedder,
    skills: Vec<(String, Vec<f32>)>,
    /// By skill, the words of its samples.
    wording: HashMap<String, Vec<String>>,
}

impl Router {
    pub async fn new(project: &Project, embedder: Embedder, cache: &EmbeddingCache) -> Result<Self, String> {
        let routable = project.skills.values().filter(|skill| skill.availability == Availability::Routable);
        let texts = routable.clone().flat_map(samples).map(String::from).collect();
        let vectors = cache.vectors("skills", &Embeddings::Local(embedder.clone()), texts).await?;
        let mut vectors = vectors.iter().map(Vec::as_slice);
        let (mut skills, mut wording) = (Vec::new(), HashMap::new());
        for skill in routable {
            wording.insert(skill.id.clone(), samples(skill).flat_map(words).collect());
            skills.push((skill.id.clone(), centroid(vectors.by_ref().take(samples(skill).count()))));
        }
        Ok(Self { embedder, skills, wording })
    }

    /// Whether `text` may ask for the opposite of the skill: "stop the transfer", "unblock it", "no transfer".
    pub fn reverses(&self, skill: &str, text: &str) -> bool {
        let (said, own) = (words(text), &self.wording[skill]);
        let is_own = |word: &str| own.iter().any(|it| it.len() > 3 && word.starts_with(it.as_str()));
        let undoes = |word: &String| !is_own(word) && word.strip_prefix("un").is_some_and(is_own);
        let spaced: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
        REVERSALS.split(", ").any(|phrase| contains_any(&said, &[phrase]) && !contains_any(own, &[phrase]))
            || said.iter().any(undoes)
            || opening_answer(&said).1.iter().any(|word| word == "no")
            || spaced.windows(2).any(|pair| pair[0] == "no" && !OPENS_A_REQUEST.contains(&&*pair[1]))
    }

    /// Every routable skill with its similarity, best first. Those that cannot start now are ranked too, so
    /// that a request for one is not taken for its neighbour.
    pub fn rank(&self, message: &[f32]) -> Vec<(&str, f32)> {
        let mut ranking: Vec<_> =
            self.skills.iter().map(|(id, skill)| (id.as_str(), similarity(skill, message))).collect();
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranking
    }
}

/// The first sentence says what the skill does. Later ones usually list requests: "Activate for a, b or c."
fn samples(skill: &Skill) -> impl Iterator<Item = &str> {
    let (first, rest) = skill.description.split_once(". ").unwrap_or((&skill.description, ""));
    let rest = ["Activate for", "Activate when", "Activate"]
        .iter()
        .find_map(|lead| rest.trim().strip_prefix(lead))
        .unwrap_or(rest);
    let listed =
        rest.split([',', ';', '.']).map(|item| item.trim().trim_start_matches("or ").trim_matches('"'));
    [first]
        .into_iter()
        .chain(listed)
        .chain(skill.examples.iter().map(String::as_str))
        .filter(|text| !text.trim().is_empty())
}
