//! `maestro test`

use maestro_tests::{Answer, Model, Project, assert_contains, test_python};

#[tokio::test]
async fn the_tests_of_a_new_project_and_of_the_bank_pass() {
    let new = Project::empty();
    new.maestro(&["init", "."], "").await.succeeded();
    assert_contains(&new.maestro(&["test"], "").await.succeeded(), "3 passed, 0 failed");
    assert_contains(
        &Project::copy_of("examples/bank").maestro(&["test"], "").await.succeeded(),
        "7 passed, 0 failed",
    );
}

const COUNTER: &str = r#"
from rasa.calm_v2.tools.decorator import tool
from rasa.calm_v2.tools.result import ToolResult
calls = []

@tool(description="Count.")
async def count(context=None):
    calls.append(1)
    context.memory.set("count", len(calls))
    return ToolResult()
"#;

fn counting(model: &Model) -> Project {
    let skill = "---\nname: Count\ndescription: Count.\n---\n:::ordered_block id=main\nsteps:\n\
                 - {id: count, execute_tool: count}\n- {id: tell, action: utter_count}\n:::\n";
    Project::small(&model.integrations("channels: {}"))
        .with("skills/count/skill.md", skill)
        .with("skills/count/tools.py", COUNTER)
        .with("memory.yml", "count: {type: int}")
        .with("responses.yml", "responses: {utter_count: ['<{count}> & counting']}")
}

fn cases(assertions: &[&str]) -> String {
    let case =
        |assertion| format!("- {{test_case: t, steps: [{{user: /count, assertions: [{{{assertion}}}]}}]}}\n");
    format!("test_cases:\n{}", assertions.iter().map(case).collect::<String>())
}

#[tokio::test]
async fn each_assertion_can_pass_and_can_fail_and_no_case_sees_another() {
    let passing = [
        "slot_was_set: [{name: count, value: 1}]",
        "memory_was_set: {name: project.count, value: 1}",
        "flow_completed: count__main",
        "sequencing: [{action_executed: count}, {action_executed: utter_count}]",
        "bot_did_not_utter: {text_matches: '<2>'}",
    ];
    let failing = [
        ("memory_was_set: {name: count, value: 2}", "expected project.count to be set to 2"),
        ("slot_was_not_set: count", "did not expect project.count to be set"),
        ("skill_cancelled: count", "expected count to be cancelled"),
        (
            "sequencing: [{action_executed: utter_count}, {tool_executed: count}]",
            "expected count to run after utter_count to run",
        ),
        (
            "bot_uttered: {utter_name: utter_count, text_matches: '<2>'}",
            "expected utter_count matching /<2>/",
        ),
    ];
    let project = counting(&Model::start().await)
        .with("tests/e2e/passing.yml", &cases(&passing))
        .with("tests/e2e/deep/failing.yaml", &cases(&failing.map(|(assertion, _)| assertion)));
    let output = project.maestro(&["test", "--junit", "out/junit.xml"], "").await;
    assert_eq!(output.code, Some(1));
    assert_contains(&output.stdout, "5 passed, 5 failed");
    assert_contains(&output.stdout, "bot: <1> & counting (utter_count)");
    for ((_, message), line) in failing.into_iter().zip(2..) {
        assert_contains(&output.stdout, &format!("tests/e2e/deep/failing.yaml:{line}: {message}"));
    }
    let read = "import sys, xml.etree.ElementTree as xml; tree = xml.parse(sys.argv[1]); \
                print(len(tree.findall('.//testcase')), sum('<1> & c' in f.text for f in tree.iter('failure')))";
    let parsed =
        test_python().args(["-c", read]).arg(project.path().join("out/junit.xml")).output().await.unwrap();
    assert_eq!(parsed.stdout, b"10 5\n");
}

#[tokio::test]
async fn a_misspelt_name_is_an_error_and_so_is_having_no_tests() {
    let project = counting(&Model::start().await);
    assert_contains(&project.maestro(&["test"], "").await.failed(1), "found no test");
    let typos = cases(&[
        "bot_did_not_utter: {utter_name: utter_cuont}",
        "slot_was_not_set: cout",
        "flow_startd: count",
    ]);
    let errors = project.with("tests/e2e/typos.yml", &typos).maestro(&["test"], "").await.failed(78);
    for meant in ["utter_count", "count", "flow_started"] {
        assert_contains(&errors, &format!("did you mean `{meant}`?"));
    }
}

#[tokio::test]
async fn a_scenario_is_played_and_judged_by_the_models_named_for_it() {
    let (agent, user, judge) = (Model::start().await, Model::start().await, Model::start().await);
    let llm = |model: &Model| {
        format!("{{llm: {{provider: self-hosted, model: m, api_base: '{}'}}}}", model.api_base)
    };
    let scenario = "scenario:\n  name: Counting\n  simulation_context: You like numbers.\n  goals:\n    \
                    criteria: [It counts.]\n    expected_tools: [{tool_called: count}]\n";
    let project = counting(&agent)
        .with("eval/conftest.yml", &format!("simulation: {}\nevaluation: {}\n", llm(&user), llm(&judge)))
        .with("eval/scenarios/count.yml", scenario);
    user.will(["/count", "[END]", "/count", "[END]"].map(Answer::text));
    judge.will(["It does. PASS", "It would not PASS muster. FAIL."].map(Answer::text));
    let output = project.maestro(&["test", "--runs", "2"], "").await;
    assert_contains(&output.stdout, "not met: It counts.");
    assert_contains(&output.stdout, "1 passed, 1 failed");
    assert_contains(&user.requests()[1].to_string(), "<1> & counting");
    assert_contains(&judge.requests()[0].to_string(), "user: /count");
    let results = project.path().join("eval/results").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_contains(
        &std::fs::read_to_string(results.join("summary.txt")).unwrap(),
        "run_2.txt  FAIL  Counting",
    );
}
