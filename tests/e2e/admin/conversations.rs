//! Listing, reading, speaking into and erasing conversations.

use super::{BLOCK, assert_described, bank, say_all, steps};
use crate::reload::edit;
use crate::tools::{REST, with_tool};
use maestro_tests::{Answer, Daemon, Model, Postgres, Project, assert_contains, in_time};
use reqwest::Method;
use serde_json::{Value, json};

async fn senders(daemon: &Daemon, query: &str) -> Vec<String> {
    let page = daemon.read(&format!("conversations?{query}")).await;
    page["conversations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["sender_id"].as_str().unwrap().into())
        .collect()
}

async fn list_search_and_erase(store: &str) -> Project {
    let project =
        Project::small(&Model::start().await.integrations(&format!("{REST}\n{store}"))).with_admin_token();
    let daemon = project.run().await;
    for (sender, text) in [("ann", "Où est ma Valise?"), ("b/o b:1", "a lost valise"), ("cy", "nothing")] {
        let body = json!({"sender": sender, "message": text, "metadata": {"user_phone": format!("+1{}", sender.len().min(3))}});
        maestro_tests::http().post(daemon.url("/webhooks/rest/webhook")).json(&body).send().await.unwrap();
    }
    let first = daemon.read("conversations?limit=2").await;
    assert_eq!(senders(&daemon, "limit=2").await, ["cy", "b/o b:1"]);
    assert_eq!(
        senders(&daemon, &format!("limit=2&cursor={}", first["next"].as_str().unwrap())).await,
        ["ann"]
    );
    for (query, expected) in [
        ("query=VALI", &["b/o b:1", "ann"][..]),
        ("query=valise+OÙ", &["ann"]),
        ("query=cy", &["cy"]),
        ("query=%27%22*:%26|!(%00lost", &["b/o b:1"]),
        ("query=valise&channel=slack", &[]),
    ] {
        assert_eq!(senders(&daemon, query).await, expected, "{query}");
    }
    daemon.say("cy", "my valise too").await;
    assert_eq!(senders(&daemon, "query=valise").await.len(), 3);
    daemon.api(Method::POST, "conversations/console:me/messages", json!({"text": "Hello"})).await;
    assert_eq!(daemon.read("conversations?channel=slack").await["channels"], json!(["console", "rest"]));
    daemon.api(Method::DELETE, "conversations/console:me", Value::Null).await;
    assert_eq!(daemon.read("conversations/rest:b%2Fo%20b:1").await["sender_id"], "b/o b:1");

    for metadata in [json!({"user_phone": "+17", "user_id": 42}), json!({"user_id": "later"})] {
        let body = json!({"sender": "shared", "message": "/session_start", "metadata": metadata});
        maestro_tests::http().post(daemon.url("/webhooks/rest/webhook")).json(&body).send().await.unwrap();
    }
    for (person, count) in [("%2B17", 1), ("42", 1), ("later", 1), ("shared", 1), ("4", 0), ("%25", 0)] {
        let found = daemon.read(&format!("people/{person}")).await;
        assert_eq!(found["conversations"].as_array().unwrap().len(), count, "{person}");
    }
    let exported = daemon.read("people/%2B13").await;
    assert_contains(&exported.to_string(), "Où est ma Valise?");
    let erased = daemon.api(Method::DELETE, "people/%2B13", Value::Null).await;
    assert_eq!(erased["deleted_conversations"], 2);
    assert_eq!(senders(&daemon, "query=valise").await, ["cy"]);
    for (path, status) in [
        ("/rest:ann", 404),
        ("/ann", 400),
        ("?cursor=x", 400),
        ("?limit=many", 400),
        ("?channel=%00", 400),
        ("/../people/%00", 400),
        ("/rest:cy/prompts/0", 404),
    ] {
        let refused =
            daemon.admin_request(Method::GET, &format!("/api/conversations{path}")).send().await.unwrap();
        assert_eq!(refused.status(), status, "{path}");
        assert!(refused.json::<Value>().await.unwrap()["message"].is_string());
    }
    let person = "people/{person}";
    assert_described(&[
        ("get", "conversations", &first),
        ("get", person, &exported),
        ("delete", person, &erased),
    ])
    .await;
    project
}

fn on_disk(project: &Project) -> String {
    let files = project.path().join(".maestro").read_dir().unwrap().flatten();
    files.map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()).collect()
}

#[tokio::test]
async fn an_erasure_fails_rather_than_miss_and_does_not_wait_for_a_backup() {
    let project = Project::small(&Model::start().await.integrations(REST)).with_admin_token();
    let daemon = project.run().await;
    let database = rusqlite::Connection::open(project.path().join(".maestro/maestro.db")).unwrap();
    let full = "CREATE TRIGGER no_room BEFORE INSERT ON digests BEGIN SELECT RAISE(FAIL, 'no room'); END";
    database.execute_batch(full).unwrap();
    for sender in 0..8 {
        let body = json!({"sender": sender, "message": "my valise", "metadata": {"user_id": "ann"}});
        maestro_tests::http().post(daemon.url("/webhooks/rest/webhook")).json(&body).send().await.unwrap();
    }
    assert_eq!(senders(&daemon, "").await.len(), 8);
    assert_eq!(daemon.admin_request(Method::DELETE, "/api/people/ann").send().await.unwrap().status(), 503);

    database.execute_batch("DROP TRIGGER no_room; BEGIN").unwrap();
    database.query_row("SELECT count(*) FROM events", [], |_| Ok(())).unwrap();
    assert_eq!(daemon.api(Method::DELETE, "people/ann", Value::Null).await["deleted_conversations"], 8);
    drop(database);
    assert_contains(&on_disk(&project), "valise");
    daemon.reload().await;
    let swept = async {
        while on_disk(&project).contains("valise") {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    in_time("the next sweep", swept).await;
}

#[tokio::test]
async fn conversations_are_listed_searched_and_erased_on_sqlite() {
    let project = list_search_and_erase("").await;
    let stored = on_disk(&project);
    assert!(stored.contains("my valise too") && !stored.contains("ma Valise") && !stored.contains("lost"));
}

#[tokio::test]
async fn conversations_are_listed_searched_and_erased_on_postgres() {
    let postgres = Postgres::start().await;
    list_search_and_erase(&postgres.setting()).await;
}

#[tokio::test]
async fn the_timeline_gives_each_prompt_as_it_was_sent_or_says_that_it_cannot() {
    let model = Model::start().await;
    let project = with_tool(&model.integrations(REST), "return {'did': how}").with_admin_token();
    let daemon = project.run().await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("act", json!({"how": "well"})),
        Answer::text(""),
        Answer::text("Done."),
        Answer::Failure(400),
    ]);
    say_all(&daemon, "ann", &["Please act", "And now?"]).await;
    let timeline = daemon.read("conversations/rest:ann").await;
    let tool = steps(&timeline, "tool")[0];
    assert_eq!(
        json!([tool["tool"], tool["input"], tool["output"]]),
        json!(["act", {"how": "well"}, {"did": "well"}])
    );
    let (asked, sent) = (steps(&timeline, "model"), model.requests());
    assert_eq!((asked.len(), sent.len()), (5, 5));
    assert_contains(asked[4]["problem"].as_str().unwrap(), "a scripted failure");
    let mut prompt = Value::Null;
    for (step, request) in asked.iter().zip(sent) {
        prompt = daemon.read(&format!("conversations/rest:ann/prompts/{}", step["seq"])).await;
        let messages = request["messages"].as_array().unwrap();
        let all = String::from_iter(messages.iter().filter_map(|message| message["content"].as_str()));
        let shown = prompt["messages"].as_array().unwrap();
        for text in
            shown.iter().map(|message| &message["text"]).chain([&prompt["system"], &prompt["situation"]])
        {
            assert_contains(&all, text.as_str().unwrap());
        }
        assert_eq!(shown.len(), messages.iter().filter(|message| message["role"] != "system").count());
        assert_eq!(prompt["is_exact"], true);
    }
    edit(&project, "agent.yml", "brief", "wordy");
    daemon.reload().await;
    assert_eq!(
        daemon.read(&format!("conversations/rest:ann/prompts/{}", asked[0]["seq"])).await["is_exact"],
        false
    );
    assert_described(&[
        ("get", "conversations/{id}", &timeline),
        ("get", "conversations/{id}/prompts/{seq}", &prompt),
    ])
    .await;
}

#[tokio::test]
async fn a_long_conversation_comes_in_pages_of_whole_sessions() {
    let limits = "limits: {messages_per_sender: 1000/s, requests_per_address: 1000/s}";
    let project =
        Project::ledger(&Model::start().await.integrations(&format!("{REST}\n{limits}"))).with_admin_token();
    let daemon = project.run().await;
    say_all(&daemon, "ann", &["/session_start", "/pay"].repeat(100)).await;
    let (mut before, mut sizes) = (json!(u64::MAX), Vec::new());
    while !before.is_null() {
        let page = daemon.read(&format!("conversations/rest:ann?before={before}")).await;
        assert_eq!(steps(&page, "user").len(), page["sessions"].as_array().unwrap().len());
        sizes.push(steps(&page, "user").len());
        before = page["earlier"].clone();
    }
    assert!(sizes.len() > 1 && sizes.iter().sum::<usize>() == 100, "{sizes:?}");
}

#[tokio::test]
async fn the_state_says_which_gate_is_shut_and_a_saved_case_passes() {
    let project = bank("");
    let daemon = project.run().await;
    let say = async |text: &str| {
        daemon.api(Method::POST, "conversations/console:me/messages", json!({"text": text})).await
    };
    let said = say(BLOCK[0]).await;
    let state = daemon.read("conversations/console:me/state").await;
    let top = state["stack"].as_array().unwrap().last().unwrap();
    assert_eq!([&top["skill"], &top["step"]], ["verify_pin", "ask"]);
    for text in &BLOCK[1..] {
        say(text).await;
    }
    let saved = daemon.api(Method::POST, "conversations/console:me/test", Value::Null).await;
    assert!(saved["blanks"] == 0 && !saved.to_string().contains(BLOCK[1]), "{saved}");
    assert_contains(saved["yaml"].as_str().unwrap(), r#"tool_executed: "block_card""#);
    assert_contains(&project.maestro(&["test"], "").await.succeeded(), "console_");

    say_all(&daemon, "ann", &BLOCK).await;
    let of_a_user = daemon.api(Method::POST, "conversations/rest:ann/test", Value::Null).await;
    let file = std::fs::read_to_string(project.path().join(of_a_user["file"].as_str().unwrap())).unwrap();
    assert!(of_a_user["blanks"] == 1 && !file.contains(BLOCK[1]), "{file}");

    edit(
        &project,
        "skills/block_card/skill.md",
        "\ndescription:",
        "\nrequires: session.project.wrong_pins > 1\ndescription:",
    );
    daemon.reload().await;
    let later = daemon.read("conversations/console:me/state").await;
    let gate = later["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "block_card").unwrap();
    assert_eq!(json!([gate["is_open"], gate["values"]]), json!([false, {"project.wrong_pins": 0}]));
    assert_described(&[
        ("post", "conversations/{id}/messages", &said),
        ("get", "conversations/{id}/state", &state),
        ("get", "conversations/{id}/state", &later),
        ("post", "conversations/{id}/test", &saved),
        ("get", "project", &daemon.read("project").await),
        ("get", "overview", &daemon.read("overview").await),
    ])
    .await;
}

#[tokio::test]
async fn an_operators_message_reaches_a_socket_on_another_node_and_voids_the_open_question() {
    let postgres = Postgres::start().await;
    let project = bank(&postgres.setting());
    let (here, there) = tokio::join!(project.run(), project.run());
    let mut socket = there.socket().await;
    for text in &BLOCK[..2] {
        socket.say(text).await;
    }
    let id = here.read("conversations").await["conversations"][0]["id"].as_str().unwrap().to_owned();
    let mut stream = here.admin_request(Method::GET, "/api/events?turns=true").send().await.unwrap();
    let message = json!({"text": "Are you at home?", "from": "agent"});
    here.api(Method::POST, &format!("conversations/{id}/messages"), message).await;
    assert_eq!(socket.next().await.unwrap()["text"], "Are you at home?");
    socket.say("yes").await;
    let timeline = here.read(&format!("conversations/{id}")).await;
    assert!(steps(&timeline, "tool").iter().all(|step| step["tool"] != "block_card"), "{timeline}");
    assert_eq!(steps(&timeline, "bot").iter().filter(|step| step["by_operator"] == true).count(), 1);

    let mut events = String::new();
    while !events.contains(r#""text":"yes""#) {
        events += &String::from_utf8_lossy(&in_time("an event", stream.chunk()).await.unwrap().unwrap());
    }
    assert_contains(&events, &format!("event: change\ndata: {{\"conversation\":\"{id}\""));
    here.signal("TERM").await;
    assert_eq!(here.exit_code().await, Some(0));
}
