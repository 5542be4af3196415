use super::*;

fn refusal(status: u16, headers: &'static [(&str, &str)], message: &str) -> Answer {
    Answer::Status(status, headers, json!({"error": {"message": message}}).to_string())
}

#[tokio::test]
async fn only_passing_failures_are_retried() {
    let cases = [
        (refusal(503, &[], "loading"), true),
        (refusal(429, &[("retry-after-ms", "60")], "slow down"), true),
        (Answer::Events("data: {\"error\":{\"message\":\"overloaded\"}}\n\n".into()), true),
        (Answer::Events(text("<think>unheard")), true),
        (refusal(429, &[("retry-after", "60")], "slow down"), false),
        (refusal(429, &[], "insufficient_quota"), false),
        (refusal(400, &[], "bad"), false),
        (Answer::Events("data: <html>\n\n".into()), false),
        (Answer::Events(stop("content_filter")), false),
    ];
    for (case, (first, retried)) in cases.into_iter().enumerate() {
        let stand_in = StandIn::start([first, says("Fine")]).await;
        let (said, ending) = hear(&stand_in.models(Provider::OpenAi), hello()).await;
        assert_eq!((said == "Fine", ending.is_ok()), (retried, retried), "case {case}");
    }
}

#[tokio::test]
async fn a_group_falls_back_in_order_and_names_every_reason_but_no_key() {
    let first = StandIn::start([refusal(401, &[], &format!("Wrong key\n{KEY}"))]).await;
    let last = StandIn::start([says("Fine"), refusal(500, &[], "down")]).await;
    let mut unusable = first.settings(Provider::SelfHosted);
    unusable.api_base = Some(Setting::new("localhost:8000", Location::default()));
    let models = group([first.settings(Provider::OpenAi), unusable, last.settings(Provider::Mistral)]);
    assert_eq!(hear(&models, hello()).await.0, "Fine");
    assert_eq!(
        hear(&models, hello()).await.1.unwrap_err(),
        "model m: HTTP 401: Wrong key [key]; model m: its address is not a URL that starts with http:// or \
         https://; model m: HTTP 500: down"
    );
    assert_eq!((first.seen().len(), last.seen().len()), (2, 5));
}

fn impatient(stand_in: &StandIn) -> ModelSettings {
    let mut settings = stand_in.settings(Provider::OpenAi);
    settings.limits.patience = Some(Duration::from_millis(100));
    settings
}

#[tokio::test]
async fn a_reply_that_breaks_off_or_stalls_is_begun_again_by_the_next_model() {
    for broken in [Answer::Events(text("Half")), Answer::Stall(text("Half"))] {
        let (first, spare) = (StandIn::start([broken.clone()]).await, StandIn::start([says("Whole")]).await);
        let mut settings = impatient(&first);
        settings.limits.patience.take_if(|_| matches!(broken, Answer::Events(_)));
        let models = group([settings, spare.settings(Provider::OpenAi)]);
        let said = hear(&models, hello()).await.0;
        // On a busy machine the spare may win before the first word.
        assert!(said == "Half|Whole" || said == "Whole" && matches!(broken, Answer::Stall(_)), "{said}");
        assert_eq!(models.whole_reply(hello()).await.unwrap().0, "Whole");
    }
}

#[tokio::test]
async fn a_reply_that_begins_again_with_the_same_words_does_not_repeat_them() {
    for (pieces, expected) in [
        (&["It ", "is $1", "2.40", " now"][..], "It is $12.40 now"),
        (&["It is $12."], "It is $12."),
        (&["It ", "was $9."], "It is $12.|It was $9."),
        (&["It is"], "It is $12.|It is"),
        (&[], "It is $12.|"),
    ] {
        let again = Answer::Events(String::from_iter(pieces.iter().map(|piece| text(piece))) + &stop("stop"));
        let stand_in = StandIn::start([Answer::Events(text("It is $12.")), again]).await;
        let (said, ending) = hear(&stand_in.models(Provider::OpenAi), hello()).await;
        assert_eq!((&*said, ending.is_ok()), (expected, true));
        let is_told = |seen: &Seen| seen.body.to_string().contains("It is $12.");
        assert_eq!(Vec::from_iter(stand_in.seen().iter().map(is_told)), [false, true]);
    }
}

#[tokio::test]
async fn a_silent_model_is_raced_and_after_three_losses_skipped() {
    let (silent, spare) =
        (StandIn::start([Answer::Stall(String::new())]).await, StandIn::start([says("Fine")]).await);
    let models = group([impatient(&silent), spare.settings(Provider::OpenAi)]);
    for _ in 0..5 {
        assert_eq!(hear(&models, hello()).await.0, "Fine");
    }
    assert!(silent.seen().len() <= 3 && !models.lineup[0].is_up());
}

#[tokio::test]
async fn a_silent_model_gives_way_to_builtin_long_before_its_timeout() {
    let silent = StandIn::start([Answer::Stall(String::new())]).await;
    let models = group([impatient(&silent), silent.settings(Provider::Builtin)]);
    for _ in 0..3 {
        assert!(hear(&models, hello()).await.1.unwrap_err().contains("silent until the next"));
    }
    assert_eq!(hear(&models, hello()).await.1.unwrap_err(), "no remote model is available");
}

#[tokio::test]
async fn a_model_at_its_limit_leaves_the_request_to_the_next() {
    let (busy, spare) =
        (StandIn::start([Answer::Stall(text("Half"))]).await, StandIn::start([says("Fine")]).await);
    let mut limited = busy.settings(Provider::OpenAi);
    limited.limits.concurrent = Some(1);
    let models = group([limited, spare.settings(Provider::OpenAi)]);
    let mut holder = models.reply(hello());
    holder.next().await.unwrap().unwrap();
    assert_eq!((hear(&models, hello()).await.0, busy.seen().len()), ("Fine".into(), 1));
}

#[tokio::test]
async fn a_stalled_reply_ends_before_its_timeout() {
    let stand_in = StandIn::start([Answer::Stall(text("Half"))]).await;
    let mut reply = stand_in.models(Provider::OpenAi).reply(hello());
    assert_eq!(reply.next().await.unwrap().unwrap(), ModelEvent::Text("Half".into()));
    tokio::time::pause();
    assert_eq!(reply.next().await.unwrap().unwrap_err().0, "model m: it sent nothing for 40s");
}

#[tokio::test]
async fn oversized_and_cut_off_replies_are_refused() {
    let cut_call = chunk(json!({"tool_calls": [{"id": "a", "function": {"name": "pay"}}]}), Some("length"));
    let cases = [
        (Answer::Stall(text(&"word ".repeat(20_000))), "size limit"),
        (Answer::Stall(text(&"x".repeat(17 << 20)).trim_end().into()), "size limit"),
        (Answer::Events(cut_call), "raise max_tokens"),
    ];
    for (answer, cause) in cases {
        let error =
            hear(&StandIn::start([answer]).await.models(Provider::OpenAi), hello()).await.1.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn done_does_not_wait_for_the_body_to_end() {
    let stand_in = StandIn::start([Answer::Stall(text("Fine") + &stop("stop"))]).await;
    hear(&stand_in.models(Provider::OpenAi), hello()).await.1.unwrap();
}

#[tokio::test]
async fn connections_are_reused() {
    let trailing = ": more to read\n".repeat(20);
    let stand_in = StandIn::start([Answer::Events(text("Fine") + &stop("stop") + &trailing)]).await;
    let models = stand_in.models(Provider::OpenAi);
    for _ in 0..30 {
        hear(&models, hello()).await.1.unwrap();
    }
    assert!(stand_in.connections.load(Ordering::SeqCst) < 10);
}
