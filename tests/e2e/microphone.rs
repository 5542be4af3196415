//! `maestro talk` and the `microphone` channel, in a room whose microphone hears the speaker at full level.

use maestro_tests::{Project, Room, Talk, assert_contains, in_time, real_time};
use std::path::Path;
use std::time::Duration;
use tokio::net::UnixDatagram;
use tokio::process::Command;
use tokio::time::timeout;

fn bank_in(room: &Room) -> Project {
    room.holding(Project::copy_of("examples/bank"))
}

async fn exchange(room: &Room, talk: &mut Talk, said: &str, answer: &str) {
    room.say(said).await;
    tokio::join!(talk.wait_for(answer), room.hear_out());
}

#[tokio::test]
async fn a_task_is_finished_on_open_speakers_and_the_next_speaker_starts_clean() {
    let (_alone, room) = (real_time().await, Room::open().await);
    let project = bank_in(&room);
    let mut talk = project.talk(&[]);
    tokio::join!(talk.wait_for("bot> Welcome"), room.hear_out());
    exchange(&room, &mut talk, "I want to block my debit card.", "four digit PIN").await;
    exchange(&room, &mut talk, "My PIN is four, eight, two, one.", "Shall I block").await;
    exchange(&room, &mut talk, "Yes, go ahead.", "is now blocked").await;
    room.say("Goodbye.").await;
    talk.wait_for("The conversation is over").await;
    room.say("What is my balance?").await;
    talk.wait_for("four digit PIN").await;
    assert_eq!(project.query("bank.sqlite", "SELECT what FROM orders"), ["block the debit card"]);
    assert_eq!(talk.turns().len(), 5);
    assert!(!talk.printed().split("is over").next().unwrap().contains("interrupted"));
}

#[tokio::test]
async fn a_person_interrupts_once_the_echo_is_cancelled_and_the_echo_after_a_stall_does_not() {
    let (_alone, room) = (real_time().await, Room::open().await);
    let greeting = "Please note that our opening hours have changed. ".repeat(40);
    let responses = format!("responses:\n  utter_greet:\n    - text: {greeting}\n");
    let project = bank_in(&room).with("responses.yml", &responses);
    let mut talk = project.talk(&["--log", "info"]);
    talk.wait_for("can be interrupted").await;
    // Each stall moves the echo.
    for (signal, lasting) in [("-STOP", 250), ("-CONT", 900)].repeat(4) {
        let id = talk.process.id().unwrap().to_string();
        assert!(Command::new("kill").args([signal, &id]).status().await.unwrap().success());
        tokio::time::sleep(Duration::from_millis(lasting)).await;
    }
    talk.wait_for("can be interrupted").await;
    assert!(talk.turns().is_empty());
    // On a busy machine another stall may mute the microphone again.
    let interrupting = async {
        loop {
            room.say("Wait, stop. I want to block my debit card.").await;
            tokio::time::sleep(Duration::from_secs(4)).await;
        }
    };
    tokio::select! {
        () = interrupting => {}
        () = talk.wait_for("The agent was interrupted") => {}
    }
    talk.wait_for("you> ").await;
    assert!(!talk.turns()[0].contains("hours"));
}

#[tokio::test]
async fn noise_begins_nothing_and_a_real_thank_you_does() {
    let room = Room::open().await;
    let integrations = "llm: {provider: builtin}\nchannels: {microphone: {echo_cancellation: false}}\n";
    let project = bank_in(&room).with("integrations.yml", integrations);
    let noise = project.path().join("noise.wav");
    let sounds = "synth 1 pinknoise vol 0.2 pad 0.2 0.3 : synth 0.05 whitenoise pad 0 0.4 : synth 1 sine 50-300 vol 0.3 pad 0 1";
    let mut sox = Command::new("sox");
    assert!(
        sox.args(["-R", "-n", "-b", "16"])
            .arg(&noise)
            .args(sounds.split(' '))
            .status()
            .await
            .unwrap()
            .success()
    );
    let daemon = project.run().await;
    daemon.wait_for_log("does not listen while it speaks").await;
    room.play(&noise).await;
    room.play(Path::new("/usr/share/asterisk/sounds/en_US_f_Allison/auth-thankyou.wav")).await;
    room.hear_out().await;
    let turns =
        project.query("maestro.db", "SELECT record ->> 'text' FROM events WHERE record ->> 'event' = 'user'");
    assert!(matches!(&turns[..], [turn] if turn.to_lowercase().contains("thank you")), "{turns:?}");
}

#[tokio::test]
async fn only_the_wake_phrase_with_the_button_down_begins_a_conversation() {
    let room = Room::open().await;
    let project = bank_in(&room);
    let mut talk = project.talk(&["--wake-phrase", "hello computer", "--push-to-talk", "--input", "desk"]);
    talk.wait_for("Press Enter").await;
    room.say("Hello computer, block my card.").await;
    talk.press_enter().await;
    talk.wait_for("microphone is on").await;
    room.say("I lost my card.").await;
    room.say("Hello computer, what is my balance?").await;
    talk.wait_for("four digit PIN").await;
    assert_eq!(talk.turns(), ["what is my balance?"]);
}

#[tokio::test]
async fn the_watchdog_starves_while_the_microphone_is_gone_and_it_is_reopened() {
    let mut room = Room::open().await;
    let project =
        bank_in(&room).with("integrations.yml", "llm: {provider: builtin}\nchannels: {microphone: {}}\n");
    let socket = project.path().join("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    let project =
        project.with_env("NOTIFY_SOCKET", socket.to_str().unwrap()).with_env("WATCHDOG_USEC", "2000000");
    let told = async |state: &str| {
        let mut message = [0; 256];
        while !systemd
            .recv(&mut message)
            .await
            .is_ok_and(|length| message[..length].starts_with(state.as_bytes()))
        {}
    };
    let daemon = project.run().await;
    in_time("readiness", told("READY=1")).await;
    in_time("the watchdog's food", told("WATCHDOG=1")).await;

    room.unplug().await;
    let starved = async { while timeout(Duration::from_secs(2), told("WATCHDOG=1")).await.is_ok() {} };
    tokio::join!(
        in_time("the watchdog to starve", starved),
        daemon.wait_for_log("microphone loop has stalled")
    );
    room.plug_in().await;
    in_time("the watchdog's food", told("WATCHDOG=1")).await;
    daemon.signal("HUP").await;
    in_time("a reload", told("RELOADING=1")).await;
    in_time("its end", told("READY=1")).await;

    let asking = async {
        loop {
            room.say("What is my balance?").await;
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        () = asking => {}
        _ = daemon.wait_for_log("a call began") => {}
    }
    daemon.signal("TERM").await;
    in_time("the stop", told("STOPPING=1")).await;
}

#[tokio::test]
async fn a_reload_refuses_an_unknown_device_and_lets_a_conversation_finish() {
    let (_alone, room) = (real_time().await, Room::open().await);
    let settings = |keys| format!("llm: {{provider: builtin}}\nchannels: {{microphone: {{{keys}}}}}\n");
    let project = bank_in(&room).with("integrations.yml", &settings(""));
    let daemon = project.run().await;
    let project = project.with("integrations.yml", &settings("input: attic"));
    assert_contains(&daemon.logged_after_hangup("the reload is refused").await, "cannot open `attic`");

    room.say("Hello there.").await;
    room.hear_out().await;
    let project = project.with("integrations.yml", &settings("input: desk, wake_phrase: hello computer"));
    daemon.reload().await;
    room.say("Goodbye.").await;
    daemon.wait_for_log("a call ended").await;
    let first_turns = "SELECT lower(record ->> 'text'), min(seq) FROM events \
        WHERE record ->> 'event' = 'user' GROUP BY conversation";
    in_time("the new channel to wake", async {
        while project.query("maestro.db", first_turns).len() < 2 {
            room.say("Hello computer, what is my balance?").await;
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    })
    .await;
    assert!(project.query("maestro.db", first_turns).contains(&"what is my balance?".into()));
}

#[tokio::test]
async fn devices_are_listed_and_a_missing_one_gets_one_line() {
    let mut room = Room::open().await;
    let project = bank_in(&room);
    assert_contains(
        &project.maestro(&["talk", "--list-devices"], "").await.succeeded(),
        "in out  On the desk",
    );
    let unknown = project.maestro(&["talk", "--output", "attic"], "").await.failed(1);
    room.unplug().await;
    let none = project.maestro(&["talk"], "").await.failed(1);
    for (error, device) in
        [(unknown, "speaker: cannot open `attic`"), (none, "microphone: cannot open `default`")]
    {
        assert!(
            error.lines().count() == 1 && error.contains(device) && error.contains("--list-devices"),
            "{error}"
        );
    }
}
