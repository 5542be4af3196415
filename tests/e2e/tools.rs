//! Python and MCP tools, called by a scripted model.

use maestro_tests::{Answer, Daemon, Model, Project, assert_contains, in_time, script, test_python};
use serde_json::{Value, json};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

pub const REST: &str = "channels: {rest: {}}";

/// Its skill `talk` has one tool, `act`, with this body.
pub fn with_tool(integrations: &str, body: &str) -> Project {
    let tool = format!(
        "import asyncio, os, socket, subprocess, time\n\
         from rasa.mantle.tools.decorator import tool\n\n\
         @tool(description='Act.')\nasync def act(how: str, context):\n    {}\n",
        body.replace('\n', "\n    ")
    );
    Project::small(integrations).with("skills/talk/tools.py", &tool)
}

/// One turn in which the model calls `act`. Gives what the user is told.
async fn act(daemon: &Daemon, model: &Model, how: &str) -> String {
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("act", json!({"how": how})),
    ]);
    daemon.say("ann", "Please act").await
}

/// The latest tool result that the model was shown.
pub fn last_result(model: &Model) -> String {
    let request: Value = model.requests().pop().unwrap();
    let result = request["messages"].as_array().unwrap().iter().rfind(|message| message["role"] == "tool");
    result.unwrap()["content"].as_str().unwrap().into()
}

#[tokio::test]
async fn every_kind_of_bad_tool_ends_in_words_and_the_next_call_works() {
    let body = "if how == 'raise': raise ValueError('out of ink')\n\
                if how == 'print': print('{\"not\": \"a reply\"}'); os.write(1, b'\\xff\\n')\n\
                if how == 'rubbish': return object()\n\
                if how == 'exit': raise SystemExit(3)\n\
                if how == 'die': os.kill(os.getpid(), 9)\n\
                return {'did': how}";
    let model = Model::start().await;
    let project = with_tool(&model.integrations(REST), body);
    let daemon = project.run().await;
    for (how, shown) in
        [("raise", "out of ink"), ("print", r#"{"did":"print"}"#), ("rubbish", "error"), ("exit", "error")]
    {
        assert_eq!(act(&daemon, &model, how).await, Model::UNSCRIPTED, "{how}");
        assert_contains(&last_result(&model), shown);
    }
    daemon.wait_for_log(r#"{"not": "a reply"}"#).await;
    assert_contains(&act(&daemon, &model, "die").await, "couldn't confirm whether that went through");
    assert_eq!(act(&daemon, &model, "well").await, Model::UNSCRIPTED);
    assert_eq!(last_result(&model), r#"{"did":"well"}"#);
}

#[tokio::test]
async fn a_tool_that_hangs_has_an_unknown_outcome() {
    for hang in ["await asyncio.sleep(600)", "time.sleep(600)"] {
        let model = Model::start().await;
        let project = with_tool(&model.integrations(REST), hang)
            .with("agent.yml", "agent: {persona: You are brief.}\ntool_timeout: 200ms\n");
        let daemon = project.run().await;
        assert_contains(&act(&daemon, &model, "slowly").await, "couldn't confirm whether that went through");
        assert_eq!(daemon.say("ann", "Did it work?").await, Model::UNSCRIPTED);
        assert_contains(&last_result(&model), "Outcome unknown");
    }
}

#[tokio::test]
async fn a_tool_speaks_and_sees_the_log_and_the_sender() {
    let body = "from rasa.mantle.orchestration.turn_context import current_turn_context\n\
                await context.send('Working on it.')\n\
                log = [type(event).__name__ + ' ' + event.text for event in context.events if hasattr(event, 'text')]\n\
                return {'log': log, 'sender': current_turn_context().sender_id}";
    let model = Model::start().await;
    let project = with_tool(&model.integrations(REST), body);
    let daemon = project.run().await;
    assert_eq!(act(&daemon, &model, "so").await, format!("Working on it.\n{}", Model::UNSCRIPTED));
    let seen = json!({"log": ["UserUttered Please act", "BotUttered Working on it."], "sender": "ann"});
    assert_eq!(last_result(&model), seen.to_string());
}

#[tokio::test]
async fn an_installed_package_named_rasa_loses_to_ours() {
    let model = Model::start().await;
    let project = with_tool(&model.integrations(REST), "import neighbour\nreturn {'from': neighbour.HOME}");
    let venv = test_python().args(["-m", "venv", "--without-pip"]).arg(project.path().join(".venv")).status();
    assert!(venv.await.unwrap().success());
    let lib = project.path().join(".venv/lib").read_dir().unwrap().next().unwrap().unwrap().file_name();
    let packages = format!(".venv/lib/{}/site-packages", lib.display());
    let project = project
        .with(&format!("{packages}/neighbour.py"), "HOME = 'the venv'")
        .with(&format!("{packages}/rasa/__init__.py"), "raise ImportError('the installed one')");
    act(&project.run().await, &model, "so").await;
    assert_eq!(last_result(&model), r#"{"from":"the venv"}"#);
}

#[tokio::test]
async fn a_blocked_worker_and_its_child_die_with_a_killed_daemon() {
    // The connection closes only once both processes are gone.
    let body = "line = socket.create_connection(('127.0.0.1', int(how)))\n\
                subprocess.Popen(['sleep', '600'], stdin=line)\n\
                line.sendall(b'x')\n\
                time.sleep(600)";
    let (model, listener) = (Model::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let project = with_tool(&model.integrations(REST), body);
    let daemon = project.run().await;
    let port = listener.local_addr().unwrap().port().to_string();
    let started = async {
        let (mut line, _) = listener.accept().await.unwrap();
        line.read_u8().await.unwrap();
        line
    };
    let mut line = tokio::select! {
        line = started => line,
        said = act(&daemon, &model, &port) => panic!("the turn ended first: {said}"),
    };
    daemon.kill().await;
    assert_eq!(in_time("the processes to die", line.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_skill_calls_a_server_on_the_official_mcp_sdk() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let mut server = test_python();
    server.args(["-c", include_str!("../../core/src/tools/tests/mcp_server.py"), "newer", "unused"]);
    let mut server =
        server.stdin(OwnedFd::from(listener)).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    server.stdout.as_mut().unwrap().read_u8().await.expect("the server starts");

    let model = Model::start().await;
    let servers = format!("{REST}\nmcp_servers: [{{name: shop, url: '{url}', token: open-sesame}}]");
    let skill =
        "---\nname: Sums\ndescription: Add.\nimport_tools: ['mcp/shop:add', 'mcp/shop:refuse']\n---\nAdd.\n";
    let project = Project::small(&model.integrations(&servers)).with("skills/talk/skill.md", skill);
    let dialogue = r#"
        == sums
        user: What is 4000 and 321?
        model: activate talk
        model: add {"a": 4000, "b": 321}
        model: refuse
        model: It is 4321.
        then: ran add, failed refuse"#;
    script::play(dialogue, &project, &project.run().await, &model).await;
}

#[tokio::test]
async fn a_parent_goes_on_when_a_response_has_told_its_childs_result() {
    let model = Model::start().await;
    let child = "---\nname: Act\ndescription: Act.\ntool_constraints: [act: {on_success: utter_acted}]\n---\nCall act.\n";
    let project = with_tool(&model.integrations(REST), "return {}")
        .with("skills/talk/skill.md", child)
        .with(
            "skills/plan/skill.md",
            "---\nname: Plan\ndescription: Plan.\n---\nRun @skill.talk, then ask when.\n",
        )
        .with("responses.yml", "responses: {utter_acted: [I have acted.]}");
    let dialogue = r#"
        == a child
        user: Make a plan
        model: activate plan
        model: activate talk
        model: act {"how": "so"}
        model: complete_skill
        model: When shall it be?
        then: utter_acted, done talk"#;
    script::play(dialogue, &project, &project.run().await, &model).await;
}
