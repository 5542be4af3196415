//! The command line, and the `builtin` model.

use crate::{Column, inputs};
use maestro_tests::{Project, assert_contains};
use serde_json::json;

impl Column {
    /// Gives what the last run printed.
    pub async fn command(&mut self, project: &Project, line: &str, runs: usize) -> String {
        let arguments: Vec<_> = line.split(' ').collect();
        let run = async |_| project.maestro(&arguments, "").await.succeeded();
        self.time(&format!("`{line}`"), runs, run).await
    }
}

pub async fn offline(column: &mut Column, scale: usize) {
    column.command(&Project::empty(), "init agent", 1).await;
    let integrations = format!("llm: {{provider: builtin}}\nchannels: {{rest: {{}}}}\n{}", inputs::UNLIMITED);
    let project = inputs::project(scale, &integrations);
    assert_contains(&column.command(&project, "check", 3).await, "0 errors, 0 warnings");
    column.command(&project, "doctor", 1).await;
    assert_contains(&column.command(&project, "test", 1).await, &format!("{} passed", 3 * scale));
    column.time("`run`, to ready, the first time", 1, async |_| project.run().await).await.kill().await;
    let chat = async |_| project.maestro(&["chat"], "What time do you open?\n").await.succeeded();
    assert_contains(&column.time("`chat`, from start to exit, with one reply", 1, chat).await, "noon");
    let daemon = column.time("`run`, to ready, again", 1, async |_| project.run().await).await;
    column.time("A reload", 3, async |_| daemon.reload().await).await;
    for (what, message, reply) in [
        ("REST: `builtin` starts a skill", "I'd like to book a table", "how many people"),
        ("REST: `builtin` answers from the references", "What time do you open?", "noon"),
    ] {
        let turn = async |run| daemon.say(&format!("{reply} {run}"), message).await;
        assert_contains(&column.time(what, 9, turn).await, reply);
    }
}

/// A catalog skill of 5 operations, and 5 secrets.
pub async fn catalog(column: &mut Column, scale: usize) {
    let operation = |number| {
        format!(
            "    @operation(id='echo_{number}', kind='tool', description='Echoes.')\n    \
             async def echo_{number}(self, input: Words) -> Words:\n        return input\n"
        )
    };
    let code =
        "class Words(BaseModel):\n    text: str\n@skill(name='tides', version='0.1.0')\nclass Tides:\n";
    let code = code.to_owned() + &(0..5 * scale).map(operation).collect::<String>();
    let project = Project::for_catalog("llm: {provider: builtin}").with_tides("", &code);
    let set = async |number| {
        project
            .maestro(&["secrets", "set", &format!("KEY_{number}")], "a-long-secret-value")
            .await
            .succeeded()
    };
    column.time("`secrets set`", 5 * scale, set).await;
    column.command(&project, "secrets rotate", 3).await;
    assert_contains(&column.command(&project, "skills list", 3).await, "echo_4");
    let input = json!({"text": inputs::prose(0, 6 * scale)}).to_string();
    let call = async |_| project.maestro(&["skills", "call", "tides.echo_0", &input], "").await.succeeded();
    assert_contains(&column.time("`skills call`", 3, call).await, "Desk 5");
}
