//! Strict stand-ins for Google's token endpoint, Gmail and Tavily: whatever their APIs do not describe is refused.
//!
//! Gmail's paths, parameters and fields are those of its discovery document, revision 20261201. Tavily's are those
//! of `tavily-python` 0.8.5.

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use base64::Engine;
use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use url::Url;

type Answer = Result<Value, (u16, Value)>;

#[derive(Clone)]
pub struct Vendors {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    account: Arc<Mutex<Account>>,
}

#[derive(Default)]
pub struct Account {
    /// Tokens work only while this is their number, and each grant raises it.
    pub generation: usize,
    /// The current access token is refused.
    pub expired: bool,
    pub refreshes: usize,
    pub labels: Vec<String>,
    /// Of each thread that was labelled, its id and the label's.
    pub labelled: Vec<(String, String)>,
    /// Whole messages.
    pub sent: Vec<String>,
    consent: Option<HashMap<String, String>>,
}

/// Serves `router` on loopback, and gives its URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

fn require(holds: bool, status: u16, error: &str) -> Result<(), (u16, Value)> {
    if holds { Ok(()) } else { Err((status, json!({"error": error}))) }
}

fn only<'a>(given: impl IntoIterator<Item = &'a String>, known: &str) -> Result<(), (u16, Value)> {
    given.into_iter().try_for_each(|name| require(known.split(' ').any(|known| known == name), 400, name))
}

fn pairs(text: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

impl Vendors {
    pub const CLIENT_ID: &str = "1234.apps.example";
    pub const CLIENT_SECRET: &str = "client-secret-of-the-test";
    pub const TAVILY_KEY: &str = "tvly-key-of-the-test";

    pub async fn start() -> Self {
        let account = Arc::<Mutex<Account>>::default();
        let shared = account.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let (status, body) = shared
                .lock()
                .unwrap()
                .answer(&method, &uri, &headers, &body)
                .map_or_else(|refusal| refusal, |body| (200, body));
            (StatusCode::from_u16(status).unwrap(), Json(body))
        };
        Self { url: serve(axum::Router::new().fallback(answer)).await, account }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    /// Agrees on the consent page at `url`. Gives the address that the browser is sent back to.
    pub fn consent(&self, url: &str) -> String {
        let (page, query) = url.split_once('?').unwrap();
        assert_eq!(page, "https://accounts.google.com/o/oauth2/v2/auth");
        let asked = pairs(query);
        for (name, value) in [
            ("response_type", "code"),
            ("client_id", Self::CLIENT_ID),
            ("code_challenge_method", "S256"),
            ("access_type", "offline"),
            ("scope", "https://www.googleapis.com/auth/gmail.modify"),
        ] {
            assert_eq!(asked[name], value);
        }
        let back = Url::parse_with_params(
            &asked["redirect_uri"],
            [("code", "4/a code"), ("state", &asked["state"])],
        );
        self.account().consent = Some(asked);
        back.unwrap().into()
    }
}

impl Account {
    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Answer {
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
        if (method, uri.path()) == (&Method::POST, "/token") {
            require(header("content-type") == "application/x-www-form-urlencoded", 400, "invalid_request")?;
            return self.grant(&pairs(body));
        }
        require(method == Method::GET || header("content-type") == "application/json", 415, "not JSON")?;
        let body = serde_json::from_str(body).unwrap_or_else(|_| json!({}));
        if (method, uri.path()) == (&Method::POST, "/search") {
            require(
                header("authorization") == format!("Bearer {}", Vendors::TAVILY_KEY),
                401,
                "Unauthorized",
            )?;
            return search(&body);
        }
        let is_current = header("authorization") == format!("Bearer ya29.access-{}", self.generation);
        require(is_current && !self.expired, 401, "UNAUTHENTICATED")?;
        let path = Vec::from_iter(uri.path().trim_start_matches("/gmail/v1/users/me/").split('/'));
        self.gmail(method, &path, &pairs(uri.query().unwrap_or_default()), &body)
    }

    /// Stricter than Google, in that a refresh token works once.
    fn grant(&mut self, form: &HashMap<String, String>) -> Answer {
        let field = |name| form.get(name).map_or("", String::as_str);
        let is_client =
            [field("client_id"), field("client_secret")] == [Vendors::CLIENT_ID, Vendors::CLIENT_SECRET];
        require(is_client, 401, "invalid_client")?;
        let is_granted = match field("grant_type") {
            "authorization_code" => self.consent.take().is_some_and(|asked| {
                asked["code_challenge"]
                    == BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")))
                    && [field("code"), field("redirect_uri")] == ["4/a code", &asked["redirect_uri"]]
            }),
            "refresh_token" => {
                self.refreshes += 1;
                field("refresh_token") == format!("1//refresh-{}", self.generation)
            }
            _ => false,
        };
        require(is_granted, 400, "invalid_grant")?;
        (self.generation, self.expired) = (self.generation + 1, false);
        let [access, refresh] =
            ["ya29.access", "1//refresh"].map(|kind| format!("{kind}-{}", self.generation));
        Ok(
            json!({"access_token": access, "refresh_token": refresh, "expires_in": 3599, "token_type": "Bearer"}),
        )
    }

    fn gmail(
        &mut self,
        method: &Method,
        path: &[&str],
        query: &HashMap<String, String>,
        body: &Value,
    ) -> Answer {
        let takes = |parameters, fields| {
            only(query.keys(), parameters).and(only(body.as_object().unwrap().keys(), fields))
        };
        match (method.as_str(), path) {
            ("GET", ["threads"]) => {
                takes("includeSpamTrash labelIds maxResults pageToken q", "")?;
                let ids = ["a1", "deleted", "b2"].into_iter().take(query["maxResults"].parse().unwrap());
                Ok(match query.get("q").map(String::as_str) {
                    Some("from:nobody & co") => json!({"resultSizeEstimate": 0}),
                    _ => {
                        json!({"threads": Vec::from_iter(ids.map(|id| json!({"id": id, "historyId": "1"})))})
                    }
                })
            }
            ("GET", ["threads", id @ ("a1" | "b2")]) => {
                takes("format metadataHeaders", "")?;
                only([&query["format"]], "full metadata minimal")?;
                Ok(json!({"id": id, "messages": [message(id, query["format"] == "full")]}))
            }
            ("POST", ["threads", id @ ("a1" | "b2"), "modify"]) => {
                takes("", "addLabelIds removeLabelIds")?;
                self.labelled.push(((*id).into(), body["addLabelIds"][0].as_str().unwrap().into()));
                Ok(json!({"id": id}))
            }
            ("POST", ["messages", "send"]) => {
                takes("", "raw threadId labelIds")?;
                self.sent.push(
                    String::from_utf8(BASE64_URL_SAFE.decode(body["raw"].as_str().unwrap()).unwrap())
                        .unwrap(),
                );
                Ok(json!({"id": "m9", "threadId": body.get("threadId").unwrap_or(&json!("c3"))}))
            }
            ("GET", ["labels"]) => {
                takes("", "")?;
                let labels = self
                    .labels
                    .iter()
                    .enumerate()
                    .map(|(n, name)| json!({"id": format!("Label_{n}"), "name": name}));
                Ok(json!({"labels": Vec::from_iter(labels)}))
            }
            ("POST", ["labels"]) => {
                takes("", "name color labelListVisibility messageListVisibility")?;
                let name = body["name"].as_str().unwrap();
                require(
                    !self.labels.iter().any(|label| label.eq_ignore_ascii_case(name)),
                    409,
                    "Label name exists",
                )?;
                self.labels.push(name.into());
                Ok(json!({"id": format!("Label_{}", self.labels.len() - 1), "name": name}))
            }
            _ => Err((404, json!({"error": "Requested entity was not found."}))),
        }
    }
}

fn message(thread: &str, with_body: bool) -> Value {
    let headers =
        [("Subject", "Lunch"), ("From", "Ann <ann@example.com>"), ("Message-Id", "<1@example.com>")];
    let headers = headers.map(|(name, value)| json!({"name": name, "value": value}));
    let mut payload = json!({"mimeType": "multipart/mixed", "headers": headers});
    if with_body {
        // Gmail gives the text in UTF-8, whatever the sender used.
        let charset = json!({"name": "Content-Type", "value": "text/html; charset=ISO-8859-1"});
        let part = |kind, file, text: &str| json!({"mimeType": kind, "filename": file, "headers": [&charset], "body": {"data": BASE64_URL_SAFE_NO_PAD.encode(text)}});
        payload["parts"] = json!([
            part("text/html", "", "<p>Café at <b>one</b>?</p>"),
            part("text/plain", "menu.txt", "Soup")
        ]);
    }
    json!({
        "id": "m1", "threadId": thread, "labelIds": ["INBOX"], "snippet": "It&#39;s at one",
        "internalDate": "1700000000000", "payload": payload,
    })
}

fn search(body: &Value) -> Answer {
    let fields = body.as_object().unwrap();
    only(
        fields.keys(),
        "query search_depth topic time_range max_results include_domains exclude_domains include_answer",
    )?;
    require(
        body["query"].is_string() && !fields.values().any(Value::is_null),
        422,
        "a field has the wrong type",
    )?;
    let page = json!({"title": body["query"], "url": "https://example.com/", "content": "Text", "score": 0.9, "raw_content": null});
    let results = vec![page; body["max_results"].as_u64().unwrap() as usize];
    Ok(
        json!({"query": body["query"], "answer": null, "images": [], "results": results, "response_time": 0.4}),
    )
}
