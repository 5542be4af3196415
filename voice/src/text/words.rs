//! What the wording of a transcript says about whose turn it is. The lists are English.

const HESITATIONS: &str = "um umm uh er erm hm hmm ah eh";
/// Said to show attention, or into a pause while waiting.
const BACKCHANNELS: &str = "yes yeah yep yup ok okay alright right sure mm mmm mhm mmhmm huh aha oh good great \
    fine cool thanks please hello hi";
const BACKCHANNEL_PAIRS: [[&str; 2]; 6] =
    [["i", "see"], ["got", "it"], ["thank", "you"], ["all", "right"], ["go", "on"], ["go", "ahead"]];
const STOPS: &str = "wait stop no hold sorry pardon what cancel help agent operator";
/// Words with which hardly any utterance ends.
const LEADS_ON: &str = "and or but because the a an my your our if than";
const NUMBER_WORDS: &str = "zero oh one two three four five six seven eight nine ten eleven twelve thirteen \
    fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety \
    hundred thousand double triple point";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// In lower case, without punctuation.
pub fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'').map(|word| word.trim_matches('\''));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// True of no words at all, too.
pub fn is_hesitation(words: &[String]) -> bool {
    words.iter().all(|word| is_in(HESITATIONS, word))
}

/// True of no words at all, too.
pub fn is_backchannel(words: &[String]) -> bool {
    match words {
        [] => true,
        [a, b, rest @ ..] if BACKCHANNEL_PAIRS.contains(&[a, b]) => is_backchannel(rest),
        [word, rest @ ..] => (is_in(BACKCHANNELS, word) || is_in(HESITATIONS, word)) && is_backchannel(rest),
    }
}

pub fn asks_to_stop(words: &[String]) -> bool {
    words.iter().any(|word| is_in(STOPS, word))
}

pub fn leads_on(words: &[String]) -> bool {
    words.last().is_some_and(|word| is_in(LEADS_ON, word) || is_in(HESITATIONS, word))
}

/// How many digits or number words stand at the end.
pub fn trailing_digits(words: &[String]) -> usize {
    let digits = |word: &String| match word.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Some(word.len()),
        false => is_in(NUMBER_WORDS, word).then_some(1),
    };
    words.iter().rev().map_while(digits).sum()
}
