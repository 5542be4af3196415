//! Who gets into the admin API and the console.

use maestro_tests::{ADMIN_TOKEN, Model, Project, assert_contains, http};
use reqwest::Method;

#[tokio::test]
async fn nothing_but_the_sign_in_page_is_served_without_the_token() {
    let project =
        Project::small(&Model::start().await.integrations("channels: {rest: {}}")).with_admin_token();
    let daemon = project.run().await;
    let description = daemon.read("openapi.json").await;
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let request = http()
                .request(method.to_uppercase().parse().unwrap(), daemon.url(&path.replace(['{', '}'], "")));
            assert_eq!(request.bearer_auth("guess").send().await.unwrap().status(), 401, "{method} {path}");
        }
    }
    for path in ["/console/index.html", "/console/widget/voice.js", "/console/absent.js"] {
        assert_eq!(daemon.status_of(path).await, 401, "{path}");
    }
    for (path, says) in [("/", "Admin token"), ("/webhooks/rest", "/console/")] {
        assert_contains(&http().get(daemon.url(path)).send().await.unwrap().text().await.unwrap(), says);
    }
    for query in ["", "?key=99999999999.00", &format!("?key={ADMIN_TOKEN}")] {
        let page = http().get(daemon.url(&format!("/console/{query}"))).send().await.unwrap();
        assert_contains(page.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
        assert_contains(&page.text().await.unwrap(), r#"name="token""#);
    }
    assert!(!daemon.wait_for_log("the console is at").await.contains("key="));
}

#[tokio::test]
async fn the_cookie_is_good_only_on_the_consoles_own_requests() {
    let project =
        Project::small(&Model::start().await.integrations("channels: {rest: {}}")).with_admin_token();
    let daemon = project.run().await;
    let client = maestro_core::model::http::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let sign_in =
        async |token| client.post(daemon.url("/console/")).form(&[("token", token)]).send().await.unwrap();
    let long = "a".repeat(1 << 20);
    assert_eq!([sign_in("guess").await.status(), sign_in(&long).await.status()], [401, 413]);
    let set = sign_in(ADMIN_TOKEN).await.headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(set.contains("HttpOnly; SameSite=Strict") && !set.contains(ADMIN_TOKEN), "{set}");
    assert!(!set.contains("Secure"), "{set}");
    let proxied = client.post(daemon.url("/console/")).header("x-forwarded-proto", "https, http");
    let proxied = proxied.form(&[("token", ADMIN_TOKEN)]).send().await.unwrap();
    assert_contains(proxied.headers()["set-cookie"].to_str().unwrap(), "; Secure");
    let (cookie, own) = (set.split(';').next().unwrap(), daemon.url(""));
    let prolonged = cookie.replacen('=', "=9", 1);
    for (cookie, header, status) in [
        (cookie, ("origin", own.as_str()), 200),
        (cookie, ("sec-fetch-site", "same-origin"), 200),
        (cookie, ("origin", "http://127.0.0.1:1"), 401),
        (cookie, ("origin", "null"), 401),
        (cookie, ("sec-fetch-site", "same-site"), 401),
        (&prolonged, ("origin", own.as_str()), 401),
    ] {
        let request =
            client.request(Method::DELETE, daemon.url("/api/people/nobody")).header("cookie", cookie);
        assert_eq!(request.header(header.0, header.1).send().await.unwrap().status(), status, "{header:?}");
    }
}
