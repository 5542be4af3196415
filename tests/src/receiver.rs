//! A server that notes the posts that it gets, for whatever the daemon calls of its own accord.

use crate::in_time;
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: String,
    pub was_taken: bool,
    pub at: std::time::Instant,
}

#[derive(Clone)]
pub struct Receiver {
    /// Such as `127.0.0.1:40123`.
    pub address: String,
    posts: watch::Sender<Vec<Post>>,
    refusals: Arc<Mutex<VecDeque<u16>>>,
}

impl Receiver {
    /// Takes posts at `path`, beside the routes that `others` makes from its address.
    pub async fn start(path: &str, others: impl FnOnce(&str) -> Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let receiver = Self { address, posts: Default::default(), refusals: Default::default() };
        let noting = receiver.clone();
        let take = async move |headers: HeaderMap, body: String| {
            let refusal = noting.refusals.lock().unwrap().pop_front();
            let noted = Post { headers, body, was_taken: refusal.is_none(), at: std::time::Instant::now() };
            noting.posts.send_modify(|posts| posts.push(noted));
            match refusal {
                Some(status) => {
                    (StatusCode::from_u16(status).unwrap(), [("retry-after", "1")]).into_response()
                }
                None => axum::Json(json!({"ok": true})).into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, others(&receiver.address).route(path, post(take))).into_future());
        receiver
    }

    /// The next posts get these statuses, and are told to wait a second.
    pub fn will_refuse(&self, statuses: impl IntoIterator<Item = u16>) {
        *self.refusals.lock().unwrap() = statuses.into_iter().collect();
    }

    /// All posts so far, once there are `count`.
    pub async fn posts(&self, count: usize) -> Vec<Post> {
        in_time("a post", self.posts.subscribe().wait_for(|posts| posts.len() >= count))
            .await
            .unwrap()
            .clone()
    }

    /// The bodies of all that were taken so far, once there are `count`.
    pub async fn taken(&self, count: usize) -> Vec<Value> {
        let taken = |posts: &Vec<Post>| -> Vec<Value> {
            posts
                .iter()
                .filter(|post| post.was_taken)
                .map(|post| serde_json::from_str(&post.body).unwrap())
                .collect()
        };
        taken(
            &in_time(
                "a post to be taken",
                self.posts.subscribe().wait_for(|posts| taken(posts).len() >= count),
            )
            .await
            .unwrap(),
        )
    }
}
