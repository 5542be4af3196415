//! A model or a tool that fails gives an apology, and the conversation goes on.

use maestro_tests::{Answer, Model, Project, assert_contains, real_time, texts};

const CHANNELS: &str = "channels: {rest: {}, websocket: {}}";

#[tokio::test]
async fn a_failing_model_gives_a_written_apology() {
    let model = Model::start().await;
    let project = Project::small(&model.integrations(CHANNELS));
    let daemon = project.run().await;
    let mut socket = daemon.socket().await;
    model.will(vec![Answer::Failure(400); 10]);
    assert_contains(&daemon.say("ann", "hello").await, "Sorry");
    assert_contains(&texts(&socket.say("hello").await), "Sorry");
    model.will([]);
    assert_eq!(daemon.say("ann", "hello again").await, Model::UNSCRIPTED);
    assert_eq!(texts(&socket.say("hello again").await), Model::UNSCRIPTED);
    assert!(!daemon.wait_for_log("a scripted failure").await.contains("stand-in-key"));
}

#[tokio::test]
async fn a_failing_model_gives_a_spoken_apology_and_the_call_goes_on() {
    let _alone = real_time().await;
    let model = Model::start().await;
    model.will(vec![Answer::Failure(400); 20]);
    let project = Project::small(&model.integrations("channels: {twilio_media_streams: {}}"));
    let daemon = project.run().await;
    let arguments = ["call", &daemon.address, "--say", "What is the weather like?", "Will it rain tomorrow?"];
    let printed = project.maestro(&arguments, "").await.succeeded().to_lowercase();
    let answers: Vec<_> = printed.split("you> ").collect();
    let apologizes =
        |answer: &str| ["sorry", "trouble", "try again"].iter().any(|words| answer.contains(words));
    assert!(apologizes(answers[1]) && apologizes(answers[2]), "{printed}");
}

#[tokio::test]
async fn a_tool_that_raises_or_dies_gives_an_apology() {
    for failure in ["raise RuntimeError('the back end is down')", "__import__('os')._exit(1)"] {
        let tool = format!(
            "from rasa.calm_v2.tools.decorator import tool\n\n\
             @tool(description='Block a card.')\nasync def block_card(card: str, context):\n    {failure}\n"
        );
        let project = Project::copy_of("examples/bank")
            .with("integrations.yml", &format!("llm: {{provider: builtin}}\n{CHANNELS}"))
            .with("skills/block_card/tools.py", &tool);
        let daemon = project.run().await;
        daemon.say("ann", "Block my debit card").await;
        daemon.say("ann", "4821").await;
        let apology = daemon.say("ann", "yes").await;
        assert!(
            apology.contains("Sorry") && !apology.contains("blocked") && !apology.contains("down"),
            "{apology}"
        );
        assert_contains(&daemon.say("ann", "How much is in my savings account?").await, "$8,300");
    }
}
