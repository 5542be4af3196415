//! Matches a message to skills by meaning.

use crate::embedder::{Embedder, centroid, similarity};
use maestro_config::{Availability, Project, Skill};

/// One vector for each skill: the centroid of its description's clauses and its examples.
pub struct Router {
    pub embedder: Embedder,
    skills: Vec<(String, Vec<f32>)>,
}

impl Router {
    pub async fn new(project: &Project, embedder: Embedder) -> Result<Self, String> {
        let mut skills = Vec::new();
        for skill in project.skills.values().filter(|skill| skill.availability == Availability::Routable) {
            let mut vectors = Vec::new();
            for text in samples(skill) {
                vectors.push(embedder.embed(text).await?);
            }
            skills.push((skill.id.clone(), centroid(vectors.iter().map(Vec::as_slice))));
        }
        Ok(Self { embedder, skills })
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
