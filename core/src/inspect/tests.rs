use super::masking::Values;

fn values(all: &[&str]) -> Values {
    let mut values = Values::default();
    all.iter().for_each(|value| values.add(value));
    values
}

#[test]
fn a_value_is_masked_however_it_is_spelled_and_only_where_it_stands_alone() {
    let values = values(&["4821", "1111", "Ann Lée", "no", "山田"]);
    for (text, expected) in [
        ("PIN 4821, or 4 8-2 1, or ACC4821", "PIN [private], or [private], or ACC[private]"),
        ("Four eight two one.", "[private]."),
        ("21111 1111", "21111 [private]"),
        ("order 148213, no, plann lée", "order 148213, no, plann lée"),
        ("ANN  LÉE's", "[private]'s"),
        (r#""a\nAnn\tLée" C:\ann lée"#, r#""a\n[private]" C:\[private]"#),
        ("私は山田です", "私は[private]です"),
    ] {
        assert_eq!(values.mask(text, text.len()), expected);
    }
}

#[test]
fn a_cut_through_a_value_shows_none_of_it() {
    let (values, text) = (values(&["4821"]), "It is 4821, yes é");
    let cuts = [6, 8, 11, text.len() - 1].map(|end| values.mask(text, end));
    assert_eq!(cuts, ["It is ", "It is [private]", "It is [private],", "It is [private], yes "]);
}

#[test]
fn card_numbers_are_masked_unasked_and_other_numbers_are_not() {
    let spoken = format!("four {}", ["one"; 15].join(" "));
    for card in ["4111111111111111", "5555 5555 5555 4444", "3782-822463-10005", &spoken] {
        let text = format!("On the 2nd, {card} 12/29.");
        assert_eq!(Values::default().mask(&text, text.len()), "On the 2nd, [private] 12/29.");
    }
    for text in ["4111111111111112", "1798000000008", "+4915112345676", "4111.1111/1111:1111"] {
        assert_eq!(Values::default().mask(text, text.len()), text);
    }
}
