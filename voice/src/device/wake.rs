//! Listens between conversations for somebody who wants one. No sound leaves the machine for this.

use super::FORMAT;
use crate::alarm::Alarm;
use crate::asr::{Local, Recognizer};
use crate::detect::{Activity, Detector};
use crate::text::{is_hesitation, words};
use crate::turns::{Cue, Event};
use crate::{Engines, Whisper};
use std::task::{Context, Poll};
use std::time::Duration;

/// Long enough for the request that follows a wake phrase to be taken along with it.
const QUIET: Duration = Duration::from_millis(600);

pub struct Watch {
    detector: Detector,
    recognizer: Local,
    phrase: Option<String>,
    has_speech: bool,
    quiet: Alarm,
}

impl Watch {
    /// Without a phrase, any words will do.
    pub fn new(engines: &Engines, whisper: Whisper, phrase: Option<String>) -> Self {
        let (detector, recognizer) = (engines.detector(FORMAT), Local::new(whisper, FORMAT));
        Self { detector, recognizer, phrase, has_speech: false, quiet: Alarm::default() }
    }

    pub fn hear(&mut self, audio: &[u8]) {
        let audio = self.detector.hear(audio);
        self.recognizer.hear(&audio, self.detector.is_quiet());
    }

    /// Cancel safe. Gives what was said after the phrase, which may be nothing.
    pub async fn woken(&mut self) -> String {
        std::future::poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<String> {
        while let Poll::Ready(activity) = self.detector.poll(cx) {
            match activity {
                Activity::Speech => {
                    self.has_speech = true;
                    self.quiet.clear();
                    self.recognizer.cue(Cue::Speech);
                }
                Activity::Pause { .. } if self.has_speech => self.quiet.set(QUIET),
                _ => {}
            }
        }
        if self.quiet.rings(cx) {
            self.has_speech = false;
            self.recognizer.cue(Cue::Finalize(QUIET));
        }
        let event = std::task::ready!(self.recognizer.poll(cx));
        self.recognizer.cue(Cue::NextTurn);
        let Event::Transcript { text, .. } = event else { return Poll::Pending };
        let request = match &self.phrase {
            Some(phrase) => after_phrase(&text, phrase),
            None => Some(text).filter(|text| !is_hesitation(&words(text))),
        };
        // A typed turn that begins with a slash would be a command.
        request.map_or(Poll::Pending, |text| {
            Poll::Ready(text.trim_start_matches(|c: char| !c.is_alphanumeric()).into())
        })
    }
}

/// Whisper spells a name as it likes, so one letter in five may differ.
fn after_phrase(text: &str, phrase: &str) -> Option<String> {
    let (said, phrase) = (text.split_whitespace().collect::<Vec<_>>(), words(phrase));
    let (longest, phrase) = (phrase.len() + 1, phrase.concat());
    let spans = (0..said.len())
        .flat_map(|start| (start + 1..=said.len().min(start + longest)).map(move |end| start..end));
    let distances = spans
        .map(|span| (strsim::levenshtein(&words(&said[span.clone()].join(" ")).concat(), &phrase), span.end));
    let (distance, end) = distances.min()?;
    (distance * 5 <= phrase.chars().count()).then(|| said[end..].join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phrase_is_found_however_it_is_spelled_and_near_ones_are_not() {
        for (text, request) in [
            ("Hey, Harbor!", Some("")),
            ("Um, hey Harbour, what's my balance?", Some("what's my balance?")),
            ("Hay har bor. Block it.", Some("Block it.")),
            ("We sailed into the harbor.", None),
            ("Hey Barbara.", None),
            ("", None),
        ] {
            assert_eq!(after_phrase(text, "Hey Harbor").as_deref(), request, "{text}");
        }
    }
}
