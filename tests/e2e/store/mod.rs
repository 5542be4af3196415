//! The store, on both databases and under several processes.

mod nodes;
mod suite;
mod upkeep;

use crate::tools::REST;
use maestro_tests::{Model, Project};

#[tokio::test]
async fn chat_and_run_write_to_one_store_at_once() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations(REST));
    let daemon = project.run().await;
    let (typed, turns) = ("typed\n".repeat(20), 20);
    let posted = async {
        model.wait_for_requests(1).await;
        for _ in 0..turns {
            assert_eq!(daemon.say("ann", "posted").await, Model::UNSCRIPTED);
        }
    };
    let (chat, ()) = tokio::join!(project.maestro(&["chat"], &typed), posted);
    assert_eq!(chat.succeeded().matches(Model::UNSCRIPTED).count(), turns);
    let counts = "SELECT (record ->> 'text') || ' ' || count(*) FROM events WHERE record ->> 'event' = 'user'
                  GROUP BY conversation ORDER BY 1";
    assert_eq!(project.query("maestro.db", counts), ["posted 20", "typed 20"]);
}
