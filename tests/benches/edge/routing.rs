//! What `builtin` starts on a typed first message.

use crate::requests::{read, tasks};
use crate::{bank, log_with};
use maestro_tests::{Daemon, Project};
use serde_json::json;

pub async fn run() {
    let project = bank().with("integrations.yml", "llm: {provider: builtin}\nchannels: {rest: {}}\n");
    let daemon = project.run().await;
    let in_scope = [tasks(), read(include_str!("typed.txt"))].concat();
    let (mut right, mut asked, mut wrong) = (0, 0, 0);
    for request in in_scope.iter().filter(|request| request.skill.is_some()) {
        match started(&project, &daemon, request.text, right + asked + wrong).await {
            None => asked += 1,
            Some(skill) if Some(&*skill) == request.skill => right += 1,
            Some(skill) => {
                println!("{skill} for: {}", request.text);
                wrong += 1;
            }
        }
    }
    println!("In scope: {right} started the right skill, {asked} none, {wrong} a wrong one");
    let (negated, mut acted) = (include_str!("negated.txt").lines(), 0);
    for (number, text) in negated.clone().enumerate() {
        if let Some(skill) = started(&project, &daemon, text, 1000 + number).await {
            println!("{skill} for: {text}");
            acted += 1;
        }
    }
    println!("Negated: {acted} of {} started a skill", negated.count());
}

async fn started(project: &Project, daemon: &Daemon, text: &str, number: usize) -> Option<String> {
    let marker = format!("request-{number}.");
    let message = json!({"sender": marker, "message": text, "metadata": {"marker": marker}});
    daemon.rest("", "").json(&message).send().await.unwrap().error_for_status().unwrap();
    let log = log_with(project, &marker);
    assert!(!log.is_empty());
    let activation = log.iter().find(|record| record["call"]["name"] == "activate")?;
    activation["call"]["arguments"]["target_id"].as_str().map(String::from)
}
