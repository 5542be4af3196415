//! A relay in front of a stand-in, with which the provider can be killed or frozen.

use std::net::SocketAddr;
use tokio::net::TcpStream;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Whole,
    Frozen,
    Killed,
}

pub struct Fuse {
    pub address: SocketAddr,
    state: watch::Sender<State>,
}

impl Fuse {
    pub async fn before(provider: SocketAddr) -> Self {
        let ((listener, address), (state, mut watcher)) =
            (crate::listen().await, watch::channel(State::Whole));
        let for_connections = state.clone();
        tokio::spawn(async move {
            let accept = async {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, provider, for_connections.subscribe()));
                }
            };
            tokio::select! {
                () = accept => {}
                _ = watcher.wait_for(|state| *state == State::Killed) => {}
            }
        });
        Self { address, state }
    }

    /// As by SIGKILL: connections end, and new ones are refused.
    pub fn kill(&self) {
        self.state.send_replace(State::Killed);
    }

    /// As by SIGSTOP: connections stay open and new ones are accepted, but nothing moves.
    pub fn freeze(&self) {
        self.state.send_replace(State::Frozen);
    }

    /// Ends the connections that are open.
    pub fn cut(&self) {
        self.state.send_replace(State::Whole);
    }
}

async fn relay(mut client: TcpStream, provider: SocketAddr, mut state: watch::Receiver<State>) -> Option<()> {
    let mut server = TcpStream::connect(provider).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    if *state.borrow() == State::Whole {
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return None,
            _ = state.changed() => {}
        }
    }
    state.wait_for(|state| *state != State::Frozen).await.ok().map(drop)
}
