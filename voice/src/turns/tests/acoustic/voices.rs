//! The speech and noises that scenes are made of, all at 8 kHz.

use crate::audio::{Clip, Encoding, Format};
use crate::testing::{joined, rms, run, trimmed};
use fastrand::Rng;

/// The level of ordinary telephone speech, -24 dBFS.
pub const SPEECH_LEVEL: f32 = 2000.0;
const FRAME: usize = 160;
const ASTERISK: &str = "/usr/share/asterisk/sounds";
const SPHINX: &str = "/usr/share/pocketsphinx/test/data";
const SENTENCES: &str = "I would like to change. The address on my last. Order number six. It was sent to. \
    My old flat. Could you check. What happened with. The payment I made. Last month. Well I think that. \
    She stopped it first. Is there a shop. Close to the office. How much is left. Thanks for your help.";
const DIGITS: &str = "Four zero seven. Two nine six. Five five eight. Three one four. Six six three. \
    Seven two five. Eight nine zero. One four six.";
const WORDS: &str = "Yes. No. Yeah. Okay. Right. Sure. Wait. Stop. Lost. Six. First. Uh huh.";

pub type Phrase = Vec<f32>;

/// Each inner list is one speaker's.
#[derive(Default)]
pub struct Voices {
    pub sentences: Vec<Vec<Phrase>>,
    pub digits: Vec<Vec<Phrase>>,
    pub words: Vec<Vec<Phrase>>,
}

impl Voices {
    /// The defaults were chosen on these: a recorded woman, several recorded men, and four synthetic voices.
    pub fn for_tuning() -> Self {
        let wav = |name: String| phrases(&Clip::read_wav(format!("{SPHINX}/{name}.wav").as_ref()).unwrap());
        let raw = |name: &str| {
            let bytes = std::fs::read(format!("{SPHINX}/{name}.raw")).unwrap();
            phrases(&Clip::decoded(Format { encoding: Encoding::Linear16, rate: 16_000 }, &bytes))
        };
        let chapter = |page| wav(format!("librivox/sense_and_sensibility_01_austen_64kb-0{page}"));
        let mut voices = Self {
            sentences: vec![
                (1..=5).flat_map(|card| wav(format!("cards/00{card}"))).collect(),
                [870, 880, 890, 920, 930].into_iter().flat_map(chapter).collect(),
                ["goforward", "something"].into_iter().flat_map(raw).collect(),
            ],
            digits: vec![raw("numbers"), raw("tidigits/dhd.2934z")],
            words: Vec::new(),
        };
        voices.add_recorded("en");
        ["kal16", "awb", "rms", "slt"].into_iter().for_each(|voice| voices.add_synthetic(voice));
        voices
    }

    /// Two recorded women and a man. Their language does not matter, since a scene supplies the words.
    pub fn held_out() -> Self {
        let mut voices = Self::default();
        ["fr", "it", "ru"].into_iter().for_each(|language| voices.add_recorded(language));
        voices
    }

    fn add_recorded(&mut self, language: &str) {
        let read = |name: &str| Clip::read_wav(format!("{ASTERISK}/{language}/{name}.wav").as_ref()).unwrap();
        let prompts = |names: &str| names.split(' ').flat_map(|name| phrases(&read(name))).collect();
        let group = |digits: &str| {
            phrases(&joined(digits.chars().map(|digit| trimmed(read(&format!("digits/{digit}"))))))
        };
        self.sentences.push(prompts("demo-congrats demo-instruct vm-instructions vm-intro dir-intro"));
        self.digits.push(["407", "296", "558", "314", "663"].into_iter().flat_map(group).collect());
        self.words.push(prompts("vm-no vm-first vm-last digits/2 digits/6 digits/8 letters/f letters/s"));
    }

    fn add_synthetic(&mut self, voice: &str) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let speak = |text: &str| {
            run("flite", &format!("-voice {voice} -f - -o {}", file.path().display()), text.as_bytes());
            phrases(&Clip::read_wav(file.path()).unwrap())
        };
        self.sentences.push(speak(SENTENCES));
        self.digits.push(speak(DIGITS));
        self.words.push(speak(WORDS));
    }
}

/// Cut at each pause of 200 ms, and trimmed to the first and last frames that are a tenth of the speech's level.
fn phrases(clip: &Clip) -> Vec<Phrase> {
    let samples = clip.resampled(8000).samples;
    let levels: Vec<f32> = samples.as_chunks::<FRAME>().0.iter().map(|frame| rms(frame)).collect();
    let peak = levels.iter().copied().fold(0.0, f32::max);
    let active: Vec<f32> = levels.iter().filter(|&&level| level > peak / 30.0).map(|l| l * l).collect();
    let gain = SPEECH_LEVEL / (active.iter().sum::<f32>() / active.len() as f32).sqrt();
    // A room's noise is no speech, though in some recordings it reaches that tenth.
    let room = levels.iter().copied().fold(f32::MAX, f32::min) * gain;
    let faintest = (4.0 * room).clamp(SPEECH_LEVEL / 10.0, SPEECH_LEVEL / 4.0);
    let loud: Vec<usize> = (0..levels.len()).filter(|&at| levels[at] * gain > faintest).collect();
    let spans = loud.chunk_by(|a, b| b - a <= 10).map(|run| run[0] * FRAME..(run[run.len() - 1] + 1) * FRAME);
    let scaled = |span: std::ops::Range<usize>| samples[span].iter().map(|&s| f32::from(s) * gain).collect();
    let found: Vec<Phrase> = spans.filter(|span| span.len() >= 8 * FRAME).map(scaled).collect();
    assert!(!found.is_empty());
    found
}

/// One or two loud bursts of breath, each with a little voice at its end.
pub fn cough(random: &mut Rng) -> Phrase {
    let mut sound = Vec::new();
    for _ in 0..random.usize(1..=2) {
        let (length, period, mut smoothed) = (random.usize(1600..3200), random.usize(35..70), 0.0);
        sound.extend((0..length).map(|at| {
            let pulse = if at > length / 2 && at % period == 0 { 8.0 } else { 0.0 };
            smoothed = 0.7 * smoothed + random.f32() - 0.5 + pulse;
            smoothed * 8.0 * SPEECH_LEVEL * (-3.5 * at as f32 / length as f32).exp()
        }));
    }
    sound
}
