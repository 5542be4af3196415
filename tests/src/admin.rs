//! The admin API of a daemon whose project has [`ADMIN_TOKEN`].

use crate::{Daemon, Project, http};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub const ADMIN_TOKEN: &str = "the-admin-token";

impl Project {
    pub fn with_admin_token(self) -> Self {
        self.with_env("MAESTRO_ADMIN_TOKEN", ADMIN_TOKEN)
    }
}

impl Daemon {
    pub fn admin_request(&self, method: Method, path: &str) -> RequestBuilder {
        http().request(method, self.url(path)).bearer_auth(ADMIN_TOKEN)
    }

    /// The status and the body.
    pub async fn admin(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        let response = self.admin_request(method, path).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// It must succeed.
    pub async fn api(&self, method: Method, path: &str, body: Value) -> Value {
        let request = self.admin_request(method, &format!("/api/{path}"));
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        assert!(response.status().is_success(), "{path}: {}", response.text().await.unwrap());
        response.json().await.unwrap()
    }

    pub async fn read(&self, path: &str) -> Value {
        self.api(Method::GET, path, Value::Null).await
    }

    /// `name` has its labels, and lacks the prefix.
    pub async fn metric(&self, name: &str) -> Option<f64> {
        let text = self.admin_request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
        text.lines().find_map(|line| line.strip_prefix(&format!("maestro_{name} "))?.parse().ok())
    }
}
