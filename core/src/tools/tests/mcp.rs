use super::*;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

const IMPORTS: &str =
    "import_tools: [\"mcp/shop:add\", \"mcp/shop:refuse\", \"mcp/shop:blab\", \"mcp/shop:die\"]";

/// The port outlives the process, so that a second one can take over.
struct Host {
    listener: TcpListener,
    runs: tempfile::NamedTempFile,
}

impl Host {
    fn new() -> Self {
        Self {
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
            runs: tempfile::NamedTempFile::new().unwrap(),
        }
    }

    async fn serve(&self, generation: &str) -> Child {
        let mut server = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/test-venv/bin/python"))
            .args(["-c", include_str!("mcp_server.py"), generation, self.runs.path().to_str().unwrap()])
            .stdin(OwnedFd::from(self.listener.try_clone().unwrap()))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("`make test` creates target/test-venv");
        server.stdout.as_mut().unwrap().read_u8().await.expect("the server starts");
        server
    }

    fn integrations(&self, auth: &str) -> String {
        let base = format!("http://{}", self.listener.local_addr().unwrap());
        let auth = auth.replace("BASE", &base);
        format!("{INTEGRATIONS}mcp_servers:\n  - {{name: shop, url: '{base}/mcp', tool_timeout: 7, {auth}}}")
    }
}

fn oauth(secret: &str) -> String {
    format!("oauth: {{client_id: me, client_secret: '{secret}', token_url: 'BASE/token'}}")
}

async fn calls_work_across_restarts(generation: &str, auth: &str) {
    let host = Host::new();
    let mut server = host.serve(generation).await;
    let files = [("integrations.yml", &*host.integrations(auth)), ("skills/shop/skill.md", &skill(IMPORTS))];
    let fixture = Fixture::start(&files).await;
    let add = &fixture.tools.catalog().skills["shop"]["add"];
    assert_eq!((&*add.spec.description, add.timeout.as_secs()), ("Adds.", 7));
    let add =
        async || assert_eq!(fixture.run("ann", "add", json!({"a": 2})).await, Succeeded(json!({"sum": 3})));
    add().await;
    assert!(matches!(fixture.run("ann", "refuse", json!({})).await, Failed(_)));
    assert_eq!(fixture.value("ann", "blab").await, json!({"result": "You sent [secret]."}));

    server.kill().await.unwrap();
    let _second = host.serve(generation).await;
    add().await;
    let outcome = fixture.run("ann", "die", json!({})).await;
    assert!(matches!(outcome, Unknown(_)), "{outcome:?}");
    let _third = host.serve(generation).await;
    add().await;
    assert_eq!(std::fs::read_to_string(host.runs.path()).unwrap(), "x");
}

#[tokio::test]
async fn a_server_without_sessions_and_with_a_token() {
    calls_work_across_restarts("newer", "token: open-sesame").await;
}

#[tokio::test]
async fn a_server_with_sessions_and_oauth() {
    calls_work_across_restarts("older", &oauth("a&b")).await;
}

#[tokio::test]
async fn start_up_names_what_is_wrong_and_check_does_not_connect() {
    let host = Host::new();
    let shop = skill("import_tools: [\"mcp/shop:refuze\"]");
    let with = |auth: &str| {
        project(&[("integrations.yml", &host.integrations(auth)), ("skills/shop/skill.md", &shop)])
    };
    let mut diagnostics = Diagnostics::default();
    Tools::check(&with("token: '${MAESTRO_TEST_UNSET}'").1, &mut diagnostics).await;
    assert_findings(&report(&diagnostics), &[]);

    let _server = host.serve("newer").await;
    for (auth, expected) in [
        ("token: open-sesame", "unresolved_tool skills/shop/skill.md:4..Did you mean `refuse`?"),
        ("token: wrong", "mcp_unavailable integrations.yml:4..401"),
        ("token: '${MAESTRO_TEST_UNSET}'", "mcp_unavailable..MAESTRO_TEST_UNSET is not set"),
        (&oauth("wrong"), "mcp_unavailable..HTTP 401 invalid_client"),
    ] {
        let mut diagnostics = Diagnostics::default();
        Tools::start(&with(auth).1, &mut diagnostics).await;
        assert_findings(&report(&diagnostics), &[expected]);
    }
}
