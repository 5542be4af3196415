//! Numbers and digit strings, as people type them and as recognizers write them.

use std::ops::Range;

const SMALL: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
const SCALES: [(&str, f64); 3] = [("thousand", 1e3), ("million", 1e6), ("billion", 1e9)];
const UNITS: [&str; 8] = ["dollar", "dollars", "bucks", "euro", "euros", "pound", "pounds", "usd"];
const HUNDREDTHS: [&str; 3] = ["cent", "cents", "pence"];
/// What recognizers write for a digit that stands among others.
const SOUNDALIKES: [(&str, &str); 7] =
    [("oh", "0"), ("o", "0"), ("won", "1"), ("to", "2"), ("too", "2"), ("for", "4"), ("ate", "8")];

/// Every number in `words`, with the words that it takes, a currency included.
pub fn numbers(words: &[String]) -> Vec<(f64, Range<usize>)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < words.len() {
        let mut reader = Reader { words, at };
        match reader.amount() {
            Some(value) => found.push((value, std::mem::replace(&mut at, reader.at)..reader.at)),
            None => at += 1,
        }
    }
    found
}

/// Every run of digits in `words`: "1234", "12 34", "one two double three", "twelve thirty four".
pub fn digit_strings(words: &[String]) -> Vec<(String, Range<usize>)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < words.len() {
        let mut reader = Reader { words, at };
        let digits: String = std::iter::from_fn(|| reader.digit_group()).collect();
        let run = at..reader.at;
        at = reader.at.max(at + 1);
        if words[run.clone()].iter().any(|word| SOUNDALIKES.iter().all(|(alike, _)| alike != word)) {
            found.push((digits, run));
        }
    }
    found
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    words: &'a [String],
    at: usize,
}

impl Reader<'_> {
    /// Runs `read`, and takes no words if it gives nothing.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    fn word<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        meaning(self.words.get(self.at)?).inspect(|_| self.at += 1)
    }

    fn one_of(&mut self, words: &[&str]) -> Option<usize> {
        self.word(|word| words.iter().position(|known| *known == word))
    }

    fn amount(&mut self) -> Option<f64> {
        let sign = if self.one_of(&["minus", "negative"]).is_some() { -1.0 } else { 1.0 };
        let whole = self.decimal()?;
        if self.one_of(&HUNDREDTHS).is_some() {
            return Some(sign * whole / 100.0);
        }
        let has_unit = self.one_of(&UNITS).is_some();
        let cents = self.attempt(|reader| {
            let joined = reader.one_of(&["and"]).is_some();
            let cents = reader
                .decimal()
                .filter(|cents| *cents < 100.0 && cents.fract() == 0.0 && whole.fract() == 0.0)?;
            (reader.one_of(&HUNDREDTHS).is_some() && (has_unit || joined)).then_some(cents)
        });
        Some(sign * cents.map_or(whole, |cents| (whole * 100.0 + cents) / 100.0))
    }

    fn decimal(&mut self) -> Option<f64> {
        let (mut total, mut ceiling) = (None, f64::INFINITY);
        while let Some(group) = self.attempt(|reader| reader.group(total.is_some())) {
            let scale =
                self.word(|word| SCALES.iter().find(|(name, scale)| *name == word && *scale < ceiling));
            total = Some(total.unwrap_or(0.0) + group * scale.map_or(1.0, |(_, scale)| *scale));
            let Some((_, scale)) = scale else { break };
            ceiling = *scale;
        }
        let fraction = self.attempt(|reader| {
            reader.one_of(&["point"])?;
            format!("{}.{}", total?, std::iter::from_fn(|| reader.digit_group()).collect::<String>())
                .parse()
                .ok()
        });
        fraction.or(total)
    }

    /// What may stand before "thousand": "2", "a", "three hundred and five".
    fn group(&mut self, continues: bool) -> Option<f64> {
        if continues {
            self.one_of(&["and"]);
        }
        let is_scale = |word: &String| word == "hundred" || SCALES.iter().any(|(name, _)| name == word);
        let before_scale = self.words.get(self.at + 1).is_some_and(is_scale);
        let article = |reader: &mut Self| before_scale.then(|| reader.one_of(&["a"])).flatten().map(|_| 1.0);
        let first =
            self.word(numeral).or_else(|| self.below_hundred().map(f64::from)).or_else(|| article(self))?;
        if self.one_of(&["hundred"]).is_none() {
            return Some(first);
        }
        let rest = self.attempt(|reader| {
            reader.one_of(&["and"]);
            let rest = reader.below_hundred()?;
            // In "a hundred and fifty cents" it is not the hundred's.
            reader.clone().one_of(&HUNDREDTHS).is_none().then_some(rest)
        });
        Some(first * 100.0 + f64::from(rest.unwrap_or(0)))
    }

    fn below_hundred(&mut self) -> Option<u8> {
        let Some(tens) = self.one_of(&TENS) else { return self.one_of(&SMALL).map(|small| small as u8) };
        Some(((tens + 2) * 10 + self.one_of(&SMALL[1..10]).map_or(0, |unit| unit + 1)) as u8)
    }

    fn digit_group(&mut self) -> Option<String> {
        self.attempt(|reader| {
            let times = reader.one_of(&["double", "triple"]).map_or(1, |word| word + 2);
            let written = |word: &str| {
                let digits = word.replace(['.', ','], "");
                digits.bytes().all(|byte| byte.is_ascii_digit()).then_some(digits)
            };
            let alike = |word: &str| {
                SOUNDALIKES.iter().find(|(alike, _)| *alike == word).map(|(_, digit)| digit.to_string())
            };
            let digits = reader
                .word(written)
                .or_else(|| reader.word(alike))
                .or_else(|| Some(reader.below_hundred()?.to_string()))?;
            Some(digits.repeat(times))
        })
    }
}

/// Of a word such as "Four".
pub fn digit_of(word: &str) -> Option<char> {
    SMALL.iter().zip('0'..='9').find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, digit)| digit)
}

/// "1,200.50", but not "1,50", which may mean one and a half.
fn numeral(word: &str) -> Option<f64> {
    let mut groups = word.split('.').next()?.split(',');
    let is_plain = word.starts_with(|c: char| c.is_ascii_digit())
        && word.bytes().all(|byte| b"0123456789.,".contains(&byte));
    let is_grouped = !word.contains(',') || groups.next()?.len() <= 3 && groups.all(|group| group.len() == 3);
    // Beyond fifteen digits a float is no longer exact.
    let is_exact = word.bytes().filter(u8::is_ascii_digit).count() <= 15;
    (is_plain && is_grouped && is_exact).then(|| word.replace(',', "").parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::phrases::words;

    #[test]
    fn amounts() {
        let cases: [(&str, &[f64]); 14] = [
            ("$1,200.50", &[1200.5]),
            ("send fifty dollars to Ann", &[50.0]),
            ("a hundred and twenty-five", &[125.0]),
            ("two thousand three hundred", &[2300.0]),
            ("twelve hundred", &[1200.0]),
            ("2.5 million", &[2_500_000.0]),
            ("forty two dollars and fifteen cents", &[42.15]),
            ("a hundred and fifty cents", &[100.5]),
            ("ninety cents", &[0.9]),
            ("twelve point oh five", &[12.05]),
            ("minus five", &[-5.0]),
            ("twelve fifty", &[12.0, 50.0]),
            ("1,50", &[]),
            ("a card, 50k, 1e5", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(
                numbers(&words(text)).into_iter().map(|(value, _)| value).collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn digits() {
        let cases: [(&str, &[&str]); 6] = [
            ("It's 1-2-3-4.", &["1234"]),
            ("4,821", &["4821"]),
            ("oh seven double five", &["0755"]),
            ("twelve thirty four", &["1234"]),
            ("one, to, three, for", &["1234"]),
            ("I want to pay for it", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(
                digit_strings(&words(text)).into_iter().map(|(digits, _)| digits).collect::<Vec<_>>(),
                expected,
                "{text}"
            );
        }
    }
}
