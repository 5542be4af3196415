//! What kind of message a text is, read by rule.

/// Lower-case words, keeping the marks inside them: `don't`, `12.50`, `1,200`.
pub fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace('’', "'");
    let mut words = vec![String::new()];
    let characters: Vec<char> = text.chars().collect();
    for (at, &character) in characters.iter().enumerate() {
        let between = |test: fn(&char) -> bool| {
            at > 0 && test(&characters[at - 1]) && characters.get(at + 1).is_some_and(test)
        };
        let inside = match character {
            '\'' => between(|c| c.is_alphabetic()),
            '.' | ',' => between(char::is_ascii_digit),
            _ => character.is_alphanumeric(),
        };
        match words.last_mut() {
            Some(word) if inside => word.push(character),
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether `words` open with `phrase`, and then how many of them it takes.
pub fn opens_with(words: &[String], phrase: &str) -> Option<usize> {
    let length = phrase.split(' ').count();
    // People type "dont" and "thats".
    let same = |(word, listed): (&String, &str)| {
        word == listed || word.bytes().eq(listed.bytes().filter(|byte| *byte != b'\''))
    };
    words.get(..length)?.iter().zip(phrase.split(' ')).all(same).then_some(length)
}

pub fn contains_any(words: &[String], phrases: &[&str]) -> bool {
    (0..words.len()).any(|at| phrases.iter().any(|phrase| opens_with(&words[at..], phrase).is_some()))
}

/// A message that asks something anywhere: "Which card? I can list them."
pub fn is_question(message: &str) -> bool {
    let mut marks = message.match_indices(['?', '？', '؟']);
    // Inside a link the mark is followed by more of the link.
    marks.any(|(at, mark)| !message[at + mark.len()..].starts_with(|c: char| c.is_ascii_alphanumeric()))
}

pub fn is_farewell(message: &str) -> bool {
    const FAREWELLS: &[&str] = &[
        "goodbye",
        "bye",
        "take care",
        "good day",
        "great day",
        "nice day",
        "lovely day",
        "wonderful day",
        "good evening",
        "good night",
        "rest of your day",
        "safe travels",
    ];
    // Only at the end, since "good evening" also opens a message.
    let words = words(message);
    !is_question(message) && contains_any(&words[words.len().saturating_sub(6)..], FAREWELLS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_keep_their_inner_marks() {
        assert_eq!(words("Don’t send $1,200.50, OK?"), ["don't", "send", "1,200.50", "ok"]);
    }

    #[test]
    fn questions_and_farewells() {
        assert!(is_question("Which card? I can list them."));
        assert!(!is_question("See example.com/help?topic=cards."));
        assert!(is_farewell("Thanks for calling. Have a great day!"));
        assert!(!is_farewell("Good evening. Your balance is twelve dollars and forty cents."));
    }
}
