//! The ways to a provider. A socket is polled by its call's own task, so audio crosses no channel.

use crate::Error;
use futures_util::task::AtomicWaker;
use futures_util::{SinkExt, StreamExt};
use maestro_providers::{Failure, http, tls};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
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

static TLS: LazyLock<Result<Connector, String>> = LazyLock::new(|| {
    tls::client(None).map(|it| Connector::Rustls(it.into())).map_err(|error| error.to_string())
});

/// 32 hexadecimal digits.
pub fn fresh_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// Where to post, and as whom. Its connections are shared by all calls.
pub struct Poster {
    client: Client,
    url: Url,
    headers: HeaderMap,
}

impl Poster {
    pub fn new(url: Url, headers: HeaderMap) -> Result<Self, Error> {
        Ok(Self { client: http::client(&url).map_err(|error| Error::engine("TLS", error))?, url, headers })
    }

    pub fn post(&self) -> RequestBuilder {
        self.client.post(self.url.clone()).headers(self.headers.clone())
    }
}

/// Where to connect, and as whom.
#[derive(Clone)]
pub struct Target {
    url: Url,
    headers: HeaderMap,
    id_header: Option<&'static str>,
    connector: Connector,
}

impl Target {
    pub fn new(url: Url, headers: HeaderMap) -> Result<Self, Error> {
        let connector = match url.scheme() {
            "ws" => Connector::Plain,
            _ => TLS.clone().map_err(|error| Error::engine("TLS", error))?,
        };
        Ok(Self { url, headers, id_header: None, connector })
    }

    pub fn with_query(&self, pairs: &[(&str, &str)]) -> Self {
        let mut target = self.clone();
        target.url.query_pairs_mut().extend_pairs(pairs);
        target
    }

    /// Each connection gets an id of its own.
    pub fn with_id_in(self, header: &'static str) -> Self {
        Self { id_header: Some(header), ..self }
    }

    async fn connect(self) -> Result<Socket, Failure> {
        let mut request = self.url.as_str().into_client_request().map_err(failure)?;
        request.headers_mut().extend(self.headers);
        if let Some(header) = self.id_header {
            request.headers_mut().insert(header, fresh_id().try_into().expect("digits fit a header"));
        }
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER).write_buffer_size(READ_BUFFER);
        let config = config.max_message_size(Some(LARGEST_MESSAGE)).max_frame_size(Some(LARGEST_MESSAGE));
        let connecting = connect_async_tls_with_config(request, Some(config), true, Some(self.connector));
        let connected = tokio::time::timeout(CONNECT_DEADLINE, connecting).await;
        Ok(connected.map_err(|_| Failure::timed_out("connecting took too long"))?.map_err(failure)?.0)
    }
}

fn failure(error: tungstenite::Error) -> Failure {
    let tungstenite::Error::Http(response) = error else { return Failure::passing(error.to_string()) };
    // The body is there only if it arrived with the head, so a header that gives the reason is surer.
    let header = response.headers().iter().find(|(name, _)| name.as_str().ends_with("-error"));
    let reason = header.map_or(response.body().as_deref().unwrap_or_default(), |(_, value)| value.as_bytes());
    Failure::of_status(response.status().as_u16(), &String::from_utf8_lossy(reason))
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
    pub fn new(target: Target) -> Self {
        Self {
            wakeup: Arc::default(),
            target,
            state: State::Closed,
            unsent: VecDeque::new(),
            is_flushed: true,
        }
    }

    /// Begins to connect. Any earlier connection is dropped, with whatever was not sent on it.
    pub fn open(&mut self) {
        self.close();
        self.stir();
        self.state = State::Connecting(Box::pin(self.target.clone().connect()));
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
        while !self.unsent.is_empty() && socket.poll_ready_unpin(cx).map_err(failure)?.is_ready() {
            socket.start_send_unpin(self.unsent.pop_front().expect("it is not empty")).map_err(failure)?;
            self.is_flushed = false;
        }
        self.is_flushed = self.is_flushed || socket.poll_flush_unpin(cx).map_err(failure)?.is_ready();
        if self.unsent.len() > LONGEST_QUEUE {
            return Poll::Ready(Err(Failure::timed_out("it stopped reading")));
        }
        Poll::Ready(match ready!(socket.poll_next_unpin(cx).map_err(failure)?) {
            Some(Message::Close(Some(frame)))
                if matches!(frame.code, CloseCode::Policy | CloseCode::Invalid) =>
            {
                Err(Failure::declined(format!("closed: {frame}")))
            }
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
