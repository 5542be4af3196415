//! What the list of conversations shows and searches. It is made from masked text, so a search reveals nothing.

use super::{MASK, What};
use crate::event::{Event, Record};
use crate::orchestrator::plain;
use crate::store::{Digest, Filter, Listed, StoreError};
use crate::{Agent, ConversationId};
use indexmap::IndexSet;
use serde_json::json;
use sha2::{Digest as _, Sha256};
use std::collections::BTreeSet;

/// Of a longer conversation, only the latest sessions are searched.
const EVENTS_READ: u64 = 20_000;
const MOST_WORDS: usize = 10_000;
const LONGEST_WORD: usize = 64;
const PREVIEW_BYTES: usize = 160;
const AT_ONCE: usize = 50;
/// A search first indexes this many of the latest conversations, if they have changed.
const MOST_CAUGHT_UP: usize = 200;
/// The metadata that names a person.
const PERSON: [&str; 2] = ["user_phone", "user_id"];

impl Agent {
    /// Latest first. Each has its summary.
    pub async fn conversations(&self, mut filter: Filter, query: &str) -> Result<Vec<Listed>, StoreError> {
        filter.words = words_of(query).collect();
        if !filter.words.is_empty() {
            let mut latest = self.list(Filter { limit: MOST_CAUGHT_UP, ..Filter::default() }).await?;
            // Searching has to work on a full disk too.
            if let Err(error) = self.store().keep_digests(self.summarize(&mut latest).await?).await {
                tracing::debug!("the search index cannot be written: {error}");
            }
        }
        // Those that lack a summary are under way, so theirs is not worth keeping.
        let mut page = self.list(filter).await?;
        self.summarize(&mut page).await.map(|_| page)
    }

    /// Those of a sender, and those in which any session's metadata names the person. It fails rather than miss one.
    pub async fn conversations_of(&self, person: String) -> Result<Vec<ConversationId>, StoreError> {
        self.index_between(0, i64::MAX).await?;
        let found =
            self.list(Filter { person: Some(person), limit: usize::MAX, ..Filter::default() }).await?;
        Ok(found.into_iter().map(|listed| listed.id).collect())
    }

    /// Indexes the conversations that last changed within these times.
    pub async fn index_between(&self, since: i64, until: i64) -> Result<(), StoreError> {
        let mut before = Some((until, 0));
        loop {
            let filter = Filter { before, stale_since: Some(since), limit: AT_ONCE, ..Filter::default() };
            let mut stale = self.list(filter).await?;
            let Some(last) = stale.last() else { return Ok(()) };
            before = Some(last.place());
            self.store().keep_digests(self.summarize(&mut stale).await?).await?;
        }
    }

    async fn list(&self, filter: Filter) -> Result<Vec<Listed>, StoreError> {
        self.store().list(Filter { masking: self.masking(), ..filter }).await
    }

    /// Gives the digests of those that had no summary.
    async fn summarize(&self, conversations: &mut [Listed]) -> Result<Vec<Digest>, StoreError> {
        let mut digests = Vec::new();
        for listed in conversations.iter_mut().filter(|listed| listed.summary.is_none()) {
            let log = self.store().sessions_before(&listed.id, u64::MAX, EVENTS_READ).await?;
            let digest = self.digest(listed, &log);
            listed.summary = Some(digest.summary.clone());
            digests.push(digest);
        }
        Ok(digests)
    }

    /// It changes with the `pii` entries, since older digests may then show what has become private.
    fn masking(&self) -> i64 {
        let private = self.project().memory.iter().filter(|(_, entry)| entry.pii);
        let keys = BTreeSet::from_iter(private.map(|(key, _)| format!("{key}\n")));
        let hash = Sha256::digest(String::from_iter(keys));
        i64::from_le_bytes(*hash.first_chunk().expect("a hash is longer"))
    }

    fn digest(&self, Listed { row, id, started_at, .. }: &Listed, log: &[Record]) -> Digest {
        let sessions = self.timeline(log);
        let latest = sessions.last();
        let turns = || sessions.iter().rev().flat_map(|session| &session.turns);
        let texts = turns().flat_map(|turn| &turn.steps).filter_map(|step| match &step.what {
            What::User { text, .. } | What::Bot { text, .. } => Some(text.as_str()),
            What::Skill { skill, .. } => Some(skill.as_str()),
            other => other.tool_run().map(|run| run.tool.as_str()),
        });
        let shown_person =
            latest.and_then(|session| PERSON.iter().find_map(|key| session.metadata[key].as_str()));
        let names = [id.channel.as_str(), &id.sender].into_iter().chain(shown_person);
        let texts = names.chain(texts).flat_map(|text| text.split(MASK));
        let words: IndexSet<_> = texts.flat_map(words_of).collect();

        let steps = || latest.into_iter().flat_map(|session| &session.turns).flat_map(|turn| &turn.steps);
        let mut said = steps()
            .filter_map(|step| if let What::User { text, .. } = &step.what { Some(text) } else { None });
        let preview = said
            .clone()
            .find(|text| *text != MASK)
            .map(|text| &text[..text.floor_char_boundary(PREVIEW_BYTES)]);
        let is_authored =
            |skill: &&String| self.project().skills.get(*skill).is_none_or(|skill| !skill.bundled);
        let skills = steps()
            .filter_map(|step| if let What::Skill { skill, .. } = &step.what { Some(skill) } else { None });
        let summary = json!({
            "preview": preview,
            "turns": said.by_ref().count(),
            "skills": Vec::from_iter(skills.filter(is_authored).collect::<IndexSet<_>>()),
            "ending": latest.and_then(|session| session.ending),
            "person": shown_person,
        });
        let people = log.iter().flat_map(|record| {
            PERSON.iter().filter_map(|key| match &record.event {
                Event::SessionStarted { metadata } => metadata.get(*key),
                _ => None,
            })
        });
        let people =
            people.filter(|name| name.is_string() || name.is_number()).map(|name| plain(name).into());
        let people = BTreeSet::from_iter(people.filter(|name: &String| !name.contains(char::is_control)));
        Digest {
            row: *row,
            started_at: *started_at,
            next_seq: log.last().map_or(0, |record| record.seq.cast_signed() + 1),
            masking: self.masking(),
            people: Vec::from_iter(people),
            words: Vec::from_iter(words.into_iter().take(MOST_WORDS)).join(" "),
            summary,
        }
    }
}

fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..word.floor_char_boundary(LONGEST_WORD)].to_lowercase())
}
