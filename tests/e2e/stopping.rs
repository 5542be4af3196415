//! A signal stops the daemon without losing a turn.

use maestro_tests::{Model, Project, texts};
use serde_json::json;

#[tokio::test]
async fn turns_in_hand_finish_while_new_work_is_refused() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {rest: {}, websocket: {}}"));
    let daemon = project.run().await;
    let (idle, mut busy) = (daemon.socket().await, daemon.socket().await);
    model.hold(true);
    busy.send(json!({"type": "message", "text": "hi"})).await;
    let stop = async {
        model.wait_for_requests(2).await;
        daemon.signal("TERM").await;
        assert!(idle.rest().await.is_empty());
        assert_eq!([daemon.status_of("/healthz").await, daemon.status_of("/readyz").await], [200, 503]);
        assert_eq!(daemon.rest("late", "hi").send().await.unwrap().status(), 503);
        model.hold(false);
    };
    assert_eq!(tokio::join!(daemon.say("ann", "hi"), stop).0, Model::UNSCRIPTED);
    assert_eq!(texts(&busy.rest().await), Model::UNSCRIPTED);
    assert_eq!(daemon.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_second_signal_stops_it_at_once() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations("channels: {websocket: {}}"));
    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    model.hold(true);
    socket.send(json!({"type": "message", "text": "hi"})).await;
    model.wait_for_requests(1).await;
    daemon.signal("INT").await;
    daemon.wait_for_log("stopping").await;
    daemon.signal("INT").await;
    daemon.wait_for_log("stopped with work still in hand\n").await;
    assert_eq!(daemon.exit_code().await, Some(1));
}
