//! Users who pay one bill after another over REST, and the audit of what they were told.

use maestro_tests::{Model, Project, http};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const UNLIMITED: &str = "limits: {messages_per_sender: 10000/s, requests_per_address: 100000/s}";
/// A load balancer would give up on a node about then.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);
const AFTER_A_FAILURE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Payers {
    /// The nodes to choose from.
    pub addresses: RefCell<Vec<String>>,
    pub is_over: Cell<bool>,
    last_bill: Cell<u32>,
    /// By sender, the acknowledged messages and the replies, each in order. They are kept apart because the news
    /// of an unknown outcome is logged before the message that brings it.
    told: RefCell<HashMap<usize, [Vec<String>; 2]>>,
    /// The sender and the time of each acknowledged turn.
    pub acknowledged: RefCell<Vec<(usize, Instant)>>,
}

pub async fn project(store: &str) -> Project {
    Project::ledger(
        &Model::start().await.integrations(&format!("channels: {{rest: {{}}}}\n{UNLIMITED}\n{store}")),
    )
}

impl Payers {
    pub async fn pay(&self, count: usize) {
        let pay = async |payer| {
            while !self.is_over.get() {
                let bill = format!("{:08}", self.last_bill.replace(self.last_bill.get() + 1));
                if self.say(payer, "/pay").await.and(self.say(payer, &bill).await).is_none() {
                    sleep(AFTER_A_FAILURE).await;
                }
            }
        };
        futures_util::future::join_all((0..count).map(pay)).await;
    }

    async fn say(&self, payer: usize, message: &str) -> Option<()> {
        let url = format!("http://{}/webhooks/rest/webhook", fastrand::choice(&*self.addresses.borrow())?);
        let request =
            http().post(url).json(&json!({"sender": payer, "message": message})).timeout(GIVE_UP_AFTER);
        let replies: Vec<Value> = request.send().await.ok()?.error_for_status().ok()?.json().await.ok()?;
        let texts = replies.iter().map(|reply| reply["text"].as_str().unwrap());
        let mut told = self.told.borrow_mut();
        let [messages, answers] = told.entry(payer).or_default();
        messages.push(message.into());
        answers.extend(texts.map(String::from));
        self.acknowledged.borrow_mut().push((payer, Instant::now()));
        Some(())
    }

    /// Everything acknowledged is in the store, in order, and no bill was settled twice or off the record.
    pub async fn audit(&self, project: &Project) -> String {
        let backup = project.path().join("audit.db");
        let backup = backup.to_str().unwrap();
        project.maestro(&["store", "backup", backup], "").await.succeeded();
        let events = |what: &str, condition: &str| {
            let from = "events JOIN conversations ON id = conversation";
            project.query(
                backup,
                &format!("SELECT {what} AS it FROM {from} WHERE it NOT NULL AND {condition} ORDER BY seq"),
            )
        };
        for (sender, told) in self.told.take() {
            for (told, place) in told.iter().zip(["record ->> 'text'", "record ->> '$.message.text'"]) {
                let mut stored = events(place, &format!("sender = '{sender}'")).into_iter();
                assert!(told.iter().all(|text| stored.any(|it| it == *text)), "sender {sender} lost a turn");
            }
        }
        let settled = project.settled();
        let started = HashSet::<_>::from_iter(events(
            "record ->> '$.call.arguments.bill'",
            "record ->> 'event' = 'tool_started'",
        ));
        assert_eq!(HashSet::<_>::from_iter(&settled).len(), settled.len(), "a tool ran twice");
        assert!(
            !settled.is_empty() && settled.iter().all(|bill| started.contains(bill)),
            "a tool ran off the record"
        );
        let (turns, unknown) =
            (self.acknowledged.borrow().len(), events("record ->> '$.outcome.unknown'", "true").len());
        format!(
            "{turns} acknowledged turns, none lost; {} tool runs, none twice; {unknown} outcomes unknown",
            settled.len()
        )
    }
}
