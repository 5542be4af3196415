//! A call without a carrier, whose audio moves as fast as the engines allow.

use maestro_tests::{Project, in_time};
use maestro_voice::audio::{Clip, Format};
use maestro_voice::{Abilities, Action, Engines, Event, Input, Line, Message};

pub struct Phone {
    pub line: Line,
    format: Format,
    pub has_hung_up: bool,
    pub cuts: Vec<usize>,
}

impl Phone {
    /// `asr` and `tts` hold the keys of each entry.
    pub fn open(asr: &[String], tts: &[String], format: Format) -> Self {
        let list = |entries: &[String]| format!("[{{{}}}]", entries.join("}, {"));
        let channel = format!("{{asr: {}, tts: {}, silence_timeout: 600}}", list(asr), list(tts));
        let folder =
            Project::small(&format!("llm: {{provider: builtin}}\nchannels: {{audiosocket: {channel}}}"));
        let loaded = maestro_config::Project::load(folder.path(), None);
        assert!(!loaded.diagnostics.has_errors(), "{channel}");
        let settings = &loaded.project.integrations.channels.voice[0].voice;
        let engines = Engines::load(settings, &loaded.project.env).unwrap();
        let mut line = Line::open(&engines, format, Abilities { clear: true, mark: true });
        assert_eq!(line.next_action(), Some(Action::Submit(Input::Start)));
        Self { line, format, has_hung_up: false, cuts: Vec::new() }
    }

    pub async fn next(&mut self) -> Action {
        in_time("the line to act", self.line.work()).await;
        self.line.next_action().unwrap()
    }

    /// Runs the engines meanwhile.
    pub async fn during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        tokio::select! {
            done = wait => done,
            action = self.next() => panic!("{action:?}"),
        }
    }

    pub fn begin_saying(&mut self, text: &str) {
        let message = Message { id: 1, text: text.into(), is_interruptible: true, is_fixed: false };
        self.line.handle(Event::Message(message));
    }

    /// What the caller hears of `text`.
    pub async fn say(&mut self, text: &str) -> Clip {
        self.begin_saying(text);
        self.listen().await
    }

    /// Until the bot has nothing more to say.
    pub async fn listen(&mut self) -> Clip {
        let mut played = Vec::new();
        while self.line.has_more_to_say() {
            match self.next().await {
                Action::Play(audio) => played.extend(audio),
                Action::Mark(mark) => self.line.handle(Event::Mark(mark)),
                Action::Interrupt => self.line.handle(Event::Done(None)),
                Action::Cut { heard, .. } => self.cuts.push(heard),
                other => assert_eq!(other, Action::Clear),
            }
        }
        self.has_hung_up = self.line.next_action() == Some(Action::HangUp);
        Clip::decoded(self.format, &played)
    }

    /// In frames of 20 ms.
    pub fn hear(&mut self, clip: &Clip) {
        let frame = self.format.bytes_in(std::time::Duration::from_millis(20));
        clip.encoded(self.format).chunks(frame).for_each(|audio| self.line.hear(audio));
    }

    pub async fn next_turn(&mut self) -> String {
        let mut words = String::new();
        loop {
            match self.next().await {
                Action::Submit(Input::Speech(words)) => return words,
                Action::Propose(proposed) => words = proposed,
                Action::Commit => return words,
                other => assert_eq!(other, Action::Abandon),
            }
        }
    }
}
