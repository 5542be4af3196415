//! What the list of conversations shows and searches. It is made from masked text, so a search reveals nothing.

use super::{MASK, Privacy, What};
use crate::Agent;
use crate::event::{Event, Record};
use crate::store::{Digest, Filter, Listed, StoreError};
use indexmap::IndexSet;
use serde_json::json;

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
            let latest = Filter { limit: MOST_CAUGHT_UP, ..Filter::default() };
            self.index(&mut self.store().list(latest).await?).await?;
        }
        let mut page = self.store().list(filter).await?;
        self.index(&mut page).await.map(|()| page)
    }

    /// Indexes the conversations that last changed within these times. Gives how many needed it.
    pub async fn index_between(&self, since: i64, until: i64) -> Result<usize, StoreError> {
        let (mut count, mut before) = (0, Some((until, 0)));
        loop {
            let filter = Filter { before, stale_since: Some(since), limit: AT_ONCE, ..Filter::default() };
            let mut stale = self.store().list(filter).await?;
            let Some(last) = stale.last() else { return Ok(count) };
            (count, before) = (count + stale.len(), Some(last.place()));
            self.index(&mut stale).await?;
        }
    }

    async fn index(&self, conversations: &mut [Listed]) -> Result<(), StoreError> {
        let mut digests = Vec::new();
        for listed in conversations.iter_mut().filter(|listed| listed.summary.is_none()) {
            let log = self.store().sessions_before(&listed.id, u64::MAX, EVENTS_READ).await?;
            let digest = self.digest(listed, &log);
            listed.summary = Some(digest.summary.clone());
            digests.push(digest);
        }
        // It is only a cache, and the list has to work on a full disk too.
        if let Err(error) = self.store().keep_digests(digests).await {
            tracing::debug!("the search index cannot be written: {error}");
        }
        Ok(())
    }

    fn digest(&self, Listed { row, id, .. }: &Listed, log: &[Record]) -> Digest {
        let sessions = self.timeline(log, &Privacy::of(log, self.project()));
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
        let person = log.iter().rev().find_map(|record| match &record.event {
            Event::SessionStarted { metadata } => PERSON.iter().find_map(|key| metadata.get(*key)?.as_str()),
            _ => None,
        });
        Digest {
            row: *row,
            next_seq: log.last().map_or(0, |record| record.seq.cast_signed() + 1),
            person: person.map(|person| person.replace('\0', "")),
            words: Vec::from_iter(words.into_iter().take(MOST_WORDS)).join(" "),
            summary,
        }
    }
}

fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..word.floor_char_boundary(LONGEST_WORD)].to_lowercase())
}
