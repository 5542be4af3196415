use super::NO_MODEL;
use maestro_tests::{Project, assert_contains, python};
use serde_json::Value;

const CLASS: &str = "@skill(name='tides')\nclass Tides:\n";
const GOOD: &str = "@skill(name='tides')\nclass Tides:\n  @operation()\n  def ebb(self) -> int: return 1\n";

/// One line for each error.
async fn errors(project: Project) -> String {
    let report: Value =
        serde_json::from_str(&project.maestro(&["check", "--format", "json"], "").await.stdout).unwrap();
    let errors =
        report["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
    let line = |found: &Value| {
        format!("{}:{} {} {}\n", found["file"], found["line"], found["message"], found["fix"])
    };
    errors.map(line).collect::<String>().replace('"', "")
}

#[tokio::test]
async fn a_broken_manifest_or_class_is_reported_with_its_line() {
    let twice = format!(
        "{CLASS}  @operation(id='a')\n  def b(self) -> int: ...\n  @operation()\n  def a(self) -> int: ..."
    );
    for (manifest, code, expected) in [
        ("concurrency = 0", GOOD, "skill.toml:4 `concurrency` must be a whole number"),
        ("concurency = 2", GOOD, "skill.toml:4 unknown key `concurency` did you mean `concurrency`?"),
        ("\nicon = “waves”", GOOD, "skill.toml:5 this is not valid TOML"),
        ("[[secrets]]\nname = 'a'\nkind = 'token'", GOOD, "skill.toml:6 `kind` is not a kind"),
        (
            "allow_hosts = ['*.example.com']",
            GOOD,
            "skill.toml:4 `allow_hosts` has an entry that is not a host",
        ),
        ("", "class Other: ...", "skill.toml:3 `http` has no class `Tides`"),
        ("", "class Tides: ...", "skill.toml:3 `Tides` is not marked as the skill"),
        ("", "\ndef (", "http.py:3 SyntaxError"),
        (
            "",
            &format!("{CLASS}  @operation()\n  def ebb(self, days: int) -> int: ..."),
            "http.py:4 the operation `ebb` must take one",
        ),
        (
            "",
            &format!("{CLASS}  @operation(kind='magic')\n  def ebb(self) -> int: ..."),
            "http.py:4 `magic` is not a kind",
        ),
        ("", &twice, "http.py:6 two operations"),
        (
            "requires = ['tide-tables>=2']",
            "import tidetables",
            "-m pip install 'tide-tables>=2' 'pydantic>=2'",
        ),
        (
            "",
            &GOOD.replace("ebb", "ebbs"),
            "skill.md:4 the catalog skill `tides` has no operation `ebb` Did you mean `ebbs`?",
        ),
    ] {
        let project = Project::for_catalog(NO_MODEL).with_tides(manifest, code);
        let skill = "---\nname: Talk\ndescription: Talk.\nimport_tools: [tides.ebb]\n---\nChat.";
        let errors = errors(project.with("skills/talk/skill.md", skill)).await;
        assert_contains(&errors, expected);
        assert_eq!(errors.lines().count(), 1, "{errors}");
    }
}

#[tokio::test]
async fn a_manifest_saved_on_windows_reads_the_same() {
    let manifest = "\u{feff}name = \"tides\" \r\nversion = \"1\"\r\nclass = \"http.Tides\"\r\n";
    let project =
        Project::for_catalog(NO_MODEL).with_tides("", GOOD).with("skills/catalog/tides/skill.toml", manifest);
    assert_eq!(project.maestro(&["skills", "call", "tides.ebb"], "").await.succeeded(), "1\n");
}

#[tokio::test]
async fn a_new_skill_passes_its_test_under_plain_pytest() {
    let project = Project::for_catalog(NO_MODEL);
    project.maestro(&["skills", "new", "order-desk"], "").await.succeeded();
    assert_contains(
        &project.maestro(&["skills", "new", "order-desk"], "").await.failed(1),
        "nothing was written",
    );
    assert_contains(&project.maestro(&["skills", "list"], "").await.succeeded(), "order-desk.find_order");
    let called = project.maestro(&["skills", "call", "order-desk.find_order", "-"], r#"{"number": 0}"#).await;
    assert_contains(&called.failed(1), "invalid input: number:");
    assert_contains(
        &project.maestro(&["python", "-m", "pytest", "skills"], "").await.succeeded(),
        "1 passed",
    );

    let install_and_test = "import os, subprocess, sys\n\
        run = lambda *words, **more: subprocess.run([sys.executable, '-m', *words], check=True, cwd=sys.argv[2], **more)\n\
        run('pip', 'install', '-q', '--no-index', '--no-deps', '--no-build-isolation', '--target', 'site', sys.argv[1])\n\
        run('pytest', 'skills', env={**os.environ, 'PYTHONPATH': 'site'})";
    let sdk = concat!(env!("CARGO_MANIFEST_DIR"), "/../core/python");
    assert_contains(&python(install_and_test, &[sdk, project.path().to_str().unwrap()]).await, "1 passed");
}
