//! `channels.socketio` and `channels.slack`.

use super::channels::read_text_channel;
use super::read_address;
use crate::load::yaml::Fields;
use crate::{Granularity, Setting, SlackChannel, SocketIoChannel};

const JWT_METHODS: [&str; 11] =
    ["HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384"];
/// The daemon's own routes begin so.
const TAKEN_PATHS: [&str; 8] =
    ["webhooks", "api", "console", "widget", "widget.js", "healthz", "readyz", "metrics"];

pub fn read_socketio(fields: &Fields) -> SocketIoChannel {
    let text = |key, default: &str| fields.get(key).text().unwrap_or_else(|| default.into());
    let as_path = |text: &str| {
        let path = text.trim_matches('/');
        path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)).then(|| format!("/{path}"))
    };
    let is_free = |path: &String| {
        path.split('/').nth(1).is_some_and(|first| !first.is_empty() && !TAKEN_PATHS.contains(&first))
    };
    let path = fields
        .get("socketio_path")
        .parse("a path of its own, such as /socket.io", |text| as_path(text).filter(is_free));
    SocketIoChannel {
        text: read_text_channel(fields),
        path: path.unwrap_or_else(|| "/socket.io".into()),
        namespace: fields
            .get("namespace")
            .parse("a name such as /chat", as_path)
            .unwrap_or_else(|| "/".into()),
        user_message_event: text("user_message_evt", "user_uttered"),
        bot_message_event: text("bot_message_evt", "bot_uttered"),
        metadata_key: text("metadata_key", "metadata"),
        session_persistence: fields.get("session_persistence").bool().unwrap_or(false),
        jwt_key: fields.get("jwt_key").setting(),
        jwt_method: fields
            .get("jwt_method")
            .choice(&JWT_METHODS.map(|method| (method, method)))
            .unwrap_or("HS256"),
    }
}

pub fn read_slack(fields: &Fields) -> Option<SlackChannel> {
    let (secret, app_token) = (fields.get("slack_signing_secret"), fields.get("slack_app_token"));
    let secret = if app_token.is_written() {
        secret
    } else {
        secret.required("add it, or `slack_app_token` for Socket Mode")
    };
    for key in ["errors_ignore_retry", "slack_retry_reason_header", "slack_retry_number_header"] {
        fields.get(key).unused("a message is answered once, however often it is delivered");
    }
    fields.get("proxy").unused("set HTTPS_PROXY in the environment instead");
    let granularities =
        [("sender", Granularity::Sender), ("channel", Granularity::Channel), ("thread", Granularity::Thread)];
    let (api_base, channel) = (fields.get("api_base"), fields.get("slack_channel"));
    Some(SlackChannel {
        signing_secret: secret.setting(),
        app_token: app_token.setting(),
        channel: channel.is_set().then(|| channel.setting()).flatten(),
        use_threads: fields.get("use_threads").bool().unwrap_or(false),
        granularity: fields
            .get("conversation_granularity")
            .choice(&granularities)
            .unwrap_or(Granularity::Sender),
        api_base: read_address(api_base, &["https", "http"])
            .unwrap_or_else(|| Setting::new("https://slack.com/api", api_base.at())),
        bot_token: fields
            .get("slack_token")
            .required("add the bot's token, which starts with xoxb-")
            .setting()?,
    })
}
