//! One suite for every hosted engine, against stand-ins that enforce their vendors' rules.

use super::line::Phone;
use futures_util::FutureExt;
use futures_util::future::join_all;
use maestro_stand_ins::{Fault, Fuse, SpeechVendors};
use maestro_tests::sentence;
use maestro_voice::audio::{Clip, Encoding, Format};
use maestro_voice::{Action, Event};
use std::time::Duration;

const WIDE: Format = Format { encoding: Encoding::Linear16, rate: 48_000 };
/// So that a busy machine causes no fail-over.
const PATIENT: &str = "patience: 120";
const TEXT: &str = "Tom & <Ann> won.";

async fn vendors() -> SpeechVendors {
    SpeechVendors::start(Duration::ZERO).await
}

fn entry(name: &str, vendors: &SpeechVendors, keys: &str) -> String {
    format!("{}, {keys}", SpeechVendors::engine(name, vendors.address))
}

/// Its recognizer reaches nobody until somebody speaks.
fn speaker(vendors: &SpeechVendors, tts: &[String], format: Format) -> Phone {
    Phone::open(&[entry("openai", vendors, "")], tts, format)
}

fn listener(vendors: &SpeechVendors, asr: &[String], format: Format) -> Phone {
    let mut phone = Phone::open(asr, &[entry("openai", vendors, "")], format);
    phone.line.handle(Event::Done(None));
    phone.hear(&silence(1000));
    phone
}

fn silence(ms: usize) -> Clip {
    Clip { rate: 8000, samples: vec![0; 8 * ms] }
}

/// The stand-in's tone for so many bytes of text, and nothing else.
#[track_caller]
fn assert_tone(name: &str, clip: &Clip, bytes: usize) {
    let expected = SpeechVendors::PACE * bytes as u32;
    assert!(clip.duration().abs_diff(expected) < Duration::from_millis(1), "{name}: {:?}", clip.duration());
    let crossings = clip.samples.windows(2).filter(|pair| (pair[0] < 0) != (pair[1] < 0)).count();
    let hertz = crossings as f64 / 2.0 / expected.as_secs_f64();
    let peak = clip.samples.iter().map(|sample| sample.unsigned_abs()).max().unwrap();
    assert!((hertz - 400.0).abs() < 5.0 && (3500..6000).contains(&peak), "{name}: {hertz} Hz, up to {peak}");
}

async fn each<const N: usize>(names: [&'static str; N], test: impl AsyncFn(&'static str, &SpeechVendors)) {
    let check = async |name| {
        let vendors = vendors().await;
        test(name, &vendors).await;
        assert_eq!(vendors.breaches(), [""; 0], "{name}");
    };
    join_all(names.map(check)).await;
}

#[tokio::test]
async fn every_voice_speaks_text_as_text_in_any_format_and_counts_it() {
    for format in [Format::TELEPHONE, WIDE] {
        each(SpeechVendors::VOICES, async |name, vendors| {
            let mut phone = speaker(vendors, &[entry(name, vendors, PATIENT)], format);
            assert_tone(name, &phone.say(TEXT).await, TEXT.len());
            assert_eq!(vendors.spoken(), [TEXT], "{name}");
            assert_eq!(phone.line.take_used().characters, TEXT.len() as u64);
        })
        .await;
    }
}

#[tokio::test]
async fn every_voice_keeps_its_vendors_limits_through_many_quick_replies() {
    each(SpeechVendors::VOICES, async |name, vendors| {
        let mut phone = speaker(vendors, &[entry(name, vendors, PATIENT)], Format::TELEPHONE);
        for _ in 0..45 {
            assert_tone(name, &phone.say("Go.").await, 3);
        }
    })
    .await;
}

#[tokio::test]
async fn no_voice_lets_late_audio_of_a_cancelled_text_through() {
    each(SpeechVendors::VOICES, async |name, vendors| {
        let mut phone = speaker(vendors, &[entry(name, vendors, PATIENT)], Format::TELEPHONE);
        phone.begin_saying("This goes on for much longer than anybody would care to hear.");
        assert!(matches!(phone.next().await, Action::Play(_)));
        phone.line.handle(Event::Typed("Stop".into()));
        phone.line.handle(Event::Done(None));
        while phone.line.next_action().is_some() {}
        assert_tone(name, &phone.say(TEXT).await, TEXT.len());
    })
    .await;
}

#[tokio::test]
async fn no_container_split_sample_or_other_rate_is_heard_as_noise() {
    each(SpeechVendors::VOICES, async |name, vendors| {
        vendors.will_fail([Fault::Wrapped]);
        let mut phone = speaker(vendors, &[entry(name, vendors, PATIENT)], Format::TELEPHONE);
        assert_tone(name, &phone.say(TEXT).await, TEXT.len());
    })
    .await;
}

#[tokio::test]
async fn a_voice_that_is_mute_or_errs_is_never_played_and_the_next_says_it_all() {
    let meet = async |fault| {
        each(SpeechVendors::VOICES, async |name, first| {
            let (spare, keys) = (vendors().await, if fault == Fault::Mute { "" } else { PATIENT });
            first.will_fail([fault; 2]);
            let voices = [entry(name, first, keys), entry("cartesia", &spare, PATIENT)];
            let mut phone = speaker(first, &voices, Format::TELEPHONE);
            assert_tone(name, &phone.say(TEXT).await, TEXT.len());
            assert_tone(name, &phone.say("Go.").await, 3);
            assert_eq!(spare.spoken(), [TEXT, "Go."], "{name}, {fault:?}");
            assert!(first.spoken().len() <= 1 && phone.cuts.is_empty(), "{name}, {fault:?}");
        })
        .await
    };
    join_all([Fault::Mute, Fault::NoCredit, Fault::ErrorAsAudio].map(meet)).await;
}

#[tokio::test]
async fn a_voice_that_dies_is_continued_from_the_clause_that_it_had_not_finished() {
    const REST: &str = "It left. It will reach you soon.";
    each(SpeechVendors::VOICES, async |name, first| {
        let spare = vendors().await;
        let mut phone =
            speaker(first, &[entry(name, first, PATIENT), entry("rime", &spare, PATIENT)], Format::TELEPHONE);
        first.will_fail([Fault::Wrapped, Fault::Dies, Fault::Dies]);
        phone.say(&format!("Yes. {REST}")).await;
        assert_eq!(first.spoken(), ["Yes.", REST, "It will reach you soon."], "{name}");
        assert_eq!((spare.spoken(), phone.cuts), (vec!["It will reach you soon.".into()], vec![]), "{name}");
    })
    .await;
}

#[tokio::test]
async fn a_voice_whose_idle_connection_was_closed_speaks_the_next_reply() {
    each(["deepgram", "cartesia", "azure", "elevenlabs", "rime"], async |name, vendors| {
        vendors.close_idle_after(Some(Duration::from_millis(50)));
        let mut phone = speaker(vendors, &[entry(name, vendors, PATIENT)], Format::TELEPHONE);
        phone.during(vendors.wait_for_idle_closes(2)).await;
        vendors.close_idle_after(None);
        assert_tone(name, &phone.say(TEXT).await, TEXT.len());
    })
    .await;
}

#[tokio::test]
async fn with_a_wrong_key_a_voice_is_not_tried_again_and_nothing_counts_as_heard() {
    each(SpeechVendors::VOICES, async |name, vendors| {
        let wrong = entry(name, vendors, PATIENT).replace(SpeechVendors::KEY, "wrong-key");
        let mut phone = speaker(vendors, &[wrong], Format::TELEPHONE);
        let apology = phone.say(TEXT).await;
        assert!(phone.has_hung_up && apology.duration() > Duration::from_secs(4), "{name}");
        assert_eq!((phone.cuts, vendors.refused_keys()), (vec![0], 1), "{name}");
    })
    .await;
}

#[tokio::test]
async fn every_recognizer_hears_turn_after_turn_in_any_format_with_its_key_terms() {
    for format in [Format::TELEPHONE, WIDE] {
        each(SpeechVendors::RECOGNIZERS, async |name, vendors| {
            let mut phone =
                listener(vendors, &[entry(name, vendors, "patience: 120, keyterm: [A&B]")], format);
            for words in ["Where is my order?", "And the other?"] {
                vendors.will_hear(&[words]);
                phone.hear(&sentence());
                assert_eq!(phone.next_turn().await, words, "{name}");
                phone.line.handle(Event::Done(None));
                // Words that come sooner count as the late end of this turn.
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            assert_eq!(vendors.key_terms(), ["A&B"], "{name}");
            assert!(phone.line.take_used().audio >= 2 * sentence().duration(), "{name}");
        })
        .await;
    }
}

#[tokio::test]
async fn an_older_deepgram_model_gets_its_key_terms_as_keywords() {
    let vendors = vendors().await;
    let older = entry("deepgram", &vendors, "patience: 120, model: nova-2-general, keyterm: [Dover]");
    let mut phone = listener(&vendors, &[older], Format::TELEPHONE);
    vendors.will_hear(&["To Dover."]);
    phone.hear(&sentence());
    assert_eq!((phone.next_turn().await, vendors.key_terms()), ("To Dover.".into(), vec!["Dover".into()]));
}

#[tokio::test]
async fn a_recognizer_is_told_another_language_in_its_models_own_way() {
    each(["deepgram", "deepgram_flux", "openai"], async |name, vendors| {
        let german = entry(name, vendors, "patience: 120, language: de, keyterm: [Kiel]");
        let german = german.replace("model: stand-in", "model: gpt-transcribe");
        let mut phone = listener(vendors, &[german], Format::TELEPHONE);
        vendors.will_hear(&["Nach Kiel."]);
        phone.hear(&sentence());
        assert_eq!(phone.next_turn().await, "Nach Kiel.", "{name}");
        assert_eq!(
            (vendors.language(), vendors.key_terms()),
            (Some("de".into()), vec!["Kiel".into()]),
            "{name}"
        );
    })
    .await;
}

#[tokio::test]
async fn no_word_is_lost_or_doubled_when_a_recognizer_is_cut_killed_or_frozen_in_mid_sentence() {
    let meet = async |(blow, keys): (fn(&Fuse), &str)| {
        each(SpeechVendors::RECOGNIZERS, async |name, vendors| {
            let (fuse, said) = (Fuse::before(vendors.address).await, sentence());
            let words = vendors.will_count_frames(&said);
            let first = format!("{}, {keys}", SpeechVendors::engine(name, fuse.address));
            let mut phone = listener(vendors, &[first, entry("azure", vendors, PATIENT)], Format::TELEPHONE);
            phone.hear(&said);
            assert_eq!(phone.next_turn().await.split(' ').count(), words, "{name}");
            phone.line.handle(Event::Done(None));

            let (start, end) = said.samples.split_at(160 * 30);
            phone.hear(&Clip { rate: 8000, samples: start.into() });
            // Once, so that some of it is sent.
            _ = phone.line.work().now_or_never();
            blow(&fuse);
            phone.hear(&Clip { rate: 8000, samples: end.into() });
            assert_eq!(phone.next_turn().await.split(' ').count(), words, "{name}");
        })
        .await
    };
    join_all([(Fuse::cut as fn(&Fuse), PATIENT), (Fuse::kill, PATIENT), (Fuse::freeze, "")].map(meet)).await;
}

#[tokio::test]
async fn with_a_wrong_key_a_recognizer_is_not_tried_again_and_the_caller_is_told() {
    each(SpeechVendors::RECOGNIZERS, async |name, vendors| {
        let wrong = entry(name, vendors, PATIENT).replace(SpeechVendors::KEY, "wrong-key");
        let mut phone = listener(vendors, &[wrong], Format::TELEPHONE);
        phone.hear(&sentence());
        assert!(matches!(phone.next().await, Action::Play(_)), "{name}");
        phone.listen().await;
        assert_eq!((phone.has_hung_up, vendors.refused_keys()), (true, 1), "{name}");
    })
    .await;
}
