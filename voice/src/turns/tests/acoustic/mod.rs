//! How well turns are taken when callers hesitate, murmur and cough, and when lines are bad.

mod scene;
mod voices;

use super::*;
use crate::testing::silero;
use fastrand::Rng;
use scene::{Condition, Outcome, Scene};
use voices::{Phrase, Voices, cough};

const QUESTION: &str = "How can I help you?";
const MURMURS: [&str; 6] = ["mm-hm", "yeah", "okay", "right", "uh huh", "yes"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// Two to four phrases. One pause is 500 ms and the others are shorter. No word hints that more follows.
    Hesitant,
    /// One phrase.
    Fluent,
    /// An awaited number in three groups, with one pause of 1.2 s.
    Number,
    /// An awaited "no".
    Short,
    /// A phrase over the bot's reply.
    BargeIn,
    /// A murmur or a cough over the bot's reply.
    Listener,
}

fn compose(kind: Kind, voices: &Voices, random: &mut Rng) -> Scene {
    let (pool, awaited) = match kind {
        Kind::Hesitant | Kind::Fluent | Kind::BargeIn => (&voices.sentences, Answer::Anything),
        Kind::Number => (&voices.digits, digits(9)),
        Kind::Short => (&voices.words, Answer::YesOrNo),
        Kind::Listener => (&voices.words, Answer::Anything),
    };
    let speaker = random.choice(pool).unwrap();
    let (count, longest_pause) = match kind {
        Kind::Hesitant => (random.usize(2..=4), 500),
        Kind::Number => (3, 1200),
        _ => (1, 0),
    };
    let (prompt, mut at) = match kind {
        Kind::BargeIn | Kind::Listener => (STORY, random.u64(1000..2500)),
        _ => (QUESTION, ENGINE_DELAY + QUESTION.len() as u64 * PACE + random.u64(200..900)),
    };
    let (mut sounds, longest_after) = (Vec::new(), random.usize(..(count - 1).max(1)));
    for index in 0..count {
        let phrase: Phrase = random.choice(speaker).unwrap().clone();
        let (sound, words) = match kind {
            Kind::Number => (phrase, ["407", "296", "558"][index].into()),
            Kind::Short => (phrase, "no".into()),
            Kind::Listener if random.bool() => (cough(random), String::new()),
            Kind::Listener => (phrase, random.choice(MURMURS).unwrap().into()),
            _ => {
                let words = "word ".repeat((phrase.len() / 2400).max(2));
                (phrase, words)
            }
        };
        let pause = if index == longest_after {
            longest_pause
        } else {
            random.u64(longest_pause / 4..=longest_pause)
        };
        let next = at + sound.len() as u64 / 8 + pause;
        sounds.push((std::mem::replace(&mut at, next), sound, words));
    }
    Scene { prompt, awaited, sounds }
}

#[derive(Default)]
struct Tally {
    scenes: usize,
    cut_off: usize,
    missed: usize,
    /// The bot dropped its reply, or took a turn, when the caller had said nothing that called for it.
    lost_replies: usize,
    stops: usize,
    abandoned: usize,
    finalized: usize,
    /// To the reply, or for a barge-in to the stop.
    delays: Vec<u64>,
}

impl Tally {
    fn add(&mut self, kind: Kind, scene: &Scene, outcome: &Outcome) {
        let (began, ended) = (scene.sounds[0].0, scene.speech_ends_at());
        self.scenes += 1;
        self.stops += outcome.stops.len();
        self.abandoned += outcome.abandoned;
        self.finalized += outcome.finalized;
        let said: Vec<_> = scene.sounds.iter().flat_map(|(.., words)| words.split_whitespace()).collect();
        match &outcome.turn {
            _ if kind == Kind::Listener => {
                self.lost_replies += usize::from(outcome.prompt_was_cut || outcome.turn.is_some());
            }
            Some((at, _)) if *at < began => self.lost_replies += 1,
            Some((at, _)) if *at < ended => self.cut_off += 1,
            Some((_, text)) if text.contains(&said.join(" ")) && outcome.found_speech => {
                let stop = outcome.stops.iter().find_map(|at| at.checked_sub(began));
                let reply = outcome.replied_at.map(|at| at - ended);
                self.delays.extend(if kind == Kind::BargeIn { stop } else { reply });
            }
            _ => self.missed += 1,
        }
    }

    fn row(&mut self) -> String {
        self.delays.sort_unstable();
        let delay = |percent: usize| self.delays.get(self.delays.len() * percent / 100).unwrap_or(&0);
        let each = |count: usize| count as f32 / self.scenes as f32;
        let [cut_off, missed, lost] = [self.cut_off, self.missed, self.lost_replies].map(|n| 100.0 * each(n));
        let [stops, abandoned, finalized] = [self.stops, self.abandoned, self.finalized].map(each);
        let (p50, p95) = (delay(50), delay(95));
        format!(
            "{cut_off:.1} | {missed:.1} | {lost:.1} | {p50} / {p95} | {stops:.2} | {abandoned:.2} | {finalized:.2}"
        )
    }
}

/// Prints a row for each kind of scene on each line, and returns the rows that are over a limit by more
/// than `chance` scenes.
async fn measure(voices: Voices, scenes_each: u64, chance: usize) -> Vec<(Condition, Kind)> {
    use Kind::*;
    let (silero, bot) = (silero(), voices.sentences.last().unwrap().concat());
    println!(
        "| Line | Caller | Cut off % | Missed % | Reply lost % | Delay | Stops | Abandoned | Finalized |"
    );
    let mut faults = Vec::new();
    for condition in [Condition::Clean, Condition::Noisy, Condition::Quiet, Condition::Echo] {
        for kind in [Fluent, Hesitant, Number, Short, BargeIn, Listener] {
            let mut tally = Tally::default();
            for seed in 0..scenes_each {
                let mut random = Rng::with_seed(seed);
                let scene = compose(kind, &voices, &mut random);
                tally.add(kind, &scene, &scene.play(condition, &bot, &silero, &mut random).await);
            }
            println!("| {condition:?} | {kind:?} | {} |", tally.row());
            let limits = [(tally.cut_off, 2), (tally.missed, 1), (tally.lost_replies, 5)];
            if limits.iter().any(|(count, percent)| count * 100 > percent * tally.scenes + chance * 100) {
                faults.push((condition, kind));
            }
        }
    }
    faults
}

#[tokio::test]
async fn hesitant_callers_and_bad_lines_are_understood() {
    // So few scenes show only gross faults. The benchmarks hold the limits.
    assert_eq!(measure(Voices::for_tuning(), 8, 1).await, []);
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn benchmark_on_the_tuning_voices() {
    // Known: the faint edges of one reader's phrases are lost at that level.
    assert_eq!(measure(Voices::for_tuning(), 200, 0).await, [(Condition::Quiet, Kind::Hesitant)]);
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn benchmark_on_the_held_out_voices() {
    assert_eq!(measure(Voices::held_out(), 200, 0).await, []);
}
