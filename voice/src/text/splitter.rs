//! Cuts streamed text into sentences and clauses.
//!
//! Each cut depends only on the characters up to it, so it falls in the same place however the text arrived.

use super::spoken::ends_within_tag;

/// A shorter clause sounds clipped when it is synthesized alone.
const SHORTEST_CLAUSE: usize = 24;
/// Past this any space will do, and past twice this any character.
const LONGEST_CLAUSE: usize = 200;

const ABBREVIATIONS: [&str; 28] = [
    "mr", "mrs", "ms", "dr", "prof", "st", "ave", "jr", "sr", "vs", "etc", "approx", "inc", "ltd", "dept",
    "ext", "jan", "feb", "mar", "apr", "jun", "jul", "aug", "sep", "sept", "oct", "nov", "dec",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Clause {
    /// Where it begins in the whole text, in bytes.
    pub start: usize,
    pub text: String,
}

#[derive(Default)]
pub struct Splitter {
    start: usize,
    open: String,
}

impl Splitter {
    pub fn push(&mut self, text: &str) -> Vec<Clause> {
        let mut clauses = Vec::new();
        for c in text.chars() {
            let is_pause =
                matches!(c, '\n' | '。' | '！' | '？') || c.is_whitespace() && ends_clause(&self.open);
            let ends = is_pause && !ends_within_tag(&self.open) || self.open.len() > 2 * LONGEST_CLAUSE;
            self.open.push(c);
            if ends {
                clauses.push(self.take());
            }
        }
        clauses
    }

    /// What no cut has ended yet.
    pub fn take(&mut self) -> Clause {
        let clause = Clause { start: self.start, text: std::mem::take(&mut self.open) };
        self.start += clause.text.len();
        clause
    }

    /// Bytes handed out as clauses.
    pub fn taken(&self) -> usize {
        self.start
    }

    pub fn received(&self) -> usize {
        self.start + self.open.len()
    }
}

fn ends_clause(open: &str) -> bool {
    let last = open.rsplit(char::is_whitespace).next().unwrap_or_default();
    let mut word = last.trim_matches(['"', '\'', '“', '”', '(', ')', '*', '_']).chars();
    let (mark, word) = (word.next_back(), word.as_str());
    match mark {
        _ if open.len() > LONGEST_CLAUSE => true,
        Some('?' | '!') => true,
        Some('.') => !is_abbreviation(word) && !is_list_number(open),
        // A date or a long number may go on after its comma.
        Some(',' | ';') => open.len() >= SHORTEST_CLAUSE && !word.contains(|c: char| c.is_ascii_digit()),
        _ => false,
    }
}

fn is_abbreviation(word: &str) -> bool {
    let is_initials = word.split('.').all(|part| part.len() == 1 && part.chars().all(char::is_alphabetic));
    is_initials || ABBREVIATIONS.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn is_list_number(open: &str) -> bool {
    open.trim_start().trim_end_matches('.').parse::<u8>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAUSES: [&str; 7] = [
        "Yes, Dr. J. Müller paid $12.40 on Jan. 5, 2027 at 9 a.m. today. ",
        "If you would like a receipt, ",
        "see example.com! ",
        "**Is that all?** ",
        "1. One\n",
        "好。",
        "Bye",
    ];

    fn split(pieces: &[&str]) -> Vec<Clause> {
        let mut splitter = Splitter::default();
        let mut clauses: Vec<_> = pieces.iter().flat_map(|piece| splitter.push(piece)).collect();
        clauses.push(splitter.take());
        clauses
    }

    #[test]
    fn cuts_do_not_depend_on_where_the_stream_broke() {
        let text = CLAUSES.concat();
        for (at, _) in text.char_indices() {
            let clauses = split(&[&text[..at], &text[at..]]);
            assert_eq!(clauses.iter().map(|clause| &clause.text).collect::<Vec<_>>(), CLAUSES);
            assert!(clauses.iter().all(|clause| text[clause.start..].starts_with(&clause.text)));
        }
    }

    #[test]
    fn no_cut_falls_inside_an_ssml_tag_whose_halves_would_be_read_out() {
        let text = format!(
            "{}<prosody rate='slow' pitch='low'>Ann.<break\n time='1s'/> a <b. End",
            "ab ".repeat(64)
        );
        let said = Vec::from_iter(split(&[&text]).iter().map(|it| crate::text::for_speech(&it.text, true)));
        assert_eq!(said, ["ab ".repeat(64) + "Ann.", "a <b.".into(), "End".into()]);
    }

    #[test]
    fn text_without_marks_is_still_cut() {
        for text in ["word ".repeat(500), "é".repeat(2000)] {
            assert!(split(&[&text]).iter().all(|clause| clause.text.len() < 410));
        }
    }
}
