//! The daemon's CPU for a call on each carrier, at 8 kHz. Run it with `make bench-carriers`.

use futures_util::future::join_all;
use maestro_tests::carriers::Carrier;
use maestro_tests::{Model, Project, SpeechVendors, sentence};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const CALLS: u32 = 50;
const TURNS: u32 = 6;
const GREETING: &str = "Hello, how can I help you?";
const UNLIMITED: &str = "limits: {calls_per_caller: 1000/s, requests_per_address: 1000/s}";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (model, deepgram) = (Model::start().await, SpeechVendors::start(Duration::from_millis(100)).await);
    deepgram.will_hear(&["Where is my order now?"]);
    let mut of_twilio = None;
    for carrier in Carrier::ALL {
        let channel = carrier.settings(8000, &deepgram.settings("deepgram"));
        let project = Project::small(&model.integrations(&format!("channels:\n{channel}{UNLIMITED}")))
            .with("responses.yml", &format!("responses:\n  utter_greet:\n    - text: {GREETING}\n"));
        let daemon = project.run().await;
        let converse = async |number: u32| {
            // Spread over a turn, and over the 20 ms of a frame.
            sleep(Duration::from_micros(60_400) * number).await;
            let mut call = carrier.call(&daemon).await;
            call.offered_format = "raw/mulaw";
            let (began, mut phone) = (Instant::now(), call.dial());
            for turn in 0..=TURNS {
                phone
                    .hear(
                        SpeechVendors::PACE
                            * (GREETING.len() + turn as usize * Model::UNSCRIPTED.len()) as u32,
                    )
                    .await;
                if turn < TURNS {
                    phone.say(sentence());
                }
            }
            phone.hang_up().await;
            began.elapsed()
        };
        let before = daemon.cpu();
        let talked: Duration = join_all((0..CALLS).map(converse)).await.into_iter().sum();
        let share = 100.0 * (daemon.cpu() - before).div_duration_f64(talked);
        let ratio = share / *of_twilio.get_or_insert(share);
        println!("{:22}{share:.3}% of a core a call, {ratio:.2} times Twilio's", carrier.name());
        model.take_requests();
    }
}
