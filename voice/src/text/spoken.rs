//! Rewrites what engines read badly. Plain numbers are left to them.

use regex::{Captures, Regex};
use std::sync::LazyLock;

type Rule = (Regex, fn(&Captures) -> String);

const DIGITS: [&str; 10] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const SSML: &str = "speak|break|prosody|emphasis|say-as|phoneme|sub|lang|voice|audio|p|s|mstts:[a-z-]+";

fn rule(pattern: &str, rewrite: fn(&Captures) -> String) -> Rule {
    (Regex::new(pattern).expect("a valid pattern"), rewrite)
}

static MARKUP: LazyLock<[Rule; 5]> = LazyLock::new(|| {
    [
        // Responses that were written for Azure may hold it, and any voice may have to say them.
        rule(&format!(r"</?(?:{SSML})(?:\s[^<>]*)?/?>"), |_| " ".into()),
        rule(r"!?\[([^\]]*)\]\([^)]*\)", |link| link[1].into()),
        rule(r"(?m)^[ \t]*(?:#{1,6}|[-*+•>])[ \t]+|[*`]|~~|[\p{Emoji_Presentation}\x{fe0f}]", |_| {
            String::new()
        }),
        rule(r"[_|]+", |_| " ".into()),
        // The items of a list need a pause between them.
        rule(r"([\p{L}0-9])[ \t\r]*\n", |end| format!("{}. ", &end[1])),
    ]
});

/// In order: each rule sees what those before it wrote.
static ENGLISH: LazyLock<[Rule; 10]> = LazyLock::new(|| {
    const AMOUNT: &str =
        r"([0-9]+(?:,[0-9]{3})*)(?:\.([0-9]+))?((?i-u: thousand| million| billion| trillion|(?:k|m|bn?)\b))?";
    [
        rule(r"(?-u)\b([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])(?:\b|T)", date),
        rule(r"(?-u)\b(Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)t?\.? ([0-9])", month),
        // A time is kept apart from the digits before it, or together they would pass for a telephone number.
        rule(r"((?:^|[ (])[0-9]{1,2}:[0-5][0-9]) ?[-–] ?([0-9]{1,2}:[0-5][0-9])", |range| {
            format!("{} to {}", &range[1], &range[2])
        }),
        rule(r"([0-9]) ([0-9]{1,2}:[0-5][0-9])", |found| format!("{}, {}", &found[1], &found[2])),
        rule(r"(?i-u)\b([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)?(?: ?([ap])(?:m\b|\.m\.)|\b)", time),
        rule(&format!(r"((?-u:\B)-)?([$€£]|USD |EUR |GBP ){AMOUNT}"), |found| {
            money(found.get(1).is_some(), &found[2], found, 3)
        }),
        rule(&format!(r"((?-u:\B)-)?{AMOUNT} ?(USD|EUR|GBP|€)"), |found| {
            money(found.get(1).is_some(), &found[5], found, 2)
        }),
        rule(
            r"(?i-u)\b(ending(?: in| with)?|ends (?:in|with)|pin|code|card|account|number|reference|digits|extension)((?: is| are|:)? #?)([0-9]{3,6})\b([.,][0-9]| (?:dollars|euros|pounds|points|miles|thousand|million|billion|trillion)\b)?",
            |found| match found.get(4) {
                Some(_) => found[0].into(),
                None => format!("{}{}{}", &found[1], found[2].replace('#', ""), spell(&found[3])),
            },
        ),
        rule(
            r"(?:\+|\(|[.,])?(?-u:\b)[0-9]+(?:(?:[ -]|\) ?| \()[0-9]+)*(?-u:\b)(?:[.,][0-9]| [a-zA-Z]+)?",
            long_number,
        ),
        rule(r"(?-u)\b(?:e\.g\.|i\.e\.|etc\.|vs\.|approx\.|Mrs?\.|Ms\.|Dr\. [A-Z])", abbreviation),
    ]
});

/// Removes Markdown in any language, and spells out English.
pub fn for_speech(text: &str, is_english: bool) -> String {
    let english = if is_english { &ENGLISH[..] } else { &[] };
    let apply = |text: String, (pattern, rewrite): &Rule| pattern.replace_all(&text, rewrite).into_owned();
    let text = MARKUP.iter().chain(english).fold(text.to_owned(), apply);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `text` stops inside an SSML tag, which is dropped only if it is whole.
pub fn ends_within_tag(text: &str) -> bool {
    static OPEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"</?(?:{SSML})(?:\s[^<>]*)?$")).expect("a valid pattern"));
    text.contains('<') && OPEN.is_match(text)
}

fn number(digits: &str) -> usize {
    digits.parse().unwrap_or(0)
}

fn date(found: &Captures) -> String {
    let (month, day) = (MONTHS[number(&found[2]) - 1], number(&found[3]));
    let suffix = match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    format!("{month} {day}{suffix}, {}{}", &found[1], if found[0].ends_with('T') { " at " } else { "" })
}

fn month(found: &Captures) -> String {
    let month = MONTHS.iter().find(|month| month.starts_with(&found[1])).expect("the pattern lists months");
    format!("{month} {}", &found[2])
}

fn time(found: &Captures) -> String {
    let hour = number(&found[1]);
    let half = match found.get(3) {
        Some(letter) => format!(" {}M", letter.as_str().to_uppercase()),
        None if hour > 12 => " PM".into(),
        None if hour == 0 => " AM".into(),
        None => String::new(),
    };
    let minutes = match number(&found[2]) {
        0 if half.is_empty() => " o'clock".into(),
        0 => String::new(),
        minutes @ 1..10 => format!(" oh {minutes}"),
        minutes => format!(" {minutes}"),
    };
    format!("{}{minutes}{half}", (hour + 11) % 12 + 1)
}

/// The groups from `first` on hold the whole part, the fraction and a word such as "million".
fn money(is_negative: bool, currency: &str, found: &Captures, first: usize) -> String {
    let [whole, fraction, scale] = [0, 1, 2].map(|group| found.get(first + group).map_or("", |m| m.as_str()));
    let scale = match scale {
        "k" | "K" => " thousand",
        "m" | "M" => " million",
        _ if scale.starts_with(['b', 'B']) => " billion",
        word => word,
    };
    let (unit, coin, coins) = match currency.trim() {
        "$" | "USD" => ("dollar", "cent", "cents"),
        "€" | "EUR" => ("euro", "cent", "cents"),
        _ => ("pound", "penny", "pence"),
    };
    let units = format!("{whole} {unit}{}", if whole == "1" { "" } else { "s" });
    let change = number(&format!("{fraction:0<2}"));
    let coins = format!("{change} {}", if change == 1 { coin } else { coins });
    let amount = match (whole, change) {
        _ if !scale.is_empty() || fraction.len() > 2 => {
            format!("{whole}{}{fraction}{scale} {unit}s", if fraction.is_empty() { "" } else { "." })
        }
        (_, 0) => units,
        ("0", _) => coins,
        _ => format!("{units} and {coins}"),
    };
    format!("{}{amount}", if is_negative { "minus " } else { "" })
}

/// Digit by digit, with a pause after each group.
fn spell(number: &str) -> String {
    let groups = number
        .split(|c: char| !c.is_ascii_digit())
        .flat_map(|group| group.as_bytes().chunks(if group.len() % 3 == 0 { 3 } else { 4 }));
    let say = |group: &[u8]| group.iter().map(|digit| DIGITS[usize::from(digit - b'0')]).collect::<Vec<_>>();
    groups.map(|group| say(group).join(" ")).collect::<Vec<_>>().join(", ")
}

/// Telephone, card and account numbers, as opposed to quantities, fractions and ranges.
fn long_number(found: &Captures) -> String {
    let digits = found[0].trim_end_matches(|c: char| !c.is_ascii_digit());
    let after = &found[0][digits.len()..];
    let count = digits.bytes().filter(u8::is_ascii_digit).count();
    let is_range = digits.len() == 9 && digits.as_bytes()[4] == b'-';
    let is_amount = [" dollars", " euros", " pounds", " points", " miles"].contains(&after);
    let is_code = count >= 7 || count >= 3 && digits.starts_with('0');
    if !is_code || is_range || is_amount || digits.contains(['.', ',']) {
        return found[0].into();
    }
    format!("{}{}{after}", if digits.starts_with('+') { "plus " } else { "" }, spell(digits))
}

fn abbreviation(found: &Captures) -> String {
    match &found[0] {
        "e.g." => "for example".into(),
        "i.e." => "that is".into(),
        "etc." => "et cetera".into(),
        "vs." => "versus".into(),
        "approx." => "approximately".into(),
        "Mr." => "Mister".into(),
        "Mrs." => "Missus".into(),
        "Ms." => "Miz".into(),
        doctor => doctor.replace("Dr.", "Doctor"),
    }
}

#[cfg(test)]
mod tests {
    use super::for_speech;

    #[test]
    fn english_is_spelled_out() {
        for (written, said) in [
            ("It is $12.40.", "It is 12 dollars and 40 cents."),
            (
                "$1, £0.01, €2,500.00 or -$3.5",
                "1 dollar, 1 penny, 2,500 euros or minus 3 dollars and 50 cents",
            ),
            (
                "$1.5 million, $2500000 and 20.05 USD",
                "1.5 million dollars, 2500000 dollars and 20 dollars and 5 cents",
            ),
            ("$1.5M, $20k or £2.5bn", "1.5 million dollars, 20 thousand dollars or 2.5 billion pounds"),
            ("The limit on your card is $2000.50", "The limit on your card is 2000 dollars and 50 cents"),
            ("On 2027-01-22 10:30, or 10:15-11:30", "On January 22nd, 2027, 10 30, or 10 15 to 11 30"),
            ("On 2027-01-22 or Feb. 3", "On January 22nd, 2027 or February 3"),
            ("At 14:05, 9:00 a.m. or 11:00", "At 2 oh 5 PM, 9 AM or 11 o'clock"),
            ("The card ending in 4021.", "The card ending in four zero two one."),
            (
                "Call +1 (555) 010-0199 now",
                "Call plus one, five five five, zero one zero, zero one nine nine now",
            ),
            ("Use 12345678.", "Use one two three four, five six seven eight."),
            ("Dr. Lee vs. Mr. Ng, e.g. today", "Doctor Lee versus Mister Ng, for example today"),
            ("## **Fees**\n- see [the list](http://x.y/z) 🎉", "Fees. see the list"),
        ] {
            assert_eq!(for_speech(written, true), said);
        }
    }

    #[test]
    fn quantities_are_left_to_the_engine() {
        for text in
            ["1,000,000 people in 2025-2026", "3.14159265 or 1234567.5", "a number 1,200 or 250 points"]
        {
            assert_eq!(for_speech(text, true), text);
        }
    }

    #[test]
    fn ssml_is_not_read_out() {
        let written =
            r#"<speak>Wait<break time="1s"/>for <prosody rate="slow">Ann</prosody> if a <b</speak>"#;
        assert_eq!(for_speech(written, true), "Wait for Ann if a <b");
    }

    #[test]
    fn other_languages_lose_only_their_markup() {
        assert_eq!(for_speech("Es sind **12,40 €** um 14:05.", false), "Es sind 12,40 € um 14:05.");
    }
}
