//! Calls during which their first provider of one kind is killed or frozen.
//!
//! They begin at random times over one turn's length, so the one blow falls at a random moment of each.

use crate::{Answer, Model, PATIENCE, Project, sentence};
use futures_util::future::join_all;
use maestro_channels::twilio::caller::{Caller, Dial, NoSpeech};
use maestro_core::Service;
use maestro_core::event::{Event, Record};
use maestro_stand_ins::{Fuse, SpeechVendors};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const ENGINE_DELAY: Duration = Duration::from_millis(100);
const FIRST_TOKEN: Duration = Duration::from_millis(300);
const NEXT_TOKEN: Duration = Duration::from_millis(15);
const GREETING: &str = "Hello.";
const REPLY: &str = "Your order left us on Monday morning. Shall I track it?";
const TURNS: usize = 2;
/// The caller's sentence, the wait, the reply and [`REPLY_IS_OVER`].
const TURN_LENGTH: Duration = Duration::from_millis(7500);
/// Longer than the target, so that a hole within the target is measured inside one reply.
const REPLY_IS_OVER: Duration = Duration::from_millis(2100);

#[derive(Debug, Clone, Copy)]
pub struct Outage {
    pub service: Service,
    /// Else it is killed.
    pub freezes: bool,
    /// The first recognizer or voice, if that is what fails. All others are Deepgram's.
    pub engine: &'static str,
    pub calls: usize,
}

#[derive(Default)]
struct Heard {
    audible: Duration,
    dead_air: Duration,
}

pub struct Report {
    outage: Outage,
    lost_calls: usize,
    /// Each counts calls.
    lost_words: usize,
    doubled_words: usize,
    logged_unspoken: usize,
    /// The longest of each call, in order.
    dead_air: Vec<Duration>,
    /// The daemon's reports of a provider's failure.
    failures: usize,
}

/// Every stored conversation, by the caller's number.
pub fn logs_by_caller(project: &Project) -> HashMap<String, Vec<Record>> {
    let sql = "SELECT '[' || group_concat(record ORDER BY seq) || ']' FROM events GROUP BY conversation";
    let by_caller = |log: String| {
        let number = log.split('"').find(|quoted| quoted.starts_with("+1555")).unwrap().to_owned();
        (number, serde_json::from_str(&log).unwrap())
    };
    project.query("maestro.db", sql).into_iter().map(by_caller).collect()
}

/// A voice gets a message's sentences without the space between them.
fn length_of(text: &str) -> Duration {
    SpeechVendors::PACE * (text.trim().len() - text.trim().matches(". ").count()) as u32
}

fn number(call: usize) -> String {
    format!("+1555{call:07}")
}

impl Outage {
    pub async fn run(&self) -> Report {
        let (model, vendors) =
            (Model::with_delays(FIRST_TOKEN, NEXT_TOKEN).await, SpeechVendors::start(ENGINE_DELAY).await);
        model.will(vec![Answer::text(REPLY); 10 * TURNS * self.calls]);
        let words = TURNS * vendors.will_count_frames(&sentence());
        let model_address = model.api_base.split('/').nth(2).unwrap().parse().unwrap();
        let fuse =
            Fuse::before(if self.service == Service::Model { model_address } else { vendors.address }).await;
        let list = |service, first: String, spare: String| match service == self.service {
            true => format!("[{{{first}}}, {{{spare}}}]"),
            false => format!("[{{{spare}}}]"),
        };
        let [asr, tts] = [Service::Asr, Service::Tts].map(|service| {
            let first = SpeechVendors::engine(self.engine, fuse.address);
            list(service, first, SpeechVendors::engine("deepgram", vendors.address))
        });
        let [first, spare] = [fuse.address, model_address].map(|at| {
            format!("provider: openai, model: stand-in, api_key: {}, api_base: 'http://{at}/v1'", Model::KEY)
        });
        let project = Project::small(&format!(
            "llm: {{model_group: main}}\nmodel_groups: [{{id: main, models: {}}}]\n\
             channels: {{twilio_media_streams: {{asr: {asr}, tts: {tts}, silence_timeout: 600}}}}\n\
             limits: {{concurrent_calls: {}, requests_per_address: 10000/min}}",
            list(Service::Model, first, spare),
            self.calls
        ))
        .with("responses.yml", &format!("responses:\n  utter_greet:\n    - text: {GREETING}\n"));
        let daemon = project.run().await;

        let (dial, mut random) = (Arc::new(daemon.dial(None)), fastrand::Rng::with_seed(6));
        let place = |call| tokio::spawn(converse(dial.clone(), call, TURN_LENGTH.mul_f64(random.f64())));
        let calls: Vec<_> = (0..self.calls).map(place).collect();
        // By then the last call has had its greeting, and the first is not yet in its last turn.
        sleep(TURN_LENGTH + length_of(GREETING) + REPLY_IS_OVER).await;
        (if self.freezes { Fuse::freeze } else { Fuse::kill })(&fuse);
        let calls = join_all(calls).await.into_iter().map(Result::unwrap);

        let failures = daemon.wait_for_log("").await.matches(" failed: ").count();
        daemon.signal("TERM").await;
        daemon.exit_code().await;
        let (lost_calls, lost_words, doubled_words, logged_unspoken, dead_air) = Default::default();
        let mut report = Report {
            outage: *self,
            lost_calls,
            lost_words,
            doubled_words,
            logged_unspoken,
            dead_air,
            failures,
        };
        let logs = logs_by_caller(&project);
        for (call, heard) in calls.enumerate() {
            match heard {
                Some(heard) => report.add(&heard, &logs[&number(call)], words),
                None => report.lost_calls += 1,
            }
        }
        report.dead_air.sort();
        report
    }
}

async fn converse(dial: Arc<Dial>, call: usize, after: Duration) -> Option<Heard> {
    sleep(after).await;
    let (mut caller, mut heard) = (dial.call(&number(call)).await.ok()?, Heard::default());
    heard.listen(&mut caller, GREETING).await.ok()?;
    for _ in 0..TURNS {
        caller.say(&sentence()).await.ok()?;
        heard.listen(&mut caller, REPLY).await.ok()?;
    }
    caller.hang_up().await;
    Some(heard)
}

impl Heard {
    /// The stand-in's voice has no silent sample.
    async fn listen(&mut self, caller: &mut Caller, expected: &str) -> Result<(), NoSpeech> {
        let (goal, mut quiet_since) = (self.audible + length_of(expected), Duration::ZERO);
        let time = |samples: usize| Duration::from_micros(125) * samples as u32;
        while self.audible < goal {
            let speech = caller.listen(PATIENCE / 6, REPLY_IS_OVER).await?;
            let holes = speech.audio.samples.split(|&sample| sample != 0).map(<[i16]>::len);
            let longest =
                time(holes.clone().max().unwrap_or(0)).max(speech.delay.saturating_sub(quiet_since));
            self.dead_air = self.dead_air.max(longest);
            self.audible += time(speech.audio.samples.len() - holes.sum::<usize>());
            quiet_since = speech.delay + speech.audio.duration();
        }
        Ok(())
    }
}

impl Report {
    fn add(&mut self, heard: &Heard, log: &[Record], words: usize) {
        let (mut understood, mut spoken) = (0, HashMap::new());
        for record in log {
            match &record.event {
                Event::User { text } => understood += text.split_whitespace().count(),
                Event::Bot { message, .. } => drop(spoken.insert(message.id, message.text.clone())),
                Event::Cut { message, heard } => spoken.get_mut(message).unwrap().truncate(*heard),
                _ => {}
            }
        }
        let logged: Duration = spoken.values().map(|text| length_of(text)).sum();
        self.lost_words += usize::from(understood < words);
        self.doubled_words += usize::from(understood > words);
        self.logged_unspoken += usize::from(logged > heard.audible);
        self.dead_air.push(heard.dead_air);
    }

    /// The blow was felt, and harmed no call.
    pub fn is_flawless(&self) -> bool {
        self.failures > 0
            && self.lost_calls + self.lost_words + self.doubled_words + self.logged_unspoken == 0
    }

    pub fn longest_dead_air(&self) -> Duration {
        self.dead_air.last().copied().unwrap_or_default()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { outage, lost_calls, lost_words, doubled_words, logged_unspoken, dead_air, failures } =
            self;
        let name = if outage.service == Service::Model { "openai" } else { outage.engine };
        let blow = if outage.freezes { "frozen" } else { "killed" };
        let median = dead_air.get(dead_air.len() / 2).copied().unwrap_or_default().as_millis();
        write!(
            f,
            "{:?} {name}, {blow} in {} calls ({failures} failures logged): {lost_calls} lost, {lost_words} lost \
             words, {doubled_words} doubled words, {logged_unspoken} logged unspoken words; a call's longest dead \
             air: p50 {median} ms, at most {} ms",
            outage.service,
            outage.calls,
            self.longest_dead_air().as_millis()
        )
    }
}
