//! The examples under a scripted model, and the skills that `AGENTS.md` and the guide teach.

use maestro_tests::{Model, Project, assert_contains, script};

fn travel(model: &Model) -> Project {
    Project::copy_of("examples/travel")
        .with_env("OPENAI_API_BASE", &model.api_base)
        .with_env("OPENAI_API_KEY", Model::KEY)
}

#[tokio::test]
async fn travel_shows_each_level_of_control() {
    let model = Model::start().await;
    let project = travel(&model);
    assert_contains(&project.maestro(&["check"], "").await.succeeded(), "0 errors, 0 warnings");
    let played =
        script::play(include_str!("examples/travel.txt"), &project, &project.run().await, &model).await;
    let shown = |user: &str| {
        played.iter().find(|turn| turn.user == user).unwrap().requests.last().unwrap().to_string()
    };
    let delayed = shown("Is TN105 on time?");
    assert!(
        delayed.contains("how long the delay is") && !delayed.contains("moving to another flight is free")
    );
    assert!(!shown("Lindqvist").contains("reserve_legroom_seat"));
}

#[tokio::test]
async fn travel_passes_its_own_tests_and_scenario() {
    let model = Model::start().await;
    model.will(script::answers(include_str!("examples/travel_tests.txt")));
    assert_contains(&travel(&model).maestro(&["test"], "").await.succeeded(), "4 passed, 0 failed");
}

#[tokio::test]
async fn the_bank_runs_on_a_hosted_model_with_only_its_llm_changed() {
    let model = Model::start().await;
    let (builtin, written) =
        ("llm:\n  provider: builtin\n", include_str!("../../examples/bank/integrations.yml"));
    assert_contains(written, builtin);
    let project = Project::copy_of("examples/bank")
        .with("integrations.yml", &written.replace(builtin, &model.integrations("")));
    let dialogue = r#"
        == a transfer that is changed at the last moment
        user: Put 20 dollars in my savings
        model: activate transfer_money {"to_account": "savings", "amount": 20}
        then: utter_ask_pin
        user: four eight two one
        says: Shall I move $20 to your savings account?
        user: Yes, but make it 50
        model: resolve_tool_confirmation {"confirmed": false} | set_fields {"amount": 50}
        says: Shall I move $50 to your savings account?
        user: yes
        then: ran transfer_money, utter_transferred, done transfer_money
        user: What is in checking now?
        model: activate check_balance {"account": "checking"}
        says: $1,190.50"#;
    script::play(dialogue, &project, &project.run().await, &model).await;
}

#[tokio::test]
async fn the_skills_that_agents_md_and_the_guide_teach_pass_check_and_their_tests() {
    let mut project = Project::empty();
    project.maestro(&["init"], "").await.succeeded();
    let manual = std::fs::read_to_string(project.path().join("AGENTS.md")).unwrap();
    for page in [manual.as_str(), include_str!("../../docs/guide.md")] {
        let parts: Vec<_> = page.split("```").collect();
        for [prose, code] in parts.as_chunks().0 {
            if let Some((_, file)) = prose.strip_suffix("`:\n\n").and_then(|text| text.rsplit_once('`')) {
                project = project.with(file, code.split_once('\n').unwrap().1);
            }
        }
    }
    // Tests are found outside `tests/e2e/` too.
    let tests = project.path().join("tests");
    std::fs::rename(tests.join("e2e/renewal.yml"), tests.join("renewal.yml")).unwrap();
    assert_contains(&project.maestro(&["check"], "").await.succeeded(), "0 errors, 0 warnings");
    assert_contains(&project.maestro(&["test"], "").await.succeeded(), "5 passed");
    let help = project.maestro(&["chat"], "What can you do?\n").await.succeeded();
    assert_contains(&help, "Book a table, Renew a loan, Order a takeaway. What do you need?");
}

#[tokio::test]
async fn a_script_that_uses_what_it_was_not_shown_fails() {
    let dialogues = r#"
        == a tool
        user: Hello
        model: list_flights {"destination": "Oslo"}
        == a skill
        user: Hello
        model: activate find_booking
        == a field
        user: Hello
        model: activate flight_status {"status": "delayed"}
        == a number
        user: Hello
        model: Your reference is 481516.
        == a call too few
        user: Hello"#;
    let played = tokio::spawn(async move {
        let model = Model::start().await;
        let project = travel(&model);
        script::play(dialogues, &project, &project.run().await, &model).await;
    });
    let faults = played.await.unwrap_err().into_panic().downcast::<String>().unwrap();
    for fault in [
        "list_flights was not offered",
        "offer \"find_booking\"",
        "the field status",
        "shown 481516",
        "1 times, not 0",
    ] {
        assert_contains(&faults, fault);
    }
}
