use super::*;
use tokio::io::AsyncReadExt;

const SOURCE: &str = r#"
import socket, subprocess
CANCELLED = asyncio.Event()
@tool(description="d")
async def pid():
    return ToolResult(os.getpid())
@tool(description="d")
async def record():
    with open("runs", "a") as runs:
        runs.write("x")
    return ToolResult(os.getpid())
@tool(description="d")
async def block(context=None):
    context._link.ask(context._call, about="send", text="blocking")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return ToolResult(os.getpid())
@tool(description="d")
async def hang(context=None):
    try:
        await context.send("waiting")
        await asyncio.Event().wait()
    finally:
        CANCELLED.set()
@tool(description="d")
async def after_cancel():
    await CANCELLED.wait()
    return ToolResult(os.getpid())
@tool(description="d")
async def die():
    os._exit(1)
@tool(description="d")
async def spawn(port: int):
    subprocess.Popen(["sleep", "600"], stdin=socket.create_connection(("127.0.0.1", port)))
    return ToolResult(os.getpgrp() != os.getpgid(os.getppid()))
"#;

async fn with_workers(count: usize) -> Fixture {
    let integrations = format!("{INTEGRATIONS}python: {{workers: {count}}}");
    Fixture::start(&[(TOOLS, SOURCE), ("integrations.yml", &integrations)]).await
}

async fn under_way(fixture: &Fixture, sender: &str, tool: &str) -> Running {
    let mut running = fixture.begin(sender, tool, json!({}));
    running.sent.recv().await.unwrap();
    running
}

#[tokio::test]
async fn a_conversation_stays_on_its_worker() {
    let fixture = with_workers(2).await;
    let home = fixture.value("ann", "pid").await;
    for _ in 0..5 {
        assert_eq!(fixture.value("ann", "pid").await, home);
    }
}

#[tokio::test]
async fn calls_leave_a_blocked_worker_and_run_once() {
    let fixture = with_workers(2).await;
    let home = fixture.value("ann", "pid").await;
    let mut neighbour = 0;
    while fixture.value(&neighbour.to_string(), "pid").await != home {
        neighbour += 1;
    }
    let blocker = under_way(&fixture, "ann", "block").await;
    for sender in ["new", "newer", &neighbour.to_string()] {
        assert_ne!(fixture.value(sender, "record").await, home);
    }
    std::fs::write(fixture.folder.path().join("go"), "").unwrap();
    assert_eq!(blocker.outcome.await.unwrap(), Succeeded(home.clone()));
    // By now the first worker has come to the call that it had been offered.
    assert_eq!(fixture.value("ann", "pid").await, home);
    assert_eq!(std::fs::read_to_string(fixture.folder.path().join("runs")).unwrap(), "xxx");
}

#[tokio::test]
async fn a_dead_worker_leaves_its_calls_unknown_and_is_replaced() {
    let fixture = with_workers(1).await;
    let first = fixture.value("ann", "pid").await;
    let bystander = under_way(&fixture, "bob", "hang").await;
    assert!(matches!(fixture.run("ann", "die", json!({})).await, Unknown(_)));
    assert!(matches!(bystander.outcome.await.unwrap(), Unknown(_)));
    assert_ne!(fixture.value("ann", "pid").await, first);

    std::fs::write(fixture.folder.path().join(TOOLS), "broken(").unwrap();
    fixture.run("ann", "die", json!({})).await;
    let outcome = fixture.run("ann", "pid", json!({})).await;
    assert!(matches!(&outcome, Crashed(reason) if reason.contains("tools.py:1: SyntaxError")), "{outcome:?}");
}

#[tokio::test]
async fn cancelling_unwinds_a_waiting_tool_and_replaces_a_blocked_worker() {
    let fixture = with_workers(1).await;
    let first = fixture.value("ann", "pid").await;
    under_way(&fixture, "ann", "hang").await.outcome.abort();
    assert_eq!(fixture.value("ann", "after_cancel").await, first);
    under_way(&fixture, "ann", "block").await.outcome.abort();
    assert_ne!(fixture.value("bob", "record").await, first);
}

#[tokio::test]
async fn workers_have_their_own_process_group_which_ends_with_them() {
    let fixture = with_workers(1).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    assert_eq!(fixture.run("ann", "spawn", json!({"port": port})).await, Succeeded(json!(true)));
    let (mut held_by_the_child, _) = listener.accept().await.unwrap();
    fixture.tools.shutdown().await;
    let closed = tokio::time::timeout(Duration::from_secs(60), held_by_the_child.read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);
    assert!(matches!(fixture.run("ann", "pid", json!({})).await, Crashed(_)));
}
