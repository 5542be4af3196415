//! The HTTP listener.

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::ConnectInfo;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use maestro_channels::OverTls;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

/// Room for a burst of calls. The kernel may lower it.
const BACKLOG: u32 = 4096;
/// For a TLS handshake and for a request's headers, and so also for a kept-alive connection's next request.
const HEADER_DEADLINE: Duration = Duration::from_secs(15);
/// For a client that takes no data, such as a paused download or a sleeping laptop. It would hold up a stop.
#[cfg(target_os = "linux")]
const STALL_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// Out of descriptors, `accept` fails at once until one is freed.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// On closing, for a request that is already on its way.
const LINGER: Duration = Duration::from_millis(250);

/// An address that is ours, and that refuses connections until it is served.
pub struct Bound(TcpSocket);

/// What is served. A reload replaces it.
pub struct Site {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
}

#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    site: watch::Sender<Site>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Bound {
    /// Daemons of one user that all ask to share a port get a part of its connections each.
    pub async fn to(host: &str, port: u16, is_shared: bool) -> Result<Self> {
        let bind = async {
            let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?;
            let address = addresses.min_by_key(SocketAddr::is_ipv6).context("it has no address")?;
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_reuseport(is_shared)?;
            // Its connections inherit this.
            #[cfg(target_os = "linux")]
            socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(STALL_DEADLINE))?;
            socket.bind(address)?;
            anyhow::Ok(Self(socket))
        };
        bind.await
            .with_context(|| format!("cannot listen on {host}:{port} (--host and --port choose the address)"))
    }

    pub fn serve(self, site: Site) -> Result<Server> {
        let listener = self.0.listen(BACKLOG).context("cannot listen")?;
        let (tasks, closing) = Default::default();
        let server =
            Server { address: listener.local_addr()?, site: watch::Sender::new(site), tasks, closing };
        server.tasks.spawn(server.clone().accept(listener));
        Ok(server)
    }
}

impl Server {
    pub fn replace(&self, site: Site) {
        self.site.send_replace(site);
    }

    /// Stops listening, and returns once the requests in hand are answered.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn accept(self, listener: TcpListener) {
        let take = |(stream, peer)| _ = self.tasks.spawn(self.clone().greet(stream, peer));
        while let Some(accepted) = self.closing.run_until_cancelled(listener.accept()).await {
            if let Err(error) = accepted.map(take) {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_AGAIN_AFTER).await;
            }
        }
        // Those still queued would be reset with the listener.
        while let Some(Ok(accepted)) = tokio::task::unconstrained(listener.accept()).now_or_never() {
            take(accepted);
        }
    }

    /// A connection's errors are its client's concern.
    async fn greet(self, stream: TcpStream, peer: SocketAddr) {
        _ = stream.set_nodelay(true);
        let Some(tls) = self.site.borrow().tls.clone() else { return self.serve(stream, peer, None).await };
        // Boxed, so that a plain connection does not hold the room.
        let secure = async {
            if let Ok(Ok(stream)) = timeout(HEADER_DEADLINE, tls.accept(stream)).await {
                self.serve(stream, peer, Some(OverTls)).await;
            }
        };
        Box::pin(secure).await;
    }

    async fn serve<S>(&self, stream: S, peer: SocketAddr, tls: Option<OverTls>)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let service = hyper::service::service_fn(move |mut request| {
            request.extensions_mut().insert(ConnectInfo(peer));
            tls.clone().map(|tls| request.extensions_mut().insert(tls));
            let answer = self.site.borrow().router.clone().call(request);
            answer.map(|response| response.map(|response| self.last_if_closing(response)))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if self.closing.child_token().run_until_cancelled(connection.as_mut()).await.is_none()
            && timeout(LINGER, connection.as_mut()).await.is_err()
        {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }

    fn last_if_closing(&self, mut response: axum::response::Response) -> axum::response::Response {
        if self.closing.is_cancelled() {
            let close = axum::http::HeaderValue::from_static("close");
            response.headers_mut().entry("connection").or_insert(close);
        }
        response
    }
}
