use super::NO_MODEL;
use futures_util::future::join_all;
use maestro_tests::{Postgres, Project, Vendors, assert_contains, http, python};
use reqwest::Method;
use serde_json::json;

async fn with(skill: &str, vendors: &Vendors) -> Project {
    let project = (Project::for_catalog(NO_MODEL).with_env("TAVILY_API_BASE", &vendors.url))
        .with_env("GMAIL_API_BASE", &vendors.url)
        .with_env("GOOGLE_TOKEN_URL", &format!("{}/token", vendors.url))
        .with_env("GOOGLE_OAUTH_CLIENT_ID", Vendors::CLIENT_ID);
    assert_contains(&project.maestro(&["skills", "add", skill], "").await.succeeded(), "is not set");
    project
}

#[tokio::test]
async fn web_research_searches_with_its_key() {
    let project = with("web-research", &Vendors::start().await).await;
    let search = ["skills", "call", "web-research.search", r#"{"query": "tides", "max_results": 2}"#];
    assert_contains(&project.maestro(&search, "").await.failed(1), "maestro secrets set tavily_api_key");
    project.maestro(&["secrets", "set", "tavily_api_key"], Vendors::TAVILY_KEY).await.succeeded();
    assert_eq!(project.maestro(&search, "").await.succeeded().matches(r#""title": "tides""#).count(), 2);
    assert_contains(
        &project.with_env("TAVILY_API_KEY", "another").maestro(&search, "").await.failed(1),
        "HTTP 401",
    );
}

#[tokio::test]
async fn gmail_connects_reads_sends_and_labels() {
    let vendors = Vendors::start().await;
    let project = with("gmail", &vendors).await;
    let daemon = project.run().await;
    let connect = async || {
        daemon.admin(Method::POST, "/api/catalog/gmail/secrets/gmail_oauth/connect", json!({})).await
    };
    assert_contains(&connect().await.1.to_string(), "maestro secrets set google_oauth_client_secret");
    assert_contains(
        &daemon.operate("gmail.list_inbox", json!({})).await.1.to_string(),
        "connect the account",
    );
    project
        .maestro(&["secrets", "set", "google_oauth_client_secret"], Vendors::CLIENT_SECRET)
        .await
        .succeeded();
    let back = vendors.consent(connect().await.1["url"].as_str().unwrap());
    for (url, status) in [(&back.replace("state=", "state=x"), 400), (&back, 200), (&back, 400)] {
        assert_eq!(http().get(url).send().await.unwrap().status(), status);
    }

    let thread = |id| json!({"id": id, "subject": "Lunch", "sender": "Ann <ann@example.com>", "snippet": "It's at one", "received_at": 1_700_000_000_000_u64});
    assert_eq!(daemon.output_of("gmail.list_inbox", json!({})).await, json!([thread("a1"), thread("b2")]));
    assert_eq!(daemon.output_of("gmail.list_inbox", json!({"query": "from:nobody & co"})).await, json!([]));
    let read = daemon.output_of("gmail.read_thread", json!({"thread_id": "a1"})).await;
    assert_eq!([&read[0]["body"], &read[0]["attachments"]], [&json!("Café at one ?"), &json!(["menu.txt"])]);
    assert_eq!(daemon.operate("gmail.read_thread", json!({"thread_id": "../labels"})).await.0, 422);
    join_all(
        ["Food", "food"]
            .map(|label| daemon.output_of("gmail.add_label", json!({"thread_id": "a1", "label": label}))),
    )
    .await;
    assert_eq!(vendors.account().labels.len(), 1);
    assert_eq!(vendors.account().labelled, vec![("a1".into(), "Label_0".into()); 2]);

    let mail = |to: &str, subject: &str| json!({"to": [to], "subject": subject, "body": "Ja, så\nBcc: x", "thread_id": "a1"});
    for to in [
        "ann@example.com\nBcc: eve@example.com",
        "ann@example.com, eve@example.com",
        "=?utf-8?q?eve?=@example.com",
    ] {
        assert_contains(&daemon.operate("gmail.send", mail(to, "Hi")).await.1.to_string(), "to.0");
    }
    let parse = "import email, email.policy, sys\n\
        mail = email.message_from_string(sys.argv[1], policy=email.policy.default)\n\
        print(mail['To'], mail['Bcc'], mail['In-Reply-To'], mail['Subject'], mail.get_content().split())";
    for subject in ["Hi\r\nBcc: eve@example.com", "=?utf-8?q?=0ABcc:_eve@example.com?=", &"Grüße".repeat(40)]
    {
        daemon.output_of("gmail.send", mail("ann@example.com", subject)).await;
        let sent = vendors.account().sent.pop().unwrap();
        let expected = format!(
            "ann@example.com None <1@example.com> {} ['Ja,', 'så', 'Bcc:', 'x']",
            subject.replace("\r\n", " ")
        );
        assert_eq!(python(parse, &[&sent]).await, expected);
    }
}

#[tokio::test]
async fn two_daemons_refresh_a_refused_token_once() {
    refresh_once(NO_MODEL).await;
}

#[tokio::test]
async fn two_nodes_on_postgres_refresh_a_refused_token_once() {
    let postgres = Postgres::start().await;
    refresh_once(&format!("{NO_MODEL}store: {{url: '{}'}}", postgres.url())).await;
}

async fn refresh_once(integrations: &str) {
    let vendors = Vendors::start().await;
    let project = (with("gmail", &vendors).await.with("integrations.yml", integrations))
        .with_env("GMAIL_OAUTH", r#"{"access_token": "ya29.access-0", "refresh_token": "1//refresh-0"}"#);
    project
        .maestro(&["secrets", "set", "google_oauth_client_secret"], Vendors::CLIENT_SECRET)
        .await
        .succeeded();
    let daemons = [project.run().await, project.run().await];
    for refreshes in [1, 2] {
        vendors.account().expired = true;
        let list = |n: usize| daemons[n % 2].output_of("gmail.list_inbox", json!({"max_results": 1}));
        join_all((0..12).map(list)).await;
        assert_eq!(vendors.account().refreshes, refreshes);
        project.maestro(&["secrets", "rotate"], "").await.succeeded();
    }
    vendors.account().generation += 1;
    let (_, refusal) = daemons[0].operate("gmail.list_inbox", json!({})).await;
    assert_contains(&refusal.to_string(), "invalid_grant; connect the account again");
}
