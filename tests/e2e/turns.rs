//! Turn taking on real calls, with stand-ins for the providers.

use maestro_channels::twilio::caller::{Caller, NoSpeech, Speech};
use maestro_tests::{Answer, Daemon, Model, PATIENCE, Project, SpeechVendors, http, sentence, word};
use maestro_voice::audio::Clip;
use serde_json::{Value, json};
use std::time::Duration;

const RECOGNIZERS: [&str; 2] = ["deepgram", "deepgram_flux"];
const STORY: &str = "Welcome to the shop where everything is cheaper today than it was yesterday.";
const BOOK: &str = "---\nname: Book\ndescription: Book a table.\n---\n\nBook it with the tool.\n";
/// It runs until there is a file named `go`.
const BOOKING_TOOL: &str = r#"
import asyncio, pathlib
from rasa.calm_v2.tools.decorator import tool

@tool(description="Book a table.")
async def book_table() -> dict:
    root = pathlib.Path(__file__).parents[2]
    with open(root / "bookings", "a") as bookings:
        bookings.write("one")
    print("the booking has begun", flush=True)
    while not (root / "go").exists():
        await asyncio.sleep(0.01)
    return {"table": "by the window"}
"#;

pub struct Shop {
    pub project: Project,
    pub daemon: Daemon,
    pub model: Model,
    pub deepgram: SpeechVendors,
}

impl Shop {
    /// `settings` are the channel's, and `files` are added to the project.
    pub async fn open(asr: &str, settings: &str, greeting: &str, files: &[(&str, &str)]) -> Self {
        let (model, deepgram) = (Model::start().await, SpeechVendors::start(Duration::ZERO).await);
        let channel =
            format!("channels:\n  twilio_media_streams: {{{}, {settings}}}", deepgram.settings(asr));
        let project = Project::small(&model.integrations(&channel))
            .with("responses.yml", &format!("responses:\n  utter_greet:\n    - text: {greeting}\n"))
            .with_env("MAESTRO_ADMIN_TOKEN", "admin");
        let project = files.iter().fold(project, |project, (file, text)| project.with(file, text));
        Self { daemon: project.run().await, project, model, deepgram }
    }

    /// Returns as the greeting begins.
    pub async fn call(&self) -> Caller {
        let caller = self.daemon.dial(None).call("+15555550100").await.unwrap();
        caller.wait_for_speech(PATIENCE).await.unwrap();
        caller
    }

    /// The messages of the first request that holds `words`, from the greeting on.
    pub async fn request_with(&self, words: &str) -> Vec<Value> {
        for count in 1.. {
            self.model.wait_for_requests(count).await;
            let mut messages = self.model.requests()[count - 1]["messages"].as_array().unwrap().clone();
            messages.drain(..messages.iter().position(|message| message["role"] == "assistant").unwrap());
            if messages.iter().any(|message| message["content"].to_string().contains(words)) {
                return messages;
            }
        }
        unreachable!()
    }

    async fn metric(&self, name: &str) -> u32 {
        let response = http().get(self.daemon.url("/metrics")).bearer_auth("admin").send().await.unwrap();
        let text = response.text().await.unwrap();
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).expect(&text)
    }
}

pub async fn hear(caller: &mut Caller) -> Speech {
    caller.listen(PATIENCE, Duration::from_millis(400)).await.unwrap()
}

fn quiet(ms: usize) -> Clip {
    Clip { rate: 8000, samples: vec![0; ms * 8] }
}

/// How much of the stand-in's tone it holds.
fn sounding(speech: &Speech) -> Duration {
    Duration::from_micros(125) * speech.audio.samples.iter().filter(|&&sample| sample != 0).count() as u32
}

fn time_to_say(text: &str) -> Duration {
    SpeechVendors::PACE * text.len() as u32
}

fn contents(messages: &[Value], role: &str) -> Vec<String> {
    let own = messages.iter().filter(|message| message["role"] == role);
    own.filter_map(|message| Some(message["content"].as_str()?.to_owned())).collect()
}

/// A call's opening, as an ordered block with these steps.
pub fn opening(steps: &str) -> (&'static str, String) {
    let skill = format!(
        "---\nname: Open\ndescription: Open.\n---\n\n:::ordered_block id=main\nsteps: [{steps}]\n:::\n"
    );
    ("skills/default_session_start/skill.md", skill)
}

async fn each_recognizer(test: impl AsyncFn(&str)) {
    futures_util::future::join_all(RECOGNIZERS.map(|asr| test(asr))).await;
}

#[tokio::test]
async fn real_words_clear_the_carrier_and_the_history_keeps_only_what_was_played() {
    each_recognizer(async |asr| {
        let shop = Shop::open(asr, "", STORY, &[("responses.yml", &without_holding_line(STORY))]).await;
        shop.deepgram.will_hear(&["Wait."]);
        shop.model.hold(true);
        let mut caller = shop.call().await;
        caller.say(&quiet(1200)).await.unwrap();
        caller.say(&word()).await.unwrap();
        let greeting = hear(&mut caller).await;
        assert!(greeting.was_cut && sounding(&greeting) < time_to_say(STORY));

        let request = shop.request_with("Wait.").await;
        let kept = contents(&request, "assistant").concat();
        let kept = kept.strip_suffix(" [interrupted]").expect(&kept);
        assert!(
            kept.starts_with("Welcome") && time_to_say(kept) <= sounding(&greeting) + SpeechVendors::PACE,
            "{kept}"
        );
        shop.model.hold(false);
        assert_eq!(sounding(&hear(&mut caller).await), time_to_say(Model::UNSCRIPTED));
    })
    .await;
}

#[tokio::test]
async fn the_bot_goes_on_after_a_murmur_and_a_cough() {
    each_recognizer(async |asr| {
        let shop = Shop::open(asr, "", STORY, &[]).await;
        shop.deepgram.will_hear(&["Yes.", ""]);
        let mut caller = shop.call().await;
        for clip in [quiet(900), word(), quiet(900), word()] {
            caller.say(&clip).await.unwrap();
        }
        let mut heard = Duration::ZERO;
        while heard < time_to_say(STORY) {
            heard += sounding(&hear(&mut caller).await);
        }
        assert!(shop.metric("maestro_false_interruptions_total").await > 0);
        assert!(shop.model.requests().is_empty() && shop.deepgram.spoken() == [STORY]);
    })
    .await;
}

#[tokio::test]
async fn a_cough_before_the_answer_does_not_lose_it() {
    let shop = Shop::open("deepgram", "", "Hi.", &[("responses.yml", &without_holding_line("Hi."))]).await;
    shop.deepgram.will_hear(&["What do I owe?", ""]);
    shop.model.will(vec![Answer::text("You owe **$12.40** today."); 2]);
    shop.model.hold(true);
    let mut caller = shop.call().await;
    hear(&mut caller).await;
    for clip in [sentence(), quiet(1000), word(), quiet(300)] {
        caller.say(&clip).await.unwrap();
    }
    shop.model.hold(false);
    assert_eq!(sounding(&hear(&mut caller).await), time_to_say("You owe 12 dollars and 40 cents today."));
}

/// Responses for a test that holds the model for as long as it likes.
fn without_holding_line(greeting: &str) -> String {
    format!("responses: {{utter_greet: [{{text: {greeting}}}], utter_please_wait: [{{text: '...'}}]}}")
}

async fn booking() -> (Shop, Caller) {
    let files = [("skills/book/skill.md", BOOK), ("skills/book/tools.py", BOOKING_TOOL)];
    let shop = Shop::open("deepgram", "", "Hi.", &files).await;
    shop.deepgram.will_hear(&["Book a table.", "Make it eight."]);
    shop.model.will([
        Answer::call("activate", json!({"target_id": "book"})),
        Answer::call("book_table", json!({})),
    ]);
    let mut caller = shop.call().await;
    hear(&mut caller).await;
    (shop, caller)
}

#[tokio::test]
async fn words_during_a_tool_or_as_it_ends_are_answered_after_its_one_result() {
    let speak_over = async |ends_first: bool| {
        let (shop, mut caller) = booking().await;
        let finish = || std::fs::write(shop.project.path().join("go"), "").unwrap();
        caller.say(&sentence()).await.unwrap();
        shop.daemon.wait_for_log("the booking has begun").await;
        if ends_first {
            finish();
        }
        caller.say(&sentence()).await.unwrap();
        caller.say(&quiet(300)).await.unwrap();
        finish();

        let request = shop.request_with("Make it eight.").await;
        assert_eq!(contents(&request, "user"), ["Book a table.", "Make it eight."]);
        assert_eq!(contents(&request, "tool").concat().matches("by the window").count(), 1);
        assert_eq!(std::fs::read_to_string(shop.project.path().join("bookings")).unwrap(), "one");
    };
    tokio::join!(speak_over(true), speak_over(false));
}

#[tokio::test]
async fn a_reply_that_is_prepared_early_and_abandoned_leaves_no_trace_but_a_count() {
    let (shop, mut caller) = booking().await;
    caller.say(&sentence()).await.unwrap();
    shop.model.wait_for_requests(1).await;
    caller.say(&quiet(200)).await.unwrap();
    shop.model.will([]);
    caller.say(&sentence()).await.unwrap();
    assert!(!caller.has_news());
    let request = shop.request_with("Make it eight.").await;
    assert_eq!(contents(&request, "user"), ["Book a table. Make it eight."]);
    assert!(contents(&request, "tool").is_empty() && shop.model.requests().len() == 2);
    assert_eq!(shop.metric("maestro_abandoned_model_requests_total").await, 1);
}

#[tokio::test]
async fn words_that_the_detector_missed_are_answered_and_their_late_end_joins_them() {
    each_recognizer(async |asr| {
        let shop = Shop::open(asr, "", "Hi.", &[]).await;
        // The caller will not have heard a whole word of it.
        shop.model.will([Answer::text("Antidisestablishmentarianism.")]);
        let mut caller = shop.call().await;
        hear(&mut caller).await;
        shop.deepgram.report("A table for");
        caller.wait_for_speech(PATIENCE).await.unwrap();
        shop.deepgram.report("two.");
        let request = shop.request_with("two.").await;
        assert_eq!(contents(&request, "user"), ["A table for two."]);
        assert_eq!(contents(&request, "assistant"), ["Hi."]);
    })
    .await;
}

#[tokio::test]
async fn a_number_arrives_whole_and_the_goodbye_is_heard_before_the_hang_up() {
    let give_number = async |is_keyed: bool| {
        let (file, skill) = opening(
            "{id: ask, collect: code, utterance: utter_greet}, {id: bye, action: utter_code}, \
             {id: end, action: action_hangup}",
        );
        let files = [
            (file, skill.as_str()),
            (
                "skills/default_session_start/memory.yml",
                "schema:\n  public:\n    code: {type: text, digits: 4}\n",
            ),
            (
                "skills/default_session_start/responses.yml",
                "responses:\n  utter_code:\n    - text: Got {code}\n",
            ),
        ];
        let settings = if is_keyed { "silence_timeout: 1" } else { "" };
        let shop = Shop::open("deepgram", settings, "What is your code, please?", &files).await;
        shop.deepgram.will_hear(&["Four, zero,", "seven, two."]);
        let mut caller = shop.call().await;
        if is_keyed {
            caller.say(&quiet(500)).await.unwrap();
            for keys in ["4", "07"] {
                caller.press(keys).await.unwrap();
                caller.say(&quiet(1500)).await.unwrap();
            }
            hear(&mut caller).await;
            caller.press("2").await.unwrap();
        } else {
            hear(&mut caller).await;
            for clip in [word(), quiet(900), word()] {
                caller.say(&clip).await.unwrap();
            }
        }
        let goodbye = caller.listen(PATIENCE, PATIENCE).await.unwrap();
        assert_eq!(caller.wait_for_speech(PATIENCE).await, Err(NoSpeech::HungUp));
        // A reply to the first group may have been prepared and dropped.
        let spoken: Vec<_> =
            shop.deepgram.spoken().into_iter().skip_while(|text| !text.contains("Got")).collect();
        assert_eq!(spoken[0], "Got 4072");
        assert_eq!(sounding(&goodbye), time_to_say(&spoken.concat()));
    };
    tokio::join!(give_number(true), give_number(false));
}
