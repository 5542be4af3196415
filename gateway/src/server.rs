//! The HTTP listener.

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service;

/// Room for a burst of calls. The kernel may lower it.
const BACKLOG: u32 = 4096;
/// For a request's headers, and so also for a kept-alive connection's next request.
const HEADER_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// Out of descriptors, `accept` fails at once until one is freed.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// An address that is ours, and that refuses connections until it is served.
pub struct Bound(TcpSocket);

pub struct Server {
    pub address: SocketAddr,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Bound {
    pub async fn to(host: &str, port: u16) -> Result<Self> {
        let bind = async {
            let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?;
            let address = addresses.min_by_key(SocketAddr::is_ipv6).context("it has no address")?;
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            anyhow::Ok(Self(socket))
        };
        bind.await
            .with_context(|| format!("cannot listen on {host}:{port} (--host and --port choose the address)"))
    }

    pub fn serve(self, router: Router) -> Result<Server> {
        let listener = self.0.listen(BACKLOG).context("cannot listen")?;
        let (tasks, closing) = (TaskTracker::new(), CancellationToken::new());
        let address = listener.local_addr()?;
        // This readies the routes once, and not for each request.
        let accepting = accept(listener, router.with_state(()), tasks.clone(), closing.clone());
        tasks.spawn(closing.clone().run_until_cancelled_owned(accepting));
        Ok(Server { address, tasks, closing })
    }
}

impl Server {
    /// Stops listening, and returns once the requests in hand are answered.
    pub async fn close(self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

async fn accept(listener: TcpListener, router: Router, tasks: TaskTracker, closing: CancellationToken) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => _ = tasks.spawn(serve(stream, peer, router.clone(), closing.child_token())),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
            }
        }
    }
}

/// A connection's errors are its client's concern.
async fn serve(stream: TcpStream, peer: SocketAddr, router: Router, closing: CancellationToken) {
    _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(move |mut request| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.clone().call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
