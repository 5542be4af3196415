use super::*;
use crate::audio::{Clip, Encoding};
use crate::testing::{PROMPTS, joined, noise, prompt, silero, tones, trimmed, with_noise};

impl Detector {
    /// All that the audio so far leads to, as if Silero's answers took no time.
    pub(crate) async fn findings(&mut self) -> Vec<Activity> {
        let mut found = Vec::new();
        let collect = |cx: &mut Context<'_>| {
            while let Poll::Ready(activity) = self.poll(cx) {
                found.push(activity);
            }
            let is_busy = self.sound.as_ref().is_some_and(|sound| sound.search.is_some());
            if is_busy { Poll::Pending } else { Poll::Ready(()) }
        };
        std::future::poll_fn(collect).await;
        found
    }
}

/// What is reported, and after how many milliseconds of audio.
async fn detect(clip: &Clip, format: Format, silero: Option<Silero>) -> Vec<(Activity, u128)> {
    let (mut detector, mut found) = (Detector::new(format, silero), Vec::new());
    let frame = format.bytes_in(Duration::from_millis(20));
    for (audio, count) in clip.encoded(format).chunks(frame).zip(1..) {
        detector.hear(audio);
        found.extend(detector.findings().await.into_iter().map(|activity| (activity, count * 20)));
    }
    found
}

fn first_speech(found: &[(Activity, u128)]) -> Option<u128> {
    found.iter().find(|(activity, _)| *activity == Activity::Speech).map(|(_, at)| *at)
}

#[tokio::test]
async fn speech_is_found_within_its_first_syllable_and_its_end_at_once() {
    let wideband = Format { encoding: Encoding::Linear16, rate: 48_000 };
    for (silero, format) in
        [(Some(silero()), Format::TELEPHONE), (None, Format::TELEPHONE), (Some(silero()), wideband)]
    {
        for (name, _) in PROMPTS {
            let speech = trimmed(prompt(name));
            let found = detect(
                &joined([noise(30.0, 1000), speech.clone(), noise(30.0, 500)]),
                format,
                silero.clone(),
            )
            .await;
            let onset = first_speech(&found).expect(name) - 1000;
            let (last, at) = found[found.len() - 1];
            let lag = at as i128 - 1000 - speech.duration().as_millis() as i128;
            assert!(
                onset <= 120 && matches!(last, Activity::Pause { .. }) && (0..=140).contains(&lag),
                "{name}: {found:?}"
            );
        }
    }
}

#[tokio::test]
async fn quiet_and_noisy_speech_is_found() {
    for (name, _) in PROMPTS {
        let padded = joined([noise(0.0, 2000), prompt(name), noise(0.0, 1000)]);
        let quiet = Clip { rate: RATE, samples: padded.samples.iter().map(|sample| sample / 16).collect() };
        for clip in [quiet, with_noise(&padded, 10.0)] {
            let found = detect(&clip, Format::TELEPHONE, Some(silero())).await;
            assert!(first_speech(&found).is_some_and(|at| (2000..2600).contains(&at)), "{name}: {found:?}");
            assert!(matches!(found[..], [.., (Activity::Pause { .. }, _)]));
        }
    }
}

#[tokio::test]
async fn tones_and_noise_are_not_speech() {
    let sounds = [
        tones(&[770.0, 1336.0], 150),
        tones(&[941.0, 1477.0], 400),
        tones(&[440.0, 480.0], 2000),
        tones(&[425.0], 1000),
        noise(4000.0, 200),
        noise(1000.0, 3000),
    ];
    for silero in [Some(silero()), None] {
        for (index, sound) in sounds.iter().enumerate() {
            let clip = joined([noise(30.0, 510), sound.clone(), noise(30.0, 500)]);
            let found = detect(&clip, Format::TELEPHONE, silero.clone()).await;
            assert_eq!(first_speech(&found), None, "sound {index}, Silero {}", silero.is_some());
            assert!(matches!(found[..], [.., (Activity::Pause { .. }, _)]));
        }
    }
}

#[tokio::test]
async fn noise_that_begins_during_speech_does_not_hold_the_turn_open() {
    let clip = joined([trimmed(prompt("auth-thankyou")), noise(1500.0, 5000)]);
    let found = detect(&clip, Format::TELEPHONE, Some(silero())).await;
    assert!(matches!(found[..], [.., (Activity::Pause { .. }, ..4000)]), "{found:?}");
}

#[tokio::test]
async fn a_pause_seems_no_longer_in_noise_once_the_masked_part_is_taken_off() {
    let (first, second) = (trimmed(prompt("conf-onlyperson")), trimmed(prompt("agent-pass")));
    let inside_pause = 2400 + first.duration().as_millis();
    let speech = joined([noise(0.0, 2000), first, noise(0.0, 500), second]);
    for decibels in [40.0, 20.0, 10.0] {
        let found = detect(&with_noise(&speech, decibels), Format::TELEPHONE, Some(silero())).await;
        let next = found.partition_point(|(_, at)| *at <= inside_pause);
        let [(Activity::Pause { masked }, paused), (Activity::Sound, resumed)] = found[next - 1..=next]
        else {
            panic!("{found:?}");
        };
        let seeming = resumed - paused + PAUSE.as_millis() - masked.as_millis();
        assert!((100..680).contains(&seeming), "{seeming} ms at {decibels} dB");
    }
}
