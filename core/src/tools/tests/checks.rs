use super::*;

const MEMORY: (&str, &str) = (
    "skills/shop/memory.yml",
    "schema: {public: {amount: {type: int, llm_settable: true}, payee: {type: text}, receipt: {type: text}}}",
);
const PAY: &str = "\n@tool(description='d')\nasync def pay(amount: int, payee: str, note: str = ''): ...";

async fn findings(files: &[(&str, &str)]) -> Vec<String> {
    let (_folder, project) = project(files);
    let mut diagnostics = Diagnostics::default();
    Tools::check(&project, &mut diagnostics).await;
    report(&diagnostics)
}

#[tokio::test]
async fn import_errors_name_their_line_once_and_hide_what_follows_from_them() {
    let found = findings(&[
        ("lib/client.py", "\n\nimport not_installed.sub"),
        ("tools/a.py", "\nimport lib.client"),
        ("tools/b.py", "\nimport lib.client"),
        (TOOLS, "\n\n\ndef broken(:"),
        ("hooks.py", "\nimport rasa.core.agent"),
        ("skills/shop/skill.md", &skill("import_tools: [x]\ntool_constraints:\n  - pay: {block_only: true}")),
    ])
    .await;
    let expected = [
        "import_failed lib/client.py:3..provides `not_installed`",
        "import_failed skills/shop/tools.py:4 SyntaxError",
        "import_failed hooks.py:2..only the part of `rasa`",
    ];
    assert_findings(&found, &expected);
    let found = findings(&[(TOOLS, "\nprint('farewell'); os._exit(7)")]).await;
    assert_findings(&found, &["import_failed skills/shop/tools.py..7) farewell"]);
}

#[tokio::test]
async fn python_is_needed_only_for_python_files() {
    let broken = |files: &[(&str, &str)]| {
        let (folder, project) = project(files);
        std::fs::create_dir_all(folder.path().join(".venv/bin")).unwrap();
        std::os::unix::fs::symlink("gone", folder.path().join(".venv/bin/python")).unwrap();
        async move {
            let (_folder, mut diagnostics) = (folder, Diagnostics::default());
            Tools::start(&project, &mut diagnostics).await;
            report(&diagnostics)
        }
    };
    assert_findings(&broken(&[]).await, &[]);
    assert_findings(&broken(&[(TOOLS, PAY)]).await, &["python_unavailable..venv/bin/python` does not run"]);
}

#[tokio::test]
async fn names_and_arguments_must_match_the_tools() {
    let skill = "---
name: Shop
description: Sells things.
import_tools: [refundd]
tool_constraints:
  - payy: {block_only: true}
  - refund: {block_only: true}
  - complete_skill: {requires: session.shop.amount > 0}
  - pay: {bind: {payee: session.shop.payee, iban: session.shop.payee}}
---
:::ordered_block id=main
steps:
  - id: one
    execute_tool: pay
    parameters: {amuont: 5}
:::
";
    let own = format!("{PAY}\n@tool(description='d')\nasync def hangup(): ...");
    let found = findings(&[
        MEMORY,
        (TOOLS, &own),
        ("tools/shared.py", "\n@tool(description='d')\nasync def refund(): ..."),
        ("responses.yml", "responses:\n  utter_pick:\n    - text: Pick.\n      buttons: [{source: payy}]"),
        ("skills/shop/skill.md", skill),
    ])
    .await;
    let expected = [
        "unresolved_tool skills/shop/skill.md:4..Did you mean `refund`?",
        "unresolved_tool skills/shop/skill.md:6..Did you mean `pay`?",
        "unresolved_tool skills/shop/skill.md:7..`import_tools`",
        "unknown_argument skills/shop/skill.md:9..`iban`",
        "unknown_argument skills/shop/skill.md:13..Did you mean `amount`?",
        "missing_argument skills/shop/skill.md:13..`amount`",
        "reserved_name skills/shop/tools.py:4",
        "unresolved_tool responses.yml:2..utter_pick..Did you mean `pay`?",
    ];
    assert_findings(&found, &expected);
}

#[tokio::test]
async fn writes_must_be_declared_by_a_skill_that_has_the_tool() {
    let own = "
@tool(description='d')
async def run_after_setting_amount(context):
    context.memory.set('receipt', 1)
    context.memory.set('reciept', 1)
@tool(description='d')
async def run_after_setting_receipt(context): ...";
    let shared = "
@tool(description='d')
async def shared(context):
    context.memory.set('receipt', 1)
    context.memory.set('nowhere', 1)";
    let importer = skill("import_tools: [shared]");
    let skills = [("skills/shop/skill.md", &*importer), ("skills/other/skill.md", &importer)];
    let found = findings(&[MEMORY, (TOOLS, own), ("tools/shared.py", shared), skills[0], skills[1]]).await;
    let expected = [
        "Error tools.undeclared_memory_write skills/shop/tools.py:5..Did you mean `receipt`?",
        "Error tools.invalid_post_write_hook skills/shop/tools.py:6",
        "Warning tools.undeclared_memory_write tools/shared.py:4..`other`",
        "Error tools.undeclared_memory_write tools/shared.py:5",
    ];
    assert_findings(&found, &expected);
}

#[tokio::test]
async fn a_confirmation_should_cover_every_argument() {
    let constraint = "tool_constraints:
  - pay:
      bind: {payee: session.shop.payee}
      requires_confirmation: {enabled: true, utter_for_confirmation: utter_sure}";
    let question = ("responses.yml", "responses:\n  utter_sure:\n    - text: Pay {session.shop.amount}?");
    let found =
        findings(&[MEMORY, (TOOLS, PAY), question, ("skills/shop/skill.md", &skill(constraint))]).await;
    assert_findings(
        &found,
        &["Warning tools.unconfirmed_argument skills/shop/skill.md:5..cover `note`, which"],
    );
}
