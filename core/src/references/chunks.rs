//! Cuts reference files into passages.

use super::Passage;
use maestro_config::{Reference, ReferenceSettings};

#[derive(Default)]
struct Section<'a> {
    /// The number of `#` before its heading.
    level: usize,
    heading: &'a str,
    body: String,
}

/// One passage for each heading's text, and more where that is longer than `chunk_size`. It has the headings above
/// it too, or the "Fees" of two products could not be told apart.
pub fn passages(reference: &Reference, settings: &ReferenceSettings) -> Vec<Passage> {
    let sections = sections(&reference.text);
    // A heading over all the others tells none of them apart.
    let title = sections.get(1).filter(|first| sections[2..].iter().all(|it| it.level > first.level));
    let is_title = |section: &Section| title.is_some_and(|title| title.level == section.level);
    let (mut passages, mut above) = (Vec::new(), Vec::<&Section>::new());
    for section in &sections {
        above.retain(|it| (1..section.level).contains(&it.level) && !is_title(it));
        above.push(section);
        let heading = Vec::from_iter(above.iter().map(|it| it.heading)).join(" > ");
        passages.extend(pieces(&section.body, settings).into_iter().map(|text| Passage {
            source: reference.path.to_string_lossy().into(),
            heading: heading.clone(),
            text: text.into(),
        }));
    }
    passages
}

/// The first is what comes before any heading.
fn sections(text: &str) -> Vec<Section<'_>> {
    let (mut sections, mut in_code) = (vec![Section::default()], false);
    for line in text.lines() {
        in_code ^= line.starts_with("```");
        let rest = line.trim_start_matches('#');
        match (line.len() - rest.len(), rest.strip_prefix(' ')) {
            (level @ 1.., Some(heading)) if !in_code => {
                sections.push(Section { level, heading: heading.trim(), body: String::new() });
            }
            _ => sections.last_mut().expect("it begins with one").body.extend([line, "\n"]),
        }
    }
    sections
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
    fn a_passage_has_the_headings_above_it_but_not_the_title() {
        let cards = "## Gold\n### Fees\nNine.\n## Silver\nPlain.\n### Fees\nNone.";
        for text in [cards.into(), format!("# Cards\n{cards}")] {
            let headings = Vec::from_iter(cut(&text, 1000, 20).into_iter().map(|(heading, _)| heading));
            assert_eq!(headings, ["Gold > Fees", "Silver", "Silver > Fees"]);
        }
    }

    #[test]
    fn long_text_is_cut_between_words_with_overlap() {
        let texts: Vec<_> =
            cut("één twee drie vier vijf zes zeven", 19, 6).into_iter().map(|(_, text)| text).collect();
        assert_eq!(texts, ["één twee drie vier", "vier vijf zes zeven"]);
        assert_eq!(cut(&"字".repeat(25), 10, 9).len(), 3);
    }
}
