//! What systemd is told. Under any other supervisor, all of this does nothing.

use maestro_core::ConversationId;
use maestro_core::store::Store;
use sd_notify::NotifyState;

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

pub fn reloading() {
    notify(&Vec::from_iter([NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now())));
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog for as long as the daemon can hear and answer. Remote providers do not count, since a
/// restart would not bring one back.
pub fn watch(store: Store) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    tokio::spawn(async move {
        let nobody = ConversationId { channel: "watchdog".into(), sender: String::new() };
        let mut reported = None;
        loop {
            // Every turn waits for the store. An error from it is still an answer.
            let is_stuck = tokio::time::timeout(limit / 2, store.session(&nobody)).await.is_err();
            let stalled = is_stuck.then_some("store").or_else(maestro_voice::stalled_loop);
            match stalled {
                None => notify(&[NotifyState::Watchdog]),
                Some(name) if reported != stalled => {
                    tracing::error!("the {name} loop has stalled, so the watchdog is no longer fed");
                }
                Some(_) => {}
            }
            reported = stalled;
            tokio::time::sleep(limit / 4).await;
        }
    });
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot reach systemd: {error}");
    }
}
