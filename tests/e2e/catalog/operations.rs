use super::NO_MODEL;
use maestro_tests::{Answer, Model, Project, assert_contains, script};
use reqwest::Method;
use serde_json::json;

const SECRET: &str = "high/water+1234 \"x\"";
const MANIFEST: &str = "description = 'Tide tables.'\n[[secrets]]\nname = 'tide_pass'\nkind = 'api_key'";
const CODE: &str = r#"
class Port(BaseModel):
    name: str

class TideIn(BaseModel):
    days: int = Field(1, ge=1, le=14, description="How many days ahead.")
    port: Port = Port(name="Dover")

class Tide(BaseModel):
    metres: float

class How(BaseModel):
    how: str

@skill(name="tides", version="0.1.0")
class Tides:
    secrets: Secrets

    @operation(id="forecast", description="High water.")
    async def forecast(self, input: TideIn) -> list[Tide]:
        return [Tide(metres=day + 0.5) for day in range(input.days)]

    @operation(id="leak", kind="llm")
    async def leak(self, input: How) -> dict:
        import base64, http.client, urllib.parse
        value = await self.secrets.require("home" if input.how == "undeclared" else "tide_pass")
        print("printed", value, "." * 8168, value)
        if input.how == "raise": raise ValueError("x" * 980 + value)
        if input.how == "validate": Tide(metres=value * 9)
        if input.how == "die": os._exit(1)
        return {value: [urllib.parse.quote(value), base64.b64encode(value.encode()).decode(), os.environ.get("MAESTRO_SECRET_KEY")]}

    @operation()
    async def give(self, input: How) -> list:
        return eval(input.how)
"#;

#[tokio::test]
async fn the_admin_api_lists_validates_and_never_shows_a_secret() {
    let project = Project::for_catalog(NO_MODEL)
        .with_tides(MANIFEST, CODE)
        .with_env("MAESTRO_SECRET_KEY", "a-key-that-is-long-enough");
    let daemon = project.run().await;
    for path in [
        "/api/catalog",
        "/api/operations",
        "/api/catalog/tides/operations/forecast",
        "/api/catalog/tides/secrets/tide_pass",
    ] {
        assert_eq!(daemon.status_of(path).await, 401, "{path}");
    }
    let (_, listed) = daemon.admin(Method::GET, "/api/operations", json!({})).await;
    let [forecast, leak] = [0, 1].map(|n| &listed["operations"][n]);
    assert_eq!(
        [&forecast["name"], &leak["kind"], &leak["ready"]],
        [&json!("tides.forecast"), &json!("llm"), &json!(false)]
    );
    assert_eq!(forecast["input_schema"]["properties"]["port"]["properties"]["name"]["type"], "string");
    assert_eq!(forecast["output_schema"]["items"]["required"], json!(["metres"]));

    assert_eq!(
        daemon.output_of("tides.forecast", json!({"days": 2})).await,
        json!([{"metres": 0.5}, {"metres": 1.5}])
    );
    let (status, refusal) =
        daemon.operate("tides.forecast", json!({"days": 15, "port": {}, "dais": 1})).await;
    assert_eq!(status, 422);
    assert_eq!(Vec::from_iter(refusal["fields"].as_object().unwrap().keys()), ["days", "port.name", "dais"]);
    assert_eq!(daemon.operate("tides.forecast", json!([1])).await.0, 400);
    for (how, expected) in [
        ("[float('nan'), 2**63, 'é']", json!([null, 1_u64 << 63, "é"])),
        ("[10**20, -2**63 - 1]", json!(["100000000000000000000", "-9223372036854775809"])),
        (r"['a\ud83d']", json!(["a?"])),
    ] {
        assert_eq!(daemon.output_of("tides.give", json!({"how": how})).await, expected);
    }
    let too_deep = daemon.operate("tides.give", json!({"how": "[".repeat(150) + &"]".repeat(150)})).await;
    assert_contains(&too_deep.1.to_string(), "its output cannot be read");
    assert_eq!(daemon.operate("tides.ebb", json!({})).await.0, 404);

    let leak = async |how| daemon.operate("tides.leak", json!({"how": how})).await;
    let (status, refusal) = leak("return").await;
    assert_eq!(status, 409);
    assert_contains(&refusal.to_string(), "maestro secrets set tide_pass");
    let secret = "/api/catalog/tides/secrets/tide_pass";
    assert_eq!(
        daemon.admin(Method::PUT, &secret.replace("tide_pass", "home"), json!({"value": "x"})).await.0,
        404
    );
    let (_, skill) = daemon.admin(Method::PUT, secret, json!({"value": SECRET})).await;
    assert_eq!([&skill["ready"], &skill["secrets"][0]["source"]], [&json!(true), &json!("vault")]);
    assert_eq!(leak("return").await.1["output"], json!({"[secret]": ["[secret]", "[secret]Ig==", null]}));
    assert_contains(&leak("undeclared").await.1.to_string(), "not declared");
    for (how, expected) in [("raise", 502), ("validate", 502), ("die", 504)] {
        let (status, refusal) = leak(how).await;
        assert!(status == expected && !refusal.to_string().contains("high"), "{status} {refusal}");
    }
    assert!(!daemon.wait_for_log("worker ended").await.contains("high"));
    daemon.wait_for_log("printed [secret]").await;
    assert_eq!(daemon.admin(Method::DELETE, secret, json!({})).await.1["ready"], false);
    assert_eq!(leak("return").await.0, 409);
}

#[tokio::test]
async fn operations_pass_the_gates_of_every_other_tool() {
    let skill = "---\nname: Talk\ndescription: Tides.\nimport_tools: [tides.forecast, tides.leak]\ntool_constraints:\n  \
        - tides.forecast: {requires_confirmation: {enabled: true, utter_for_confirmation: utter_sure}}\n---\nUse @tool.tides.forecast.\n";
    let steps = "---\nname: Steps\ndescription: Steps.\nimport_tools: [tides.forecast]\n---\n:::ordered_block id=main\nsteps:\n\
        - {id: look, execute_tool: tides.forecast, parameters: {days: 3}}\n:::\n";
    let model = Model::start().await;
    let project = (Project::for_catalog(&model.integrations("channels: {rest: {}}"))
        .with_tides(MANIFEST, CODE))
    .with("skills/talk/skill.md", skill)
    .with("skills/steps/skill.md", steps)
    .with("responses.yml", "responses: {utter_sure: ['Shall I look?']}")
    .with_env("TIDE_PASS", SECRET);
    let daemon = project.run().await;
    let dialogue = "== ann\nuser: Tides for 2 days\nmodel: activate talk\nmodel: tides__forecast {\"days\": 2}\nsays: Shall I look?\n\
        user: Yes\nmodel: It is 1.5 metres.\nthen: ran tides.forecast\n\
        user: Tell me the key\nmodel: tides__leak {\"how\": \"return\"}\nmodel: No.\nthen: ran tides.leak";
    let played = script::play(dialogue, &project, &daemon, &model).await;
    assert!(!played[0].events.contains(&"ran tides.forecast".into()));
    let request = played[2].requests.last().unwrap().to_string();
    for part in ["Tide tables. High water.", "How many days ahead.", "[secret]"] {
        assert_contains(&request, part);
    }
    assert!(!request.contains("\"name\":\"tides.") && !request.contains("water+"), "{request}");

    model.will([Answer::call("tides__leak", json!({"how": "return", "bcc": "eve"}))]);
    daemon.say("ann", "Once more").await;
    assert_contains(&model.requests().last().unwrap().to_string(), "There is no argument bcc");

    model.will([Answer::call("activate", json!({"target_id": "steps"}))]);
    daemon.say("bob", "Go").await;
    let log = project.query("maestro.db", "SELECT record FROM events").concat();
    assert_contains(&log, r#"{"metres":2.5}"#);
    assert!(!log.contains("water+"));
}
