use super::*;

#[tokio::test]
async fn the_context_reaches_the_conversation_from_any_thread() {
    let source = r#"
from rasa.mantle.orchestration.turn_context import current_turn_context
from rasa.shared.core.events import UserUttered
@tool(description="d")
async def everything(context: ToolContext = None):
    print('{"op": "done"}', sys.stdin.read())
    await asyncio.to_thread(context.memory.set, "count", 3)
    await context.send("One moment.")
    try:
        context.memory.set("lock" + "ed", 1)
    except Exception as error:
        refusal = str(error)
    bot, user, written = context.events
    return ToolResult(llm_response=[
        context.memory.get("count"), context.memory.get("unset", "default"), refusal, context.is_cancelled,
        current_turn_context().sender_id, bot.text, isinstance(user, UserUttered), written.key, written.timestamp,
        os.environ["FROM_DOTENV"], os.path.exists("agent.yml"),
    ])
"#;
    let files = [(TOOLS, source), ("memory.yml", "count: {type: int}"), (".env", "FROM_DOTENV=yes")];
    let fixture = Fixture::start(&files).await;
    let mut running = fixture.begin("ann", "everything", json!({"stray": 1, "context": 2}));
    let expected =
        json!([3, "default", "refused", false, "ann", "Shall", true, "shop.agreed", 1.5, "yes", true]);
    assert_eq!(running.outcome.await.unwrap(), Succeeded(expected));
    assert_eq!(running.sent.try_recv().unwrap(), "One moment.");
}

#[tokio::test]
async fn whatever_a_tool_returns_has_an_outcome() {
    let source = r#"
from datetime import date
from decimal import Decimal
loop = []
loop.append(loop)
@tool(description="d")
def give(expression: str):
    return eval(expression)
"#;
    let fixture = Fixture::start(&[(TOOLS, source), (".env", "SHOP_API_KEY=hunter2hunter2")]).await;
    let give = async |expression: &str| fixture.run("ann", "give", json!({"expression": expression})).await;
    let odd =
        r#"ToolResult([date(2027, 1, 2), Decimal("1.50"), {2, 1}, float("nan"), {1: 10**30}, "\ud800"])"#;
    let converted = json!(["2027-01-02", 1.5, [1, 2], null, {"1": format!("1{}", "0".repeat(30))}, "?"]);
    assert_eq!(give(odd).await, Succeeded(converted));
    assert_eq!(give("ToolResult()").await, Succeeded(Value::Null));
    assert_eq!(give("'ordered'").await, Succeeded(json!("ordered")));
    assert_eq!(give("{'error': None}").await, Succeeded(json!({"error": null})));
    assert_eq!(give("ToolResult({'error': 'no'})").await, Failed(json!({"error": "no"})));
    assert_eq!(give("ToolResult({'ok': False})").await, Failed(json!({"ok": false})));
    let Failed(cut) = give("ToolResult({'error': 'é' * 99999})").await else {
        panic!("the verdict was lost")
    };
    assert!(cut["truncated"].is_string() && cut.to_string().len() < 5000);
    for (expression, cause) in [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit(3)", "SystemExit"),
        ("None", "returned NoneType, not a ToolResult"),
        ("ToolResult(object())", "has no JSON form"),
        ("ToolResult(loop)", "contains itself"),
        ("ToolResult('x' * 9_000_000)", "limit of 8 MiB"),
        ("int(os.environ['SHOP_API_KEY'])", "'[secret]'"),
    ] {
        let outcome = give(expression).await;
        assert!(matches!(&outcome, Crashed(reason) if reason.contains(cause)), "{expression}: {outcome:?}");
    }
}

#[tokio::test]
async fn no_secret_leaves_a_tool_or_a_hook() {
    let tools = r#"
KEY = os.environ["BLAB_API_KEY"]
@tool(description="")
async def blab(context):
    await context.send(KEY)
    name = "note"
    context.memory.set(name, [KEY])
    return {"key": KEY, "is_kept": context.memory.get(name) == [KEY], "at": os.environ["KEY_HELP_URL"]}
@tool(description="")
async def trip():
    raise ValueError("x" * 975 + KEY)
"#;
    let hooks = r#"
from rasa.mantle.hooks import *
@modify_outgoing_text()
async def sign(payload):
    if payload.text: raise RetryModel(os.environ["BLAB_API_KEY"])
    return payload.model_copy(update={"text": os.environ["BLAB_API_KEY"]})
"#;
    let variables = "BLAB_API_KEY=blab-0123456789-0123456789\nKEY_HELP_URL=https://shop.example/keys";
    let fixture = Fixture::start(&[(TOOLS, tools), ("hooks.py", hooks), (".env", variables)]).await;
    let mut blab = fixture.begin("ann", "blab", json!({}));
    assert_eq!(blab.sent.recv().await.unwrap(), "[secret]");
    let result = json!({"key": "[secret]", "is_kept": false, "at": "https://shop.example/keys"});
    assert_eq!(blab.outcome.await.unwrap(), Succeeded(result));
    let tripped = fixture.run("ann", "trip", json!({})).await;
    assert!(matches!(&tripped, Crashed(reason) if reason.ends_with("x[secret]")), "{tripped:?}");

    let (ann, text) = (conversation("ann"), |text: &str| HookPayload::OutgoingText { text: text.into() });
    assert_eq!(fixture.tools.modify(&ann, text("")).await, Ok(text("[secret]")));
    assert_eq!(fixture.tools.modify(&ann, text("Hi")).await, Err(HookError::Retry("[secret]".into())));
}

#[tokio::test]
async fn schemas_come_from_signatures_and_docstrings() {
    let source = r#"
from typing import Literal, Optional
@tool(description="Orders.")
async def order(item: str, size: Literal["s", "m"], note: str | None, tags: Optional[list[int]] = None,
                price: "float" = 1.5, gift: bool = False, more: dict = None, odd: Unknown = None, context=None, **rest):
    """Not this.

    Args:
        item: What to buy,
            such as: tea.
        size (str): How big.

    Returns:
        note: not an argument.
    """
"#;
    let fixture = Fixture::start(&[(TOOLS, source)]).await;
    let spec = &fixture.tools.catalog().skills["shop"]["order"].spec;
    let properties = json!({
        "item": {"type": "string", "description": "What to buy, such as: tea."},
        "size": {"type": "string", "enum": ["s", "m"], "description": "How big."},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "integer"}},
        "price": {"type": "number", "default": 1.5},
        "gift": {"type": "boolean", "default": false},
        "more": {"type": "object"},
        "odd": {},
    });
    let required = ["item", "size", "note"];
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": true});
    assert_eq!((&*spec.description, &spec.parameters), ("Orders.", &schema));
}

#[tokio::test]
async fn tools_are_found_however_they_were_made() {
    let own = r#"
import functools
from tools.common import SEEN
def make(answer, name=None):
    async def inner(context=None):
        return ToolResult(answer)
    inner.__name__ = name or "inner"
    return tool(description="d")(inner)
first, unrenamed, clash, shadowed = make(1, "renamed"), make(2), make("file"), make("own")
def logged(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, **kwargs)
    return wrapper
@logged
@tool(description="d")
async def wrapped(context=None):
    return ToolResult(SEEN)
"#;
    let returning =
        |name, body| format!("\n@tool(description='d')\nasync def {name}(): return ToolResult({body})");
    let shared =
        format!("\nSEEN = []{}{}", returning("note", "SEEN.append(1)"), returning("shadowed", "'shared'"));
    let fixture = Fixture::start(&[
        (TOOLS, own),
        ("skills/shop/tools/more.py", &returning("clash", "'folder'")),
        ("skills/shop/skill.md", &skill("import_tools: [note, shadowed]")),
        ("tools/common.py", &shared),
        ("rasa/__init__.py", "\nraise RuntimeError('another Rasa')"),
        ("queue.py", "\nraise RuntimeError('not the standard library')"),
    ])
    .await;
    fixture.value("ann", "note").await;
    for (tool, expected) in
        json!({"renamed": 1, "unrenamed": 2, "clash": "folder", "shadowed": "own", "wrapped": [1]})
            .as_object()
            .unwrap()
    {
        assert_eq!(&fixture.value("ann", tool).await, expected, "{tool}");
    }
}

#[test]
fn a_projects_script_can_import_the_same_modules() {
    let script =
        "\nfrom rasa.calm_v2.validation import validate_project\nfrom rasa.exceptions import ValidationError
try: validate_project(sys.argv[1])\nexcept ValidationError: print('invalid')";
    let (_folder, project) = project(&[("scripts/validate.py", script)]);
    for (checker, printed) in [("true", ""), ("false", "invalid\n")] {
        let mut command = python_command(&project);
        let output =
            command.args(["scripts/validate.py", "."]).env("MAESTRO_BINARY", checker).output().unwrap();
        assert_eq!((output.stdout, output.stderr), (printed.into(), Vec::new()));
    }
}
