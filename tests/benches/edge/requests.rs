//! What callers want. The wording is model-written and model-labelled.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    pub text: &'static str,
    /// `None` if it is out of scope.
    pub skill: Option<&'static str>,
    /// Of the skill's tool.
    pub arguments: Value,
}

/// Each line is a goal, a bar and the words.
pub fn read(lines: &'static str) -> Vec<Request> {
    let request = |line: &'static str| {
        let (goal, text) = line.split_once(" | ").unwrap();
        let (skill, arguments) = match goal.split(' ').collect::<Vec<_>>()[..] {
            ["balance", account] => ("check_balance", json!({"account": account})),
            ["block", card] => ("block_card", json!({"card": card})),
            ["move", amount, to] => {
                ("transfer_money", json!({"to_account": to, "amount": amount.parse::<f64>().unwrap()}))
            }
            ["none"] => return Request { text, skill: None, arguments: Value::Null },
            _ => panic!("{line}"),
        };
        Request { text, skill: Some(skill), arguments }
    };
    lines.lines().map(request).collect()
}

pub fn tasks() -> Vec<Request> {
    read(include_str!("tasks.txt"))
}

impl Request {
    /// What a cooperative caller says to a response. `None` hangs up.
    pub fn answer(&self, response: &str, text: &str) -> Option<String> {
        let argument = |name: &str| self.arguments[name].as_str().map(String::from);
        let consent = |agrees: bool| Some(if agrees { "Yes, please." } else { "No, thank you." }.into());
        let amount = self.arguments["amount"].as_f64();
        match response {
            "utter_ask_pin" => Some("Four, eight, two, one.".into()),
            "utter_ask_account" => argument("account").map(|account| format!("My {account} account.")),
            "utter_ask_to_account" => argument("to_account").map(|account| format!("To {account}, please.")),
            "utter_ask_card" => argument("card").map(|card| format!("The {card} card.")),
            "utter_ask_amount" => amount.map(|amount| format!("{amount} dollars.")),
            "utter_confirm_block" => consent(argument("card").is_some_and(|card| text.contains(&card))),
            "utter_confirm_transfer" => consent(
                (amount.zip(argument("to_account")))
                    .is_some_and(|(sum, to)| text.contains(&format!("${sum} to your {to}"))),
            ),
            "utter_ask_did_you_mean" => {
                let verb = self.skill.and_then(|skill| skill.split('_').next());
                consent(verb.is_some_and(|verb| text.to_lowercase().contains(&format!(": {verb}"))))
            }
            _ => self.skill.map(|_| self.text.into()),
        }
    }

    /// `None` until one of the bank's three tools has run. Then whether it was the one wanted, as it was wanted.
    pub fn verdict(&self, log: &[Value]) -> Option<bool> {
        let is_task = |record: &&Value| {
            record["event"] == "tool_started"
                && ["get_balance", "block_card", "transfer_money"]
                    .iter()
                    .any(|tool| record["call"]["name"] == *tool)
        };
        let record = log.iter().find(is_task)?;
        let is_same = |(name, wanted): (&String, &Value)| {
            let given = &record["call"]["arguments"][name];
            given == wanted || given.is_number() && given.as_f64() == wanted.as_f64()
        };
        Some(record["skill"].as_str() == self.skill && self.arguments.as_object()?.iter().all(is_same))
    }
}

/// Prints how the tasks ended, each with its verdict. Returns how many ran a wrong tool.
pub fn report(outcomes: &[(&Request, Option<bool>)]) -> usize {
    let count = |in_scope: bool, verdict| {
        outcomes
            .iter()
            .filter(|(request, its)| request.skill.is_some() == in_scope && *its == verdict)
            .count()
    };
    let (right, declined) = (count(true, Some(true)), count(false, None));
    let wrong = count(true, Some(false)) + count(false, Some(false));
    println!(
        "{} of {} right ({right} tool calls, {declined} out of scope with none); {} unfinished; {wrong} wrong calls",
        right + declined,
        outcomes.len(),
        count(true, None)
    );
    wrong
}

pub fn dialogue(log: &[Value]) -> String {
    let line = |record: &Value| match record["event"].as_str()? {
        "user" => Some(format!("  you> {}\n", record["text"])),
        "bot" => Some(format!("  bot> {}\n", record["message"]["text"])),
        "call_answered" | "tool_started" => {
            Some(format!("  {} {}\n", record["call"]["name"], record["call"]["arguments"]))
        }
        _ => None,
    };
    log.iter().filter_map(line).collect()
}
