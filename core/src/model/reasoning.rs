//! Keeps `<think>` spans, and the blank space before a reply, from the user.

/// Each with whether it opens a span.
const TAGS: [(&str, bool); 4] =
    [("<think>", true), ("</think>", false), ("<thought>", true), ("</thought>", false)];

#[derive(Default)]
pub struct ReasoningFilter {
    /// What may turn out to be a tag.
    held: String,
    inside: bool,
    begun: bool,
}

impl ReasoningFilter {
    /// The text that is now known to be for the user.
    pub fn push(&mut self, piece: &str) -> String {
        let mut shown = String::with_capacity(piece.len());
        for character in piece.chars() {
            if character == '<' {
                self.release(&mut shown);
            }
            self.held.push(character);
            match TAGS.iter().find(|(tag, _)| tag.starts_with(&self.held)) {
                Some(&(tag, opens)) if tag == self.held => {
                    self.inside = opens;
                    self.held.clear();
                }
                Some(_) => {}
                None => self.release(&mut shown),
            }
        }
        shown
    }

    /// What was held back in vain, once the reply has ended.
    pub fn finish(&mut self) -> Option<String> {
        let mut shown = String::new();
        self.release(&mut shown);
        (!shown.is_empty()).then_some(shown)
    }

    fn release(&mut self, shown: &mut String) {
        if !self.inside && (self.begun || !self.held.trim().is_empty()) {
            self.begun = true;
            shown.push_str(&self.held);
        }
        self.held.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_is_the_same_however_the_text_is_split() {
        let cases = [
            ("<think>a < b</think>\n\nHé <b>1 <2</b>", "Hé <b>1 <2</b>"),
            ("One <<think>x</thin</think>two<thought>y</thought>.", "One <two."),
            ("\n</think>Yes <thi", "Yes <thi"),
            ("So.<think>never closed </", "So."),
        ];
        for (text, expected) in cases {
            let cuts: Vec<_> = (0..=text.len()).filter(|&at| text.is_char_boundary(at)).collect();
            for (first, second) in cuts.iter().flat_map(|&a| cuts.iter().map(move |&b| (a.min(b), a.max(b))))
            {
                let mut filter = ReasoningFilter::default();
                let pieces = [&text[..first], &text[first..second], &text[second..]];
                let shown = pieces.map(|piece| filter.push(piece)).concat();
                assert_eq!(shown + &filter.finish().unwrap_or_default(), expected, "{pieces:?}");
            }
        }
    }
}
