//! TLS, the address behind a proxy, and clients that stall.

use maestro_core::model::http;
use maestro_tests::{ADMIN_TOKEN, Model, Project, assert_contains};
use tokio::process::Command;

async fn certify(project: &Project, name: &str) -> reqwest::Client {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    let mut openssl = Command::new("openssl");
    openssl.args(request.split_whitespace()).args([
        "-out",
        &format!("{name}.pem"),
        "-keyout",
        &format!("{name}.key"),
    ]);
    assert!(openssl.current_dir(project.path()).output().await.unwrap().status.success());
    let pem = std::fs::read(project.path().join(format!("{name}.pem"))).unwrap();
    http::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([reqwest::Certificate::from_pem(&pem).unwrap()])
        .build()
        .unwrap()
}

#[tokio::test]
async fn it_serves_tls_and_takes_a_renewed_certificate_on_a_reload() {
    let project =
        Project::small(&Model::start().await.integrations("channels: {rest: {}}")).with_admin_token();
    let (trusts_first, _) = (certify(&project, "site").await, certify(&project, "other").await);
    for (key, cause) in [("other.key", "with other.key"), ("absent.key", "cannot use absent.key")] {
        let refused = project.maestro(&["run", "--tls-cert", "site.pem", "--tls-key", key], "").await;
        assert_contains(&refused.failed(78), cause);
    }
    let daemon = project.run_with(&["--tls-cert", "site.pem", "--tls-key", "site.key"]).await;
    let url = format!("https://{}/webhooks/rest/webhook", daemon.address);
    let say = async |client: &reqwest::Client| {
        client.post(&url).body(r#"{"sender": "a", "message": "hi"}"#).send().await
    };
    assert_contains(&say(&trusts_first).await.unwrap().text().await.unwrap(), Model::UNSCRIPTED);
    assert!(daemon.rest("ann", "hi").send().await.is_err());
    let sign_in = trusts_first.post(format!("https://{}/console/", daemon.address));
    let signed_in = sign_in.form(&[("token", ADMIN_TOKEN)]).send().await.unwrap();
    assert_contains(signed_in.headers()["set-cookie"].to_str().unwrap(), "; Secure");
    let trusts_second = certify(&project, "site").await;
    assert!(say(&trusts_second).await.is_err());
    daemon.reload().await;
    assert_eq!(say(&trusts_second).await.unwrap().status(), 200);
}

#[tokio::test]
async fn clients_are_told_apart_only_behind_a_trusted_proxy() {
    for (proxies, expected) in [("[127.0.0.0/8]", [200, 200, 429]), ("[192.0.2.9]", [200, 429, 429])] {
        let rest = format!(
            "channels: {{rest: {{public: true}}}}\nlimits: {{requests_per_address: 1/day}}\ntrusted_proxies: {proxies}"
        );
        let project = Project::small(&Model::start().await.integrations(&rest));
        let (daemon, mut statuses) = (project.run().await, Vec::new());
        for forwarded in ["192.0.2.1", "192.0.2.2", "203.0.113.5, 192.0.2.1"] {
            let request = daemon.rest(forwarded, "hi").header("x-forwarded-for", forwarded);
            statuses.push(request.send().await.unwrap().status().as_u16());
        }
        assert_eq!(statuses, expected, "{proxies}");
    }
}

#[tokio::test]
async fn a_paused_download_does_not_hold_up_a_stop() {
    let name = "1-browser_audio-ann.wav";
    let file = format!(".maestro/recordings/{name}");
    let project = Project::small(&Model::start().await.integrations("channels: {rest: {}}"));
    let project = project.with(&file, "").with_admin_token();
    std::fs::File::create(project.path().join(file)).unwrap().set_len(1 << 28).unwrap();
    let daemon = project.run().await;
    let path = format!("/api/conversations/browser_audio:ann/recordings/{name}");
    let paused = daemon.admin_request(reqwest::Method::GET, &path).send().await.unwrap();
    assert_eq!(paused.status(), 200);
    daemon.signal("TERM").await;
    assert_eq!(daemon.exit_code().await, Some(0));
}
