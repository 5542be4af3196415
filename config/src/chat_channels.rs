//! Settings of the text channels that speak another product's protocol.

use crate::{Setting, TextChannel};

#[derive(Debug, Clone)]
pub struct SocketIoChannel {
    pub text: TextChannel,
    /// Starts with a slash and does not end with one.
    pub path: String,
    pub namespace: String,
    pub user_message_event: String,
    pub bot_message_event: String,
    pub metadata_key: String,
    pub session_persistence: bool,
    pub jwt_key: Option<Setting>,
    /// Such as `HS256`.
    pub jwt_method: &'static str,
}

#[derive(Debug, Clone)]
pub struct SlackChannel {
    pub bot_token: Setting,
    /// For the Events API. There is this, `app_token`, or both.
    pub signing_secret: Option<Setting>,
    /// For Socket Mode.
    pub app_token: Option<Setting>,
    /// Every message there is answered.
    pub channel: Option<Setting>,
    pub use_threads: bool,
    pub granularity: Granularity,
    pub api_base: Setting,
}

/// What has a conversation of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Granularity {
    Sender,
    Channel,
    Thread,
}
