//! A web socket to a provider. It is polled by its call's own task, so audio crosses no channel.

use crate::Error;
use futures_util::task::AtomicWaker;
use futures_util::{SinkExt, StreamExt};
use rustls_platform_verifier::BuilderVerifierExt;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::HeaderValue;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream, connect_async_tls_with_config};
use url::Url;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// The library's default of 128 KiB is cleared before every read.
const READ_BUFFER: usize = 4096;
const LARGEST_MESSAGE: usize = 1 << 20;
/// With more than this unsent, the provider has stopped reading.
const LONGEST_QUEUE: usize = 256;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

static TLS: LazyLock<Result<Arc<rustls::ClientConfig>, rustls::Error>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without further tools")]
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(builder.with_safe_default_protocol_versions()?.with_platform_verifier()?.with_no_client_auth().into())
});

/// Where to connect, and as whom.
#[derive(Clone)]
pub struct Target {
    pub url: Url,
    authorization: HeaderValue,
    key: String,
    connector: Connector,
}

impl Target {
    pub fn new(url: Url, scheme: &str, key: &str) -> Result<Self, Error> {
        let key = key.trim().to_owned();
        let unfit = |_| Error::Setting("a speech engine's key holds a character that no key has".into());
        let mut authorization = HeaderValue::try_from(format!("{scheme} {key}")).map_err(unfit)?;
        authorization.set_sensitive(true);
        let connector = match url.scheme() {
            "ws" => Connector::Plain,
            _ => Connector::Rustls(TLS.clone().map_err(|error| Error::engine("TLS", error))?),
        };
        Ok(Self { url, authorization, key, connector })
    }

    async fn connect(self) -> Result<Socket, Failure> {
        let mut request = self.url.as_str().into_client_request()?;
        request.headers_mut().insert("authorization", self.authorization);
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER).write_buffer_size(READ_BUFFER);
        let config = config.max_message_size(Some(LARGEST_MESSAGE)).max_frame_size(Some(LARGEST_MESSAGE));
        let connecting = connect_async_tls_with_config(request, Some(config), true, Some(self.connector));
        let connected = tokio::time::timeout(CONNECT_DEADLINE, connecting).await;
        Ok(connected.map_err(|_| Failure::passing("connecting took too long"))??.0)
    }
}

#[derive(Debug)]
pub struct Failure {
    pub reason: String,
    /// Trying again would not help: a wrong key, no credit, an unknown model.
    pub is_lasting: bool,
}

impl Failure {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_lasting: false }
    }
}

impl From<tungstenite::Error> for Failure {
    fn from(error: tungstenite::Error) -> Self {
        let tungstenite::Error::Http(response) = error else { return Self::passing(error.to_string()) };
        let (status, body) = (response.status(), response.body().as_deref().unwrap_or_default());
        let is_lasting = status.is_client_error() && ![408, 429].contains(&status.as_u16());
        // The body is there only if it arrived with the head, so a header that gives the reason is surer.
        let header = response.headers().iter().find(|(name, _)| name.as_str().ends_with("-error"));
        let reason = String::from_utf8_lossy(header.map_or(body, |(_, value)| value.as_bytes()));
        Self { reason: format!("refused with {status}: {reason}"), is_lasting }
    }
}

pub enum LinkEvent {
    Opened,
    Message(Message),
    Lost(Failure),
}

enum State {
    Closed,
    Connecting(Pin<Box<dyn Future<Output = Result<Socket, Failure>> + Send>>),
    Open(Box<Socket>),
}

/// Tells the link's own wake-ups from the rest of its task's. Those come with each frame of the call, and reading
/// an idle socket is dear.
#[derive(Default)]
struct Wakeup {
    is_idle: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.is_idle.store(false, Ordering::Release);
        self.task.wake();
    }
}

pub struct Link {
    wakeup: Arc<Wakeup>,
    target: Target,
    state: State,
    unsent: VecDeque<Message>,
    is_flushed: bool,
}

impl Link {
    /// Begins to connect.
    pub fn new(target: Target) -> Self {
        let mut link = Self {
            wakeup: Arc::default(),
            target,
            state: State::Closed,
            unsent: VecDeque::new(),
            is_flushed: true,
        };
        link.reopen(Duration::ZERO);
        link
    }

    /// Drops the connection and whatever was not sent on it.
    pub fn reopen(&mut self, after: Duration) {
        self.close();
        self.stir();
        let target = self.target.clone();
        self.state = State::Connecting(Box::pin(async move {
            tokio::time::sleep(after).await;
            target.connect().await
        }));
    }

    pub fn close(&mut self) {
        if let State::Open(mut socket) = std::mem::replace(&mut self.state, State::Closed) {
            // A courtesy that is not worth waiting for.
            let _ = socket.poll_close_unpin(&mut Context::from_waker(Waker::noop()));
        }
        self.unsent.clear();
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed)
    }

    /// The message leaves during a later [`Link::poll`].
    pub fn send(&mut self, message: Message) {
        self.unsent.push_back(message);
        self.stir();
    }

    fn stir(&self) {
        self.wakeup.is_idle.store(false, Ordering::Release);
    }

    /// A provider's words, made fit for the log.
    pub fn redact(&self, reason: &str) -> String {
        reason.replace(&self.target.key, "<key>").chars().filter(|c| !c.is_control()).take(300).collect()
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<LinkEvent> {
        self.wakeup.task.register(cx.waker());
        if self.wakeup.is_idle.swap(true, Ordering::AcqRel) {
            return Poll::Pending;
        }
        let event = ready!(self.poll_socket(&mut Context::from_waker(&self.wakeup.clone().into())));
        self.stir();
        Poll::Ready(event.unwrap_or_else(|failure| {
            self.close();
            LinkEvent::Lost(failure)
        }))
    }

    fn poll_socket(&mut self, cx: &mut Context<'_>) -> Poll<Result<LinkEvent, Failure>> {
        let socket = match &mut self.state {
            State::Closed => return Poll::Pending,
            State::Connecting(connecting) => {
                self.state = State::Open(Box::new(ready!(connecting.as_mut().poll(cx))?));
                return Poll::Ready(Ok(LinkEvent::Opened));
            }
            State::Open(socket) => socket,
        };
        while !self.unsent.is_empty() && socket.poll_ready_unpin(cx)?.is_ready() {
            socket.start_send_unpin(self.unsent.pop_front().expect("it is not empty"))?;
            self.is_flushed = false;
        }
        self.is_flushed = self.is_flushed || socket.poll_flush_unpin(cx)?.is_ready();
        if self.unsent.len() > LONGEST_QUEUE {
            return Poll::Ready(Err(Failure::passing("it stopped reading")));
        }
        Poll::Ready(match ready!(socket.poll_next_unpin(cx)?) {
            Some(Message::Close(Some(frame))) => Err(Failure::passing(format!("closed: {frame}"))),
            Some(Message::Close(None)) | None => Err(Failure::passing("closed")),
            Some(message) => Ok(LinkEvent::Message(message)),
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}
