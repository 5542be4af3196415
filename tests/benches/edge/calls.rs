//! Spoken tasks over the Twilio channel, in voices that no test uses.

use crate::requests::{self, Request};
use crate::{bank, log_with};
use futures_util::{StreamExt, stream};
use maestro_config::Env;
use maestro_tests::{Daemon, PATIENCE, Project, Voice};
use maestro_voice::audio::Clip;
use maestro_voice::{LocalModel, Piper};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

const VOICES: [&str; 4] = ["en_US-lessac-medium", "kal", "en_GB-cori-high", "en_US-kristin-medium"];
const MOST_TURNS: usize = 8;
/// The caller makes a request twice at most.
const MOST_REQUESTS: usize = 2;
const PAUSE: Duration = Duration::from_millis(700);
const AFTER_OVERLAP: Duration = Duration::from_secs(2);
const QUESTIONS: [&str; 7] =
    ["ask_pin", "ask_account", "ask_to_account", "ask_card", "ask_amount", "confirm_block", "ask_rephrase"];

struct Bench {
    project: Project,
    daemon: Daemon,
    clips: HashMap<(&'static str, String), Clip>,
    /// The fixed wording that the daemon has spoken.
    cached: Mutex<HashSet<String>>,
    /// Each with whether its reply was cached.
    delays: Mutex<Vec<(Duration, bool)>>,
}

pub async fn run(at_once: usize, range: std::ops::Range<usize>) {
    let tasks: Vec<_> = requests::tasks()
        .into_iter()
        .zip(VOICES.into_iter().cycle())
        .take(range.end)
        .skip(range.start)
        .collect();
    let mut clips = HashMap::new();
    for (request, voice) in &tasks {
        let answers =
            QUESTIONS.iter().filter_map(|question| request.answer(&format!("utter_{question}"), ""));
        for text in answers.chain([request.text, "Yes, please."].map(String::from)) {
            clips.insert((*voice, text.clone()), recorded(voice, &text).await);
        }
    }
    let project = bank();
    let (daemon, cached, delays) = (project.run().await, Mutex::default(), Mutex::default());
    let bench = &Bench { project, daemon, clips, cached, delays };
    let calls = tasks.iter().enumerate().map(async |(number, (request, voice))| {
        (request, bench.call(request, voice, &format!("+1555555{number:04}")).await)
    });
    let outcomes: Vec<_> = stream::iter(calls).buffer_unordered(at_once).collect().await;
    println!("{at_once} at once");
    requests::report(&outcomes);
    for (label, kinds) in [("All replies", &[true, false][..]), ("Cached", &[true]), ("Not cached", &[false])]
    {
        let delays = bench.delays.lock().unwrap();
        let mut delays: Vec<_> =
            delays.iter().filter(|it| kinds.contains(&it.1)).map(|it| it.0.as_millis()).collect();
        delays.sort();
        let at = |percent: usize| {
            delays.get((delays.len() * percent).div_ceil(100).saturating_sub(1)).unwrap_or(&0)
        };
        println!("{label}: p50 {} ms, p95 {} ms, of {} turns", at(50), at(95), delays.len());
    }
    println!(
        "Peak memory: {:.0} MiB, and {:.0} MiB in Python",
        bench.daemon.peak_mebibytes(),
        bench.daemon.workers_mebibytes()
    );
}

/// A take is kept for later runs. Its quiet end is cut off, since delays count from there.
async fn recorded(voice: &'static str, text: &str) -> Clip {
    let name = text.replace(|character: char| !character.is_alphanumeric(), "");
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{voice}-{name}.wav"));
    if !file.exists() && voice.contains('-') {
        let path = LocalModel::Piper(voice.into()).path(&Env::default());
        if !path.exists() {
            let channels = format!(
                "llm: {{provider: builtin}}\nchannels: {{microphone: {{tts: {{name: piper, voice: {voice}}}}}}}"
            );
            let project = bank().with("integrations.yml", &channels);
            // With this process's variables, which may name a proxy or its certificate.
            let project =
                std::env::vars().fold(project, |project, (name, value)| project.with_env(&name, &value));
            project.maestro(&["models", "pull", "."], "").await.succeeded();
        }
        Piper::load(&path).unwrap().speak(text).await.unwrap().write_wav(&file).unwrap();
    } else if !file.exists() {
        Voice::Flite(voice).record(text, &file).await;
    }
    let mut clip = Clip::read_wav(&file).unwrap().resampled(8000);
    clip.samples.truncate(clip.samples.iter().rposition(|sample| sample.unsigned_abs() > 300).unwrap());
    clip
}

impl Bench {
    async fn call(&self, request: &Request, voice: &'static str, phone: &str) -> Option<bool> {
        let mut caller = self.daemon.dial(None).call(phone).await.unwrap();
        caller.listen(PATIENCE, PAUSE).await.unwrap();
        let (mut said, mut delays, mut log) = (Vec::new(), Vec::new(), log_with(&self.project, phone));
        let mut next = Some(request.text.to_owned());
        while let Some(text) = next.take() {
            let Ok(()) = caller.say(&self.clips[&(voice, text.clone())]).await else { break };
            said.push(text);
            let Ok(speech) = caller.listen(PATIENCE, PAUSE).await else { break };
            if speech.delay.is_zero() {
                // Both spoke at once. The agent goes on, or answers, once it has made out the caller's words.
                _ = caller.listen(AFTER_OVERLAP, PAUSE).await;
            }
            let before = log.len();
            log = log_with(&self.project, phone);
            let messages: Vec<&Value> = log[before..]
                .iter()
                .filter_map(|record| record.get("message"))
                .filter(|it| it.is_object())
                .collect();
            let is_cached = self.note(speech.delay, &messages);
            delays.push(format!("{}{}", speech.delay.as_millis(), if is_cached { " cached" } else { "" }));
            if request.verdict(&log).is_some() {
                break;
            }
            let Some(last) = messages.last() else { break };
            next =
                request.answer(last["response"].as_str().unwrap_or_default(), last["text"].as_str().unwrap());
            let requests = said.iter().filter(|text| *text == request.text).count();
            next.take_if(|text| {
                said.len() == MOST_TURNS || text == request.text && requests == MOST_REQUESTS
            });
        }
        caller.hang_up().await;
        let verdict = request.verdict(&log);
        println!("{voice}: {} Delays in ms: {}", request.text, delays.join(", "));
        if verdict != request.skill.map(|_| true) {
            println!("{}", requests::dialogue(&log));
        }
        verdict
    }

    /// Returns whether the reply was cached.
    fn note(&self, delay: Duration, messages: &[&Value]) -> bool {
        let mut cached = self.cached.lock().unwrap();
        let is_cached = messages.first().is_some_and(|first| cached.contains(&first["text"].to_string()));
        // With no delay, the agent was already speaking when the caller ended.
        self.delays.lock().unwrap().extend((!delay.is_zero()).then_some((delay, is_cached)));
        cached.extend(messages.iter().filter(|it| it["fixed"] == true).map(|it| it["text"].to_string()));
        is_cached
    }
}
