//! Socket Mode: Slack's events over a connection that we open, for daemons with no public address.

use super::api::Failure;
use super::{NAME, Slack};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

/// A socket that has not answered by the next ping is dead.
const PING_EVERY: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(10);
/// Between connections, so that a server that drops each one at once is not hammered.
const LEAST_PAUSE: Duration = Duration::from_millis(250);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

impl Slack {
    pub async fn keep_connected(self: Arc<Self>, app_token: String) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let ended = self.serve_one(&app_token).await;
            // Slack drops a socket at once when the app has too many, so opening one is no success yet.
            failures = if began.elapsed() > PING_EVERY { 0 } else { failures + 1 };
            if let Err(failure) = &ended {
                self.is_up.store(false, Relaxed);
                tracing::warn!("slack's socket is down, and will be opened again: {}", failure.reason);
            }
            sleep(ended.map_or_else(|failure| failure.pause(failures), |()| LEAST_PAUSE)).await;
        }
    }

    async fn serve_one(self: &Arc<Self>, app_token: &str) -> Result<(), Failure> {
        let (slack, mut socket) = (self.clone(), self.connect(app_token).await?);
        self.read(&mut socket).await?;
        // Slack goes on using the old socket for a few seconds, while the next one opens.
        tokio::spawn(async move { timeout(DEADLINE, slack.read(&mut socket)).await });
        Ok(())
    }

    async fn connect(&self, app_token: &str) -> Result<Socket, Failure> {
        let opened = self.api.call("apps.connections.open", app_token, &json!({})).await?;
        let config = WebSocketConfig::default().max_message_size(Some(super::MAX_PAYLOAD_BYTES));
        let connecting =
            connect_async_with_config(opened["url"].as_str().unwrap_or_default(), Some(config), true);
        let connected =
            timeout(DEADLINE, connecting).await.map_err(|_| "connecting took too long".to_owned())?;
        Ok(connected.map_err(|error| error.to_string())?.0)
    }

    /// Returns `Ok` when Slack asks for a new connection.
    async fn read(self: &Arc<Self>, socket: &mut Socket) -> Result<(), String> {
        let (mut pings, mut owes_pong) = (interval(PING_EVERY), false);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let answer = tokio::select! {
                biased;
                frame = socket.next() => {
                    owes_pong = false;
                    let frame = frame.ok_or("it was closed")?.map_err(|error| error.to_string())?;
                    let envelope: Value = serde_json::from_slice(&frame.into_data()).unwrap_or_default();
                    if envelope["type"] == "disconnect" {
                        return match envelope["reason"].as_str() {
                            Some("warning" | "refresh_requested") => Ok(()),
                            reason => Err(format!("Slack ended it: {}", reason.unwrap_or_default())),
                        };
                    }
                    self.take_envelope(&envelope).await
                }
                _ = pings.tick() => match std::mem::replace(&mut owes_pong, true) {
                    true => return Err("it stopped answering pings".into()),
                    false => Some(Message::Ping(Default::default())),
                },
            };
            if let Some(answer) = answer {
                timeout(DEADLINE, socket.send(answer))
                    .await
                    .map_err(|_| "it stopped reading")?
                    .map_err(|error| error.to_string())?;
            }
        }
    }

    /// Gives the acknowledgement. Slack delivers again what gets none.
    async fn take_envelope(self: &Arc<Self>, envelope: &Value) -> Option<Message> {
        if envelope["type"] == "hello" {
            self.is_up.store(true, Relaxed);
            tracing::info!("slack's socket is up");
        }
        let id = envelope["envelope_id"].as_str()?;
        self.accept(&envelope["payload"]).await.map_err(|refusal| refusal.logged(NAME)).ok()?;
        Some(Message::text(json!({"envelope_id": id}).to_string()))
    }
}
