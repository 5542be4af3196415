//! Metrics and traces, read by Prometheus's and OpenTelemetry's own code.

use super::{BLOCK, bank, say_all};
use crate::tools::{REST, with_tool};
use maestro_tests::{Answer, Model, Project, assert_contains, in_time, python, test_python};
use reqwest::Method;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};

const INPUT: &str = "langfuse.observation.input";

#[tokio::test]
async fn metrics_count_turns_tools_and_refusals_and_name_no_user() {
    let project = bank("");
    let daemon = project.run().await;
    say_all(&daemon, "annabel", &BLOCK).await;
    assert_eq!(daemon.rest("", "hi").send().await.unwrap().status(), 400);
    let counted = async {
        while daemon.metric(r#"tool_seconds_count{tool="block_card",status="succeeded"}"#).await.is_none() {}
    };
    in_time("the tool to be counted", counted).await;
    for (name, count) in [
        (r#"turns_total{channel="rest"}"#, 3.0),
        (r#"reply_seconds_count{channel="rest"}"#, 3.0),
        (r#"refusals_total{channel="rest",reason="bad_request"}"#, 1.0),
    ] {
        assert_eq!(daemon.metric(name).await, Some(count), "{name}");
    }
    daemon.reload().await;
    let text = daemon.admin_request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    let parse = "import sys; from prometheus_client.openmetrics.parser import text_string_to_metric_families as read; \
                 print(all(family.name.startswith('maestro_') for family in read(sys.argv[1])))";
    assert!(python(parse, &[&text]).await == "True" && !text.contains("annabel"));
    let total = &daemon.read("overview").await["total"];
    assert!(total["turns"] == 3 && total["text_latency_ms"]["p95"].is_u64(), "{total}");
}

#[tokio::test]
async fn a_turn_is_one_trace_in_langfuse_and_over_otlp() {
    let mut collector = test_python();
    collector.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/admin/collector.py"));
    let mut collector = collector.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(collector.stdout.take().unwrap()).lines();
    let mut next = async || {
        serde_json::from_str::<Value>(&in_time("traces", lines.next_line()).await.unwrap().unwrap()).unwrap()
    };
    let (ports, model) = (next().await, Model::start().await);
    let tracing = format!(
        "tracing:\n\
         - {{type: langfuse, host: 'http://127.0.0.1:{0}/', public_key: '${{PK}}', private_key: '${{SK}}', release: v7}}\n\
         - {{type: otlp, endpoint: 'http://127.0.0.1:{0}'}}\n\
         - {{type: otlp, endpoint: '127.0.0.1:{1}', insecure: true, headers: {{authorization: '${{SK}}'}}}}\n",
        ports[0], ports[1]
    );
    let project = with_tool(&model.integrations(&format!("{REST}\n{tracing}")), "return {'did': how}");
    project.maestro(&["check"], "").await.succeeded();
    assert_contains(&project.maestro(&["run"], "").await.failed(78), "PK is not set");
    let project = project.with_env("PK", "pk").with_env("SK", "sk");
    let daemon = project.run().await;
    model.will([
        Answer::call("activate", json!({"target_id": "talk"})),
        Answer::call("act", json!({"how": "4111111111111111"})),
    ]);
    daemon.say("ann", "Charge 4111 1111 1111 1111 please").await;
    daemon.signal("TERM").await;

    let requests = [next().await, next().await, next().await];
    let by_path =
        BTreeMap::from_iter(requests.iter().map(|request| (request["path"].as_str().unwrap(), request)));
    let (langfuse, http, grpc) =
        (by_path["/api/public/otel/v1/traces"], by_path["/v1/traces"], by_path["grpc"]);
    assert_eq!([&langfuse["authorization"], &grpc["authorization"]], ["Basic cGs6c2s=", "sk"]);
    assert!(
        http["spans"] == grpc["spans"]
            && !http.to_string().contains("Charge")
            && !langfuse.to_string().contains("1111 1111")
    );
    let (root, children) = langfuse["spans"].as_array().unwrap().split_last().unwrap();
    assert_eq!(
        [&root[INPUT], &root["langfuse.observation.output"]],
        ["Charge [private] please", Model::UNSCRIPTED]
    );
    let kinds = Vec::from_iter(children.iter().map(|span| &span["langfuse.observation.type"]));
    assert_eq!(kinds, ["generation", "generation", "tool", "generation"]);
    for span in children {
        assert_eq!([&span["parent"], &span["trace"]], [&root["id"], &root["trace"]]);
        assert_eq!([&span["session.id"], &span["langfuse.release"]], ["rest:ann", "v7"]);
    }
    assert_contains(children[0][INPUT].as_str().unwrap(), "You are brief.");
    assert_eq!(children[2][INPUT], r#"{"how":"[private]"}"#);
}

#[tokio::test]
async fn turns_are_answered_while_the_collector_hangs_and_a_key_in_the_file_is_refused() {
    let (mute, model) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Model::start().await);
    let tracing = format!(
        "{REST}\ntracing: {{type: otlp, endpoint: 'http://{}', timeout: 1h}}",
        mute.local_addr().unwrap()
    );
    let project = Project::small(&model.integrations(&tracing));
    let daemon = project.run().await;
    daemon.say("ann", "hi").await;
    let _hung = in_time("an export", mute.accept()).await;
    assert_eq!(daemon.say("ann", "hi").await, Model::UNSCRIPTED);
    daemon.signal("TERM").await;
    assert_eq!(daemon.exit_code().await, Some(0));

    let written = "tracing: {type: langfuse, public_key: '${PK}', private_key: sk-hush}";
    let checked =
        project.with("integrations.yml", &model.integrations(written)).maestro(&["check"], "").await;
    let shown = checked.stdout + &checked.stderr;
    assert!(
        checked.code == Some(1) && shown.contains("`${VAR}` reference") && !shown.contains("hush"),
        "{shown}"
    );
}
