//! Cuts reference files into passages.

use super::Passage;
use maestro_config::{Reference, ReferenceSettings};

/// One passage for each heading's text, and more where that is longer than `chunk_size`.
pub fn passages(reference: &Reference, settings: &ReferenceSettings) -> Vec<Passage> {
    let mut sections = vec![(String::new(), String::new())];
    let mut in_code = false;
    for line in reference.text.lines() {
        in_code ^= line.starts_with("```");
        let heading =
            line.trim_start_matches('#').strip_prefix(' ').filter(|_| !in_code && line.starts_with('#'));
        match (heading, sections.last_mut()) {
            (None, Some((_, body))) => body.extend([line, "\n"]),
            (heading, _) => sections.push((heading.unwrap_or_default().trim().into(), String::new())),
        }
    }
    let source = reference.path.to_string_lossy();
    let passage = |heading: &str, text: &str| Passage {
        source: source.to_string(),
        heading: heading.into(),
        text: text.into(),
    };
    let cut = sections
        .iter()
        .flat_map(|(heading, body)| pieces(body, settings).into_iter().map(|text| passage(heading, text)));
    cut.collect()
}

/// Cuts between paragraphs where it can, and else between words.
fn pieces<'a>(text: &'a str, settings: &ReferenceSettings) -> Vec<&'a str> {
    let (mut pieces, mut rest) = (Vec::new(), text.trim());
    while let Some((limit, _)) = rest.char_indices().nth(settings.chunk_size.max(1)) {
        let late = |at: &usize| *at > limit / 2;
        let paragraph = rest[..limit].rfind("\n\n").filter(late);
        let end =
            paragraph.or_else(|| rest[..limit].rfind(char::is_whitespace).filter(late)).unwrap_or(limit);
        pieces.push(rest[..end].trim_end());
        let overlap =
            rest[..end].char_indices().rev().take(settings.chunk_overlap).take_while(|(at, _)| *at > end / 2);
        let word_start = overlap.filter(|(_, character)| character.is_whitespace()).last().map(|(at, _)| at);
        rest = rest[word_start.filter(|_| paragraph.is_none()).unwrap_or(end)..].trim_start();
    }
    pieces.extend(Some(rest).filter(|rest| !rest.is_empty()));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, chunk_size: usize, chunk_overlap: usize) -> Vec<(String, String)> {
        let reference = Reference { path: "faq.md".into(), text: text.into() };
        let settings = ReferenceSettings { instructions: None, chunk_size, chunk_overlap };
        passages(&reference, &settings).into_iter().map(|passage| (passage.heading, passage.text)).collect()
    }

    #[test]
    fn headings_start_passages_but_comments_in_code_do_not() {
        let passages = cut("# FAQ\n\n## Fees\nNone.\n```\n# comment\n```\n## Hours\nNine to five.", 1000, 20);
        let expected = [("Fees", "None.\n```\n# comment\n```"), ("Hours", "Nine to five.")];
        assert_eq!(passages, expected.map(|(heading, text)| (heading.into(), text.into())));
    }

    #[test]
    fn long_text_is_cut_between_words_with_overlap() {
        let texts: Vec<_> =
            cut("één twee drie vier vijf zes zeven", 19, 6).into_iter().map(|(_, text)| text).collect();
        assert_eq!(texts, ["één twee drie vier", "vier vijf zes zeven"]);
        assert_eq!(cut(&"字".repeat(25), 10, 9).len(), 3);
    }
}
