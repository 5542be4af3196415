//! What the bot has yet to say: messages cut into pieces, and their synthesis, one piece at a time.

use super::messages::{Command, Message, Policy, Timing};
use super::piece::{Piece, Source, Synthesis};
use crate::audio::Format;
use crate::text::{Clause, Splitter, for_speech};
use std::collections::VecDeque;
use std::time::Duration;

/// Synthesis waits while this much is ready and not yet heard.
const SYNTHESIS_LEAD: Duration = Duration::from_secs(6);
const LONGEST_JOINED_TEXT: usize = 240;
/// No piece takes this long to say, so a voice that goes on has failed.
const LONGEST_PIECE: Duration = Duration::from_secs(120);

pub struct Script {
    pub policy: Policy,
    format: Format,
    pub pieces: VecDeque<Piece>,
    /// The message that is still being generated.
    draft: Option<(u64, Splitter)>,
    /// What is added now belongs to a proposed turn.
    is_withheld: bool,
}

/// No voice is left, or one does not stop.
pub struct Unspeakable;

impl Script {
    pub fn new(policy: Policy, format: Format) -> Self {
        Self { policy, format, pieces: VecDeque::new(), draft: None, is_withheld: false }
    }

    pub fn withhold(&mut self) {
        self.is_withheld = true;
    }

    pub fn release(&mut self) {
        self.is_withheld = false;
        self.pieces.iter_mut().for_each(|piece| piece.may_play = true);
    }

    pub fn drop_withheld(&mut self, out: &mut VecDeque<Command>) {
        self.truncate(self.playable().count(), out);
    }

    /// Keeps the first `count` pieces.
    pub fn truncate(&mut self, count: usize, out: &mut VecDeque<Command>) {
        if self.pieces.drain(count..).any(|piece| piece.synthesis == Synthesis::Running) {
            out.push_back(Command::CancelSynthesis);
        }
        (self.draft, self.is_withheld) = (None, false);
    }

    pub fn playable(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().take_while(|piece| piece.may_play)
    }

    /// The draft's id, and where its words that are in no piece begin.
    pub fn draft(&self) -> Option<(u64, usize)> {
        self.draft.as_ref().map(|(id, splitter)| (*id, splitter.taken()))
    }

    pub fn add_delta(&mut self, id: u64, text: &str) {
        let mut splitter = self.splitter_for(id);
        splitter.push(text).into_iter().for_each(|clause| self.add(generated(id), clause));
        self.draft = Some((id, splitter));
    }

    pub fn add_message(&mut self, message: &Message) {
        let Message { id, is_interruptible, is_fixed, .. } = *message;
        let source = Source { message: Some(id), is_interruptible, is_fixed };
        let mut splitter = self.splitter_for(id);
        self.pieces
            .iter_mut()
            .filter(|piece| piece.source.message == Some(id))
            .for_each(|p| p.source = source);
        let clauses = splitter.push(message.text.get(splitter.received()..).unwrap_or_default());
        clauses.into_iter().chain([splitter.take()]).for_each(|clause| self.add(source, clause));
    }

    pub fn finish_draft(&mut self) {
        if let Some((id, mut splitter)) = self.draft.take() {
            self.add(generated(id), splitter.take());
        }
    }

    pub fn add_apology(&mut self, text: &str) {
        let source = Source { message: None, is_interruptible: true, is_fixed: true };
        self.add(source, Clause { start: 0, text: text.into() });
    }

    pub fn add_recording(&mut self, audio: Vec<u8>) {
        let source = Source { message: None, is_interruptible: false, is_fixed: true };
        let mut piece = Piece::new(source, Clause { start: 0, text: String::new() }, true);
        (piece.audio, piece.synthesis) = (audio, Synthesis::Complete);
        self.pieces.push_back(piece);
    }

    fn splitter_for(&mut self, id: u64) -> Splitter {
        let own = self.draft.take_if(|(draft, _)| *draft == id);
        self.finish_draft();
        own.map(|(_, splitter)| splitter).unwrap_or_default()
    }

    fn add(&mut self, source: Source, clause: Clause) {
        if !for_speech(&clause.text, false).contains(char::is_alphanumeric) {
            return;
        }
        // A message's first clause goes alone, to be heard soon. The rest is joined, for the melody's sake
        // and because providers limit requests.
        match self.pieces.back_mut() {
            Some(last)
                if self.policy.joins_clauses
                    && (last.source, last.synthesis) == (source, Synthesis::Waiting)
                    && last.clause.start > 0
                    && last.clause.start + last.clause.text.len() == clause.start
                    && last.clause.text.len() + clause.text.len() <= LONGEST_JOINED_TEXT =>
            {
                last.clause.text += &clause.text;
            }
            _ => self.pieces.push_back(Piece::new(source, clause, !self.is_withheld)),
        }
    }

    /// `heard` is how much of the pieces' audio has been played.
    pub fn synthesize_next(&mut self, heard: usize, out: &mut VecDeque<Command>) {
        let ready: usize = self.pieces.iter().map(|piece| piece.audio.len()).sum();
        if ready <= heard + self.format.bytes_in(SYNTHESIS_LEAD)
            && let Some(piece) = self.pieces.iter_mut().find(|piece| !piece.is_complete())
            && piece.synthesis == Synthesis::Waiting
        {
            let text = for_speech(&piece.clause.text, self.policy.is_english);
            piece.begin(&text);
            out.push_back(Command::Say { text, is_fixed: piece.source.is_fixed });
        }
    }

    fn running(&self) -> Option<usize> {
        self.pieces.iter().position(|piece| piece.synthesis == Synthesis::Running)
    }

    pub fn handle_audio(&mut self, audio: &[u8]) -> Result<(), Unspeakable> {
        let Some(index) = self.running() else { return Ok(()) };
        let held = &mut self.pieces[index].audio;
        held.extend_from_slice(audio);
        if held.len() > self.format.bytes_in(LONGEST_PIECE) { Err(Unspeakable) } else { Ok(()) }
    }

    pub fn handle_timings(&mut self, timings: Vec<Timing>) {
        if let Some(index) = self.running() {
            self.pieces[index].add_timings(timings, self.format);
        }
    }

    pub fn handle_done(&mut self) {
        match self.running() {
            Some(index) if self.pieces[index].audio.is_empty() => self.handle_failure(),
            Some(index) => self.pieces[index].complete(self.format),
            None => {}
        }
    }

    pub fn handle_failure(&mut self) {
        if let Some(index) = self.running() {
            let rest = self.pieces[index].split_off_unspoken(self.format);
            self.pieces.insert(index + 1, rest);
        }
    }
}

fn generated(id: u64) -> Source {
    Source { message: Some(id), is_interruptible: true, is_fixed: false }
}
