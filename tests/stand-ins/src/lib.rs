//! Stand-ins for providers, on loopback ports, a voice with which to call, and a gauge for the daemon's costs.
//!
//! They panic where they could return an error, since they serve only tests and `maestro bench`.

mod fuse;
mod model;
mod speech;
mod usage;

pub use fuse::Fuse;
pub use model::{Answer, Model};
pub use speech::{Fault, SpeechVendors};
pub use usage::Usage;

use axum::Router;
use axum::serve::ListenerExt;
use maestro_voice::audio::{Clip, Format};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpListener;

/// Only a hang reaches it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// "Where is my order now", in Flite's slt voice, with no quiet at either end.
pub fn sentence() -> Clip {
    Clip::decoded(Format::TELEPHONE, include_bytes!("sentence.ulaw"))
}

/// "Large", likewise.
pub fn word() -> Clip {
    Clip::decoded(Format::TELEPHONE, include_bytes!("word.ulaw"))
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
    let address = listener.local_addr().expect("it is bound");
    (listener, address)
}

fn serve(listener: TcpListener, router: Router) {
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    tokio::spawn(axum::serve(listener, router).into_future());
}
